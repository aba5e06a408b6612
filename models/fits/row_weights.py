"""The weight of each training row in a prediction.

A kernel machine with the squared loss predicts Σᵢ wᵢ(x)·yᵢ, and its weights add up to 1. They fall
off quickly with distance, so they are found from an exact fit to the rows that are nearest to x.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from contnet.arrays import Floats, Indices, blocks
from contnet.learned.local import LocalFit
from contnet.learned.patch import LEAST_PENALTY
from contnet.models.fits.fixed import FixedFit
from contnet.models.fits.learned import LearnedFit
from contnet.models.fits.protocol import Fit

NEAREST = 300
_ROWS_AT_ONCE = 2048


@dataclass(frozen=True)
class _Machine:
    """One solve, and its `share` in the prediction. The `kernel` takes two sets of `points`."""

    share: float
    points: Callable[[Floats], Floats]
    kernel: Callable[[Floats, Floats], Floats]
    lam: float
    least_penalty: float = 0.0


def heaviest_lines(
    fit: Fit, lines: Indices, weights: Floats, queries: Floats, count: int
) -> list[tuple[Indices, Floats]]:
    """As `heaviest_rows`, with each row given by its line. Regions know their own rows' lines."""
    if not (isinstance(fit, LearnedFit) and fit.regions):
        return [(lines[rows], own) for rows, own in heaviest_rows(fit, weights, queries, count)]
    found: dict[int, tuple[Indices, Floats]] = {}
    for index, asked in fit.regions.with_rows_in(queries):
        region = fit.regions[index]
        alone = replace(fit, rows=region.rows, regions=None)
        each = heaviest_lines(alone, region.lines, region.weights, queries[asked], count)
        found |= dict(zip(asked.tolist(), each, strict=True))
    return [found[at] for at in range(len(queries))]


def heaviest_rows(
    fit: Fit, weights: Floats, queries: Floats, count: int
) -> Iterator[tuple[Indices, Floats]]:
    """For each query, the `count` rows of the fit that weigh most in it, and their weights.

    `weights` (distinct rows,) are those that the rows were given in training.
    """
    if isinstance(fit, FixedFit):
        machines = [_Machine(1.0, np.asarray, fit.kernel, fit.lam)]
    else:
        assert isinstance(fit, LearnedFit)
        machines, weights = _machines(fit), weights / weights.mean()
    nearest = [_nearest(machine, fit.rows, queries) for machine in machines]
    for at, query in enumerate(queries):
        totals = np.zeros(len(fit.rows))
        for machine, rows in zip(machines, (own[at] for own in nearest), strict=True):
            totals[rows] += machine.share * _solved(machine, fit.rows[rows], weights[rows], query)
        some = np.flatnonzero(totals)
        heaviest = some[np.argsort(-totals[some], kind="stable")[:count]]
        yield heaviest, totals[heaviest]


def _machines(fit: LearnedFit) -> list[_Machine]:
    def machine(part: LocalFit, share: float) -> _Machine:
        def kernel(first: Floats, second: Floats) -> Floats:
            return -part.mixture.layout.gaps_to(second)(first)

        return _Machine(share, part.mixture, kernel, part.lam, LEAST_PENALTY)

    has_fixed = fit.learned_share < 1  # Then it is the last part.
    learned = fit.parts[:-1] if has_fixed else fit.parts
    machines = [machine(part, fit.learned_share / len(learned)) for part in learned]
    return machines + [machine(part, 1 - fit.learned_share) for part in fit.parts[len(learned) :]]


def _nearest(machine: _Machine, rows: Floats, queries: Floats) -> Indices:
    """(queries, up to `NEAREST`), by the distance between their points."""
    points = machine.points(queries)
    best, squares = np.empty((len(points), 0), np.intp), np.empty((len(points), 0))
    for part in blocks(len(rows), _ROWS_AT_ONCE):
        own = machine.points(rows[part])
        squares = np.hstack([squares, (own**2).sum(axis=1) - 2 * points @ own.T])
        best = np.hstack([best, np.tile(np.arange(len(own)) + part.start, (len(points), 1))])
        kept = np.argpartition(squares, min(NEAREST, squares.shape[1]) - 1)[:, :NEAREST]
        best, squares = np.take_along_axis(best, kept, 1), np.take_along_axis(squares, kept, 1)
    return best


def _solved(machine: _Machine, rows: Floats, weights: Floats, query: Floats) -> Floats:
    """The weights w, for which (K + λW⁻¹)w + μ = k(query) and Σw = 1."""
    points = machine.points(np.vstack([rows, query]))
    system = machine.kernel(points, points)
    goal, size = np.r_[system[-1, :-1], 1], np.abs(system[:-1, :-1]).mean()
    penalty = machine.lam / weights + (machine.least_penalty + 1e-12) * size
    system[np.diag_indices(len(rows))] += penalty
    system[-1], system[:, -1], system[-1, -1] = 1, 1, 0
    return np.asarray(np.linalg.solve(system, goal)[:-1])
