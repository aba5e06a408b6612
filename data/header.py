"""Where the table begins in the first rows of a text file or a sheet, and its header."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from itertools import pairwise
from pathlib import Path

from contnet.data.table import Expected, name_key, quoted
from contnet.data.values import is_date, is_missing, is_number, is_quantity
from contnet.errors import InputError

_MOST_TITLE_ROWS = 50
_ROWS_SAMPLED = 50
_FEW_ROWS = 10

Row = Sequence[str]


def usual(counts: Sequence[int]) -> int:
    """The most common count; among equally common ones, the last to occur."""
    return Counter(reversed(counts)).most_common(1)[0][0]


def find_start(
    rows: Sequence[Row], header: bool | None, expected: Expected | None, path: Path
) -> tuple[int, bool]:
    """The index of the table's first row among non-empty `rows`, and whether it is a header."""
    if expected and header is not False:
        known = set(map(name_key, expected.names))
        spelt = {name for name in known if not is_number(name)}
        matches = [
            len((spelt if index else known) & set(map(name_key, row)))
            for index, row in enumerate(rows[:_MOST_TITLE_ROWS])
        ]
        if 2 * max(matches) > min(len(known), _filled(rows[-1])):
            return matches.index(max(matches)), True

    body = rows[len(rows) // 2 :][-_ROWS_SAMPLED:]
    width = max(map(_filled, body))
    tests = {column: _test_of_values(body, column) for column in range(max(map(len, body)))}
    numeric = {column: test for column, test in tests.items() if test}

    # If the training file had no header, 1.5x is more likely a slip than a name.
    expects_data = expected is not None and not expected.names

    def is_wide(row: Row) -> bool:
        return 2 * _filled(row) > width

    def is_wordy(row: Row) -> bool:
        values = [
            test(row[column]) or (expects_data and is_quantity(row[column]))
            for column, test in numeric.items()
            if column < len(row) and not is_missing(row[column])
        ]
        return 2 * sum(values) < len(values)

    first = next((index for index, row in enumerate(rows) if is_wide(row)), 0)
    # Of a run of wordy rows (groups, names, units) the names are the most varied.
    end = first
    while end < min(len(rows), first + _MOST_TITLE_ROWS) and (
        is_wordy(rows[end]) or not is_wide(rows[end])
    ):
        end += 1
    if end > first and header is not False:
        return max(range(first, end), key=lambda index: len({*rows[index], ""})), True
    if header is None:
        header = _is_header_without_words(rows[first:], numeric, expected, path)
    if header:
        return first, True
    # With no header to mark the start, a row with many empty cells may still be data.
    length = usual([len(row) for row in body])
    for index, row in enumerate(rows[:first]):
        words = [
            column for column, cell in enumerate(row) if not (_is_value(cell) or is_missing(cell))
        ]
        if not words or (len(row) >= length and all(_recurs(rows, index, at) for at in words)):
            return index, False
    return first, False


def _recurs(rows: Sequence[Row], index: int, column: int) -> bool:
    cell = rows[index][column].strip()
    return any(column < len(row) and row[column].strip() == cell for row in rows[index + 1 :])


def _filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _is_value(cell: str) -> bool:
    return is_quantity(cell) or is_date(cell)


def _test_of_values(rows: Sequence[Row], column: int) -> Callable[[str], bool] | None:
    """The test that most of a column's cells pass, unless they are words."""
    cells = {row[column] for row in rows if column < len(row)}
    cells = {cell for cell in cells if not is_missing(cell)}
    for test in (is_number, is_date, is_quantity):
        if 2 * sum(map(test, cells)) >= len(cells) > 0:
            return test
    return None


def _is_header_without_words(
    rows: Sequence[Row], numeric: Collection[int], expected: Expected | None, path: Path
) -> bool:
    """Judge a first row that has no words above numbers to give it away."""
    first = [cell.strip() for cell in rows[0]]
    if len({*first, ""}) <= _filled(first):
        return False
    below = {
        column: Counter(row[column].strip() for row in rows[1:] if column < len(row))
        for column in set(range(len(first))) - set(numeric)
        if first[column]
    }
    if any(first[column] in cells for column, cells in below.items()):
        return False
    if not numeric:
        return expected is None or bool(expected.names)
    if expected and not expected.names:
        return False
    stands_out = any(cells and min(cells.values()) >= 5 for cells in below.values())
    if stands_out or _is_a_scale(first, rows[1:]):
        raise InputError(
            f"{path}: the first row, {quoted(', '.join(first))}, could be the columns' names "
            "or data. Pass --header or --no-header."
        )
    return False


def _is_a_scale(first: Row, below: Sequence[Row]) -> bool:
    """Whether the row's numbers run as years or wavelengths do, unlike those of the other rows."""
    run = _even_run(first)
    if not run or not below:
        return False
    if run == range(len(run)):  # As pandas names columns.
        return True
    if len(below) < _FEW_ROWS and run.start <= 10 * abs(run.step):  # As people type examples.
        return False
    sample = below[:_ROWS_SAMPLED]
    return 10 * sum(bool(_even_run(row)) for row in sample) < len(sample)


def _even_run(row: Row) -> range | None:
    """The row's numbers, if they are whole and evenly spaced: three or more, or two years."""
    cells = [cell.strip() for cell in row if is_number(cell)]
    if not all(cell.isdecimal() and len(cell) < 10 for cell in cells):
        return None
    numbers = list(map(int, cells))
    steps = {after - before for before, after in pairwise(numbers)}
    if len(steps) != 1 or not (step := steps.pop()):
        return None
    are_years = all(1900 <= number <= 2100 for number in numbers)
    return range(numbers[0], numbers[-1] + step, step) if len(numbers) > 2 or are_years else None
