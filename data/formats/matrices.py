"""Formats that hold a matrix with no column names: NumPy's, IDX (as MNIST has) and LIBSVM's."""

import io
import math
import re
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from contnet.data.files import TextFile, reporting_damage, require_few_columns, rows_per_block
from contnet.data.table import LABEL, Expected, Notes, Table, numbered_name
from contnet.errors import InputError, counted, quoted

_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_FEATURE_NAMES = ("x", "data", "features", "images", "inputs")
_TARGET_NAMES = ("y", "target", "targets", "label", "labels")
_SAVE_AGAIN = (
    "Save it again with numbers or text, as in "
    "numpy.savez(file, X=X.astype(float), y=y.astype(str)), or as CSV."
)
_LIBSVM_LINE = re.compile(r"\s*([^\s:]+\s+)?(qid:\d+\s+)?\d+:[^\s:,;]+(\s+\d+:|\s*$)")
_LINES_PER_SCAN = 1_000

_Line = tuple[int, str, str]
"""A line's number, its label and its features."""


def is_idx(start: bytes) -> bool:
    return len(start) >= 4 and start[:2] == b"\0\0" and start[2] in _IDX_TYPES and start[3] > 0


def read_idx(stream: IO[bytes], path: Path) -> Table:
    with reporting_damage(path, "an IDX file"):
        _, _, code, dimensions = stream.read(4)
        shape = struct.unpack(f">{dimensions}I", stream.read(4 * dimensions))
        values = np.memmap(stream, _IDX_TYPES[code], "r", offset=stream.tell())
        if len(values) != (size := math.prod(shape)):
            raise ValueError(
                "it ends early" if len(values) < size else "it is longer than its header says"
            )
        array = values.reshape(shape)
    return replace(_array_table(array, path, "IDX"), holds_only_features=True)


@contextmanager
def _loading(path: Path) -> Iterator[None]:
    with reporting_damage(path, "a NumPy file"), warnings.catch_warnings(action="ignore"):
        try:
            yield
        except MemoryError as error:
            raise InputError(f"{path} is too large for the memory. Split it into parts.") from error
        except ValueError as error:
            if not re.match("Object arrays|.*Python objects", str(error)):
                raise
            raise InputError(
                f"{path} holds Python objects, which only pickle could load. {_SAVE_AGAIN}"
            ) from error


def read_npy(source: Path | IO[bytes], path: Path) -> Table:
    """Given a path, NumPy leaves the array on disk."""
    with _loading(path):
        array = np.load(source, "r" if isinstance(source, Path) else None, allow_pickle=False)
    return _array_table(array, path, ".npy")


def read_npz(stream: IO[bytes], path: Path) -> list[Table]:
    """The table of features and, if the archive has one, the table of targets."""
    stream.seek(0)
    with _loading(path), np.load(stream, allow_pickle=False) as archive:
        if archive.zip.testzip():  # NumPy may stop reading short of a checksum.
            raise ValueError("a checksum is wrong")
        names = archive.files
        chosen = [name for name in names if name.lower() in _FEATURE_NAMES]
        if len(chosen) == 1:
            chosen += [name for name in names if name.lower() in _TARGET_NAMES]
        arrays = {name: np.asarray(archive[name]) for name in (chosen if names[2:] else names)}
    if len(names) <= 2 and len(chosen) < len(names):
        widths = {name: math.prod(array.shape[1:]) for name, array in arrays.items()}
        is_clear = len(names) == 1 or bool(chosen) or max(widths.values()) > 1
        chosen = sorted(names, key=lambda name: (-widths[name], name not in chosen)) * is_clear
    if len(chosen) != min(len(names), 2) or any(n.lower() in _FEATURE_NAMES for n in chosen[1:]):
        raise InputError(
            f"{path} holds the arrays {quoted(', '.join(names))}, and which are the features and "
            "the target is unclear. Save it with numpy.savez(file, X=features, y=target), "
            "or with X alone."
        )
    described = f".npz, {' and '.join(map(quoted, chosen))}"
    features, *targets = (_array_table(arrays[name], path, described) for name in chosen)
    return [replace(features, holds_only_features=chosen[0].lower() in _FEATURE_NAMES), *targets]


def _array_table(array: NDArray[Any], path: Path, described: str) -> Table:
    """A table with a row for each index along the first axis, and the other axes flattened."""
    if array.dtype.kind not in "biufUS":
        raise InputError(f"{path} holds an array of {array.dtype}. {_SAVE_AGAIN}")
    if not (array.ndim and array.nbytes):
        raise InputError(f"{path} holds an array with no rows or no columns. Check the file.")
    width = math.prod(array.shape[1:])
    require_few_columns(width, path)
    start, step = 0, rows_per_block(width)

    def blocks() -> Iterator[pd.DataFrame]:
        nonlocal start
        for start in range(0, len(array), step):
            with reporting_damage(path, "a whole array"):
                cells = _native(np.asarray(array[start : start + step]).reshape(-1, width))
            index = pd.RangeIndex(len(cells)) + start + 1
            yield pd.DataFrame(cells, index, dtype=cells.dtype, copy=False)

    names = tuple(map(numbered_name, range(width)))
    return Table(path, described, names, blocks(), Notes(), share_read=lambda: start / len(array))


