"""The best reading of a cell that is unlike the numbers around it: `<18`, `5-10`, `500 g`."""

import math
import re

from contnet.data.cells.dates import TIME_UNITS, parse_time
from contnet.data.cells.units import conversion, split_unit
from contnet.data.cells.values import is_date, is_number, parse_number, plain

_QUALIFIER = re.compile(
    r"^(?:['’<>=~≈≤≥]+|about|approx\.?|ca\.?|over|under|above|below|up to|(?:less|more) than) ?"
    r"|(?<=\d)\+| ?(?:\+|\*+|plus|(?:or|and) (?:more|less|over|under|above|below|older))$",
    re.IGNORECASE,
)
_BETWEEN = re.compile(r"(?<=[\w%])(?<!\d[eE]) ?(?:[-~]|to) ?(?=\W?\d)")


def nearest_number(cell: str, unit: str, decimal_marks: str) -> float | None:
    """The cell's number in `unit`, or the middle of its range. NaN if it holds neither.

    A unit that cannot be converted is passed over. None if the decimal mark is the trouble.
    """
    text = _QUALIFIER.sub("", plain(cell))
    if unit in TIME_UNITS:
        return math.nan if (days := parse_time(text, unit)) is None else days
    ends = [split_unit(end) for end in _BETWEEN.split(text)]
    if len(ends) > 2 or not all(is_number(number) for number, _ in ends):
        return math.nan
    if len(ends) == 2 and is_date(text):
        return math.nan
    total = 0.0
    for number, own in ends:
        readings = {parse_number(number, mark) for mark in decimal_marks}
        if len(readings) > 1 or (reading := readings.pop()) is None:
            return None
        total += reading * conversion(own or ends[-1][1], unit)
    return total / len(ends)
