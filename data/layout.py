"""Finding the table in the rows of a text file or a sheet: its header, its body and its end."""

import re
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice, pairwise, zip_longest
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from contnet.data import files, values
from contnet.data.files import MAX_EMPTY_ROWS, require_at_most, rows_per_block
from contnet.data.table import Expected, ReadOptions, Table, listed_columns, name_key, numbered_name
from contnet.data.units import is_known_unit
from contnet.data.values import bare_number, is_date, is_missing, is_number, is_quantity, is_value
from contnet.errors import InputError, counted, listed, quoted

Record: TypeAlias = tuple[int, list[str]]
"""A line or row number, and the cells there."""
Row: TypeAlias = Sequence[str]

_HEAD_ROWS, _FEWEST_HEAD_ROWS = 1_000, 10
_MOST_TITLE_ROWS, _ROWS_SAMPLED, _FEW_ROWS = 50, 50, 10
_MOST_SUMMARY_ROWS, _FEWEST_DATA_ROWS = 12, 2
_MOST_INDEX_COLUMNS = 3
_NO_NAME = re.compile(r"column 1|Unnamed: 0(\.\d)*|\.\.\.1")
"""An empty first name, as contnet, pandas and R's readr fill it in."""
_DETAIL = r"\.?\s*(\(.*\)|[:=]\s*[\d.,]*)?:?"
_SUMMARY = re.compile(
    r"((grand|sub|overall|column)[ -]?)?(totals?|sum|summe|gesamt|mean|average|avg|median"
    rf"|mittelwert|moyenne|(standard|std?\.?) ?(deviation|dev|error)){_DETAIL}",
    re.IGNORECASE,
)
# Alone, these may be data: Max is a name, and SD a state.
_PERHAPS_SUMMARY = re.compile(
    rf"(s\.?d|std|sem?|var(iance)?|min(imum)?|max(imum)?|range|count|n|[257][05]%){_DETAIL}",
    re.IGNORECASE,
)


class _FilledRecords(Iterator[Record]):
    """The records that hold something.

    With `keep_empty`, it remembers the others that have cells, such as `,,`, but not blank lines.
    """

    def __init__(self, records: Iterable[Record], table: Table, *, keep_empty: bool) -> None:
        self._records, self._table, self._keep_empty = iter(records), table, keep_empty
        self._empty: deque[int] = deque()

    def __next__(self) -> Record:
        for run, (number, cells) in enumerate(self._records, 1):
            if any(map(str.strip, cells)):
                return number, cells
            require_at_most(
                MAX_EMPTY_ROWS, run, "empty rows in a run", self._table.path, "Delete them."
            )
            if cells and self._keep_empty:
                self._empty.append(number)
        raise StopIteration

    def with_empty_rows(self, body: Iterable[Record], after: int, width: int) -> Iterator[Record]:
        """The body, with the remembered rows between row `after` and its last one put back."""
        for record in body:
            while self._empty and self._empty[0] < record[0]:
                if (number := self._empty.popleft()) > after:
                    yield number, [""] * width
            yield record
        if self._empty and self._table.row_word == "line":  # A sheet's end cannot be seen.
            self._table.notes.warnings.append(
                f"Skipped {counted(len(self._empty), 'row')} of empty cells at the end of "
                f"{self._table.path}, from line {self._empty[0]}."
            )


def _without_summaries(
    records: Iterator[Record], table: Table, categories: Collection[str]
) -> Iterator[Record]:
    """All but the last rows that are labelled as totals or statistics, and not as `categories`."""
    size = max(rows_per_block(len(table.names)), 2 * _MOST_SUMMARY_ROWS)
    held = list(islice(records, size))
    while len(following := list(islice(records, size))) == size:
        yield from held
        held = following
    held += following
    if labels := _summary_labels(held, categories):
        table.notes.warnings.append(
            f"Skipped {counted(len(labels), 'row')} of totals or statistics at the end of "
            f"{table.path}, from {table.row_word} {held[-len(labels)][0]}: {listed(labels)}."
        )
    yield from held[: len(held) - len(labels)]


