"""Sharing a prediction among the columns, by their Shapley values against a background.

Start from a background row, and replace its cells by those of the row to explain, one column at a
time. A column's contribution is how far its step moves the prediction, on average over the orders
of the columns and over the background. Each order ends at the prediction, so the sum is exact.
"""

import math
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import accumulate, pairwise
from typing import TypeAlias

import numpy as np
import scipy
from numpy.typing import NDArray

from contnet.arrays import Floats, Indices
from contnet.models.explain.background import Background
from contnet.models.explain.importance import differing, predict_each
from contnet.models.machines.network import NetworkMachine
from contnet.models.target.model import TargetModel
from contnet.resources import Resources

MOST_EXACT = 6
"""If two rows differ in more columns, one order and its reverse stand for all the orders."""
_Design: TypeAlias = tuple[NDArray[np.bool_], Floats]
"""Sets of columns (sets, d), and each set's weight (d, sets + 2) in each column's contribution.

The last two weights are those of no column and of them all.
"""


def contributions(
    model: TargetModel, background: Background, row: Floats, end: Floats, resources: Resources
) -> Floats:
    """Give the contributions (columns, k) of the features in use to the prediction `end` of `row`.

    They depend on no other row that is being explained.
    """
    _, firsts, owners = np.unique(model.preprocessing.sources, True, True)
    is_moving = np.logical_or.reduceat(differing(background.rows, row), firsts, axis=1)
    random, designs = np.random.default_rng(0), []
    for marks in is_moving:
        order = marks.nonzero()[0]
        is_few = len(order) <= MOST_EXACT
        if not is_few:
            random.shuffle(order)
        designs.append((order, *(_all_sets if is_few else _there_and_back)(len(order))))

    def mixed_rows() -> Iterator[Floats]:
        for other, (order, sets, _) in zip(background.rows, designs, strict=True):
            taken = np.zeros((len(firsts), len(sets)), bool)
            taken[order] = sets.T
            yield np.where(taken[owners].T, row, other)

    if isinstance(machine := model.machine, NetworkMachine):
        mixed = _through_first_layer(model, machine, background, row, designs, mixed_rows())
    else:
        mixed = predict_each(model, mixed_rows(), resources)
    total = np.zeros((len(firsts), len(end)))
    for start, share, (order, _, weights), made in zip(
        background.predictions, background.weights, designs, mixed, strict=True
    ):
        total[order] += share * (weights @ np.concatenate([made, (start, end)]))
    return total


def _through_first_layer(
    model: TargetModel,
    machine: NetworkMachine,
    background: Background,
    row: Floats,
    designs: list[tuple[Indices, NDArray[np.bool_], Floats]],
    mixed_rows: Iterator[Floats],
) -> Iterator[Floats]:
    """Predict the mixed rows without their features, since a first layer adds up the columns."""
    owners = np.unique(model.preprocessing.sources, return_inverse=True)[1]
    if "first_sums" not in (kept := vars(background)):  # These serve every row.
        kept["first_sums"] = machine.first_sums(background.rows, owners)
    starts, changes = kept["first_sums"].sum(axis=1), machine.first_sums(row[None], owners)
    sums = [
        start + sets.astype(np.float32) @ change[order]
        for start, change, (order, sets, _) in zip(
            starts, changes - kept["first_sums"], designs, strict=True
        )
    ]
    made = model.link.means(machine.scores_of_sums(np.concatenate(sums)))
    if model.classes and model.subjects:
        made = model.recalibrated(np.vstack(list(mixed_rows)), made)
    made = scipy.special.softmax(made, axis=1) if model.classes else made
    return (made[start:end] for start, end in pairwise([0, *accumulate(map(len, sums))]))


@cache
def _all_sets(size: int) -> _Design:
    numbers = np.r_[np.arange(1, 2**size - 1), 0, 2**size - 1]
    sets = (numbers[:, None] >> np.arange(size)) % 2 == 1
    chances = np.array([1 / (size * math.comb(size - 1, others)) for others in range(size)])
    others = sets.sum(axis=1, keepdims=True) - sets
    return sets[:-2], (np.where(sets, 1, -1) * chances[others]).T


@lru_cache(32)
def _there_and_back(size: int) -> _Design:
    """The columns in order and in reverse, which is exact if they act only alone and in pairs."""
    firsts = np.tri(size - 1, size, dtype=bool)
    steps = np.diff(np.eye(size + 1), axis=0) / 2
    ends = steps[:, [0, -1]] - steps[:, [-1, 0]]
    return np.vstack([firsts, ~firsts]), np.hstack([steps[:, 1:-1], -steps[:, 1:-1], ends])
