"""Measuring how much harder a new subject is than a known one, and making the answers true for it.

The model's own priors have placed every subject by its level, so they flatter one that is held out.
They serve for a quick trial of each likely column, and priors are learnt anew for the measurement.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from contnet.arrays import Floats, Indices, root_mean_square
from contnet.models.columns.kinds.category import UNSEEN
from contnet.models.fit.calibrate import constant_for
from contnet.models.fit.holdout import group_folds
from contnet.models.fit.refits import Predicted, Refits
from contnet.models.fit.softmax import fit_softmax
from contnet.models.fit.subject_search import Naming, namings
from contnet.models.target.cutoffs import Cutoffs
from contnet.models.target.imputer import MARGIN
from contnet.models.target.model import TargetModel
from contnet.models.target.provenance import Claim
from contnet.models.target.subjects import Subjects

_NAMINGS_PROBED, _PROBED_ROWS = 12, 32
_LEAST_MOVE = 0.3
"""Subjects may matter if another's name moves a prediction by this share of the held-out error."""
_NAMINGS_TRIED = 2
_ENOUGH_SINGLES = 200
"""So many judged rows that are their subject's only one show enough, with no further fit."""
_ROWS_A_SUBJECT = 8
"""A sample may take so many rows of each subject, or more if the subjects are few."""
_WORSE, _BEYOND_CHANCE = 1.15, 2.5
"""New subjects count if they have so many times the loss, by so many standard errors."""
_DENSE = 0.8
"""Whole numbers that fill this share of their range are handed out in turn."""


class NewSubjects(NamedTuple):
    """The `claim` for new `subjects`, and which judged rows' subjects `were_known` to the fit."""

    claim: Claim
    subjects: Subjects
    were_known: NDArray[np.bool_]


class _Trial(NamedTuple):
    """What is predicted for rows whose subjects are `new`, and for rows of `known` ones."""

    naming: Naming
    new: Predicted
    known: Predicted


def for_new_subjects(model: TargetModel, refits: Refits) -> NewSubjects | None:
    """The claim and the corrections for the subjects that are hardest when new, if any are hard."""
    trials = [_trial(model, refits, each, anew=False) for each in _likely_namings(model, refits)]
    if not (harder := [each for each in trials if _is_harder(refits, each)]):
        return None
    naming = max(harder, key=lambda each: refits.loss(each.new)).naming
    _, new, known = _trial(model, refits, naming, anew=True)
    were_known = ~naming.singles[refits.judged.rows]
    usual = Predicted(refits.judged.rows[were_known], refits.judged.predictions[were_known])
    if were_known.any() and refits.loss(new) <= _WORSE * refits.loss(usual):
        return None
    inputs = model.preprocessing.telling_apart(naming.features)
    subjects = Subjects(inputs, 0.0, 1.0, np.zeros(model.machine.outputs), None)
    if model.classes:
        subjects, new = _recalibrated(subjects, refits, naming, new)
    else:
        wide, narrow = (_spread(model, refits, each) for each in (new, known))
        subjects = replace(subjects, doubt=wide * max(1 - (narrow / (wide or 1)) ** 2, 0) ** 0.5)
    claim = refits.claim("groups", naming.features, new, constant_for(refits.given))
    return NewSubjects(claim, subjects, were_known)


def _likely_namings(model: TargetModel, refits: Refits) -> list[Naming]:
    table, used = refits.table, np.unique(model.preprocessing.sources)
    features = table.schema.features
    found = namings(table.values, refits.kept, features, used, refits.given.targets)
    # Other columns can give a subject away, so the finest labels count even if they move nothing.
    labels = next((each for each in found if not features[each.features[0]].is_ordered), None)
    chosen: list[Naming] = []
    for naming in found[:_NAMINGS_PROBED]:
        is_part = any(naming.features[0] in each.features for each in chosen)
        if not is_part and (naming is labels or _moves(model, refits, naming)):
            chosen.append(naming)
        if len(chosen) == _NAMINGS_TRIED:
            break
    return [_shortened(each, refits) for each in chosen]


def _shortened(naming: Naming, refits: Refits) -> Naming:
    """The naming by its finest feature, if the others add nothing."""
    is_enough = len(np.unique(refits.column(naming.features[0]))) == naming.count
    return replace(naming, features=naming.features[:1]) if is_enough else naming


def _moves(model: TargetModel, refits: Refits, naming: Naming) -> bool:
    """Whether predictions change if rows take the names of the subjects before and after.

    The two are averaged, so that the smooth effect of a measurement cancels.
    """
    rows = np.random.default_rng(refits.seed).permutation(len(refits.kept))[:_PROBED_ROWS]
    firsts = np.unique(naming.subjects, return_index=True)[1]
    donors = firsts[
        np.clip(naming.subjects[rows], 1, naming.count - 2) + np.array([[0], [-1], [1]])
    ]
    is_name = np.isin(model.preprocessing.sources, naming.features)
    versions = np.where(is_name, refits.examples(donors).values, refits.examples(rows).values)
    scores = model.scores(np.vstack(list(versions)))
    own, *others = np.split(softmax(scores, axis=1) if model.classes else scores, 3)
    usual = _errors(refits.judged.predictions, refits.truth(refits.judged.rows)[0])
    return root_mean_square(own - np.mean(others, axis=0)) > _LEAST_MOVE * root_mean_square(usual)


