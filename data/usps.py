"""Downloading a small file, with progress and limits."""

import gzip
import hashlib
import io
import os
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from contnet.arrays import Floats, Indices, Progress, no_progress
from contnet.data.files import cache_folder, require_writable_folder, write_files
from contnet.errors import InputError, RunError

TIMEOUT_SECONDS = 15.0


def download(url: str, largest: int, progress: Progress) -> bytes:
    """The content at `url`. Any failure is an `OSError` with a short reason."""
    import pooch
    import requests

    content = io.BytesIO()
    meter = _Meter(f"Downloading {url.rsplit('/', 1)[-1]}", largest, progress)
    try:
        pooch.HTTPDownloader(progressbar=meter, timeout=TIMEOUT_SECONDS)(url, content, None)
    except requests.Timeout as error:
        raise OSError(f"no answer within {TIMEOUT_SECONDS:g} s") from error
    except requests.HTTPError as error:
        raise OSError(str(error).partition(" for url")[0]) from error
    except requests.RequestException as error:
        raise OSError("the connection failed or broke off") from error
    return content.getvalue()


@dataclass
class _Meter:
    """The part of tqdm's interface that pooch calls."""

    stage: str
    largest: int
    progress: Progress
    total: int = 0
    done: int = 0

    def update(self, size: int) -> None:
        self.done += size
        if self.done > self.largest:
            raise OSError("it is far larger than it should be")
        self.progress(self.stage, self.done, self.total or self.largest)

    def reset(self) -> None:
        self.done = 0

    def close(self) -> None:
        self.progress(self.stage, self.done, self.done)


USPS_TRAINING_ROWS = 7291
ADDRESSES = (
    "https://hastie.su.domains/ElemStatLearn/datasets/",
    "https://web.stanford.edu/~hastie/ElemStatLearn/datasets/",
)
CHECKSUMS = {
    "zip.train.gz": "2cc216e7da7dd0cd381c17183347bb4a9f06630c9512abdc6401a855ae8d575a",
    "zip.test.gz": "74bb82c5a296d6087871338c6bb8058fdb0af287a5b31a17f025c74abaea877f",
}
_LARGEST_FILE = 64_000_000
_SIDE = 16


class DataUnavailableError(RunError):
    """A data set is neither on disk nor to be downloaded."""


def load_usps(
    data_dir: Path | None = None, *, offline: bool = False, progress: Progress = no_progress
) -> tuple[Floats, Indices]:
    """The raw scans (9298, 256) and their digits: the 7,291 training rows, then the test rows."""
    roots = [data_dir, os.environ.get("CONTNET_DATA"), "data", cache_folder()]
    folders = [Path(root) / "usps" for root in roots if root]
    offline = offline or os.environ.get("CONTNET_OFFLINE", "0") not in ("", "0")
    tables = []
    for name in CHECKSUMS:
        if found := next((folder / name for folder in folders if (folder / name).is_file()), None):
            tables.append(_read(found))
        elif offline:
            raise _unavailable(name, folders, "downloading is switched off")
        else:
            tables.append(_fetch(name, folders, progress))
    table = np.concatenate(tables)
    return np.ascontiguousarray(table[:, 1:]), table[:, 0].astype(np.intp)


def blur(scans: Floats) -> Floats:
    """The USPS that LIBSVM distributes: a Gaussian filter of σ = 0.75 on a background of −1."""
    from scipy.ndimage import gaussian_filter

    images = scans.reshape(-1, _SIDE, _SIDE)
    blurred = gaussian_filter(images, 0.75, mode="constant", cval=-1.0, radius=3, axes=(1, 2))
    return np.asarray(blurred).reshape(scans.shape)


def _read(path: Path) -> Floats:
    try:
        with path.open("rb") as stream:
            return _parse(stream.read(_LARGEST_FILE), path.name)
    except (OSError, ValueError) as error:
        raise InputError(
            f"{path} cannot be used: {error}. Delete it, or replace it with "
            f"{ADDRESSES[0]}{path.name}"
        ) from error


def _fetch(name: str, folders: list[Path], progress: Progress) -> Floats:
    """Download into the last of `folders`. Only a file with the right values gets there."""
    try:
        require_writable_folder(folders[-1])
    except InputError as error:
        raise _unavailable(name, folders, f"{folders[-1]} cannot be written to") from error
    failures = []
    for address in ADDRESSES:
        try:
            content = download(address + name, _LARGEST_FILE, progress)
            table = _parse(content, name)
        except (OSError, ValueError) as error:
            failures.append(f"\n  {address}{name}: {error}")
        else:
            write_files({folders[-1] / name: content})
            return table
    raise _unavailable(name, folders, "the download failed:" + "".join(failures))


def _parse(content: bytes, name: str) -> Floats:
    """The table in the file, which browsers sometimes unpack without renaming it."""
    if content.startswith(b"\x1f\x8b"):
        try:
            content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(_LARGEST_FILE)
        except (EOFError, OSError, zlib.error) as error:
            raise ValueError("it is truncated or damaged") from error
    if not content.strip():
        raise ValueError("it is empty")
    try:
        table = np.loadtxt(io.BytesIO(content), comments=None, ndmin=2)
    except ValueError as error:
        raise ValueError("it is not a table of numbers") from error
    if np.all(np.abs(table) <= 9):
        thousandths = np.round(1000 * table).astype("<i2")
        if hashlib.sha256(thousandths.tobytes()).hexdigest() == CHECKSUMS[name]:
            return np.asarray(thousandths / 1000)
    raise ValueError(f"its {len(table):,} rows do not have the checksum of USPS's {name}")


def _unavailable(name: str, folders: list[Path], reason: str) -> DataUnavailableError:
    return DataUnavailableError(
        f"USPS is not available: {name} is not in {' or '.join(map(str, folders))}, and {reason}"
        f"\nTo supply it, download {' and '.join(CHECKSUMS)} from\n  "
        + " or\n  ".join(ADDRESSES)
        + "\nand put both in data/usps/, or in DIR/usps/ with --data-dir DIR or CONTNET_DATA=DIR."
    )
