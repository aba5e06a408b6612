"""A training table's features: the kind of each, those to leave out, and what to say of them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from contnet.arrays import Floats
from contnet.data.cells.values import holds_plain_numbers
from contnet.data.header import without_row_names
from contnet.data.notes import Note, Notes
from contnet.data.table import Table, listed_columns
from contnet.errors import quoted
from contnet.messages import Message, Option
from contnet.models.columns.column import Candidate, Column
from contnet.models.columns.identifiers import follows
from contnet.models.columns.kinds import all_kinds, recognised
from contnet.models.columns.kinds.category import Category
from contnet.models.columns.kinds.number import Number
from contnet.models.columns.schema import Rows
from contnet.models.columns.tally import Tally, cells_in
from contnet.models.training.roles import DataOptions, Roles

_EARLIEST_DATE = 19_000_000
"""Only a column with a larger number can hold dates that are written as 19000101 is."""


def infer_features(
    table: Table, frame: pd.DataFrame, roles: Roles, options: DataOptions
) -> tuple[Column, ...]:
    """The features, each of the kind that the user gave or else of the one that recognises it."""
    positions = without_row_names(table, frame, roles.features, {*roles.kinds, roles.time}, "fact")
    is_plain = np.array(list(map(holds_plain_numbers, frame.dtypes)))
    head = frame.head(10).loc[:, is_plain].to_numpy(float)
    is_plain[is_plain] = ~(head > _EARLIEST_DATE).any(axis=0)
    kinds = all_kinds()

    def infer(position: int) -> Column:
        given = roles.kinds.get(position)
        if is_plain[position] and not given:  # This saves going through a wide table by column.
            return Number(table.names[position], position)
        candidate = Candidate(table, frame[position], bool(given), options.for_fixed_prior)
        return (given or recognised(candidate, kinds)).infer(candidate)

    return tuple(map(infer, positions))


def settle_features(
    table: Table,
    rows: Rows,
    targets: Floats,
    times: Floats | None,
    roles: Roles,
    options: DataOptions,
) -> Rows:
    """The training rows without identifiers, and with what their values show of each feature."""
    kept = _without_identifiers(table, rows, targets, times, roles, options)
    values = rows.values if len(kept) == len(rows.features) else rows.values[:, kept]
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    features = []
    for index, at in enumerate(kept):
        column, cells = rows.features[at], values[:, index]
        if options.for_fixed_prior and isinstance(column, Category):
            column = column.commonest(cells, table.notes)
        features.append(column.after_reading(cells, float(low[index]), float(high[index])))
    positions = [column.position for column in features]
    return replace(rows, features=features, values=values, positions=positions)


def _without_identifiers(
    table: Table,
    rows: Rows,
    targets: Floats,
    times: Floats | None,
    roles: Roles,
    options: DataOptions,
) -> list[int]:
    """The features' indices, but for those that surely only name their rows.

    Those that may do so stay, with a warning.
    """
    verdicts = [
        "no"
        if column.position in (*roles.kinds, roles.time)
        or (times is not None and (cells == times).all())
        else column.names_its_row(cells, targets, table)
        for column, cells in zip(rows.features, rows.values.T, strict=True)
    ]
    kept, only_identifiers = [], set(verdicts) == {"surely"}
    for at, (column, verdict) in enumerate(zip(rows.features, verdicts, strict=True)):
        may_go = not (options.for_fixed_prior and column.suits_fixed_prior)
        if verdict == "surely" and may_go and not only_identifiers:
            _note_identifier(table, column, rows.values[:, at], targets, options)
            continue
        kept.append(at)
        if verdict != "no":
            message = Message(
                "{name} looks like an identifier, which would only add noise or leak the order of "
                "the rows. If it is one, pass {--drop:{name}}.",
                name=quoted(column.name),
            )
            table.notes.warn(message, column=column.name)
    return kept


def _note_identifier(
    table: Table, column: Column, values: Floats, targets: Floats, options: DataOptions
) -> None:
    """Say that the column is ignored, in place of the notes on how it was read.

    If the `targets` follow its `values`, it may be a measurement after all, so that is a warning.
    """
    notes, matters = table.notes, follows(targets, values)
    notes[:] = [note for note in notes if note.column != column.name]
    message = Message("Only names its row, ignored: {name}", name=quoted(column.name))
    if 2 * len(values) < (table.row_count or 0):  # It may repeat in the other rows.
        message = Message("Hardly repeats in the sample, ignored: {name}", name=quoted(column.name))
    if matters:
        message = Message(
            "{name} was ignored as an identifier, though the target follows it",
            name=quoted(column.name),
        )
    if not options.for_fixed_prior:
        option = Option("numeric" if column.is_ordered else "text", quoted(column.name))
        message += Message(". To use it, pass {option}.", option=option)
    notes.append(Note("warning" if matters else "fact", message, column.name))


def describe_features(
    features: Sequence[Column], tally: Tally, notes: Notes, *, standardize: bool
) -> None:
    """List the features by kind, count the missing cells, and name those that never vary."""
    # The measurements come first, and text last.
    for kind in sorted(all_kinds(), key=lambda kind: (not kind.is_ordered, kind.likely_topics)):
        if names := [column.name for column in features if type(column) is kind]:
            scaled = ", not standardised" if kind.is_ordered and not standardize else ""
            notes.fact(f"{kind.heading}{scaled}: {listed_columns(names)}")
    if tally.missing.any():
        notes.fact(f"Imputed: {cells_in(features, tally.missing, 'missing cell')}")
    # Among labels, an empty cell is one more label.
    has_gaps = (tally.missing > 0) & (tally.missing < tally.rows)
    varies = (tally.high > tally.low) | (has_gaps & [not column.is_ordered for column in features])
    if not varies.all():
        constant = [features[at].name for at in np.flatnonzero(~varies).tolist()]
        notes.fact(f"Constant or empty, ignored: {listed_columns(constant)}")
    if not varies.any():
        notes.warn("No feature varies, so every prediction will be the same.")
