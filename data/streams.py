"""From a path to bytes and to lines: pipes, compression, archives and encodings."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from contnet.data.table import MAX_LINE_CHARACTERS, MAX_UNPACKED_BYTES, Notes, require_at_most
from contnet.errors import InputError

_SAMPLE_BYTES = 2**20
_BYTE_ORDER_MARKS = {  # UTF-32's little-endian mark begins with UTF-16's, so it comes first.
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_CONTROL_BYTES = bytes([*range(1, 9), *range(14, 26)])
_FALL_BACK = "contnet-windows-1252"


@contextmanager
def reporting_damage(path: Path, kind: str) -> Iterator[None]:
    """Wraps calls to a library's decoder, which can raise nearly anything on a damaged file."""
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
        stream = stack.enter_context(path.open("rb"))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    if stream.seekable():
        return stream
    return spooled(stream, stack)


def spooled(stream: IO[bytes], stack: ExitStack) -> IO[bytes]:
    """A temporary file that holds the rest of the stream."""
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(stream, copy)
    copy.seek(0)
    return copy


def share_read(file: IO[bytes]) -> float:
    return 1.0 if file.closed else file.tell() / max(os.fstat(file.fileno()).st_size, 1)


def unpack(stream: IO[bytes], path: Path, stack: ExitStack) -> IO[bytes]:
    """The file's bytes after any decompression, which the content decides and not the name."""
    start = peek(stream, 10)
    unpacked: io.BufferedIOBase
    if start.startswith(b"\x1f\x8b"):
        unpacked = gzip.GzipFile(fileobj=stream, mode="rb")
    elif start.startswith(b"BZh") and start[4:] in (b"1AY&SY", b"\x17rE8P\x90"):
        unpacked = bz2.BZ2File(stream)
    elif start.startswith(b"\xfd7zXZ\0"):
        unpacked = lzma.LZMAFile(stream)  # noqa: SIM115
    else:
        return stream
    return io.BufferedReader(_Unpacking(stack.enter_context(unpacked), path), 2**16)


class _Unpacking(io.RawIOBase):
    """A decompressor that reports damage as bad input, and stops at the limit."""

    def __init__(self, stream: io.BufferedIOBase, path: Path) -> None:
        self._stream, self._path = stream, path

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        while whence == io.SEEK_END and self.read(_SAMPLE_BYTES):
            pass  # Reach the end by reading, so that the limit holds.
        with reporting_damage(self._path, "a whole compressed file"):
            return self._stream.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        with reporting_damage(self._path, "a whole compressed file"):
            count = self._stream.readinto(buffer)
        _require_unpackable(self._stream.tell(), self._path)
        return count


def _require_unpackable(size: int, path: Path) -> None:
    require_at_most(MAX_UNPACKED_BYTES, size, "unpacked bytes", path, "Split it into parts.")


def peek(stream: IO[bytes], count: int) -> bytes:
    """The first bytes of a stream that is at its start, and stays there."""
    start = stream.read(count)
    stream.seek(0)
    return start


def open_archive(stream: IO[bytes], path: Path, kind: str) -> zipfile.ZipFile:
    with reporting_damage(path, kind):
        archive = zipfile.ZipFile(stream)
    _require_unpackable(sum(member.file_size for member in archive.infolist()), path)
    return archive


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    byte = error.object[error.start : error.start + 1]
    return byte.decode("cp1252", "ignore") or byte.decode("latin-1"), error.start + 1


codecs.register_error(_FALL_BACK, _as_windows_1252)


class TextFile:
    """A stream's lines, from the top each time that they are asked for."""

    def __init__(self, stream: IO[bytes], path: Path, notes: Notes, given: str | None) -> None:
        encoding = given or _encoding(peek(stream, _SAMPLE_BYTES), path, notes)
        errors = "strict" if given or encoding.startswith(("utf-16", "utf-32")) else _FALL_BACK
        self._text = io.TextIOWrapper(stream, encoding, errors)
        self.path = path

    def lines(self) -> Iterator[str]:
        self._text.seek(0)
        try:
            while line := self._text.readline(MAX_LINE_CHARACTERS + 1):
                if len(line) > MAX_LINE_CHARACTERS:
                    what, remedy = "characters on a line", "Give each example a line of its own."
                    require_at_most(MAX_LINE_CHARACTERS, len(line), what, self.path, remedy)
                # Padding, the marks of files that were joined, and DOS's end of file.
                yield line.replace("\0", "").lstrip("\ufeff\x1a")
        except UnicodeError as error:
            raise InputError(
                f"{self.path} is not valid {self._text.encoding.upper()}. Check --encoding."
            ) from error


def _encoding(sample: bytes, path: Path, notes: Notes) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if sample.startswith(mark):
            return encoding
    even, odd = sample[::2].count(0), sample[1::2].count(0)
    if max(even, odd) > len(sample) / 4 + 4 * min(even, odd):
        return "utf-16-be" if even > odd else "utf-16-le"
    controls = len(sample) - len(sample.translate(None, _CONTROL_BYTES))
    if controls > len(sample) / 100 or even + odd > len(sample) / 2:
        raise InputError(
            f"{path} is neither text nor a known binary format. "
            "Save it as CSV, .xlsx, .npz, LIBSVM or IDX."
        )
    try:
        codecs.getincrementaldecoder("utf-8")().decode(sample, len(sample) < _SAMPLE_BYTES)
    except UnicodeDecodeError:
        notes.warnings.append(
            f"{path} is not UTF-8, and was read as Windows-1252. "
            "If names or labels look wrong, save it as UTF-8."
        )
    return "utf-8"
