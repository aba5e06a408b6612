"""A data frame as a `Table`. Its columns keep their types, whichever library made it."""

import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api import types

from contnet.data.block import Block, array_of, arrays_of
from contnet.data.files import rows_per_block
from contnet.data.layout import column_names, find_decimal_mark
from contnet.data.notes import Notes
from contnet.data.table import FRAME, Declared, Expected, ReadOptions, Table, unused_name
from contnet.data.typed import typed
from contnet.errors import InputError

UNNAMED_DATES = "date"
_PATH = Path("the data frame")


class Named(NamedTuple):
    """A table in Python as its columns, which are lists or arrays, and their `labels`."""

    labels: list[Any]
    columns: list[Any]

    @classmethod
    def of(cls, frame: pd.DataFrame) -> "Named":
        return cls(frame.columns.tolist(), arrays_of(frame))

    @property
    def has_default_names(self) -> bool:
        """Whether the columns are named 0, 1, 2, …, in any order."""
        return 0 in self.labels and set(range(len(self.labels))).issubset(self.labels)

    def in_order(self) -> "Named":
        """The columns in the order of their labels."""
        order = sorted(range(len(self.labels)), key=self.labels.__getitem__)
        return Named(sorted(self.labels), [self.columns[at] for at in order])


def named_columns(rows: Any) -> Named | None:
    """The columns of a frame of any library, a dict or a list of dicts. None for an array."""
    if isinstance(rows, Named):
        return rows
    if isinstance(rows, pd.DataFrame):
        return Named.of(rows)
    if hasattr(rows, "toarray"):  # One kind of sparse matrix is a dict.
        return None
    if isinstance(rows, Mapping):
        return _of_dict(rows)
    if isinstance(rows, list | tuple) and rows and all(isinstance(row, Mapping) for row in rows):
        labels = list(dict.fromkeys(chain.from_iterable(rows)))
        return Named(labels, [[row.get(label) for row in rows] for label in labels])
    if hasattr(rows, "read_next_batch"):  # Arrow's stream of batches.
        rows = rows.read_all()
    if not hasattr(rows, "collect_schema") and not hasattr(rows, "columns"):
        return None
    import narwhals as nw

    if hasattr(rows, "to_struct_array"):  # Arrow's table, or a batch of one.
        rows = sys.modules["pyarrow"].table(rows)
    other = nw.from_native(rows, pass_through=True)
    if not isinstance(other, nw.DataFrame | nw.LazyFrame):
        return None
    whole = other.collect() if isinstance(other, nw.LazyFrame) else other
    return Named(whole.columns, list(map(_of_narwhals, whole.iter_columns())))


def _of_dict(rows: Mapping[Any, Any]) -> Named:
    """The dict is one row, or else it holds columns."""
    if not any(map(types.is_list_like, rows.values())):
        return Named(list(rows), [[cell] for cell in rows.values()])
    try:
        return Named.of(pd.DataFrame({name: _kept(cells) for name, cells in rows.items()}))
    except ValueError as error:
        raise InputError(f"The dict is not a table of columns: {error}.") from error


def _kept(cells: Any) -> Any:
    """Objects stay as they are, since pandas would turn long codes beside a gap into floats."""
    if isinstance(cells, list | tuple):
        cells = np.fromiter(cells, object)
    are_objects = isinstance(cells, np.ndarray) and cells.dtype == object
    return pd.Index(cells, dtype=cells.dtype) if are_objects else cells


def _of_narwhals(column: Any) -> Any:
    """A column of narwhals as a list or an array, with every digit of its whole numbers."""
    import narwhals as nw

    dtype = column.dtype
    if dtype in (nw.Categorical, nw.Enum):
        return pd.Categorical(column.cast(nw.String).to_numpy())
    if dtype.is_nested() or dtype in (nw.Int128, nw.UInt128, nw.Unknown):
        return column.to_list()
    if dtype.is_integer() and column.null_count():
        return pd.arrays.IntegerArray(column.fill_null(0).to_numpy(), column.is_null().to_numpy())
    cells = column.to_numpy()
    return pd.Series(cells).array if cells.dtype.kind in "mM" else cells


def with_index_as_column(frame: pd.DataFrame, names: Collection[object]) -> pd.DataFrame:
    """The frame with those levels of its index as first columns that the `names` ask for.

    Dates in an index with no name go by `UNNAMED_DATES`.
    """
    levels = list(frame.index.names)
    if levels == [None] and isinstance(frame.index, pd.DatetimeIndex | pd.PeriodIndex):
        levels = [UNNAMED_DATES]
    wanted = [name for name in levels if name in names and name not in frame.columns]
    return frame.rename_axis(levels).reset_index(wanted) if wanted else frame


