"""Probabilities and intervals from leave-one-out predictions."""

import math

import numpy as np
from scipy.optimize import brentq
from scipy.special import softmax

from contnet.arrays import Floats, Indices
from contnet.errors import InputError

_SHARPNESS_RANGE = (1e-3, 1e3)


def fit_sharpness(scores: Floats, labels: Indices, weights: Floats) -> float:
    """The c for which softmax(c·scores) fits the labels best, for held-out scores (n, classes).

    One factor for all classes keeps the likeliest class the predicted one. As in Platt's method,
    the labels are softened by one imagined mistake, so that c stays finite with no real ones.
    """
    doubt = 1 / (weights.sum() + 2)
    own = scores[np.arange(len(labels)), labels]
    others = (scores.sum(axis=1) - own) / (scores.shape[1] - 1)
    observed = (1 - doubt) * own + doubt * others

    def slope(sharpness: float) -> float:
        expected = (softmax(sharpness * scores, axis=1) * scores).sum(axis=1)
        return float(weights @ (expected - observed))

    low, high = _SHARPNESS_RANGE
    if slope(low) >= 0 or slope(high) <= 0:
        return low if slope(low) >= 0 else high
    return float(brentq(slope, low, high))


def conformal_radius(residuals: Floats, weights: Floats, level: float) -> Floats:
    """For each output, the ⌈level·(n + 1)⌉-th smallest size among residuals (n, k)."""
    if not 0 < level < 1:
        raise InputError(f"An interval's level must lie between 0 and 1, such as 0.9, not {level}.")
    counts = weights / weights.mean()
    rank = level * (counts.sum() + 1) - 1e-9
    if rank > counts.sum() or np.isnan(residuals).any():
        needed = max(2, math.ceil(level / (1 - level) - 1e-9))
        raise InputError(
            f"A {100 * level:g}% interval needs at least {needed} training rows, "
            f"and this model has {counts.sum():.0f}. Ask for a lower level."
        )
    radii = []
    for sizes in np.abs(residuals).T:
        order = np.argsort(sizes)
        position = np.searchsorted(np.cumsum(counts[order]), rank)
        radii.append(sizes[order[min(int(position), len(order) - 1)]])
    return np.array(radii)
