"""The default `contnet fit` on tables that are large enough for local fits."""

import tempfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measuring import contnet, data_file, show
from benchmarks.suite import score_catboost, score_contnet
from contnet import RunError

_NOISE = 1.0


def _beside_catboost(*names: str) -> None:
    """Trained on the first four fifths of each file."""
    if not find_spec("catboost"):
        raise RunError("This needs CatBoost: pip install catboost.")
    rows = []
    for name in names:
        table = pd.read_csv(data_file(name), dtype=str, keep_default_na=False)
        size = 4 * len(table) // 5
        with tempfile.TemporaryDirectory() as folder:
            train, test = Path(folder, "train.csv"), Path(folder, "test.csv")
            table[:size].to_csv(train, index=False)
            table[size:].to_csv(test, index=False)
            ours = score_contnet(train, test, "regression")
            peer = score_catboost(train, test, "regression")
        cells = [f"{each['loss']:.4g} in {each['seconds']:.0f} s" for each in (ours, peer)]
        cells += [f"{ours['seconds'] / peer['seconds']:.2f}", f"{ours['claimed']:.2f}"]
        rows.append([Path(name).name.split(".")[0], f"{size:,}", *cells, f"{ours['covered']:.1%}"])
    header = ["Table", "Rows", "contnet's RMSE", "CatBoost's", "Time ÷ CatBoost's"]
    show([*header, "Claimed ÷ test error", "Covered"], rows)


def run() -> None:
    _beside_catboost("suite/bike_sharing.csv.gz", "suite/casp.csv.gz")


def flights() -> None:
    _beside_catboost("tables/flights.csv.gz")


def synthetic(rows: int, seed: int) -> pd.DataFrame:
    """Friedman's first function on two sets of five columns, with ten more that do not matter."""
    random = np.random.default_rng(seed)
    x = random.random((rows, 20)).round(5)
    y = _NOISE * random.normal(size=rows)
    for a, b, c, d, e in (x[:, :5].T, x[:, 5:10].T):
        y += 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e
    return pd.DataFrame(x).add_prefix("x").assign(y=y.round(4))


def million() -> None:
    """Whole commands, from a CSV file. Each model predicts as many new rows as it was fitted to."""
    rows = []
    for size in (100_000, 1_000_000):
        with tempfile.TemporaryDirectory() as folder:
            train, test, model, out = (Path(folder, name) for name in ("a.csv", "b.csv", "m", "o"))
            synthetic(size, 0).to_csv(train, index=False)
            (new := synthetic(size, 1)).to_csv(test, index=False)
            runs = contnet("fit", train, "-o", model), contnet("predict", model, test, "-o", out)
            error = np.sqrt(np.mean((pd.read_csv(out)["prediction"] - new["y"]) ** 2))
            costs = [f"{run.seconds:.0f} s, {run.gigabytes:.1f} GB" for run in runs]
            rows.append(
                [f"{size:,}", *costs, f"{model.stat().st_size / 1e6:.0f} MB", f"{error:.3f}"]
            )
    show(["Rows", "Fit", "Predict", "Model file", f"RMSE (the noise is {_NOISE:g})"], rows)
