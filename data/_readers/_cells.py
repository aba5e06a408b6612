"""What the text of one cell means: a number, a date, a missing value or a word."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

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
