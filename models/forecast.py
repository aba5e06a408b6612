"""Forecasting the series in a table: which rows to forecast, and their answers.

The model is that of `fit --time`. `contnet forecast` and `contnet.forecast` both come through here.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta, timezone
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from contnet.arrays import Floats, Indices, Progress, blocks, no_progress
from contnet.data.arguments import as_list, in_python
from contnet.data.cells.dates import SECONDS_A_DAY, DateOrder
from contnet.data.frames import as_frame, frame_table, with_index_as_column
from contnet.data.table import ReadOptions, Table, listed_columns
from contnet.errors import InputError, counted, quoted
from contnet.messages import Message, Option
from contnet.models.columns.column import Column, Texts
from contnet.models.columns.kinds.date import Date
from contnet.models.columns.missing_codes import code_limits, without_codes
from contnet.models.fit.forecasting import is_forecast, timeline_of, varying
from contnet.models.fit.options import FitOptions
from contnet.models.fit.recipe import fit_target
from contnet.models.fit.series import numbered, series_columns
from contnet.models.reports.predictions import Wanted, number_names
from contnet.models.scoring import answers, check_levels
from contnet.models.target.conformal import check_level
from contnet.models.target.model import TargetModel
from contnet.models.training.groups_and_times import require_times
from contnet.models.training.roles import DataOptions, find_roles
from contnet.models.training.table import TrainingTable, training_tables
from contnet.series.panel import Panel
from contnet.series.timeline import Timeline

_FEWEST_STEPS = 6
"""By default a forecast covers one cycle of the seasons, or at least so many steps."""
_ROWS_AT_ONCE = 2**14


class _Future(NamedTuple):
    """The rows to forecast: their features' `values`, and how many steps `ahead` they reach.

    Each is named as the table's row at one of the `lines` is.
    """

    values: Floats
    texts: Texts
    lines: Indices
    ahead: int


@dataclass(frozen=True)
class Forecast:
    """A `model` of the `training` rows, and its `answers` by name at the future rows' `inputs`.

    `labels` has the cells that name each row's series, by their positions in the table. Its index
    is the line from which they were copied.
    """

    training: TrainingTable
    model: TargetModel
    inputs: Floats
    labels: pd.DataFrame
    times: Floats
    answers: dict[str, Floats]

    @property
    def positions(self) -> list[int]:
        return list(map(int, self.labels.columns))

    @property
    def time_column(self) -> Column:
        assert self.training.time_feature is not None
        return self.training.schema.features[self.training.time_feature]

    def stamps(self, times: Floats) -> Any:
        """The `times` as dates on their local clock, or as numbers, if possible whole."""
        if isinstance(self.time_column, Date):
            return np.round(times * SECONDS_A_DAY).astype(np.int64).astype("M8[s]")
        is_whole = np.allclose(times, np.round(times), 0, 1e-9)
        return np.round(times).astype(np.int64) if is_whole else times


def forecast(
    frame: Any,
    *,
    time: str,
    target: str | None = None,
    series: str | Sequence[str] = (),
    horizon: int | None = None,
    interval: float | None = None,
    quantiles: float | Sequence[float] = (),
    keep_outliers: bool = False,
    drop: str | Sequence[str] = (),
    missing: str | float | Sequence[str | float] = (),
    decimal: str | None = None,
    date_order: DateOrder | None = None,
) -> pd.DataFrame:
    """Forecast each series in a frame of any library, as `contnet forecast` does.

    Parameters
    ----------
    frame
        A row for each series and time. Last rows with no target are rows to forecast, and bring
        what is known in advance, such as prices.
    time, target, series
        The names of the columns. The time may be the index. By default the target is the last
        column, and the columns that name a series are found.
    horizon
        The steps to forecast after each series' end. By default these are the rows with no target
        or, if there are none, one season.
    interval, quantiles
        They add `lower` and `upper`, which cover this share, and a column for each quantile.
    keep_outliers, drop, missing, decimal, date_order
        They are the command's flags of the same names.

    Returns
    -------
    pandas.DataFrame
        The series' columns, the time, `prediction`, and any ranges. Its `attrs` hold the `rmse`
        from rolling origins, and the `seasonal_naive_rmse` on the same rows.

    Examples
    --------
    >>> sales = {"year": range(2001, 2021), "units": [10 + 2 * at for at in range(20)]}
    >>> forecast(sales, time="year", horizon=2).round().to_numpy().tolist()
    [[2021.0, 50.0], [2022.0, 52.0]]
    """
    if (rows := as_frame(frame)) is None:
        raise InputError("`forecast` needs a data frame, or a dict of columns.")
    rows = with_index_as_column(rows, [time, *as_list(series)])
    reading = ReadOptions(
        decimal=decimal, date_order=date_order, missing=tuple(map(str, as_list(missing)))
    )
    options = DataOptions(
        targets=list(map(str, as_list(target))),
        drop=list(map(str, as_list(drop))),
        series=list(map(str, as_list(series))),
        time=str(time),
        keep_outliers=keep_outliers,
        reading=reading,
    )
    with in_python(stacklevel=2, as_flags=("time",)) as notes:
        table = frame_table(rows, None, reading)
        wanted = Wanted(interval=interval, quantiles=list(dict.fromkeys(as_list(quantiles))))
        made = forecast_table(table, options, horizon, wanted, no_progress)
        notes += table.notes
        claim = made.model.claim
        if claim.error > claim.baseline_error:
            notes.warn("From rolling origins, the seasonal naive forecast had the smaller error.")
    places = made.labels.index.to_numpy() - 1
    result = rows.take(made.positions, axis=1).take(places).reset_index(drop=True)
    at = made.time_column.position
    result[rows.columns[at]] = _typed_like(rows.iloc[:, at], made)
    result = result.assign(**made.answers).dropna(subset=rows.columns[at], ignore_index=True)
    result.attrs = {"rmse": claim.error, "seasonal_naive_rmse": claim.baseline_error}
    return result


def _typed_like(given: pd.Series, made: Forecast) -> pd.Series:
    """The future times with the periods or the zone of the `given` ones. A skipped hour is NaT."""
    times, column = pd.Series(made.stamps(made.times)), made.time_column
    if isinstance(given.dtype, pd.PeriodDtype):
        return times.dt.to_period(given.array.freq)
    if isinstance(column, Date) and column.zone:
        zone = column.zone.name or timezone(timedelta(minutes=column.zone.offsets[-1]))
        is_first = ~made.labels.assign(time=made.times).duplicated().to_numpy()
        times = times.dt.tz_localize(zone, ambiguous=is_first, nonexistent="NaT")
    with suppress(pd.errors.OutOfBoundsDatetime):  # Nanoseconds end in 2262.
        times = times.astype(given.dtype) if given.dtype.kind == "M" else times
    return times


def forecast_table(
    table: Table, options: DataOptions, horizon: int | None, wanted: Wanted, progress: Progress
) -> Forecast:
    """Fit the model of time to the rows that have a target, and forecast the later ones."""
    is_whole = isinstance(horizon, Integral) and not isinstance(horizon, bool)
    if horizon is not None and not (is_whole and horizon > 0):
        message = "{--horizon} must be a whole number of steps from 1 up, not {horizon!r}."
        raise InputError(Message(message, horizon=horizon))
    if wanted.interval is not None:
        check_level(wanted.interval)
    check_levels(wanted.quantiles)
    cells, training = _read(table, options, progress)
    names = series_columns(training)
    positions = [training.schema.features[at].position for at in names]
    numbers = numbered(training.values[:, names])
    _require_one_row_a_time(table, training, numbers, cells[positions])
    training = replace(training, series=tuple(names))
    future = _future(table, cells, training, numbers, horizon)
    training = _with_known_columns(training, numbers, future)

    fitting = FitOptions(prior="learned", horizon=future.ahead)
    model = fit_target(training, progress, fitting)
    assert model.distribution is not None
    outermost = max(wanted.interval or 0.5, *(max(q, 1 - q) for q in (0.5, *wanted.quantiles)))
    model.distribution.require_level(outermost, "interval or quantile")
    inputs, resources = model.preprocessing(future.values, future.texts), fitting.resources(None)
    features = training.schema.features
    scores = np.vstack(
        [
            answers(model, features, inputs[part], wanted.interval, resources, wanted.quantiles)
            for part in blocks(len(inputs), _ROWS_AT_ONCE)
        ]
    )
    named = dict(zip(number_names(wanted), scores.T, strict=True))
    labels, times = cells.loc[future.lines, positions], future.values[:, training.time_feature]
    made = Forecast(training, model, inputs, labels, times, named)
    if taken := named.keys() & {table.names[at] for at in (*positions, made.time_column.position)}:
        raise InputError(f"The forecast has a column {quoted(min(taken))} too. Rename the table's.")
    return made


def _read(
    table: Table, options: DataOptions, progress: Progress
) -> tuple[pd.DataFrame, TrainingTable]:
    """All the table's cells, and the rows that have a target."""
    roles = find_roles(table, options)
    if len(roles.targets) > 1:
        raise InputError(Message("A forecast has one {--target}. Forecast each column in turn."))
    used = [table.find(name, Option("series")) for name in options.series] + [roles.time]
    if len(set(used)) < len(used) or not set(used) <= set(roles.features):
        raise InputError(
            Message("Name each column only once in {--time}, {--series} and {--drop}.")
        )
    cells = table.read_whole(FitOptions().resources(progress), roles.targets)
    table = replace(table, blocks=iter([cells]))
    (training,) = training_tables(table, replace(options, task="regression"), None, no_progress)
    if not is_forecast(training):
        raise InputError(Message("{--time} needs a column of numbers or dates, not of categories."))
    return cells, training


