"""Measuring what moves a fit's predictions, by changing one column of its training rows."""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy.special import softmax

from contnet.arrays import Floats, Indices
from contnet.models.computer import local_resources
from contnet.models.fits.protocol import Fit

_FEWEST_ROWS, _MOST_ROWS = 8, 150
_PRODUCTS = 2e10
"""Roughly what one measurement may cost: a larger model is measured on fewer rows."""
_CELLS_AT_ONCE = 2**24


def measured_importances(fit: Fit, sources: Indices) -> Floats:
    """A share for each distinct column of `sources` (inputs,). All are 0 if nothing matters.

    A column is filled from other rows twice over, and its importance is the root-mean-square gap
    between the two predictions. The training rows themselves are not compared with, since the fit
    may follow their noise, and then a change in any column would seem to matter.
    """
    columns = np.unique(sources)
    sample = sample_rows(fit, 2 * len(columns))
    donors = fit.rows[np.random.default_rng(1).integers(len(fit.rows), size=(2, len(sample)))]
    changes = ((sources == column, donor) for column in columns for donor in donors)
    made = predict_changed(fit, sample, changes)
    moves = np.sqrt(((made[::2] - made[1::2]) ** 2).mean(axis=(1, 2)))
    moves[moves < 1e-12 * np.abs(made).max()] = 0
    return np.asarray(moves / (moves.sum() or 1))


def sample_rows(fit: Fit, changes: int) -> Floats:
    """As many training rows as can be predicted so many times in a moment."""
    near = min(10 / fit.summary().neighbourhoods, 1)  # A query meets only a few neighbourhoods.
    cost = near * len(fit.rows) * (fit.rows.shape[1] + 30)
    count = int(np.clip(_PRODUCTS / cost / changes, _FEWEST_ROWS, _MOST_ROWS))
    return fit.rows[np.random.default_rng(0).permutation(len(fit.rows))[:count]]


def predict_changed(fit: Fit, sample: Floats, changes: Iterable[tuple[Floats, Floats]]) -> Floats:
    """Numbers or probabilities (changes, rows, k) for each change to the `sample`.

    A change is a mask of inputs, and the rows to take those inputs from.
    """

    def batches() -> Iterator[Floats]:  # Each call to a fit has a fixed cost, so few are made.
        waiting: list[Floats] = []
        for mask, others in changes:
            if len(waiting) * sample.size > _CELLS_AT_ONCE:
                yield np.vstack(waiting)
                waiting = []
            waiting.append(np.where(mask, others, sample))
        yield np.vstack(waiting)

    scores = np.vstack([fit.scores(queries, local_resources()) for queries in batches()])
    made = softmax(scores, axis=1) if scores.shape[1] > 1 else scores
    return np.asarray(made.reshape(-1, len(sample), made.shape[1]))
