"""Numbers such as −9999, which people and programs write where they have no value.

Such a code counts as missing where it lies far from the rest of its column.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from contnet.arrays import Floats
from contnet.data.cells.values import spell
from contnet.data.table import Table, column_phrase
from contnet.errors import quoted
from contnet.messages import Message
from contnet.models.columns.column import Column
from contnet.models.columns.kinds.number import Number
from contnet.models.columns.schema import Rows

_NINES = [99, *(10**digits - less for digits in range(3, 10) for less in range(1, 5))]
_REPEATS = [777, 888, 7777, 8888, 77777, 88888]
_FRACTIONS = [whole + part for whole in (99, 999, 9999) for part in (0.9, 0.99)]
_ENDS_OF_TYPES = [32767, 32768, 65535, 2**31 - 1, 2**31, 2**32 - 1]
_SIZES = np.r_[
    _NINES, _REPEATS, np.round(_FRACTIONS, 2), np.array(_FRACTIONS, "f4"), _ENDS_OF_TYPES
]
CODES = np.r_[_SIZES, -_SIZES, -1, -9, -999.25]
HUGE = 1e20
"""A number of this size is a code too, as the largest float32 is."""
_GAP = 3
"""A code lies beyond the other values by so many widths of their range."""
_NEAR_GAP = 0.5
"""For −99 or a lower code, so many widths are enough."""
_MOST_CODES = 3
_FEWEST_OTHER_ROWS = 10
_FEWEST_OTHER_VALUES = 10
"""Among fewer values than this, 99 may be one more price."""


def _look_like_codes(values: NDArray[Any]) -> NDArray[np.bool_]:
    numbers = values.astype(np.float64)
    return np.asarray(np.isin(numbers, CODES) | (np.abs(numbers) >= HUGE))


def _limits(low: float, high: float) -> tuple[float, float]:
    """Beside values that run from `low` to `high`, a code is far if it lies beyond these two."""
    width = high - low
    # Among negative numbers, −1 and −9 are ordinary. A longer code is plain even if it is near.
    for_short = min(low - _GAP * width, 0 if low >= 0 else -9)
    for_long = min(low - _NEAR_GAP * width, -98) if low < -9 else -98
    return max(for_short, for_long), max(high + _GAP * width, 0)


def far_codes(values: NDArray[Any]) -> list[Any]:
    """The values that look like codes, and lie far from all the others."""
    if not _look_like_codes(np.array([np.fmin.reduce(values), np.fmax.reduce(values)])).any():
        return []
    distinct = np.unique(values[~np.isnan(values)])
    ends = np.union1d(distinct[:_MOST_CODES], distinct[-_MOST_CODES:])
    codes = ends[_look_like_codes(ends)]
    rest = values[~np.isnan(values) & ~np.isin(values, codes)]
    if len(rest) < _FEWEST_OTHER_ROWS or rest.min() == rest.max():
        return []
    low, high = _limits(float(rest.min()), float(rest.max()))
    return [code for code in codes if not low <= float(code) <= high]


def sure_codes(values: NDArray[Any]) -> list[Any]:
    """Those of a training column's far codes that can hardly be anything else.

    A large one may be real among a few prices, or among counts that are mostly 0.
    """
    if not (codes := far_codes(values)):
        return []
    rest = values[~np.isnan(values) & ~np.isin(values, codes)].astype(np.float64)
    is_scale = len(np.unique(rest)) >= min(_FEWEST_OTHER_VALUES, np.ptp(rest) + 1)
    is_sure = is_scale and np.ptp(np.quantile(rest, [0.25, 0.75])) > 0
    return [code for code in codes if code < 0 or is_sure]


def code_limits(features: Sequence[Column], is_complete: NDArray[np.bool_] | bool) -> Floats:
    """The ends (2, features) beyond which a code counts as missing, once the spans are known.

    In a feature that `is_complete`, having had no gap in training, 9999 may be a large amount.
    """
    spans = [column.span if isinstance(column, Number) else None for column in features]
    low, high = np.array([_limits(*span) if span else (-np.inf, np.inf) for span in spans]).T
    return np.array([low, np.where(is_complete, np.inf, high)])


def without_codes(table: Table, rows: Rows, limits: Floats) -> Rows:
    """The rows with every code beyond the `limits` made missing."""
    is_code = (rows.values < limits[0]) | (rows.values > limits[1])
    is_code[is_code] = _look_like_codes(rows.values[is_code])
    return emptied(table, rows, is_code)


def emptied(
    table: Table, rows: Rows, is_code: NDArray[np.bool_], *, may_be_kept: bool = False
) -> Rows:
    """The rows with these cells (rows, features) made missing. Each column gets one warning."""
    if not is_code.any():
        return rows
    for at in np.flatnonzero(is_code.any(axis=0)).tolist():
        name, row = rows.features[at].name, int(is_code[:, at].argmax())
        message = Message(
            "In {column}, read {code} as missing, since it lies far from the other values.",
            column=column_phrase(name),
            code=spell(rows.values[row, at]),
        )
        if may_be_kept:
            message += Message(
                " If it is a real value, pass {--numeric:{name}}.", name=quoted(name)
            )
        if all(note.message != message for note in table.notes):
            table.notes.warn(message, column=name, row=rows.block.index[row])
    return replace(rows, values=np.where(is_code, np.nan, rows.values))
