"""Formats that declare the names and the types of their columns: Parquet and ARFF."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import arff
import pandas as pd

from contnet.data.files import TextFile, reporting_damage, require_few_columns, rows_per_block
from contnet.data.formats.layout import column_names, with_decimal_mark
from contnet.data.table import Expected, Notes, ReadOptions, Table
from contnet.errors import InputError, counted, quoted

_PARQUET = "a Parquet file"
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__")

_QUOTED = r"""'(?:\\.|[^'\\])*+'|"(?:\\.|[^"\\])*+\""""
_BEFORE_COMMENT = re.compile(rf"(?:{_QUOTED}|[^%]|(?<=[^\s'\"}}])%)*+")
_ATTRIBUTE = re.compile(
    rf"@attribute\s+(?P<name>{_QUOTED}|[^\s{{]+)\s*(?:\{{(?P<values>.*)\}}"
    r"|date\s*(?P<date>.*)|(?:numeric|real|integer|string)\b.*)",
    re.IGNORECASE,
)
# ARFF describes dates by the patterns of Java's SimpleDateFormat.
_DATE_CODES = {"yy": "%y", "y": "%Y", "MMMM": "%B", "MMM": "%b", "M": "%m", "d": "%d", "D": "%j"}
_DATE_CODES |= {"H": "%H", "h": "%I", "m": "%M", "s": "%S", "S": "%f", "a": "%p"}
_DATE_CODES |= {"EEEE": "%A", "E": "%a", "Z": "%z", "X": "%z", "z": "%Z"}


def read_parquet(
    stream: IO[bytes],
    path: Path,
    options: ReadOptions,
    expected: Expected | None,
    as_cells: Callable[[pd.Series], pd.Series],
) -> Table:
    try:
        from pyarrow import parquet, types
    except ImportError as error:
        raise InputError(
            f"{path} is {_PARQUET}, which needs pyarrow: in a clone, pip install '.[parquet]'."
        ) from error
    with reporting_damage(path, _PARQUET):
        file = parquet.ParquetFile(stream, pre_buffer=False, page_checksum_verification=True)
        schema, rows = file.schema_arrow, file.metadata.num_rows
        from_pandas = schema.pandas_metadata or {}
        index = from_pandas.get("index_columns", [])
        factors = [
            column["field_name"]
            for column in from_pandas.get("columns", [])
            if column["pandas_type"] == "categorical"
        ]
        # pandas stores its index last, where it would be taken for the target.
        kept = [at for at, name in enumerate(schema.names) if not _UNNAMED_INDEX.fullmatch(name)]
        kept.sort(key=lambda at: schema.names[at] not in index)
        fields, complete = [schema.field(at) for at in kept], _without_nulls(file.metadata)
    if not (rows and fields):
        raise InputError(f"{path} has no rows or no columns. Check the file.")
    require_few_columns(len(fields), path)
    names = column_names((field.name for field in fields), path, "Rename them.")
    done = 0

    def cells(column: Any, field: Any) -> pd.Series:
        if types.is_dictionary(field.type):
            column = column.dictionary_decode()
        if types.is_binary(field.type):  # Some programs do not mark their text as text.
            return as_cells(column.to_pandas().str.decode("utf-8", "backslashreplace"))
        if types.is_integer(column.type) and field.name not in complete:
            column = column.cast("string")  # Floats could hold the gaps, but not every digit.
        return as_cells(column.to_pandas())

    def blocks() -> Iterator[pd.DataFrame]:
        nonlocal done
        with reporting_damage(path, _PARQUET):
            for batch in file.iter_batches(rows_per_block(len(names)), use_threads=False):
                block = pd.DataFrame(dict(enumerate(map(cells, batch.select(kept), fields))))
                yield block.set_axis(pd.RangeIndex(len(block)) + done + 1)
                done += len(block)

    rest = blocks()
    if (first := next(rest, None)) is None:
        raise InputError(f"{path} is damaged: its rows are absent. Copy or save it again.")
    has_points = any(types.is_floating(f.type) or types.is_decimal(f.type) for f in fields)
    mark = "." if has_points else options.decimal
    texts = [] if mark else first.select_dtypes(object).to_numpy().T.tolist()
    table = Table(path, "Parquet", names, chain([first], rest), Notes(), has_header=True)
    categorical = frozenset(
        name
        for name, field in zip(names, fields, strict=True)
        if types.is_dictionary(field.type) or field.name in factors
    )
    table = replace(table, categorical=categorical, share_read=lambda: done / rows)
    return with_decimal_mark(table, texts, mark, expected)


