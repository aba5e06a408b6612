"""Parquet and Feather, the files of Apache Arrow. They declare their columns' names and types."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import pandas as pd

from contnet.data.files import reporting_damage, require_few_columns, rows_per_block
from contnet.data.frames import with_typed_blocks
from contnet.data.layout import column_names
from contnet.data.table import Declared, Expected, Notes, ReadOptions, Table
from contnet.errors import InputError

_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")


def arrow_format(start: bytes) -> str | None:
    """Parquet, Feather or neither, from a file's first bytes. Text may begin with PAR1 too."""
    found = re.match(rb"(PAR1|FEA1|ARROW1)[^ -~\t\r\n]", start)
    return found and ("Parquet" if found[1] == b"PAR1" else "Feather")


def read_arrow(
    stream: IO[bytes], path: Path, name: str, options: ReadOptions, expected: Expected | None
) -> Table:
    try:
        from pyarrow import feather, parquet
    except ImportError as error:
        raise InputError(
            f"{path} is a {name} file, which needs pyarrow: in a clone, pip install '.[parquet]'."
        ) from error
    with reporting_damage(path, f"a {name} file"):
        if name == "Parquet":
            file = parquet.ParquetFile(stream, pre_buffer=False, page_checksum_verification=True)
            schema, rows = file.schema_arrow, file.metadata.num_rows
            batches = file.iter_batches(rows_per_block(len(schema)), use_threads=False)
            complete = _without_nulls(file.metadata)
        else:
            whole = feather.read_table(stream, use_threads=False)
            whole.validate(full=True)
            schema, rows, batches = whole.schema, len(whole), whole.to_batches()
            complete = {own for own in schema.names if not whole[own].null_count}
        from_pandas, known = schema.pandas_metadata or {}, expected.names if expected else ()
        index = from_pandas.get("index_columns", [])
        # pandas stores its index last, where it would be taken for the target.
        kept = [
            at
            for at, own in sorted(enumerate(schema.names), key=lambda pair: pair[1] not in index)
            if own in known or not _UNNAMED_INDEX.fullmatch(own)
        ]
        fields = [schema.names[at] for at in kept]
        # Of an index that counts evenly, it stores only the ends and the step.
        counters = {
            str(own["name"]): pd.RangeIndex(own["start"], own["stop"], own["step"])
            for own in index
            if isinstance(own, dict) and own["name"] not in (None, *fields)
            if not _UNNAMED_INDEX.fullmatch(str(own["name"])) and (known or not expected)
        }
        counters = {own: counter for own, counter in counters.items() if len(counter) == rows}
        declared: dict[int, Declared] = {
            len(counters) + fields.index(own["field_name"]): "category"
            for own in from_pandas.get("columns", [])
            if own["pandas_type"] == "categorical" and own["field_name"] in fields
        }
    if not (rows and fields):
        raise InputError(f"{path} has no rows or no columns. Check the file.")
    require_few_columns(len(fields), path)
    names, done = column_names([*counters, *fields], path, "Rename them."), 0

    def frames() -> Iterator[pd.DataFrame]:
        nonlocal done
        with reporting_damage(path, f"a {name} file"):
            for batch in batches:
                columns = [pd.Series(own[done : done + len(batch)]) for own in counters.values()]
                columns += [_series(batch[at], schema.names[at] in complete) for at in kept]
                yield pd.DataFrame(dict(enumerate(columns)), copy=False)
                done += len(batch)

    table = Table(
        path,
        name,
        names,
        iter(()),
        Notes(),
        True,
        declared=declared,
        share_read=lambda: done / rows,
    )
    return with_typed_blocks(table, frames(), options, expected)


def _series(column: Any, is_complete: bool) -> pd.Series:
    """An Arrow array as a pandas column, whose type is the same in every batch."""
    from pyarrow import types

    nullable = None
    if types.is_integer(column.type) and not is_complete:  # Floats could not hold every digit.
        nullable = pd.UInt64Dtype() if types.is_uint64(column.type) else pd.Int64Dtype()
    cells: pd.Series = column.to_pandas(types_mapper=lambda _: nullable)
    if types.is_binary(column.type):  # Some programs do not mark their text as text.
        return cells.str.decode("utf-8", "backslashreplace")
    return cells


def _without_nulls(metadata: Any) -> set[str]:
    """The columns that a Parquet file's statistics show to have a value in every row."""
    has_gaps: dict[str, bool] = {}
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        for chunk in map(group.column, range(group.num_columns)):
            is_full = chunk.is_stats_set and chunk.statistics.null_count == 0
            has_gaps[chunk.path_in_schema] = has_gaps.get(chunk.path_in_schema) or not is_full
    return {name for name, gaps in has_gaps.items() if not gaps}
