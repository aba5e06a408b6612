"""Timing calls and whole processes."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import count
from pathlib import Path

import numpy as np
import psutil
from scipy.linalg import lapack

from contnet import RunError
from contnet.models.computer import cpu_count
from contnet.reproducers.experiment import markdown_table
from contnet.reproducers.store import environment


@dataclass(frozen=True)
class Measured:
    """`gigabytes` is the peak resident memory of a process and its children together."""

    seconds: float
    gigabytes: float
    output: str


def measure(*words: object) -> Measured:
    peak, started = 0, time.perf_counter()
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        process = psutil.Popen(list(map(str, words)), stdout=output, stderr=errors)
        polls = count()
        family: list[psutil.Process] = []
        while True:
            with suppress(psutil.Error):
                if next(polls) % 10 == 0:  # Finding children reads every process, which is slow.
                    family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            with suppress(psutil.TimeoutExpired, subprocess.TimeoutExpired):
                status = process.wait(0.1)
                break
        elapsed = time.perf_counter() - started
        output.seek(0)
        errors.seek(0)
        if status:
            raise RunError(errors.read())
        return Measured(elapsed, peak / 1e9, output.read())


def contnet(*words: object) -> Measured:
    return measure(Path(sys.executable).with_name("contnet"), *words)


def seconds(action: Callable[..., object], *arguments: object) -> float:
    started = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - started


def cholesky_rate(kind: type, trials: int) -> float:
    """Operations a second in factorising 6,000 rows of that precision, at the best of `trials`."""
    rows, factor = 6000, lapack.spotrf if kind is np.float32 else lapack.dpotrf
    matrices = (np.eye(rows, dtype=kind, order="F") + 0.5 for _ in range(trials))
    return rows**3 / 3 / min(seconds(factor, matrix, 1, 0, 1) for matrix in matrices)


@cache
def _rate_on_all_threads() -> float:
    return cholesky_rate(np.float64, 3)


def cholesky_seconds(rows: int) -> float:
    """One float64 factorisation on all threads, at the rate measured here on 6,000 rows."""
    return rows**3 / 3 / _rate_on_all_threads()


def describe_machine() -> str:
    found = environment()
    versions = ", ".join(f"{name} {version}" for name, version in found["versions"].items())
    blas = found["blas"][0]
    return (
        f"{cpu_count()} CPUs, {psutil.virtual_memory().total / 2**30:.0f} GiB, "
        f"{found['platform']}, {blas['internal_api']} ({blas['architecture']}), Cholesky at "
        f"{_rate_on_all_threads() / 1e9:.0f} GFLOP/s. {versions}."
    )


def data_file(name: str) -> Path:
    path = Path(os.environ.get("CONTNET_DATA", "data")) / name
    if not path.is_file():
        raise RunError(f"{name} is not under $CONTNET_DATA: docs/performance.md lists the files.")
    return path


def show(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    print(markdown_table(header, rows), flush=True)
