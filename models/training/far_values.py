"""Values far from the rest of their column: codes for missing, and totals."""

import re
from collections import Counter
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from contnet.arrays import Floats
from contnet.data.cells.values import (
    bare_number,
    holds_plain_numbers,
    parse_number,
    plain_numbers,
    spell,
)
from contnet.data.table import Table, column_phrase
from contnet.errors import counted
from contnet.messages import Message
from contnet.models.columns.kinds.number import Number
from contnet.models.columns.missing_codes import emptied, far_codes, sure_codes
from contnet.models.columns.schema import Rows

_DATE_NAME = re.compile(
    r"(?<![a-z])(date|day|week|month|datum|fecha)(?![a-z])|(?-i:Date)", re.IGNORECASE
)
_SERIALS = 25_569, 55_000
"""A spreadsheet counts the days from 1970 to 2050 with these numbers."""
_COLUMNS_SUMMED = 10
"""Totals are sought in so many columns at each end of the table."""
_MOST_REPORT_ROWS = 20_000
"""A longer table is no printed report, so it is not searched for totals."""
_FEWEST_ROWS, _FEWEST_SUBTOTALS = 6, 4
"""Sums count in two columns of a table with so many rows, or in one if there are so many."""


def without_sure_codes(table: Table, rows: Rows, given: Collection[int | None]) -> Rows:
    """The training rows with codes made missing, but in the columns at the `given` positions."""
    is_code = np.zeros(rows.values.shape, bool)
    for at, (column, cells) in enumerate(zip(rows.features, rows.values.T, strict=True)):
        if isinstance(column, Number) and column.position not in given:
            for code in sure_codes(cells):
                is_code[:, at] |= cells == code
    return emptied(table, rows, is_code, may_be_kept=True)


def warn_of_codes(table: Table, rows: pd.Index, columns: dict[int, NDArray[Any]]) -> None:
    """Warn of each far code that was kept. The keys are the columns' positions."""
    found: dict[str, list[tuple[int, int, int]]] = {}
    for position, values in columns.items():
        for code in far_codes(values):
            cells = np.flatnonzero(values == code)
            found.setdefault(spell(code), []).append((cells[0], position, len(cells)))
    for text, places in found.items():
        row, position, _ = min(places)
        others = sum(count for *_, count in places) - 1
        also = f", here and in {counted(others, 'other cell')}" if others else ""
        table.notes.warn(
            Message(
                "{place}: {text} lies far from the rest of its column{also}. If it stands for a "
                "missing value, pass {--missing:{text}}.",
                place=table.place(rows[row], position),
                text=text,
                also=also,
            ),
            column=table.names[position],
            row=rows[row],
        )


def warn_of_serial_dates(table: Table, columns: dict[int, NDArray[Any]]) -> None:
    """Warn of numbers whose name and size suggest dates that have lost their format."""
    for position, values in columns.items():
        name = table.names[position]
        if _DATE_NAME.search(name) and _SERIALS[0] < np.fmin.reduce(values) < _SERIALS[1]:
            table.notes.warn(
                f"Read {column_phrase(name)} as numbers. If they are a spreadsheet's serial "
                "numbers, give them a date's format, so that the model sees weekdays and seasons.",
                column=name,
            )


def without_totals(table: Table, frame: pd.DataFrame) -> pd.DataFrame:
    """The cells without the rows that hold the sums of those above, whatever their labels."""
    if not _FEWEST_ROWS <= len(frame) <= _MOST_REPORT_ROWS:
        return frame
    ends = sorted({*frame.columns[:_COLUMNS_SUMMED], *frame.columns[-_COLUMNS_SUMMED:]})
    with np.errstate(all="ignore"):
        found = Counter(_totals(_summands(frame[at], table.decimal_marks[0])) for at in ends)
    for places, columns in found.items():
        if places and (columns > 1 or len(places) >= _FEWEST_SUBTOTALS):
            lines = frame.index[list(places)]
            table.notes.warn(
                f"Left out {counted(len(lines), 'row')} with the totals of the rows above, the "
                f"first at {table.row_word} {lines[0]}.",
                row=lines[0],
            )
            return frame.drop(lines)
    return frame


def _summands(cells: pd.Series, decimal: str) -> Floats:
    """The cells' numbers, with 0 for any other cell. There are none unless the last is one."""
    if holds_plain_numbers(cells.dtype):
        return np.nan_to_num(cells.to_numpy(np.float64))
    if cells.dtype != object or not parse_number(bare_number(cells.iloc[-1]), decimal):
        return np.empty(0)
    if (numbers := plain_numbers(cells.to_numpy(), decimal)) is None:
        numbers = np.array([parse_number(bare_number(cell), decimal) for cell in cells], float)
    return np.nan_to_num(numbers)


def _totals(values: Floats) -> tuple[int, ...]:
    """The places of sums that close each run of the values, if they do so to the very end."""

    def are_sums(run: Floats) -> NDArray[np.bool_]:
        has_terms = np.cumsum(run[:-1] > 0) > 1
        return np.asarray(has_terms & np.isclose(run[:-1].cumsum(), run[1:], 1e-6, 0))

    if are_sums(values)[-1:].any():
        return (len(values) - 1,)
    places: list[int] = []
    start = 0
    while (found := are_sums(values[start:])).any():
        places.append(start + 1 + int(found.argmax()))
        start = places[-1] + 1
        if values[places[-1]] in values[places[:-1]]:  # Visits 1, 2, 3, 1, 2, 3 are no sums.
            return ()
    if places and start == len(values) - 1 and np.isclose(values[places].sum(), values[-1]):
        return (*places, start)
    return tuple(places) if start == len(values) else ()
