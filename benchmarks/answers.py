"""How long a fitted model takes to answer, beside CatBoost and beside an earlier contnet.

$CONTNET_EARLIER is the Python of an environment that has the earlier one. Times are CPU times.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.local_fits import synthetic
from benchmarks.measuring import data_file, show
from contnet import RunError, load_model

_ROUNDS = 7
_BATCH = """
import sys, time, contnet, pandas
model, rows, times = contnet.load_model(sys.argv[1]), pandas.read_csv(sys.argv[2]), []
for _ in range(3):
    started = time.process_time()
    predictions = model.predict(rows)
    times.append(time.process_time() - started)
print([times[0], min(times), predictions.tolist()])
"""


def _run(*words: object) -> tuple[float, str]:
    """A command's CPU seconds on one thread, and its output."""
    before, limits = os.times(), {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    done = subprocess.run(
        list(map(str, words)), capture_output=True, text=True, check=False, env=os.environ | limits
    )
    if done.returncode:
        raise RunError(done.stderr)
    return sum(os.times()[2:4]) - sum(before[2:4]), done.stdout


def _each(predict: Callable[[Any], object], rows: Sequence[Any]) -> float:
    """The median of five passes, in seconds a row."""
    times = []
    for _ in range(5):
        started = time.process_time()
        for row in rows:
            predict(row)
        times.append((time.process_time() - started) / len(rows))
    return float(np.median(times))


def _measured(train: pd.DataFrame, new: pd.DataFrame, earlier: str, folder: Path) -> list[str]:
    from catboost import CatBoostRegressor

    fitted, batch, one, ours, old = (
        folder / name for name in ("a.csv", "b.csv", "c.csv", "m", "o")
    )
    for frame, path in ((train, fitted), (new, batch), (new[:1], one)):
        frame.to_csv(path, index=False)
    versions = (sys.executable, ours), (earlier, old)
    for python, path in versions:
        _run(python, "-m", "contnet", "fit", fitted, "--task", "regression", "-o", path)
    peer = CatBoostRegressor(verbose=False, allow_writing_files=False)
    peer.fit(train.iloc[:, :-1], train.iloc[:, -1])
    model, frames = load_model(ours), [new[at : at + 1].copy() for at in range(10)] * 10
    peers = _each(partial(peer.predict, thread_count=1), frames)
    singly = _each(model.predict, frames), _each(model.predict, new[:10].to_dict("records") * 10)
    trials, batches, commands = (*versions, (sys.executable, old)), [], []
    for _ in range(_ROUNDS):  # They take turns, so that a busy spell slows them all.
        batches.append([json.loads(_run(py, "-c", _BATCH, path, batch)[1]) for py, path in trials])
        commands.append([_run(py, "-m", "contnet", "predict", at, one)[0] for py, at in versions])
    times = np.median([[own[:2] for own in each] for each in batches], axis=0)
    (first, now), (old_first, then), (_, same) = times
    command, old_command = np.median(commands, axis=0)
    expected, found = (own[2] for own in batches[0][1:])
    gap = np.abs(np.subtract(found, expected)).max() / train.iloc[:, -1].std()
    return [
        *(f"{1e3 * own:.1f} ms, {own / peers:.1f}" for own in singly),
        *(f"{own:.3f} s, {then / own:.1f}×" for own in (now, same)),
        f"{first:.2f} s, {old_first / first:.1f}×",
        f"{gap:.0e}",
        f"{command:.2f} s, {command / old_command:.2f}",
    ]


def run() -> None:
    if not find_spec("catboost") or not (earlier := os.environ.get("CONTNET_EARLIER")):
        raise RunError("This needs CatBoost, and an earlier contnet's Python in $CONTNET_EARLIER.")
    houses = pd.read_csv(data_file("suite/kc_house.csv.gz")).select_dtypes("number")
    tables = {
        "kc_house, 3,000 and 2,000": (houses[:3000], houses[-2000:]),
        "Friedman, 30,000 and 30,000": (synthetic(30_000, 0), synthetic(30_000, 1)),
    }
    rows = []
    for name, (train, new) in tables.items():
        with tempfile.TemporaryDirectory() as folder:
            rows.append([name, *_measured(train, new.iloc[:, :-1], earlier, Path(folder))])
    header = ["Table, training and new rows", "One row as a frame, ÷ CatBoost's", "As a dict"]
    header += ["Batch, faster by", "The earlier model's batch", "A process's first batch"]
    header += ["The earlier model's largest change ÷ s.d. of y"]
    show([*header, "`predict` on one row, ÷ earlier"], rows)
