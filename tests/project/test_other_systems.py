"""Windows and macOS, imitated as their documentation describes them."""

import errno
import gzip
import io
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from threadpoolctl import ThreadpoolController

from contnet import InputError, RunError
from contnet.data import files
from contnet.models import computer
from contnet.reproducers import workers


@pytest.fixture
def windows(monkeypatch):
    """A temporary file is a wrapper, and an open file cannot be renamed or replaced."""
    replace = Path.replace

    def replace_if_closed(source, target):
        held = {Path(file.path) for file in psutil.Process().open_files()}
        if held & {source.resolve(), target.resolve()}:
            raise PermissionError(errno.EACCES, "Access is denied")
        return replace(source, target)

    monkeypatch.setattr(files, "sys", SimpleNamespace(platform="win32", stderr=sys.stderr))
    monkeypatch.setattr(tempfile, "TemporaryFile", tempfile.NamedTemporaryFile)
    monkeypatch.setattr(Path, "replace", replace_if_closed)


def test_a_packed_table_is_fitted_and_its_model_replaced_on_windows(windows, contnet):
    with ExitStack() as stack:
        assert isinstance(files.copied(io.BytesIO(b"1"), Path("a"), stack), io.BufferedRandom)
    table = "x,y\n" + "".join(f"{x},{x * x / 2}\n" for x in range(20))
    Path("table.gz").write_bytes(gzip.compress(table.encode()))
    for _ in range(2):
        assert contnet("fit", "table.gz", "--lambda", 0, "-o", "model").status == 0
    assert contnet("predict", "model", "table.gz").out.count("\n") == 21


def test_a_file_that_is_open_on_windows_is_named_and_kept(windows, monkeypatch):
    (path := Path("out.csv")).write_bytes(b"old")
    with path.open(), pytest.raises(RunError, match="has it open"):
        files.write_files({path: b"new"})
    assert [file.read_bytes() for file in Path().iterdir()] == [b"old"]

    def locked(*_):
        raise PermissionError

    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", locked)
        with pytest.raises(InputError, match="has it open"):
            files.require_writable_file(path)


def test_a_worker_sees_a_process_end_without_asking_who_its_parent_is():
    with subprocess.Popen([sys.executable, "-Sc", "import time; time.sleep(0.1)"]) as process:
        workers._outlive(process.pid)
        assert process.poll() == 0


@pytest.mark.parametrize(
    ("accelerate", "job", "threads"), [("", "", 1), ("1", "", 8), ("2", "", 4), ("4", "4", 1)]
)
def test_threads_leave_room_for_a_blas_that_cannot_be_limited(
    accelerate, job, threads, monkeypatch
):
    none = ThreadpoolController().select(user_api="none")
    monkeypatch.setattr(computer, "_blas", lambda: none)
    monkeypatch.setattr(computer, "cpu_count", lambda: 8)
    monkeypatch.setenv("VECLIB_MAXIMUM_THREADS", accelerate)
    monkeypatch.setenv("OMP_NUM_THREADS", job)
    resources = computer.local_resources()
    assert resources.threads == threads
    assert resources.map(abs, [-1, -2]) == [1, 2]
