"""`contnet fit`."""

import math
import warnings
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from contnet.cli import data_options
from contnet.cli.console import OWN_DATA, progress_display, show, show_warning
from contnet.errors import InputError

PANEL = OWN_DATA


class SolverName(StrEnum):
    AUTO = "auto"
    DIRECT = "direct"
    ITERATIVE = "iterative"


def _option(flag: str, metavar: str, text: str) -> object:
    return data_options.option(flag, metavar, "Model", text)


def command(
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
        reading=data_options.read_options(labels, header, decimal, sheet),
    )
    with warnings.catch_warnings(record=True) as caught, progress_display() as progress:
        warnings.simplefilter("always", ConvergenceWarning)
        model = fit_model(dataset, progress, settings)
    for warning in caught:
        show_warning(str(warning.message))
    save_model(model, out)
    show("\n".join([*describe_fit(model, dataset), f"Wrote {out}"]))
