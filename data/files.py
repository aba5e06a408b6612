"""Writing files so that each appears whole or not at all."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

import platformdirs

from contnet.errors import InputError, RunError

PARTIAL_SUFFIX = ".partial"


def require_writable_folder(folder: Path) -> None:
    """Refuse, before any long work, a folder that could not be made or written to."""
    try:
        nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        if not nearest.is_dir():
            raise InputError(f"Cannot write in {folder}: {nearest} is a file. Name a folder.")
        with tempfile.TemporaryFile(dir=nearest):
            pass
    except OSError as error:
        raise InputError(
            f"Cannot write in {folder}: {error.strerror}. Choose another place."
        ) from error


def require_writable_file(path: Path) -> None:
    """Refuse, before any long work, a file that could not be written."""
    if path.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder. Name a file.")
    if path.is_file() and not os.access(path, os.W_OK):
        raise InputError(f"Cannot write {path}: it is read-only. Choose another name.")
    if not _is_stream(path):
        require_writable_folder(path.parent)


@contextmanager
def atomic_writer(path: Path) -> Iterator[BinaryIO]:
    """A binary file that replaces `path` only if the block ends without an error."""
    if _is_stream(path):
        with path.open("ab") as stream:
            yield stream
        return
    target = path.resolve()  # A link keeps pointing at the new content.
    partial = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}{PARTIAL_SUFFIX}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("xb") as stream:
                if target.exists():
                    shutil.copymode(target, partial)
                yield stream
                _flush_to_disk(stream)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise RunError(
            f"Could not write {path}: {error.strerror or error}. What was there is unchanged."
        ) from error


def write_files(contents: Mapping[Path, bytes]) -> None:
    """Put every file on disk, then rename them in order: a full disk replaces none of them."""
    with ExitStack() as renames:
        for path, content in reversed(list(contents.items())):
            stream = renames.enter_context(atomic_writer(path))
            stream.write(content)
            _flush_to_disk(stream)


def _flush_to_disk(stream: BinaryIO) -> None:
    stream.flush()
    os.fsync(stream.fileno())


def _is_stream(path: Path) -> bool:
    """Devices and pipes, such as /dev/stdout, must be written to and never replaced."""
    descriptor = str(path).startswith(("/dev/std", "/dev/fd/"))  # It may lead to a plain file.
    return descriptor or path.is_char_device() or path.is_fifo()


def cache_folder() -> Path:
    """`$CONTNET_CACHE`, or the user's cache. It holds downloads and finished cells."""
    return Path(os.environ.get("CONTNET_CACHE") or platformdirs.user_cache_dir("contnet"))
