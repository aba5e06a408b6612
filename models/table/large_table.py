"""Reading a table of any size for a learned prior. One that is very large is never held whole.

A sample of it is read as any table is, and tells what its columns are. One pass over all the rows
then checks them, and the fit reads them again, piece by piece.
"""

import math
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import TypeVar

import pandas as pd

from contnet.arrays import Progress, no_progress
from contnet.data.files import CELLS_PER_BLOCK
from contnet.data.pieces import with_pieces
from contnet.data.table import Piece, Table
from contnet.models.fits.fixed import FitSettings
from contnet.models.fits.regional_fit import WholeTable, lots
from contnet.models.table.preprocessing import Preprocessing
from contnet.models.table.roles import DataOptions, find_roles
from contnet.models.table.row_reader import RowReader, holding
from contnet.models.table.survey import Survey, lacking_targets
from contnet.models.table.training_table import TrainingTable, training_tables
from contnet.models.table.work_folder import WorkFolder
from contnet.resources import Resources

Result = TypeVar("Result")

MOST_ROWS_HELD = 500_000
SAMPLE_ROWS, _FEWEST_SAMPLE_ROWS = 100_000, 10_000
_BYTES_A_CELL, _BYTES_A_ROW = 40, 1000
"""About what a fit takes of a table that it holds."""
_BYTES_A_BLOCK = 200 * CELLS_PER_BLOCK
_TOO_LARGE = (
    "Too large to hold. A random sample of {:,} rows gives the counts below and the prior, "
    "which is then fitted to all the rows."
)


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
    find_roles(table, options)  # A mistyped name is refused before a long reading.
    resources = settings.resources(progress)
    affordable = resources.memory / (_BYTES_A_CELL * len(table.names) + _BYTES_A_ROW)
    size = min(max(affordable / 4, _FEWEST_SAMPLE_ROWS), SAMPLE_ROWS)
    most = min(max(affordable, 2 * size), MOST_ROWS_HELD)
    if settings.prior == "learned" and (table.row_count or math.inf) > most:
        table = with_pieces(table, stack, progress)
    if settings.prior != "learned" or (table.row_count or 0) <= most:
        return training_tables(table, options, settings.memory, progress)

    if resources.cluster and not (table.files and resources.cluster.sees(table.files)):
        resources = replace(resources, cluster=None)
        if table.files:
            table.notes.warnings.append(
                f"Not every worker has {table.path} at the same path, so this machine reads it all."
            )
    return _sampled(table, options, size, settings.memory, resources, work)


def _sampled(
    table: Table,
    options: DataOptions,
    size: float,
    memory: str | float | None,
    resources: Resources,
    work: WorkFolder,
) -> list[TrainingTable]:
    """The training tables of about `size` of the table's rows."""

    def read(sample: pd.DataFrame) -> tuple[list[TrainingTable], RowReader]:
        tables = training_tables(holding(table, sample), options, memory, no_progress)
        return tables, RowReader.of(table, find_roles(table, options), tables)

    assert table.row_count
    draw = partial(_drawn, size / table.row_count)
    sample = pd.concat(_of_each_piece(draw, table, "Drawing a sample", resources))
    tables, reader = read(sample)
    check = partial(Survey.of, reader, list(map(lacking_targets, tables)))
    found = Survey.joined([*chain(*_of_each_piece(check, table, "Checking every row", resources))])
    added = found.notes(reader.features, tables[0].notes)
    spans = dict(
        zip((own.position for own in reader.features), found.spans.T.tolist(), strict=True)
    )
    if found.rare:
        tables, reader = read(sample := found.with_rare_rows(sample))
    for notes in (tables[0].notes, tables[0].reading):
        after = 1 + next(at for at, fact in enumerate(notes.facts) if fact.startswith("Read "))
        notes.facts.insert(after, _TOO_LARGE.format(len(sample)))
        notes.facts += added.facts
        notes.warnings += added.warnings
    features = tuple(
        replace(own, span=tuple(spans[own.position])) if own.span and own.position in spans else own
        for own in reader.features
    )

    def of_whole(at: int, own: TrainingTable) -> TrainingTable:
        folder, are_shared = work.path / f"target-{at + 1}", resources.cluster is not None
        whole = WholeTable((), int(found.rows[at]), own.lines, folder, are_shared, own.about_run)
        records = replace(reader, targets=(own.schema.target,)).records

        def with_inputs(steps: Preprocessing) -> WholeTable:
            return replace(whole, pieces=[partial(records, steps, each) for each in table.pieces])

        schema, values = replace(own.schema, features=features), reader.rounded(own.values)
        return replace(own, schema=schema, values=values, whole=with_inputs)

    return [of_whole(*each) for each in enumerate(tables)]


def _of_each_piece(
    function: Callable[[Piece], Result], table: Table, stage: str, resources: Resources
) -> list[Result]:
    found: list[Result] = []

    def receive(own: Result) -> None:
        found.append(own)
        resources.progress(stage, len(found), len(table.pieces))

    resources.progress(stage, 0, len(table.pieces))
    resources.distribute(function, lambda piece: piece, table.pieces, receive, _BYTES_A_BLOCK)
    return found


def _drawn(share: float, piece: Piece) -> pd.DataFrame:
    return pd.concat([block[lots(block.index.to_numpy()) < share] for block in piece()])
