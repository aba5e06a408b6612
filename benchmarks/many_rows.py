"""The default `contnet fit` on up to ten million rows, beside CatBoost in the same time."""

import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.local_fits import synthetic
from benchmarks.measuring import contnet, seconds, show
from benchmarks.suite import rmse
from contnet import RunError, load_model

_ROWS_A_FILE, _NEW_ROWS, _TRIAL_TREES = 500_000, 100_000, 30


def _write(path: Path, rows: int) -> None:
    """The Friedman table, as a folder of Parquet files or as one CSV file."""
    for at, start in enumerate(range(0, rows, _ROWS_A_FILE)):
        part = synthetic(min(_ROWS_A_FILE, rows - start), 1 + at)
        if path.suffix == ".csv":
            part.to_csv(path, index=False, mode="a", header=not at)
        else:
            path.mkdir(exist_ok=True)
            part.to_parquet(path / f"{at}.parquet")


def _catboost(train: Path, new: pd.DataFrame, allowed: float) -> str:
    """With its defaults, but for the number of trees, which fills the seconds that are allowed."""
    from catboost import CatBoostRegressor, Pool

    started, table = time.perf_counter(), pd.read_parquet(train)
    pool = Pool(table.iloc[:, :-1].astype(np.float32), table.iloc[:, -1])
    pool.quantize()
    spent, options = time.perf_counter() - started, {"verbose": False, "allow_writing_files": False}
    one, more = (seconds(CatBoostRegressor(n, **options).fit, pool) for n in (1, 1 + _TRIAL_TREES))
    trees = max(int((allowed - spent - one) / (more - one) * _TRIAL_TREES), 1)
    spent += seconds((peer := CatBoostRegressor(trees, **options)).fit, pool)
    error = rmse(peer.predict(new.iloc[:, :-1]), new.iloc[:, -1])
    return f"{error:.4f} in {spent:.0f} s, {trees:,} trees"


def _measure(*tables: tuple[int, str]) -> None:
    if not find_spec("catboost"):
        raise RunError("This needs CatBoost: pip install catboost.")
    rows, new = [], synthetic(_NEW_ROWS, 0)
    for size, kind in tables:
        with tempfile.TemporaryDirectory() as folder:
            names = f"train.{kind.lower()}", "new.parquet", "model.npz", "out.parquet"
            train, test, model, out = (Path(folder, name) for name in names)
            _write(train, size)
            new.to_parquet(test)
            fit = contnet("fit", train, "-o", model, "--memory", "4GB")
            predict = contnet("predict", model, test, "-o", out)
            opening = min(seconds(load_model, model) for _ in range(2))
            rows.append(
                [
                    f"{size:,}, {kind}",
                    *(f"{run.seconds:.0f} s, {run.gigabytes:.1f} GB" for run in (fit, predict)),
                    f"{model.stat().st_size / 1e6:.0f} MB, {opening:.2f} s",
                    f"{rmse(pd.read_parquet(out)['prediction'], new['y']):.4f}",
                    _catboost(train, new, fit.seconds) if kind == "Parquet" else "",
                ]
            )
    header = ["Rows", "Fit", f"Predict {_NEW_ROWS:,}", "Model file, time to open", "RMSE"]
    show([*header, "CatBoost's RMSE"], rows)


def million() -> None:
    _measure((100_000, "Parquet"), (1_000_000, "Parquet"))


def ten_million() -> None:
    _measure(*((rows, "Parquet") for rows in (100_000, 1_000_000, 10_000_000)))


def ten_million_from_csv() -> None:
    _measure((10_000_000, "CSV"))
