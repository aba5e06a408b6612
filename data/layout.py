"""Finding the table in the rows of a text file or a sheet: its start, its body and its end."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice, pairwise, zip_longest

import numpy as np
import pandas as pd

from contnet.data import files
from contnet.data.cells import values
from contnet.data.cells.values import bare_number, is_number
from contnet.data.files import MAX_EMPTY_ROWS, require_at_most, rows_per_block
from contnet.data.header import find_start, heads_named_rows, holds_units, usual
from contnet.data.levels import find_levels, names_of_levels
from contnet.data.notes import Notes
from contnet.data.summaries import Record, without_summaries
from contnet.data.table import Expected, ReadOptions, Table, numbered_name
from contnet.errors import InputError, counted, quoted
from contnet.messages import Message

_HEAD_ROWS, _FEWEST_HEAD_ROWS = 1_000, 10


class _FilledRecords(Iterator[Record]):
    """The records that hold something.

    With `keep_empty`, it remembers the others: those with cells, such as `,,`, and blank lines.
    """

    def __init__(self, records: Iterable[Record], table: Table, *, keep_empty: bool) -> None:
        self._records, self._table, self._keep_empty = iter(records), table, keep_empty
        self._empty: deque[Record] = deque()

    def __next__(self) -> Record:
        for run, (number, cells) in enumerate(self._records, 1):
            if any(map(str.strip, cells)):
                return number, cells
            require_at_most(
                MAX_EMPTY_ROWS, run, "empty rows in a run", self._table.path, "Delete them."
            )
            if self._keep_empty:
                self._empty.append((number, cells))
        raise StopIteration

    def with_empty_rows(
        self, body: Iterable[Record], after: int, width: int, *, blank_lines: bool
    ) -> Iterator[Record]:
        """The body, with the empty rows that lie inside it and below row `after` put back."""
        for record in body:
            while self._empty and self._empty[0][0] < record[0]:
                number, cells = self._empty.popleft()
                if number > after and (cells or blank_lines):
                    yield number, [""] * width
            yield record
        last = [number for number, cells in self._empty if cells]
        if last and self._table.row_word == "line":  # A sheet's end cannot be seen.
            self._table.notes.warn(
                Message(
                    "Skipped {rows} of empty cells at the end of {file}, from line {line}.",
                    rows=counted(len(last), "row"),
                    file=self._table.path,
                    line=last[0],
                )
            )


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
    likely: str | None = None,
) -> Table:
    """The table with the decimal mark that `find_decimal_mark` finds."""
    marks, known = find_decimal_mark(columns, given, expected, likely, table.notes)
    return replace(table, decimal_marks=marks, known_decimal_mark=known)


def find_decimal_mark(
    columns: Sequence[Sequence[str]],
    given: str | None,
    expected: Expected | None,
    likely: str | None,
    notes: Notes,
) -> tuple[str, str | None]:
    """The possible marks, and any known one: the user's, or else the cells', or else the model's.

    `likely` is the mark that the kind of table suggests. A comma there only raises a doubt.
    """
    learnt = expected.decimal_mark if expected else None
    if not columns and (mark := given or learnt):
        return mark, mark
    if expected and (named := expected.words):
        columns = [[cell for cell in column if cell.strip() not in named] for column in columns]
    mark = given or values.evident_decimal_mark(columns)
    if mark:
        return mark, mark
    marked = list(filter(values.is_marked, chain(*columns)))
    doubtful = list(filter(is_number, map(bare_number, marked)))
    commas_are_likely = likely == "," or any(cell.rstrip().endswith("€") for cell in marked)
    # Where nothing tells, 1.234 is a fraction, unless something hints at decimal commas.
    marks = ".," if commas_are_likely or any("," in cell for cell in doubtful) else "."
    if not (mark := learnt or (likely if likely == "." else None)):
        return marks, None
    if doubtful and mark != marks:
        number = values.parse_number(bare_number(doubtful[0]), mark)
        why = "with the decimal mark of the training file" if learnt else "with a decimal point"
        notes.warn(
            Message(
                "Read {cell} as {number:g}, {why}. If that is wrong, pass {--decimal}.",
                cell=quoted(doubtful[0]),
                number=number,
                why=why,
            )
        )
    return mark, mark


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
        likely = "," if table.format == "semicolon-separated" else None
        columns = list(_columns_of(head))
        table = with_decimal_mark(table, columns, options.decimal, expected, likely)
    if not head:
        raise InputError(f"{table.path} is empty. Check that it was saved or copied whole.")
    rows = [cells for _, cells in head]
    levels = None if header is False else find_levels(rows)
    if levels:
        start, has_header = levels.start, True
    elif header is not False and heads_named_rows(rows, table, expected, quotes_names):
        start, has_header = 0, True
        if len(rows[0]) < len(rows[1]) and rows[0][0].strip():
            rows[0].insert(0, "")
            table = replace(table, has_row_names=True)
    else:
        start, has_header = find_start(rows, header, expected, table.path)
    comments = sum(number <= last_comment for number, _ in head)
    if start < comments < len(head) and not has_header:
        start, has_header = find_start(rows[comments:], header, expected, table.path)
        start += comments
    may_have_title = has_header and not (expected and expected.names) and max(map(len, rows)) == 1
    if may_have_title and _names_one_column(rows[(below := comments or _title_rows(head)) :]):
        start = max(start, below)
    top, end = head[start], start + has_header
    if has_header:
        start, end, cells = names_of_levels(rows, start, levels, expected)
        top = head[end - 1][0], cells
    if start:
        table.notes.warn(
            Message(
                "Skipped {rows} above the table in {file}, beginning {text}.",
                rows=counted(start, table.row_word),
                file=table.path,
                text=quoted(" ".join(head[0][1]).strip()),
            )
        )
    body = head[end:]
    if has_header and len(body) > 1 and holds_units(body[0][1], [cells for _, cells in body[1:]]):
        table.notes.warn(
            Message(
                "Skipped a row of units in {file}, {row_word} {row}.",
                file=table.path,
                row_word=table.row_word,
                row=body.pop(0)[0],
            )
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
        Message("Rename them, or pass {--no-header} if this row is data."),
    )
    table = replace(table, names=names, has_header=has_header, ends_in_empty_column=stop < length)
    categories = expected.categories if expected else ()
    data = without_summaries(chain(body, rest), table, top[1] if has_header else [], categories)
    above = top[0] if has_header else top[0] - 1 if start or is_sheet else last_comment
    # With one column, a blank line is an empty cell, unless one follows every line.
    is_spaced = len(head) > 3 and all(b[0] - a[0] == 2 for a, b in pairwise(head))
    data = rest.with_empty_rows(data, above, stop, blank_lines=stop == 1 and not is_spaced)

    def blocks() -> Iterator[pd.DataFrame]:
        while block := list(islice(data, rows_per_block(len(names)))):
            cells = np.array([_cells(*record, table, span, is_sheet) for record in block], object)
            yield pd.DataFrame(cells, [number for number, _ in block], dtype=object, copy=False)

    return replace(table, blocks=blocks())


def _title_rows(head: Sequence[Record]) -> int:
    """1 if a blank line sets the first row apart, and none follows the second. Otherwise 0."""
    lines = [number for number, _ in head[:3]]
    return int(len(lines) == 3 and lines[1] - lines[0] > 1 == lines[2] - lines[1])


def _names_one_column(rows: Sequence[list[str]]) -> bool:
    """Whether the first of these lone cells is a name, above values or above labels that repeat."""
    cells = [row[0].strip() for row in rows]
    if len(cells) < 3 or values.is_value(cells[0]) or values.is_missing(cells[0]):
        return False
    are_values = 2 * sum(map(values.is_value, cells)) > len(cells)
    return cells[0] not in cells[1:] and (are_values or 2 * len(set(cells)) <= len(cells))


def column_names(cells: Iterable[str], place: object, remedy: str | Message) -> tuple[str, ...]:
    """A header's cells as distinct names. An empty one is named by its position."""
    names = tuple(
        " ".join(values.clean_text(cell).split()) or numbered_name(at)
        for at, cell in enumerate(cells)
    )
    name, repeats = Counter(names).most_common(1)[0]
    if repeats > 1:
        raise InputError(
            Message(
                "{place}: {repeats} columns are named {name}. {remedy}",
                place=place,
                repeats=repeats,
                name=quoted(name),
                remedy=remedy,
            )
        )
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
