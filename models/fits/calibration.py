"""Probabilities and intervals, from the scores of rows that were held out."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy

from contnet.arrays import Floats, Indices
from contnet.errors import InputError
from contnet.learned.features import Basis, Shape
from contnet.models.validation import is_finite_number

MOST_NOISE_FEATURES = 1000
NOT_FOR_NOISE = (Shape.PLAIN, Shape.RAMP, Shape.TOPIC, Shape.CODE)


def fit_softmax(
    scores: Floats, labels: Indices, weights: Floats, shares: Floats, count: int
) -> tuple[Floats, Floats]:
    """Slopes a ≥ 0 (j,) and offsets (k,) for which softmax(scores·a + offsets) fits best.

    `scores` (n, k, j) are held out, and rest on `count` independent rows. As in Platt's method, the
    labels are softened by one imagined row, so that a stays finite if there are no mistakes. That
    row has the classes' `shares`, so the offsets give each class its share on average.
    """
    doubt, weights = 1 / (count + 1), weights / weights.sum()
    truth = (1 - doubt) * (labels[:, None] == np.arange(len(shares))) + doubt * shares
    used = np.ones(scores.shape[2], bool)
    while True:
        slopes = np.zeros(len(used))
        slopes[used], offsets = _newton(scores[:, :, used], truth, weights)
        if not (slopes < 0).any():
            return slopes, offsets
        used[slopes.argmin()] = False


def _newton(scores: Floats, truth: Floats, weights: Floats) -> tuple[Floats, Floats]:
    size = scores.shape[2]

    def logs_at(point: Floats) -> Floats:
        return np.asarray(scipy.special.log_softmax(scores @ point[:size] + point[size:], axis=1))

    point = np.r_[np.zeros(size), np.log(np.maximum(weights @ truth, 1e-300))]
    for _ in range(50):
        shares = np.exp(logs := logs_at(point))
        centred = scores - np.einsum("nk,nkj->nj", shares, scores)[:, None]
        mass, slope = weights[:, None] * shares, weights[:, None] * (shares - truth)
        weighted = mass[:, :, None] * centred
        across, both = weighted.sum(axis=0), np.tensordot(weighted, centred, ((0, 1), (0, 1)))
        hessian = np.block(
            [[both, across.T], [across, np.diag(mass.sum(axis=0)) - mass.T @ shares]]
        )
        gradient = np.r_[np.tensordot(slope, scores), slope.sum(axis=0)]
        step = np.linalg.lstsq(hessian, gradient, rcond=1e-12)[0]
        while weights @ (truth * (logs - logs_at(point - step))).sum(axis=1) > 1e-12:
            step /= 2
        point -= step
        if gradient @ step < 1e-16:
            break
    return point[:size], point[size:]


@dataclass(frozen=True)
class Noise:
    """The size to expect of an error. Its log is linear in features of a row and its prediction.

    The last three of `parameters` are the intercept, and the least and the largest log.
    """

    basis: Basis
    parameters: Floats

    @classmethod
    def fit(cls, inputs: Floats, kinds: list[str], residuals: Floats) -> tuple[Self, Floats]:
        """A ridge gamma regression, and the size that it expects of each residual when left out."""
        basis = Basis.of(inputs, kinds)
        basis = basis.only(~np.isin(basis.shapes, NOT_FOR_NOISE))
        if len(basis) > MOST_NOISE_FEATURES:
            basis = basis.only(basis.sources == len(kinds) - 1)
        design = _noise_features(basis, inputs)
        design -= (means := design.mean(axis=0))
        values, axes = np.linalg.eigh(design.T @ design)
        design, unit = design @ axes, float(np.abs(residuals).mean()) or 1e-300
        sizes, squares = np.maximum(np.abs(residuals) / unit, 1e-3), design**2

        def solve(penalty: float) -> tuple[float, Floats, Floats, float]:
            logs, gains = np.zeros(len(sizes)), 1 / (values + penalty)
            for _ in range(10):
                goal = logs + np.minimum(sizes * np.exp(-logs), 6) - 1
                slopes = gains * (goal @ design)
                logs = goal.mean() + design @ slopes
            leverage = np.minimum(squares @ gains + 1 / len(sizes), 0.9)
            logs -= leverage / (1 - leverage) * (goal - logs)
            return float((sizes * np.exp(-logs) + logs).sum()), logs, axes @ slopes, goal.mean()

        _, logs, slopes, mean = min(
            map(solve, 10 ** np.arange(0.5, 7, 0.5)), key=lambda fit: fit[0]
        )
        ends = np.log(unit) + np.array([mean - means @ slopes, *np.quantile(logs, [0.002, 0.998])])
        return cls(basis, np.r_[slopes, ends]), np.exp(np.clip(np.log(unit) + logs, *ends[1:]))

    def __call__(self, inputs: Floats) -> Floats:
        logs = _noise_features(self.basis, inputs) @ self.parameters[:-3] + self.parameters[-3]
        return np.asarray(np.exp(np.clip(logs, *self.parameters[-2:])))


def _noise_features(basis: Basis, inputs: Floats) -> Floats:
    features = basis(inputs)
    return np.hstack([features, features[:, basis.shapes == Shape.RANK] ** 2 / 2])


def check_level(level: float) -> None:
    if not (is_finite_number(level) and 0 < level < 1):
        raise InputError(f"The level must lie between 0 and 1, such as 0.9, not {level}.")


def conformal_radius(
    residuals: Floats, weights: Floats, level: float, what: str = "interval"
) -> Floats:
    """For each output, the ⌈level·(n + 1)⌉-th smallest size among residuals (n, k)."""
    check_level(level)
    counts = weights / weights.mean()
    rank = level * (counts.sum() + 1) - 1e-9
    if rank > counts.sum() or np.isnan(residuals).any():
        needed = max(2, math.ceil(level / (1 - level) - 1e-9))
        raise InputError(
            f"A {100 * level:g}% {what} needs at least {needed} held-out rows, "
            f"and this model was judged on {counts.sum():.0f}. Ask for a lower level."
        )
    radii = []
    for sizes in np.abs(residuals).T:
        order = np.argsort(sizes)
        position = np.searchsorted(np.cumsum(counts[order]), rank)
        radii.append(sizes[order[min(int(position), len(order) - 1)]])
    return np.array(radii)
