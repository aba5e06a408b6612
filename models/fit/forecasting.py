"""Fitting a number in time: the series, their holidays, the other columns, and the model of time.

A table of events, with many rows at one time, is a single series of the mean at each step.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from contnet.arrays import Floats, Indices, Progress
from contnet.data.table import listed_columns
from contnet.errors import InputError, counted
from contnet.learning.examples import Examples
from contnet.models.columns.column import Lessons
from contnet.models.columns.kinds.date import Date
from contnet.models.fit.effects import Explained
from contnet.models.fit.encoding import encode
from contnet.models.fit.fitted import Fitted
from contnet.models.fit.holdout import Holdout
from contnet.models.fit.options import FitOptions
from contnet.models.fit.rolling import Series, smooth_fit
from contnet.models.fit.series import numbered, series_columns
from contnet.models.machines.forecast import Calendar, ForecastMachine, keys_of
from contnet.models.target.link import Link, ScaleName
from contnet.models.target.recall import Recall
from contnet.models.training.table import TrainingTable
from contnet.resources import Resources
from contnet.series.holidays import Holidays
from contnet.series.panel import Panel, find_period, seasonal_naive
from contnet.series.paths import Origins
from contnet.series.timeline import YEAR, Timeline

_JUDGED_SHARE = 0.2
"""Unless a horizon is given, forecasts are judged over this share of the longest series."""
_MOST_STEPS_AHEAD = 5000
_MOST_CELLS_AHEAD = 10**6
"""These two bound how far the paths are worked out, unless a longer horizon is asked for."""
_FEWEST_ROWS_EXPLAINED = 12
_BYTES_A_CELL = 200
_SCALE_ROWS = 50_000
_CURVE_COST = 2
"""A curved scale must raise the log likelihood by so much, which chance seldom does."""


def is_forecast(table: TrainingTable) -> bool:
    """Whether the table gets the model of time. New rows must bring their times for that."""
    if table.time_feature is None or table.classes:
        return False
    return bool(np.ptp(table.values[:, table.time_feature]))


def fit_forecast(
    table: TrainingTable, given: Examples, holdout: Holdout, options: FitOptions, progress: Progress
) -> Fitted:
    """Fit the model of time, with holidays and the other columns where those add anything."""
    resources, names = options.resources(progress), series_columns(table)
    resources.progress("Preparing", 0, 1)
    lessons = Lessons(given.targets, np.ones((1, len(given)), bool), holdout.units(given))
    preprocessing, described = encode(table, lessons, resources, options.seed(), names)
    inputs, time = preprocessing(table.values, table.texts), described.time
    assert time is not None
    named = np.flatnonzero(np.isin(preprocessing.sources, names))
    kinds = ["category" if at in named else kind for at, kind in enumerate(described.kinds)]
    kinds[time] = "unused"
    times, numbers = inputs[:, time], numbered(inputs[:, named])
    first = np.unique(numbers, return_index=True)[1]
    series = _series_of(table, given, times, numbers, options, resources)
    panel, timeline, sizes = series.panel, series.timeline, series.sizes

    holidays, effects = Holidays.none(), np.zeros(len(times))
    if timeline.has_days:
        # A holiday pulls the level around it, so its effect is measured again without that pull.
        for _ in range(2):
            usual = panel.at_rows(series.smooth(series.scores - sizes[numbers] * holidays(times)))
            holidays, effects = Holidays.find(times, (series.scores - usual) / sizes[numbers])
    forecast, learned = series.forecast(effects, resources), None
    calendar, seasons = _calendar(timeline, times), forecast.seasons
    columns = np.setdiff1d(np.flatnonzero(varying(inputs, numbers)), [time])
    if len(columns) and len(times) >= _FEWEST_ROWS_EXPLAINED:
        targets, seen = series.scores / sizes[numbers], replace(described, kinds=kinds)
        rows = Explained(panel, inputs, seen, targets, times, calendar, effects, timeline.cycle)
        if found := rows.learn(columns, options, resources):
            with_columns = series.forecast(effects + found[1], resources)
            if series.error(with_columns) < series.error(forecast):
                forecast, learned, effects = with_columns, found[0], effects + found[1]
    are_idle = bool(len(columns) and not learned)
    _describe(table, series, names, seasons, holidays, has_idle_columns=are_idle)

    validated, held_out = series.validated(forecast), np.full((len(times), 1), np.nan)
    held_out[validated.rows] = validated.predictions
    naive = seasonal_naive(panel.matrix(series.targets), timeline.season, timeline.season)
    machine = ForecastMachine(
        rows=inputs,
        bias=np.zeros(1),
        learned_share=1.0,
        time=time,
        timeline=timeline,
        series=named,
        keys=keys_of(inputs[np.ix_(first, named)]),
        paths=series.paths(forecast, effects),
        sizes=np.r_[sizes, sizes.mean()],
        naive=np.vstack([naive, naive.mean(axis=0)]),
        holidays=holidays,
        calendar=calendar,
        effects=learned,
        reach=int(series.origins.ahead[: validated.claim_rows].max()),
    )
    return Fitted(
        preprocessing=preprocessing,
        imputer=None,
        machine=machine,
        link=series.link,
        recall=Recall.of((), 1),
        inputs=inputs,
        kinds=kinds if learned else [],
        distinct=np.arange(len(inputs)),
        held_out=held_out,
        validated=validated,
    )


def _series_of(
    table: TrainingTable,
    given: Examples,
    times: Floats,
    numbers: Indices,
    options: FitOptions,
    resources: Resources,
) -> Series:
    """The rows on their timeline, with their link and their rolling origins."""
    timeline, targets = timeline_of(table, numbers), given.targets[:, 0]
    panel = Panel(numbers, timeline.steps(times), given.weights)
    count, length = panel.shape
    if length < 2:
        raise InputError("No series has more than one time, so there is nothing to follow.")
    ahead = min(max(2 * length, 2 * timeline.cycle), _MOST_STEPS_AHEAD, _MOST_CELLS_AHEAD // count)
    judged = options.horizon or max(round(_JUDGED_SHARE * length), 1)
    resources.require(
        _BYTES_A_CELL * count * (length + (options.horizon or ahead)),
        f"Forecasting {count:,} series of up to {length:,} steps",
        "Use fewer series or steps, or allow more memory.",
    )
    matrix = panel.matrix(targets)
    if timeline.unit == "number":
        timeline = replace(timeline, periods=find_period(matrix))
    origins = Origins.of(panel, matrix, judged, options.seed())
    horizon = max(options.horizon or ahead, int(origins.ahead.max()))
    link = _link(panel, timeline, targets, options.scale, options.floor(given))
    return Series(panel, timeline, targets, link, origins, horizon, options.scale == "auto")


def timeline_of(table: TrainingTable, numbers: Indices) -> Timeline:
    """The timeline of the table's rows, which belong to the series `numbers`."""
    at = table.time_feature
    assert at is not None
    are_dates = isinstance(table.schema.features[at], Date)
    return Timeline.of(table.values[:, at].astype(np.float64), numbers, are_dates=are_dates)


