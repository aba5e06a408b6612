"""`contnet fit`, `predict` and `evaluate`: from a user's table to a model, and back."""

import math
import sys
import warnings
from contextlib import ExitStack
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from contnet.cli import data_options
from contnet.cli.console import (
    progress_display,
    show,
    show_json,
    show_note,
    show_table,
    show_warning,
)
from contnet.errors import InputError

_NOT_CSV = (".xlsx", ".xls", ".npz", ".npy", ".json", ".parquet", ".gz", ".bz2", ".xz", ".zip")
_WIDEST_MATRIX, _CONFUSIONS_LISTED = 80, 10


class SolverName(StrEnum):
    AUTO = "auto"
    DIRECT = "direct"
    ITERATIVE = "iterative"


def _option(flag: str, metavar: str, text: str) -> object:
    return data_options.option(flag, metavar, "Model", text)


def fit(
    train: Annotated[
        Path, typer.Argument(metavar="TRAIN", help=data_options.FORMATS, show_default=False)
    ],
    out: Annotated[
        Path, typer.Option("--out", "-o", metavar="FILE", help="The model file to write.")
    ],
    target: data_options.TargetOption = None,
    task: data_options.TaskOption = None,
    drop: data_options.DropOption = None,
    categorical: data_options.CategoricalOption = None,
    no_standardize: data_options.NoStandardizeOption = False,
    lam: Annotated[
        float | None, _option("--lambda", "λ", "The weight decay. Default: by leave-one-out.")
    ] = None,
    kernel: Annotated[
        str | None,
        _option(
            "--kernel", "NAME", "sign (the default), gaussian, laplace, erf, arc-cosine or relu."
        ),
    ] = None,
    sigma: Annotated[
        float | None,
        _option("--sigma", "σ", "The width of a Gaussian or Laplace kernel, after standardising."),
    ] = None,
    solver: Annotated[
        SolverName, _option("--solver", "NAME", "auto (the default), direct or iterative.")
    ] = SolverName.AUTO,
    memory: Annotated[
        str | None,
        _option("--memory", "SIZE", "The solver's budget, as 4GB. Default: from what is free."),
    ] = None,
    seed: Annotated[int, _option("--seed", "N", "Draws any subsample. Default: 0.")] = 0,
    labels: data_options.LabelsOption = None,
    header: data_options.HeaderOption = None,
    decimal: data_options.DecimalOption = None,
    sheet: data_options.SheetOption = None,
    encoding: data_options.EncodingOption = None,
) -> None:
    """Fit the sign kernel to your table, and print its leave-one-out error.

    Numbers are standardised, text is one-hot encoded and missing cells are imputed.

    Example: contnet fit wine.csv --target quality --task regression -o model.npz
    """
    if lam is not None and not 0 <= lam < math.inf:
        raise InputError(f"--lambda must be a number from 0 up, not {lam:g}.")
    if sigma is not None and not 0 < sigma < math.inf:
        raise InputError(f"--sigma must be a number above 0, not {sigma:g}.")
    if seed < 0:
        raise InputError(f"--seed must be 0 or more, not {seed}.")
    data_options.require_output(out, train, labels)

    from sklearn.exceptions import ConvergenceWarning

    from contnet.kernels import KERNELS, has_width
    from contnet.models.fitting import FitSettings
    from contnet.models.model_file import save_model
    from contnet.models.table_model import describe_fit, fit_model
    from contnet.models.validation import check_choice

    kernel = kernel or ("gaussian" if sigma else "sign")
    check_choice("--kernel", kernel, tuple(KERNELS))
    if sigma and not has_width(kernel):
        raise InputError(
            f"The {kernel} kernel has no width. Leave out --sigma, or --kernel {kernel}."
        )
    settings = FitSettings(
        "auto" if lam is None else lam, kernel, sigma, "squared", solver.value, memory, seed
    )
    dataset = data_options.load_dataset(
        train,
        target=target,
        task=task,
        drop=drop,
        categorical=categorical,
        no_standardize=no_standardize,
        reading=data_options.read_options(labels, header, decimal, sheet, encoding),
    )
    with warnings.catch_warnings(record=True) as caught, progress_display() as progress:
        warnings.simplefilter("always", ConvergenceWarning)
        model = fit_model(dataset, progress, settings)
    for warning in caught:
        show_warning(str(warning.message))
    save_model(model, out)
    show("\n".join([*describe_fit(model, dataset), f"Wrote {out}"]))


def predict(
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
    encoding: data_options.EncodingOption = None,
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
    reading = replace(
        data_options.read_options(None, header, decimal, sheet, encoding), keep_empty_rows=True
    )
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


def evaluate(
    model_file: data_options.ModelArgument,
    data: data_options.DataArgument,
    as_json: Annotated[bool, typer.Option("--json", help="Print the scores as JSON.")] = False,
    plot: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Draw the confusion matrix, or predicted against actual: .png, .pdf or .svg.",
        ),
    ] = None,
    labels: data_options.LabelsOption = None,
    header: data_options.HeaderOption = None,
    decimal: data_options.DecimalOption = None,
    sheet: data_options.SheetOption = None,
    encoding: data_options.EncodingOption = None,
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
        data_options.require_output(plot, model_file, data, labels)
    model = load_model(model_file)
    reading = data_options.read_options(labels, header, decimal, sheet, encoding)
    with open_table(data, reading, model.schema.expected) as table, progress_display() as progress:
        scores = score_model(model, table, progress)
    data_options.show_notes(table.notes)
    (show_json if as_json else _show_summary)(scores.summary())
    if plot:
        from contnet.reproducers.evaluation_figure import evaluation_figure

        write_files({plot: evaluation_figure(scores, plot.suffix.lower()[1:])})
        show_note(f"Wrote {plot}")


def _show_summary(summary: dict[str, Any]) -> None:
    show(f"rows: {summary['rows']}")
    if summary["task"] == "regression":
        for name in ("rmse", "mae", "r2"):
            if summary[name] is not None:
                show(f"{name}: {summary[name]:.4g}")
        return
    show(f"errors: {summary['errors']}\nerror_percent: {summary['error_percent']:.2f}")
    classes = [label if label.isprintable() else repr(label) for label in summary["classes"]]
    counts = summary["confusion"]
    rows = [[label, *map(str, row)] for label, row in zip(classes, counts, strict=True)]
    header = ["", *classes]
    if sum(max(map(len, cells)) + 2 for cells in zip(header, *rows, strict=True)) <= _WIDEST_MATRIX:
        show_table(header, rows, "\nActual class (rows) by predicted class (columns)")
    elif summary["errors"]:
        mistakes = [
            (actual, guess, count)
            for actual, row in zip(classes, counts, strict=True)
            for guess, count in zip(classes, row, strict=True)
            if count and actual != guess
        ]
        worst = sorted(mistakes, key=lambda mistake: -mistake[2])[:_CONFUSIONS_LISTED]
        title = "\nThe most common errors (--json and --plot give the whole matrix)"
        show_table(["actual", "predicted", "rows"], [list(map(str, row)) for row in worst], title)
