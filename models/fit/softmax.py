"""Calibrated probabilities: the softmax that makes the best of held-out scores."""

import math

import numpy as np
from scipy.special import log_softmax

from contnet.arrays import Floats, Indices
from contnet.models.target.conformal import caution
from contnet.models.target.link import Link, bend_terms, leads

_DEVIANCE_BY_CHANCE = 4.0
"""A few slopes seldom gain more deviance than this on held-out scores that tell nothing."""
_TINY_TABLES_DEVIANCE = 8.0
"""Up to this much more is put down to chance in a tiny table, whose claims must be cautious."""
_LEAST_GAIN = 0.05
"""The term ln p keeps at least this slope, so that a sure class can still come near to 1."""
_MOST_LUCK = 0.7
"""At most this share of the likeliest class's lead is put down to luck, so it stays ahead."""


def fit_softmax(
    scores: Floats,
    labels: Indices,
    weights: Floats,
    shares: Floats,
    count: int,
    keeps_faint: bool = False,
) -> tuple[Floats, Floats]:
    """Slopes a ≥ 0 (j,) and offsets (k,) for which softmax(scores·a + offsets) fits best.

    `scores` (n, k, j) are held out, and rest on `count` independent rows. As in Platt's method, the
    labels are softened by one imagined row, so that a stays finite if there are no mistakes. That
    row has the classes' `shares`, so the offsets give each class its share on average.
    The slopes are then shrunk by as much as chance could have given them. That may be all of them,
    unless it `keeps_faint` ones, which change no label of a rare class but still rank the rows.
    """
    from scipy.optimize import minimize

    doubt, weights = 1 / (count + 1), weights / weights.sum()
    truth = (1 - doubt) * (labels[:, None] == np.arange(len(shares))) + doubt * shares
    totals, size = np.maximum(weights @ truth, 1e-12), scores.shape[2]
    # In these units the loss curves about alike in every direction, so few steps are needed.
    spreads = np.sqrt(weights @ scores.var(axis=1))
    units = 1 / np.r_[np.where(spreads > 0, spreads, 1), np.sqrt(totals)]

    def loss(point: Floats) -> tuple[float, Floats]:
        slopes, offsets = np.split(point * units, [size])
        logs = log_softmax(scores @ slopes + offsets, axis=1)
        gaps = weights[:, None] * (np.exp(logs) - truth)
        gradient = np.r_[np.tensordot(gaps, scores), gaps.sum(axis=0)]
        return float(-weights @ (truth * logs).sum(axis=1)), gradient * units

    start = np.r_[np.zeros(size), np.log(totals)] / units
    bounds: list[tuple[float, float]] = [(0, np.inf)] * size + [(-np.inf, np.inf)] * len(shares)
    found = minimize(loss, start, jac=True, bounds=bounds, method="L-BFGS-B", tol=1e-10)
    point = found.x
    chance = _by_chance(loss(start)[0] - found.fun, count)
    keeps_faint |= caution(count) > 0  # A few rows could otherwise never show a slope.
    point[:size] *= 1 - (chance / math.hypot(chance, 1) if keeps_faint else min(chance, 1))
    bounds[:size] = [(slope, slope) for slope in point[:size]]
    found = minimize(loss, point, jac=True, bounds=bounds, method="L-BFGS-B", tol=1e-10)
    slopes, offsets = np.split(found.x * units, [size])
    return slopes, offsets


def fit_bend(logits: Floats, labels: Indices, weights: Floats) -> Link:
    """The link under which held-out `logits` (n, k) fit best. It keeps the order of the classes."""
    from scipy.optimize import minimize

    count, classes = logits.shape
    if classes < 3:  # Then the slopes have left nothing to bend.
        return Link()
    terms, weights = bend_terms(logits), weights / weights.sum()
    truth = (count * (labels[:, None] == np.arange(classes)) + 1 / classes) / (count + 1)
    ahead = np.stack([leads(terms[..., 0]), leads(terms[..., 1])], axis=-1)

    def loss(point: Floats) -> tuple[float, Floats]:
        slopes, kept = point[:2], terms - point[2] * ahead
        logs = log_softmax(kept @ slopes, axis=1)
        gaps = weights[:, None] * (np.exp(logs) - truth)
        gradient = np.r_[np.tensordot(gaps, kept), -np.tensordot(gaps, ahead) @ slopes]
        return float(-weights @ (truth * logs).sum(axis=1)), gradient

    straight = np.array([1.0, 0.0, 0.0])
    bounds = [(_LEAST_GAIN, np.inf), (0, np.inf), (0, _MOST_LUCK)]
    found = minimize(loss, straight, jac=True, bounds=bounds)
    # A bend makes the likeliest class less sure, so less evidence is asked of it than of a slope.
    share = 1 - min(_by_chance(loss(straight)[0] - found.fun, count), 1) ** 2
    gain, bend, luck = (straight + share * (found.x - straight)).tolist()
    return Link(gain=gain, bend=bend, luck=luck) if bend else Link()


def trusted_shares(shares: Floats, count: int) -> Floats:
    """The classes' shares to expect in new rows, if `count` rows had these `shares` (k,).

    A class that is commonest among a few rows is so partly by luck. So the shares are drawn towards
    equal ones, by the part of their spread that chance explains, but never so far that they tie.
    """
    classes = len(shares)
    chi_square, by_chance = count * classes**2 * shares.var(), classes - 1
    doubt = by_chance / np.hypot(chi_square**2 / (chi_square + _DEVIANCE_BY_CHANCE), by_chance)
    return np.asarray((1 - doubt) * shares + doubt / classes)


def _by_chance(gained: float, count: int) -> float:
    """What chance would give, over the log loss that some slopes `gained` on `count` rows."""
    usual = _DEVIANCE_BY_CHANCE + _TINY_TABLES_DEVIANCE * caution(count)
    return usual / max(2 * count * gained, 1e-9)
