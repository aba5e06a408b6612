"""Real processes: interrupted, killed, and racing for one folder."""

import json
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from contnet.data._locations import cache_folder
from contnet.reproducers._engine._folder import ResultFolder

from support.tables import read_table, small_letters

pytestmark = pytest.mark.slow


def start(*words):
    program = Path(sys.executable).with_name("contnet")
    return subprocess.Popen(
        [program, *map(str, words)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        # A shell that runs the tests in the background hands down an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def cached_cells():
    return len(list(cache_folder().glob("cells/*.json")))


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_goes_on_to_the_right_result(stop, contnet):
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


def test_runs_that_race_for_one_folder_leave_one_whole_result(contnet):
    words = small_letters()
    for process in [start(*words, "--seed", seed, "--out", "o") for seed in (1, 1, 2)]:
        assert (process.communicate()[1], process.returncode) == ("", 0)
    folder = ResultFolder(Path("o"))
    assert len(folder.intact_files(folder.record())) == len(list(Path("o").iterdir())) - 1 == 6
    contnet(*words, "--seed", json.loads(Path("o/run.json").read_text())["seed"], "--out", "alone")
    assert read_table("o").equals(read_table("alone"))
