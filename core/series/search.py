"""The search for likely settings of the prior. Each turn draws more around the likely ones so far.

Where the draws crowd is what many series teach each other. A few series would only count their own
evidence again, and follow their first lucky draws, so they need importance sampling.
"""

from typing import NamedTuple

import numpy as np
import scipy

from contnet.arrays import Floats, Indices

_SCATTER, _REDRAWN_SHARE = 0.1, 0.2
"""A further setting moves most sizes a little, and draws this share of them anew."""
_MOST_CENTRES = 128
_KEPT = 0.7
"""A draw keeps this share of its centre's distance from the mean, as in Liu and West (2001)."""
_WIDENING = 1.2
_IMAGINED_SETTINGS = 5
"""The prior counts as so many likely settings, so that a few cannot narrow the search."""


def settings_near(settings: Floats, weights: Floats, count: int) -> Floats:
    """`count` further settings, scattered around those that have the most weight."""
    chosen, random = settings[resampled(weights, count)], np.random.default_rng(len(settings))
    moved = np.clip(chosen + random.normal(0, _SCATTER, chosen.shape), 0, 1)
    return np.where(random.random(moved.shape) < _REDRAWN_SHARE, random.random(moved.shape), moved)


class _Turn(NamedTuple):
    """So many normal `draws` around each of the `centres`, with this `root` of their covariance."""

    centres: Floats
    root: Floats
    draws: int

    def density(self, scores: Floats) -> Floats:
        """How densely its draws lie at these `scores`, over the prior's density."""
        inverse = np.linalg.inv(self.root).T
        gaps = scipy.spatial.distance.cdist(scores @ inverse, self.centres @ inverse, "sqeuclidean")
        ratios = np.exp(((scores**2).sum(axis=1, keepdims=True) - gaps) / 2)
        return np.asarray(self.draws * ratios.sum(axis=1) / self.root.diagonal().prod())


class Sampler:
    """Adaptive multiple importance sampling (Cornuet and others, 2012), from `even` settings on.

    It works on their normal scores, whose prior is the standard normal distribution.
    """

    def __init__(self, even: Floats) -> None:
        self._scores, self._even = scipy.special.ndtri(even), len(even)
        self._densities = np.full(len(even), float(len(even)))
        self._turns: list[_Turn] = []

    @property
    def prior(self) -> Floats:
        """The share of the prior that each setting stands for. It is less where many were drawn."""
        return np.asarray(1 / self._densities / (1 / self._densities).sum())

    def extend(self, weights: Floats, count: int) -> Floats:
        """About `count` further settings, around those that have the most of the `weights`."""
        scores, shares = self._scores, weights / weights.sum(dtype=np.float64)
        trust = 1 / (1 + _IMAGINED_SETTINGS * (shares @ shares))
        spread = trust * np.cov(scores.T, aweights=shares, ddof=0)
        spread += (1 - trust) * np.eye(len(spread))
        centres = scores[resampled(shares, min(count, _MOST_CENTRES))]
        centres = _KEPT * centres + (1 - _KEPT) * trust * (shares @ scores)
        root = np.linalg.cholesky(_WIDENING * (1 - _KEPT**2) * spread)
        self._turns.append(turn := _Turn(centres, root, count // len(centres)))

        more = np.repeat(centres, turn.draws, axis=0)
        more += np.random.default_rng(len(scores)).normal(size=more.shape) @ root.T
        own = self._even + sum(each.density(more) for each in self._turns)
        self._densities = np.r_[self._densities + turn.density(scores), own]
        self._scores = np.r_[scores, more]
        return np.asarray(scipy.special.ndtr(more))


def resampled(weights: Floats, count: int) -> Indices:
    """`count` places, among which each comes about as often as its share of the `weights` says."""
    totals = np.cumsum(weights, dtype=np.float64)
    return np.asarray(totals.searchsorted(totals[-1] * (np.arange(count) + 0.5) / count))
