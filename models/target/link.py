"""The link between a number and a machine's score: the number itself, its root or its logarithm.

Prices and counts often vary by factors, and then a curved scale makes them easier to fit.
"""

import math
from dataclasses import dataclass, replace
from typing import Literal, Self, TypeAlias

import numpy as np
import scipy

from contnet.arrays import Floats
from contnet.stored import stored

ScaleName: TypeAlias = Literal["plain", "root", "log"]

BEND_CHANCE = 0.3
"""A bend tells most below this share of the probability that equally likely classes would have."""


def bend_terms(logits: Floats) -> Floats:
    """Two terms (…, k, 2) that rise with a class's probability p: ln p, and one that levels off.

    A kernel machine's scores are nearer to probabilities than to their logarithms. So a softmax
    alone leaves too much to hopeless classes, and is too sure of the best among the likely ones.
    """
    logs = scipy.special.log_softmax(logits, axis=-1)
    level = -np.logaddexp(0, math.log(BEND_CHANCE / logits.shape[-1]) - logs)
    return np.stack([logs, level], axis=-1)


def leads(logits: Floats) -> Floats:
    """How far the likeliest class is ahead of the next, and 0 for every other class (…, k).

    The best of many noisy scores is partly the best by luck, so not all of its lead is real.
    """
    return np.asarray(np.maximum(logits - np.sort(logits, axis=-1)[..., -2:-1], 0))


@stored("link")
@dataclass(frozen=True)
class Link:
    """The score of a target y is y, √y or ln(y + `shift`).

    A score leads back to about the median of y, and `gain` times that is the mean. No target that
    comes back lies below `floor`. Classes have the plain link, which changes nothing, unless
    it has a `bend`: their logits are then `gain` and `bend` times their two `bend_terms`, less
    the share `luck` of the likeliest class's lead.
    """

    name: ScaleName = "plain"
    shift: float = 0.0
    gain: float = 1.0
    floor: float = -math.inf
    bend: float = 0.0
    luck: float = 0.0

    @classmethod
    def of(cls, name: ScaleName, targets: Floats, floor: float) -> Self:
        """If some targets are 0, the logarithm is shifted by a small one of the others."""
        has_zeros = name == "log" and not targets.all()
        return cls(
            name, float(np.quantile(targets[targets > 0], 0.1)) if has_zeros else 0, 1, floor
        )

    def scores(self, targets: Floats) -> Floats:
        if self.name == "log":
            return np.log(np.maximum(targets + self.shift, 1e-300))
        return np.sqrt(np.maximum(targets, 0)) if self.name == "root" else targets

    def targets(self, scores: Floats) -> Floats:
        if self.name == "log":
            scores = np.exp(np.minimum(scores, 700)) - self.shift
        elif self.name == "root":
            scores = np.maximum(scores, 0) ** 2
        return np.maximum(scores, self.floor)

    def means(self, scores: Floats) -> Floats:
        """What to predict for these scores: numbers, or the logits of classes."""
        if self.bend:
            logits = bend_terms(scores) @ np.array([self.gain, self.bend])
            return np.asarray(logits - self.luck * leads(logits))
        return self.gain * self.targets(scores)

    def centres(self, means: Floats) -> Floats:
        """The scores that gave these predictions."""
        return self.scores(means / self.gain)

    def calibrated(self, scores: Floats, targets: Floats, weights: Floats) -> Self:
        """With the gain that makes the predictions from held-out `scores` right on average."""
        total = float(weights @ self.targets(scores)[:, 0])
        if self.name == "plain" or total <= 0 or not targets.any():
            return self
        return replace(self, gain=float(weights @ targets[:, 0]) / total)