def _native(values: NDArray[Any]) -> NDArray[Any]:
    """The values in a type that pandas handles, and no wider than need be."""
    if values.dtype.kind == "S":
        return np.char.decode(values, "utf-8").astype(object)
    if values.dtype.kind == "U":
        codes = np.frombuffer(values.tobytes(), f"{values.dtype.str[0]}u4")
        if codes.max() > 0x10FFFF or ((codes >= 0xD800) & (codes < 0xE000)).any():
            raise ValueError("its text is not Unicode")
        return values.astype(object)
    if values.dtype.kind == "b":
        return values.astype(np.uint8)
    if values.dtype.kind == "f":
        with np.errstate(over="ignore", invalid="ignore"):
            floats = values.astype(np.float32 if values.dtype.itemsize <= 4 else np.float64)
        floats[np.isnan(floats)] = np.nan  # Some other bit patterns of NaN raise warnings.
        return floats
    return values.astype(values.dtype.newbyteorder("="))


def is_libsvm(sample: list[str]) -> bool:
    """Whether the first line with more than a label is LIBSVM's. A table of times has a header."""
    for line in sample:
        content = line.partition("#")[0]
        if ":" in content or len(content.replace(",", " ").replace(";", " ").split()) > 1:
            return bool(_LIBSVM_LINE.match(content))
    return False


def read_libsvm(text: TextFile, notes: Notes, expected: Expected | None) -> Table:
    indices = expected.libsvm_indices if expected else _scan_indices(text)
    if indices is None:
        raise InputError(
            f"{text.path} is a LIBSVM file, but the model was not fitted on one, so its indices "
            "cannot be matched with columns. Use the format of the training file."
        )
    return Table(
        text.path,
        f"LIBSVM, indices from {indices.start}",
        (*(f"index {index}" for index in indices), LABEL),
        _libsvm_blocks(text, indices, notes),
        notes,
        has_labels=True,
        row_word="line",
        libsvm_indices=indices,
    )


def _lines(text: TextFile) -> Iterator[_Line]:
    for number, line in enumerate(text.lines(), 1):
        content = line.partition("#")[0].strip()
        if content:
            first = content.split(maxsplit=1)[0]
            label = "" if ":" in first else first
            yield number, label, content[len(label) :]


def _parse(text: TextFile, lines: list[_Line]) -> Any:
    """The features as a sparse matrix whose columns are the file's own indices."""
    from sklearn.datasets import load_svmlight_file  # It is slow to load.

    content = "\n".join(f"0 {features}" for _, _, features in lines).encode()
    try:
        return load_svmlight_file(io.BytesIO(content), zero_based=True)[0]
    except (ValueError, OverflowError) as error:
        if len(lines) > 1:  # The parser does not say which line is at fault.
            for line in lines:
                _parse(text, [line])
        raise InputError(
            f"{text.path}, line {lines[0][0]}: {quoted(lines[0][2].strip())} is not valid LIBSVM. "
            "After the label, write pairs such as 3:0.5, with rising indices."
        ) from error


def _scan_indices(text: TextFile) -> range:
    start, stop = 1, 1
    lines = _lines(text)
    while batch := list(islice(lines, _LINES_PER_SCAN)):
        indices = _parse(text, batch).indices
        start = min(start, int(indices.min(initial=1)))
        stop = max(stop, int(indices.max(initial=0)) + 1)
        require_few_columns(stop - start, text.path)
    return range(start, stop)


def _libsvm_blocks(text: TextFile, indices: range, notes: Notes) -> Iterator[pd.DataFrame]:
    lines = _lines(text)
    ignored, first = 0, ""
    while batch := list(islice(lines, rows_per_block(len(indices)))):
        numbers, labels, _ = zip(*batch, strict=True)
        features = _parse(text, batch)
        entries = features.tocoo()
        outside = (entries.col < indices.start) | (entries.col >= indices.stop)
        if outside.any() and not ignored:
            first = f"index {entries.col[outside][0]} at line {numbers[entries.row[outside][0]]}"
        ignored += int(outside.sum())
        features.resize((len(batch), indices.stop))
        block = pd.DataFrame(features.toarray()[:, indices.start :], list(numbers), copy=False)
        block[len(indices)] = pd.Series(labels, block.index, dtype=object)
        yield block
    if ignored:
        notes.warnings.append(
            f"Ignored {counted(ignored, 'value')} in {text.path} at indices that training never "
            f"used, the first with {first}. The model knows {indices.start} to {indices.stop - 1}."
        )
