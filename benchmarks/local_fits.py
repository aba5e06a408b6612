"""The default `contnet fit` on tables that are large enough for local fits."""

import tempfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measuring import data_file, show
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
