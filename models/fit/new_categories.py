"""The probabilities of classes at a category that training lacked, such as a seventh shop.

The machine takes it for an average category. But it is more like some known one, and which is not
known, so the right probabilities are the mean of those at the known ones, and less sure.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import log_softmax, rel_entr, softmax

from contnet.arrays import Floats, Indices
from contnet.models.columns.kinds.category import UNSEEN
from contnet.models.fit.refits import Refits
from contnet.models.fit.softmax import fit_softmax
from contnet.models.machines.learned import LearnedMachine
from contnet.models.target.cutoffs import Cutoffs
from contnet.models.target.model import TargetModel
from contnet.models.target.subjects import Subjects

_MOST_COLUMNS = 12
_PROBED_ROWS, _MEASURED_ROWS = 32, 320
_LEAST_DIVERGENCE = 0.03
"""A column matters if probabilities at known categories diverge so much from those at a new one."""
_MOST_SINGLES = 0.05
"""If this share of rows have a category to themselves, the held-out rows had new ones enough."""


def with_new_categories(model: TargetModel, refits: Refits) -> TargetModel:
    """A model of numbers needs none of this, and the paper's prior is left as it is."""
    if not (model.classes and isinstance(model.machine, LearnedMachine)):
        return model
    return replace(model, subjects=(*model.subjects, *_corrections(model, refits)))


def _corrections(model: TargetModel, refits: Refits) -> Iterator[Subjects]:
    """The corrections for each column of categories that matters, and names no subject so far."""
    steps, features = model.preprocessing, refits.table.schema.features
    taken = [at for subjects in model.subjects for at in steps.sources[subjects.inputs]]
    sizes = {at: len(features[at].categories) for at in np.setdiff1d(steps.sources, taken).tolist()}
    for at in sorted(sizes, key=lambda at: -sizes[at])[:_MOST_COLUMNS]:
        _, firsts, counts = np.unique(refits.column(at), return_index=True, return_counts=True)
        if sizes[at] < 3 or (counts == 1).sum() > _MOST_SINGLES * len(refits.kept):
            continue
        logs, truth = _new_and_known(model, refits, at, firsts, _PROBED_ROWS)
        if rel_entr(truth, np.exp(logs)).sum(axis=1).mean() > _LEAST_DIVERGENCE:
            logs, truth = _new_and_known(model, refits, at, firsts, _MEASURED_ROWS)
            yield _correction(steps.telling_apart([at]), logs, truth)


def _new_and_known(
    model: TargetModel, refits: Refits, at: int, donors: Indices, count: int
) -> tuple[Floats, Floats]:
    """Some rows' log-probabilities at a new category, and their probabilities at a donor's."""
    table, random = refits.table, np.random.default_rng(refits.seed)
    rows = random.integers(len(refits.kept), size=count)
    cells = table.values[refits.kept[rows]].astype(np.float64)
    known = refits.column(at)[np.resize(random.permutation(donors), count)]
    cells = np.vstack([cells, cells])
    cells[:, at] = np.r_[np.full(count, UNSEEN), known]
    new, old = np.split(model.scores(model.preprocessing(cells, table.texts)), 2)
    return log_softmax(new, axis=1), softmax(old, axis=1)


def _correction(inputs: Indices, logs: Floats, truth: Floats) -> Subjects:
    """A row counts for each class by its probability in `truth` (n, k)."""
    rows, labels = np.nonzero(truth > 1e-4)
    logs, weights = logs[rows], truth[rows, labels]
    shares = truth.mean(axis=0)
    (slope,), offsets = fit_softmax(logs[:, :, None], labels, weights, shares, len(truth))
    cutoffs = Cutoffs.measured(softmax(slope * logs + offsets, axis=1), labels, weights)
    return Subjects(inputs, 0.0, slope, offsets, cutoffs)
