"""What cells and columns of text mean: numbers, dates, missing values or words."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from contnet.arrays import Floats, Indices
from contnet.data.files import MAX_MAGNITUDE
from contnet.data.table import Table
from contnet.errors import InputError, quoted

_MISSING = frozenset(
    {"", "na", "n/a", "n.a.", "<na>", "nan", "-nan", "nat", "null", "none", "?", "-", "--", "."}
    | {"—", "\\n", "#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
)
_MINUS_SIGNS = str.maketrans("−–", "--")
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\ufeff"))
_SECONDS_A_DAY = 86_400


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?P<gap>[{thousands} '’])(?:\d{{2,3}}(?P=gap))*\d{{3}}"
    digits = rf"(?:{grouped}|\d+)(?:[{decimal}]\d*)?|[{decimal}]\d+"
    return re.compile(rf"[+-]?(?:(?:{digits})(?:e[+-]?\d+)?|inf|infinity)", re.IGNORECASE)


_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_CURRENCY = (
    r"[A-Z]{0,3}[$€£¥₹₩₽₺₪]|(?:Rs|Rp|kr|Fr)\.?"
    r"|AUD|BRL|CAD|CHF|CNY|CZK|DKK|EUR|GBP|HKD|INR|JPY|KRW|MXN|NOK|NZD|PLN|RUB|SEK|SGD|USD|ZAR"
)
_QUANTITY = re.compile(
    rf"['’]?[-+(<>~≈≤≥]?\s?(?:{_CURRENCY})?\s?[-+]?\d[\d.,' ]{{0,30}}"
    r"(?!st|nd|rd|th)(?:[^\W\d]|[%°/$€£¥₹)]){0,8}"
    r"|\d{1,4}(?::[0-5]\d){1,2}(?:[.,]\d+)?(?: ?[AaPp][Mm])?"
)
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)([ T]\d.*)?")
_OTHER_DATE = re.compile(
    r"(\d\d?([-/.])\d\d?\2(\d\d|\d{4})|\d\d?[-. ]+[^\W\d]{3,9}[-., ]+\d{2,4}"
    r"|[^\W\d]{3,9}\.? \d\d?, \d{4})(,? \d\d?:\d\d.*)?"
)


def clean_text(cell: str) -> str:
    """A name or a label, without the differences that cannot be seen."""
    return unicodedata.normalize("NFC", cell.translate(_INVISIBLE)).replace("\xa0", " ").strip()


def _plain(cell: str) -> str:
    # Only digits and spaces of other widths are folded: NFKC would also turn 10² into 102.
    if not cell.isascii():
        cell = re.sub(r"[\s！-～]", lambda found: unicodedata.normalize("NFKC", found[0]), cell)
        cell = cell.translate(_MINUS_SIGNS).translate(_INVISIBLE)
    return cell.strip()


def is_missing(cell: str) -> bool:
    """Whether the cell would be a missing value among numbers or dates."""
    return _plain(cell).lower() in _MISSING


def parse_number(cell: str, decimal: str) -> float | None:
    text = _plain(cell)
    if text.startswith("(") and text.endswith(")"):  # As accountants write a negative number.
        text = f"-{text[1:-1]}"
    elif text.endswith("-"):
        text = f"-{text[:-1]}"
    found = _NUMBER[decimal].fullmatch(text)
    if not found:
        return None
    try:
        return float(text.replace(found["gap"] or " ", "").replace(decimal, "."))
    except ValueError:  # A letter such as İ, which matches i when case is ignored.
        return None


def is_number(cell: str) -> bool:
    return any(parse_number(cell, decimal) is not None for decimal in ".,")


def is_quantity(cell: str) -> bool:
    """Whether the cell is a number, perhaps with a unit or a currency, or a time."""
    return is_number(cell) or bool(_QUANTITY.fullmatch(_plain(cell)))


def is_date(cell: str) -> bool:
    text = _plain(cell)
    return bool(_YEAR_FIRST.fullmatch(text) or _OTHER_DATE.fullmatch(text))


def parse_date(cell: str) -> float | None:
    """Days since 1970 of a date that begins with its year. A time with no zone is in UTC."""
    found = _YEAR_FIRST.fullmatch(_plain(cell))
    if not found:
        return None
    year, month, day, time = found.groups("")
    try:
        moment = datetime.fromisoformat(f"{year}-{month:0>2}-{day:0>2}{time}")
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / _SECONDS_A_DAY
    except (ValueError, OverflowError):
        return None


def evident_decimal_mark(columns: Iterable[Sequence[str]]) -> str | None:
    """The mark of most columns that show one: 0,5 and 1.234,5 do, while 1,234 does not."""
    votes = {".": 0, ",": 0}
    for column in columns:
        for cell in column:
            if "." in cell or "," in cell:
                marks = [mark for mark in votes if parse_number(cell, mark) is not None]
                if len(marks) == 1:
                    votes[marks[0]] += 1
                    break
    return max(votes, key=votes.__getitem__) if any(votes.values()) else None


Kind: TypeAlias = Literal["number", "date", "category"]
FEW_VALUES = 20
_OFTEN_MISSING = ("", " ", "NA", "N/A", "n/a", "#N/A", "?", "-", "null", "NULL", "None")


def distinct_texts(column: pd.Series) -> tuple[list[str], Indices]:
    """The column's distinct cells as clean text, and for each row the index of its cell."""
    codes, cells = pd.factorize(column.to_numpy(), use_na_sentinel=False)
    texts = [clean_text(cell) if isinstance(cell, str) else spell(cell) for cell in cells]
    merged, distinct = pd.factorize(np.array(texts, dtype=object))
    return list(distinct), merged[codes]


