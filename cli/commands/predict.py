"""`contnet predict`."""

import sys
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from contnet.cli import data_options
from contnet.cli.console import OWN_DATA, progress_display, show
from contnet.errors import InputError

PANEL = OWN_DATA
_NOT_CSV = (".xlsx", ".xls", ".npz", ".npy", ".json", ".parquet", ".gz", ".bz2", ".xz", ".zip")


def command(
    model_file: data_options.ModelArgument,
    data: data_options.DataArgument,
    out: Annotated[
        Path | None,
        typer.Option("--out", "-o", metavar="FILE", help="The CSV file. Default: standard output."),
    ] = None,
    proba: Annotated[
        bool, typer.Option("--proba", help="Add a calibrated probability for each class.")
    ] = False,
    interval: Annotated[
        float | None,
        typer.Option(
            metavar="LEVEL", help="Add `lower` and `upper`, which cover this share, such as 0.9."
        ),
    ] = None,
    header: data_options.HeaderOption = None,
    decimal: data_options.DecimalOption = None,
    sheet: data_options.SheetOption = None,
) -> None:
    """Predict each row of a file, in order.

    Columns are matched by name, or by position if a file has no header.

    Example: contnet predict model.npz new.csv --interval 0.9 -o predictions.csv
    """
    if interval is not None and not 0 < interval < 1:
        raise InputError(f"--interval must be between 0 and 1, such as 0.9, not {interval:g}.")
    if out:
        if out.suffix.lower() in _NOT_CSV:
            raise InputError(f"Predictions are written as CSV. Use {out.with_suffix('.csv')}.")
        data_options.require_output(out, model_file, data)

    from contnet.arrays import no_progress
    from contnet.data.files import atomic_writer
    from contnet.data.reading import open_table
    from contnet.data.table import counted
    from contnet.models.model_file import load_model
    from contnet.models.table_model import prediction_csv

    model = load_model(model_file)
    reading = replace(data_options.read_options(None, header, decimal, sheet), keep_empty_rows=True)
    total = 0
    with ExitStack() as stack:
        table = stack.enter_context(open_table(data, reading, model.schema.expected))
        stream = stack.enter_context(atomic_writer(out)) if out else sys.stdout.buffer
        # A bar would be mixed with rows that reach the terminal, directly or through a pipe.
        to_file = stream.seekable() and not stream.isatty()
        progress = stack.enter_context(progress_display()) if to_file else no_progress
        for rows, part in prediction_csv(model, table, progress, proba=proba, interval=interval):
            stream.write(part)
            stream.flush()
            total += rows
    data_options.show_notes(table.notes)
    if out and out.is_file():
        show(f"Wrote {counted(total, 'prediction')} to {out}")
