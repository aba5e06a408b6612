"""Columns that only name their rows: codes that never repeat, and row counters."""

import re
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from contnet.arrays import Floats
from contnet.data.cells.words import are_codes
from contnet.data.table import name_key
from contnet.models.table.schema import Column

_SURE_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uu?id|guid|key)$|^id[\W_]|^(#|no|nr|idx|index)\.?$"
    r"|^(row|record|serial|s[lr]?)[\W_]*(id|no|nr|num|number|names?|index)\.?$|^(row|serial)$)"
    r"|[a-z](Id|ID)$"
)
_LIKELY_NAME = re.compile(r"(^|[\W_])(index|no|nr|number)\.?$", re.IGNORECASE)
"""Measurements have such names too: an atomic number, a price index."""
_FEWEST_ROWS, _FEWEST_ROWS_TO_TEST = 10, 100
_DISTINCT_SHARE = 0.95
"""Less than all, since a few rows of a real table are there twice."""


def names_its_row(
    column: Column, values: NDArray[Any], targets: Floats, *, has_name: bool
) -> Literal["surely", "perhaps", "no"]:
    """Whether the column is an identifier, from its `values` (rows,) and the `targets` (rows, k).

    Whole numbers that may be a measurement are one only if no target follows them.
    """
    start = values[:_FEWEST_ROWS]
    if len(values) < _FEWEST_ROWS or column.kind == "date" or column.unit:
        return "no"
    if column.kind == "number" and (2 * len(set(start)) <= len(start) or (start % 1 > 0).any()):
        return "no"
    distinct = np.unique(values[~np.isnan(values)]).astype(np.float64)
    if len(distinct) < _DISTINCT_SHARE * len(values) or (distinct % 1).any():
        return "no"
    if _SURE_NAME.search(column.name) or (column.categories and are_codes(column.categories)):
        return "surely"
    if column.kind != "number":
        return "perhaps" if column.kind == "category" else "no"
    is_dense = np.ptp(distinct) < 1.5 * len(values)
    is_named_so = _LIKELY_NAME.search(column.name) or name_key(column.name) == "unnamed:0"
    if len(distinct) < len(values) or not (is_dense or is_named_so):
        return "no"
    may_count = has_name and (is_named_so or 0 <= distinct[0] < _FEWEST_ROWS)
    if may_count and len(values) >= _FEWEST_ROWS_TO_TEST:
        return "perhaps" if any(map(_has_pattern, targets[np.argsort(values)].T)) else "surely"
    return "perhaps"


def _has_pattern(series: Floats) -> bool:
    """Whether its level or its spread has a trend, or is alike in neighbours, beyond chance."""
    series = series[~np.isnan(series)]
    spread = np.abs(series - series.mean())
    with np.errstate(all="ignore"):
        correlations = [
            np.corrcoef(own[1:], other)[0, 1]
            for own in (series, spread)
            for other in (own[:-1], np.arange(len(own) - 1))
        ]
    return bool((np.abs(correlations) > 3 / np.sqrt(len(series))).any())
