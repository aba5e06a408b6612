"""Reading a table for a fit: its values as numbers and codes, and what to tell the user."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from contnet.arrays import Floats, Indices, Progress, no_progress
from contnet.data.notes import Notes
from contnet.data.reading import open_table
from contnet.data.table import Table
from contnet.errors import InputError, counted, quoted
from contnet.messages import Message, Option
from contnet.models.columns.column import Column
from contnet.models.columns.kinds.number import Number
from contnet.models.columns.missing_codes import far_codes
from contnet.models.columns.preprocessing import NUMERIC, Preprocessing
from contnet.models.columns.schema import DecimalMark, Rows, Schema, Task
from contnet.models.computer import local_resources, parse_size
from contnet.models.large.sorting import WholeTable
from contnet.models.training.far_values import (
    warn_of_codes,
    warn_of_serial_dates,
    without_sure_codes,
    without_totals,
)
from contnet.models.training.features import describe_features, infer_features, settle_features
from contnet.models.training.groups_and_times import (
    on_local_clock,
    read_groups,
    read_times,
    stray_rows,
    time_feature,
)
from contnet.models.training.leaks import warn_of_leaks
from contnet.models.training.roles import DataOptions, Roles, find_roles
from contnet.models.training.targets import as_numbers, infer_targets
from contnet.models.training.weights import balanced, read_weights, without_weightless_rows
from contnet.models.training.wild_targets import WildTargets
from contnet.resources import Resources
from contnet.solvers.problem import TILE

_NO_LIMITS = (-np.inf, np.inf)


@dataclass(frozen=True)
class TrainingTable:
    """The rows of a table that have a target, as numbers, before anything is learnt from them.

    `values` (rows, features) holds numbers, category codes and keys of `texts`, or NaN if missing.
    `targets` (rows,) holds numbers, or indices into `classes`.
    """

    schema: Schema
    target: Column
    """This is the one of the schema's targets that these rows are for."""
    values: NDArray[Any]
    targets: NDArray[Any]
    standardize: bool
    notes: Notes
    weights: Floats | None = None
    groups: Indices | None = None
    """The rows of a group, such as a subject, are held out together. There are two or more."""
    times: Floats | None = None
    """If given, a fit is judged on the latest rows. They vary, and none is missing."""
    texts: dict[float, str] = field(default_factory=dict)
    """The text of each key in the columns of text."""
    time_feature: int | None = None
    """The index among the features of the column that gave the `times`, if it is one of them."""
    series: tuple[int, ...] = ()
    """The indices of the features that name the series, if the user gave them."""
    lines: Indices = field(default_factory=lambda: np.empty(0, np.intp))
    """(rows,): each row's number in the file, counted as messages count it."""
    row_word: str = "row"
    """What messages call that number: "line" or "row"."""
    reading: Notes = field(default_factory=Notes)
    """The notes as they stood once the file was read."""
    class_weights: Floats | None = None
    """(classes,): the factor in `weights` that a row has from its class."""
    whole: Callable[[Preprocessing], WholeTable] | None = None
    """If these rows are a sample, it gives all the rows, as the inputs of that preprocessing."""
    limits: tuple[float, float] = _NO_LIMITS
    """A target that reaches one of these is wild, and its row is left out."""
    about_run: list[str] = field(default_factory=list)
    """What to say of this run of the fit, such as that it resumed. The model does not keep it."""

    @property
    def task(self) -> Task:
        return self.schema.task

    @property
    def classes(self) -> tuple[str, ...]:
        return self.target.categories

    @property
    def size(self) -> int:
        """The bytes that its arrays and texts take."""
        arrays = self.values, self.targets, self.weights, self.groups, self.times, self.lines
        texts = sum(map(sys.getsizeof, self.texts.values()))
        return texts + sum(array.nbytes for array in arrays if array is not None)

    def preprocessing(
        self,
        rows: Indices | slice = slice(None),
        resources: Resources | None = None,
        *,
        centre: bool = False,
    ) -> Preprocessing:
        """The fixed prior's scaling and one-hot encoding, learnt from these rows alone.

        It is refused if a fit to all of them would pass the budget, or else the free memory.
        """
        features = self.schema.features
        steps = Preprocessing.learn(
            features, self.values[rows], standardize=self.standardize, centre=centre
        )
        count, inputs = len(self.values), len(steps.sources)
        remedy: str | Message
        purpose, remedy = f"A matrix of {count:,} rows and {inputs:,} inputs", "Use fewer rows"
        if (steps.levels != NUMERIC).any():
            widest = features[np.bincount(steps.sources[steps.levels != NUMERIC]).argmax()]
            purpose += ", with the categories one-hot encoded,"
            remedy = Message("Pass {--drop:{name}}, use fewer rows", name=quoted(widest.name))
        resources = resources or local_resources()
        size = matrix_size(count, inputs, resources)
        resources.require(size, purpose, Message("{remedy}, or allow more memory.", remedy=remedy))
        return steps


