import os
from pathlib import Path

import pytest

from contnet.data.files import atomic_writer, write_files

from support import needs_posix


@needs_posix
def test_a_rewritten_file_stays_private():
    path = Path("model.npz")
    path.touch(0o600)
    write_files({path: b"new"})
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"new", 0o600)


@needs_posix
def test_a_redirected_descriptor_is_appended_to():
    Path("all.csv").write_bytes(b"old\n")
    with (
        Path("all.csv").open("ab") as stream,
        atomic_writer(Path(f"/dev/fd/{stream.fileno()}")) as writer,
    ):
        writer.write(b"new\n")
    assert Path("all.csv").read_bytes() == b"old\nnew\n"


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else():
    Path("a").write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), atomic_writer(Path("a")):
        raise KeyboardInterrupt
    assert [path.read_bytes() for path in Path().iterdir()] == [b"old"]


def test_a_killed_runs_partial_file_is_removed_and_a_live_ones_is_not():
    abandoned, foreign = Path(".old.npz.0123abcd.partial"), Path(".notes.partial")
    foreign.touch()
    with atomic_writer(Path("slow")) as stream:
        stream.write(b"whole")
        abandoned.write_bytes(b"half")
        os.utime(abandoned, (1e9, 1e9))  # Windows has no lock to go by, and goes by age.
        write_files({Path("quick"): b""})
        assert not abandoned.exists()
    assert sorted(map(str, Path().iterdir())) == [foreign.name, "quick", "slow"]
    assert Path("slow").read_bytes() == b"whole"


def test_a_long_name_in_another_script_can_be_written():
    write_files({Path("模" * 84): b"new"})
    assert Path("模" * 84).read_bytes() == b"new"