def _require_one_row_a_time(
    table: Table, training: TrainingTable, numbers: Indices, labels: pd.DataFrame
) -> None:
    assert training.times is not None
    cells = numbered(np.c_[numbers, training.times])
    if cells.max() + 1 == len(cells):
        return
    first, second = training.lines[cells == np.argmax(np.bincount(cells) > 1)][:2]
    which = "".join(f" and {quoted(str(cell))}" for cell in labels.loc[first])
    raise InputError(
        Message(
            "{file}: {word}s {first} and {second} are both for the same time{which}. Name the "
            "columns that tell them apart in {--series}, or add such rows up.",
            file=table.path,
            word=table.row_word,
            first=first,
            second=second,
            which=which,
        )
    )


def _future(
    table: Table,
    cells: pd.DataFrame,
    training: TrainingTable,
    numbers: Indices,
    horizon: int | None,
) -> _Future:
    """The table's own rows after their series' ends or, up to a `horizon`, a row for each step."""
    time, names, schema = training.time_feature, list(training.series), training.schema
    assert time is not None
    timeline = timeline_of(training, numbers)
    last = Panel(numbers, timeline.steps(training.values[:, time]), np.ones(len(numbers))).last
    firsts = np.unique(numbers, return_index=True)[1]

    others = cells[~cells.index.isin(training.lines)]
    if len(others):
        others = others[np.isnan(training.target.read(table, others[training.target.position]))]
    values, texts = np.empty((0, len(schema.features))), {}
    if len(others):
        limits = code_limits(schema.features, ~np.isnan(training.values).any(axis=0))
        rows = without_codes(table, schema.read(table, others), limits)
        values, texts = rows.values.astype(np.float64), rows.texts()
        require_times(table, others.index, schema.features[time].position, values[:, time])
    known = numbered(np.vstack([training.values[firsts][:, names], values[:, names]]))[len(last) :]
    ahead = timeline.steps(values[:, time]) - np.r_[last, last.max()][known.clip(max=len(last))]
    _note_gaps(table, training.target.name, others.index, ahead)
    if (is_new := known >= len(last)).any():
        line = others.index[is_new][0]
        outcome = "It is left out." if horizon else "It gets the mean of the other series."
        table.notes.warn(
            f"The series at {table.row_word} {line} has no target. {outcome}", row=line
        )
    if horizon is None and (ahead > 0).any():
        lines = others.index.to_numpy(np.intp)[ahead > 0]
        return _Future(values[ahead > 0], texts, lines, int(ahead.max()))

    horizon = horizon or max(timeline.cycle, _FEWEST_STEPS)
    _require_room(len(last), horizon, len(schema.features))
    made = _steps_ahead(training, timeline, last, firsts, horizon)
    is_given = (ahead > 0) & (ahead <= horizon) & ~is_new
    made[(known * horizon + ahead - 1)[is_given]] = values[is_given]
    return _Future(made, texts, np.repeat(training.lines[firsts], horizon), horizon)