def _summary_labels(records: list[Record], categories: Collection[str]) -> list[str]:
    labels: list[str] = []
    for index in range(_FEWEST_DATA_ROWS, len(records))[::-1][:_MOST_SUMMARY_ROWS]:
        column, label = next(
            (at, cell.strip()) for at, cell in enumerate(records[index][1]) if cell.strip()
        )
        if not (_SUMMARY.fullmatch(label) or _PERHAPS_SUMMARY.fullmatch(label)):
            break
        above = {cells[column] for _, cells in records[:index] if column < len(cells)}
        if name_key(label) in map(name_key, above.union(categories)):
            break
        labels.insert(0, label)
    doubtful = [not _SUMMARY.fullmatch(label) for label in labels]
    return labels[1:] if doubtful[:1] == [True] and sum(doubtful) == 1 else labels


def _head(records: Iterator[Record], table: Table) -> list[Record]:
    """The first records, from which the layout is inferred."""
    head, cells = [], 0
    for record in islice(records, _HEAD_ROWS):
        files.require_few_columns(len(record[1]), table.path)
        head.append(record)
        cells += len(record[1])
        if cells > files.CELLS_PER_BLOCK and len(head) >= _FEWEST_HEAD_ROWS:
            break
    return head


def _columns_of(records: Iterable[Record]) -> Iterator[tuple[str, ...]]:
    return zip_longest(*(cells for _, cells in records), fillvalue="")


def with_decimal_mark(
    table: Table,
    columns: Sequence[Sequence[str]],
    given: str | None,
    expected: Expected | None,
    commas_are_likely: bool = False,
) -> Table:
    """The table with the user's mark, or else the one its cells show, or else the model's."""
    if expected and (named := {text for text in expected.categories if not is_number(text)}):
        columns = [[cell for cell in column if cell.strip() not in named] for column in columns]
    mark = given or values.evident_decimal_mark(columns)
    if mark:
        return replace(table, decimal_marks=mark, known_decimal_mark=mark)
    marked = [cell for cell in chain(*columns) if "." in cell or "," in cell]
    doubtful = list(filter(is_number, map(bare_number, marked)))
    commas_are_likely |= any(cell.rstrip().endswith("€") for cell in marked)
    # Where nothing tells, 1.234 is a fraction, unless something hints at decimal commas.
    marks = ".," if commas_are_likely or any("," in cell for cell in doubtful) else "."
    if not (expected and (mark := expected.decimal_mark)):
        return replace(table, decimal_marks=marks)
    if doubtful and mark != marks:
        table.notes.warnings.append(
            f"Read {quoted(doubtful[0])} as {values.parse_number(doubtful[0], mark):g}, with the "
            "decimal mark of the training file. If that is wrong, pass --decimal."
        )
    return replace(table, decimal_marks=mark, known_decimal_mark=mark)


