"""Records as ZIP archives of JSON and `.npy` arrays, with no pickle.

A record is a frozen dataclass that is marked `@stored`. One walk over its fields writes it, and one
walk over their annotations reads it back and checks the types. In the JSON, a record is an object
whose key "type" has its stored name. An array is the archive's member that is named by the path
to it, such as `targets.0.machine.rows.npy`. A field that is annotated as a `Sequence`, and not as
a tuple, may be too large to hold: each item has a JSON member of its own, and is read on demand.
"""

import io
import json
import math
import threading
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import MISSING, fields, is_dataclass
from functools import cache, partial
from types import NoneType, UnionType
from typing import IO, Any, Generic, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import NDArray

from contnet.arrays import Floats, Indices
from contnet.models.storage.packing import narrowed, packed, unpacked
from contnet.stored import CLASSES, layout_of

Item = TypeVar("Item")

_ARRAYS: dict[Any, Any] = {Floats: np.float64, Indices: np.intp, NDArray[Any]: None}
"""The annotations that an array may have, and the type of element that each promises."""
_ROWS_WORTH_PACKING = 2000
"""Packing goes column by column, which takes too long for what it saves on shorter columns."""
_hints: Callable[[Any], dict[str, Any]] = cache(get_type_hints)


class OnDemand(Sequence[Item], Generic[Item]):
    """A sequence of `count` items, each of which is made by `read` whenever it is asked for."""

    def __init__(self, read: Callable[[int], Item], count: int) -> None:
        self._read, self._count = read, count

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> Any:
        return self._read(range(self._count)[index])


def write_archive(
    stream: IO[bytes], name: str, header: dict[str, Any], record: object, *, compress: bool = True
) -> None:
    """Write the `record`, with its JSON and the `header` in the member `name`.

    The same record always gives the same bytes.
    """
    with zipfile.ZipFile(stream, "w", compresslevel=1) as archive:
        writer = _Writer(archive, zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED)
        writer.write_json(name, header | writer.record(record, ""))


class _Writer:
    """Turns values into JSON, and writes their arrays into the `archive` as it meets them."""

    def __init__(self, archive: zipfile.ZipFile, compression: int) -> None:
        self._archive, self._compression = archive, compression

    def write_json(self, name: str, content: object) -> None:
        self._archive.writestr(zipfile.ZipInfo(name), json.dumps(content, allow_nan=False))

    def record(self, record: object, prefix: str) -> dict[str, Any]:
        (name, keys), hints = layout_of(type(record)), _hints(type(record))
        return {"type": name} | {
            key: self._value(getattr(record, field), hints[field], prefix + key)
            for field, key in keys.items()
        }

    def _value(self, value: Any, hint: Any, path: str) -> Any:
        if is_dataclass(value):
            return self.record(value, f"{path}.")
        if isinstance(value, np.ndarray):
            return self._array(value, path, is_typed=bool(_ARRAYS[_without_none(hint)]))
        if get_origin(hint) is Sequence:
            for index, item in enumerate(value):
                self.write_json(f"{path}.{index}.json", self.record(item, f"{path}.{index}."))
            return len(value)
        if isinstance(value, tuple):
            hints = _item_hints(_without_none(hint), len(value))
            return [self._value(item, hints[at], f"{path}.{at}") for at, item in enumerate(value)]
        if value is not None and _without_none(hint) is float:
            return float(value) if math.isfinite(value) else str(float(value))
        return value.item() if isinstance(value, np.generic) else value

    def _array(self, array: NDArray[Any], path: str, *, is_typed: bool) -> str:
        """An array whose annotation gives its type back is stored in the least room."""
        smallest = narrowed(array) if is_typed else array
        is_table = is_typed and array.dtype.kind == "f" and array.ndim == 2
        if is_table and len(array) >= _ROWS_WORTH_PACKING:
            planes, packing = packed(array)
            if planes.nbytes + packing.nbytes < smallest.nbytes:
                self._member(f"{path}.packing", packing)
                self._member(path, planes)
                return "packed"
        self._member(path, smallest)
        return "array"

    def _member(self, path: str, array: NDArray[Any]) -> None:
        # Bytes and one-hot rows shrink well. Other numbers are slow to compress, and gain little.
        shrinks = array.dtype == np.uint8 or 2 * np.count_nonzero(array) < array.size
        self._archive.compression = self._compression if shrinks else zipfile.ZIP_STORED
        with self._archive.open(f"{path}.npy", "w", force_zip64=True) as member:
            np.save(member, np.ascontiguousarray(array), allow_pickle=False)


