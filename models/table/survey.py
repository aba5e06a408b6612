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
from contnet.data.table import Notes, Piece, Table, column_phrase, listed_columns
from contnet.errors import counted
from contnet.models.table.row_reader import RowReader, holding
from contnet.models.table.schema import UNSEEN, Column
from contnet.models.table.training_table import TrainingTable

_LEAST_OF_A_CLASS = 2


@dataclass(frozen=True)
class Survey:
    """What some rows hold. Warnings are by the index of their feature."""

    rows: Indices
    """(targets,): how many rows have each."""
    unseen: Indices
    """(features,): the cells with a category that the sample lacks."""
    spans: Floats
    """(2, features): the least and the largest."""
    warnings: dict[int, str]
    rare: list[pd.DataFrame]
    """Rows with a kind of target that the sample lacks, which their last column names."""

    @classmethod
    def of(cls, reader: RowReader, lacking: Sequence[Floats], piece: Piece) -> list[Self]:
        """One survey, or none if no row has any weight. `lacking` is from `lacking_targets`."""
        table = holding(reader.table, None)
        parts = [
            cls._of_block(reader, lacking, table, own) for own, _ in reader.blocks(piece, table)
        ]
        return [cls.joined(parts)] if parts else []

    @classmethod
    def _of_block(
        cls, reader: RowReader, lacking: Sequence[Floats], table: Table, block: pd.DataFrame
    ) -> Self:
        table.notes.warnings.clear()
        values, rows, rare = reader.values(table, block), [], []
        warnings = {
            at: warning
            for warning in table.notes.warnings
            for at, column in enumerate(reader.features)
            if _is_about(warning, column)
        }
        for target, wanted in zip(reader.targets, lacking, strict=True):
            targets = target.read(table, cells := block[target.position])
            rows.append(np.sum(~np.isnan(targets)))
            is_rare = np.isin(targets, wanted) if target.categories else np.sign(targets) < wanted
            if is_rare.any():
                kinds = cells if target.categories else pd.Series(np.sign(targets), cells.index)
                rare.append(block.assign(kind=f"{target.position} " + kinds.astype(str))[is_rare])
        unseen = (values == UNSEEN).sum(axis=0) * [
            own.kind == "category" for own in reader.features
        ]
        return cls(np.array(rows), unseen, _spans(values), warnings, _few_of_each_kind(rare))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(
            np.sum([part.rows for part in parts], axis=0),
            np.sum([part.unseen for part in parts], axis=0),
            _spans(np.vstack([part.spans for part in parts])),
            {at: own for part in reversed(parts) for at, own in part.warnings.items()},
            _few_of_each_kind([rows for part in parts for rows in part.rare]),
        )

    def with_rare_rows(self, sample: pd.DataFrame) -> pd.DataFrame:
        rows = pd.concat([sample, *(own.drop(columns="kind") for own in self.rare)])
        return rows[~rows.index.duplicated()].sort_index()

    def notes(self, features: Sequence[Column], said: Notes) -> Notes:
        """What to add to the notes that the sample has `said`."""
        notes = Notes()
        if self.unseen.any():
            cells = counted(int(self.unseen.sum()), "cell")
            names = listed_columns(
                [features[at].name for at in np.flatnonzero(self.unseen).tolist()]
            )
            notes.facts.append(
                f"Categories that the sample lacks, taken as one: {cells} in {names}"
            )
        for at, warning in sorted(self.warnings.items()):
            if not any(_is_about(own, features[at]) for own in said.warnings):
                notes.warnings.append(warning)
        return notes


def lacking_targets(sample: TrainingTable) -> Floats:
    """The classes of which it has too few rows or, for a number, the sign of its least target.

    One target of 0 rules out a plain logarithm, and a negative one a floor at 0.
    """
    if sample.classes:
        return np.asarray(
            np.r_[UNSEEN, np.flatnonzero(np.bincount(sample.targets) < _LEAST_OF_A_CLASS)]
        )
    return np.asarray(np.sign(sample.targets.min(keepdims=True)))


def _is_about(warning: str, column: Column) -> bool:
    return any(column_phrase(column.name) + end in warning for end in ":, ")


def _spans(values: NDArray[Any]) -> Floats:
    return np.array([np.fmin.reduce(values), np.fmax.reduce(values)], np.float64)


def _few_of_each_kind(frames: list[pd.DataFrame]) -> list[pd.DataFrame]:
    return [pd.concat(frames).groupby("kind").head(_LEAST_OF_A_CLASS)] if frames else []