def spell(number: Any) -> str:
    """A stored number as text: nothing if it is missing, and a whole one with no point."""
    return "" if math.isnan(number) else str(number).removesuffix(".0")


def emptied(column: pd.Series, codes: Sequence[str], decimal: str) -> pd.Series:
    """The column with these words or numbers made empty. A number may be spelt in any way."""
    words = set(map(clean_text, codes))
    readings = ([parse_number(code, mark) for mark in ".,"] for code in codes)
    numbers = {comma if point is None else point for point, comma in readings} - {None}
    if column.dtype != object:
        cells = column.to_numpy()
        return column.mask(sum((cells == number for number in numbers), np.zeros(len(cells))) > 0)
    texts, rows = distinct_texts(column)
    is_code = np.array([text in words or parse_number(text, decimal) in numbers for text in texts])
    return column.mask(is_code[rows], "")


def infer_kind(column: pd.Series) -> Kind:
    """Numbers or dates if half of the cells, or most distinct cells, look so; else categories.

    A few words among numbers therefore lead to an error from `read_numbers`, and never to a
    column of categories.
    """
    cells = column.to_numpy()
    if cells.dtype != object or any(_plain_numbers(cells, mark) is not None for mark in ".,"):
        return "number"
    texts, codes = distinct_texts(column)
    present = np.array([not is_missing(text) for text in texts])
    counts = np.bincount(codes)

    def mostly(looks_so: Callable[[str], bool]) -> bool:
        alike = np.array([looks_so(text) for text in texts]) & present
        by_cells = 2 * counts[alike].sum() >= counts[present].sum()
        return bool(by_cells or 2 * alike.sum() > present.sum())

    # A few repeated values with units, such as 4G and 5G, serve well as categories.
    is_varied = present.sum() > min(FEW_VALUES, counts[present].sum() / 2)
    if present.any() and mostly(is_date):
        return "date"
    return "number" if mostly(is_quantity if is_varied else is_number) else "category"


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


def typed_column(table: Table, column: pd.Series, as_text: bool) -> Any:
    """A column's values as numbers, dates or text. An empty cell is missing in each."""
    kind = "category" if as_text else infer_kind(column)
    if kind == "category":
        texts, rows = distinct_texts(column)
        return np.array([text or None for text in texts], dtype=object)[rows]
    if column.dtype != object:
        return column.to_numpy()
    values = read_numbers(table, column, kind, ", or name the column in `categorical`")
    if kind == "date":  # Days are exact to about a microsecond.
        return pd.to_datetime(np.round(values * _SECONDS_A_DAY * 1000), unit="ms")
    are_whole = (np.abs(values) < 2**53).all() and (values == np.round(values)).all()
    return values.astype(np.int64) if are_whole else values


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
    if is_missing(cell):
        return math.nan
    if kind == "date":
        return parse_date(cell)
    readings = {parse_number(cell, mark) for mark in decimal_marks}
    return readings.pop() if len(readings) == 1 else None


def _problem(cell: str, kind: Kind, decimal_marks: str, remedy: str) -> str:
    if kind == "date":
        return f"is not a date with the year first. Write dates as 2024-01-31{remedy}."
    if not is_number(cell):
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
