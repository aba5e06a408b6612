"""Real processes: interrupted, killed, and racing for one folder."""

import json
import os
import random
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from contnet.data.files import cache_folder
from contnet.models.computer import cpu_count
from contnet.reproducers.store import ResultFolder

from support.tables import read_table, small_letters

pytestmark = pytest.mark.slow


def start(*words):
    program = Path(sys.executable).with_name("contnet")
    return subprocess.Popen(
        [program, *map(str, words)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        # A shell that runs the tests in the background hands down an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def ending(process):
    """Its messages and its status. Lines of progress come or not with the machine's load."""
    lines = process.communicate()[1].splitlines()
    return [line for line in lines if not line.endswith(" left")], process.returncode


def cached_cells():
    return len(list(cache_folder().glob("cells/*.json")))


@pytest.mark.parametrize("stop", ["SIGINT", "SIGKILL"])
def test_a_stopped_run_goes_on_to_the_right_result(stop, contnet):
    stop = getattr(signal, stop)  # Windows, which has no SIGKILL, must still import this file.
    words, rng = (*small_letters(), "--runs", 20), random.Random(0)
    for _ in range(2):
        target, process = cached_cells() + rng.randint(1, 20), start(*words, "--out", "o")
        while cached_cells() < target and process.poll() is None:
            time.sleep(0.002)
        process.send_signal(stop)
        assert "Traceback" not in process.communicate()[1]
        assert process.returncode in (130, -stop)
    kept = cached_cells()
    assert f"({kept} of 120 cells came from the cache)" in contnet(*words, "--out", "o").out
    contnet(*words, "--out", "plain", "--no-cache")
    assert read_table("o").equals(read_table("plain"))


@pytest.mark.skipif(cpu_count() < 2, reason="needs two CPUs")
def test_ctrl_c_while_workers_start_is_quiet():
    process = start(*small_letters(), "--runs", 500, "--jobs", 2)
    parent = psutil.Process(process.pid)
    while sum("popen_loky" in " ".join(child.cmdline()) for child in parent.children()) < 2:
        assert process.poll() is None
        time.sleep(0.01)
    time.sleep(0.2)
    os.killpg(process.pid, signal.SIGINT)
    assert ending(process) == ([], 130)


def test_a_table_too_large_for_a_memory_cap_is_refused_with_both_sizes():
    Path("big.yaml").write_text("train_size: 19000\nvalidation_size: 500\ntest_size: 500")
    program = Path(sys.executable).with_name("contnet")
    line = f"ulimit -v 2000000; OPENBLAS_NUM_THREADS=1 '{program}' letters --config big.yaml"
    outcome = subprocess.run(["bash", "-c", line], capture_output=True, text=True)
    assert outcome.returncode == 2
    assert re.fullmatch(
        r"Error: One cell needs 4\.4 GB .* 1\.\d GB is available.*\n", outcome.stderr
    )


def test_runs_that_race_for_one_folder_leave_one_whole_result(contnet):
    words = small_letters()
    for process in [start(*words, "--seed", seed, "--out", "o") for seed in (1, 1, 2)]:
        assert ending(process) == ([], 0)
    folder = ResultFolder(Path("o"))
    assert len(folder.intact_files(folder.record())) == len(list(Path("o").iterdir())) - 1 == 6
    contnet(*words, "--seed", json.loads(Path("o/run.json").read_text())["seed"], "--out", "alone")
    assert read_table("o").equals(read_table("alone"))


def test_standard_streams_that_are_closed_or_full():
    Path("t.csv").write_text("x,y\n" + "".join(f"{at % 9}.5,{at % 7}.5\n" for at in range(30)))
    program = Path(sys.executable).with_name("contnet")

    def shell(line):
        words = ["bash", "-c", line.replace("contnet", f"'{program}'")]
        outcome = subprocess.run(words, capture_output=True, text=True)
        return outcome.returncode, len(outcome.stderr.splitlines())

    shell("contnet fit t.csv -o m 2>&1 | true")
    assert Path("m").exists()
    assert shell("contnet predict m t.csv >&-") == (1, 1)
    Path("new.csv").write_text("x\n" + "1.25\n" * 500)
    assert shell("ulimit -f 2; PYTHONUNBUFFERED=1 contnet predict m new.csv > out.csv") == (1, 1)


def test_a_terminated_prediction_leaves_no_file(contnet):
    Path("t.csv").write_text("x,y\n0,0.5\n1,1.5\n2,0.5\n")
    contnet("fit", "t.csv", "-o", "m")
    Path("new.csv").write_text("x\n" + "1.25\n" * 3_000_000)
    process = start("predict", "m", "new.csv", "-o", "out.csv")
    while process.poll() is None and not list(Path().glob(".out.csv.*")):
        time.sleep(0.01)
    process.terminate()
    assert ending(process) == ([], 143)
    assert not list(Path().glob("*out.csv*"))
