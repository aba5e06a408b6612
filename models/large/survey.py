"""One pass over all the rows of a very large table, for whatever its sample has missed.

It reads every cell, so a faulty one stops the fit before the long work.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from contnet.arrays import Floats, Indices
from contnet.data.cells.values import distinct_texts, is_missing, spell
from contnet.data.notes import Note, Notes
from contnet.data.table import Piece, Table, column_phrase
from contnet.messages import Message
from contnet.models.columns.kinds.category import UNSEEN
from contnet.models.columns.kinds.number import Number
from contnet.models.columns.schema import Rows
from contnet.models.columns.tally import Tally, cells_in
from contnet.models.large.row_reader import RowReader, holding
from contnet.models.large.sorting import lots
from contnet.models.training.groups_and_times import require_times
from contnet.models.training.table import TrainingTable

_LEAST_OF_A_KIND = 20
"""A sample gets so many rows of a rare class, or with a rare flag, so that some are judged."""
_WILD_WIDTHS = 10
"""A value that lies so many times the sample's range beyond it gets a warning."""


@dataclass(frozen=True)
class Wanted:
    """The targets that a sample lacks: those `among` some classes, or outside a range."""

    among: Floats
    low: float = -np.inf
    high: float = np.inf

    @classmethod
    def of(cls, sample: TrainingTable) -> Self:
        if sample.classes:
            counts = np.bincount(sample.targets, minlength=len(sample.classes))
            return cls(np.r_[UNSEEN, np.flatnonzero(counts < _LEAST_OF_A_KIND)])
        low, high = float(sample.targets.min()), float(sample.targets.max())
        if low == high:  # The other rows may show that these are classes.
            return cls(np.empty(0), low, high)
        # One target of 0 rules out a plain logarithm, and a negative one a floor at 0.
        floor, reach = np.nextafter(0, 1) if low > 0 else -np.inf if low else 0, high - low
        return cls(np.empty(0), max(floor, low - _WILD_WIDTHS * reach), high + _WILD_WIDTHS * reach)

    def __call__(self, targets: Floats) -> NDArray[np.bool_]:
        return np.asarray(
            np.isin(targets, self.among) | (targets < self.low) | (targets > self.high)
        )


