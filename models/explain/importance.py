"""Measuring what moves a model's predictions, by changing one column of its training rows."""

from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise

import numpy as np
import scipy
from numpy.typing import NDArray

from contnet.arrays import Floats, Indices
from contnet.models.columns.schema import Schema
from contnet.models.computer import local_resources
from contnet.models.target.model import TargetModel
from contnet.resources import Resources

_FEWEST_ROWS, _MOST_ROWS = 8, 150
_PRODUCTS = 2e10
"""Roughly what one measurement may cost: a larger model is measured on fewer rows."""
_CELLS_AT_ONCE = 2**24
_PAIRS, _FEWEST_PAIRS, _DRAWS_A_PAIR = 4000, 4, 20
_FIRST_SHARE = 0.3
_LEAST_PROBABILITY = 1e-4


def measured_importances(schema: Schema, model: TargetModel) -> Floats:
    """A share for each feature of the model. All are 0 if nothing matters.

    A row is predicted with two values of the column. The importance is the root of the loss that
    one prediction has if the other is right, which foretells what shuffling costs on new rows.
    In half the pairs one value is the row's own, as in a shuffle. In the rest both come from other
    rows, since at a training row the fit may follow the noise, and any change would seem to matter.
    """
    sources, shares = model.preprocessing.sources, np.zeros(len(schema.features))
    masks, random = sources == np.unique(sources)[:, None], np.random.default_rng(0)

    def summed_losses(pairs: Floats) -> tuple[Floats, Indices]:
        counts = np.maximum(pairs, _FEWEST_PAIRS).astype(np.intp)
        weights: list[Floats] = []

        def changed() -> Iterator[Floats]:
            for mask, count in zip(masks, counts, strict=True):
                rows, own = _pairs(model.machine.rows, mask, count, random)
                weights.append(own)
                yield rows

        losses = [_losses(*np.split(made, 2)) for made in predict_each(model, changed())]
        return np.array(list(map(np.dot, weights, losses))), counts

    # A first look at every column decides which of them get the rest of the work.
    first, counts = summed_losses(np.full(len(masks), _FIRST_SHARE * _PAIRS / len(masks)))
    if not first.any():
        return shares
    sizes = (first / counts) ** 0.25
    second, more = summed_losses((1 - _FIRST_SHARE) * _PAIRS * sizes / sizes.sum())
    moves = np.sqrt((first + second) / (counts + more))
    shares[np.unique(sources)] = moves / moves.sum()
    return shares


def _pairs(
    rows: Floats, mask: NDArray[np.bool_], count: int, random: np.random.Generator
) -> tuple[Floats, Floats]:
    """Two versions (2·count, inputs) of some rows that differ in the `mask`, and their weights.

    Cells that lie far apart are drawn more often and weigh less, so a rare value is not missed.
    """
    inputs, drawn = (
        np.flatnonzero(mask),
        random.integers(len(rows), size=(2, _DRAWS_A_PAIR * count)),
    )
    gaps, differs = np.zeros(drawn.shape[1]), np.zeros(drawn.shape[1], bool)
    for at in inputs:  # All the inputs of a text at once would take hundreds of megabytes.
        first, second = rows[drawn, at]
        gaps, differs = np.fmax(gaps, np.abs(first - second)), differs | differing(first, second)
    chances = differs * (1 + gaps / (gaps.mean() or 1)) + 1e-9
    order = np.argsort(chances, kind="stable")
    ends = np.cumsum(chances[order])
    chosen = order[np.searchsorted(ends, (np.arange(count) + 0.5) / count * ends[-1])]
    hosts = np.where(
        random.random(count) < 0.5, drawn[0, chosen], random.permutation(drawn[0])[:count]
    )
    versions = np.tile(rows[hosts], (2, 1))
    versions[:, inputs] = rows[drawn[:, chosen].reshape(-1, 1), inputs]
    return versions, chances.mean() / chances[chosen]


def _losses(first: Floats, second: Floats) -> Floats:
    """For numbers the squared gap, and for probabilities the rise in log loss, either way round."""
    gaps = first - second
    gaps[np.abs(gaps) < 1e-12 * np.abs(first).max()] = 0
    if gaps.shape[1] == 1:
        return np.asarray(gaps[:, 0] ** 2)
    ratios = (first + _LEAST_PROBABILITY) / (second + _LEAST_PROBABILITY)
    return np.asarray((gaps * np.log(ratios)).sum(axis=1))


def differing(first: Floats, second: Floats) -> NDArray[np.bool_]:
    """Which cells differ. Two missing ones do not."""
    return np.asarray((first != second) & ~(np.isnan(first) & np.isnan(second)))


def sample_rows(model: TargetModel, changes: int) -> Floats:
    """As many training rows as can be predicted so many times in a moment."""
    near = min(10 / model.machine.neighbourhoods, 1)  # A query meets only a few neighbourhoods.
    cost = near * len(model.machine.rows) * (model.machine.rows.shape[1] + 30)
    count = int(np.clip(_PRODUCTS / cost / changes, _FEWEST_ROWS, _MOST_ROWS))
    return model.machine.rows[np.random.default_rng(0).permutation(len(model.machine.rows))[:count]]


def predicted(model: TargetModel, queries: Floats, resources: Resources | None = None) -> Floats:
    """Give numbers (q, 1) or probabilities (q, k), by default with what this computer has free."""
    if not len(queries):
        return np.empty((0, len(model.machine.bias)))
    scores = model.scores(queries, resources or local_resources())
    return np.asarray(scipy.special.softmax(scores, axis=1)) if scores.shape[1] > 1 else scores


def predict_each(
    model: TargetModel, groups: Iterable[Floats], resources: Resources | None = None
) -> Iterator[Floats]:
    """What is `predicted` for each group of queries. A call has a fixed cost, so few are made."""

    def together(waiting: list[Floats]) -> list[Floats]:
        made = predicted(model, np.concatenate(waiting), resources)
        return [made[start:end] for start, end in pairwise([0, *accumulate(map(len, waiting))])]

    waiting, cells = [], 0
    for queries in groups:
        waiting.append(queries)
        if (cells := cells + queries.size) > _CELLS_AT_ONCE:
            yield from together(waiting)
            waiting, cells = [], 0
    if waiting:
        yield from together(waiting)
