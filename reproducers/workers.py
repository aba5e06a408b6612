"""Where cells run: in this process, in several, or on a Dask cluster. A user's code goes along."""

import dis
import functools
import gc
import hashlib
import io
import json
import math
import os
import pickle
import runpy
import signal
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from importlib import import_module
from inspect import getmodule
from pathlib import Path
from traceback import extract_tb
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeAlias

import cloudpickle
import psutil
from numpy.typing import NDArray

from contnet.arrays import Progress, no_progress
from contnet.data.files import real_path
from contnet.errors import InputError, RunError, did_you_mean
from contnet.models.cluster import connect
from contnet.models.computer import BYTES_PER_PROCESS, available_memory, cpu_count, local_resources
from contnet.resources import Resources

Rows: TypeAlias = list[dict[str, Any]]
Data: TypeAlias = Mapping[str, NDArray[Any]]
_Finished: TypeAlias = Generator[tuple[int, list[Rows]], None, None]

_MANY_TASKS = 100
_THREAD_SCALING = 0.75  # t threads make one cell about t^0.75 times as fast.
_INSTALLED = {"site-packages", "dist-packages"}
_BOOKKEEPING: tuple[str, ...] = ("__dict__", "__weakref__", "__slotnames__", "__signature__")
_BOOKKEEPING += ("__pydantic", "_abc_impl")


@dataclass(frozen=True)
class RunOptions:
    """How to run. None of this changes a result."""

    data_dir: Path | None = None
    offline: bool = False
    cache: bool = True
    jobs: int | None = None
    cluster: str | None = None
    progress: Progress = no_progress
    warn: Callable[[str], None] = lambda message: None
    note: Callable[[str], None] = lambda message: None
    on_spare_cpu: Callable[[], None] = lambda: None
    """Called when a worker process has run out of cells and others have not."""


@dataclass(frozen=True)
class CellBatch:
    """Cells that are cheaper together, and the function that gives the rows of each."""

    function: Callable[[Sequence[Any], Data, Resources], Sequence[Rows]]
    cells: Sequence[Any]

    def __call__(self, data: Data, resources: Resources) -> list[Rows]:
        results = self.function(self.cells, data, resources)
        # Through JSON, so that fresh rows have exactly the types of cached ones.
        plain: list[Rows] = json.loads(json.dumps(results, default=lambda value: value.tolist()))
        return plain


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    """Pickles installed code by name, and a user's own in full, so that no worker needs it."""

    def reducer_override(self, item: Any) -> Any:
        if not _is_own(module := _module_of(item)):
            return super().reducer_override(item)
        if isinstance(item, ModuleType):
            members = {k: v for k, v in vars(item).items() if k[:2] != "__"}
            return ModuleType, (item.__name__,), members
        cloudpickle.register_pickle_by_value(module)
        try:
            return super().reducer_override(item)
        finally:
            cloudpickle.unregister_pickle_by_value(module)

    dispatch_table = cloudpickle.Pickler.dispatch_table.new_child(
        {type(functools.cache(len)): lambda cached: (functools.cache, (cached.__wrapped__,))}
    )


class _Describer(_Packer):
    """The same, less all that differs between two processes. It is hashed, and never loaded."""

    def persistent_id(self, item: Any) -> Any:
        if isinstance(item, set | frozenset):
            return sorted(map(fingerprint, item))
        # Equal strings must look alike, whether or not they are one object.
        return ascii(item).encode() if type(item) is str else None

    def reducer_override(self, item: Any) -> Any:
        if isinstance(item, CodeType):
            imported = list(_imported_by(item))
            names = item.co_names, item.co_varnames, item.co_freevars
            return str, (item.co_code, item.co_exceptiontable, names), (item.co_consts, imported)
        reduced = super().reducer_override(item)
        if isinstance(item, type) and reduced is not NotImplemented and len(reduced) > 2:
            members = {k: v for k, v in vars(item).items() if not k.startswith(_BOOKKEEPING)}
            return str, (item.__qualname__,), (item.__bases__, members)
        if reduced is NotImplemented and (file := _file_of(_module_of(item))):
            # A library's code is known by its name and by when it was installed.
            return str, (getattr(item, "__qualname__", ""), str(file), file.stat().st_mtime_ns)
        return reduced


