"""From a table's values to the matrix that a kernel sees, batch by batch."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import repeat
from operator import call
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from contnet.arrays import LARGEST_VALUE, Floats, Indices, Progress, Scaling, blocks, imputed
from contnet.data.files import require_few_columns, rows_per_block
from contnet.data.table import Table, listed_columns
from contnet.errors import InputError, counted
from contnet.models.table.far_values import far_outside
from contnet.models.table.schema import UNSEEN, Column, Schema, read_values

NUMERIC = -1
_CELLS_AT_ONCE = 2**20


@dataclass(frozen=True)
class Preprocessing:
    """Output j comes from feature `sources[j]`. Every array has one entry for each output.

    If `levels[j]` is `NUMERIC`, the output is the feature, with `fill[j]` for a missing value,
    scaled. Otherwise it is 1 where the feature is that category and 0 elsewhere, so an empty
    cell or an unseen category is equally far from all the known ones.
    """

    sources: Indices
    levels: Indices
    fill: Floats
    scaling: Scaling

    @classmethod
    def learn(
        cls, features: Sequence[Column], values: NDArray[Any], *, standardize: bool
    ) -> "Preprocessing":
        """Learn from `values` (rows, features). Features that do not vary there are left out."""
        is_category = np.array([column.kind == "category" for column in features])
        fill, mean, factor = np.zeros((3, len(features)))
        numeric = np.flatnonzero(~is_category)
        for part in blocks(len(numeric), max(1, _CELLS_AT_ONCE // len(values))):
            chosen = numeric[part]
            filled, fill[chosen] = imputed(values[:, chosen])
            scaling = Scaling.standardizing(filled)
            mean[chosen], factor[chosen] = scaling.mean, scaling.factor
        if not standardize:
            mean, factor = np.zeros_like(mean), np.sign(factor)

        outputs = []
        for source, codes in enumerate(values.T):
            if is_category[source] and not (codes == codes[0]).all():
                outputs += [(source, int(level)) for level in np.unique(codes[codes >= 0])]
                factor[source] = 1.0
            elif factor[source]:
                outputs.append((source, NUMERIC))
        # If nothing varies, one output that is always 0 makes the model predict a constant.
        sources, levels = np.array(outputs or [(0, NUMERIC)], np.intp).T
        require_few_columns(len(sources), "With its text columns one-hot encoded, the table")
        return cls(sources, levels, fill[sources], Scaling(mean[sources], factor[sources]))

    @classmethod
    def unchanged(cls, sources: Indices) -> "Preprocessing":
        """Passes these features on as they are, for a fit that makes its own use of them."""
        ones = np.ones(len(sources))
        return cls(sources, np.full(len(ones), NUMERIC), np.nan * ones, Scaling(0 * ones, ones))

    def __call__(self, values: NDArray[Any]) -> Floats:
        """The matrix (rows, outputs) for `values` (rows, features)."""
        matrix = np.empty((len(values), len(self.sources)))
        one_hot = np.flatnonzero(self.levels != NUMERIC)
        for rows in blocks(len(values), rows_per_block(len(self.sources))):
            part = matrix[rows]
            part[:] = values[rows][:, self.sources]
            part[:, one_hot] = part[:, one_hot] == self.levels[one_hot]
            np.copyto(part, self.fill, where=np.isnan(part))
            with np.errstate(over="ignore", invalid="ignore"):
                part[:] = self.scaling(part)
            if (np.abs(part) >= LARGEST_VALUE).any():
                raise InputError(
                    "A value is too far outside the training range of its column to compute "
                    "with. Check the units of the columns."
                )
        return matrix


# Each call to an estimator has a cost in its training rows, which larger batches spread.
_ROWS_A_BATCH, _CELLS_A_BATCH = 4096, 2**22
_MOST_ROWS_GATHERED, _MOST_CELLS_GATHERED = 10**6, 2**25
_READING_SHARE = 0.25
"""Of the time that a gathered batch takes."""


def read_batches(
    table: Table,
    schema: Schema,
    steps: Sequence[Preprocessing],
    progress: Progress,
    kept: Sequence[int],
    gathered: int,
) -> Iterator[tuple[Iterator[Floats], pd.DataFrame, Callable[[float], None]]]:
    """Each batch's matrix by each of `steps`, its cells, and where to report the share scored.

    A batch has about `gathered` rows, if that is more than usual. Of the table's own columns, its
    cells have only the `kept` ones. The notes count what is filled in.
    """
    # Features that did not vary in training are neither required nor read.
    used = np.unique(np.concatenate([each.sources for each in steps]))
    schema = replace(schema, features=tuple(schema.features[index] for index in used))
    steps = [replace(each, sources=np.searchsorted(used, each.sources)) for each in steps]
    inputs = (len(each.sources) for each in steps)
    widest = max(*inputs, len(table.names), len(schema.target.categories))
    size = max(1, min(_ROWS_A_BATCH, _CELLS_A_BATCH // widest))
    gathered = min(gathered, _MOST_ROWS_GATHERED, _MOST_CELLS_GATHERED // widest)

    def report(start: float, stop: float, share: float) -> None:
        progress("Predicting", start + (stop - start) * share, 1.0)

    def scored(start: float, stop: float, share: float) -> None:
        report(start, stop, _READING_SHARE + (1 - _READING_SHARE) * share)

    pieces, start = _read_pieces(table, schema, size, kept), 0.0
    while True:
        waiting, rows = [], 0
        for piece in pieces:
            waiting.append(piece)
            rows += len(piece[0])
            report(start, piece[2], _READING_SHARE)
            if rows >= gathered:
                break
        if not waiting:
            return
        values, stop = np.concatenate([piece[0] for piece in waiting]), waiting[-1][2]
        cells = pd.concat([piece[1] for piece in waiting])
        waiting.clear()
        yield map(call, steps, repeat(values)), cells, partial(scored, start, stop)
        start = stop


def _read_pieces(
    table: Table, schema: Schema, size: int, kept: Sequence[int]
) -> Iterator[tuple[NDArray[Any], pd.DataFrame, float]]:
    """The values and cells of at most `size` rows at a time, and the share of the file so far."""
    positions, _ = schema.locate(table)
    unwanted = sorted(set(range(len(table.names))) - set(kept))
    is_category = np.array([column.kind == "category" for column in schema.features])
    missing, unseen, far = np.zeros((3, len(positions)), np.int64)
    done, empty_rows, first_empty = 0.0, 0, None
    spans, far_rows, first_far = [column.span for column in schema.features], 0, None
    for block in _at_least(size, table.blocks):
        values = read_values(table, block, schema.features, positions)
        is_missing = np.isnan(values)
        missing += is_missing.sum(axis=0)
        empty = block.index[is_missing.all(axis=1)]
        empty_rows, first_empty = empty_rows + len(empty), first_empty or next(iter(empty), None)
        unseen[is_category] += (values[:, is_category] == UNSEEN).sum(axis=0)
        is_far = far_outside(values, spans)
        far += is_far.sum(axis=0)
        outside = block.index[np.flatnonzero(is_far.any(axis=1))]
        far_rows, first_far = far_rows + len(outside), first_far or next(iter(outside), None)
        start, done = done, max(done, table.share_read())
        cells = block.drop(columns=unwanted).copy()  # A view would keep all the text.
        for rows in blocks(len(block), size):
            share = min(rows.stop / len(block), 1)
            yield values[rows], cells.iloc[rows], start + (done - start) * share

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
    if far_rows:
        table.notes.warnings.append(
            f"Predicted {counted(far_rows, 'row')} far outside the training range, the first at "
            f"{table.row_word} {first_far}: {described(far, 'cell')}. The model knows little "
            "there. Check the units, and empty any cell that stands for a missing value."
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
