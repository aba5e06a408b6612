"""From the arguments of a table estimator, as scikit-learn allows them, to a table's columns."""

import math
from collections.abc import Sequence
from datetime import date
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from contnet.data.arguments import as_list
from contnet.data.cells.values import clean_text
from contnet.data.frames import (
    UNNAMED_DATES,
    with_index_as_column,
)
from contnet.errors import InputError, did_you_mean
from contnet.models import validation
from contnet.models.fit.options import FitOptions


def with_times_in_index(frame: pd.DataFrame, times: Any) -> pd.DataFrame:
    """If the `times` are dates in the frame's index and in no column, they become one."""
    times = pd.Index(times) if np.ndim(times) == 1 else None
    if not isinstance(times, pd.DatetimeIndex | pd.PeriodIndex):
        return frame
    if any(
        times.equals(pd.Index(cells)) for _, cells in frame.items() if cells.dtype == times.dtype
    ):
        return frame
    names = [
        name or UNNAMED_DATES
        for level, name in enumerate(frame.index.names)
        if times.equals(frame.index.get_level_values(level))
    ]
    return with_index_as_column(frame, names)


def column_names(labels: list[Any], names: Sequence[str], argument: str, given: Any) -> list[str]:
    """The table's names for the columns of X that are `given`, by label or else by position."""
    known = dict(enumerate(names[: len(labels)])) | dict(zip(labels, names, strict=False))
    if unknown := [column for column in as_list(given) if column not in known]:
        hint = did_you_mean(str(unknown[0]), map(str, labels))
        raise InputError(f"{argument}: X has no column {unknown[0]!r}. {hint}")
    return [known[column] for column in as_list(given)]


def class_names(classes: Any) -> tuple[str, ...]:
    """The labels as a file would spell them, or in quotes if that would not tell them apart."""
    names = tuple(clean_text(str(label)).encode(errors="replace").decode() for label in classes)
    return names if len({*names, ""}) > len(names) else tuple(ascii(str(own)) for own in classes)


def made_dense(sparse: Any, memory: str | float | None) -> Any:
    size = 2 * 8 * math.prod(sparse.shape)  # The array, and the frame that copies it.
    budget = FitOptions(memory=memory).resources(None)
    budget.require(size, "The sparse matrix, made dense,", "Use fewer rows or columns.")
    return sparse.toarray()


def array_options(X: Any) -> dict[str, Any]:
    """How scikit-learn is to check X: as numbers, unless it holds text, dates or pandas' NA."""
    cells = np.asarray(X, object) if isinstance(X, list | tuple) else X
    if hasattr(X, "columns") or isinstance(X, pd.Series):  # Any library's frame, or one column.
        cells = np.asarray(X)
    kind = cells.dtype.kind if isinstance(cells, np.ndarray) else "f"
    if kind == "M":
        return {"dtype": None, "ensure_all_finite": False}
    if kind in "OU" and any(isinstance(cell, str | date) or cell is pd.NA for cell in cells.flat):
        return {"dtype": object, "ensure_all_finite": False}
    return {"dtype": np.float64, "ensure_all_finite": "allow-nan"}


def columns_about_rows(given: dict[str, Any], rows: int) -> dict[str, pd.Series]:
    """Those of the weights, groups and times that were given."""
    given = {name: values for name, values in given.items() if values is not None}
    if "sample_weight" in given:
        given["sample_weight"] = validation.checked_weights(given["sample_weight"], rows)
    if isinstance(getattr(given.get("times"), "dtype", None), pd.CategoricalDtype):
        given["times"] = pd.Series(given["times"]).cat.codes.where(lambda codes: codes >= 0)
    for name, values in given.items():
        if np.shape(values) != (rows,):
            raise InputError(f"{name} must have the shape {(rows,)}, not {np.shape(values)}.")
    return {name: pd.Series(values, name=name) for name, values in given.items()}


def target_names(y: Any, count: int) -> list[str]:
    """Those that y's columns have, or else y, or y1, y2 and so on."""
    names = list(getattr(y, "columns", [getattr(y, "name", None)]))
    if len(names) == count and all(isinstance(name, str) and clean_text(name) for name in names):
        return [" ".join(clean_text(name).split()) for name in names]
    return ["y"] if count == 1 else [f"y{at + 1}" for at in range(count)]


def required_targets(y: Any) -> NDArray[Any]:
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    return np.asarray(y)