def _errors(predictions: Floats, targets: Floats) -> Floats:
    """Those of numbers, or of probabilities."""
    return np.asarray(predictions - (targets > 0 if targets.shape[1] > 1 else targets))


def _is_harder(refits: Refits, trial: _Trial) -> bool:
    new, known = (
        np.abs(_errors(predictions, refits.truth(rows)[0])).sum(axis=1)
        for rows, predictions in (trial.new, trial.known)
    )
    is_sure = new.mean() - known.mean() > _BEYOND_CHANCE * new.std() / len(new) ** 0.5
    return bool(is_sure and refits.loss(trial.new) > _WORSE * refits.loss(trial.known))


def _trial(model: TargetModel, refits: Refits, naming: Naming, *, anew: bool) -> _Trial:
    """A row that is its subject's only one was new when it was held out. Others need a refit."""
    rows, made = refits.judged
    is_single = naming.singles[rows]
    # Single rows may just be odd ones, so they cannot show that subjects matter.
    if anew and min(is_single.sum(), (~is_single).sum()) >= _ENOUGH_SINGLES:
        return _Trial(naming, *(Predicted(rows[own], made[own]) for own in (is_single, ~is_single)))

    most = refits.settings.refit_rows if anew else refits.settings.refit_rows // 2
    rows = _whole_subjects(naming.subjects, most, refits.seed)
    folds = group_folds(naming.subjects[rows], refits.settings.folds, refits.seed)
    table, (at, *further) = refits.table, naming.features
    cells = table.values[refits.kept[rows]].astype(np.float64)
    if not (further or table.schema.features[at].is_ordered):
        cells[:, at] = UNSEEN
    elif anew and not further:  # Not in the quick trial, which any measurement would then fail.
        cells[:, at] = _new_numbers(cells[:, at], refits.column(at))
    queries = model.preprocessing(cells, table.texts)

    def without(fold: int) -> tuple[Floats, Floats]:
        return refits.refit(
            refits.examples(rows[folds != fold]), queries[folds == fold], fold, anew
        )

    new, known = np.empty((2, len(rows), model.machine.outputs))
    for fold, both in enumerate(refits.resources.map(without, range(folds.max() + 1))):
        new[folds == fold], known[folds != fold] = both
    return _Trial(naming, Predicted(rows, new), Predicted(rows, known))


def _new_numbers(cells: Floats, column: Floats) -> Floats | float:
    """A number beyond those of the `column`, if they leave no room for more. Else the `cells`."""
    known = np.unique(column[~np.isnan(column)])
    is_dense = not (known % 1).any() and len(known) > _DENSE * (np.ptp(known) + 1)
    return float(known[-1] + MARGIN * np.ptp(known)) if is_dense else cells


def _whole_subjects(subjects: Indices, most: int, seed: int) -> Indices:
    """At most so many rows: all of them, or several each of as many subjects as have room."""
    random, count = np.random.default_rng(seed), int(subjects.max()) + 1
    turns = random.permutation(count)[subjects]
    rows = np.lexsort((random.random(len(turns)), turns))
    if len(rows) > most:
        places = np.arange(len(rows)) - np.searchsorted(turns[rows], turns[rows])
        rows = rows[places < max(most // count, _ROWS_A_SUBJECT)]
    return rows[:most]


def _spread(model: TargetModel, refits: Refits, made: Predicted) -> float:
    """The root-mean-square error on the scale of the link."""
    targets, weights = refits.truth(made.rows)
    errors = model.link.scores(targets) - model.link.centres(made.predictions)
    return root_mean_square(errors, weights)


def _recalibrated(
    subjects: Subjects, refits: Refits, naming: Naming, new: Predicted
) -> tuple[Subjects, Predicted]:
    """The `subjects` with what makes these probabilities true, and what they then are."""
    targets, weights = refits.truth(new.rows)
    labels, logs = targets.argmax(axis=1), np.log(np.maximum(new.predictions, 1e-300))
    # A subject's rows are more evidence than one row, and less than so many strangers.
    count = round((len(labels) * len(np.unique(naming.subjects[new.rows]))) ** 0.5)
    shares = constant_for(refits.given)
    (slope,), offsets = fit_softmax(logs[:, :, None], labels, weights, shares, count)
    changed = Predicted(new.rows, softmax(slope * logs + offsets, axis=1))
    if refits.loss(changed) < refits.loss(new):
        subjects, new = replace(subjects, slope=slope, offsets=offsets), changed
    return replace(subjects, cutoffs=Cutoffs.measured(new.predictions, labels, weights)), new
