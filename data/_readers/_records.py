"""From rows of text, out of a delimited file or a sheet, to a table."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice, zip_longest
from typing import TypeAlias

import numpy as np
import pandas as pd

from contnet._errors import InputError
from contnet.data._readers import _limits
from contnet.data._readers._cells import clean_text
from contnet.data._readers._header import find_start, usual
from contnet.data._readers._table import Expected, Table, counted, numbered_name, quoted

Record: TypeAlias = tuple[int, list[str]]
"""A line or row number, and the cells there."""

_HEAD_ROWS, _FEWEST_HEAD_ROWS = 1_000, 10
_TOTAL = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt):?", re.IGNORECASE)


def filled_records(records: Iterable[Record], table: Table) -> Iterator[Record]:
    """The records that hold something."""
    empty = 0
    for record in records:
        if any(map(str.strip, record[1])):
            empty = 0
            yield record
        else:
            empty += 1
            _limits.require_at_most(
                _limits.MAX_EMPTY_ROWS, empty, "empty rows in a run", table.path, "Delete them."
            )


def take_head(records: Iterator[Record], table: Table) -> list[Record]:
    """The first records, from which the layout is inferred."""
    head, cells = [], 0
    for record in islice(records, _HEAD_ROWS):
        _limits.require_few_columns(len(record[1]), table.path)
        head.append(record)
        cells += len(record[1])
        if cells > _limits.CELLS_PER_BLOCK and len(head) >= _FEWEST_HEAD_ROWS:
            break
    return head


def columns_of(records: Iterable[Record]) -> Iterator[tuple[str, ...]]:
    return zip_longest(*(cells for _, cells in records), fillvalue="")


def lay_out(
    table: Table,
    head: list[Record],
    rest: Iterator[Record],
    *,
    header: bool | None,
    expected: Expected | None,
    is_sheet: bool = False,
) -> Table:
    """Give `table` its names and blocks. A sheet's rows may stop at their last value."""
    if not head:
        raise InputError(f"{table.path} is empty. Check that it was saved or copied whole.")
    start, has_header = find_start([cells for _, cells in head], header, expected, table.path)
    if start:
        table.notes.warnings.append(
            f"Skipped {counted(start, table.row_word)} above the table in {table.path}, "
            f"beginning {quoted(' '.join(head[0][1]).strip())}."
        )
    top, body = head[start], head[start + has_header :]
    if not body:
        raise InputError(f"{table.path} has a header but no rows of data. Check the file.")

    length = len(top[1]) if has_header else usual([len(cells) for _, cells in body])
    used = [any(map(str.strip, column)) for column in columns_of(head[start:])]
    if is_sheet:
        length = len(used)
    # Empty columns at the edges come from trailing separators and from margins.
    stop = max((column + 1 for column in range(length) if used[column]), default=length)
    span = slice(used.index(True) if has_header or is_sheet else 0, stop)
    names = [" ".join(clean_text(cell).split()) for cell in top[1]] if has_header else []
    names = [
        name or numbered_name(position) for position, name in enumerate((names + [""] * stop)[span])
    ]
    name, repeats = Counter(names).most_common(1)[0]
    if repeats > 1:
        raise InputError(
            f"{table.path}, {table.row_word} {top[0]}: {repeats} columns are named "
            f"{quoted(name)}. Rename them, or pass --no-header if this row is data."
        )
    table = replace(
        table, names=tuple(names), has_header=has_header, ends_in_empty_column=stop < length
    )
    return replace(table, blocks=_Body(table, span, is_sheet).blocks(chain(body, rest)))


@dataclass(frozen=True)
class _Body:
    table: Table
    span: slice
    is_sheet: bool

    def blocks(self, records: Iterator[Record]) -> Iterator[pd.DataFrame]:
        size = _limits.rows_per_block(len(self.table.names))
        block = list(islice(records, size))
        while block:
            following = list(islice(records, size))
            if len(following) < size:  # The last row is judged beside the rows above it.
                block, following = block + following, []
            if not following and self._ends_in_totals(block):
                self.table.notes.warnings.append(
                    f"Skipped {self.table.row_word} {block.pop()[0]} of {self.table.path}, "
                    "which is a row of totals."
                )
            cells = np.array([self._cells(record) for record in block], dtype=object)
            yield pd.DataFrame(cells, [number for number, _ in block], dtype=object, copy=False)
            block = following

    def _ends_in_totals(self, block: list[Record]) -> bool:
        column, word = next((i, cell) for i, cell in enumerate(block[-1][1]) if cell.strip())
        return (
            len(block) > 2
            and bool(_TOTAL.fullmatch(word.strip()))
            and not any(cells[column : column + 1] == [word] for _, cells in block[:-1])
        )

    def _cells(self, record: Record) -> list[str]:
        number, cells = record
        start, stop = self.span.start, self.span.stop
        if start == 0 and len(cells) == stop:
            return cells
        if self.is_sheet:
            cells = cells + [""] * (stop - len(cells))
        if len(cells) >= stop and not any(map(str.strip, cells[:start] + cells[stop:])):
            return cells[self.span]
        place = f"{self.table.path}, {self.table.row_word} {number}"
        if self.is_sheet or len(cells) == stop:
            raise InputError(f"{place} has a value outside the table's columns. Move or delete it.")
        source = "the header has" if self.table.has_header else "other rows have"
        remedy = (
            "Complete the row, or delete it if it is not data."
            if len(cells) < stop
            else "Name every column, and put quotes around any cell that holds the separator."
        )
        raise InputError(
            f"{place} has {counted(len(cells), 'cell')}, but {source} {stop}. {remedy}"
        )
