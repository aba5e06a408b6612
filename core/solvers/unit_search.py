"""The search for the next unit of a convex network: the sign unit that best fits the residuals.

A unit s(x) = sign(v·x + b) has the gain ‖Σᵢ s(xᵢ)·rᵢ‖ on the residuals rᵢ. For a given direction v,
one sort finds the best b. So the search is for directions.
"""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from contnet.arrays import Floats, blocks

EXACT_ROWS = 500
"""The most rows in the plane for which every split is tried. More would take minutes."""

_CANDIDATES = 48
_SHARPNESS = np.geomspace(1.5, 12, 20)  # Of the tanh that stands in for the sign, step by step.
_STEP = 0.4
_SAME_PLACE = 1e-11  # No cut passes between two places, or angles, that are closer than this.
_FIRST_ANGLE = 1.0  # No line of a grid is perpendicular to it.


class UnitSearch:
    """Proposes units (p, d + 1), the bias last, for standardised `rows` (n, d)."""

    def __init__(self, rows: Floats, rng: np.random.Generator) -> None:
        self.rows, self._rng = rows, rng
        count, dimension = rows.shape
        self.is_exact = dimension == 1 or (dimension == 2 and count <= EXACT_ROWS)
        """Whether the best of all units is among those that `thorough` gives."""

    def quick(self, residuals: Floats, units: Floats) -> Floats:
        """Good units for the `residuals` (n, k), found from new starts and from the `units`."""
        if not residuals.any():
            return units[:0]
        if self.rows.shape[1] == 1:
            return self.thorough(residuals)
        chosen = self._rng.permutation(len(units))[: _CANDIDATES // 3]
        starts = np.vstack([units[chosen], self._starts(residuals, _CANDIDATES - len(chosen))])
        return self._best_cuts(self._climb(starts, residuals), residuals)

    def thorough(self, residuals: Floats) -> Floats:
        """Units that include the best of all. Only if `is_exact`."""
        if self.rows.shape[1] == 1:
            cuts, gains = self._cuts(np.ones(1), residuals)
            peaks = np.flatnonzero((gains >= np.roll(gains, 1)) & (gains >= np.roll(gains, -1)))
            best = peaks[np.argsort(-gains[peaks], kind="stable")[:_CANDIDATES]]
            return np.column_stack([np.ones(len(best)), -cuts[best]])
        return self._best_cuts(self._turning_lines(residuals), residuals)

    def _cuts(self, direction: Floats, residuals: Floats) -> tuple[Floats, Floats]:
        """Every threshold halfway between two rows along `direction`, and its squared gain / 4."""
        along = self.rows @ direction
        order = np.argsort(along)
        along, below = along[order], np.cumsum(residuals[order[:-1]], axis=0)
        gains = np.einsum("ik,ik->i", below, below)  # The residuals sum to 0.
        return (along[1:] + along[:-1]) / 2, gains * (np.diff(along) > _SAME_PLACE)

    def _best_cuts(self, directions: Floats, residuals: Floats) -> Floats:
        found = (self._cuts(direction, residuals) for direction in directions)
        return np.column_stack([directions, [-cuts[gains.argmax()] for cuts, gains in found]])

    def _starts(self, residuals: Floats, count: int) -> Floats:
        """Hyperplanes halfway between a row that is badly fitted and some other row."""
        squares = (residuals**2).sum(axis=1)
        first = self.rows[self._rng.choice(len(squares), count, p=squares / squares.sum())]
        second = self.rows[self._rng.integers(len(squares), size=count)]
        directions = first - second + 1e-6 * self._rng.standard_normal(first.shape)
        return np.column_stack([directions, -(directions * (first + second)).sum(axis=1) / 2])

    @cached_property
    def _extended(self) -> NDArray[np.float32]:
        return np.column_stack([self.rows, np.ones(len(self.rows))]).astype(np.float32)

    def _climb(self, units: Floats, residuals: Floats) -> Floats:
        """Directions (p, d), by gradient ascent on the gain of ever sharper tanh units."""
        rows, vectors = self._extended, units.T.astype(np.float32)
        scaled = (residuals / np.abs(residuals).max()).astype(np.float32)
        velocity = np.zeros_like(vectors)
        for sharpness in _SHARPNESS.tolist():
            vectors /= np.linalg.norm(vectors[:-1], axis=0)
            soft = np.tanh(rows @ (sharpness * vectors))
            gradient = rows.T @ ((scaled @ (scaled.T @ soft)) * (1 - soft * soft))
            gradient -= vectors * ((gradient * vectors).sum(axis=0) / (vectors**2).sum(axis=0))
            velocity = velocity / 2 + gradient / (np.linalg.norm(gradient, axis=0) + 1e-20)
            vectors += _STEP / sharpness * velocity
        return np.asarray(vectors[:-1].T, np.float64)

    def _turns(self, pivots: Any) -> tuple[Floats, NDArray[Any], NDArray[Any]]:
        """For a line that makes half a turn about each pivot: when it meets the rows, which row
        it meets each time, and that row's side before, which is 0 for the pivot and its copies."""
        across, up = np.moveaxis(self.rows - self.rows[pivots, None], 2, 0)
        angles = (np.arctan2(up, across) + np.pi / 2 - _FIRST_ANGLE) % np.pi
        sides = np.sign(across * np.cos(_FIRST_ANGLE) + up * np.sin(_FIRST_ANGLE))
        order = np.argsort(angles, axis=1)
        return np.take_along_axis(angles, order, 1), order, np.take_along_axis(sides, order, 1)

    @cached_property
    def _all_turns(self) -> list[tuple[NDArray[Any], NDArray[Any], NDArray[Any]]]:
        """The same in blocks, with whether the line can stop after each row for the angles."""
        return [
            (np.diff(angles, append=np.pi) > _SAME_PLACE, order.astype("i2"), sides.astype("i1"))
            for angles, order, sides in map(self._turns, blocks(len(self.rows), 32))
        ]

    def _turning_lines(self, residuals: Floats) -> Floats:
        """The directions (p, 2) of the best splits of the plane.

        A line that splits the rows can be moved until it touches one row of its positive side.
        So turning a line about each row meets every split, and one row changes side at a time.
        """
        gains, stops = [], []
        for can_stop, order, sides in self._all_turns:
            met = residuals[order]
            changes = met * sides[:, :, None]
            at_first = np.einsum("pik,pi->pk", met, np.where(sides < 0, -1.0, 1.0))
            sums = at_first[:, None] - 2 * np.cumsum(changes, axis=1)
            squares = np.einsum("pik,pik->pi", sums, sums) * can_stop
            gains.append(squares.max(axis=1))
            stops.append(squares.argmax(axis=1))
        pivots = np.argsort(-np.concatenate(gains), kind="stable")[:_CANDIDATES]
        angles = np.pad(self._turns(pivots)[0], ((0, 0), (0, 1)), constant_values=np.pi)
        around = np.concatenate(stops)[pivots, None] + [0, 1]
        best = _FIRST_ANGLE + np.take_along_axis(angles, around, 1).mean(axis=1)
        return np.column_stack([np.cos(best), np.sin(best)])