def lay_out(
    table: Table,
    records: Iterable[Record],
    options: ReadOptions,
    expected: Expected | None,
    last_comment: int = 0,
    *,
    quotes_names: bool = False,
) -> Table:
    """Give `table` its names and blocks. A sheet's rows may stop at their last value.

    Lines up to `last_comment` may name the columns, but are not data.
    """
    header, is_sheet = options.header, table.row_word == "row"
    rest = _FilledRecords(records, table, keep_empty=options.keep_empty_rows)
    head = _head(rest, table)
    if not is_sheet:
        likely = table.format == "semicolon-separated"
        columns = list(_columns_of(head))
        table = with_decimal_mark(table, columns, options.decimal, expected, likely)
    if not head:
        raise InputError(f"{table.path} is empty. Check that it was saved or copied whole.")
    rows = [cells for _, cells in head]
    if header is not False and _heads_named_rows(rows, table, expected, quotes_names):
        start, has_header = 0, True
        if len(rows[0]) < len(rows[1]) and rows[0][0].strip():
            rows[0].insert(0, "")
            table = replace(table, has_row_names=True)
    else:
        start, has_header = _find_start(rows, header, expected, table.path)
    comments = sum(number <= last_comment for number, _ in head)
    if start < comments < len(head) and not has_header:
        start, has_header = _find_start(rows[comments:], header, expected, table.path)
        start += comments
    if start:
        table.notes.warnings.append(
            f"Skipped {counted(start, table.row_word)} above the table in {table.path}, "
            f"beginning {quoted(' '.join(head[0][1]).strip())}."
        )
    top, body = head[start], head[start + has_header :]
    if has_header and len(body) > 1 and _holds_units(body[0][1], [cells for _, cells in body[1:]]):
        table.notes.warnings.append(
            f"Skipped a row of units in {table.path}, {table.row_word} {body.pop(0)[0]}."
        )
    if not body:
        raise InputError(f"{table.path} has a header but no rows of data. Check the file.")

    length = len(top[1]) if has_header else usual([len(cells) for _, cells in body])
    used = [any(map(str.strip, column)) for column in _columns_of(head[start:])]
    if is_sheet:
        length = len(used)
    # Empty columns at the edges come from trailing separators and from margins.
    stop = max((column + 1 for column in range(length) if used[column]), default=length)
    span = slice(used.index(True) if has_header or is_sheet else 0, stop)
    names = column_names(
        ((top[1] if has_header else []) + [""] * stop)[span],
        f"{table.path}, {table.row_word} {top[0]}",
        "Rename them, or pass --no-header if this row is data.",
    )
    table = replace(table, names=names, has_header=has_header, ends_in_empty_column=stop < length)
    data = _without_summaries(chain(body, rest), table, expected.categories if expected else ())
    above = top[0] if has_header or start or is_sheet else 0
    data = rest.with_empty_rows(data, above, stop)

    def blocks() -> Iterator[pd.DataFrame]:
        while block := list(islice(data, rows_per_block(len(names)))):
            cells = np.array([_cells(*record, table, span, is_sheet) for record in block], object)
            yield pd.DataFrame(cells, [number for number, _ in block], dtype=object, copy=False)

    return replace(table, blocks=blocks())


def _heads_named_rows(
    rows: Sequence[Row], table: Table, expected: Expected | None, quotes_names: bool
) -> bool:
    """Whether the first row is a header with no name, or no cell, above the names of the rows."""
    top, *body = rows
    if (
        not body
        or any(len(row) != len(body[0]) for row in body)
        or not all(map(str.strip, top[1:]))
    ):
        return False
    names = [row[0].strip() for row in body]
    are_numbered = _are_row_numbers(pd.Series(names, dtype=object))
    if len(top) == len(body[0]) and not top[0].strip() and are_numbered:
        if list(top[1:]) == list(map(str, range(len(top) - 1))):  # As pandas names columns.
            return True
        top = top[1:]
    elif len(top) + 1 == len(body[0]) and table.row_word == "line" and top[0].strip():
        # Rows are also too long if a cell holds a comma or a space with no quotes around it.
        is_r = quotes_names or table.format not in ("comma-separated", "space-separated")
        counts = names == [str(row + (names[0] != "0")) for row in range(len(names))]
        is_r |= counts and table.format == "space-separated"
        is_named = len(set(names)) == len(names) and any(row[-1].strip() for row in body)
        is_title = len(top) == 1 and not (are_numbered and (quotes_names or expected))
        if is_title or not (is_r and is_named):
            return False
    else:
        return False
    if any(map(is_value, top)) and not quotes_names:
        return False
    return _find_start([["row name", *top], *body], True, expected, table.path) == (0, True)