def _imported_by(code: CodeType) -> Iterator[ModuleType]:
    """The modules that a function imports when it runs, submodules and relative ones too."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
        if step.opname == "IMPORT_NAME":
            name, home = "." * level.argval + step.argval, level.argval and getmodule(code)
            paths = (f"{name}{'.' * bool(step.argval)}{one}" for one in members.argval or ())
            for path in (name, *paths):
                with suppress(ImportError, ValueError, TypeError):
                    yield import_module(path, home.__package__ if home else None)


def _module_of(item: object) -> ModuleType | None:
    if isinstance(item, FunctionType | type):
        return sys.modules.get(item.__module__)
    return item if isinstance(item, ModuleType) else None


def _file_of(module: ModuleType | None) -> Path | None:
    """None for Python's and contnet's own modules, which every key covers anyway."""
    if not module or module.__name__.partition(".")[0] in {"contnet", *sys.stdlib_module_names}:
        return None
    file = Path(getattr(module, "__file__", None) or "")
    return file if file.is_file() else None


def _is_own(module: ModuleType | None) -> bool:
    file = _file_of(module)
    return bool(file and file.suffix == ".py" and not _INSTALLED.intersection(file.parts))


def _pickled(value: object, pickler: type[_Packer] = _Packer) -> bytes:
    try:
        pickler(stream := io.BytesIO()).dump(value)
    except (pickle.PicklingError, TypeError) as error:
        raise InputError(
            f"Your code holds something that cannot be cached or sent to a worker: {error}. "
            "Make that object inside the function, or use --no-cache with --jobs 1."
        ) from error
    return stream.getvalue()


def fingerprint(value: object) -> str:
    """Changes with the value, with a user's code in it, and with all that this code refers to."""
    return hashlib.sha256(_pickled(value, _Describer)).hexdigest()


def run_tasks(
    tasks: Sequence[CellBatch], data: Data, memory: float, options: RunOptions, slow: bool
) -> _Finished:
    """Each task's position and results, as it ends. One task takes `memory` bytes at most."""
    jobs = options.jobs
    if options.cluster:
        packed = list(map(_pickled, tasks))
        with connect(options.cluster) as cluster:
            yield from cluster.as_finished(packed, data, memory)
        return
    allowed = affordable_jobs(jobs or _automatic_jobs(len(tasks), memory, slow), memory)
    if jobs and allowed < jobs:
        options.warn(
            f"Running {allowed} at a time, not {jobs}: there are no CPUs or memory for more."
        )
    if (jobs := min(allowed, len(tasks))) == 1:
        yield from enumerate(
            task(data, local_resources(progress=options.progress)) for task in tasks
        )
        return
    with closing(_run_in_processes(list(map(_pickled, tasks)), data, jobs)) as finished:
        for count, result in enumerate(finished):
            yield result
            if count == len(tasks) - jobs:
                options.on_spare_cpu()


def affordable_jobs(jobs: int, memory: float) -> int:
    return max(1, min(jobs, cpu_count(), int(available_memory() // (memory + BYTES_PER_PROCESS))))


def _automatic_jobs(tasks: int, memory: float, slow: bool = False) -> int:
    """Large cells run faster side by side than one after another on all the threads.

    Small ones repay the start of a process only if they are many or slow. Half of the free
    memory is left alone.
    """
    if memory < BYTES_PER_PROCESS and tasks < _MANY_TASKS and not slow:
        return 1
    most = min(tasks, cpu_count(), int(available_memory() / 2 // (memory + BYTES_PER_PROCESS)))

    def duration(jobs: int) -> float:
        return math.ceil(tasks / jobs) / math.pow(cpu_count() // jobs, _THREAD_SCALING)

    return min(range(1, max(most, 1) + 1), key=duration)


def _run_in_processes(tasks: Sequence[bytes], data: Data, jobs: int) -> _Finished:
    from concurrent.futures import BrokenExecutor

    from joblib import Parallel, delayed, parallel_config

    threads = cpu_count() // jobs
    follow = pickle.dumps(functools.partial(_follow_parent, os.getpid()))

    def start() -> None:
        """`follow` imports the libraries, which the collector would search over and over."""
        gc.disable()
        pickle.loads(follow)()
        gc.freeze()
        gc.enable()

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
    if threading.current_thread() is not threading.main_thread():  # Only it may set signals.
        yield
        return
    previous = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)


def _run(index: int, task: bytes, data: Data) -> tuple[int, list[Rows]]:
    return index, pickle.loads(task)(data, local_resources())


def _follow_parent(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end this worker if the parent is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # On Windows it is not inherited.

    def watch() -> None:
        _outlive(parent)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _outlive(pid: int) -> None:
    """`os.getppid` would not do: on Windows it stays the same when the parent has gone."""
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)


def load_from_file(reference: str, default: str) -> Any:
    """What `my_file.py:name` names, or `default` in a bare `my_file.py`. It runs the file."""
    file, _, name = (f"{reference}:" if reference.endswith(".py") else reference).rpartition(":")
    path, name = real_path(Path(file).expanduser()), name or default
    if not path.is_file():
        raise InputError(f"There is no file {file}.")
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # So that it can import the files beside it.
    try:
        names = runpy.run_path(str(path))  # An import could serve what an earlier version compiled.
    except Exception as error:
        steps = [step for step in extract_tb(error.__traceback__) if step.filename == str(path)]
        line = f", line {steps[-1].lineno}" if steps else ""
        raise InputError(f"{file}{line}: {type(error).__name__}: {error}") from error
    if name not in names:
        public = [key for key in names if key[0] != "_" and not isinstance(names[key], ModuleType)]
        raise InputError(f"{file} defines no {name!r}. {did_you_mean(name, public)}")
    return names[name]


def names_a_file(reference: str) -> bool:
    return reference.endswith(".py") or ".py:" in reference
