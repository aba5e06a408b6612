"""Binary arrays: NumPy's .npy and .npz, and IDX, the format of MNIST."""

import math
import struct
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from contnet.data.streams import reporting_damage, spooled
from contnet.data.table import (
    MAX_UNPACKED_BYTES,
    Notes,
    Table,
    numbered_name,
    quoted,
    require_few_columns,
    rows_per_block,
)
from contnet.errors import InputError

NPY_MAGIC = b"\x93NUMPY"
_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_FEATURE_NAMES = ("x", "data", "features", "images", "inputs")
_TARGET_NAMES = ("y", "target", "targets", "label", "labels")
_KIND = "a whole array"


@dataclass(frozen=True)
class StoredArray:
    """An array whose header has been read, and whose values come next in the stream."""

    stream: IO[bytes]
    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    by_columns: bool = False

    @property
    def width(self) -> int:
        return math.prod(self.shape[1:])

    @property
    def size_in_bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def read(self, rows: int) -> NDArray[Any]:
        """The next rows of an array that is stored by rows."""
        size = rows * self.width * self.dtype.itemsize
        with reporting_damage(self.path, _KIND):
            content = self.stream.read(size)
            if len(content) < size:
                raise EOFError("it ends early")
            return np.frombuffer(content, self.dtype).reshape(rows, self.width)

    def require_end(self) -> None:
        with reporting_damage(self.path, _KIND):  # Reading to the end also verifies checksums.
            if self.stream.read(1):
                raise ValueError("it is longer than its header says")


def open_npy(stream: IO[bytes], path: Path) -> StoredArray:
    with reporting_damage(path, _KIND), warnings.catch_warnings(action="ignore"):
        is_short = np.lib.format.read_magic(stream) == (1, 0)
        formats = np.lib.format
        read_header = formats.read_array_header_1_0 if is_short else formats.read_array_header_2_0
        shape, by_columns, dtype = read_header(stream)
    return StoredArray(stream, path, shape, dtype, by_columns)


def is_idx(start: bytes) -> bool:
    return len(start) >= 4 and start[:2] == b"\0\0" and start[2] in _IDX_TYPES and start[3] > 0


def read_idx(stream: IO[bytes], path: Path, stack: ExitStack) -> Table:
    with reporting_damage(path, "an IDX file"):
        _, _, code, dimensions = stream.read(4)
        shape = struct.unpack(f">{dimensions}I", stream.read(4 * dimensions))
    array = StoredArray(stream, path, shape, np.dtype(_IDX_TYPES[code]))
    return replace(array_table(array, "IDX", stack), holds_only_features=True)


def read_npz(archive: zipfile.ZipFile, path: Path, stack: ExitStack) -> list[Table]:
    """The table of features and, if the archive has one, the table of targets."""
    arrays = {}
    for member in archive.namelist():
        with reporting_damage(path, "an .npz file"):
            stream = stack.enter_context(archive.open(member))
        arrays[member.removesuffix(".npy")] = open_npy(stream, path)
    chosen = [name for name in arrays if name.lower() in _FEATURE_NAMES]
    if len(chosen) == 1:
        chosen += [name for name in arrays if name.lower() in _TARGET_NAMES]
    if len(arrays) <= 2 and len(chosen) < len(arrays):
        by_size = sorted(arrays, key=lambda name: (-arrays[name].width, name not in chosen))
        is_clear = len(arrays) == 1 or bool(chosen) or arrays[by_size[0]].width > 1
        chosen = by_size if is_clear else []
    if len(chosen) not in (1, 2) or (len(chosen) == 2 and chosen[1].lower() in _FEATURE_NAMES):
        raise InputError(
            f"{path} holds the arrays {quoted(', '.join(arrays))}, and which are the features and "
            "the target is unclear. Save it with numpy.savez(file, X=features, y=target)."
        )
    if len(chosen) == 1 and len(arrays) > 1:
        raise InputError(
            f"{path} holds the arrays {quoted(', '.join(arrays))}, and none is named as the "
            "target. Save it with numpy.savez(file, X=features, y=target), or with X alone."
        )
    described = f".npz, {' and '.join(map(quoted, chosen))}"
    features, *targets = (array_table(arrays[name], described, stack) for name in chosen)
    return [replace(features, holds_only_features=chosen[0].lower() in _FEATURE_NAMES), *targets]


def array_table(array: StoredArray, described: str, stack: ExitStack) -> Table:
    """A table with a row for each index along the first axis, and the other axes flattened."""
    if array.dtype.kind not in "biufUS":
        held = (
            "Python objects, which only pickle could load" if array.dtype.hasobject else array.dtype
        )
        raise InputError(
            f"{array.path} holds an array of {held}. Save it again with numbers or text, as in "
            "numpy.savez(file, X=X.astype(float), y=y.astype(str)), or as CSV."
        )
    if not array.shape or min(array.shape) < 1 or not array.dtype.itemsize:
        raise InputError(f"{array.path} holds an array with no rows or no columns. Check the file.")
    require_few_columns(array.width, array.path)
    if array.size_in_bytes > MAX_UNPACKED_BYTES:
        raise InputError(
            f"{array.path} declares an array of more bytes than the limit of "
            f"{MAX_UNPACKED_BYTES:,}. Check the file, or split it into parts."
        )
    names = tuple(map(numbered_name, range(array.width)))
    return Table(array.path, described, names, _blocks(array, stack), Notes())


def _blocks(array: StoredArray, stack: ExitStack) -> Iterator[pd.DataFrame]:
    rows, step = array.shape[0], rows_per_block(array.width)
    mapped = None
    if array.by_columns:  # Its rows are spread over the whole file.
        with reporting_damage(array.path, _KIND):
            copy = spooled(array.stream, stack)
            mapped = np.memmap(copy, array.dtype, "r", shape=array.shape, order="F")
    for start in range(0, rows, step):
        count = min(step, rows - start)
        values = array.read(count) if mapped is None else mapped[start : start + count]
        with reporting_damage(array.path, _KIND):
            cells = _native(np.asarray(values).reshape(count, array.width))
        index = pd.RangeIndex(start + 1, start + count + 1)
        yield pd.DataFrame(cells, index, dtype=cells.dtype, copy=False)
    array.require_end()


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
