"""Reading all the rows of a very large table in the way that its sample was read."""

import copy
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from contnet.arrays import Floats
from contnet.data.table import Piece, Table
from contnet.learning.patch import ALONE
from contnet.models.columns.column import Column
from contnet.models.columns.kinds.number import Number
from contnet.models.columns.missing_codes import code_limits, without_codes
from contnet.models.columns.preprocessing import Preprocessing
from contnet.models.columns.schema import Rows, Schema
from contnet.models.large.sorting import Records
from contnet.models.training.groups_and_times import group_keys
from contnet.models.training.roles import Roles
from contnet.models.training.table import TrainingTable
from contnet.models.training.targets import are_known
from contnet.models.training.weights import checked_weights
from contnet.solvers.problem import MergedRows

_BANDS, _STEPS_A_BAND = 32, 1e4
"""A number is rounded to so small a part of the narrowest of so many bands of its quantiles."""


def holding(table: Table, rows: pd.DataFrame | None) -> Table:
    """The table with these rows alone, and with notes of its own. With none, it can be pickled."""
    own = {name: copy.deepcopy(getattr(table, name)) for name in ("notes", "date_orders")}
    blocks = iter([] if rows is None else [rows])
    return replace(table.with_blocks(blocks), share_read=float, warned_columns=set(), **own)


@dataclass(frozen=True)
class RowReader:
    """It reads any block by the sample's `schema`. A feature with `decimals` is rounded to them."""

    table: Table
    roles: Roles
    schema: Schema
    class_weights: Floats | None
    decimals: dict[int, int]

    @classmethod
    def of(cls, table: Table, roles: Roles, first: TrainingTable) -> "RowReader":
        decimals = {}
        # A new row must equal a stored one to be recalled, so a table with repeats is kept exactly.
        has_repeats = len(MergedRows.of(first.values).rows) < len(first.values)
        for at, column in enumerate(() if has_repeats else first.schema.features):
            numbers = np.unique(first.values[:, at].astype(np.float64))
            numbers = numbers[~np.isnan(numbers)]
            if isinstance(column, Number) and at != first.time_feature and len(numbers) > 1:
                band = np.diff(np.quantile(numbers, np.linspace(0, 1, _BANDS + 1))).min()
                if band > 1e-11:  # Otherwise no short decimal is fine enough.
                    decimals[at] = max(math.ceil(math.log10(_STEPS_A_BAND / band)), 0)
        return cls(holding(table, None), roles, first.schema, first.class_weights, decimals)

    def rounded(self, values: NDArray[Any]) -> Floats:
        """A short decimal takes three bytes in the model file, where another number takes eight."""
        values = values.astype(np.float64, order="F")
        for at, decimals in self.decimals.items():
            values[:, at] = values[:, at].round(decimals)
        return values

    def blocks(self, piece: Piece, table: Table) -> Iterator[tuple[pd.DataFrame, Floats]]:
        """Each block without its rows of weight 0, and the weights of the others."""
        for block in piece():
            weights = np.ones(len(block))
            if self.roles.weight is not None:
                weights = checked_weights(table, block, self.roles.weight)
            if weights.any():
                yield (
                    (block, weights)
                    if weights.all()
                    else (block[weights > 0], weights[weights > 0])
                )

    def records(
        self, target: Column, limits: tuple[float, float], steps: Preprocessing, piece: Piece
    ) -> Iterator[Records]:
        """The records of the piece's rows that have this target, with the inputs of `steps`."""
        table = holding(self.table, None)
        for given, weights in self.blocks(piece, table):
            targets = target.read(table, given[target.position])
            known = are_known(target, targets) & (limits[0] < targets) & (targets < limits[1])
            if not known.any():
                continue
            block, targets, weights = given[known], targets[known], weights[known]
            if self.class_weights is not None:
                weights = weights * self.class_weights[targets.astype(np.intp)]
            groups = np.full(len(block), float(ALONE))
            if self.roles.group is not None:
                groups = group_keys(table, block, self.roles.group)
            rows = self.features(table, block)
            inputs = steps(self.rounded(rows.values), rows.texts())
            columns = inputs, targets, weights, groups, block.index
            yield np.ascontiguousarray(np.column_stack(columns)[weights > 0])

    def features(self, table: Table, block: pd.DataFrame) -> Rows:
        limits = code_limits(self.schema.features, is_complete=False)
        given = {*self.roles.kinds, self.roles.time}
        limits[:, [column.position in given for column in self.schema.features]] = np.nan
        return without_codes(table, self.schema.read(table, block), limits)

    def targets(self, table: Table, block: pd.DataFrame) -> tuple[Floats, NDArray[np.bool_]]:
        """The values (rows, targets) of all the targets, and which of them are known."""
        columns = self.schema.targets
        values = np.column_stack([column.read(table, block[column.position]) for column in columns])
        return values, are_known(columns[0], values)