def matrix_size(rows: int, inputs: int, resources: Resources) -> int:
    """The bytes that a fit needs for three copies of its input matrix and of each thread's rows."""
    return 3 * 8 * inputs * (rows + min(rows, TILE * resources.threads))


def read_training_table(path: Path, options: DataOptions) -> TrainingTable:
    (training,) = read_training_tables(path, options)
    return training


def read_training_tables(
    path: Path, options: DataOptions, memory: str | None = None, progress: Progress = no_progress
) -> list[TrainingTable]:
    """The training tables of a file, with all its rows. See `training_tables`."""
    with open_table(path, options.reading, targets=options.targets) as table:
        return training_tables(table, options, memory, progress)


def training_tables(
    table: Table,
    options: DataOptions,
    memory: str | float | None,
    progress: Progress,
    *,
    is_sample: bool = False,
) -> list[TrainingTable]:
    """A training table for each target, of the rows that have it. The first holds the notes.

    Reading stays within `memory`, such as "4GB", and within what is free.
    """
    resources = local_resources(None if memory is None else parse_size(memory), progress)
    roles = find_roles(table, options)
    frame = without_totals(table, _cells(table, roles, resources, is_sample=is_sample))
    if roles.weight is not None:
        frame = without_weightless_rows(table, frame, roles.weight)
    columns, targets = infer_targets(table, frame, roles, options)
    has_target = np.asarray(~np.isnan(targets).all(axis=1))
    times = None
    if roles.time is not None:
        times = read_times(table, frame[has_target], roles.time)
        strays = stray_rows(table, frame[roles.time][has_target], times)
        has_target[np.flatnonzero(has_target)[strays]], times = False, np.delete(times, strays)
    if not has_target.all():
        frame, targets = frame[has_target], targets[has_target]
    weights = None if roles.weight is None else read_weights(table, frame, roles.weight)
    class_weights = np.array(options.class_weights) if options.class_weights else None
    if options.balance_classes:
        class_weights = balanced(table, columns[0], targets[:, 0], weights)
    if class_weights is not None:
        weights = class_weights[targets[:, 0].astype(np.intp)] * (1 if weights is None else weights)
    groups = None if roles.group is None else read_groups(table, frame, roles.group)

    schema = Schema(
        names=table.names,
        has_header=table.has_header,
        features=infer_features(table, frame, roles, options),
        targets=columns,
        first_libsvm_index=table.libsvm_indices.start if table.libsvm_indices else None,
        decimal_mark=cast("DecimalMark | None", table.known_decimal_mark),
        target_in_features=table.holds_only_features and not table.has_labels,
        missing=options.reading.missing,
        outcomes=tuple(at for at in (*roles.targets, roles.weight) if at is not None),
    )
    rows = without_sure_codes(table, schema.read(table, frame), {*roles.kinds, roles.time})
    rows = settle_features(table, rows, targets, times, roles, options)
    clock = None if times is None else time_feature(rows, times, roles.time)
    if clock is not None:
        rows = on_local_clock(table, rows, clock)
    limits = [
        _settle_wild_targets(table, rows, column, cells, options, clock)
        for column, cells in zip(columns, targets.T, strict=True)
    ]
    columns = tuple(map(_with_means, columns, targets.T))
    schema = replace(schema, features=tuple(rows.features), targets=columns)
    _warn_of_doubtful_values(table, rows, columns, targets, roles)
    describe_features(rows.features, rows.tally(), table.notes, standardize=options.standardize)
    series = {table.find(name, Option("series")): None for name in options.series}
    shared = TrainingTable(
        schema=schema,
        target=schema.targets[0],
        values=rows.values,
        targets=targets,
        standardize=options.standardize,
        notes=table.notes,
        weights=weights,
        groups=groups,
        times=times,
        texts=rows.texts(),
        time_feature=clock,
        series=tuple(rows.positions.index(at) for at in series),
        lines=frame.index.to_numpy(np.intp),
        row_word=table.row_word,
        reading=Notes(table.notes),
        class_weights=class_weights,
    )
    return [_for_target(shared, *target) for target in zip(columns, targets.T, limits, strict=True)]