@dataclass(frozen=True)
class Steady:
    """The `features` in which all but a few of a sample's rows have one value, the `usual` one."""

    features: Indices
    usual: Floats

    @classmethod
    def of(cls, sample: TrainingTable) -> Self:
        # Most of these first rows have any such value, so it is their median.
        head = np.sort(sample.values[: 2 * _LEAST_OF_A_KIND + 1], axis=0)
        usual = head[len(head) // 2]
        is_steady = _differ(sample.values, usual).sum(axis=0) < _LEAST_OF_A_KIND
        return cls(np.flatnonzero(is_steady), usual[is_steady])

    def departures(self, rows: Rows) -> NDArray[np.bool_]:
        """Which of these features' cells (rows, features) are not as usual."""
        departs = _differ(rows.values[:, self.features], self.usual)
        # A column that is empty in the sample counts as numbers, among which a word is missing.
        for at in np.flatnonzero(np.isnan(self.usual)):
            texts, codes = distinct_texts(rows.block[rows.positions[self.features[at]]])
            departs[:, at] |= ~np.array(list(map(is_missing, texts)))[codes]
        return departs


def _differ(values: NDArray[Any], usual: Floats) -> NDArray[np.bool_]:
    return np.asarray((values != usual) & ~(np.isnan(values) & np.isnan(usual)))


@dataclass(frozen=True)
class Survey:
    """What some rows hold."""

    tally: Tally
    """This is the tally of the usable rows: those that have a weight and any target."""
    rows: Indices
    """These (targets,) count the rows that have each target."""
    class_totals: Floats
    """These (classes,) are the total weights of the classes."""
    target_spans: Floats
    """These (2, targets) are the least and the largest value of each target."""
    warnings: dict[str | None, Note]
    """A warning about each column that has any, by the column's name."""
    rare: list[pd.DataFrame]
    """Some rows with `Wanted` targets, or that vary a `Steady` feature. A last column says how."""

    @classmethod
    def of(
        cls, reader: RowReader, wanted: Sequence[Wanted], steady: Steady, piece: Piece
    ) -> list[Self]:
        """One survey, or none if no row has any weight."""
        table = holding(reader.table, None)
        parts = [
            cls._of_block(reader, wanted, steady, table, *own)
            for own in reader.blocks(piece, table)
        ]
        return [cls.joined(parts)] if parts else []

    @classmethod
    def _of_block(
        cls,
        reader: RowReader,
        wanted: Sequence[Wanted],
        steady: Steady,
        table: Table,
        block: pd.DataFrame,
        weights: Floats,
    ) -> Self:
        schema, rare = reader.schema, []
        targets, known = reader.targets(table, block)
        for target, own, is_wanted in zip(schema.targets, targets.T, wanted, strict=True):
            if (chosen := is_wanted(own)).any():
                kinds = block[target.position][chosen].astype(str) if target.categories else ""
                rare.append(block[chosen].assign(kind=f"{target.position} " + kinds))
        totals = np.zeros(len(schema.classes))
        if len(totals):
            np.add.at(totals, targets[known[:, 0], 0].astype(np.intp), weights[known[:, 0]])
        usable = np.flatnonzero(known.any(axis=1))
        block, targets = block.iloc[usable], targets[usable]
        table.notes.clear()
        tally = Tally.zero(len(schema.features))
        if len(block):
            rows = reader.features(table, block)
            tally = rows.tally()
            departs = steady.departures(rows)
            for at in np.flatnonzero(departs.any(axis=0)):
                rare.append(block[departs[:, at]].assign(kind=f"feature {at}"))
            for column, cells in zip(rows.features, rows.values.T, strict=True):
                if column.position == reader.roles.time and not column.categories:
                    require_times(table, block.index, column.position, cells)
        warnings = {note.column: note for note in table.notes}
        rare = _few_of_each_kind(rare)
        return cls(tally, known.sum(axis=0), totals, _spans(targets), warnings, rare)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(
            sum((part.tally for part in parts[1:]), parts[0].tally),
            np.sum([part.rows for part in parts], axis=0),
            np.sum([part.class_totals for part in parts], axis=0),
            _spans(np.vstack([part.target_spans for part in parts])),
            {name: note for part in reversed(parts) for name, note in part.warnings.items()},
            _few_of_each_kind([rows for part in parts for rows in part.rare]),
        )

    def with_rare_rows(self, sample: pd.DataFrame) -> pd.DataFrame:
        rows = pd.concat([sample, *(own.drop(columns="kind") for own in self.rare)])
        return rows[~rows.index.duplicated()].sort_index()

    def notes(self, samples: Sequence[TrainingTable]) -> Notes:
        """What to add to the notes of the `samples`, of which each target has one."""
        notes, features = Notes(), samples[0].schema.features
        if self.tally.unseen.any():
            cells = cells_in(features, self.tally.unseen)
            notes.fact(f"Categories that the sample lacks, taken as one: {cells}")
        warned = {note.column for note in samples[0].notes.at_level("warning")}
        notes += [note for name, note in self.warnings.items() if name not in warned]
        ranges = [_spans(samples[0].values), *(_spans(own.targets[:, None]) for own in samples)]
        columns = [*features, *samples[0].schema.targets]
        spans = np.hstack([[self.tally.low, self.tally.high], self.target_spans])
        for column, (low, high), ends in zip(columns, np.hstack(ranges).T, spans.T, strict=True):
            if not (isinstance(column, Number) and low < high):
                continue
            is_wild = np.maximum(low - ends, ends - high) > _WILD_WIDTHS * (high - low)
            for text in map(spell, ends[is_wild]):
                notes.warn(
                    Message(
                        "In {column}, {text} lies far from every row of the sample. If it stands "
                        "for a missing value, pass {--missing:{text}}.",
                        column=column_phrase(column.name),
                        text=text,
                    ),
                    column=column.name,
                )
        return notes


def _spans(values: NDArray[Any]) -> Floats:
    if not len(values):
        return np.full((2, values.shape[1]), np.nan)
    return np.array([np.fmin.reduce(values), np.fmax.reduce(values)], np.float64)


def _few_of_each_kind(frames: list[pd.DataFrame]) -> list[pd.DataFrame]:
    """Those with the lowest lots, which include any that the sample has."""
    if not frames:
        return []
    rows = pd.concat(frames)
    return [
        rows.iloc[np.argsort(lots(rows.index.to_numpy()))].groupby("kind").head(_LEAST_OF_A_KIND)
    ]
