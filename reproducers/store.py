"""What a run stores: its frames, when two of them agree, their provenance, and their folder."""

import hashlib
import io
import json
import platform
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from filelock import FileLock
from pydantic import BaseModel, ValidationError
from threadpoolctl import threadpool_info

import contnet
from contnet.data.files import PARTIAL_SUFFIX, real_path, write_files
from contnet.errors import InputError

Frames: TypeAlias = Mapping[str, pd.DataFrame]

RESULTS_VERSION = 1
RECORD = "run.json"
_LIBRARIES = ("numpy", "scipy", "pandas", "matplotlib", "scikit-learn")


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
    `optional` columns may be absent from a stored frame, since an earlier release had none. For
    the same reason, a folder may lack a whole frame that `is_optional`.
    """

    keys: Sequence[str] = ()
    tolerances: Mapping[str, Tolerance] = field(default_factory=dict)
    noise: Sequence[str] = ()
    checked: bool = True
    optional: Sequence[str] = ()
    is_optional: bool = False


def to_csv(frame: pd.DataFrame) -> bytes:
    return frame.to_csv(index=False, float_format=_rounded, lineterminator="\n").encode()


def from_csv(content: bytes) -> pd.DataFrame:
    frame = pd.read_csv(io.BytesIO(content), keep_default_na=False, na_values=[""])
    for name in frame.select_dtypes(float):  # Older pandas can parse 1e-12 a last bit off.
        frame[name] = [float(_rounded(value)) for value in frame[name].tolist()]
    return frame


def stored_form(frame: pd.DataFrame) -> pd.DataFrame:
    return from_csv(to_csv(frame))


def as_cell(frames: Frames, *, trusted: bool = True) -> list[dict[str, Any]]:
    """Whole frames as the result of one cell, for work that is not worth dividing."""
    return [
        {"name": name, "csv": to_csv(frame).decode(), "trusted": trusted}
        for name, frame in frames.items()
    ]


def from_cell(rows: list[dict[str, Any]]) -> Frames:
    return {row["name"]: from_csv(row["csv"].encode()) for row in rows}


def _rounded(value: object) -> str:
    return repr(float(f"{value:.6g}") + 0.0)


def disagreements(
    new: pd.DataFrame, stored: pd.DataFrame, rules: FrameRules, *, subset: bool = False
) -> list[str]:
    """A line for each value of `new` that `stored` does not bear out, and each unmatched row."""
    new = new.drop(columns=[n for n in rules.optional if n in new and n not in stored])
    if absent := [name for name in new.columns if name not in stored.columns]:
        return [f"the stored file has no column {', '.join(absent)}"]
    new, stored = _labelled(new, rules), _labelled(stored, rules)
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
    for name in new.columns.difference([*rules.keys, *rules.noise], sort=False):
        ours, theirs = new[name], stored[name].loc[new.index]
        for label in new.index[~_agree(ours, theirs, rules.tolerances.get(name, ROUNDING))]:
            found.append(f"{label}: {name} is {ours[label]}, stored as {theirs[label]}")
    return found


def _labelled(frame: pd.DataFrame, rules: FrameRules) -> pd.DataFrame:
    return frame.set_axis(row_labels(frame, rules.keys))


def row_labels(frame: pd.DataFrame, keys: Sequence[str]) -> list[str]:
    if not keys:
        return [f"row {number + 1}" for number in range(len(frame))]
    return [
        " ".join(
            f"{key}={value:g}" if type(value) in (int, float) else f"{key}={value}"
            for key, value in zip(keys, row, strict=True)
            if not pd.isna(value)
        )
        for row in frame[list(keys)].itertuples(index=False)
    ]


def _agree(ours: pd.Series, theirs: pd.Series, tolerance: Tolerance) -> np.ndarray:
    if not pd.api.types.is_numeric_dtype(ours):
        return np.asarray((ours == theirs) | (ours.isna() & theirs.isna()), bool)
    numbers = pd.to_numeric(theirs, errors="coerce").to_numpy(float)
    return np.isclose(
        ours.to_numpy(float), numbers, tolerance.relative, tolerance.absolute, equal_nan=True
    )


@cache
def versions() -> dict[str, str]:
    libraries = {name: metadata.version(name) for name in _LIBRARIES}
    return {"contnet": contnet.__version__, "python": platform.python_version(), **libraries}


def environment() -> dict[str, Any]:
    """For `run.json`. It names no path and no host."""
    wanted = ("internal_api", "version", "architecture", "num_threads")
    blas = [
        {key: library.get(key) for key in wanted}
        for library in threadpool_info()
        if library["user_api"] == "blas"
    ]
    system = f"{platform.system()} {platform.machine()}"
    return {"versions": versions(), "blas": blas, "platform": system, "commit": _commit()}


def _commit() -> str | None:
    """The commit that is checked out or was installed from, if there is one."""
    checkout = Path(contnet.__file__).resolve().parents[1]
    if (checkout / ".git").exists() and (checkout / "core").is_dir():
        try:
            return subprocess.check_output(
                ["git", "rev-parse", "HEAD"], cwd=checkout, text=True, stderr=subprocess.DEVNULL
            ).strip()
        except (OSError, subprocess.CalledProcessError):
            return None
    origin = json.loads(metadata.distribution("contnet").read_text("direct_url.json") or "{}")
    commit: str | None = origin.get("vcs_info", {}).get("commit_id")
    return commit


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
        if odd := [name for name in files if Path(name).name != name or name == RECORD]:
            raise InputError(f"A result cannot be called {odd[0]!r}. Give it a plain name.")
        self.require_own(files)
        checksums = {name: _checksum(content) for name, content in sorted(files.items())}
        document = {"format_version": RESULTS_VERSION, **record, "files": checksums}
        changed = {name: content for name, content in files.items() if content != old.get(name)}
        changed[RECORD] = (json.dumps(document, indent=2) + "\n").encode()
        write_files({self.path / name: content for name, content in changed.items()})
        for name in old.keys() - files.keys():
            (self.path / name).unlink()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Two runs into one folder take turns. The lock is elsewhere, to leave the folder clean."""
        name = _checksum(bytes(Path.home()) + bytes(real_path(self.path)))[:24]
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
