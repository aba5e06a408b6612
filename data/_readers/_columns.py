"""What a whole column holds, and its values as numbers."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from contnet._errors import InputError
from contnet._types import Floats, Indices
from contnet.data._readers import _cells
from contnet.data._readers._limits import MAX_MAGNITUDE
from contnet.data._readers._table import Table, quoted

Kind: TypeAlias = Literal["number", "date", "category"]
FEW_VALUES = 20
_OFTEN_MISSING = ("", " ", "NA", "N/A", "n/a", "#N/A", "?", "-", "null", "NULL", "None")


def distinct_texts(column: pd.Series) -> tuple[list[str], Indices]:
    """The column's distinct cells as clean text, and for each row the index of its cell."""
    codes, cells = pd.factorize(column.to_numpy(), use_na_sentinel=False)
    texts = [_cells.clean_text(cell) if isinstance(cell, str) else spell(cell) for cell in cells]
    merged, distinct = pd.factorize(np.array(texts, dtype=object))
    return list(distinct), merged[codes]


def spell(number: Any) -> str:
    """A stored number as text: nothing if it is missing, and a whole one with no point."""
    return "" if math.isnan(number) else str(number).removesuffix(".0")


def infer_kind(column: pd.Series) -> Kind:
    """Numbers or dates if half of the cells, or most distinct cells, look so; else categories.

    A few words among numbers therefore lead to an error from `read_numbers`, and never to a
    column of categories.
    """
    cells = column.to_numpy()
    if cells.dtype != object or any(_plain_numbers(cells, mark) is not None for mark in ".,"):
        return "number"
    texts, codes = distinct_texts(column)
    present = np.array([not _cells.is_missing(text) for text in texts])
    counts = np.bincount(codes)

    def mostly(looks_so: Callable[[str], bool]) -> bool:
        alike = np.array([looks_so(text) for text in texts]) & present
        by_cells = 2 * counts[alike].sum() >= counts[present].sum()
        return bool(by_cells or 2 * alike.sum() > present.sum())

    # A few repeated values with units, such as 4G and 5G, serve well as categories.
    is_varied = present.sum() > min(FEW_VALUES, counts[present].sum() / 2)
    if present.any() and mostly(_cells.is_date):
        return "date"
    return "number" if mostly(_cells.is_quantity if is_varied else _cells.is_number) else "category"


def read_numbers(
    table: Table, column: pd.Series, kind: Kind = "number", remedy: str = ""
) -> Floats:
    """A column of one of the table's blocks as numbers, with NaN where a cell is missing."""
    cells = column.to_numpy()

    def refuse(row: int, problem: str) -> InputError:
        place = table.place(column.index[row], int(str(column.name)))
        if row == 0 and cells.dtype == object and not (table.has_header or table.has_labels):
            problem += " If this row names the columns, pass --header."
        return InputError(f"{place}: {quoted(cells[row])} {problem}")

    values = None
    if cells.dtype != object:
        values = cells.astype(np.float64)
    elif kind == "number" and len(table.decimal_marks) == 1:
        values = _plain_numbers(cells, table.decimal_marks)
    if values is None:
        codes, distinct = pd.factorize(cells)
        parsed = [_parse(cell, kind, table.decimal_marks) for cell in distinct]
        if None in parsed:
            first = parsed.index(None)
            problem = _problem(distinct[first], kind, table.decimal_marks, remedy)
            raise refuse(int(np.argmax(codes == first)), problem)
        values = np.array(parsed, dtype=np.float64)[codes]
    too_large = np.abs(values) > MAX_MAGNITUDE
    if too_large.any():
        raise refuse(
            int(np.argmax(too_large)),
            f"is infinite or beyond the limit of {MAX_MAGNITUDE:g}. Correct or empty the cell.",
        )
    return values


def _plain_numbers(cells: NDArray[np.object_], decimal: str) -> Floats | None:
    """The quick way, for a column whose numbers Python can read once they have a decimal point."""
    joined = "\0".join(cells)
    if "_" in joined or (decimal == "," and "." in joined):  # Python reads 1_2 as 12.
        return None
    if decimal == ",":
        pointed = joined.replace(",", ".").split("\0")
        if len(pointed) != len(cells):
            return None
        cells = np.array(pointed, dtype=object)
    with suppress(ValueError):
        return cells.astype(np.float64)
    with suppress(ValueError):
        missing = pd.Series(cells, dtype=object).isin(_OFTEN_MISSING)
        return np.where(missing, np.nan, cells).astype(np.float64)
    return None


def _parse(cell: str, kind: Kind, decimal_marks: str) -> float | None:
    if _cells.is_missing(cell):
        return math.nan
    if kind == "date":
        return _cells.parse_date(cell)
    readings = {_cells.parse_number(cell, mark) for mark in decimal_marks}
    return readings.pop() if len(readings) == 1 else None


def _problem(cell: str, kind: Kind, decimal_marks: str, remedy: str) -> str:
    if kind == "date":
        return f"is not a date with the year first. Write dates as 2024-01-31{remedy}."
    if not _cells.is_number(cell):
        return (
            "is not a number, though the column holds numbers. Correct or empty the cell, "
            f"remove any units, or delete a row that is not data{remedy}."
        )
    if len(decimal_marks) > 1:
        return "leaves the file's decimal mark in doubt. Pass --decimal point or --decimal comma."
    return (
        f"does not have the decimal mark {decimal_marks!r} that the file is read with. "
        f"Use one mark throughout, or name it with --decimal{remedy}."
    )
