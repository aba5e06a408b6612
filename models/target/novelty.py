"""How much less a prediction can be trusted at a row that is unlike the training rows.

Held-out rows share their categories and their span of dates with the other training rows, so their
errors say nothing of a new category or a later date. The fitted function does. It is asked how far
it moves when a category is hidden, and how far it moves along a column.

Distances in a learned prior's embedding would not do. That prior gives an average category no
weight, so a new one lies right beside it.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from contnet.arrays import Floats, Indices
from contnet.learning.features import FARTHEST
from contnet.models.columns.column import Column
from contnet.models.columns.kinds.category import UNSEEN
from contnet.models.columns.preprocessing import NUMERIC, Preprocessing

_TRIED_ROWS = 400
"""A cell is hidden in so many training rows."""
_STEPS = 16
"""A column is crossed in so many steps, in each of so many rows."""


@dataclass(frozen=True)
class Novelty:
    """It measures the function `scores` among the training `rows`, which came `counts` times.

    The `preprocessing` made the rows from these `features`. It watches the categories, and those
    features that are `numbers`. Each is measured when a new row first calls for it.
    """

    scores: Callable[[Floats], Floats]
    rows: Floats
    counts: Indices
    preprocessing: Preprocessing
    features: Sequence[Column]
    numbers: Collection[int]

    def doubts(self, inputs: Floats, may_be_far: NDArray[np.bool_]) -> Floats:
        """The standard deviation (n, 1) that each row's unfamiliar cells add to its error.

        Only the rows that `may_be_far` (n,) are taken to mean a number beyond its training range.
        """
        of_categories, of_distance = np.zeros((2, len(inputs)))
        for category in self._categories:
            if (is_new := category.codes(inputs) == UNSEEN).any():
                of_categories += is_new * category.loss
        for number in self._numbers:
            cells, values = inputs[:, number.at], number.values
            for side, beyond in enumerate((values[0] - cells, cells - values[-1])):
                if (is_far := may_be_far & (beyond > 0)).any():
                    # Columns that leave their ranges together, as two dates do, err together too.
                    of_distance[is_far] += number.drift(side, beyond[is_far])
        return np.asarray(np.maximum(np.sqrt(of_categories), of_distance)[:, None])

    @cached_property
    def _categories(self) -> list["_Category"]:
        steps, found = self.preprocessing, []
        encoders = dict(steps.encoders)
        for source, start in zip(*np.unique(steps.sources, return_index=True), strict=True):
            at, encoder = np.flatnonzero(steps.sources == source), encoders.get(start)
            if steps.levels[start] != NUMERIC:
                # An empty cell is all zeros too, so training may have had many such.
                if (self.rows[:, at].max(axis=1) > 0.5).all():
                    found.append(_Category(self, at, np.zeros(len(at)), one_hot=True))
            elif self.features[source].categories:
                unseen = np.array([UNSEEN])
                found.append(_Category(self, at, encoder(unseen, {}) if encoder else unseen))
            elif encoder and encoder.kinds[0] == "category":  # A new text keeps its words.
                found.append(_Category(self, at[:1], np.array([UNSEEN])))
        return found

    @cached_property
    def _numbers(self) -> list["_Number"]:
        steps = self.preprocessing
        watched = [at for at in self.numbers if self.features[at].is_ordered]
        inputs = np.flatnonzero(np.isin(steps.sources, watched) & (steps.levels == NUMERIC))
        return [each for at in inputs if len((each := _Number(self, int(at))).values) > 1]

    def drawn(self, count: int) -> Indices:
        """So many of the rows, evenly spread over them all in a random order."""
        order = np.random.default_rng(0).permutation(len(self.rows))
        ends = np.cumsum(self.counts[order])
        return np.asarray(order[ends.searchsorted((np.arange(count) + 0.5) / count * ends[-1])])


@dataclass
class _Category:
    """A category, whose inputs `at` are `one_hot` or start with its code. A new one is `unseen`."""

    novelty: Novelty
    at: Indices
    unseen: Floats
    one_hot: bool = False

    def codes(self, inputs: Floats) -> Floats:
        cells = inputs[:, self.at]
        if self.one_hot:
            return np.where(cells.max(axis=1) > 0.5, cells.argmax(axis=1), UNSEEN)
        return cells[:, 0]

    @cached_property
    def loss(self) -> float:
        """The mean square by which scores move if this category becomes a new one."""
        novelty, drawn = self.novelty, self.novelty.drawn(_TRIED_ROWS)
        versions = np.tile(novelty.rows[drawn], (2, 1, 1))
        versions[1][:, self.at] = self.unseen
        own, hidden = novelty.scores(np.vstack(list(versions))).reshape(2, -1)
        # A row that is its category's only one was as new when it was held out.
        _, places = np.unique(self.codes(novelty.rows), return_inverse=True)
        is_repeated = np.bincount(places, novelty.counts)[places[drawn]] > 1
        return float(np.mean(is_repeated * (own - hidden) ** 2))


class _Number:
    """The number that is the input `at`. Its `values` are the distinct ones of training."""

    def __init__(self, novelty: Novelty, at: int) -> None:
        self._novelty, self.at = novelty, at
        cells = novelty.rows[:, at]
        self.values = np.unique(cells[~np.isnan(cells)])

    @cached_property
    def _variograms(self) -> Floats:
        """For each end of the range, the mean square of the score's change over 0, 1, … steps.

        It is the change from that end inwards, or the change anywhere if that is larger.
        """
        novelty = self._novelty
        rows = np.tile(novelty.rows[novelty.drawn(_STEPS)], (_STEPS + 1, 1, 1))
        rows[:, :, self.at] = np.linspace(self.values[0], self.values[-1], _STEPS + 1)[:, None]
        scores = novelty.scores(np.vstack(list(rows))).reshape(_STEPS + 1, -1)
        anywhere = [
            np.mean((scores[lag:] - scores[: _STEPS + 1 - lag]) ** 2) for lag in range(_STEPS + 1)
        ]
        inwards = [np.mean((each - each[0]) ** 2, axis=1) for each in (scores, scores[::-1])]
        return np.maximum.accumulate(np.maximum(inwards, anywhere), axis=1)

    def drift(self, side: int, beyond: Floats) -> Floats:
        """How far the function may have moved, so far `beyond` the low `side` 0 or the high one.

        It may change outside the range as much as it does over that distance inside. Further out
        than the range is long, the variance grows with the distance, as in the paper's process.
        """
        span = self.values[-1] - self.values[0]
        shares = np.minimum(beyond, FARTHEST * span) / span
        variances = np.interp(shares, np.linspace(0, 1, _STEPS + 1), self._variograms[side])
        return np.asarray(np.sqrt(variances * np.maximum(shares, 1)))
