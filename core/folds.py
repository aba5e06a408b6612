"""The ways to hold rows out: at random within each class, by group, and by time.

Each function gives every row the number of its fold, or −1 if it is never held out.
"""

import numpy as np

from contnet.arrays import Floats, Indices

_LATEST_SHARE = 0.2


def stratified_folds(
    keys: Floats | Indices, count: int, seed: int, most: int | None = None
) -> Indices:
    """Random folds that each get an even share of every range of `keys`, such as classes.

    Only `most` rows, drawn at random, get a fold.
    """
    drawn = np.random.default_rng(seed).permutation(len(keys))[:most]
    folds = np.full(len(keys), -1)
    folds[drawn[np.argsort(keys[drawn], kind="stable")]] = np.arange(len(drawn)) % count
    return folds


def group_folds(groups: Indices, count: int, seed: int) -> Indices:
    """Folds in which every group stays whole, as even in size as that allows."""
    _, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    order = np.random.default_rng(seed).permutation(len(sizes))
    folds, filled = np.empty(len(sizes), np.intp), [0] * count
    for group in order[np.argsort(-sizes[order], kind="stable")]:
        folds[group] = emptiest = filled.index(min(filled))
        filled[emptiest] += sizes[group]
    return folds[groups]


def latest_fold(times: Floats) -> Indices:
    """One fold, of about the latest fifth of the rows. Equal times stay together."""
    start = np.quantile(times, 1 - _LATEST_SHARE, method="higher")
    return np.where(times >= start if start > times.min() else times > start, 0, -1)


def periods(times: Floats) -> Indices:
    """Up to five folds of consecutive times, of which the last is that of `latest_fold`."""
    starts = np.quantile(times, _LATEST_SHARE * np.arange(1, 4), method="higher")
    return np.where(latest_fold(times) == 0, 4, np.searchsorted(starts, times, side="right"))
