"""Files as bytes and lines: read within limits, whatever their packing, and written whole."""

import errno
import io
import os
import re
import secrets
import shutil
import stat
import sys
import tempfile
import time
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, BinaryIO

import chardet
import platformdirs
from xopen import xopen

from contnet.data.notes import Notes
from contnet.data.privacy import ANYONE
from contnet.errors import InputError, RunError
from contnet.messages import Message

if sys.platform != "win32":
    import fcntl

# Each limit is far above real use; docs/files.md lists them.
MAX_COLUMNS = 100_000
MAX_CATEGORIES = 2_000
"""In one text column."""
MAX_CLASSES = 1_000
MAX_UNPACKED_BYTES = 8 * 2**30
MAX_LINE_CHARACTERS = 2**24
MAX_EMPTY_ROWS = 2**20
"""In a run. This is the height of a spreadsheet."""
MAX_MAGNITUDE = 1e100
"""Of a number, so that sums of squares cannot overflow."""
MAX_MODEL_JSON_BYTES = 2**26

CELLS_PER_BLOCK = 250_000
_CHUNK_BYTES = 2**16
_ENCODING_SAMPLE_BYTES = 2**24
_UNICODE = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
# With Windows-1250 on offer too, one short Western file in ten is taken for it.
_LATIN = {"cp1252": "Windows-1252", "cp1254": "Windows-1254"}
_OTHER_ALPHABETS = ["cp1251", "cp1253", "cp1255", "cp1256", "gb18030", "cp932"]
"""A table has too few words to tell these from each other, so a file in one of them is refused."""
_NUL_INSIDE_CELL = re.compile(r'[^\s,;|"\0]\0+[^\s,;|"\0]')
_NAME_ENCODING = Message("Name its encoding with {--encoding}, or save all of it as UTF-8.")


