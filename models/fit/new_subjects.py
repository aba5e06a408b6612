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
from contnet.models.fit.calibrate import constant_for, distribution_of
from contnet.models.fit.corrections import corrected, is_harder
from contnet.models.fit.fitted import Validated
from contnet.models.fit.holdout import Holdout, group_folds
from contnet.models.fit.refits import Predicted, Refits
from contnet.models.fit.subject_search import Naming, namings
from contnet.models.target.cutoffs import Cutoffs
from contnet.models.target.model import TargetModel

_NAMINGS_PROBED, _PROBED_ROWS = 12, 32
_LEAST_MOVE = 0.3
"""Subjects may matter if another's name moves a prediction by this share of the held-out error."""
_NAMINGS_TRIED = 2
_ENOUGH_SINGLES = 200
"""So many judged rows that are their subject's only one show enough, with no further fit."""
_ROWS_A_SUBJECT = 8
"""A sample may take so many rows of each subject, or more if the subjects are few."""
_STAND_INS, _HOSTS = 64, 8
"""So many known subjects are tried as the stand-in for a new one, each in so many rows."""
_FEWEST_KNOWN = 20
_MOST_NESTED = 0.8
"""If this share of a subject's pairs of rows are in one group, the groups hold it out already."""


class _Trial(NamedTuple):
    """What is predicted for rows whose subjects are `new`, and for rows of `known` ones."""

    naming: Naming
    new: Predicted
    known: Predicted


def with_new_subjects(model: TargetModel, refits: Refits) -> TargetModel:
    """The model with a claim and a correction for any subjects that are harder when new."""
    trials = [_trial(model, refits, each, anew=False) for each in _likely_namings(model, refits)]
    if not (harder := [each for each in trials if is_harder(refits, each.new, each.known, 1.5)]):
        return model
    naming = max(harder, key=lambda each: refits.loss(each.new)).naming
    _, new, known = _trial(model, refits, naming, anew=True)
    were_known = ~naming.singles[refits.judged.rows]
    usual = Predicted(refits.judged.rows[were_known], refits.judged.predictions[were_known])
    if were_known.any() and not is_harder(refits, new, usual):
        return model

    inputs = model.preprocessing.telling_apart(naming.features)
    subjects, new = corrected(model, refits, inputs, new, known)
    claim = refits.claim("groups", naming.features, new, constant_for(refits.given))
    model = replace(model, other_claims=(claim,))
    if refits.table.whole:  # It keeps only a sample's subjects, so it cannot tell the new ones.
        return model
    if _is_code(naming, refits):
        subjects = replace(subjects, stand_in=_stand_in(model, refits, naming, inputs[0]))
    return replace(_for_known(model, refits, were_known), subjects=(subjects,))


def _for_known(model: TargetModel, refits: Refits, were_known: NDArray[np.bool_]) -> TargetModel:
    """The model whose ranges and sets rest only on the judged rows whose subjects `were_known`."""
    if were_known.all() or were_known.sum() < _FEWEST_KNOWN:
        return model
    judged = refits.fitted.validated
    rows, predictions = judged.rows[were_known], judged.predictions[were_known]
    if model.distribution:
        rest = judged.weights[were_known], len(rows), judged.growth[were_known]
        fitted = replace(refits.fitted, validated=Validated(rows, predictions, *rest))
        narrower = distribution_of(fitted, refits.given, Holdout())
        rows_in_all = model.distribution.rows  # They decide which levels are refused.
        return replace(model, distribution=narrower and replace(narrower, rows=rows_in_all))
    truth = model.held_out.targets[rows], model.held_out.weights[rows]
    for_sets = Cutoffs.measured(predictions, *truth).for_sets
    return replace(model, cutoffs=model.cutoffs and replace(model.cutoffs, for_sets=for_sets))


def _is_code(naming: Naming, refits: Refits) -> bool:
    """Whether one whole number names the subjects. Its neighbours then say nothing of a new one."""
    at, *further = naming.features
    is_number = not further and refits.table.schema.features[at].is_ordered
    return is_number and not np.nansum(refits.column(at) % 1)


def _stand_in(model: TargetModel, refits: Refits, naming: Naming, at: int) -> float:
    """The value of the input `at` that names the most average subject."""
    random, firsts = np.random.default_rng(refits.seed), np.unique(naming.subjects, True)[1]
    names = refits.examples(random.permutation(firsts)[:_STAND_INS]).values[:, at]
    names = names[~np.isnan(names)]
    hosts = refits.examples(random.integers(len(refits.kept), size=_HOSTS)).values
    rows = np.tile(hosts, (len(names), 1))
    rows[:, at] = np.repeat(names, _HOSTS)
    scores = model.machine.scores(rows).reshape(len(names), -1)
    return float(names[((scores - scores.mean(axis=0)) ** 2).sum(axis=1).argmin()])


def _likely_namings(model: TargetModel, refits: Refits) -> list[Naming]:
    table, used = refits.table, np.unique(model.preprocessing.sources)
    features = table.schema.features
    found = namings(table.values, refits.kept, features, used, refits.given.targets)
    if table.groups is not None:
        groups = Naming((), np.unique(table.groups[refits.kept], return_inverse=True)[1])
        found = [it for it in found if Naming.joined([it, groups]).pairs < _MOST_NESTED * it.pairs]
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
    move = root_mean_square(own - np.mean(others, axis=0))
    return move > _LEAST_MOVE * root_mean_square(refits.errors(refits.judged))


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
    queries = model.preprocessing(cells, table.texts)

    def without(fold: int) -> tuple[Floats, Floats]:
        given, asked = refits.examples(rows[folds != fold]), queries[folds == fold]
        versions = asked[None]
        if anew and _is_code(naming, refits):  # The mean of known ones is like the stand-in.
            name = model.preprocessing.sources == at
            donors = np.random.default_rng(fold).integers(len(given), size=(2 * _HOSTS, len(asked)))
            versions = np.where(name, given.values[donors], asked)
        made, left_out = refits.refit(given, np.vstack(list(versions)), fold, anew=anew)
        return made.reshape(len(versions), len(asked), -1).mean(axis=0), left_out

    new, known = np.empty((2, len(rows), model.machine.outputs))
    for fold, both in enumerate(refits.resources.map(without, range(folds.max() + 1))):
        new[folds == fold], known[folds != fold] = both
    if model.classes and anew:
        new = _levelled(new, folds)
    return _Trial(naming, Predicted(rows, new), Predicted(rows, known))


def _levelled(probabilities: Floats, folds: Indices) -> Floats:
    """With one mean logit in every fold. Holding subjects out makes their class the rarer."""
    logs = np.log(np.maximum(probabilities, 1e-300))
    means = np.array([logs[folds == fold].mean(axis=0) for fold in range(folds.max() + 1)])
    return np.asarray(softmax(logs - means[folds] + logs.mean(axis=0), axis=1))


def _whole_subjects(subjects: Indices, most: int, seed: int) -> Indices:
    """At most so many rows: all of them, or several each of as many subjects as have room."""
    random, count = np.random.default_rng(seed), int(subjects.max()) + 1
    turns = random.permutation(count)[subjects]
    rows = np.lexsort((random.random(len(turns)), turns))
    if len(rows) > most:
        places = np.arange(len(rows)) - np.searchsorted(turns[rows], turns[rows])
        rows = rows[places < max(most // count, _ROWS_A_SUBJECT)]
    return rows[:most]
