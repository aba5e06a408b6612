"""The unit of work that is sent to a process or a cluster."""

import json
import math
import os
import signal
import threading
import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

from numpy.typing import NDArray

from contnet.arrays import Progress, no_progress
from contnet.errors import RunError
from contnet.models.computer import available_memory, cpu_count, local_resources
from contnet.resources import Resources

Rows: TypeAlias = list[dict[str, Any]]
Data: TypeAlias = Mapping[str, NDArray[Any]]


@dataclass(frozen=True)
class CellBatch:
    """Cells that are cheaper together, and the function that gives the rows of each."""

    function: Callable[[Sequence[Any], Data, Resources], Sequence[Rows]]
    cells: Sequence[Any]

    def __call__(self, data: Data, progress: Progress = no_progress) -> list[Rows]:
        results = self.function(self.cells, data, local_resources(progress=progress))
        # Through JSON, so that fresh rows have exactly the types of cached ones.
        plain: list[Rows] = json.loads(json.dumps(results, default=lambda value: value.tolist()))
        return plain


_BYTES_PER_PROCESS = 200e6
_MANY_TASKS = 100
_THREAD_SCALING = 0.75  # t threads make one cell about t^0.75 times as fast.


def run_tasks(
    tasks: Sequence[CellBatch],
    data: Data,
    *,
    jobs: int | None,
    cluster: str | None,
    memory: float,
    progress: Progress,
    warn: Callable[[str], None],
) -> Generator[tuple[int, list[Rows]], None, None]:
    """Each task's position and results, as it ends. One task takes `memory` bytes at most."""
    if cluster:
        from contnet.reproducers.cluster import run_on_cluster

        yield from run_on_cluster(tasks, data, cluster)
        return
    local_resources().require(memory, "One cell", "Use fewer rows or runs, or more memory.")
    allowed = affordable_jobs(jobs or _automatic_jobs(len(tasks), memory), memory)
    if jobs and allowed < jobs:
        warn(f"Running {allowed} at a time, not {jobs}: there are no CPUs or memory for more.")
    if min(allowed, len(tasks)) == 1:
        yield from enumerate(task(data, progress) for task in tasks)
    else:
        yield from _run_in_processes(tasks, data, min(allowed, len(tasks)))


def affordable_jobs(jobs: int, memory: float) -> int:
    return max(1, min(jobs, cpu_count(), int(available_memory() // (memory + _BYTES_PER_PROCESS))))


def _automatic_jobs(tasks: int, memory: float) -> int:
    """Large cells run faster side by side than one after another on all the threads.

    Small ones repay the start of a process only if they are many. Half of the free memory is
    left alone.
    """
    if memory < _BYTES_PER_PROCESS and tasks < _MANY_TASKS:
        return 1
    most = min(tasks, cpu_count(), int(available_memory() / 2 // (memory + _BYTES_PER_PROCESS)))

    def duration(jobs: int) -> float:
        return math.ceil(tasks / jobs) / math.pow(cpu_count() // jobs, _THREAD_SCALING)

    return min(range(1, max(most, 1) + 1), key=duration)


def _run_in_processes(
    tasks: Sequence[CellBatch], data: Data, jobs: int
) -> Generator[tuple[int, list[Rows]], None, None]:
    from concurrent.futures import BrokenExecutor

    from joblib import Parallel, delayed, parallel_config

    threads = cpu_count() // jobs
    start = partial(_follow_parent, os.getpid())
    with parallel_config("loky", inner_max_num_threads=threads, initializer=start):
        parallel = Parallel(jobs, return_as="generator_unordered", batch_size=1, max_nbytes=None)
        try:
            with _interrupts_ignored():
                results = parallel(
                    delayed(_run)(index, task, data) for index, task in enumerate(tasks)
                )
            yield from results
        except BrokenExecutor as error:
            raise RunError(
                "A worker process died, most likely for lack of memory. Use fewer --jobs."
            ) from error


@contextmanager
def _interrupts_ignored() -> Iterator[None]:
    """Workers started in here inherit it, and leave Ctrl-C to the parent, which stops them."""
    previous = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)


def _run(index: int, task: CellBatch, data: Data) -> tuple[int, list[Rows]]:
    return index, task(data)


def _follow_parent(parent: int) -> None:
    """End this worker if its parent is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
