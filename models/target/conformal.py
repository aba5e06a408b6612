"""The split conformal rule: how far a new error can reach, from the sizes of held-out ones."""

import math

import numpy as np

from contnet.arrays import Floats
from contnet.errors import InputError
from contnet.models.validation import is_finite_number

_ENOUGH_ROWS = 100


def caution(rows: int) -> float:
    """How much of a margin a claim needs: 1 with no `rows`, and 0 once they are enough."""
    return max(1 - rows / _ENOUGH_ROWS, 0)


def check_level(level: float) -> None:
    if not (is_finite_number(level) and 0 < level < 1):
        raise InputError(f"The level must lie between 0 and 1, such as 0.9, not {level}.")


def require_rows(rows: int, level: float, what: str) -> None:
    """Refuse a level that is too high for so few held-out `rows`."""
    check_level(level)
    if level * (rows + 1) - 1e-9 > rows:
        needed = max(2, math.ceil(level / (1 - level) - 1e-9))
        raise InputError(
            f"A {100 * level:g}% {what} needs at least {needed} held-out rows, "
            f"and this model has {rows}. Ask for a lower level."
        )


def conformal_radius(residuals: Floats, weights: Floats, level: float) -> Floats:
    """For each output, the ⌈level·(n + 1)⌉-th smallest size among residuals (n, k)."""
    require_rows(0 if np.isnan(residuals).any() else len(residuals), level, "interval")
    counts = weights / weights.mean()
    rank = level * (counts.sum() + 1) - 1e-9
    radii = []
    for sizes in np.abs(residuals).T:
        order = np.argsort(sizes)
        position = np.searchsorted(np.cumsum(counts[order]), rank)
        radii.append(sizes[order[min(int(position), len(order) - 1)]])
    return np.array(radii)
