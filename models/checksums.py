"""Checksums of data and of contnet's code, by which caches and clusters tell what has changed."""

import hashlib
from collections.abc import Mapping
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

_PACKAGES = ("contnet", "contnet.cli", "contnet.data", "contnet.models", "contnet.reproducers")


def data_checksum(data: Mapping[str, NDArray[Any]]) -> str:
    """Covers the name, type, shape and values of every array."""
    digest = hashlib.sha256()
    for name, array in sorted(data.items()):
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


@cache
def code_checksum() -> str:
    """Covers the name and text of every source file, wherever the package is installed."""
    sources = {}
    for package in _PACKAGES:
        folder = Path(import_module(package).__path__[0])
        for path in folder.rglob("*.py"):
            sources[".".join([package, *path.relative_to(folder).parts])] = path
    digest = hashlib.sha256()
    for name, path in sorted(sources.items()):
        digest.update(name.encode() + path.read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()
