"""The errors for new subjects and for later rows, where a table hints that they will be asked for.

A fit that holds out single rows says nothing of either. So its priors are fitted again to a sample,
with a subject's rows or the latest rows held out. Nothing is learnt again, which keeps this cheap.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from contnet.arrays import Floats, Indices, root_mean_square
from contnet.learning.local import affordable, fit_locally
from contnet.learning.patch import ALONE
from contnet.models.columns.identifiers import is_identifiers_name
from contnet.models.columns.kinds.category import UNSEEN
from contnet.models.columns.kinds.date import Date
from contnet.models.columns.preprocessing import Preprocessing
from contnet.models.fit.blend import Blend, by_kind
from contnet.models.fit.calibrate import constant_for, errors_of
from contnet.models.fit.holdout import Holdout, group_folds, latest_fold
from contnet.models.fit.parts import Parts
from contnet.models.fit.trial import unwatched
from contnet.models.target.imputer import MARGIN
from contnet.models.target.provenance import Claim
from contnet.models.training.table import TrainingTable
from contnet.resources import Resources
from contnet.solvers.fit import Validation

_FEWEST_SUBJECTS, _FEWEST_NAMED_SUBJECTS = 10, 4
"""A column of subjects has so many values, or the second number if it is named as an identifier."""
_LEAST_SHARE, _LEAST_WORTH = 0.01, 0.05
"""A column may matter if it has the first share of the embedding, and if that share of the variance
that the model explains is worth the second share of the rest."""
_MOST_LIKENESS = 0.3
"""Whole numbers whose neighbours' targets are more correlated than this are measurements."""
_COLUMNS_TRIED = 2
_ROWS_A_SUBJECT = 8
"""A sample may take so many rows of each subject, or more if the subjects are few."""
_WORSE = 1.15
"""The error for new subjects is given if their loss is so many times that of known ones."""
_IN_ORDER = 0.9
"""Dates are in order if this share of their steps go one way, as in several series in turn."""
_FEWEST_DATES = 5


