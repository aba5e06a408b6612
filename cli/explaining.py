"""`contnet explain`: why a model predicts what it does for each row."""

import sys
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from contnet.cli import console, options
from contnet.errors import InputError, counted


@options.takes(**options.LAYOUT)
def explain(
    model_file: options.ModelArgument,
    data: options.DataArgument,
    out: Annotated[
        Path | None,
        typer.Option(
            "--out", "-o", metavar="FILE", help="A CSV or .parquet file. Default: standard output."
        ),
    ] = None,
    plot: Annotated[
        Path | None, options.plot_option("the way from the baseline to each of the first rows")
    ] = None,
    label: Annotated[
        str | None,
        typer.Option(
            metavar="CLASS",
            help="The class whose probability to explain. Default: the later of two, or else each "
            "row's likeliest.",
        ),
    ] = None,
    training_rows: Annotated[
        int,
        typer.Option(
            metavar="N",
            help="Add the lines of the N training rows that weigh most.",
            show_default=False,
        ),
    ] = 0,
    keep: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COL", help="Copy a column, such as an identifier, or `all`. May be repeated."
        ),
    ] = None,
    **given: Any,
) -> None:
    """Split each row's prediction into a baseline and one contribution a column, which add up.

    For a column of text, it also names the words that counted.

    Example: contnet explain model.npz new.csv -o reasons.csv --plot reasons.png
    """
    if out:
        options.require_table_output(out, model_file, data)
    options.require_plot(plot, model_file, data)
    if out and plot and out.resolve() == plot.resolve():
        raise InputError("--out and --plot name the same file. Give each its own.")

    from contnet.arrays import no_progress
    from contnet.data.files import atomic_writer, write_files
    from contnet.data.reading import open_table
    from contnet.models.reports.predictions import write_csv, write_parquet
    from contnet.models.reports.reasons import Reasons
    from contnet.models.storage.model_file import load_model

    write = write_parquet if out and out.suffix.lower() == ".parquet" else write_csv
    model = load_model(model_file)
    reasons = Reasons(model, label, training_rows)
    reading = replace(options.read_options(given), keep_empty_rows=True)
    expected = replace(model.schema.expected, missing=())  # A kept cell is never emptied.
    with ExitStack() as stack:
        table = stack.enter_context(open_table(data, reading, expected))
        stream = stack.enter_context(atomic_writer(out)) if out else sys.stdout.buffer
        to_file = stream.seekable() and not stream.isatty()
        progress = stack.enter_context(console.progress_display()) if to_file else no_progress
        batches = reasons.columns(table, progress, keep or (), typed=write is write_parquet)
        total = write(batches, stream, table.notes)
    options.show_notes(table.notes)
    if out and out.is_file():
        console.show(f"Wrote {counted(total, 'explanation')} to {out}")
    if plot:
        write_files({plot: reasons.figure(plot.suffix.lower()[1:])})
        console.show_note(f"Wrote {plot}")
