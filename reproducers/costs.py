"""How long cells will take: a count of their work, over this machine's measured rates."""

import timeit
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache

import numpy as np

from contnet.models.computer import cpu_count, local_resources

LONG_SECONDS = 600.0
_SLOWEST_FLOPS_PER_SECOND = 1e8
_PROBE_SIDE, _PROBES = 250, 40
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
    """Operations and entries a second, on all the CPUs."""
    square, out = np.random.default_rng(0).random((2, _PROBE_SIDE, _PROBE_SIDE))
    # On a busy machine BLAS's threads wait for one another, and a short probe reads far too slow.
    with local_resources().serial_blas():
        product = _least_seconds(lambda: np.matmul(square, square, out))
    entries = _least_seconds(lambda: np.exp(np.sqrt(square, out), out))
    return cpu_count() * 2 * _PROBE_SIDE**3 / product, cpu_count() * square.size / entries


def _least_seconds(action: Callable[[], object]) -> float:
    """The best of many short calls, since a passing load says little about the whole run."""
    return min(timeit.repeat(action, number=1, repeat=_PROBES))