def without_row_names(
    table: Table,
    cells: pd.DataFrame,
    positions: Sequence[int],
    wanted: Collection[int | None],
    notes: list[str],
) -> list[int]:
    """The positions, less the columns in which pandas or R numbered the rows, unless `wanted`."""
    ignored = [
        at
        for at in positions[:_MOST_INDEX_COLUMNS]
        if table.has_header and at not in wanted and _NO_NAME.fullmatch(table.names[at])
        if (at == 0 and table.has_row_names) or _are_row_numbers(cells[at])
    ]
    if not 0 < len(ignored) < len(positions):
        return list(positions)
    names = listed_columns([table.names[at] for at in ignored])
    notes.append(f"Row numbers or row names, ignored: {names}")
    return [at for at in positions if at not in ignored]


def _are_row_numbers(column: pd.Series) -> bool:
    """They may have been shuffled, thinned out, or started again. Years are data."""
    try:
        numbers = column.to_numpy().astype(np.float64)
    except ValueError:
        return False
    if not (np.isfinite(numbers) & (numbers >= 0) & (numbers == np.round(numbers))).all():
        return False
    follows = np.diff(numbers) == 1
    counts = (follows | (numbers[1:] == numbers[0])).all() and 2 * follows.sum() > len(numbers)
    starts_low = numbers.min() <= max(1, 4 * np.ptp(numbers))
    are_years = numbers.min() >= 1700 and numbers.max() <= 2200
    return bool((counts and not are_years) or (starts_low and pd.Index(numbers).is_unique))


def _holds_units(row: Row, below: Sequence[Row]) -> bool:
    """Whether the row has no value and no category, but a unit above a column of numbers."""
    filled = {at: cell.strip() for at, cell in enumerate(row) if not is_missing(cell)}
    if any(is_value(cell) or _recurs([row, *below], 0, at) for at, cell in filled.items()):
        return False
    return any(
        (cell[0] + cell[-1] in ("()", "[]") or is_known_unit(cell))
        and _test_of_values(below[:_ROWS_SAMPLED], at)
        for at, cell in filled.items()
    )


def column_names(cells: Iterable[str], place: object, remedy: str) -> tuple[str, ...]:
    """A header's cells as distinct names. An empty one is named by its position."""
    names = tuple(
        " ".join(values.clean_text(cell).split()) or numbered_name(at)
        for at, cell in enumerate(cells)
    )
    name, repeats = Counter(names).most_common(1)[0]
    if repeats > 1:
        raise InputError(f"{place}: {repeats} columns are named {quoted(name)}. {remedy}")
    return names


def _cells(number: int, cells: list[str], table: Table, span: slice, is_sheet: bool) -> list[str]:
    start, stop = span.start, span.stop
    if start == 0 and len(cells) == stop:
        return cells
    if is_sheet:
        cells = cells + [""] * (stop - len(cells))
    if len(cells) >= stop and not any(map(str.strip, cells[:start] + cells[stop:])):
        return cells[span]
    place = f"{table.path}, {table.row_word} {number}"
    if is_sheet or len(cells) == stop:
        raise InputError(f"{place} has a value outside the table's columns. Move or delete it.")
    source = "the header has" if table.has_header else "other rows have"
    remedy = (
        "Complete the row, or delete it if it is not data."
        if len(cells) < stop
        else "Name every column, and put quotes around any cell that holds the separator."
    )
    raise InputError(f"{place} has {counted(len(cells), 'cell')}, but {source} {stop}. {remedy}")


def usual(counts: Sequence[int]) -> int:
    """The most common count; among equally common ones, the last to occur."""
    return Counter(reversed(counts)).most_common(1)[0][0]


def _find_start(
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
        passes = [
            test(row[column]) or (expects_data and is_quantity(row[column]))
            for column, test in numeric.items()
            if column < len(row) and not is_missing(row[column])
        ]
        return 2 * sum(passes) < len(passes)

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
            column for column, cell in enumerate(row) if not (is_value(cell) or is_missing(cell))
        ]
        if not words or (len(row) >= length and all(_recurs(rows, index, at) for at in words)):
            return index, False
    return first, False


def _recurs(rows: Sequence[Row], index: int, column: int) -> bool:
    cell = rows[index][column].strip()
    return any(column < len(row) and row[column].strip() == cell for row in rows[index + 1 :])


def _filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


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
