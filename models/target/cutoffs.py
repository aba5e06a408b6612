"""The probabilities from which to name a class: in a set of labels, or at the least cost.

Both are tabulated from the held-out rows, so that no row is needed to look one up.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from contnet.arrays import Floats, Indices
from contnet.models.target.held_out import HeldOut
from contnet.stored import stored

LEVELS = 1 / (1 + np.exp(-np.linspace(-10, 10, 401)))
"""These levels are tabulated."""


@stored("cutoffs")
@dataclass(frozen=True)
class Cutoffs:
    """What so many held-out `rows` showed of a model of classes.

    `for_sets` has, at each level, the probability that a class needs to be in a set of labels.
    For two classes, `for_costs` has the second's threshold that costs least, at each share that a
    false alarm may have in the two costs. For true probabilities, it would be that share.
    """

    rows: int
    for_sets: Floats
    for_costs: Floats

    @classmethod
    def of(cls, held_out: HeldOut) -> Self | None:
        """A model of a number has none, and nor has one that kept no held-out predictions."""
        probabilities = held_out.predictions[held_out.judged]
        if not len(probabilities) or probabilities.shape[1] < 2:
            return None
        labels, weights = held_out.targets[held_out.judged], held_out.weights[held_out.judged]
        return cls.measured(probabilities, labels, weights)

    @classmethod
    def measured(cls, probabilities: Floats, labels: Indices, weights: Floats) -> Self:
        """From some rows' held-out `probabilities` (s, k)."""
        for_costs = np.empty(0)
        if probabilities.shape[1] == 2:
            for_costs = _cheapest(probabilities[:, 1], labels == 1, weights)
        return cls(len(labels), _conformal(probabilities, labels, weights), for_costs)

    def label_sets(self, probabilities: Floats, level: float) -> NDArray[np.bool_]:
        """Which classes (q, k) to name, so that at least about `level` of rows get their own."""
        cutoff = np.r_[self.for_sets, 0][LEVELS.searchsorted(level - 1e-12)]
        return np.asarray(_standing(probabilities) >= cutoff)

    def best_threshold(self, miss_cost: float, false_alarm_cost: float, positive: int) -> float:
        """The probability of the `positive` class from which to predict it, at the least cost."""
        if positive == 0:
            return 1 - self.best_threshold(false_alarm_cost, miss_cost, 1)
        ideal = false_alarm_cost / (false_alarm_cost + miss_cost)
        return float(np.interp(ideal, np.r_[0, LEVELS, 1], np.r_[0, self.for_costs, 1]))


def _standing(probabilities: Floats) -> Floats:
    """The probabilities, but 1 for the likeliest class, so that no set is empty."""
    return np.where(probabilities == probabilities.max(axis=1, keepdims=True), 1, probabilities)


def _conformal(probabilities: Floats, labels: Indices, weights: Floats) -> Floats:
    """At each level, the cutoff of split conformal sets, rounded down by under 1%."""
    own = _standing(probabilities)[np.arange(len(labels)), labels]
    order = np.argsort(-own)
    counts = np.cumsum(weights[order] / weights.mean())
    places = counts.searchsorted(np.minimum(LEVELS * (len(own) + 1), len(own)) - 1e-6)
    logs = np.log(np.maximum(own[order[places]], 1e-300))
    return np.asarray(np.exp(np.floor(200 * logs) / 200))


def _cheapest(chances: Floats, is_second: NDArray[np.bool_], weights: Floats) -> Floats:
    """At each level, the threshold that costs least if that is a false alarm's share of costs."""
    chances, place = np.unique(chances, return_inverse=True)
    # The weight of all the rows, and of the misses, once the threshold has risen above each chance.
    passed, missed = (
        np.r_[0, np.cumsum(np.bincount(place, each))] for each in (weights, weights * is_second)
    )
    lows, highs = np.r_[0, chances], np.r_[chances, 1]

    def best(ideal: float) -> float:
        costs = missed - ideal * passed
        least = costs <= costs.min() + 1e-12 * passed[-1]
        # Where the rows cannot tell, as near as they allow to the best for true probabilities.
        low, high = lows[least], highs[least]
        options = np.where((low < ideal) & (ideal <= high), ideal, (low + high) / 2)
        return float(options[np.abs(options - ideal).argmin()])

    return np.array([best(level) for level in LEVELS])
