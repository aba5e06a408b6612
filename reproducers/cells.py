"""A cell is a piece of an experiment's work. Here cells are run, and cached once finished."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, TypeVar

from contnet.data.published import load_letters, load_usps
from contnet.errors import InputError
from contnet.models.checksums import code_checksum, data_checksum
from contnet.models.computer import local_resources
from contnet.reproducers import costs
from contnet.reproducers.cache import CellCache, checksum
from contnet.reproducers.store import versions
from contnet.reproducers.workers import (
    CellBatch,
    Data,
    Rows,
    RunOptions,
    fingerprint,
    run_tasks,
)
from contnet.resources import Resources

Cell = TypeVar("Cell")


class _PlannedError(Exception):
    """Ends a rehearsal, once the work is counted and before any is done."""


@dataclass
class Context:
    """What an experiment's `compute` is handed: the paper's data, and a way to run cached cells.

    >>> def square(cell, data, resources):
    ...     return [{"square": cell**2}]
    >>> Context().run_cells("Squaring", square, [2, 3])
    [{'square': 4}, {'square': 9}]
    """

    options: RunOptions = field(default_factory=RunOptions)
    checksums: dict[str, str] = field(default_factory=dict)
    omissions: list[str] = field(default_factory=list)
    cells_computed: int = 0
    cells_cached: int = 0
    _loaded: dict[str, Data] = field(default_factory=dict, repr=False)
    _plan: list[costs.Work] | None = field(default=None, repr=False)
    _announced: bool = field(default=False, repr=False)
    _label: str = field(default="", repr=False)

    def letters(self) -> Data:
        """LETTERS, as `rows` and `targets`."""
        rows, labels = load_letters()
        return self.use("letters", {"rows": rows, "targets": labels})

    def usps(self) -> Data:
        """Raw USPS, as `rows` and `targets`. Raises `DataUnavailableError` without it."""
        if "usps" not in self._loaded:  # A sweep asks many times.
            options = self.options
            rows, labels = load_usps(
                options.data_dir, offline=options.offline, progress=options.progress
            )
            self._loaded["usps"] = {"rows": rows, "targets": labels}
        return self.use("usps", {key: array.copy() for key, array in self._loaded["usps"].items()})

    def use(self, name: str, data: Data) -> Data:
        """Record a data set's checksum for `run.json`."""
        self.checksums[name] = data_checksum(data)
        return data

    def omit(self, what_and_why: str) -> None:
        """Say that a part was left out for want of data. The user is told, and `check` fails."""
        self.omissions.append(what_and_why)

    @contextmanager
    def announcing(self, computations: Iterable[Callable[["Context"], object]]) -> Iterator[None]:
        """Give one estimate for what runs in here. Each part is rehearsed up to its first cells."""
        plan: list[costs.Work] = []
        for compute in computations:
            with suppress(_PlannedError):
                compute(replace(self, omissions=[], _plan=plan))
        self._announce(costs.total(plan))
        self._announced = True
        yield
        self._announced = False

    @contextmanager
    def labelled(self, label: str) -> Iterator[None]:
        """In here, the progress bar also shows `label`."""
        self._label = f", {label}"
        yield
        self._label = ""

    def _announce(self, work: costs.Work) -> None:
        if self._plan is not None:
            self._plan.append(work)
            raise _PlannedError
        if notice := costs.long_run_notice(work):
            self.options.warn(notice)
        if notice := costs.unknown_cost_notice(work):
            self.options.note(notice)

    def run_cells(
        self,
        stage: str,
        function: Callable[[Cell, Data, Resources], Rows],
        cells: Iterable[Cell],
        data: Data | None = None,
        memory: float = 0,
        *,
        slow: bool = False,
    ) -> Rows:
        """The rows of all the cells, in order: from the cache, this machine or the cluster.

        A cell is any value that says what to compute, and a row is a dict of numbers and text.
        A cell with a row whose `trusted` is false is never cached. `stage` labels the progress
        bar, and `memory` is the most that a cell takes, in bytes. `slow` says that the cells take
        seconds each, so that even a few are worth running side by side.
        """
        batches = [[cell] for cell in cells]
        return self.run_batches(
            stage, partial(_each, function), batches, data or {}, memory, slow=slow
        )

    def run_batches(
        self,
        stage: str,
        function: Callable[[Sequence[Cell], Data, Resources], Sequence[Rows]],
        batches: Sequence[Sequence[Cell]],
        data: Data,
        memory: float,
        work: Callable[[Sequence[Cell], Data], costs.Work] = lambda *_: costs.Work(),
        *,
        slow: bool = False,
    ) -> Rows:
        """As `run_cells`, for cells that share work. `function` gets a batch's uncached cells.

        So does `work`, which counts what they cost, so that a long run says so before it starts.
        """
        options, cache, stage = self.options, self._cache, stage + self._label
        shared = cache and [fingerprint(function), data_checksum(data), code_checksum(), versions()]

        def key_of(cell: Cell) -> str:
            """It changes with anything that could change the cell's numbers."""
            return checksum([shared, fingerprint(cell)]) if cache else str(id(cell))

        keyed = [{key_of(cell): cell for cell in batch} for batch in batches]
        keys = [key for batch in keyed for key in batch]
        results = {key: cache.get(key) if cache else None for key in keys}
        wanted = [{key: batch[key] for key in batch if results[key] is None} for batch in keyed]
        wanted = [batch for batch in wanted if batch]
        if wanted and not options.cluster:
            local_resources().require(memory, "One cell", "Use fewer rows or runs, or more memory.")
        if not self._announced:
            self._announce(costs.total(work(list(batch.values()), data) for batch in wanted))
        total, done = sum(map(len, wanted)), 0
        self.cells_computed += total
        self.cells_cached += len(keys) - total
        if wanted:
            options.progress(stage, done, total)
            tasks = [CellBatch(function, list(batch.values())) for batch in wanted]
            with closing(run_tasks(tasks, data, memory, options, slow)) as finished:
                for index, rows_of_cells in finished:
                    for key, rows in zip(wanted[index], rows_of_cells, strict=True):
                        results[key] = rows
                        if cache:
                            cache.put(key, rows)
                    done += len(rows_of_cells)
                    options.progress(stage, done, total)
        return [row for key in keys for row in results[key] or ()]

    @cached_property
    def _cache(self) -> CellCache | None:
        return CellCache(self.options.warn) if self.options.cache else None


def _each(function: Callable[..., Rows], cells: Sequence[Any], *shared: Any) -> list[Rows]:
    results = [function(cell, *shared) for cell in cells]
    if not all(isinstance(r, list) and all(isinstance(row, dict) for row in r) for r in results):
        raise InputError("A cell's function must return a list of dicts, one for each row.")
    return results
