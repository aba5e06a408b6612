"""Tables 1 and 2 beside the loop over `KernelRidge` that a user would write."""

import tempfile
import warnings
from typing import Any

import numpy as np
from scipy.linalg import LinAlgWarning
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import euclidean_distances

from benchmarks.measuring import cholesky_seconds, contnet, seconds, show
from contnet.arrays import Floats, largest_norm, one_against_all
from contnet.kernels import sign_theta
from contnet.reproducers.cells import Context
from contnet.reproducers.tables import LETTERS, USPS
from contnet.reproducers.tables.grid import Setup, prepared_rows
from contnet.reproducers.workers import Data


def run() -> None:
    rows = []
    for experiment, data in ((USPS, Context().usps()), (LETTERS, Context().letters())):
        config: Any = experiment.config()
        with tempfile.TemporaryDirectory() as out:
            ours = contnet(experiment.name, "--no-cache", "--out", out)
        sample = _one_run_of_each_cell(config, data, blur=experiment is USPS)
        theirs, splits = config.runs * sum(sample), config.splits()
        # The plain way factorises once for each cell and split; folds add a triangular inverse.
        factorisations = len(sample) * len(splits) * (2 if experiment is USPS else 1)
        floor = factorisations * cholesky_seconds(splits[0].train_size)
        rows.append(
            [
                experiment.title,
                f"{ours.seconds:.1f} s",
                f"{theirs:.0f} s ({len(sample)} of {config.runs * len(sample)} fits timed)",
                f"{theirs / ours.seconds:.1f}×",
                f"{floor:.1f} s",
                f"{ours.seconds / floor:.2f}",
                f"{ours.gigabytes:.2f} GB",
            ]
        )
    show(["Work", "contnet", "scikit-learn", "Faster by", "Floor", "Ours ÷ floor", "Memory"], rows)


def _one_run_of_each_cell(config: Any, data: Data, *, blur: bool) -> list[float]:
    split = config.splits()[0]
    part = split.partition(len(data["targets"]))
    train, validation = part.train, part.validation
    if part.folds:
        train, validation = np.delete(train, part.folds[0]), train[part.folds[0]]
    setup = Setup(split, "sign", None, True, "exact", config.standardize, blur)
    rows = prepared_rows(setup, data)
    targets = one_against_all(data["targets"], data["targets"].max() + 1)[train]
    queries = rows[np.concatenate([validation, part.test])]
    return [
        seconds(_fit_and_predict, rows[train], targets, queries, sigma, lam)
        for _, sigma in config.table_rows()
        for lam in config.lambdas
    ]


def _fit_and_predict(
    x: Floats, y: Floats, queries: Floats, sigma: float | None, lam: float
) -> None:
    """`KernelRidge` has no bias, so its errors differ; its work is what is compared."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", LinAlgWarning)
        if sigma:
            KernelRidge(lam, kernel="rbf", gamma=0.5 / sigma**2).fit(x, y).predict(queries)
        else:
            theta = sign_theta(x.shape[1], largest_norm(x))
            model = KernelRidge(lam, kernel="precomputed").fit(
                1 - theta * euclidean_distances(x), y
            )
            model.predict(1 - theta * euclidean_distances(queries, x))
