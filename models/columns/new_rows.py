"""Reading new rows for a fitted model, batch by batch, with warnings of what is odd in them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import islice
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from contnet.arrays import Floats, Indices, Progress
from contnet.data.block import Block
from contnet.data.table import Table
from contnet.errors import counted
from contnet.models.columns.column import Texts
from contnet.models.columns.matching import feature_positions, warn_if_matched_by_position
from contnet.models.columns.missing_codes import code_limits, without_codes
from contnet.models.columns.preprocessing import Preprocessing
from contnet.models.columns.schema import Rows, Schema
from contnet.models.columns.tally import RowCount, Tally, cells_in, far_cells, usual_ranges

_ROWS_A_BATCH = 4096
"""Each call to a machine has a cost in its training rows, which a batch of this size spreads."""
_CELLS_A_BATCH = 2**22
"""This bounds the memory that a batch of a wide table takes."""
_MOST_ROWS_GATHERED = 10**6
_MOST_CELLS_GATHERED = 2**25
"""These two bound the larger batches that a machine of local fits asks for."""
_READING_SHARE = 0.25
"""Reading takes about this share of a gathered batch's time."""
_LOST_SHARE = 0.2
"""A feature that training never missed gets a warning if a larger share of the rows lack it."""

Overruling = Callable[[Floats], NDArray[np.bool_]]
"""It says which of the first target's inputs (rows, inputs) the model takes for mistakes."""


class NewBatch(NamedTuple):
    """Consecutive rows of a new table."""

    inputs: Iterator[Floats]
    """This gives each target's matrix in turn, so that only one is held at a time."""
    cells: Block
    scored: Callable[[float], None]
    """Call this with the share of the batch that is scored, to report the progress."""


class _Slice(NamedTuple):
    values: NDArray[Any]
    texts: Texts
    cells: Block
    share_read: float


