from pathlib import Path

import pytest

from contnet.data.files import atomic_writer, write_files


def test_a_rewritten_file_stays_private():
    path = Path("model.npz")
    path.touch(0o600)
    write_files({path: b"new"})
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"new", 0o600)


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
