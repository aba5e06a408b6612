"""Opening a user's file or data frame as a `Table`. A file's content chooses its reader."""

import os
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO
from zipfile import ZipFile

import numpy as np
import pandas as pd

from contnet.data import files
from contnet.data.cells.columns import typed_column
from contnet.data.cells.dates import DateOrder
from contnet.data.cells.values import emptied, is_value
from contnet.data.files import TextFile, rows_per_block, share_read
from contnet.data.formats.declared import is_arff, read_arff, read_parquet
from contnet.data.formats.delimited import read_delimited, sample_lines
from contnet.data.formats.header import without_row_names
from contnet.data.formats.layout import column_names, with_decimal_mark
from contnet.data.formats.matrices import (
    is_idx,
    is_libsvm,
    read_idx,
    read_libsvm,
    read_npy,
    read_npz,
)
from contnet.data.labels import labels_separator, with_labels
from contnet.data.table import Expected, Notes, ReadOptions, Table, name_key, numbered_name
from contnet.errors import InputError, did_you_mean, listed, quoted

_OTHER_FORMATS = {
    b"\x89HDF": "an HDF5 file",
    b"%PDF": "a PDF document",
    b"\x80\x04": "a pickle, which is never loaded",
    b"\x80\x05": "a pickle, which is never loaded",
}
_LITTER = re.compile(r"(^|/)(__MACOSX/|\.[^./]|Thumbs\.db$|desktop\.ini$)|/$")
_DOCUMENT = re.compile(r"(^|/)(readme|licen[cs]e)[^/]*$|\.(md|pdf|names|html?|docx?)$", re.I)


