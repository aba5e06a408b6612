"""The cache of finished cells: its entries, its size, and their removal."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from contnet.data.files import atomic_writer, cache_folder
from contnet.data.published import CHECKSUMS
from contnet.errors import RunError
from contnet.reproducers.workers import Rows

MAX_BYTES = 200e6
_BLOCK_BYTES = 4096  # The least that a file takes on most disks.


class Entry(NamedTuple):
    last_used: float
    size: int
    path: Path


class CellCache:
    """One file a cell, renamed into place, so runs that overlap or die corrupt nothing."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        self._folder, self._warn = cache_folder() / "cells", warn
        self._writable, self._pruned = True, False

    def get(self, key: str) -> Rows | None:
        """The stored rows, or None if the entry is absent or damaged."""
        path = self._folder / f"{key}.json"
        try:
            stored, rows = json.loads(path.read_bytes())
        except (OSError, ValueError, TypeError):
            return None
        with suppress(OSError):
            os.utime(path)  # What is in use is pruned last.
        return rows if stored == checksum([key, rows]) else None

    def put(self, key: str, rows: Rows) -> None:
        """Store the rows, unless one of them comes from a solve that failed."""
        if self._writable and all(row.get("trusted", True) for row in rows):
            # Only once: a run must not lose its own cells, and a full folder is slow to list.
            is_first, self._pruned = not self._pruned, True
            if is_first:
                _prune()
            entry = json.dumps([checksum([key, rows]), rows])
            try:
                with atomic_writer(self._folder / f"{key}.json", tidy=is_first) as stream:
                    stream.write(entry.encode())
            except RunError as error:
                self._writable = False
                self._warn(f"Going on without saving cells to the cache. {error}")


def checksum(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def cached_cells() -> list[Entry]:
    """Known by their names, since `$CONTNET_CACHE` may hold a user's own files too."""
    return _entries((cache_folder() / "cells").glob("[0-9a-f]" * 64 + ".json"))


def cached_downloads() -> list[Entry]:
    return _entries(cache_folder() / "usps" / name for name in CHECKSUMS)


def _entries(paths: Iterable[Path]) -> list[Entry]:
    entries = []
    for path in paths:
        with suppress(OSError):  # Another run may have removed it.
            status = path.stat()
            entries.append(Entry(status.st_mtime, max(status.st_size, _BLOCK_BYTES), path))
    return entries


def _prune() -> None:
    total = 0
    for entry in sorted(cached_cells(), reverse=True):
        total += entry.size
        if total > MAX_BYTES:
            with suppress(OSError):
                entry.path.unlink()
