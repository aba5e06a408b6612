"""The errors for new subjects and for later rows, where a table hints that they will be asked for.

A fit that holds out single rows says nothing of either. So it is done again on a sample, with whole
subjects or the latest rows held out.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from contnet.arrays import Floats, Indices
from contnet.learning.examples import Examples
from contnet.models.columns.column import Column
from contnet.models.columns.identifiers import is_times_name
from contnet.models.columns.kinds.date import Date
from contnet.models.fit.calibrate import constant_for, distribution_of
from contnet.models.fit.fitted import Fitted, Validated
from contnet.models.fit.holdout import Holdout, periods
from contnet.models.fit.new_categories import for_new_categories
from contnet.models.fit.new_subjects import for_new_subjects
from contnet.models.fit.options import FitOptions
from contnet.models.fit.refits import Predicted, Refits
from contnet.models.machines.learned import LearnedMachine
from contnet.models.target.cutoffs import Cutoffs
from contnet.models.target.model import TargetModel
from contnet.models.target.provenance import Claim
from contnet.models.training.table import TrainingTable

_IN_ORDER = 0.9
"""Times are in order if this share of their steps go one way, as in several series in turn."""
_FEWEST_STEPS = 5
_FEWEST_KNOWN = 20


def with_other_claims(
    model: TargetModel, table: TrainingTable, given: Examples, fitted: Fitted, options: FitOptions
) -> TargetModel:
    """The model with the claims that the table calls for, and that its own claim does not give."""
    if fitted.refit is None or model.claim.validation == "time":
        return model
    refits, claims = Refits.of(table, given, fitted, options), []
    if model.claim.validation == "rows" and (found := for_new_subjects(model, refits)):
        claims.append(found.claim)
        # A very large model keeps only a sample's subjects, so it cannot tell which ones are new.
        if not table.whole:
            model = replace(model, subjects=(found.subjects,))
            model = _for_known_subjects(model, fitted, given, found.were_known)
    if model.classes and isinstance(model.machine, LearnedMachine):
        model = replace(model, subjects=(*model.subjects, *for_new_categories(model, refits)))
    if (clock := _clock(table)) is not None:
        claims.append(_for_later_rows(refits, clock))
    return replace(model, other_claims=tuple(claims))


def _for_known_subjects(
    model: TargetModel, fitted: Fitted, given: Examples, were_known: NDArray[np.bool_]
) -> TargetModel:
    """The model whose ranges and sets rest only on the judged rows whose subjects `were_known`."""
    if were_known.all() or were_known.sum() < _FEWEST_KNOWN:
        return model
    judged, rows = fitted.validated, fitted.validated.rows[were_known]
    predictions, weights = judged.predictions[were_known], judged.weights[were_known]
    validated = Validated(rows, predictions, weights, len(rows), judged.growth[were_known])
    distribution = distribution_of(replace(fitted, validated=validated), given, Holdout())
    if distribution and model.distribution:  # No level is refused that was given before.
        return replace(model, distribution=replace(distribution, rows=model.distribution.rows))
    known = Cutoffs.of(replace(model.held_out, judged=rows))
    cutoffs = model.cutoffs and known and replace(model.cutoffs, for_sets=known.for_sets)
    return replace(model, cutoffs=cutoffs)


def _for_later_rows(refits: Refits, clock: int) -> Claim:
    """Each of the last two fifths is predicted from the rows before it. One could be a calm one."""
    times, most = refits.column(clock), refits.settings.refit_rows
    rows = np.argsort(times, kind="stable")[: np.count_nonzero(~np.isnan(times))]
    fifths = periods(times[rows])

    def forecast(fifth: int) -> tuple[Indices, Floats, Floats]:
        random = np.random.default_rng(refits.seed)
        earlier, later = rows[fifths < fifth], random.permutation(rows[fifths == fifth])[:most]
        # The last rows show the level, and a sample of the others the seasons.
        earlier = np.r_[random.permutation(earlier[: -most // 2])[:most], earlier[-most // 2 :]]
        past = refits.examples(earlier)
        predictions, _ = refits.refit(past, refits.examples(later).values, 0, True)
        return later, predictions, np.broadcast_to(constant_for(past), predictions.shape)

    each = refits.resources.map(forecast, np.unique(fifths)[1:][-2:].tolist())
    later, predictions, baseline = map(np.concatenate, zip(*each, strict=True))
    return refits.claim("time", (clock,), Predicted(later, predictions), baseline)


def _clock(table: TrainingTable) -> int | None:
    """The feature that the rows are in order of: a date if there is one, or else a number."""
    features = table.schema.features
    orders = {
        at: (isinstance(column, Date), order)
        for at, (column, cells) in enumerate(zip(features, table.values.T, strict=True))
        if _tells_time(column, cells) and (order := _orderliness(cells)) >= _IN_ORDER
    }
    return max(orders, key=lambda at: orders[at], default=None)


def _tells_time(column: Column, cells: Floats) -> bool:
    """Whether it is a date, or a number that is named as a time or goes up by one in each row."""
    if isinstance(column, Date) or not column.is_ordered:
        return isinstance(column, Date)
    counts_rows = np.count_nonzero(np.diff(cells) == 1) > _IN_ORDER * (len(cells) - 1)
    return bool(counts_rows) or is_times_name(column.name)


def _orderliness(times: Floats) -> float:
    """The share of the steps between times that go the commoner way, or 0 if there are few."""
    steps = np.sign(np.diff(times[~np.isnan(times)]))
    count = np.count_nonzero(steps)
    return float(1 + abs(steps.sum()) / count) / 2 if count >= _FEWEST_STEPS else 0.0
