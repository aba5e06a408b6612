"""Excel workbooks (.xlsx)."""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import date, datetime, time, timedelta
from itertools import islice
from pathlib import Path
from typing import IO, Any

import openpyxl
from openpyxl.utils import column_index_from_string

from contnet.data.files import MAX_EMPTY_ROWS, reporting_damage, require_at_most
from contnet.data.layout import Record, lay_out, with_decimal_mark
from contnet.data.table import Expected, Notes, ReadOptions, Table, name_key
from contnet.data.values import spell
from contnet.errors import InputError, did_you_mean, quoted

_SAMPLE_ROWS = 200
_MERGE = re.compile(rb"""mergeCell\s+ref=["']([A-Z]{1,3})(\d{1,7}):[A-Z]{1,3}(\d{1,7})["']""")
_CHUNK_BYTES, _OVERLAP_BYTES = 2**20, 100


def read_workbook(
    stream: IO[bytes], path: Path, stack: ExitStack, options: ReadOptions, expected: Expected | None
) -> Table:
    book, notes = _Workbook(stream, path, stack), Notes()
    title = _choose_sheet(book, options.sheet, notes)
    # Only numbers that are stored as text have a decimal mark; the rest are written to match.
    texts = [[cell] for row in book.sample(title) for cell in row if isinstance(cell, str)]
    table = Table(path, f"sheet {quoted(title)}", (), iter(()), notes)
    table = with_decimal_mark(table, texts, options.decimal, expected)
    rows = _filled_down(book.rows(title), book.merges(title))
    return lay_out(table, _records(rows, table.decimal_marks[0]), options, expected)


class _Workbook:
    def __init__(self, stream: IO[bytes], path: Path, stack: ExitStack) -> None:
        self._stream, self.path, self._stack = stream, path, stack
        self._book = self._load(results=False)
        self.titles = [sheet.title for sheet in self._book.worksheets]
        self.visible = [
            title for title in self.titles if self._book[title].sheet_state == "visible"
        ]

    @contextmanager
    def _decoding(self) -> Iterator[None]:
        with reporting_damage(self.path, "an Excel workbook"), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # They are about styles and extensions.
            yield

    def _load(self, *, results: bool) -> Any:
        with self._decoding():
            book = openpyxl.load_workbook(
                self._stream, read_only=True, data_only=results, keep_links=False
            )
        return self._stack.enter_context(closing(book))

    def _cells(self, book: Any, title: str) -> Iterator[tuple[Any, ...]]:
        with self._decoding():
            book[title].reset_dimensions()  # Some programs record a wrong size.
            rows = book[title].iter_rows()
        while True:
            with self._decoding():
                row = next(rows, None)
            if row is None:
                return
            yield row

    def sample(self, title: str) -> list[list[Any]]:
        rows = islice(self._cells(self._book, title), _SAMPLE_ROWS)
        return [[cell.value for cell in row if cell.value is not None] for row in rows]

    def merges(self, title: str) -> dict[int, dict[int, int]]:
        """The last row of each merged cell, by its first row and its column's index."""
        merges: dict[int, dict[int, int]] = defaultdict(dict)
        # openpyxl lists them only if it holds the whole sheet in memory.
        with self._decoding(), self._book[title]._get_source() as source:
            text = b""
            while chunk := source.read(_CHUNK_BYTES):
                text = text[-_OVERLAP_BYTES:] + chunk
                for letters, first, last in _MERGE.findall(text):
                    merges[int(first)][column_index_from_string(letters.decode()) - 1] = int(last)
        return merges

    def rows(self, title: str) -> Iterator[list[Any]]:
        """Each row's values. The results of formulas need a second pass, begun at the first."""
        results = None
        for index, row in enumerate(self._cells(self._book, title)):
            require_at_most(MAX_EMPTY_ROWS, index + 1, "rows in a sheet", self.path, "Use CSV.")
            formulas = [column for column, cell in enumerate(row) if cell.data_type == "f"]
            if formulas and results is None:
                results = islice(self._cells(self._load(results=True), title), index, None)
            computed = row if results is None else next(results)
            for column in formulas:
                if computed[column].value is None and computed[column].data_type == "n":
                    raise InputError(
                        f"{self.path}, cell {row[column].coordinate} holds a formula that was "
                        "never computed. Open the workbook in a spreadsheet program and save it."
                    )
            yield [cell.value for cell in computed]


def _choose_sheet(book: _Workbook, wanted: str | None, notes: Notes) -> str:
    """The sheet that is named, or else the visible one that holds the most."""
    if wanted is not None:
        for title in book.titles:
            if name_key(title) == name_key(wanted):
                return str(title)
        raise InputError(
            f"{book.path} has no sheet {quoted(wanted)}. {did_you_mean(wanted, book.titles)}"
        )
    sizes = {title: [len(row) for row in book.sample(title) if row] for title in book.visible}
    filled = sorted(filter(sizes.get, sizes), key=lambda title: -sum(sizes[title]))
    if not filled:
        raise InputError(f"{book.path} is empty. Check that it was saved whole.")
    largest, *others = filled
    titles = ", ".join(map(quoted, filled))
    if any(max(sizes[title]) >= max(2, max(sizes[largest]) - 1) for title in others):
        raise InputError(f"{book.path} has several tables: {titles}. Name one with --sheet.")
    if others:
        notes.warnings.append(
            f"Read the largest of the sheets {titles}. For another one, pass --sheet."
        )
    return str(largest)


def _filled_down(
    rows: Iterator[list[Any]], merges: dict[int, dict[int, int]]
) -> Iterator[list[Any]]:
    """The rows, with a merged cell's value in each of its rows that holds anything else."""
    running: dict[int, tuple[int, Any]] = {}
    for number, row in enumerate(rows, 1):
        running = {column: merge for column, merge in running.items() if number <= merge[0]}
        if running and any(value is not None for value in row):
            row.extend([None] * (max(running) + 1 - len(row)))
            for column, (_, value) in running.items():
                row[column] = value if row[column] is None else row[column]
        for column, last in merges.get(number, {}).items():
            if column < len(row):
                running[column] = last, row[column]
        yield row


def _records(rows: Iterator[list[Any]], decimal: str) -> Iterator[Record]:
    for number, row in enumerate(rows, 1):
        yield number, [_text(value, decimal) for value in row or [None]]


def _text(value: Any, decimal: str) -> str:
    if isinstance(value, time):
        value = datetime.combine(date.min, value) - datetime.min
    if isinstance(value, timedelta):
        value /= timedelta(days=1)  # As the sheet itself stores times and durations.
    if isinstance(value, float):
        return spell(value).replace(".", decimal)
    if isinstance(value, date):
        return value.isoformat().removesuffix("T00:00:00")
    return "" if value is None else str(value)
