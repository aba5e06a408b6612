"""Excel workbooks (.xlsx)."""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from datetime import date
from itertools import islice
from pathlib import Path
from typing import IO, Any

import openpyxl

from contnet._errors import InputError, did_you_mean
from contnet.data._readers._cells import evident_decimal_mark, is_number
from contnet.data._readers._columns import spell
from contnet.data._readers._limits import MAX_EMPTY_ROWS, require_at_most
from contnet.data._readers._records import Record, filled_records, lay_out, take_head
from contnet.data._readers._streams import reporting_damage
from contnet.data._readers._table import Expected, Notes, ReadOptions, Table, name_key, quoted

_SAMPLE_ROWS = 200


def read_workbook(
    stream: IO[bytes],
    path: Path,
    resources: ExitStack,
    options: ReadOptions,
    expected: Expected | None,
) -> Table:
    book, notes = _Workbook(stream, path, resources), Notes()
    title = _choose_sheet(book, options.sheet, notes)
    # Only numbers that are stored as text have a decimal mark; the rest are written to match.
    texts = [[cell] for row in book.sample(title) for cell in row if isinstance(cell, str)]
    marks = options.decimal or evident_decimal_mark(texts)
    if marks is None:
        marks = ".," if any("," in cell and is_number(cell) for (cell,) in texts) else "."
    table = Table(path, f"sheet {quoted(title)}", (), iter(()), notes)
    records = filled_records(_records(book.rows(title), marks[0]), table)
    return lay_out(
        replace(table, decimal_marks=marks),
        take_head(records, table),
        records,
        header=options.header,
        expected=expected,
        is_sheet=True,
    )


class _Workbook:
    def __init__(self, stream: IO[bytes], path: Path, resources: ExitStack) -> None:
        self._stream, self.path, self._resources = stream, path, resources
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
        return self._resources.enter_context(closing(book))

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
    listed = ", ".join(map(quoted, filled))
    if any(max(sizes[title]) >= max(2, max(sizes[largest]) - 1) for title in others):
        raise InputError(f"{book.path} has several tables: {listed}. Name one with --sheet.")
    if others:
        notes.warnings.append(
            f"Read the largest of the sheets {listed}. For another one, pass --sheet."
        )
    return str(largest)


def _records(rows: Iterator[list[Any]], decimal: str) -> Iterator[Record]:
    for number, row in enumerate(rows, 1):
        yield number, [_text(value, decimal) for value in row]


def _text(value: Any, decimal: str) -> str:
    if isinstance(value, float):
        return spell(value).replace(".", decimal)
    if isinstance(value, date):
        return value.isoformat().removesuffix("T00:00:00")
    return "" if value is None else str(value)
