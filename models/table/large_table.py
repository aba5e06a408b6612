"""Reading a table of any size for a learned prior. One that is very large is never held whole.

A sample of it is read as any table is, and tells what its columns are. One pass over all the rows
then checks them, and the fit reads them again, piece by piece.
"""

import copy
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from contnet.arrays import Floats, Progress, no_progress
from contnet.data.cells.values import distinct_texts
from contnet.data.pieces import CELLS_A_PIECE, with_pieces
from contnet.data.table import Notes, Piece, Table, listed_columns
from contnet.errors import counted, quoted
from contnet.learned.patch import ALONE
from contnet.models.fits.fixed import FitSettings
from contnet.models.fits.regional_fit import Records, WholeTable, lots
from contnet.models.table.preprocessing import Preprocessing
from contnet.models.table.roles import DataOptions, Roles, find_roles
from contnet.models.table.schema import UNSEEN, Column, meaning, read_texts, text_key
from contnet.models.table.training_table import FEATURE_REMEDY, TrainingTable, training_tables
from contnet.models.table.weights import checked_weights
from contnet.models.table.work_folder import WorkFolder
from contnet.resources import Resources

Result = TypeVar("Result")

MOST_ROWS_HELD = 500_000
SAMPLE_ROWS, _FEWEST_SAMPLE_ROWS = 50_000, 10_000
_BYTES_A_CELL, _BYTES_A_ROW = 40, 1000
"""About what a fit takes of a table that it holds."""
_LEAST_OF_A_CLASS = 2
_BANDS, _STEPS_A_BAND = 32, 1e4


def tables_to_fit(
    table: Table,
    options: DataOptions,
    settings: FitSettings,
    progress: Progress,
    stack: ExitStack,
    work: WorkFolder,
) -> list[TrainingTable]:
    """As `training_tables` but, if the table is very large, of a sample with a way to the rest.

    The rest can be read until the `stack` closes. The fit's files go into `work`.
    """
    resources, roles = settings.resources(progress), find_roles(table, options)
    affordable = resources.memory / (_BYTES_A_CELL * len(table.names) + _BYTES_A_ROW)
    size = min(max(affordable / 4, _FEWEST_SAMPLE_ROWS), SAMPLE_ROWS)
    most = min(max(affordable, 2 * size), MOST_ROWS_HELD)
    if settings.prior == "learned" and (table.row_count or math.inf) > most:
        table = with_pieces(table, stack, progress)
    if settings.prior != "learned" or (table.row_count or 0) <= most:
        return training_tables(table, options, settings.memory, progress)

    assert table.row_count
    if resources.cluster and not (table.files and resources.cluster.sees(table.files)):
        resources = replace(resources, cluster=None)
    draw = partial(_drawn, size / table.row_count)
    sample = pd.concat(_of_each_piece(draw, table, "Drawing a sample", resources))
    tables = training_tables(_holding(table, sample), options, settings.memory, no_progress)
    survey = partial(_surveyed, _Reader.of(table, roles, tables), tables[0].notes, _lacks(tables))
    found = _Survey.joined(_of_each_piece(survey, table, "Checking every row", resources))
    if len(rare := found.rare_rows().drop(sample.index, errors="ignore")):
        sample = pd.concat([sample, rare]).sort_index()
        tables = training_tables(_holding(table, sample), options, settings.memory, no_progress)
    reader, place = _Reader.of(table, roles, tables), work.path
    found.tell(tables, len(sample))
    features = tuple(map(found.with_span, reader.features))
    return [
        replace(
            own,
            schema=replace(own.schema, features=features),
            values=reader.rounded(own.values),
            whole=partial(
                _whole_table,
                WholeTable(
                    (),
                    found.rows[own.schema.target.position],
                    own.lines,
                    place / f"target-{at + 1}",
                    resources.cluster is not None,
                    own.notes.facts,
                ),
                replace(reader, targets=(own.schema.target,)),
                table.pieces,
            ),
        )
        for at, own in enumerate(tables)
    ]


