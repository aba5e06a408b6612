"""Scoring every row of a table with the models of its targets, batch by batch."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from contnet.arrays import Floats, Progress
from contnet.data.block import Block
from contnet.data.table import Table, column_phrase
from contnet.errors import InputError
from contnet.learning.predictor import FEW_QUERIES
from contnet.messages import Message, Option
from contnet.models.columns.column import Column
from contnet.models.columns.matching import target_position
from contnet.models.columns.new_rows import NewRows
from contnet.models.computer import local_resources
from contnet.models.explain.shift import ShiftWatch
from contnet.models.machines.forecast import ForecastMachine
from contnet.models.target.model import TargetModel
from contnet.models.validation import is_finite_number
from contnet.resources import ONE_THREAD, Resources

_ROWS_HANDED_OVER = 2**15
"""A batch has at most so many rows, since their scores may be turned into text."""


@dataclass(frozen=True)
class Batch:
    """Consecutive rows of a table. The lists have an entry for each target."""

    scores: list[Floats]
    """Logits (rows, classes) or predictions (rows, 1), then any bounds, quantiles and chances."""
    targets: list[pd.Series]
    """The targets' cells, if they were asked for."""
    cells: Block
    """Those, and any columns that the blocks hold beyond the table's own."""


def score_targets(
    reader: NewRows,
    models: Sequence[TargetModel],
    table: Table,
    progress: Progress,
    *,
    level: float | None = None,
    quantiles: Sequence[float] = (),
    above: Sequence[float] = (),
    with_targets: bool = False,
    with_baselines: bool = False,
) -> Iterator[Batch]:
    """Score every target in one pass over the table.

    A `level` adds the bounds of an interval or, for classes, a 1 for each that is in the set of
    labels. Then come `quantiles`, and chances `above` values.
    `with_baselines`, a forecast's last column is the seasonal naive one.
    """
    computer = ONE_THREAD
    for each in models:  # What cannot be given is refused before any work.
        _check_wanted(each, level, quantiles, above)
    if with_targets and len(models) > 1 and table.has_labels and not table.chosen_labels:
        raise InputError("This model has several targets. Give the labels a column for each.")
    targets_at = [_locate_target(reader, each, table) for each in models] if with_targets else []
    # Local fits embed their training rows again for each batch, so they need as many new rows.
    machines = [each.machine for each in models if each.machine.neighbourhoods > 1]
    gathered = max((machine.stored_rows for machine in machines), default=0)
    watch = ShiftWatch(reader, models[0])

    def scored(stepped: Callable[[float], None], index: int, matrix: Floats) -> Floats:
        nonlocal computer

        def advance(_: str, done: float, total: float) -> None:
            stepped((index + done / total) / len(models))

        if not index:
            watch.add(matrix)
        # Finding out what the computer offers takes longer than a few rows do.
        if computer is ONE_THREAD and len(matrix) > FEW_QUERIES:
            computer = local_resources()
        resources = computer if len(matrix) > FEW_QUERIES else ONE_THREAD
        resources = replace(resources, progress=advance) if gathered else resources
        model = models[index]
        scores = answers(model, reader.schema.features, matrix, level, resources, quantiles, above)
        if with_baselines and isinstance(model.machine, ForecastMachine):
            return np.column_stack([scores, model.machine.baseline(matrix)])
        return scores

    for matrices, cells, stepped in reader.batches(table, progress, targets_at, gathered):
        scores = list(map(partial(scored, stepped), range(len(models)), matrices))
        for rows, some in cells.slices(_ROWS_HANDED_OVER):
            yield Batch([own[rows] for own in scores], [some[at] for at in targets_at], some)
    for warning in watch.warnings():
        table.notes.warn(warning)


def answers(
    model: TargetModel,
    features: Sequence[Column],
    matrix: Floats,
    level: float | None,
    resources: Resources,
    quantiles: Sequence[float] = (),
    above: Sequence[float] = (),
) -> Floats:
    """The columns of one target in a `Batch`, for the inputs `matrix`."""
    scores = model.scores(matrix, resources)
    if not (level or quantiles or above):
        return scores
    if level and model.classes:
        return np.hstack([scores, model.label_sets(matrix, scores, level)])
    predictive = model.predictive(matrix, scores, features)
    columns = [scores, predictive.bounds(level)] if level else [scores]
    if quantiles:
        columns.append(predictive.quantiles(np.array(quantiles, np.float64)))
    if above:
        columns.append(np.round(predictive.chances_above(np.array(above, np.float64)), 5))
    return np.concatenate(columns, axis=1)


def check_levels(quantiles: Sequence[float]) -> None:
    if odd := [own for own in quantiles if not (is_finite_number(own) and 0 < own < 1)]:
        raise InputError(
            Message("{--quantiles} must lie between 0 and 1, such as 0.9, not {odd!r}.", odd=odd[0])
        )


def _check_wanted(
    model: TargetModel, level: float | None, quantiles: Sequence[float], above: Sequence[float]
) -> None:
    if model.distribution is None:
        if quantiles or above:
            flag = Option("quantiles" if quantiles else "chance-above")
            raise InputError(
                Message(
                    "{flag} is for regression, and this model has classes. Leave it out.", flag=flag
                )
            )
        if level:
            model.require_sets(level)
        return
    check_levels(quantiles)
    if odd := [own for own in above if not is_finite_number(own)]:
        raise InputError(Message("{--chance-above} must be a number, not {odd!r}.", odd=odd[0]))
    if level:
        model.distribution.require_level(level)
    if quantiles or above:
        outermost = max((max(own, 1 - own) for own in quantiles), default=0.5)
        model.distribution.require_level(outermost, "quantile")


def _locate_target(reader: NewRows, model: TargetModel, table: Table) -> int:
    reader.positions(table)  # A lack of features is the greater fault, so it is named first.
    position = target_position(reader.schema, table, model.target)
    if position is None:
        raise InputError(
            Message(
                "{file} lacks the target, {column}. Add it, or pass {--labels} FILE.",
                file=table.path,
                column=column_phrase(model.name),
            )
        )
    return position
