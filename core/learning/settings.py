"""The sizes and rates of a fit with a learned prior, and how they follow from a table's size.

What a stored model needs in order to predict is no setting, and stays beside the code that uses it.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

_FIRM_ROWS = 50
"""With fewer rows than this, learning takes fewer steps, so a prior stays nearer to its start."""
_ALL_FOLDS_ROWS = 1600
"""Up to this many rows, every fold gets a prior. Larger tables need, and can afford, fewer."""
_ONE_FIT_ROWS = 3200
"""Up to this many rows, a machine is one fit to them all. Beyond, neighbourhoods are quicker."""
_DENSE_ROWS = 8000
"""Beyond this many rows, one prior gets all the work, mostly on large batches of near rows."""
_LARGE_ROWS = 25_000
"""From this many rows on, the neighbourhoods' size stops falling."""
_LEARNING_RATES = {20_000: 0.16, 40_000: 0.08}
_MANY_CLASSES_GAIN = {_ONE_FIT_ROWS: 1.1, _LARGE_ROWS: 1.8, 500_000: 1.0}
"""By the table's rows. It is small at both ends, where larger neighbourhoods cost too much."""


@dataclass(frozen=True)
class Settings:
    """All that can be tuned in a learned prior. `for_table` gives the values that a fit uses.

    The defaults here are those of a small table.
    """

    # The parts of the model.
    folds: int = 4
    """The rows are dealt into so many folds."""
    priors: int = 4
    """So many priors are learnt, each without one fold."""
    blends_fixed: bool = True
    """Whether one more machine is fitted, with the paper's fixed prior."""
    judged_rows: int = 20_000
    """The blend and the claimed error rest on at most so many rows."""
    refit_rows: int = 1000
    """The errors for new subjects and for later rows come from fits to about so many rows."""
    link_rows: int = 1500
    """The quick fits that choose the link use so many rows."""
    link_steps: int = 50
    """Those quick fits learn their priors in so many steps."""

    # The screen, which finds where learning starts.
    screen_terms: int = 200
    """The screen's linear model has at most so many terms."""
    screen_patience: int = 3
    """It tries so many terms beyond its best model before it stops."""
    screen_cells: int = 2**25
    """It reads at most so many cells of the table, which bounds its memory."""
    pair_searches: int = 4
    """It looks for products of two features at most so many times."""
    paired_features: int = 600
    """Those products are of the likeliest features, at most so many."""
    pair_rows: int = 4000
    """They are ranked on so many rows."""
    most_inputs: int = 2000
    """Of more inputs than this, the prior is learnt only on those that show some promise."""

    # The prior's parameters, and the loss.
    directions: int = 4
    """Each embedding has so many weighted sums of its features."""
    shape_deviation: float = 2.0
    """The prior standard deviation of the term that all log-weights of one shape share."""
    column_deviation: float = 1.5
    """The same, of the term that all log-weights of one column share."""
    input_shape_deviation: float = 1.2
    """The same, of the term that the log-weights of one shape of one input share."""
    feature_deviation: float = 1.6
    """The same, of the term that each log-weight has to itself."""
    direction_deviation: float = 0.5
    """The same, of each entry of a direction."""
    softness_deviation: float = 2.0
    """The same, of the soft prior's log-size and of the log-odds of its width."""
    most_softness: float = 0.7
    """In the embedding's standard deviations. Softer units would carry a line far past the rows."""
    robustness: float = 4.0
    """An error counts by its square up to about so many mean squares, and by its size beyond."""

    # Gradient descent.
    learning_rows: int = 100_000
    """A prior is learnt from at most so many rows. Denser rows show it finer detail."""
    steps: int = 140
    """Learning one prior takes at most so many steps of Adam."""
    least_effort: float = 0.7
    """A noisy target gets only this share of those steps, and of each batch's rows."""
    sharp_share: float = 0.25
    """While under this share of the baseline's loss is left, fine detail pays the whole effort."""
    noisy_share: float = 0.5
    """While over this share is left, noise hides such detail, and learning takes the least."""
    learning_rate: float = 0.16
    """It is lower on a large table, or a column that matters only among near rows is lost early."""
    direction_rate_share: float = 0.2
    """The directions, which are not logarithms, move at this share of the learning rate."""
    batch_rows: int = 304
    """A batch has so many rows, which are few enough to invert at each step."""
    early_batch_rows: int = 256
    """The early steps take only so many rows, which find the coarse shape sooner."""
    early_share: float = 0.6
    """This share of the steps is early."""
    scattered_share: float = 0.25
    """In this first share of the steps, the embedding is too rough to tell which rows are near."""
    near_share: float = 0.5
    """In the later steps, this share of a batch is drawn from around one row."""
    batches_at_once: int = 1
    """So many gradients are taken side by side at one point, so that a prior can use more cores."""
    pruned_share: float = 1e-4
    """The features that together hold this share of an embedding's variance are dropped."""

    # The machine.
    neighbourhood_rows: int = _ONE_FIT_ROWS
    """One exact fit takes at most so many rows."""
    many_classes_gain: float = 1.0
    """With more than two classes it takes so many times as many, or it would often lack a class."""
    overlap: float = 3.0
    """A row is in so many neighbourhoods, on average."""
    candidate_centres: int = 8
    """A row may join the neighbourhoods of so many of its nearest centres."""
    principal_axes: int = 32
    """Centres and regions are placed on so many principal axes of the embedding."""
    rows_a_centre: int = 20
    """The sample for k-means has so many rows for each centre, if memory allows."""
    lambda_neighbourhoods: int = 6
    """λ is chosen again on about so many neighbourhoods."""
    lambda_rows: int = 1000
    """That choice uses so many rows of each."""
    newton_steps: int = 3
    """The fit with the logistic loss takes so many of Newton's steps."""
    logit_gain: float = 8.0
    """Logits range wider than targets of ±1, so their λ is smaller by this factor."""

    # Very large tables.
    region_rows: int = 55_000
    """A region of a very large table holds about so many rows."""
    most_rows_held: int = 500_000
    """A table of more rows than this is very large, whatever memory there is."""
    sample_rows: int = 100_000
    """The prior of a very large table is learnt on at most so many of its rows."""

    @classmethod
    def for_table(cls, rows: int) -> Self:
        """The settings for a table of so many distinct rows.

        Where the priors become fewer, each gets more work, so that more rows never take less time.
        """
        if rows <= _ALL_FOLDS_ROWS:
            return cls(steps=round(_interpolated(rows, {4: 4, _FIRM_ROWS: cls.steps})))
        medium = cls(priors=2, steps=180, batch_rows=496)
        if rows <= _ONE_FIT_ROWS:
            return medium

        def towards(usual: float, dense: float) -> float:
            return _interpolated(rows, {_ONE_FIT_ROWS: usual, _DENSE_ROWS: dense})

        local = replace(
            medium,
            blends_fixed=False,
            near_share=towards(medium.near_share, 0.75),
            pruned_share=towards(medium.pruned_share, 1e-3),
            neighbourhood_rows=_cache_friendly(towards(1500, 1100)),
            many_classes_gain=_interpolated(rows, _MANY_CLASSES_GAIN),
        )
        if rows <= _DENSE_ROWS:
            return local

        return replace(
            local,
            priors=1,
            steps=280,
            least_effort=1.0,
            early_share=0.25,
            learning_rate=_interpolated(rows, _LEARNING_RATES),
            batches_at_once=2,
            neighbourhood_rows=_cache_friendly(
                _interpolated(rows, {_DENSE_ROWS: 1400, _LARGE_ROWS: 730})
            ),
        )

    def for_classes(self, classes: int) -> Self:
        """The settings for so many classes. A number has none."""
        if classes <= 2 or self.many_classes_gain == 1:
            return self
        rows = _cache_friendly(self.many_classes_gain * self.neighbourhood_rows)
        return replace(self, neighbourhood_rows=rows)

    def effort(self, share: float) -> float:
        """The share of the steps, and of a batch's rows, that pays with so much loss left."""
        return float(np.interp(share, [self.sharp_share, self.noisy_share], [1, self.least_effort]))

    def for_link(self) -> Self:
        """The settings of the quick fits that choose the link."""
        return replace(
            self.for_refit(),
            steps=min(self.steps, self.link_steps),
            least_effort=1.0,
            batch_rows=self.early_batch_rows,
            neighbourhood_rows=self.link_rows,
        )

    def for_refit(self) -> Self:
        """The settings with which a prior is learnt from a sample, as from a small table."""
        small = Settings()
        return replace(
            self,
            steps=min(self.steps, small.steps),
            batch_rows=min(self.batch_rows, small.batch_rows),
            learning_rate=small.learning_rate,
            early_share=small.early_share,
            near_share=small.near_share,
            batches_at_once=small.batches_at_once,
            pruned_share=small.pruned_share,
        )


def _interpolated(rows: int, known: dict[int, float] | dict[int, int]) -> float:
    """The power law of the rows through the `known` values, which is level beyond them."""
    logs = np.log(list(known)), np.log(list(known.values()))
    return float(np.exp(np.interp(np.log(rows), *logs)))


def _cache_friendly(rows: float) -> int:
    """An odd multiple of 16. With a power of 2, a matrix's columns would compete for the cache."""
    return (round(rows) - 16) // 32 * 32 + 16