def _of_each_piece(
    function: Callable[[Piece], Result], table: Table, stage: str, resources: Resources
) -> list[Result]:
    found: list[Result] = []

    def receive(own: Result) -> None:
        found.append(own)
        resources.progress(stage, len(found), len(table.pieces))

    resources.progress(stage, 0, len(table.pieces))
    resources.distribute(function, lambda piece: piece, table.pieces, receive, 8 * CELLS_A_PIECE)
    return found


def _drawn(share: float, piece: Piece) -> pd.DataFrame:
    return pd.concat([block[lots(block.index.to_numpy()) < share] for block in piece()])


def _holding(table: Table, rows: pd.DataFrame | None) -> Table:
    """The table with these rows alone, and with notes of its own. With none, it can be pickled."""
    own = {name: copy.deepcopy(getattr(table, name)) for name in ("notes", "date_orders")}
    blocks = iter([] if rows is None else [rows])
    return replace(table, blocks=blocks, pieces=(), share_read=float, warned_columns=set(), **own)


@dataclass(frozen=True)
class _Reader:
    """Reads any block as the sample was read. A feature with `decimals` is rounded to them."""

    table: Table
    roles: Roles
    features: tuple[Column, ...]
    targets: tuple[Column, ...]
    class_weights: Floats | None
    decimals: dict[int, int]

    @classmethod
    def of(cls, table: Table, roles: Roles, tables: Sequence[TrainingTable]) -> "_Reader":
        first, decimals = tables[0], {}
        for at, column in enumerate(first.schema.features):
            numbers = np.unique(first.values[:, at].astype(np.float64))
            numbers = numbers[~np.isnan(numbers)]
            if column.kind == "number" and at != first.time_feature and len(numbers) > 1:
                band = np.diff(np.quantile(numbers, np.linspace(0, 1, _BANDS + 1))).min()
                if band > 1e-11:  # Otherwise no short decimal is fine enough.
                    decimals[at] = max(math.ceil(math.log10(_STEPS_A_BAND / band)), 0)
        targets = tuple(own.schema.target for own in tables)
        features, weights = first.schema.features, first.class_weights
        return cls(_holding(table, None), roles, features, targets, weights, decimals)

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

    def cells(self, table: Table, block: pd.DataFrame, column: Column) -> Floats:
        return column.read(table, block[column.position], FEATURE_REMEDY, is_feature=True)

    def records(self, steps: Preprocessing, piece: Piece) -> Iterator[Records]:
        """Those of the rows that have the first target."""
        table, target = _holding(self.table, None), self.targets[0]
        for given, weights in self.blocks(piece, table):
            targets = target.read(table, given[target.position])
            known = targets >= 0 if target.categories else ~np.isnan(targets)
            if not known.any():
                continue
            block, targets, weights = given[known], targets[known], weights[known]
            if self.class_weights is not None:
                weights = weights * self.class_weights[targets.astype(np.intp)]
            values = np.array([self.cells(table, block, own) for own in self.features]).T
            texts = read_texts(block, self.features, [own.position for own in self.features])
            inputs = steps(self.rounded(values), texts)
            columns = inputs, targets, weights, self._groups(block), block.index
            yield np.ascontiguousarray(np.column_stack(columns)[weights > 0])

    def _groups(self, block: pd.DataFrame) -> Floats:
        """A number for each row's group that is the same in every block."""
        if (position := self.roles.group) is None:
            return np.full(len(block), float(ALONE))
        texts, rows = distinct_texts(block[position])
        is_text = self.table.declared.get(position) in ("text", "category")
        meanings = (meaning(text, self.table.decimal_marks[0], is_text=is_text) for text in texts)
        return np.array([text_key(repr(own)) for own in meanings])[rows]


def _whole_table(
    whole: WholeTable, reader: _Reader, pieces: Sequence[Piece], steps: Preprocessing
) -> WholeTable:
    return replace(whole, pieces=[partial(reader.records, steps, piece) for piece in pieces])