def _link(panel: Panel, timeline: Timeline, targets: Floats, scale: str, floor: float) -> Link:
    """The scale on which a level and a season leave the likeliest errors, as in Box and Cox."""
    names: list[ScaleName] = ["plain", "root", "log"]
    if scale != "auto":
        return Link.of(next(name for name in names if name == scale), targets, floor)
    if targets.min() < 0 or (targets == 0).mean() > 0.2:
        return Link(floor=floor)
    rows = np.flatnonzero(
        panel.series <= np.cumsum(np.bincount(panel.series)).searchsorted(_SCALE_ROWS)
    )
    some, values = Panel(panel.series[rows], panel.steps[rows], panel.weights[rows]), targets[rows]
    typical = np.maximum(some.means(values), 1e-300)[some.series]

    def surprise(power: float) -> float:
        shifted = values / typical + 0.1 * (not targets.all())
        scores = shifted**power / power if power else np.log(shifted)
        errors = scores - some.at_rows(smooth_fit(some, timeline, scores))
        sizes = np.log(some.means(np.abs(errors)) + 1e-9)[some.series]
        return float(np.sum(sizes + (1 - power) * np.log(shifted))) + _CURVE_COST * (power < 1)

    surprises = [surprise(power) for power in (1, 0.5, 0)[: 2 + targets.all()]]
    return Link.of(names[int(np.argmin(surprises))], targets, floor)


def _calendar(timeline: Timeline, times: Floats) -> Calendar:
    """The cycles that the times go round often enough, and in short enough steps."""
    if timeline.unit == "number":
        return Calendar(tuple(period * timeline.length for period in timeline.periods), False)
    if timeline.unit == "yyyymm":
        return Calendar((100.0,), False)
    span, step = np.ptp(times), np.median(np.diff(np.unique(times)))
    cycles = tuple(days for days in (1.0, YEAR) if span > 1.5 * days and step <= days / 2)
    return Calendar(cycles, bool(span > 10 and step < 7))


def varying(values: Floats, numbers: Indices) -> NDArray[np.bool_]:
    """Whether each column of the `values` changes within any of the series `numbers`."""
    cells, firsts = keys_of(values), np.unique(numbers, return_index=True)[1]
    return np.asarray((cells != cells[firsts[numbers]]).any(axis=0))


def _describe(
    table: TrainingTable,
    series: Series,
    names: list[int],
    seasons: list[float],
    holidays: Holidays,
    *,
    has_idle_columns: bool,
) -> None:
    count, timeline, notes = series.panel.shape[0], series.timeline, table.notes
    by = f", by {listed_columns([table.schema.features[at].name for at in names])}" * (count > 1)
    step = f"{timeline.length:.6g}" if timeline.unit == "number" else timeline.words(1)
    notes.fact(f"Series: {count:,}{by}, with a step of {step}")
    if seasons:
        notes.fact(f"Seasons: {' and '.join(timeline.words(round(p)) for p in seasons)}")
    if len(holidays.rules):
        notes.fact(f"Special days: {counted(len(holidays.rules), 'rule')}, such as a fixed date")
    if table.whole:
        notes.warn("The forecasts rest on the sample alone. Allow more memory to use every row.")
    if has_idle_columns:
        notes.fact("The other columns did not improve the forecasts, so they have no effect.")