def read_table(
    path: str | os.PathLike[str],
    *,
    labels: str | os.PathLike[str] | None = None,
    target: str | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    date_order: DateOrder | None = None,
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
    options = ReadOptions(
        labels, header, decimal, sheet, encoding=encoding, missing=codes, date_order=date_order
    )
    as_text = [categorical] if isinstance(categorical, str) else list(categorical)
    with open_table(Path(path).expanduser(), options, targets=[target] if target else []) as table:
        if unknown := [str(name) for name in as_text if name not in table.names]:
            hint = did_you_mean(unknown[0], table.names)
            raise InputError(f"{path} has no column {unknown[0]!r}. {hint}")
        cells = table.read_whole()
    as_text += table.categorical
    named = {table.names.index(name) for name in as_text}
    kept = without_row_names(table, cells, range(len(table.names)), named, table.notes.warnings)
    columns = {table.names[at]: typed_column(table, cells[at], at in named) for at in kept}
    for warning in table.notes.warnings:
        warnings.warn(warning, stacklevel=2)
    return pd.DataFrame(columns)


@contextmanager
def open_table(
    path: Path, options: ReadOptions, expected: Expected | None = None, targets: Sequence[str] = ()
) -> Iterator[Table]:
    """The table in a file, with the labels of `options.labels` as its last column.

    If that file has several columns, `targets` chooses among them, or else the model's do.
    Every fault of the file is an `InputError`, raised here or while its blocks are read.
    """
    with ExitStack() as stack:
        table = _read(files.open_file(path, stack), path, stack, options, expected)
        table = replace(table, date_order=options.date_order)
        if options.labels:
            if table.has_labels:
                raise InputError(f"{path} holds its own labels. Leave out --labels.")
            shared = ReadOptions(decimal=options.decimal, encoding=options.encoding)
            layout = None if table.has_header else Expected(names=())
            wanted, marks = expected.targets if expected else targets, table.decimal_marks
            labels = _read(
                files.open_file(options.labels, stack),
                options.labels,
                stack,
                shared,
                layout,
                lambda sample: labels_separator(sample, wanted, options.decimal or marks),
            )
            if expected:  # The file need not hold every target, nor the weights.
                held = {name_key(name) for name in labels.names}
                wanted = [name for name in wanted if name_key(name.rstrip("'")) in held] or wanted
            table = with_labels(table, labels, wanted)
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
    file: IO[bytes],
    path: Path,
    stack: ExitStack,
    options: ReadOptions,
    expected: Expected | None,
    find_separator: Callable[[list[str]], str] | None = None,
    *,
    is_member: bool = False,
) -> Table:
    stream = files.unpack(file, path, stack)
    start = files.peek(stream, 8)
    is_workbook = start.startswith(b"\xd0\xcf\x11\xe0")
    if start.startswith((b"PK\3\4", b"PK\5\6")):
        archive = files.open_archive(stream, path, "a ZIP, .xlsx or .npz file")
        members = archive.namelist()
        if members and all(name.endswith(".npy") and not _LITTER.search(name) for name in members):
            features, *targets = read_npz(stream, path)
            return with_labels(features, targets[0]) if targets else features
        if not (is_workbook := "[Content_Types].xml" in members):
            if is_member:
                raise InputError(f"{path} holds another archive. Unpack it, and name the table.")
            name = _only_table(archive, path)
            with files.reporting_damage(path, "a ZIP archive"), archive.open(name) as packed:
                member = files.copied(packed, path, stack)
            table = _read(member, path, stack, options, expected, find_separator, is_member=True)
            table.notes.facts.append(f"Took {quoted(name)} from {path}")
            return table
    if is_workbook:
        from contnet.data.formats.workbook import read_workbook  # openpyxl is slow to load.

        return read_workbook(stream, path, stack, options, expected)
    if start.startswith(np.lib.format.MAGIC_PREFIX):
        is_on_disk = stream is file and not is_member and path.is_file()
        return read_npy(path if is_on_disk else stream, path)
    if is_idx(start):
        return read_idx(stream, path)
    if start.startswith(b"PAR1") and not start[4:5].decode("latin-1").isprintable():
        return read_parquet(stream, path, options, expected, _frame_cells)  # PAR1 is also a gene.
    for magic, described in _OTHER_FORMATS.items():
        if start.startswith(magic):
            raise InputError(f"{path} is {described}. Save it as CSV, .xlsx or .npz.")
    notes = Notes()
    text = TextFile(stream, path, notes.warnings, options.encoding)
    if is_arff(text):
        table = read_arff(text, notes)
    elif find_separator:
        table = read_delimited(text, notes, options, expected, find_separator(sample_lines(text)))
    elif is_libsvm(sample := sample_lines(text)) and not _are_times(sample, expected):
        table = read_libsvm(text, notes, expected)
    else:
        table = read_delimited(text, notes, options, expected)
    return replace(table, share_read=lambda: share_read(stream))


def _only_table(archive: ZipFile, path: Path) -> str:
    """The one member that is not a folder, an operating system's litter or a document."""
    names = [name for name in archive.namelist() if not _LITTER.search(name)]
    if {"mimetype", "content.xml"} <= set(names):
        raise InputError(f"{path} is an OpenDocument file. Save it as CSV or .xlsx.")
    tables = [name for name in names if not _DOCUMENT.search(name)] or names
    if not tables:
        raise InputError(f"{path} is a ZIP archive with no file in it. Check the file.")
    if len(tables) > 1:
        raise InputError(
            f"{path} is a ZIP archive of {len(tables):,} files: {listed(tables, 20)}. "
            "Unpack it, and name the table that you want."
        )
    if archive.getinfo(tables[0]).flag_bits & 1:
        raise InputError(f"{path} has a password. Unpack it, and name the table.")
    return tables[0]


def _are_times(sample: list[str], expected: Expected | None) -> bool:
    """Whether lines such as 08:30 are one column of times, and not LIBSVM's index and value."""
    may_be = expected.libsvm_indices is None if expected else sample[0][0].isalpha()
    return may_be and all(map(is_value, sample[1:] or sample))