@dataclass
class _Survey:
    """What a pass over some rows has found. The keys are the positions of columns."""

    rows: Counter[int] = field(default_factory=Counter)
    """How many have each target."""
    unseen: Counter[int] = field(default_factory=Counter)
    """The cells with a category that the sample lacks."""
    spans: dict[int, Floats] = field(default_factory=dict)
    warnings: dict[int, str] = field(default_factory=dict)
    rare: list[pd.DataFrame] = field(default_factory=list)
    """Rows with a kind of target that the sample lacks."""

    @classmethod
    def joined(cls, parts: Sequence["_Survey"]) -> "_Survey":
        whole = cls()
        for part in parts:
            whole.rows += part.rows
            whole.unseen += part.unseen
            whole.warnings = part.warnings | whole.warnings
            whole.rare += part.rare
            for position, span in part.spans.items():
                whole.widen(position, span)
        return whole

    def widen(self, position: int, values: Floats) -> None:
        values = np.r_[values, self.spans.get(position, [])]
        self.spans[position] = np.array([np.fmin.reduce(values), np.fmax.reduce(values)])

    def with_span(self, column: Column) -> Column:
        span = self.spans.get(column.position)
        return (
            column if span is None or not column.span else replace(column, span=(*span.tolist(),))
        )

    def rare_rows(self) -> pd.DataFrame:
        if not self.rare:
            return pd.DataFrame()
        rows = pd.concat(self.rare)
        kinds = rows.pop("kind")
        rows = rows.groupby(kinds.to_numpy()).head(_LEAST_OF_A_CLASS)
        return rows[~rows.index.duplicated()]

    def tell(self, tables: Sequence[TrainingTable], sampled: int) -> None:
        notes, names = tables[0].notes, tables[0].schema.names
        said = [
            f"Too large to hold, so what follows is counted in a random sample of {sampled:,} "
            "rows. The prior is learnt from those, and then fitted to all the rows."
        ]
        if self.unseen:
            cells = counted(self.unseen.total(), "cell")
            columns = listed_columns([names[at] for at in sorted(self.unseen)])
            said.append(f"Categories that the sample lacks, taken as one: {cells} in {columns}")
        for own in (notes, tables[0].reading):
            at = 1 + next(at for at, fact in enumerate(own.facts) if fact.startswith("Read "))
            own.facts.insert(at, said[0])
            own.facts += said[1:]
            own.warnings += self.warnings.values()


def _lacks(tables: Sequence[TrainingTable]) -> list[Floats]:
    """For each target, the classes of which the sample has too few, or else its least sign."""
    return [
        np.r_[UNSEEN, np.flatnonzero(np.bincount(own.targets) < _LEAST_OF_A_CLASS)]
        if own.classes
        else np.sign(own.targets.min(keepdims=True))
        for own in tables
    ]


def _surveyed(reader: _Reader, said: Notes, lacks: Sequence[Floats], piece: Piece) -> _Survey:
    """Read every cell of the piece, so that a faulty one stops the fit before the long work."""
    table, found = _holding(reader.table, None), _Survey()
    for block, _ in reader.blocks(piece, table):
        for column in reader.features:
            before, values = len(table.notes.warnings), reader.cells(table, block, column)
            if column.kind == "category":
                found.unseen += Counter({column.position: int(np.sum(values == UNSEEN))})
            elif column.kind != "text":
                found.widen(column.position, values)
            if not any(quoted(column.name) in warning for warning in said.warnings):
                for warning in table.notes.warnings[before:]:
                    found.warnings.setdefault(column.position, warning)
        for target, lacking in zip(reader.targets, lacks, strict=True):
            values = target.read(table, cells := block[target.position])
            found.rows[target.position] += int(np.sum(~np.isnan(values)))
            # A target that is 0 or negative rules out a plain logarithm, or a floor.
            is_rare = np.isin(values, lacking) if target.categories else np.sign(values) < lacking
            if is_rare.any():
                kinds = cells if target.categories else pd.Series(np.sign(values), cells.index)
                rows = block.assign(kind=f"{target.position} " + kinds.astype(str))[is_rare]
                found.rare.append(rows.groupby("kind").head(_LEAST_OF_A_CLASS))
    return found
