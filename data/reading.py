"""Opening a user's file or data frame as a `Table`. A file's content chooses its reader."""

import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from contnet.data import files
from contnet.data.delimited import ONE_COLUMN, read_delimited, sample_lines
from contnet.data.files import TextFile, rows_per_block, share_read
from contnet.data.layout import column_names, with_decimal_mark
from contnet.data.matrices import is_idx, is_libsvm, read_idx, read_libsvm, read_npy, read_npz
from contnet.data.table import LABEL, Expected, Notes, ReadOptions, Table, numbered_name
from contnet.data.values import emptied, typed_column
from contnet.errors import InputError, counted, did_you_mean

_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an old (.xls) or password-protected Excel workbook",
    b"PAR1": "a Parquet file",
    b"\x89HDF": "an HDF5 file",
    b"%PDF": "a PDF document",
    b"\x80\x04": "a pickle, which is never loaded",
    b"\x80\x05": "a pickle, which is never loaded",
}


def read_table(
    path: str | os.PathLike[str],
    *,
    labels: str | os.PathLike[str] | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    categorical: str | Sequence[str] = (),
    missing: str | float | Sequence[str | float] = (),
) -> pd.DataFrame:
    """Any file that `contnet fit` reads, as a frame of numbers, dates in UTC, and text as spelt.

    The keywords are that command's flags (see docs/files.md), but `decimal` is "." or ",". The
    columns named in `categorical` stay text. What was skipped or guessed gives a warning.

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "sales.csv")
    ...     _ = path.write_text("region;price\\nNA;1,5\\nEU;NA\\n")
    ...     read_table(path).to_dict("list")
    {'region': ['NA', 'EU'], 'price': [1.5, nan]}
    """
    labels = Path(labels).expanduser() if labels else None
    codes = tuple(map(str, np.atleast_1d(np.array(missing, object))))
    options = ReadOptions(labels, header, decimal, sheet, encoding=encoding, missing=codes)
    as_text = [categorical] if isinstance(categorical, str) else list(categorical)
    with open_table(Path(path).expanduser(), options) as table:
        if unknown := [str(name) for name in as_text if name not in table.names]:
            hint = did_you_mean(unknown[0], table.names)
            raise InputError(f"{path} has no column {unknown[0]!r}. {hint}")
        cells = table.read_whole()
    for warning in table.notes.warnings:
        warnings.warn(warning, stacklevel=2)
    columns = {
        name: typed_column(table, cells[at], name in as_text) for at, name in enumerate(table.names)
    }
    return pd.DataFrame(columns)


@contextmanager
def open_table(
    path: Path, options: ReadOptions, expected: Expected | None = None
) -> Iterator[Table]:
    """The table in a file, with the labels of `options.labels` as its last column.

    Every fault of the file is an `InputError`, raised here or while its blocks are read.
    """
    with ExitStack() as stack:
        table = _read(path, stack, options, expected)
        if options.labels:
            if table.has_labels:
                raise InputError(f"{path} holds its own labels. Leave out --labels.")
            shared = ReadOptions(decimal=options.decimal, encoding=options.encoding)
            layout = None if table.has_header else Expected(names=())
            table = _with_labels(table, _read(options.labels, stack, shared, layout, ONE_COLUMN))
        yield _with_missing(table, options.missing + (expected.missing if expected else ()))


def _with_missing(table: Table, codes: Sequence[str]) -> Table:
    mark = table.decimal_marks[0]
    blocks = (
        pd.DataFrame({at: emptied(block[at], codes, mark) for at in block})
        for block in table.blocks
    )
    return replace(table, blocks=blocks) if codes else table