@dataclass(frozen=True)
class NewRows:
    """The reader of new tables for a model. It requires and reads only the features in use."""

    schema: Schema
    used: Indices
    """These are the indices of the features in use."""
    steps: Sequence[Preprocessing]
    is_complete: NDArray[np.bool_]
    """This says of each feature in use whether it was never missing in training."""
    overruled: Overruling | None
    clocks: Sequence[int]
    """These are the indices of the features that rise with time, in which 999 is only later."""
    names: Sequence[int]
    """These features are numbers that name a subject, so none of them is far."""
    is_exported: bool
    training_cells: dict[int, Floats] = field(default_factory=dict)
    """The first large table fills this with a sample of each feature, to compare new rows with."""

    @classmethod
    def of(
        cls,
        schema: Schema,
        steps: Sequence[Preprocessing],
        complete_inputs: NDArray[np.bool_],
        overruled: Overruling | None,
        clocks: Sequence[int],
        names: Sequence[int],
        *,
        is_exported: bool,
    ) -> Self:
        """The reader for targets with these `steps`. The first target has the `complete_inputs`."""
        used = np.unique(np.concatenate([each.sources for each in steps]))
        sources = steps[0].sources
        complete = np.setdiff1d(sources, sources[~complete_inputs])
        steps = [replace(each, sources=np.searchsorted(used, each.sources)) for each in steps]
        return cls(
            schema, used, steps, np.isin(used, complete), overruled, clocks, names, is_exported
        )

    @cached_property
    def _in_use(self) -> Schema:
        return self.schema.with_features(self.used)

    def positions(self, table: Table) -> list[int]:
        """Where the table has the features in use. It is an error if it lacks any."""
        if not (self.schema.has_header and table.has_header):
            return feature_positions(self._in_use, table)
        if (positions := self._found.get(table.names)) is None:
            self._found.clear()
            positions = self._found[table.names] = feature_positions(self._in_use, table)
        return positions

    @cached_property
    def _found(self) -> dict[tuple[str, ...], list[int]]:
        """The positions under the latest header, which the next table is likely to have too."""
        return {}

    @cached_property
    def _usual(self) -> Floats:
        (low, high), codes = usual_ranges(self._in_use.features), self.code_limits
        return np.array([np.maximum(low, codes[0]), high])

    @cached_property
    def code_limits(self) -> Floats:
        """The ends (2, features in use) beyond which a code such as −9999 counts as missing."""
        is_complete = self.is_complete | np.isin(self.used, self.clocks)
        return code_limits(self._in_use.features, is_complete)

    @cached_property
    def _widest(self) -> int:
        return max(*(len(each.sources) for each in self.steps), len(self.schema.classes))

    def batches(
        self, table: Table, progress: Progress, kept: Sequence[int] = (), gathered: int = 0
    ) -> Iterator[NewBatch]:
        """The table in batches, which have about `gathered` rows if that is more than usual.

        Of the table's own columns, their cells have only the `kept` ones.
        """
        widest = max(self._widest, len(table.names))
        size = max(1, min(_ROWS_A_BATCH, _CELLS_A_BATCH // widest))
        gathered = min(gathered, _MOST_ROWS_GATHERED, _MOST_CELLS_GATHERED // widest)

        def report(start: float, stop: float, share: float) -> None:
            progress("Predicting", start + (stop - start) * share, 1.0)

        def scored(start: float, stop: float, share: float) -> None:
            report(start, stop, _READING_SHARE + (1 - _READING_SHARE) * share)

        slices, start = self._slices(table, size, kept), 0.0
        while True:
            waiting, rows = [], 0
            for part in slices:
                waiting.append(part)
                rows += len(part.values)
                report(start, part.share_read, _READING_SHARE)
                if rows >= gathered:
                    break
            if not waiting:
                return
            values, stop = np.concatenate([part.values for part in waiting]), waiting[-1].share_read
            cells = Block.joined([part.cells for part in waiting])
            texts = {key: text for part in waiting for key, text in part.texts.items()}
            waiting.clear()
            yield NewBatch(self._inputs(values, texts), cells, partial(scored, start, stop))
            start = stop

    def _inputs(self, values: NDArray[Any], texts: Texts) -> Iterator[Floats]:
        return (each(values, texts) for each in self.steps)

    def _slices(self, table: Table, size: int, kept: Sequence[int]) -> Iterator[_Slice]:
        """The table in slices of up to `size` rows. At its end, the notes say what was odd."""
        warn_if_matched_by_position(self.schema, table)
        positions = self.positions(table)
        (low, high), count, done = self._usual, 0, 0.0
        odd: Tally | None = None  # Only a block with an unusual value needs a tally.
        for block in table.in_blocks_of(size):
            rows = self._in_use.read(table, block, positions)
            count += len(block)
            if not ((rows.values >= low) & (rows.values <= high)).all():
                rows = without_codes(table, rows, self.code_limits)
                odd = odd + self._tally(rows) if odd else self._tally(rows)
            start, done = done, max(done, table.share_read())
            further = islice(block.arrays, len(table.names), None)
            texts, cells = rows.texts(), block.copy_of([*kept, *further])
            for some, part in cells.slices(size):
                share = start + (done - start) * some.stop / len(block)
                yield _Slice(rows.values[some], texts, part, share)
        if odd:
            self._note(table, replace(odd, rows=count))

    def _tally(self, rows: Rows) -> Tally:
        """The rows' tally, in which a cell that is overruled no longer counts as far."""
        tally = rows.tally()
        if not tally.far_rows.count:
            return tally
        is_far, steps = far_cells(rows.features, rows.values), self.steps[0]
        is_far &= ~np.isin(self.used, self.names)
        far_rows, overruled = np.flatnonzero(is_far.any(axis=1)), np.zeros_like(is_far)
        if self.overruled and len(far_rows):
            places, inputs = np.nonzero(self.overruled(steps(rows.values[far_rows], rows.texts())))
            overruled[far_rows[places], steps.sources[inputs]] = True
        is_far &= ~overruled
        return replace(
            tally,
            far=is_far.sum(axis=0),
            far_rows=RowCount.of(rows.block.index, is_far.any(axis=1)),
            overruled=overruled.sum(axis=0),
            overruled_rows=RowCount.of(rows.block.index, overruled.any(axis=1)),
        )

    def _note(self, table: Table, tally: Tally) -> None:
        """Say what was filled in, and warn of the rows that the model knows little about."""
        notes, features = table.notes, self._in_use.features
        if tally.missing.any():
            notes.fact(f"Imputed: {cells_in(features, tally.missing, 'missing cell')}")
        lost = tally.missing * (self.is_complete & (tally.missing > _LOST_SHARE * tally.rows))
        if lost.any():
            notes.warn(
                "Columns that were never missing in training have gaps: "
                f"{cells_in(features, lost)}. Those rows are predicted from their other columns, "
                "and less surely."
            )
        if (empty := tally.empty_rows).count:
            notes.warn(
                f"Predicted {counted(empty.count, 'row')} with no feature at all, the first at "
                f"{table.row_word} {empty.first}. Delete any that is not data, such as a row of "
                "units.",
                row=empty.first,
            )
        if (far := tally.far_rows).count:
            notes.warn(
                f"Predicted {counted(far.count, 'row')} far outside the training range, the first "
                f"at {table.row_word} {far.first}: {cells_in(features, tally.far)}. The model "
                "knows little there. Check the units, and empty any cell that stands for a missing "
                "value.",
                row=far.first,
            )
        if (overruled := tally.overruled_rows).count:
            notes.warn(
                f"Overruled {cells_in(features, tally.overruled)}, the first at {table.row_word} "
                f"{overruled.first}: far outside the training range, and contradicted by other "
                "columns that predict it well. Such a row is predicted from its other columns.",
                row=overruled.first,
            )
        if tally.unseen.any():
            unknown = "rare or not seen" if self.is_exported else "not seen"
            notes.warn(
                f"Categories that were {unknown} in training count as missing: "
                f"{cells_in(features, tally.unseen)}."
            )
