"""The errors for new subjects and for later rows, where a table hints that they will be asked for.

A fit that holds out single rows says nothing of either. So its machine is fitted again to a sample,
with a subject's rows or the latest rows held out.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from contnet.arrays import Floats, Indices, root_mean_square
from contnet.learning.examples import Examples
from contnet.learning.patch import ALONE
from contnet.learning.settings import Settings
from contnet.models.columns.kinds.category import UNSEEN
from contnet.models.columns.kinds.date import Date
from contnet.models.fit.calibrate import constant_for, errors_of
from contnet.models.fit.fitted import Fitted, Refit
from contnet.models.fit.holdout import group_folds, latest_fold
from contnet.models.fit.options import FitOptions
from contnet.models.fit.softmax import fit_softmax
from contnet.models.fit.subject_search import Naming, namings
from contnet.models.target.cutoffs import Cutoffs
from contnet.models.target.imputer import MARGIN
from contnet.models.target.model import TargetModel
from contnet.models.target.provenance import Claim
from contnet.models.target.recall import row_hashes
from contnet.models.target.subjects import Subjects
from contnet.models.training.table import TrainingTable
from contnet.resources import Resources
from contnet.solvers.fit import Validation

_BYTES_A_CELL, _FEWEST_ROWS = 64, 40
_NAMINGS_PROBED, _PROBED_ROWS = 12, 32
_LEAST_MOVE = 0.3
"""Subjects may matter if another's name moves a prediction by this share of the held-out error."""
_NAMINGS_TRIED = 2
_ENOUGH_SINGLES = 200
_ROWS_A_SUBJECT = 8
"""A sample may take so many rows of each subject, or more if the subjects are few."""
_WORSE = 1.15
"""The error for new subjects is given if their loss is so many times that of known ones."""
_BEYOND_CHANCE = 2.5
"""Their loss must also be larger by so many standard errors."""
_DENSE = 0.8
"""Whole numbers that fill this share of their range are handed out in turn."""
_IN_ORDER = 0.9
"""Dates are in order if this share of their steps go one way, as in several series in turn."""
_FEWEST_DATES = 5


class _Predicted(NamedTuple):
    """Some `rows` (s,), and their held-out `predictions` (s, k)."""

    rows: Indices
    predictions: Floats


class _Tried(NamedTuple):
    """What is predicted for rows whose subjects are `new`, and for rows of `known` ones."""

    naming: Naming
    new: _Predicted
    known: _Predicted


def with_other_claims(
    model: TargetModel, table: TrainingTable, given: Examples, fitted: Fitted, options: FitOptions
) -> TargetModel:
    """The model with the claims that the table calls for, and that its own claim does not give."""
    validation, settings = model.claim.validation, options.settings(len(given))
    if fitted.refit is None or validation == "time":
        return model
    # Copies of a row would give each other away, so the first stands for them all.
    keys = row_hashes(np.c_[fitted.distinct, given.targets.argmax(axis=1), given.targets[:, 0]])
    _, kept, copies = np.unique(keys, return_index=True, return_inverse=True)
    weights = np.bincount(kept[copies], given.weights, len(given)) * len(kept) / given.weights.sum()
    alone = replace(given, values=fitted.inputs, weights=weights, blocks=np.full(len(given), ALONE))
    resources, seed = replace(options.resources(None), cluster=None), options.seed()
    # Each thread holds a few copies of its rows, beside the model and the table.
    room = resources.memory / resources.threads / (_BYTES_A_CELL * fitted.inputs.shape[1])
    settings = replace(settings, refit_rows=int(np.clip(room, _FEWEST_ROWS, settings.refit_rows)))
    refits = _Refits(model, table, alone, np.sort(kept), fitted, settings, resources, seed)
    claims, subjects = [refits.for_later_rows()], None
    if validation == "rows" and (naming := refits.subjects()):
        claim, subjects = refits.for_new_subjects(naming)
        claims.insert(0, claim)
    # A very large model keeps only a sample's subjects, so it cannot tell which ones are new.
    subjects = None if table.whole else subjects
    return replace(model, other_claims=tuple(filter(None, claims)), subjects=subjects)


