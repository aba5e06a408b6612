"""`contnet evaluate` and `inspect`: how good a model is, and what it is."""

from pathlib import Path
from typing import Annotated, Any

import typer

from contnet.cli import console, options
from contnet.errors import InputError

_WIDEST_MATRIX, _CONFUSIONS_LISTED = 80, 10


@options.takes(**options.READING)
def evaluate(
    model_file: options.ModelArgument,
    data: options.DataArgument,
    as_json: Annotated[bool, typer.Option("--json", help="Print the scores as JSON.")] = False,
    plot: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Draw the confusion matrix, or predicted against actual: .png, .pdf or .svg.",
        ),
    ] = None,
    **given: Any,
) -> None:
    """Score a model on a file whose targets are known.

    Example: contnet evaluate model.npz test.csv --plot errors.png
    """
    from contnet.data.files import write_files
    from contnet.data.reading import open_table
    from contnet.models.metrics import score_model
    from contnet.models.model_file import load_model

    if plot:
        from contnet.reproducers.style import FORMATS

        if plot.suffix.lower()[1:] not in FORMATS:
            raise InputError(f"Cannot draw {plot}. End its name in .{' or .'.join(FORMATS)}.")
        options.require_output(plot, model_file, data, given["labels"])
    model = load_model(model_file)
    reading = options.read_options(given)
    with (
        open_table(data, reading, model.schema.expected) as table,
        console.progress_display() as progress,
    ):
        scores = score_model(model, table, progress)
    options.show_notes(table.notes)
    (console.show_json if as_json else _show_summary)(scores.summary())
    if plot:
        from contnet.reproducers.error_figures import evaluation_figure

        write_files({plot: evaluation_figure(scores, plot.suffix.lower()[1:])})
        console.show_note(f"Wrote {plot}")


def _show_summary(summary: dict[str, Any]) -> None:
    console.show(f"rows: {summary['rows']}")
    if summary["task"] == "regression":
        for name in ("rmse", "mae", "r2"):
            if summary[name] is not None:
                console.show(f"{name}: {summary[name]:.4g}")
        return
    console.show(f"errors: {summary['errors']}\nerror_percent: {summary['error_percent']:.2f}")
    classes = [label if label.isprintable() else repr(label) for label in summary["classes"]]
    counts = summary["confusion"]
    rows = [[label, *map(str, row)] for label, row in zip(classes, counts, strict=True)]
    header = ["", *classes]
    if sum(max(map(len, cells)) + 2 for cells in zip(header, *rows, strict=True)) <= _WIDEST_MATRIX:
        console.show_table(header, rows, "\nActual class (rows) by predicted class (columns)")
    elif summary["errors"]:
        mistakes = [
            (actual, guess, count)
            for actual, row in zip(classes, counts, strict=True)
            for guess, count in zip(classes, row, strict=True)
            if count and actual != guess
        ]
        worst = sorted(mistakes, key=lambda mistake: -mistake[2])[:_CONFUSIONS_LISTED]
        title = "\nThe most common errors (--json and --plot give the whole matrix)"
        console.show_table(
            ["actual", "predicted", "rows"], [list(map(str, row)) for row in worst], title
        )
