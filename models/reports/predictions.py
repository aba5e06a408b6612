"""The columns that `contnet predict` and `contnet fit --held-out` write, batch by batch."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import scipy
from numpy.typing import NDArray

from contnet.arrays import Floats, Progress, blocks
from contnet.data.block import Block
from contnet.data.files import rows_per_block
from contnet.data.table import Table
from contnet.errors import InputError, quoted
from contnet.messages import Option
from contnet.models.explain.held_out_rows import held_out_frame
from contnet.models.model import TableModel
from contnet.models.reports.writer import Columns, TableWriter
from contnet.models.scoring import score_targets
from contnet.models.target.decisions import Rule, decided

_DIGITS_OF_A_PROBABILITY = 6


@dataclass(frozen=True)
class Wanted:
    """These are the flags of `predict` that shape its output."""

    proba: bool = False
    interval: float | None = None
    rule: Rule = field(default_factory=Rule)
    keep: Sequence[str] = ()
    quantiles: Sequence[float] = ()
    above: Sequence[float] = ()
    label_set: float | None = None


@dataclass(frozen=True)
class Kept:
    """`--keep` copies the table's columns at these `positions` to the output."""

    table: Table
    positions: list[int]

    @classmethod
    def of(cls, table: Table, keep: Sequence[str]) -> Self:
        if list(keep) == ["all"] and "all" not in table.names:
            return cls(table, list(range(len(table.names))))
        return cls(table, [table.find(name, Option("keep")) for name in keep])

    def names_beside(self, own: list[str]) -> list[str]:
        """Give their names and then the output's `own`. Refuse a name that comes twice."""
        names = [self.table.names[at] for at in self.positions] + own
        if clashes := [name for name, count in Counter(names).items() if count > 1]:
            raise InputError(
                f"--keep would give two columns named {quoted(clashes[0])}. "
                f"Keep it only once, or rename it in {self.table.path}."
            )
        return names

    @property
    def _copies(self) -> list[int]:
        return [len(self.table.names) + at for at in self.positions]

    def copying(self, missing: Sequence[str]) -> Table:
        """Give the table with the `missing` codes emptied, and untouched copies at its end."""
        table, kept = self.table, self.positions
        blocks = (block.join(block[kept].set_axis(self._copies, axis=1)) for block in table.blocks)
        return (table.with_blocks(blocks) if kept else table).without(missing)

    def columns(self, block: Block, writer: TableWriter) -> list[NDArray[Any]]:
        """Take the copies out of a block of the table that `copying` gave."""
        return [writer.copied(block[at]) for at in self._copies]


def predicted_columns(
    model: TableModel, wanted: Wanted, table: Table, progress: Progress, writer: TableWriter
) -> Iterator[Columns]:
    """Predict the table, and give the columns of each batch.

    The model's codes for a missing value must still be in the table, since they may be kept.
    """
    first = model.per_target[0]
    classes = first.classes
    _check(wanted, classes)
    threshold = wanted.rule.threshold_for(first, table.notes)
    kept = Kept.of(table, wanted.keep)
    names = kept.names_beside(_own_names(model, wanted))
    labels = writer.labels(model)
    asked: dict[str, Any] = {"quantiles": wanted.quantiles, "above": wanted.above}
    copying = kept.copying(model.schema.missing)
    asked["level"] = wanted.interval or wanted.label_set
    for batch in score_targets(model.new_rows, model.per_target, copying, progress, **asked):
        columns = kept.columns(batch.cells, writer)
        if classes:
            logits, sets = np.hsplit(batch.scores[0], [len(classes)])
            shares = scipy.special.softmax(logits, axis=1)
            columns.append(labels[decided(first, shares, threshold)])
            if wanted.proba:
                columns += [writer.computed(share, _DIGITS_OF_A_PROBABILITY) for share in shares.T]
            if wanted.label_set:
                columns.append(_joined(classes, shares, sets > 0))
        else:
            columns += map(writer.computed, np.hstack(batch.scores).T)
        yield dict(zip(names, columns, strict=True))


def _check(wanted: Wanted, classes: Sequence[str]) -> None:
    if wanted.proba and not classes:
        raise InputError("--proba is for classes, and this is a regression model. Try --interval.")
    if wanted.interval is not None and classes:
        raise InputError("--interval is for regression, and this model has classes. Try --proba.")
    if wanted.label_set is not None and not classes:
        raise InputError(
            "--label-set is for classes, and this is a regression model. Try --interval."
        )


def _joined(classes: Sequence[str], shares: Floats, chosen: NDArray[np.bool_]) -> NDArray[Any]:
    """Join each row's chosen labels into one text, from the likeliest down."""
    orders = zip(np.argsort(-shares, kind="stable").tolist(), chosen.sum(axis=1), strict=True)
    return np.array([" | ".join(classes[at] for at in own[:size]) for own, size in orders], object)


def number_names(wanted: Wanted) -> list[str]:
    """Give the names of a number's answers."""
    names = ["prediction", *(["lower", "upper"] if wanted.interval else [])]
    names += [f"quantile_{level:.15g}" for level in wanted.quantiles]
    return names + [f"chance_above_{value:.15g}" for value in wanted.above]


def _own_names(model: TableModel, wanted: Wanted) -> list[str]:
    names = number_names(wanted)
    names += [f"probability_{label}" for label in model.schema.classes if wanted.proba]
    names += ["label_set"] if wanted.label_set else []
    if len(model.per_target) > 1:
        return [f"{name}_{target}" for target in model.targets for name in names]
    return names


def held_out_columns(model: TableModel, writer: TableWriter) -> Iterator[Columns]:
    """Give each training row's held-out prediction, in batches."""
    frame = held_out_frame(model.per_target, writer.labels(model))
    for rows in blocks(len(frame), rows_per_block(frame.shape[1])):
        batch = frame.iloc[rows]
        yield {str(name): writer.computed(cells.to_numpy()) for name, cells in batch.items()}
