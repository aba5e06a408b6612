"""A table from its runs: each cell's mean, the λ that validates best, and the cells' labels."""

import math
from collections.abc import Mapping
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from contnet.reproducers.store import FrameRules, Frames, Tolerance, stored_form
from contnet.reproducers.tables.fitting import BY_TEST_ROW
from contnet.reproducers.tables.grid import GridConfig
from contnet.reproducers.tables.learners import (
    row_label,
)
from contnet.reproducers.tables.sampling import (
    DIFFERENCES,
    MINUS_FIRST,
    STANDARD_ERRORS,
    Errors,
    against_the_first,
    uncertainty,
)
from contnet.reproducers.workers import Rows

CELL = ["kernel", "sigma", "lambda"]
PAPER_COLUMNS = ["paper_val_error", "paper_val_dev", "paper_test_error"]

_COMPARISON = ["best", *DIFFERENCES, "difference_method", *MINUS_FIRST]
_POINTS = Tolerance(absolute=0.1)
FRAME_RULES = {
    "table": FrameRules(
        CELL,
        dict.fromkeys(["val_error", "val_sd", "val_se", "test_error", *STANDARD_ERRORS], _POINTS),
        # These follow from the errors, and a near tie can go either way.
        noise=["selected", *_COMPARISON],
        optional=[*STANDARD_ERRORS, *_COMPARISON, "paper_comparable"],
    ),
    "runs": FrameRules([*CELL, "run"], noise=["method", "residual"], checked=False),
}


def tabulate(
    config: GridConfig,
    rows: Rows,
    published: pd.DataFrame | None = None,
    *,
    rmse: bool = False,
    minus_first: bool = False,
) -> Frames:
    """The frames `table` and `runs`, in the config's order, beside any `published` cells.

    A mean of small folds' RMSEs would be too low, so with `rmse` their squares are averaged.
    `minus_first` compares each row with the first, as well as with the best.
    """
    cells = [(row.name, row.sigma, lam) for row in config.rows() for lam in row.lambdas]
    position = {cell: index for index, cell in enumerate(cells)}
    rows = sorted(rows, key=lambda row: (position[tuple(row[key] for key in CELL)], row["run"]))
    runs = pd.DataFrame(rows).astype({"sigma": float, "lambda": float})
    runs = runs.drop(columns=BY_TEST_ROW, errors="ignore")
    table = runs.groupby(CELL, sort=False, dropna=False, as_index=False).agg(
        val_error=("val_error", _root_mean_square if rmse else "mean"),
        val_sd=("val_error", "std"),
        val_se=("val_error", "sem"),
        test_error=("test_error", "mean"),
        trusted=("trusted", "all"),
    )
    table = stored_form(table)  # So that a tie is not broken by the order of a sum.
    chosen = ranked(table).drop_duplicates(config.chosen_within).index
    table["selected"] = table.index.isin(chosen)
    by_cell = groupby(rows, lambda row: [row[key] for key in CELL])
    errors = {index: _errors(list(results)) for index, (_, results) in enumerate(by_cell)}
    further = uncertainty(table, errors, chosen[0], config.overlap())
    if minus_first:
        further = further.join(against_the_first(table, errors, config.overlap()))
    if published is not None:
        table = table.merge(published, on=CELL, how="left")
    table = table.reindex(columns=table.columns.union(PAPER_COLUMNS, sort=False))
    return {"table": table.join(further), "runs": runs}


def _errors(runs: Rows) -> Errors:
    validation, test = (
        np.array([run[f"{part}_error"] for run in runs]) for part in ("val", "test")
    )
    by_row = runs[0].get(BY_TEST_ROW)
    return Errors(validation, test, None if by_row is None else np.array(by_row))


def _root_mean_square(errors: pd.Series) -> float:
    return math.hypot(*errors) / math.sqrt(len(errors))


def ranked(table: pd.DataFrame) -> pd.DataFrame:
    """The best cell first: trusted, then the lowest validation error, then the larger λ."""
    return table.sort_values(["trusted", "val_error", "lambda"], ascending=[False, True, False])


def runs_of(runs: pd.DataFrame, cell: Mapping[Any, Any]) -> pd.DataFrame:
    """A cell's rows of the frame `runs`, by the run's number."""
    keys = pd.DataFrame([{key: cell[key] for key in CELL}]).astype(runs.dtypes[CELL])
    return runs.merge(keys).set_index("run")


def cell_label(kernel: str, sigma: float, lam: float) -> str:
    return row_label(kernel, sigma) + ("" if pd.isna(lam) else f" at λ={lambda_text(lam)}")


def lambda_text(lam: float) -> str:
    """1e-3, as people type it."""
    if lam == 0 or 0.1 <= lam < 1000:
        return f"{lam:g}"
    mantissa, exponent = f"{lam:.5e}".split("e")
    return f"{mantissa.rstrip('0').rstrip('.')}e{int(exponent)}"