@dataclass(frozen=True)
class _Refits:
    """The `model` that was `fitted` to the `table`. Its methods count only the rows `kept`."""

    model: TargetModel
    table: TrainingTable
    given: Examples
    kept: Indices
    fitted: Fitted
    settings: Settings
    resources: Resources
    seed: int

    def _examples(self, rows: Indices) -> Examples:
        return self.given[self.kept[rows]]

    def _column(self, at: int) -> Floats:
        return self.table.values[self.kept, at].astype(np.float64)

    def subjects(self) -> Naming | None:
        """The subjects that are hardest when new, if any are plainly harder then."""
        used, features = np.unique(self.model.preprocessing.sources), self.table.schema.features
        found = namings(self.table.values, self.kept, features, used, self.given.targets)
        labelled = [each for each in found if not features[each.features[0]].is_ordered]
        chosen: list[Naming] = []
        for naming in found[:_NAMINGS_PROBED]:
            is_part = any(naming.features[0] in each.features for each in chosen)
            # Other columns can give a subject away, so the finest labels count even if unused.
            if not is_part and (
                any(naming is each for each in labelled[:1]) or self._moves(naming)
            ):
                chosen.append(naming)
            if len(chosen) == _NAMINGS_TRIED:
                break
        trials = [each for each in map(self._quickly_tried, chosen) if self._is_harder(each)]
        hardest = max(trials, key=lambda each: self._loss(*each.new), default=None)
        return hardest and hardest.naming

    def _moves(self, naming: Naming) -> bool:
        """Whether predictions change if rows take the names of the subjects before and after.

        The two are averaged, so that the smooth effect of a measurement cancels.
        """
        inputs, firsts = self.given.values, np.unique(naming.subjects, return_index=True)[1]
        rows = np.random.default_rng(self.seed).permutation(len(self.kept))[:_PROBED_ROWS]
        middles = np.clip(naming.subjects[rows], 1, naming.count - 2)
        donors = firsts[middles + np.array([[0], [-1], [1]])]
        is_name = np.isin(self.model.preprocessing.sources, naming.features)
        scores = self.model.scores(
            np.vstack(list(np.where(is_name, inputs[self.kept[donors]], inputs[self.kept[rows]])))
        )
        own, *others = np.split(softmax(scores, axis=1) if self.model.classes else scores, 3)
        return root_mean_square(own - np.mean(others, axis=0)) > _LEAST_MOVE * self._usual_error

    @cached_property
    def _usual_error(self) -> float:
        validated = self.fitted.validated
        truth = self.given.targets[validated.rows]
        return root_mean_square(
            validated.predictions - (truth > 0 if self.model.classes else truth)
        )

    def _quickly_tried(self, naming: Naming) -> _Tried:
        """With the model's own priors, which flatter it, since they have seen every subject."""
        at = naming.features[0]
        if len(np.unique(self._column(at))) == naming.count:  # The others add nothing.
            naming = replace(naming, features=(at,))
        return self._tried(naming, anew=False)

    def _is_harder(self, tried: _Tried) -> bool:
        new, known = (
            _losses(predictions, self.given.targets[self.kept[rows]])
            for rows, predictions in (tried.new, tried.known)
        )
        is_sure = new.mean() - known.mean() > _BEYOND_CHANCE * new.std() / len(new) ** 0.5
        return bool(is_sure and self._loss(*tried.new) > _WORSE * self._loss(*tried.known))

    def _of_single_rows(self, naming: Naming) -> _Tried | None:
        """The judged rows that were their subject's only one, and so new, if they are enough."""
        validated = self.fitted.validated
        rows = self.kept.searchsorted(validated.rows) % len(self.kept)
        is_single = np.bincount(naming.subjects)[naming.subjects[rows]] == 1
        if not _ENOUGH_SINGLES <= is_single.sum() <= len(rows) - _ENOUGH_SINGLES:
            return None
        new, known = ((rows[own], validated.predictions[own]) for own in (is_single, ~is_single))
        return _Tried(naming, _Predicted(*new), _Predicted(*known))

    def _tried(self, naming: Naming, *, anew: bool) -> _Tried:
        if measured := self._of_single_rows(naming):
            return measured
        most = self.settings.refit_rows if anew else self.settings.refit_rows // 2
        rows = _whole_subjects(naming.subjects, most, self.seed)
        folds = group_folds(naming.subjects[rows], self.settings.folds, self.seed)
        cells = self.table.values[self.kept[rows]].astype(np.float64)
        at, *further = naming.features
        if not (further or self.table.schema.features[at].is_ordered):
            cells[:, at] = UNSEEN
        elif anew and not further:  # Not in the quick trial, which any measurement would then fail.
            cells[:, at] = _new_numbers(cells[:, at], self._column(at))
        queries = self.model.preprocessing(cells, self.table.texts)

        def without(fold: int) -> tuple[Floats, Floats]:
            return self._refit(
                self._examples(rows[folds != fold]), queries[folds == fold], fold, anew
            )

        new, known = np.empty((2, len(rows), self.given.targets.shape[1]))
        for fold, made in enumerate(self.resources.map(without, range(folds.max() + 1))):
            new[folds == fold], known[folds != fold] = made
        return _Tried(naming, _Predicted(rows, new), _Predicted(rows, known))

    def for_new_subjects(self, naming: Naming) -> tuple[Claim, Subjects]:
        """What can be claimed of new subjects, and what makes the answers true for them."""
        _, new, known = self._tried(naming, anew=True)
        inputs = self.model.preprocessing.telling_apart(naming.features)
        if not self.given.has_classes:
            wide, narrow = self._spread(*new), self._spread(*known)
            doubt = wide * max(1 - (narrow / (wide or 1)) ** 2, 0) ** 0.5
            subjects = Subjects(inputs, doubt, 1.0, np.zeros(1), None)
            return self._claim("groups", naming.features, *new), subjects
        rows, truth = new.rows, self._examples(new.rows)
        labels, logs = truth.targets.argmax(axis=1), np.log(np.maximum(new.predictions, 1e-300))
        # A subject's rows are more evidence than one row, and less than so many strangers.
        count = round((len(rows) * len(np.unique(naming.subjects[rows]))) ** 0.5)
        shares = constant_for(self.given)
        (slope,), offsets = fit_softmax(logs[:, :, None], labels, truth.weights, shares, count)
        subjects = Subjects(inputs, 0.0, slope, offsets, None)
        probabilities = softmax(subjects.recalibrated(logs), axis=1)
        if self._loss(*new) < self._loss(rows, probabilities):  # They were true already.
            subjects, probabilities = Subjects(inputs, 0.0, 1.0, 0 * offsets, None), new.predictions
        subjects = replace(subjects, cutoffs=Cutoffs.measured(probabilities, labels, truth.weights))
        return self._claim("groups", naming.features, rows, probabilities), subjects

    def _spread(self, rows: Indices, predictions: Floats) -> float:
        """The root-mean-square error on the scale of the link."""
        link, own = self.model.link, self.kept[rows]
        errors = link.scores(self.given.targets[own]) - link.centres(predictions)
        return root_mean_square(errors, self.given.weights[own])

    def for_later_rows(self) -> Claim | None:
        features = self.table.schema.features
        dates = [at for at, column in enumerate(features) if isinstance(column, Date)]
        dates = dates or [at for at in range(len(features)) if self._counts_rows(at)]
        orders = {at: _orderliness(self.table.values[:, at]) for at in dates}
        if max(orders.values(), default=0) < _IN_ORDER:
            return None
        at = max(orders, key=lambda at: orders[at])
        times = self._column(at)
        rows = np.argsort(times, kind="stable")[: np.count_nonzero(~np.isnan(times))]
        is_late = latest_fold(times[rows]) == 0
        random, most = np.random.default_rng(self.seed), self.settings.refit_rows
        earlier, later = rows[~is_late], random.permutation(rows[is_late])[:most]
        # The last rows show the level, and a sample of the others the seasons.
        half = most // 2
        earlier = np.r_[random.permutation(earlier[:-half])[:most], earlier[-half:]]
        predictions = self._refit(self._examples(earlier), self._examples(later).values, 0, True)[0]
        return self._claim("time", (at,), later, predictions)

    def _counts_rows(self, at: int) -> bool:
        """Whether the feature goes up by one from row to row, so that new rows lie beyond it."""
        steps = np.diff(self.table.values[:, at].astype(np.float64))
        return self.table.schema.features[at].is_ordered and np.sum(steps == 1) > _IN_ORDER * len(
            steps
        )

    @property
    def _refit(self) -> Refit:
        assert self.fitted.refit is not None
        return self.fitted.refit

    def _loss(self, rows: Indices, predictions: Floats) -> float:
        """The RMSE or, for classes, the log loss."""
        truth = self._examples(rows)
        return errors_of(predictions, truth.targets, truth.weights)[truth.has_classes]

    def _claim(
        self, validation: Validation, features: tuple[int, ...], rows: Indices, predictions: Floats
    ) -> Claim:
        truth = self.given.targets[self.kept[rows]], self.given.weights[self.kept[rows]]
        error, log_loss = errors_of(predictions, *truth)
        baseline = errors_of(constant_for(self.given), *truth)
        claim = Claim(validation, len(rows), error, baseline[0], log_loss, baseline[1])
        return replace(claim, feature=features[0], further_features=features[1:])


def _losses(predictions: Floats, targets: Floats) -> Floats:
    """Each row's absolute error, or the chance that it gave to other classes than its own."""
    truth = targets > 0 if targets.shape[1] > 1 else targets
    return np.asarray(np.abs(predictions - truth).sum(axis=1))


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


def _orderliness(dates: Floats) -> float:
    """The share of the steps between dates that go the commoner way, or 0 if there are few."""
    steps = np.sign(np.diff(dates[~np.isnan(dates)]))
    count = np.count_nonzero(steps)
    return float(1 + abs(steps.sum()) / count) / 2 if count >= _FEWEST_DATES else 0.0
