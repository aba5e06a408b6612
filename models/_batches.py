"""A new file's rows as a fitted model's inputs, a batch at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from contnet._errors import InputError
from contnet._machine import blocks
from contnet._types import Floats, Progress
from contnet.data._readers._table import Table, column_phrase, counted, listed_columns
from contnet.models._categories import UNSEEN
from contnet.models._preprocessing import Preprocessing
from contnet.models._schema import Schema, read_values

# Each call to an estimator has a cost in its training rows, which larger batches spread.
_ROWS_A_BATCH, _CELLS_A_BATCH = 4096, 2**22


@dataclass(frozen=True)
class Batch:
    """`matrix` (rows, outputs), and the target's cells if they were asked for."""

    matrix: Floats
    targets: pd.Series | None


def read_batches(
    table: Table,
    schema: Schema,
    preprocessing: Preprocessing,
    progress: Progress,
    *,
    with_targets: bool = False,
) -> Iterator[Batch]:
    """Every row in order. After the last, the table's notes count what had to be filled in."""
    # Features that did not vary in training are neither required nor read.
    used, sources = np.unique(preprocessing.sources, return_inverse=True)
    schema = replace(schema, features=tuple(schema.features[index] for index in used))
    preprocessing = replace(preprocessing, sources=sources)
    positions, target_at = schema.locate(table)
    if with_targets and target_at is None:
        raise InputError(
            f"{table.path} lacks the target, {column_phrase(schema.target.name)}. "
            "Add it, or pass --labels FILE."
        )
    widest = max(len(preprocessing.sources), len(table.names), len(schema.target.categories))
    size = max(1, min(_ROWS_A_BATCH, _CELLS_A_BATCH // widest))
    is_category = np.array([column.kind == "category" for column in schema.features])
    missing, unseen = np.zeros((2, len(positions)), np.int64)
    done, empty_rows, first_empty = 0.0, 0, None
    for block in _at_least(size, table.blocks):
        values = read_values(table, block, schema.features, positions)
        is_missing = np.isnan(values)
        missing += is_missing.sum(axis=0)
        empty = block.index[is_missing.all(axis=1)]
        empty_rows, first_empty = empty_rows + len(empty), first_empty or next(iter(empty), None)
        unseen[is_category] += (values[:, is_category] == UNSEEN).sum(axis=0)
        start, done = done, max(done, table.share_read())
        for rows in blocks(len(block), size):
            progress("Predicting", start + (done - start) * rows.start / len(block), 1.0)
            targets = block.iloc[rows][target_at] if with_targets else None
            yield Batch(preprocessing(values[rows]), targets)

    def described(counts: NDArray[Any], noun: str) -> str:
        names = [schema.features[index].name for index in np.flatnonzero(counts)]
        return f"{counted(int(counts.sum()), noun)} in {listed_columns(names)}"

    if missing.any():
        table.notes.facts.append(f"Imputed: {described(missing, 'missing cell')}")
    if empty_rows:
        table.notes.warnings.append(
            f"Predicted {counted(empty_rows, 'row')} with no feature at all, the first at "
            f"{table.row_word} {first_empty}. Delete any that is not data, such as a row of units."
        )
    if unseen.any():
        table.notes.warnings.append(
            f"Categories that were not seen in training count as missing: "
            f"{described(unseen, 'cell')}."
        )


def _at_least(size: int, frames: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    waiting, rows = [], 0
    for frame in frames:
        waiting.append(frame)
        rows += len(frame)
        if rows >= size:
            yield pd.concat(waiting)
            waiting, rows = [], 0
    if waiting:
        yield pd.concat(waiting)