def rows_per_block(columns: int) -> int:
    return max(1, CELLS_PER_BLOCK // max(columns, 10))


def require_at_most(
    limit: int, count: int, what: str, source: object, remedy: str | Message
) -> None:
    if count > limit:
        raise InputError(
            Message(
                "{source} has more {what} than the limit of {limit:,}. {remedy}",
                source=source,
                what=what,
                limit=limit,
                remedy=remedy,
            )
        )


def require_few_columns(count: int, source: object) -> None:
    require_at_most(MAX_COLUMNS, count, "columns", source, "Give each example a row of its own.")


@contextmanager
def reporting_damage(path: Path, kind: str) -> Iterator[None]:
    """Turns whatever a library's decoder raises into an `InputError` that the file is damaged."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        detail = " ".join(str(error).split())[:120] or type(error).__name__
        raise InputError(
            f"{path} is damaged or is not {kind} ({detail}). Copy or save it again."
        ) from error


def open_file(path: Path, stack: ExitStack) -> IO[bytes]:
    """The file's bytes, seekable even if it is a pipe."""
    try:
        # Opened by its descriptor, the stream has no name, so xopen goes by its content.
        stream = stack.enter_context(os.fdopen(os.open(path, os.O_RDONLY), "rb"))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    is_pipe = stat.S_ISFIFO(os.fstat(stream.fileno()).st_mode)  # On Windows it claims to seek.
    return stream if stream.seekable() and not is_pipe else copied(stream, path, stack)


def unpack(file: IO[bytes], path: Path, stack: ExitStack) -> IO[bytes]:
    """The file itself or, if it is compressed, a temporary file with its content."""
    with reporting_damage(path, "a whole compressed file"):
        stream = stack.enter_context(xopen(file, "rb", threads=0))
        return file if stream is file else copied(stream, path, stack)


def temporary_file(stack: ExitStack) -> IO[bytes]:
    """A temporary file, without the wrapper that Windows adds and some libraries refuse."""
    opened = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    return getattr(opened, "file", opened)


def copied(stream: IO[bytes], path: Path, stack: ExitStack) -> IO[bytes]:
    copy = temporary_file(stack)
    while chunk := stream.read(_CHUNK_BYTES):
        require_unpackable(copy.tell() + len(chunk), path)
        try:
            copy.write(chunk)
        except OSError as error:
            raise InputError(
                f"No room for a copy of {path}. Set TMPDIR to a larger disk."
            ) from error
    copy.seek(0)
    return copy


def require_unpackable(size: int, path: Path) -> None:
    require_at_most(MAX_UNPACKED_BYTES, size, "unpacked bytes", path, "Split it into parts.")


def share_read(file: IO[bytes]) -> float:
    return 1.0 if file.closed else file.tell() / max(os.fstat(file.fileno()).st_size, 1)


def peek(stream: IO[bytes], count: int) -> bytes:
    """The first bytes of a stream that is at its start, and stays there."""
    start = stream.read(count)
    stream.seek(0)
    return start


def open_archive(stream: IO[bytes], path: Path, kind: str) -> zipfile.ZipFile:
    with reporting_damage(path, kind):
        archive = zipfile.ZipFile(stream)
    require_unpackable(sum(member.file_size for member in archive.infolist()), path)
    return archive


class TextFile:
    """A stream of bytes read as text. Each call to `lines` starts again from the top."""

    def __init__(self, stream: IO[bytes], path: Path, notes: Notes, given: str | None) -> None:
        encoding = given or _encoding(stream, path)
        self.path = path
        self._text = io.TextIOWrapper(stream, encoding)
        if encoding in _LATIN and not given:
            notes.warn(
                Message(
                    "{file} is not UTF-8, and was read as {name}. If names or labels look wrong, "
                    "pass {--encoding}.",
                    name=_LATIN[encoding],
                    file=path,
                )
            )

    def close(self) -> None:
        self._text.close()

    def lines(self) -> Iterator[str]:
        self._text.seek(0)
        try:
            lines = iter(lambda: self._text.readline(MAX_LINE_CHARACTERS + 1), "")
            for number, line in enumerate(lines, 1):
                what, remedy = "characters on a line", "Give each example a line of its own."
                require_at_most(MAX_LINE_CHARACTERS, len(line), what, self.path, remedy)
                if "\0" in line and _NUL_INSIDE_CELL.search(line):
                    raise InputError(
                        Message(
                            "{file}, line {number} holds a NUL byte, so the file is damaged or is "
                            "not text. Save it again as CSV or, if it is UTF-16, pass "
                            "{--encoding}.",
                            file=self.path,
                            number=number,
                        )
                    )
                # Padding, the marks of files that were joined, and DOS's end of file.
                yield line.replace("\0", "").lstrip("\ufeff\x1a")
        except UnicodeError as error:
            name = self._text.encoding.upper().replace("_", "-")
            raise InputError(
                Message(
                    "{file} is not valid {name}. {remedy}",
                    file=self.path,
                    name=name,
                    remedy=_NAME_ENCODING,
                )
            ) from error


def _encoding(stream: IO[bytes], path: Path) -> str:
    """The encoding that chardet finds at the start of the file."""
    encoding = chardet.detect(
        peek(stream, _ENCODING_SAMPLE_BYTES),
        max_bytes=_ENCODING_SAMPLE_BYTES,
        include_encodings=[*_UNICODE, *_LATIN, *_OTHER_ALPHABETS],
        compat_names=False,
    )["encoding"]
    if encoding is None:
        raise InputError(
            Message(
                "{file} is neither text in a usual encoding nor a known binary format. Pass "
                "{--encoding}, or save it as CSV in UTF-8, .xlsx, .npz, LIBSVM or IDX.",
                file=path,
            )
        )
    if encoding in _OTHER_ALPHABETS:
        raise InputError(
            Message(
                "{file} is not UTF-8, and does not look like Windows-1252. It may be {encoding}. "
                "{remedy}",
                file=path,
                encoding=encoding,
                remedy=_NAME_ENCODING,
            )
        )
    return "utf-8" if encoding == "ascii" else encoding  # An accent may come further down.


PARTIAL_SUFFIX = ".partial"
_SECONDS_TO_RENAME = 60
_PARTIAL = re.compile(rf"\..+\.[0-9a-f]{{8}}{re.escape(PARTIAL_SUFFIX)}", re.DOTALL)


def path_text(path: str | os.PathLike[str]) -> str:
    """A name that can be drawn and stored, even if its bytes are not UTF-8."""
    return os.fsencode(path).decode(errors="replace")


def real_path(path: Path) -> Path:
    """The path without its links, which may lead to nothing but may not loop."""
    try:
        path.stat()
    except OSError as error:
        if error.errno == errno.ELOOP:
            raise InputError(
                f"{path} leads to a symbolic link that loops. Remove the link, or use another name."
            ) from error
    return Path(os.path.realpath(path))


def require_writable_folder(folder: Path) -> None:
    """Refuse, before any long work, a folder that could not be made or written to."""
    real_path(folder)
    try:
        nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        if not nearest.is_dir():
            raise InputError(f"Cannot write in {folder}: {nearest} is a file. Name a folder.")
        # On Windows, `tempfile` would try name after name in a folder that refuses them all.
        with _partial_file(nearest / "trial"):
            pass
    except OSError as error:
        raise InputError(
            f"Cannot write in {folder}: {error.strerror}. Choose another place."
        ) from error


def require_writable_file(path: Path) -> None:
    """Refuse, before any long work, a file that could not be written."""
    real_path(path)
    if is_stream(path) and not path.exists():
        raise InputError(f"Cannot write {path}: it is not open. Name a file.")
    if path.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder. Name a file.")
    if path.is_file() and not os.access(path, os.W_OK):
        raise InputError(f"Cannot write {path}: it is read-only. Choose another name.")
    if sys.platform == "win32" and path.is_file():
        try:
            path.open("r+b").close()
        except PermissionError as error:  # An open file cannot be replaced there.
            raise InputError(
                f"Cannot write {path}: another program has it open. Close it."
            ) from error
    if not is_stream(path):
        require_writable_folder(path.parent)


@contextmanager
def atomic_writer(path: Path, *, mode: int = ANYONE, tidy: bool = True) -> Iterator[BinaryIO]:
    """A binary file that replaces `path` only if the block ends without an error.

    It never has a wider mode than `mode`, or than a file that it replaces.
    With `tidy`, it first lists the folder and removes what killed runs have left there.
    """
    if is_stream(path):
        with path.open("ab") as stream:
            yield stream
        return
    target = real_path(path)  # A link keeps pointing at the new content.
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        if tidy:
            _remove_abandoned(target.parent)
        with _partial_file(target, mode) as partial:
            with partial.open("wb") as stream:
                if target.exists():
                    partial.chmod(target.stat().st_mode & mode)
                yield stream
                _flush_to_disk(stream)
            partial.replace(target)
    except OSError as error:
        message = f"Could not write {path}: {error.strerror or error}. What was there is unchanged."
        if sys.platform == "win32" and isinstance(error, PermissionError):
            message += " If another program has it open, close it there."
        raise RunError(message) from error


@contextmanager
def seekable_writer(path: Path, *, mode: int = ANYONE) -> Iterator[BinaryIO]:
    """As `atomic_writer`, for a format such as ZIP that goes back over what it has written."""
    with atomic_writer(path, mode=mode) as stream:
        if not is_stream(path):
            yield stream
            return
        with tempfile.TemporaryFile() as whole:
            yield whole
            whole.seek(0)
            shutil.copyfileobj(whole, stream)


def require_sole_writer(path: Path) -> None:
    """Refuse a stream in which a binary file would be mixed with something else."""
    if not is_stream(path) or path.samefile(os.devnull):
        return
    if leads_to(path, sys.stderr):
        raise InputError(f"Cannot write {path}: messages go there too. Name a file, or a pipe.")
    if path.is_file() and path.stat().st_size:
        raise InputError(f"Cannot add to {path}, which is not empty. Name a file, or use > for >>.")


def leads_to(path: Path, stream: IO[str]) -> bool:
    try:
        return os.path.samestat(path.stat(), os.fstat(stream.fileno()))
    except (OSError, ValueError):
        return False


@contextmanager
def _partial_file(target: Path, mode: int = ANYONE) -> Iterator[Path]:
    """A new file beside `target`. Its lock, which ends with the process, says that it is in use."""
    stem = os.fsencode(target.name)[:100].decode(errors="ignore") or "file"
    while True:
        partial = target.with_name(f".{stem}.{secrets.token_hex(4)}{PARTIAL_SUFFIX}")
        try:  # A signal may come as soon as the file exists.
            with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as held:
                if sys.platform == "win32":
                    held.close()  # An open file could not be renamed.
                else:
                    with suppress(OSError):  # Where nothing can be locked, nothing is removed.
                        fcntl.flock(held, fcntl.LOCK_EX)
                if partial.exists():  # Another run may have removed it before it was locked.
                    yield partial
                    return
        finally:
            with suppress(OSError):
                partial.unlink()


def _remove_abandoned(folder: Path) -> None:
    """Remove the partial files that killed runs have left."""
    for partial in folder.glob(f".*{PARTIAL_SUFFIX}"):
        if _PARTIAL.fullmatch(partial.name) and partial.is_file():
            with suppress(OSError):
                if sys.platform != "win32":
                    with partial.open("rb") as stream:
                        fcntl.flock(stream, fcntl.LOCK_SH | fcntl.LOCK_NB)
                        partial.unlink()
                elif time.time() - partial.stat().st_mtime > _SECONDS_TO_RENAME:
                    partial.unlink()  # Windows refuses while the file is open.


def write_files(contents: Mapping[Path, bytes], *, mode: int = ANYONE) -> None:
    """Put every file on disk, then rename them in order: a full disk replaces none of them."""
    with ExitStack() as renames:
        for path, content in reversed(list(contents.items())):
            stream = renames.enter_context(atomic_writer(path, mode=mode))
            stream.write(content)
            if not is_stream(path):
                _flush_to_disk(stream)


def _flush_to_disk(stream: BinaryIO) -> None:
    stream.flush()
    os.fsync(stream.fileno())


def is_stream(path: Path) -> bool:
    """Whether the path is a device or a pipe, which must be written to and never replaced."""
    # A descriptor may lead to a plain file.
    descriptor = str(path).startswith(("/dev/std", "/dev/fd/", "/proc/self/fd/"))
    return descriptor or path.is_char_device() or path.is_fifo()


def cache_folder() -> Path:
    """`$CONTNET_CACHE`, or the user's cache. It holds downloads and finished cells."""
    return Path(os.environ.get("CONTNET_CACHE") or platformdirs.user_cache_dir("contnet"))