def _cells(table: Table, roles: Roles, resources: Resources, *, is_sample: bool) -> pd.DataFrame:
    """All the table's cells, with a note of how many they are."""
    as_spelt = {at for at, declared in table.declared.items() if declared != "number"}
    as_spelt |= roles.kinds.keys()
    as_spelt -= {at for at, kind in roles.kinds.items() if kind is Number}
    frame = table.read_whole(resources, set(roles.features) - as_spelt - {roles.time})
    table.notes.fact(
        Message(
            "Read {file}: {rows}, {columns} ({format}{header})",
            file=table.path,
            rows=counted(table.row_count or len(frame), "row"),
            columns=counted(len(table.names), "column"),
            format=table.format,
            header=", with a header" if table.has_header else "",
        )
    )
    if is_sample:
        table.notes.fact(
            f"Too large to hold, so the counts below are from a sample of {len(frame):,} rows"
        )
    return frame


def _with_means(target: Column, values: Floats) -> Column:
    """The target with its mean, or with each class's share."""
    known, classes = values[~np.isnan(values)], len(target.categories)
    if not classes:
        return replace(target, means=(float(known.mean()),))
    shares = np.bincount(known.astype(np.intp), minlength=classes) / len(known)
    return replace(target, means=tuple(shares.tolist()))


def _settle_wild_targets(
    table: Table, rows: Rows, target: Column, cells: Floats, options: DataOptions, clock: int | None
) -> tuple[float, float]:
    """Name any wild targets, and empty their `cells` unless they are kept. Give the limits.

    `clock` is the feature that holds the times, if one does.
    """
    if not isinstance(target, Number):
        return _NO_LIMITS
    wild, is_kept = WildTargets.of(cells, rows), options.keep_outliers or options.for_fixed_prior
    if clock is not None and not far_codes(cells):
        is_kept |= wild.may_return(rows.features[clock], rows.values[:, clock])
    wild.report(table, rows.block.index, target, cells, left_out=not is_kept)
    if is_kept:
        return _NO_LIMITS
    cells[wild.rows] = np.nan
    return wild.limits


def _warn_of_doubtful_values(
    table: Table, rows: Rows, columns: Sequence[Column], targets: Floats, roles: Roles
) -> None:
    """Warn of leaks, of doubtful codes for a missing value, and of dates that became numbers."""
    lines = rows.block.index
    numbers = {
        column.position: cells
        for column, cells in zip(rows.features, rows.values.T, strict=True)
        if isinstance(column, Number)
    }
    for target, cells in zip(columns, targets.T, strict=True):
        numbers[target.position] = as_numbers(table, target, cells)
        warn_of_leaks(rows.features, rows.values, target, cells, table.notes, roles.time)
    named = {column.position for column in columns if isinstance(column, Number)}
    named |= roles.kinds.keys()
    warn_of_codes(table, lines, {at: cells for at, cells in numbers.items() if at not in named})
    warn_of_serial_dates(table, numbers)


def _for_target(
    shared: TrainingTable, target: Column, cells: Floats, limits: tuple[float, float]
) -> TrainingTable:
    """The rows that have this target. Only those of the first target come with the notes."""
    rows = ~np.isnan(cells) if np.isnan(cells).any() else slice(None)
    weights, groups, times = (
        cast(Any, None if column is None else column[rows])
        for column in (shared.weights, shared.groups, shared.times)
    )
    for flag, column in ((Option("group"), groups), (Option("time"), times)):
        if column is not None and not np.ptp(column):
            raise InputError(
                Message(
                    "{flag} is the same in all the rows that have the target {name}, so none can "
                    "be held out. Leave out that target, or {flag}.",
                    flag=flag,
                    name=quoted(target.name),
                )
            )
    return replace(
        shared,
        target=target,
        limits=limits,
        values=shared.values[rows],
        targets=cells.astype(np.intp) if target.categories else cells[rows],
        notes=shared.notes if target is shared.target else Notes(),
        weights=weights,
        groups=groups,
        times=times,
        lines=shared.lines[rows],
        about_run=[],
    )
