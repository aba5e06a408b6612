"""Names that are not UTF-8, links that loop, and descriptors in place of files."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support import needs_posix
from support.user_files import save

TABLE = "x,y\n" + "".join(f"{x},{x * x / 2}\n" for x in range(20))
FIT = ["fit", "table", "--lambda", 0, "-o"]
COMPARE = ["--kernel", "sign", "--lambda", 1, "--runs", 2, "--jobs", 1]


@pytest.fixture
def model(contnet):
    save(TABLE)
    assert contnet(*FIT, "model").status == 0
    return Path("model").read_bytes()


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems refuse such names.")
@pytest.mark.slow
def test_names_that_are_not_utf8(contnet):
    odd = os.fsdecode(b"caf\xe9")
    data, config = save(TABLE, f"{odd}.csv"), save("seed: 1", f"{odd}.yaml")
    for command in [
        ["fit", data, "--lambda", 0, "-o", f"{odd}.npz"],
        ["predict", f"{odd}.npz", data, "-o", f"{odd}-out.csv"],
        ["compare", data, *COMPARE, "--config", config, "--out", odd],
        ["diff", odd, odd, "--out", f"{odd}-diff"],
    ]:
        outcome = contnet(*command)
        assert outcome.status == 0, outcome.err
    assert Path(f"{odd}-out.csv").read_text().count("\n") == 21
    assert contnet("fit", f"{odd}-absent", "-o", "model").status == 2


@pytest.mark.parametrize(
    "command",
    [
        ["fit", "loop", "-o", "new"],
        [*FIT, "loop"],
        [*FIT, "loop/model"],
        ["predict", "loop", "table"],
        ["predict", "model", "table", "-o", "loop"],
        ["compare", "table", *COMPARE, "--config", "loop"],
        ["compare", "table", *COMPARE, "--out", "loop"],
        ["run", "loop/mine.py"],
        ["diff", "loop", "loop"],
    ],
)
@needs_posix
def test_a_link_that_loops(contnet, model, command):
    Path("loop").symlink_to("loop")
    outcome = contnet(*command)
    assert outcome.status == 2
    assert "symbolic link" in outcome.err


@needs_posix
def test_a_model_is_whole_in_a_descriptor_and_is_never_appended(contnet, model):
    with Path("copy").open("wb") as stream:
        assert contnet(*FIT, f"/dev/fd/{stream.fileno()}").status == 0
        assert "not empty" in contnet(*FIT, f"/dev/fd/{stream.fileno()}").err
    assert Path("copy").read_bytes() == model


@needs_posix
def test_a_model_is_whole_in_a_pipe(contnet, model):
    os.mkfifo("pipe")
    with ThreadPoolExecutor() as threads:
        received = threads.submit(Path("pipe").read_bytes)
        assert contnet(*FIT, "pipe").status == 0
    assert received.result() == model


@needs_posix
def test_a_model_on_standard_output_is_kept_apart_from_the_summary(contnet, model, monkeypatch):
    with Path("copy").open("w") as stream, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", stream)
        outcome = contnet(*FIT, f"/dev/fd/{stream.fileno()}")
    assert "Wrote" in outcome.err
    assert Path("copy").read_bytes() == model
