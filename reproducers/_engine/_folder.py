"""A folder of results: `run.json`, and the files that it lists."""

import hashlib
import json
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock
from pydantic import BaseModel, ValidationError

from contnet._errors import InputError
from contnet.data._files import PARTIAL_SUFFIX, write_files
from contnet.reproducers._engine._frames import Frames, from_csv

RESULTS_VERSION = 1
RECORD = "run.json"


class Record(BaseModel):
    """The part of `run.json` that contnet reads back."""

    format_version: int
    experiment: str
    config: dict[str, Any]
    data_checksums: dict[str, str]
    files: dict[str, str]


class ResultFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def record(self) -> Record | None:
        """The stored record, or None if it is absent or damaged. A foreign one is refused."""
        path = self.path / RECORD
        try:
            document = json.loads(path.read_bytes())
        except (OSError, ValueError):
            return None
        version = document.get("format_version") if isinstance(document, dict) else None
        if isinstance(version, int) and version > RESULTS_VERSION:
            raise InputError(f"{path} is from a newer contnet. Upgrade, or use another folder.")
        try:
            return Record.model_validate(document)
        except ValidationError as error:
            raise InputError(
                f"{path} is not a record of contnet's. Move it, or use another folder."
            ) from error

    def record_of(self, experiment: str) -> Record | None:
        """As `record`, but another experiment's results are refused, so as not to replace them."""
        record = self.record()
        if record and record.experiment != experiment:
            raise InputError(
                f"{self.path} holds the results of `contnet {record.experiment}`. "
                "Choose another folder with --out."
            )
        return record

    def require_own(self, names: Iterable[str]) -> None:
        """Refuse to replace a file that the record does not list. Call it under the lock."""
        if any(self.path.glob(f".{RECORD}.*{PARTIAL_SUFFIX}")):
            return  # A run was killed between renaming its files and its record.
        record = self.record()
        own = {RECORD, *record.files} if record else set()
        for name in (*names, RECORD):
            if name not in own and (self.path / name).exists():
                raise InputError(
                    f"{self.path / name} was not written by contnet, or its {RECORD} is damaged. "
                    "Move it, or choose another folder with --out."
                )

    def intact_files(self, record: Record) -> dict[str, bytes]:
        """The content of each listed file that is still as it was written."""
        files = {}
        for name, checksum in record.files.items():
            with suppress(OSError):
                if Path(name).name == name:
                    content = (self.path / name).read_bytes()
                    if _checksum(content) == checksum:
                        files[name] = content
        return files

    def replace(self, files: Mapping[str, bytes], old: Mapping[str, bytes], **record: Any) -> None:
        """Write what differs from the `old` files, then the record; remove what is outdated."""
        self.require_own(files)
        checksums = {name: _checksum(content) for name, content in sorted(files.items())}
        document = {"format_version": RESULTS_VERSION, **record, "files": checksums}
        changed = {name: content for name, content in files.items() if content != old.get(name)}
        changed[RECORD] = (json.dumps(document, indent=2) + "\n").encode()
        for left_by_a_kill in self.path.glob(f".*{PARTIAL_SUFFIX}"):
            if left_by_a_kill.name[1:].rsplit(".", 2)[0] in (*files, RECORD):
                left_by_a_kill.unlink()
        write_files({self.path / name: content for name, content in changed.items()})
        for name in old.keys() - files.keys():
            (self.path / name).unlink()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Two runs into one folder take turns. The lock is elsewhere, to leave the folder clean."""
        name = _checksum(bytes(Path.home()) + bytes(self.path.resolve()))[:24]
        with FileLock(Path(tempfile.gettempdir()) / f"contnet-{name}.lock"):
            yield


def frames_in(files: Mapping[str, bytes]) -> Frames:
    return {
        name.removesuffix(".csv"): from_csv(content)
        for name, content in files.items()
        if name.endswith(".csv")
    }


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
