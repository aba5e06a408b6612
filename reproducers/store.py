"""Result frames: their stored form, and when two of them agree."""

import hashlib
import io
import json
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from filelock import FileLock
from pydantic import BaseModel, ValidationError

from contnet.data.files import PARTIAL_SUFFIX, write_files
from contnet.errors import InputError
from contnet.reproducers.workers import Rows

Frames: TypeAlias = Mapping[str, pd.DataFrame]


@dataclass(frozen=True)
class Tolerance:
    absolute: float = 0.0
    relative: float = 0.0


ROUNDING = Tolerance(absolute=1e-10, relative=2e-5)
"""A change in the last of the six stored digits."""


@dataclass(frozen=True)
class FrameRules:
    """How to compare two versions of a frame.

    `keys` identify a row; with none, its position does. `tolerances` are for `check`, and a
    column without one must agree to `ROUNDING`. `noise` columns, such as a residual, differ
    between machines and are never compared. `check` passes over a frame that is not `checked`.
    """

    keys: Sequence[str] = ()
    tolerances: Mapping[str, Tolerance] = field(default_factory=dict)
    noise: Sequence[str] = ()
    checked: bool = True


def to_csv(frame: pd.DataFrame) -> bytes:
    return frame.to_csv(index=False, float_format=_rounded, lineterminator="\n").encode()


def from_csv(content: bytes) -> pd.DataFrame:
    frame = pd.read_csv(io.BytesIO(content), keep_default_na=False, na_values=[""])
    for name in frame.select_dtypes(float):  # Older pandas can parse 1e-12 a last bit off.
        frame[name] = [float(_rounded(value)) for value in frame[name].tolist()]
    return frame


def stored_form(frame: pd.DataFrame) -> pd.DataFrame:
    return from_csv(to_csv(frame))


def as_cell(frames: Frames, *, trusted: bool = True) -> Rows:
    """Whole frames as the result of one cell, for work that is not worth dividing."""
    return [
        {"name": name, "csv": to_csv(frame).decode(), "trusted": trusted}
        for name, frame in frames.items()
    ]


def from_cell(rows: Rows) -> Frames:
    return {row["name"]: from_csv(row["csv"].encode()) for row in rows}


def _rounded(value: object) -> str:
    return repr(float(f"{value:.6g}") + 0.0)


def disagreements(
    new: pd.DataFrame, stored: pd.DataFrame, layout: FrameRules, *, subset: bool = False
) -> list[str]:
    """A line for each value of `new` that `stored` does not bear out, and each unmatched row."""
    if absent := [name for name in new.columns if name not in stored.columns]:
        return [f"the stored file has no column {', '.join(absent)}"]
    new, stored = _labelled(new, layout), _labelled(stored, layout)
    if stored.index.has_duplicates:
        return [
            f"{label}: stored more than once" for label in stored.index[stored.index.duplicated()]
        ]
    found = [f"{label}: not in the stored file" for label in new.index.difference(stored.index)]
    if not subset:
        found += [
            f"{label}: stored, but not computed" for label in stored.index.difference(new.index)
        ]
    new = new[new.index.isin(stored.index)]
    for name in new.columns.difference([*layout.keys, *layout.noise], sort=False):
        ours, theirs = new[name], stored[name].loc[new.index]
        for label in new.index[~_agree(ours, theirs, layout.tolerances.get(name, ROUNDING))]:
            found.append(f"{label}: {name} is {ours[label]}, stored as {theirs[label]}")
    return found


def _labelled(frame: pd.DataFrame, layout: FrameRules) -> pd.DataFrame:
    if not layout.keys:
        return frame.set_axis([f"row {number + 1}" for number in range(len(frame))])
    labels = [
        " ".join(
            f"{key}={value:g}" if isinstance(value, int | float) else f"{key}={value}"
            for key, value in zip(layout.keys, row, strict=True)
            if not pd.isna(value)
        )
        for row in frame[list(layout.keys)].itertuples(index=False)
    ]
    return frame.set_axis(labels)


def _agree(ours: pd.Series, theirs: pd.Series, tolerance: Tolerance) -> np.ndarray:
    if not pd.api.types.is_numeric_dtype(ours):
        return np.asarray((ours == theirs) | (ours.isna() & theirs.isna()), bool)
    numbers = pd.to_numeric(theirs, errors="coerce").to_numpy(float)
    return np.isclose(
        ours.to_numpy(float), numbers, tolerance.relative, tolerance.absolute, equal_nan=True
    )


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
