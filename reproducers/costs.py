"""How long cells will take: a count of their work, over this machine's measured rates."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache

import numpy as np

from contnet.models.computer import cpu_count

LONG_SECONDS = 600.0
_SLOWEST_FLOPS_PER_SECOND = 1e8
_PROBE_SIDE, _PROBE_SECONDS = 700, 0.1
_PRODUCTS_PER_SOLVE = 4
_PASSES_PER_SOLVE = 2


@dataclass(frozen=True)
class Work:
    """Operations in matrix products, matrix entries to evaluate, and learners of unknown cost."""

    flops: float = 0.0
    entries: float = 0.0
    unknown: frozenset[str] = frozenset()


def total(works: Iterable[Work]) -> Work:
    parts = list(works)
    return Work(
        sum(part.flops for part in parts),
        sum(part.entries for part in parts),
        frozenset(name for part in parts for name in part.unknown),
    )


def ridge_work(rows: int, new_rows: int, features: int, columns: int, solves: int) -> Work:
    """One kernel matrix, `solves` factorisations with `columns` targets, and their predictions."""
    entries = rows * (rows / 2 + new_rows)
    solve = rows**3 / 3 + 2 * rows * columns * (_PRODUCTS_PER_SOLVE * rows + new_rows)
    passes = _PASSES_PER_SOLVE * solves * rows**2 / 2
    return Work(2 * features * entries + solves * solve, entries + passes)


def seconds_for(work: Work) -> float:
    flops_per_second, entries_per_second = _rates()
    return work.flops / flops_per_second + work.entries / entries_per_second


def long_run_notice(work: Work) -> str | None:
    """What to tell the user before the work starts, if it is long."""
    if work.flops < LONG_SECONDS * _SLOWEST_FLOPS_PER_SECOND:  # Not worth measuring the rates.
        return None
    if (seconds := seconds_for(work)) <= LONG_SECONDS:
        return None
    minutes = seconds / 60
    duration = f"{minutes:.0f} minutes" if minutes < 120 else f"{minutes / 60:,.0f} hours"
    return (
        f"This run will take about {duration} on this machine. Ctrl-C stops it, and the cache, "
        "if it is on, keeps the finished cells."
    )


def unknown_cost_notice(work: Work) -> str | None:
    names = ", ".join(sorted(work.unknown))
    return f"The time for {names} is not known in advance, and may be long." if names else None


@cache
def _rates() -> tuple[float, float]:
    """Products use every thread already. A kernel's entries are shared out among the CPUs."""
    square = np.random.default_rng(0).random((_PROBE_SIDE, _PROBE_SIDE))
    return (
        2 * _PROBE_SIDE**3 * _calls_per_second(lambda: square @ square[::-1].copy()),
        cpu_count() * square.size * _calls_per_second(lambda: np.exp(-np.sqrt(square + 1))),
    )


def _calls_per_second(action: Callable[[], object]) -> float:
    action()
    calls, started = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - started) < _PROBE_SECONDS or not calls:
        action()
        calls += 1
    return calls / elapsed