def _note_gaps(table: Table, target: str, lines: pd.Index, ahead: Indices) -> None:
    """Of the rows with no target, only those within a series deserve a word."""
    table.notes[:] = [n for n in table.notes if not (n.column == target and n.row in lines[:1])]
    if len(gaps := lines[ahead <= 0]):
        first = f"the first at {table.row_word} {gaps[0]}"
        table.notes.fact(f"Gaps: {counted(len(gaps), 'row')} with no target, {first}")


def _require_room(count: int, horizon: int, width: int) -> None:
    FitOptions().resources(None).require(
        8 * count * horizon * (width + 25),
        f"Forecasting {count:,} series over {horizon:,} steps",
        "Use a shorter horizon.",
    )


def _steps_ahead(
    training: TrainingTable, timeline: Timeline, last: Indices, firsts: Indices, horizon: int
) -> Floats:
    """A row for each series and each step after its `last`, with only its name and its time."""
    names = list(training.series)
    made = np.full((len(last) * horizon, training.values.shape[1]), np.nan)
    made[:, names] = np.repeat(training.values[firsts][:, names], horizon, axis=0)
    steps = last[:, None] + np.arange(1, horizon + 1)
    made[:, training.time_feature] = timeline.times(steps.ravel())
    return made


def _with_known_columns(
    training: TrainingTable, numbers: Indices, future: _Future
) -> TrainingTable:
    """The table with those columns emptied that the future rows mostly lack."""
    past, later = (np.isfinite(values).mean(axis=0) for values in (training.values, future.values))
    is_unknown = later < past / 2
    is_unknown[list(training.series)] = False
    if not is_unknown.any():
        return training
    lost = np.flatnonzero(is_unknown & varying(training.values, numbers))
    if len(lost):
        names = listed_columns([training.schema.features[at].name for at in lost])
        training.notes.warn(
            f"Left out, since their future is not given: {names}. To use them, add the future rows "
            "with an empty target."
        )
    return replace(training, values=np.where(is_unknown, np.nan, training.values))
