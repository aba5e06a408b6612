"""A user's training file, read into numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from contnet._errors import InputError, did_you_mean
from contnet._types import Indices
from contnet.data._readers._cells import clean_text
from contnet.data._readers._open import open_table
from contnet.data._readers._table import (
    Notes,
    ReadOptions,
    Table,
    column_phrase,
    counted,
    listed_columns,
    name_key,
    quoted,
)
from contnet.models._inference import infer_feature, infer_target, looks_like_identifier
from contnet.models._preprocessing import Preprocessing
from contnet.models._schema import Column, DecimalMark, Schema, Task, read_values


@dataclass(frozen=True)
class DataOptions:
    """What the user said about the columns. Each is given by its name or 1-based position."""

    target: str | None = None
    task: Task | None = None
    drop: Sequence[str] = ()
    categorical: Sequence[str] = ()
    standardize: bool = True
    reading: ReadOptions = field(default_factory=ReadOptions)


@dataclass(frozen=True)
class Dataset:
    """The rows that have a target. Nothing has yet been learnt from their values.

    `values` (rows, features) holds numbers and category codes, with NaN where one is missing.
    `targets` (rows,) holds numbers, or indices into `classes`.
    """

    schema: Schema
    values: NDArray[Any]
    targets: NDArray[Any]
    standardize: bool
    notes: Notes

    @property
    def task(self) -> Task:
        return self.schema.task

    @property
    def classes(self) -> tuple[str, ...]:
        return self.schema.target.categories

    def preprocessing(self, rows: Indices | slice = slice(None)) -> Preprocessing:
        """Learn from these rows alone. Call the result on any rows of `values`."""
        features = self.schema.features
        return Preprocessing.learn(features, self.values[rows], standardize=self.standardize)


def read_dataset(path: Path, options: DataOptions) -> Dataset:
    with open_table(path, options.reading) as table:
        target_at, feature_positions, categorical = _roles(table, options)
        frame = table.read_whole()
    header = ", with a header" if table.has_header else ""
    size = f"{counted(len(frame), 'row')}, {counted(len(table.names), 'column')}"
    table.notes.facts.append(f"Read {path}: {size} ({table.format}{header})")

    target = infer_target(
        table, frame[target_at], target_at, options.task, categorical=target_at in categorical
    )
    targets = target.read(table, frame[target_at])
    known = targets >= 0 if target.kind == "category" else ~np.isnan(targets)
    if not known.all():
        _report_missing_targets(table, frame, target, known)
        frame, targets = frame[known], targets[known]

    is_stored = frame.dtypes.to_numpy() != np.dtype(object)
    features = tuple(
        Column(table.names[position], position, "number")
        if is_stored[position] and position not in categorical
        else infer_feature(table, frame[position], position, categorical=position in categorical)
        for position in feature_positions
    )
    remedy = ", or name the column after --categorical or --drop"
    values = read_values(table, frame, features, feature_positions, remedy)
    _describe(features, values, options.standardize, table.notes)
    _warn_of_totals(table, frame.index[-1], np.column_stack([values[:, :3], targets]))
    first_index = table.libsvm_indices.start if table.libsvm_indices else None
    schema = Schema(
        table.names,
        table.has_header,
        features,
        target,
        first_index,
        cast("DecimalMark | None", table.known_decimal_mark),
        target_in_features=table.holds_only_features and not table.has_labels,
    )
    return Dataset(
        schema,
        values,
        targets.astype(np.intp) if target.kind == "category" else targets,
        options.standardize,
        table.notes,
    )


def _roles(table: Table, options: DataOptions) -> tuple[int, list[int], set[int]]:
    """The positions of the target, the features, and the columns declared to be categories."""
    last = len(table.names) - 1
    dropped = {_find_column(table, name, "--drop") for name in options.drop}
    if options.target is not None:
        target = _find_column(table, options.target, "--target")
    elif table.holds_only_features and not table.has_labels:
        raise InputError(
            f"{table.path} holds features but no labels. Pass --labels FILE, or --target COL."
        )
    else:
        target = last
    if table.has_labels and target != last:
        raise InputError(f"The labels are the target of {table.path}. Leave out --target.")
    if target in dropped:
        raise InputError(
            f"Cannot drop the target, {column_phrase(table.names[target])}. "
            "Name another target with --target."
        )
    features = sorted(set(range(last + 1)) - dropped - {target})
    if not features:
        raise InputError(
            f"{table.path} has no column to learn from besides the target. Separate its columns "
            "with commas, semicolons, tabs or spaces, and keep at least one."
        )
    categorical = {_find_column(table, name, "--categorical") for name in options.categorical}
    return target, features, categorical


def _find_column(table: Table, wanted: str, flag: str) -> int:
    """By exact name, then by a name that differs in case or spacing, then by position."""
    wanted = clean_text(wanted)
    if wanted in table.names:
        return table.names.index(wanted)
    alike = [at for at, name in enumerate(table.names) if name_key(name) == name_key(wanted)]
    if len(alike) == 1:
        return alike[0]
    if wanted.isdecimal() and len(wanted) < 10 and 1 <= int(wanted) <= len(table.names):
        return int(wanted) - 1
    hint = f"Give a position from 1 to {len(table.names)}."
    if table.has_header and not wanted.lstrip("-").isdecimal():
        hint = did_you_mean(wanted, table.names)
    raise InputError(f"{flag}: {table.path} has no column {quoted(wanted)}. {hint}")


def _report_missing_targets(
    table: Table, frame: pd.DataFrame, target: Column, known: NDArray[np.bool_]
) -> None:
    if not known.any():
        raise InputError(
            f"The target, {column_phrase(target.name)} of {table.path}, has no values. "
            "Name another column with --target."
        )
    table.notes.warnings.append(
        f"Left out {counted(int(np.sum(~known)), 'row')} with no target, the first at "
        f"{table.row_word} {frame.index[~known][0]}."
    )


def _describe(
    features: Sequence[Column], values: NDArray[Any], standardize: bool, notes: Notes
) -> None:
    def names(chosen: Any) -> list[str]:
        return [column.name for column, flag in zip(features, chosen, strict=True) if flag]

    scaled = "standardised" if standardize else "not standardised"
    for kind, described in (
        ("number", f"Numeric, {scaled}"),
        ("date", f"Dates, as days, {scaled}"),
        ("category", "Categories, one-hot"),
    ):
        if of_kind := names([column.kind == kind for column in features]):
            notes.facts.append(f"{described}: {listed_columns(of_kind)}")

    missing = np.isnan(values).sum(axis=0)
    if missing.any():
        cells = counted(int(missing.sum()), "missing cell")
        notes.facts.append(f"Imputed: {cells} in {listed_columns(names(missing))}")
    varies = np.fmax.reduce(values, axis=0) > np.fmin.reduce(values, axis=0)
    varies |= [column.kind == "category" for column in features] & (missing % len(values) > 0)
    if not varies.all():
        notes.facts.append(f"Constant or empty, ignored: {listed_columns(names(~varies))}")
    if not varies.any():
        notes.warnings.append("No feature varies, so every prediction will be the same.")
    for column, cells_of_column in zip(features, values.T, strict=True):
        if looks_like_identifier(column, cells_of_column):
            notes.warnings.append(
                f"{quoted(column.name)} looks like an identifier, which would only add noise or "
                f"leak the order of the rows. If it is one, pass --drop {quoted(column.name)}."
            )


def _warn_of_totals(table: Table, last_row: int, values: NDArray[Any]) -> None:
    """A row of totals with no word in it can be told only by its sums."""
    above, last = np.nansum(values[:-1], axis=0), values[-1]
    is_sum = np.isclose(above, last, rtol=1e-6, atol=0) & (np.sum(values[:-1] > 0, axis=0) > 4)
    if is_sum.sum() >= 2:
        table.notes.warnings.append(
            f"The last row ({table.row_word} {last_row}) looks like the totals of the others. "
            "If it is, delete it."
        )