def _without_nulls(metadata: Any) -> set[str]:
    """The columns that the file's statistics show to have a value in every row."""
    has_gaps: dict[str, bool] = {}
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        for chunk in map(group.column, range(group.num_columns)):
            is_full = chunk.is_stats_set and chunk.statistics.null_count == 0
            has_gaps[chunk.path_in_schema] = has_gaps.get(chunk.path_in_schema) or not is_full
    return {name for name, gaps in has_gaps.items() if not gaps}


@dataclass(frozen=True)
class _Attribute:
    name: str
    values: dict[str, None] | None
    """Those of a nominal attribute, in order."""
    date_format: str

    @property
    def zero(self) -> str:
        """What a sparse row means by leaving the attribute out."""
        return next(iter(self.values or ()), "0")

    def cell(self, value: str | None) -> str:
        if value is None:
            return ""
        if self.values is not None and value not in self.values:
            raise ValueError(f"{quoted(value)} is not a declared value of {quoted(self.name)}")
        if self.date_format:
            moment = datetime.strptime(value, self.date_format)
            return moment.isoformat().removesuffix("T00:00:00")
        return value


def is_arff(text: TextFile) -> bool:
    _, first = next(_statements(text), (0, ""))
    return bool(re.match(r"@relation(\s|$)", first, re.IGNORECASE))


def read_arff(text: TextFile, notes: Notes) -> Table:
    """liac-arff splits the values. Its own reader of headers refuses dates, and can hang."""
    lines, attributes = islice(_statements(text), 1, None), []

    def parsed(parse: Callable[[str], Any], number: int, line: str) -> Any:
        try:
            return parse(line)
        except (ValueError, arff.ArffException, re.error) as error:
            reason = error if isinstance(error, ValueError) else "a value needs quotes or a comma"
            raise InputError(
                f"{text.path}, line {number} is not valid ARFF: {reason}. Correct the line."
            ) from error

    for number, line in lines:
        if line.lower() == "@data":
            break
        attributes.append(parsed(_attribute, number, line))
        require_few_columns(len(attributes), text.path)
    if not attributes or (first := next(lines, None)) is None:
        raise InputError(f"{text.path} has no attributes, or no rows after @data. Check the file.")
    names = column_names((one.name for one in attributes), text.path, "Rename them.")
    body, zeros = chain([first], lines), [one.zero for one in attributes]

    def row(line: str) -> list[str]:
        values = _values(line)
        if isinstance(values, dict):
            if max(values, default=0) >= len(names):
                raise ValueError(f"index {max(values)} is past the last attribute")
            cells = zeros.copy()
            for at, value in values.items():
                cells[at] = attributes[at].cell(value)
            return cells
        if len(values) < len(names) or any(values[len(names) :]):
            raise ValueError(f"it has {counted(len(values), 'value')}, not {len(names):,}")
        return list(map(_Attribute.cell, attributes, values))

    def blocks() -> Iterator[pd.DataFrame]:
        while batch := dict(islice(body, rows_per_block(len(names)))):
            cells = [parsed(row, number, line) for number, line in batch.items()]
            yield pd.DataFrame(cells, list(batch), dtype=object)

    nominal = frozenset(name for name, one in zip(names, attributes, strict=True) if one.values)
    table = Table(text.path, "ARFF", names, blocks(), notes, has_header=True, row_word="line")
    return replace(table, categorical=nominal, known_decimal_mark=".")


def _statements(text: TextFile) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(text.lines(), 1):
        if "%" in line and (found := _BEFORE_COMMENT.match(line)):
            line = found[0]
        if line := line.strip():
            yield number, line


def _values(text: str) -> Any:
    """A list, or for a sparse row a dictionary by index. A missing value is None."""
    return arff._parse_values(text.strip())


def _attribute(line: str) -> _Attribute:
    if not (found := _ATTRIBUTE.fullmatch(line)):
        raise ValueError(
            "here belongs @data, or @attribute with a name and numeric, string, date or {values}"
        )
    name = _values(found["name"])[0] if found["name"][0] in "'\"" else found["name"]
    values = dict.fromkeys(filter(None, _values(found["values"]))) if found["values"] else None
    pattern = found["date"] or ""
    pattern = _values(pattern)[0] if pattern.startswith(("'", '"')) else pattern
    return _Attribute(name, values, re.sub(r"'([^']*)'|([A-Za-z])\2*", _date_code, pattern))


def _date_code(found: re.Match[str]) -> str:
    if found[2] is None:
        return found[1]
    if not (code := _DATE_CODES.get(found[0]) or _DATE_CODES.get(found[2])):
        raise ValueError(f"{found[0]!r} is not a part of a date that contnet knows")
    return code