def frame_table(frame: pd.DataFrame, expected: Expected | None = None) -> Table:
    """A data frame as the table of its CSV file, without the index. Every row is kept.

    Pandas' default names 0, 1, 2, … are a header only if the training file had them too.
    """
    path = Path("the data frame")
    if frame.empty:
        raise InputError("The data frame has no rows or no columns.")
    names = column_names(map(str, frame.columns), path, "Rename them.")
    has_header = not frame.columns.equals(pd.RangeIndex(len(names)))
    if expected:
        has_header = bool(expected.names) and (has_header or set(names) <= set(expected.names))
    if not has_header:
        names = tuple(map(numbered_name, range(len(names))))

    # Whole numbers in a categorical column with gaps would otherwise be spelt 1.0.
    frame = frame.astype(dict.fromkeys(frame.select_dtypes("category"), object))

    def blocks() -> Iterator[pd.DataFrame]:
        step = rows_per_block(len(names))
        for start in range(0, len(frame), step):
            part = frame.iloc[start : start + step]
            cells = {at: _frame_cells(part.iloc[:, at]) for at in range(len(names))}
            yield pd.DataFrame(cells).set_axis(pd.RangeIndex(len(part)) + start + 1)

    table = Table(path, "data frame", names, blocks(), Notes(), has_header)
    mark = "." if any(map(pd.api.types.is_float_dtype, frame.dtypes)) else None
    columns = [] if mark else next(blocks()).select_dtypes(object).to_numpy().T.tolist()
    table = with_decimal_mark(table, columns, mark, expected)
    return _with_missing(table, expected.missing if expected else ())


def _frame_cells(column: pd.Series) -> pd.Series:
    """Whole numbers and float64 as they are, and anything else as the text of its CSV file."""
    if isinstance(column.dtype, np.dtype) and (column.dtype.kind in "iu" or column.dtype == float):
        return pd.Series(column.to_numpy())
    return pd.Series(np.where(column.isna(), "", column.astype(str).to_numpy(object)), dtype=object)


def _read(
    path: Path,
    stack: ExitStack,
    options: ReadOptions,
    expected: Expected | None,
    separator: str | None = None,
) -> Table:
    file = files.open_file(path, stack)
    stream = files.unpack(file, path, stack)
    start = files.peek(stream, 8)
    if start.startswith((b"PK\3\4", b"PK\5\6")):
        members = files.open_archive(stream, path, "an .xlsx or .npz file").namelist()
        if "[Content_Types].xml" in members:
            from contnet.data.workbook import read_workbook  # openpyxl is slow to load.

            table = read_workbook(stream, path, stack, options, expected)
            return replace(table, share_read=lambda: share_read(stream))
        if not members or not all(member.endswith(".npy") for member in members):
            raise InputError(
                f"{path} is a ZIP archive, but not .xlsx or .npz. Unpack it, or save it as CSV."
            )
        features, *targets = read_npz(stream, path)
        return _with_labels(features, targets[0]) if targets else features
    if start.startswith(np.lib.format.MAGIC_PREFIX):
        return read_npy(path if stream is file and path.is_file() else stream, path)
    if is_idx(start):
        return read_idx(stream, path)
    for magic, described in _OTHER_FORMATS.items():
        if start.startswith(magic):
            raise InputError(f"{path} is {described}. Save it as CSV, .xlsx or .npz.")
    notes = Notes()
    text = TextFile(stream, path, notes.warnings, options.encoding)
    if separator is None and is_libsvm(sample_lines(text)):
        table = read_libsvm(text, notes, expected)
    else:
        table = read_delimited(text, notes, options, expected, separator)
    return replace(table, share_read=lambda: share_read(stream))


def _with_labels(table: Table, labels: Table) -> Table:
    if len(labels.names) != 1:
        raise InputError(
            f"The labels in {labels.path} have {len(labels.names):,} columns. "
            "Give one label or number for each row."
        )
    if labels.decimal_marks == "," != table.decimal_marks:
        raise InputError(
            f"The labels in {labels.path} have decimal commas, unlike {table.path}. "
            "Use one decimal mark, or pass --decimal comma."
        )
    table.notes.warnings += labels.notes.warnings
    name = labels.names[0] if labels.has_header else LABEL
    while name in table.names:
        name += "'"
    joined = replace(table, names=(*table.names, name), blocks=_joined(table, labels))
    return replace(joined, has_labels=True, labels_are_classes=labels.format == "IDX")


def _joined(table: Table, labels: Table) -> Iterator[pd.DataFrame]:
    column, rows = pd.concat(labels.blocks)[0], 0
    for block in table.blocks:
        if (rows := rows + len(block)) <= len(column):
            block[len(table.names)] = column.iloc[rows - len(block) : rows].set_axis(block.index)
            yield block
    if rows != len(column):
        raise InputError(
            f"{table.path} has {counted(rows, 'row')}, but {labels.path} has "
            f"{counted(len(column), 'label')}. Give one label for each row."
        )