def as_frame(rows: Any) -> pd.DataFrame | None:
    """Any table that `named_columns` takes as a pandas frame. None for an array."""
    if isinstance(rows, pd.DataFrame):
        return rows
    if (named := named_columns(rows)) is None:
        return None
    return pd.DataFrame(dict(zip(named.labels, map(_kept, named.columns), strict=True)), copy=False)


def frame_table(
    frame: pd.DataFrame | Named,
    expected: Expected | None = None,
    options: ReadOptions | None = None,
    beside: Iterable[pd.Series] = (),
) -> Table:
    """The frame's rows, without its index. The columns `beside`, such as a target, come last.

    Pandas' default names 0, 1, 2, … are a header only if the training table had them too.
    """
    named, options, notes = named_columns(frame), options or ReadOptions(), Notes()
    if not (named and named.columns and len(named.columns[0])):
        raise InputError("The data frame has no rows or no columns.")
    names, columns = _names(tuple(map(str, named.labels))), named.columns
    has_header = named.labels != list(range(len(names)))
    if expected:
        has_header = bool(expected.names) and (has_header or set(names) <= set(expected.names))
    if not has_header:
        names = _names(("",) * len(names))
    for column in beside:
        names = (*names, unused_name(str(column.name), names))
        columns = [*columns, array_of(column)]
    whole, declared = _typed_block(columns, 0)
    marks, known_mark = _decimal_mark(whole, declared, options, expected, notes)
    table = Table(
        *(_PATH, FRAME, names, _frames([whole]), notes, has_header),
        declared=declared,
        decimal_marks=marks,
        known_decimal_mark=known_mark,
        date_order=options.date_order,
        row_count=len(whole),
        whole=whole,
    )
    return table.without(options.missing + (expected.missing if expected else ()))


@lru_cache(16)
def _names(labels: tuple[str, ...]) -> tuple[str, ...]:
    return column_names(labels, _PATH, "Rename them.")


def with_typed_blocks(
    table: Table, parts: Iterable[Sequence[Any]], options: ReadOptions, expected: Expected | None
) -> Table:
    """The table with the columns of these parts as its rows, and with what their types declare."""
    blocks = _typed_blocks(parts, 0)
    if (found := next(blocks, None)) is None:
        raise InputError(f"{table.path} is damaged: its rows are absent. Copy or save it again.")
    first, declared = found
    marks, known_mark = _decimal_mark(first, declared, options, expected, table.notes)
    return replace(
        table,
        blocks=_frames(chain([first], (block for block, _ in blocks))),
        declared=declared | table.declared,
        decimal_marks=marks,
        known_decimal_mark=known_mark,
        date_order=options.date_order,
    )


def typed_blocks(parts: Iterable[Sequence[Any]], done: int) -> Iterator[pd.DataFrame]:
    """The columns of each part as one block of a table. They come after `done` rows."""
    return (block.frame() for block, _ in _typed_blocks(parts, done))


def _typed_blocks(
    parts: Iterable[Sequence[Any]], done: int
) -> Iterator[tuple[Block, dict[int, Declared]]]:
    for columns in parts:
        yield _typed_block(columns, done)
        done += len(columns[0])


def _typed_block(columns: Sequence[Any], done: int) -> tuple[Block, dict[int, Declared]]:
    """The columns as rows that are numbered from `done` + 1, and what their types declare."""
    arrays, kinds = zip(*map(typed, columns), strict=True)
    block = Block(dict(enumerate(arrays)), _numbers(done + 1, len(arrays[0])))
    return block, {at: kind for at, kind in enumerate(kinds) if kind}


@lru_cache(16)
def _numbers(first: int, count: int) -> pd.Index:
    return pd.RangeIndex(first, first + count)


def _decimal_mark(
    block: Block,
    declared: dict[int, Declared],
    options: ReadOptions,
    expected: Expected | None,
    notes: Notes,
) -> tuple[str, str | None]:
    """What `find_decimal_mark` makes of the columns of text. One of floats suggests a point."""
    texts, likely, rows = [], None, rows_per_block(len(block.arrays))
    for at, cells in block.arrays.items():
        if declared.get(at, "text") == "text":
            joined = "".join(head := cells[:rows].tolist())
            if "." in joined or "," in joined:
                texts.append(list(dict.fromkeys(head)))
        elif cells.dtype.kind == "f":
            likely = "."
    return find_decimal_mark(texts, options.decimal, expected, likely, notes)


def _frames(blocks: Iterable[Block]) -> Iterator[pd.DataFrame]:
    for block in blocks:
        for _, part in block.slices(rows_per_block(len(block.arrays))):
            yield part.frame()