class Reader:
    """Reads the records of an open `archive`, and raises `ValueError` if one is not as annotated.

    `require` is told how many bytes each array will take, and may refuse.
    """

    def __init__(
        self, archive: zipfile.ZipFile, require: Callable[[float], None] = lambda _: None
    ) -> None:
        self.archive, self.require = archive, require
        self._lock = threading.Lock()

    def content(self, name: str) -> bytes:
        """The bytes of a member."""
        self.require(self.archive.getinfo(name).file_size)
        with self._lock:  # In some Pythons, threads that share a ZipFile read each other's bytes.
            return self.archive.read(name)

    def member(self, path: str) -> NDArray[Any]:
        """The array at `path`, as it is stored."""
        try:
            return np.asarray(np.load(io.BytesIO(self.content(f"{path}.npy")), allow_pickle=False))
        except MemoryError:  # NumPy makes room for what the header claims, before it reads.
            raise ValueError(f"{path} is smaller than its header says") from None

    def record(self, content: Any, expected: type[Item], prefix: str = "") -> Item:
        """The record, of the class `expected` or a subclass, whose JSON is `content`."""
        if (found := CLASSES.get(content["type"])) is None:
            raise ValueError(f"this contnet has no {content['type']!r}, and may need an upgrade")
        if not issubclass(found, expected):
            raise ValueError(f"{prefix}type does not belong there")
        hints, keys = _hints(found), layout_of(found)[1]
        # A field that a later format added has a default, which holds for the earlier ones.
        optional = {
            each.name for each in fields(CLASSES[content["type"]]) if each.default is not MISSING
        }
        keys = {name: key for name, key in keys.items() if key in content or name not in optional}
        if absent := [key for key in keys.values() if key not in content]:
            raise ValueError(f"{prefix}{absent[0]} is absent")
        values = {
            field: self._value(content[key], hints[field], prefix + key)
            for field, key in keys.items()
        }
        return found(**values)

    def _value(self, content: Any, hint: Any, path: str) -> Any:
        if content is None and NoneType in get_args(hint):
            return None
        hint = _without_none(hint)
        origin = get_origin(hint)
        if hint in _ARRAYS:
            return self._array(content, _ARRAYS[hint], path)
        if origin is Sequence and type(content) is int and content >= 0:
            return OnDemand(partial(self._item, get_args(hint)[0], path), content)
        if origin is tuple and isinstance(content, list):
            pairs = enumerate(zip(content, _item_hints(hint, len(content)), strict=True))
            return tuple(self._value(item, kind, f"{path}.{at}") for at, (item, kind) in pairs)
        if origin is Literal and content in get_args(hint):
            return content
        if hint is float and (type(content) in (int, float) or content in ("nan", "inf", "-inf")):
            return float(content)
        if hint in (int, bool, str) and type(content) is hint:
            return content
        if isinstance(content, dict):
            return self.record(content, hint, f"{path}.")
        raise ValueError(f"{path} has the wrong type")

    def _array(self, form: object, scalar_type: Any, path: str) -> NDArray[Any]:
        array = self.member(path)
        if form == "packed":
            packing = self.member(f"{path}.packing")
            self.require(8 * math.prod(array.shape[1:] + packing.shape[:1]))
            array = unpacked(array, packing)
        if array.dtype.kind not in ("iu" if scalar_type is np.intp else "iuf"):
            raise ValueError(f"{path} has the type {array.dtype}")
        if scalar_type is None:
            return array
        self.require(8 * array.size)
        return array.astype(scalar_type, copy=False)

    def _item(self, expected: type[Item], path: str, index: int) -> Item:
        content = json.loads(self.content(f"{path}.{index}.json"))
        return self.record(content, expected, f"{path}.{index}.")


def _without_none(hint: Any) -> Any:
    """X, for the annotation `X | None` or X itself. A union of records stays as it is."""
    if get_origin(hint) not in (Union, UnionType):
        return hint
    options = [option for option in get_args(hint) if option is not NoneType]
    return options[0] if len(options) == 1 else hint


def _item_hints(hint: Any, count: int) -> tuple[Any, ...]:
    hints = get_args(hint)
    return hints[:1] * count if hints[-1] is Ellipsis else hints