@dataclass(frozen=True)
class Refits:
    """A finished fit, whose trial has the rows `kept` of the `table`."""

    table: TrainingTable
    kept: Indices
    preprocessing: Preprocessing
    parts: Parts
    blend: Blend
    resources: Resources

    def claims(self, holdout: Holdout) -> tuple[Claim, ...]:
        """Those that the table calls for, and that the fit's own `holdout` does not give."""
        subjects = self._for_new_subjects() if holdout.name == "rows" else None
        later = self._for_later_rows() if holdout.name != "time" else None
        return tuple(claim for claim in (subjects, later) if claim)

    def _for_new_subjects(self) -> Claim | None:
        # The finest column is the likeliest subject: a patient lies within a ward.
        found = sorted(self._subject_columns(), key=lambda each: -each[1].max())
        claims = [self._without_subjects(*each) for each in found[:_COLUMNS_TRIED]]
        return max(filter(None, claims), key=_loss, default=None)

    def _subject_columns(self) -> Iterator[tuple[int, Indices]]:
        """Each feature that matters and repeats as a subject does, with each row's subject."""
        targets, shares = self.blend.trial.examples.targets, self._shares()
        is_worth = shares * self._explained_odds() >= _LEAST_WORTH
        for at in np.flatnonzero(is_worth & (shares >= _LEAST_SHARE)).tolist():
            column, cells = self.table.schema.features[at], self.table.values[self.kept, at]
            values, subjects, sizes = np.unique(cells, return_inverse=True, return_counts=True)
            is_named = is_identifiers_name(column.name)
            repeating = (sizes > 1) & ~np.isnan(values)
            if repeating.sum() < (_FEWEST_NAMED_SUBJECTS if is_named else _FEWEST_SUBJECTS):
                continue
            if isinstance(column, Date) or not len(cells) / 4 < sizes[repeating].sum():
                continue
            if is_named or not column.is_ordered or _are_codes(values, subjects, targets):
                yield at, subjects

    def _explained_odds(self) -> float:
        """The variance of the held-out predictions, over their mean squared error."""
        blend = self.blend
        made = blend.predictions(blend.mix)[blend.judged]
        truth = blend.trial.given.targets[blend.judged]
        errors = made - (truth > 0 if blend.trial.given.has_classes else truth)
        spread, error = root_mean_square(made - made.mean(axis=0)), root_mean_square(errors)
        return min(spread / error, 100) ** 2 if error else 1e4

    def _shares(self) -> Floats:
        """Each feature's share in the variance of the first prior's embeddings."""
        values = self.blend.trial.given.values
        totals = np.zeros(len(self.table.schema.features))
        for embedding in self.parts.priors[0].mixture.embeddings:
            variances = embedding.basis(values[:: 1 + len(values) // 300]).var(axis=0)
            variances *= embedding.weights**2 * (1 + (embedding.directions**2).sum(axis=1))
            np.add.at(totals, self.preprocessing.sources[embedding.basis.sources], variances)
        return totals / (totals.sum() or 1)

    def _without_subjects(self, at: int, subjects: Indices) -> Claim | None:
        """The claim for new values of this feature, if they are plainly harder than known ones."""
        trial = self.blend.trial
        rows = _whole_subjects(subjects, trial.settings.refit_rows, trial.seed)
        folds = group_folds(subjects[rows], trial.settings.folds, trial.seed)
        is_number = self.table.schema.features[at].is_ordered
        cells = self.table.values[self.kept[rows]]
        # The prior has learnt each label's level, and new numbers mostly go on from the last.
        low, high = np.nanmin(cells[:, at]), np.nanmax(cells[:, at])
        cells[:, at] = high + MARGIN * (high - low) if is_number else UNSEEN
        queries = np.stack([self.preprocessing(cells, self.table.texts), trial.given.values[rows]])
        made = np.empty((3, len(rows), trial.given.targets.shape[1]))
        for fold in np.unique(folds).tolist():
            inside = folds == fold
            asked = queries[:, inside].reshape(-1, queries.shape[2])
            new, made[2, ~inside] = self._refit(rows[~inside], asked, fold)
            made[:2, inside] = np.split(new, 2)
        claim, among, known = (self._claim("groups", at, rows, each) for each in made)
        # Any measurement does badly beyond its range, but only a code does so among the others.
        return claim if _loss(among if is_number else claim) > _WORSE * _loss(known) else None

    def _for_later_rows(self) -> Claim | None:
        features, trial = self.table.schema.features, self.blend.trial
        dates = [at for at, column in enumerate(features) if isinstance(column, Date)]
        dates = dates or [at for at in range(len(features)) if self._counts_rows(at)]
        orders = {at: _orderliness(self.table.values[:, at]) for at in dates}
        if max(orders.values(), default=0) < _IN_ORDER:
            return None
        at = max(orders, key=lambda at: orders[at])
        times = self.table.values[self.kept, at]
        rows = np.argsort(times, kind="stable")[: np.count_nonzero(~np.isnan(times))]
        is_late = latest_fold(times[rows]) == 0
        random, most = np.random.default_rng(trial.seed), trial.settings.refit_rows
        earlier, later = rows[~is_late], random.permutation(rows[is_late])[:most]
        # The last rows show the level, and a sample of the others the seasons.
        half = most // 2
        earlier = np.r_[random.permutation(earlier[:-half])[:most], earlier[-half:]]
        predictions = self._refit(earlier, trial.given.values[later], 0)[0]
        return self._claim("time", at, later, predictions)

    def _counts_rows(self, at: int) -> bool:
        """Whether the feature goes up by one from row to row, so that new rows lie beyond it."""
        steps = np.diff(self.table.values[:, at].astype(np.float64))
        return self.table.schema.features[at].is_ordered and np.mean(steps == 1) > _IN_ORDER

    def _refit(self, rows: Indices, queries: Floats, turn: int) -> tuple[Floats, Floats]:
        """What the blend on these `rows` alone predicts at the `queries`, and at each row left out.

        The learned priors take turns.
        """
        trial, priors, resources = self.blend.trial, self.parts.priors, self.resources.quiet()
        learned, settings = len(self.parts.learned), affordable(trial.settings, resources)
        examples = replace(trial.examples[rows], blocks=np.full(len(rows), ALONE))
        outputs = []
        for prior in priors[turn % learned], *priors[learned:]:
            fit, held_out = fit_locally(prior, examples, settings, resources, trial.seed, unwatched)
            outputs.append(np.vstack([fit.predict(examples.values, queries, resources), held_out]))
        mixed = self.blend.mix(by_kind(np.hstack(outputs), examples.targets.shape[1]))
        made = trial.form.predictions(mixed)
        return made[: len(queries)], made[len(queries) :]

    def _claim(self, validation: Validation, at: int, rows: Indices, predictions: Floats) -> Claim:
        given = self.blend.trial.given
        truth = given.targets[rows], given.weights[rows]
        error, log_loss = errors_of(predictions, *truth)
        baseline = errors_of(constant_for(given), *truth)
        return Claim(validation, len(rows), error, baseline[0], log_loss, baseline[1], feature=at)


def _loss(claim: Claim) -> float:
    return claim.error if np.isnan(claim.log_loss) else claim.log_loss


def _are_codes(values: Floats, subjects: Indices, targets: Floats) -> bool:
    """Whether the distinct `values` are whole numbers, whose order says little of the targets."""
    if (np.nan_to_num(values) % 1).any():
        return False
    sizes, centred = np.bincount(subjects), targets - targets.mean(axis=0)
    means = np.array([np.bincount(subjects, output) for output in centred.T]) / np.sqrt(sizes)
    return bool((means[:, 1:] * means[:, :-1]).sum() < _MOST_LIKENESS * (means**2).sum())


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
