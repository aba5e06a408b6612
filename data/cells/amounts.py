"""Reading a column of numbers, which may have a unit, be times of day, or say yes and no."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from contnet.arrays import Floats
from contnet.data.cells import dates
from contnet.data.cells.dates import DURATION, HOURS, MINUTES, TIME_UNITS
from contnet.data.cells.days import in_days
from contnet.data.cells.odd_cells import (
    nearest_number,
    position_of_cells,
    refusal,
    warn_of_odd_cells,
    warn_of_reading,
    with_odd_cells,
)
from contnet.data.cells.units import is_currency, split_unit
from contnet.data.cells.values import (
    Shown,
    are_truths,
    filled_counts,
    is_date,
    is_missing,
    is_number,
    parse_number,
    parse_truth,
    plain,
    plain_numbers,
    spelt,
    unit_of,
)
from contnet.data.files import MAX_MAGNITUDE
from contnet.data.table import Table
from contnet.errors import quoted
from contnet.messages import Message

YES_OR_NO = "yes/no"
"""The unit of a column in which `TRUE`, `yes` and `1` are one value."""
_CELLS_SAMPLED = 200
"""If so many cells are plain numbers, their column has no unit."""


def infer_unit(table: Table, column: pd.Series) -> str:
    """The unit that most of the column's cells are written in, or "" for bare numbers."""
    if column.dtype != object:
        return DURATION if column.dtype.kind == "m" else ""
    sample = column.to_numpy()[:: max(1, len(column) // _CELLS_SAMPLED)]
    for mark in ".,":
        numbers = plain_numbers(sample, mark)
        if numbers is not None and ((numbers < 0) | (numbers > 0) & (numbers != 1)).any():
            return ""
    counts = filled_counts(column)
    if are_truths(counts):
        return YES_OR_NO
    units = Counter(unit_of(text) for text in counts if parse_number(text, ".") != 0)
    del units[None]
    if "" in units and any(isinstance(cell, Shown) for cell in column.to_numpy()):
        return ""  # Only some cells of a sheet were given the format.
    if HOURS in units:
        times = sum(dates.parse_time(plain(text)) is not None for text in counts)
        if times >= max(units.values()):
            return _unit_of_times(table, column, list(counts))
    return max(units, key=units.__getitem__, default="") or ""


def _unit_of_times(table: Table, column: pd.Series, texts: Sequence[str]) -> str:
    """Whether 59:30 means hours or minutes in this column. Beside 1:02:03 it is minutes."""
    short = [text for text in texts if re.fullmatch(r"\d+:\d\d", text)]
    if any(re.fullmatch(r"\d+:\d\d[.,]\d+", text) for text in texts):
        return MINUTES
    if not (short and any(text.count(":") == 2 for text in texts)):
        return HOURS
    if any((dates.parse_time(text) or 0) > 1 for text in short):
        return MINUTES
    warn_of_reading(
        table, column, f"{quoted(short[0])} as hours and minutes", "write all as h:mm:ss"
    )
    return HOURS


def described_unit(unit: str) -> str:
    """What the cells of a column with this unit are, in a few words."""
    if unit in TIME_UNITS:
        return f"times ({unit}), counted in days"
    if unit == YES_OR_NO:
        return "yes or no"
    return f"amounts in {quoted(unit)}" if unit else "numbers"


def read_numbers(
    table: Table,
    column: pd.Series,
    unit: str | None = None,
    remedy: str | Message = "",
    *,
    lenient: bool = False,
) -> Floats:
    """A column of one of the table's blocks as numbers, with NaN where a cell is missing.

    Given no `unit`, the column is read in the one that it shows itself. A cell that is unlike the
    others is an error or, if the reading is `lenient`, is read as well as can be, with a warning.
    """
    unit = infer_unit(table, column) if unit is None else unit
    stored, has_unit = column.dtype.kind, unit not in ("", YES_OR_NO)
    if stored == "m" and unit in (*TIME_UNITS, "day"):
        return in_days(column.to_numpy())
    is_odd, is_bare = np.zeros(len(column), bool), True
    if stored in "iuf":
        values = column.to_numpy(float)
    else:
        column = pd.Series(spelt(column), column.index, object, column.name)
        values, is_odd, is_bare = _parsed(table, column, unit, remedy, lenient=lenient)
    if has_unit and is_bare and np.nan_to_num(values).any():
        example = ", so 0.5 is half of one percent" if unit == "%" else ""
        reading = f"bare numbers as {described_unit(unit)}{example}"
        warn_of_reading(table, column, reading, "write their unit")
    if lenient and (is_odd := is_odd | np.isinf(values)).any():
        values = np.where(np.isinf(values), np.nan, values)
        held = described_unit(unit)
        warn_of_odd_cells(table, column[is_odd], values[is_odd], held, is_new=not remedy)
    if (too_large := np.abs(values) > MAX_MAGNITUDE).any():
        problem = (
            f"is infinite or beyond the limit of {MAX_MAGNITUDE:g}. Correct or empty the cell."
        )
        raise refusal(table, column, int(np.argmax(too_large)), problem)
    return values


def _parsed(
    table: Table, column: pd.Series, unit: str, remedy: str | Message, *, lenient: bool
) -> tuple[Floats, NDArray[np.bool_], bool]:
    """The numbers in cells of text, which cells are odd, and whether all lack the unit."""
    is_declared = table.declared.get(position_of_cells(column)) == "number"
    cells, marks = column.to_numpy(), "." if is_declared else table.decimal_marks
    if len(marks) == 1 and (values := plain_numbers(cells, marks)) is not None:
        return values, np.zeros(len(cells), bool), True
    codes, found = pd.factorize(cells)
    distinct, has_unit = list(found), unit not in ("", YES_OR_NO)
    is_bare = has_unit and all(is_missing(cell) or is_number(cell) for cell in distinct)
    written = "" if is_bare else unit
    parsed = [_parse(cell, written, marks) for cell in distinct]
    if None in parsed and not has_unit:
        distinct = _without_formats(table, column, distinct)
        parsed = [_parse(cell, written, marks) for cell in distinct]
    # If all the cells are dates, none is odd: the column is the wrong one.
    may_guess = lenient and not all(is_missing(cell) or is_date(cell) for cell in distinct)
    guess = partial(nearest_number, unit=unit, decimal_marks=marks) if may_guess else None
    problem = partial(_problem, unit=written, decimal_marks=marks, remedy=remedy)
    return *with_odd_cells(table, column, distinct, codes, parsed, guess, problem), is_bare


def _without_formats(table: Table, column: pd.Series, cells: list[str]) -> list[str]:
    """The cells as bare numbers: a sheet's 10% is the 0.1 that it stores, and $5 is 5."""
    odd = next((cell for cell in cells if isinstance(cell, Shown) or unit_of(cell)), None)
    if isinstance(odd, Shown):
        warn_of_reading(
            table, column, f"{quoted(odd)} as {odd.stored}", "write the numbers that you mean"
        )
        return [cell.stored if isinstance(cell, Shown) else cell for cell in cells]
    if odd is None or not is_currency(unit := unit_of(odd) or ""):
        return cells
    if any(parse_number(cell, ".") for cell in cells):  # Then it has two units.
        return cells
    warn_of_reading(table, column, f"amounts in {quoted(unit)} as bare numbers", "convert them")
    return [split_unit(plain(cell))[0] if unit_of(cell) == unit else cell for cell in cells]


def _parse(cell: str, unit: str, decimal_marks: str) -> float | None:
    if is_missing(cell):
        return math.nan
    if unit == YES_OR_NO and not is_number(cell):
        return parse_truth(cell)
    if unit not in ("", YES_OR_NO) and parse_number(cell, ".") != 0:  # 0 needs no unit.
        if unit in TIME_UNITS:
            return dates.parse_time(plain(cell), unit)
        cell, found = split_unit(plain(cell))
        if found != unit:
            return None
    readings = {parse_number(cell, mark) for mark in decimal_marks}
    return readings.pop() if len(readings) == 1 else None


def _problem(cell: str, unit: str, decimal_marks: str, remedy: str | Message) -> str | Message:
    """Why the cell cannot be read as a number in this unit, and what to do."""
    if is_date(cell) and not is_number(cell) and not (remedy or unit):
        return (
            "is a date, but the column held numbers in training. If those were a spreadsheet's "
            "serial numbers, format them as dates and fit again."
        )
    found, wanted = unit_of(cell), "" if unit == YES_OR_NO else unit
    if found is None or not (is_number(split_unit(plain(cell))[0]) or found != wanted):
        return Message(
            "is not a number, and the column is read as numbers. Correct or empty the cell, or "
            "delete a row that is not data{remedy}.",
            remedy=remedy,
        )
    if found != wanted:
        held = described_unit(unit) if wanted else "numbers with no unit"
        return Message(
            "is not a number like the others: the column holds {held}. Use one unit{remedy}.",
            held=held,
            remedy=remedy,
        )
    if len(decimal_marks) > 1:
        return Message(
            "leaves the file's decimal mark in doubt. Pass {--decimal:point} or {--decimal:comma}."
        )
    return Message(
        "does not have the decimal mark {decimal_marks!r} that the file is read with. Use one "
        "mark throughout, or name it with {--decimal}{remedy}.",
        decimal_marks=decimal_marks,
        remedy=remedy,
    )
