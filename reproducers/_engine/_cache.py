"""Finished cells on disk, so that no cell is computed twice."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from contnet._errors import RunError
from contnet.data._files import write_files
from contnet.reproducers._engine._provenance import code_checksum, versions
from contnet.reproducers._engine._tasks import Rows

CACHE_VERSION = 1


def cell_key(function: Callable[..., Any], cell: object, data_checksum: str) -> str:
    """Changes with anything that could change the cell's numbers."""
    name = f"{function.__module__}.{function.__qualname__}"
    return _checksum([name, to_jsonable_python(cell), data_checksum, code_checksum(), versions()])


class CellCache:
    """One file a cell, renamed into place, so runs that overlap or die corrupt nothing."""

    def __init__(self, folder: Path, warn: Callable[[str], None]) -> None:
        self._folder, self._warn = folder, warn
        self._writable = True

    def get(self, key: str) -> Rows | None:
        """The stored rows, or None if the entry is absent or damaged."""
        try:
            entry = json.loads(self._path(key).read_bytes())
            rows: Rows = entry["rows"]
        except (OSError, ValueError, LookupError, TypeError):
            return None
        return rows if json.dumps(entry) == json.dumps(_entry(key, rows)) else None

    def put(self, key: str, rows: Rows) -> None:
        """Store the rows, unless one of them comes from a solve that failed."""
        if self._writable and all(row.get("trusted", True) for row in rows):
            try:
                write_files({self._path(key): json.dumps(_entry(key, rows)).encode()})
            except RunError as error:
                self._writable = False
                self._warn(f"Going on without saving cells to the cache. {error}")

    def _path(self, key: str) -> Path:
        return self._folder / f"{key}.json"


def _entry(key: str, rows: Rows) -> dict[str, Any]:
    return {"format_version": CACHE_VERSION, "checksum": _checksum([key, rows]), "rows": rows}


def _checksum(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()
