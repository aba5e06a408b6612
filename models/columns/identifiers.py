"""The signs of a column that only names its rows: codes that never repeat, and row counters."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from contnet.arrays import Floats
from contnet.data.table import Table, name_key
from contnet.models.columns.column import Verdict

_SURE_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uu?id|guid|key)$|^id[\W_]|^(#|no|nr|idx|index)\.?$"
    r"|^(row|record|serial|s[lr]?)[\W_]*(id|no|nr|num|number|names?|index)\.?$|^(row|serial)$)"
    r"|[a-z](Id|ID)$"
)
_LIKELY_NAME = re.compile(r"(^|[\W_])(index|no|nr|number)\.?$", re.IGNORECASE)
"""Measurements have such names too: an atomic number, a price index."""
_TIME_NAME = re.compile(
    r"(?<![a-z])(t|time|step|period|year|yr|quarter|month|week|day|hour|minute|second|age|epoch"
    r"|date|datetime|timestamp|yyyymm|yyyymmdd)s?(?![a-z])",
    re.IGNORECASE,
)
"""Along such a column, a running total rises as a sorted target does."""
_MOST_STEPS_BACK = 0.05
"""A table that is sorted by group and then by target steps back at each new group."""
_LEAST_ROUGHNESS = 0.35
_FEWEST_ROWS = 10
"""Fewer rows than this may well differ by chance."""
_FEWEST_ROWS_TO_TEST = 100
"""In fewer rows, a target's trend along a counter could be missed."""
_DISTINCT_SHARE = 0.95
"""This is less than all, since a few rows of a real table are there twice."""


def is_identifiers_name(name: str) -> bool:
    return bool(_SURE_NAME.search(name))


def is_times_name(name: str) -> bool:
    return bool(_TIME_NAME.search(name))


def hardly_repeat(values: NDArray[Any]) -> bool:
    """Whether there are enough values to judge, and nearly all of them differ."""
    distinct = np.unique(values[~np.isnan(values)])
    return len(values) >= _FEWEST_ROWS and len(distinct) >= _DISTINCT_SHARE * len(values)


def numbers_name_rows(name: str, values: NDArray[Any], targets: Floats, table: Table) -> Verdict:
    """Whether a column's numbers (rows,) are identifiers. They may be a sample of the `table`'s.

    Whole numbers that may be a measurement are so only if none of the `targets` (rows, k) follows
    them, or if the rows were sorted by a target before they were numbered.
    """
    start = values[:_FEWEST_ROWS]  # It rules out most columns without a sort.
    if 2 * len(set(start)) <= len(start) or (start % 1 > 0).any() or not hardly_repeat(values):
        return "no"
    distinct = np.unique(values[~np.isnan(values)]).astype(np.float64)
    if (distinct % 1).any():
        return "no"
    if is_identifiers_name(name):
        return "surely"
    is_dense = np.ptp(distinct) < 1.5 * max(len(values), table.row_count or 0)
    is_named_so = _LIKELY_NAME.search(name) or name_key(name) == "unnamed:0"
    if len(distinct) < len(values) or not (is_dense or is_named_so):
        return "no"
    order = np.argsort(values)
    if not is_times_name(name) and any(_is_sorted(values[order], y) for y in targets[order].T):
        return "surely"
    starts_low = 0 <= distinct[0] < _FEWEST_ROWS * np.ptp(distinct) / (len(values) - 1)
    if table.has_header and (is_named_so or starts_low) and len(values) >= _FEWEST_ROWS_TO_TEST:
        return "perhaps" if follows(targets, values) else "surely"
    return "perhaps"


def _is_sorted(counter: NDArray[Any], target: Floats) -> bool:
    """Whether a target runs along a rising counter as sorted values do, and not as a curve does.

    The gaps between sorted values are independent and exponential, so neighbouring gaps differ by
    half their sum on average. A curve's differ little, and a noisy trend also steps back.
    """
    counter, target = counter[~np.isnan(target)].astype(np.float64), target[~np.isnan(target)]
    slopes = np.diff(target) / np.diff(counter)
    steps = np.count_nonzero(slopes)
    if len(target) < _FEWEST_ROWS or not steps:
        return False
    is_one_way = abs(np.sign(slopes).sum()) >= (1 - 2 * _MOST_STEPS_BACK) * steps
    are_blocks = steps + 1 == len(np.unique(target)) <= len(target) / 2  # As classes may be.
    sums = np.abs(slopes[1:]) + np.abs(slopes[:-1])
    roughness = np.mean(np.abs(np.diff(slopes))[sums > 0] / sums[sums > 0])
    return bool(are_blocks or (is_one_way and roughness > _LEAST_ROUGHNESS))


def follows(targets: Floats, values: NDArray[Any]) -> bool:
    """Whether any of the `targets` (rows, k) has a pattern in the order of the `values` (rows,)."""
    return any(map(_has_pattern, targets[np.argsort(values)].T))


def _has_pattern(series: Floats) -> bool:
    """Whether its level or its spread has a trend, or is alike in neighbours, beyond chance."""
    series = series[~np.isnan(series)]
    spread = np.abs(series - series.mean())
    with np.errstate(all="ignore"):
        correlations = [
            np.corrcoef(signal[1:], other)[0, 1]
            for signal in (series, spread)
            for other in (signal[:-1], np.arange(len(signal) - 1))
        ]
    return bool((np.abs(correlations) > 3 / np.sqrt(len(series))).any())
