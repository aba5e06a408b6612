"""Which rows of a text file or a sheet are data: empty ones, and summaries at the foot."""

import re
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from typing import TypeAlias

from contnet.data._readers import _limits
from contnet.data._readers._table import Table, counted, listed, name_key

Record: TypeAlias = tuple[int, list[str]]
"""A line or row number, and the cells there."""

_MOST_SUMMARY_ROWS, _FEWEST_DATA_ROWS = 12, 2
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


class FilledRecords(Iterator[Record]):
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
            _limits.require_at_most(
                _limits.MAX_EMPTY_ROWS, run, "empty rows in a run", self._table.path, "Delete them."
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


def without_summaries(
    records: Iterator[Record], table: Table, categories: Collection[str]
) -> Iterator[Record]:
    """All but the last rows that are labelled as totals or statistics, and not as `categories`."""
    size = max(_limits.rows_per_block(len(table.names)), 2 * _MOST_SUMMARY_ROWS)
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
