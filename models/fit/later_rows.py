"""Measuring the error on later rows, in a table that runs in order of time but was not said to."""

from dataclasses import replace

import numpy as np

from contnet.arrays import Floats
from contnet.models.columns.column import Column
from contnet.models.columns.identifiers import is_times_name
from contnet.models.columns.kinds.date import Date
from contnet.models.fit.calibrate import constant_for
from contnet.models.fit.corrections import corrected, is_harder
from contnet.models.fit.holdout import periods
from contnet.models.fit.refits import Predicted, Refits
from contnet.models.target.model import TargetModel
from contnet.models.training.table import TrainingTable

_IN_ORDER = 0.9
"""Dates are in order if this share of their steps go one way, as in several series in turn."""
_FEWEST_STEPS = 5


def with_later_rows(model: TargetModel, refits: Refits) -> TargetModel:
    """The model with a claim for later rows, and with a correction if they are harder."""
    if (clock := _clock(refits.table)) is None:
        return model
    later, earlier, baseline = _forecasts(refits, clock)
    # A sample is less to learn from, and its prior flatters it. So both must be easier.
    known = max(earlier, refits.judged, key=refits.loss)
    inputs = model.preprocessing.telling_apart([clock])
    if is_harder(refits, later, known):
        subjects, later = corrected(model, refits, inputs, later, known)
        times = refits.given.values[:, inputs[0]]
        horizon = float(np.nanmax(times) - np.nanmin(times)) / 5
        model = replace(model, subjects=(*model.subjects, replace(subjects, horizon=horizon)))
    elif not isinstance(refits.table.schema.features[clock], Date):
        return model  # The rows may just be sorted by that number.
    claim = refits.claim("time", (clock,), later, baseline)
    return replace(model, other_claims=(*model.other_claims, claim))


def _forecasts(refits: Refits, clock: int) -> tuple[Predicted, Predicted, Floats]:
    """Each of the last two fifths is predicted from the rows before it, since one may be calm.

    It also gives the predictions of those earlier rows, each left out, and the baseline's.
    """
    times, most = refits.column(clock), refits.settings.refit_rows
    rows = np.argsort(times, kind="stable")[: np.count_nonzero(~np.isnan(times))]
    fifths = periods(times[rows])

    def forecast(fifth: int) -> tuple[Predicted, Predicted, Floats]:
        random = np.random.default_rng(refits.seed)
        earlier, later = rows[fifths < fifth], random.permutation(rows[fifths == fifth])[:most]
        # The last rows show the level, and a sample of the others the seasons.
        earlier = np.r_[random.permutation(earlier[: -most // 2])[:most], earlier[-most // 2 :]]
        past = refits.examples(earlier)
        ahead, left_out = refits.refit(past, refits.examples(later).values, 0, anew=True)
        baseline = np.broadcast_to(constant_for(past), ahead.shape)
        return Predicted(later, ahead), Predicted(earlier, left_out), baseline

    each = refits.resources.map(forecast, np.unique(fifths)[1:][-2:].tolist())
    laters, earliers, baselines = zip(*each, strict=True)
    later_rows, predictions = map(np.concatenate, zip(*laters, strict=True))
    return Predicted(later_rows, predictions), earliers[-1], np.vstack(baselines)


def _clock(table: TrainingTable) -> int | None:
    """The feature that the rows are in order of: a date if there is one, or else a number."""
    pairs = enumerate(zip(table.schema.features, table.values.T, strict=True))
    found = [at for at, (column, cells) in pairs if column.is_ordered and _runs(column, cells)]
    return max(found, key=lambda at: isinstance(table.schema.features[at], Date), default=None)


def _runs(column: Column, cells: Floats) -> bool:
    """A number must never turn back, as a month does, and be named as a time or step by one."""
    steps = np.diff(cells[~np.isnan(cells)])
    steps = steps[steps != 0]
    if len(steps) < _FEWEST_STEPS:
        return False
    order = max(np.mean(steps > 0), np.mean(steps < 0))
    if isinstance(column, Date):
        return bool(order >= _IN_ORDER)
    return bool(order == 1 and (is_times_name(column.name) or np.mean(steps == 1) >= _IN_ORDER))
