"""The cells of a table: each kernel, σ and λ, solved on each split and averaged over the runs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import AfterValidator, Field, PlainSerializer, PlainValidator, ValidationInfo

from contnet.arrays import Floats, Scaling, one_against_all
from contnet.data.datasets import Folds, RandomSplit, blur_scans
from contnet.errors import InputError
from contnet.kernels import KERNELS, Kernel, KernelFunction, ThetaRule, has_width, make_kernel
from contnet.reproducers.cells import Context
from contnet.reproducers.config import Axis, Config, Count, NonNegative, Positive
from contnet.reproducers.costs import Work, ridge_work
from contnet.reproducers.store import FrameRules, Frames, Tolerance, stored_form
from contnet.reproducers.workers import Data, Rows, load_from_file, names_a_file
from contnet.resources import Resources
from contnet.solvers.fit import predict_together
from contnet.solvers.problem import MergedRows, RidgeSystems, direct_size

MOST_RUNS = 10_000
_LONGEST_LABEL = 50


def _as_stored(value: float) -> float:
    """The tables store six digits, and must name exactly the value that was used."""
    return float(f"{value:.6g}") + 0.0


Lambda = Annotated[NonNegative, Field(le=1e100), AfterValidator(_as_stored)]
Sigma = Annotated[Positive, AfterValidator(_as_stored)]


@dataclass(frozen=True, eq=False)
class OwnKernel:
    """A kernel that is given as code, and what the tables call it."""

    label: str
    function: KernelFunction

    def __str__(self) -> str:
        return self.label


def _as_kernel(value: Any, info: ValidationInfo) -> str | OwnKernel:
    if isinstance(value, str) and names_a_file(value):
        if "kernels" not in (info.context or {}).get("flags", ()):
            raise ValueError("a config file never runs code. Give this kernel with --kernel")
        label, value = Path(value).name, load_from_file(value, "kernel")
    elif isinstance(value, str) and value in KERNELS:
        return value
    else:
        label = getattr(value, "__name__", "").strip("<>") or repr(value)
        label = type(value).__name__ if "0x" in label or len(label) > _LONGEST_LABEL else label
    if not callable(value) or isinstance(value, type):
        raise ValueError(
            f"must be {', '.join(KERNELS)}, or your own: a function k(X, Y) or a kernel object "
            "(not its class), which --kernel takes as FILE.py:NAME"
        )
    return OwnKernel(f"own {label}" if label in KERNELS else label, value)


def _told_apart(kernels: tuple[Any, ...]) -> tuple[Any, ...]:
    """Number the labels that repeat, as those of two lambdas do."""
    labels = list(map(str, kernels))
    return tuple(
        replace(one, label=f"{one} #{labels[: at + 1].count(str(one))}")
        if labels.count(str(one)) > 1
        else one
        for at, one in enumerate(kernels)
    )


AnyKernel = Annotated[Any, PlainValidator(_as_kernel), PlainSerializer(str)]


class GridConfig(Config):
    kernels: Annotated[Axis[AnyKernel], AfterValidator(_told_apart)]
    sigmas: Axis[Sigma]
    lambdas: Axis[Lambda]
    runs: Annotated[Count, Field(le=MOST_RUNS)]
    bias: bool
    theta: ThetaRule
    standardize: bool

    def table_rows(self) -> Iterator[tuple[str | OwnKernel, float | None]]:
        """Each kernel with each of its widths, if it has any."""
        for kernel in self.kernels:
            for sigma in self.sigmas if has_width(kernel) else (None,):
                yield kernel, sigma


@dataclass(frozen=True)
class Setup:
    """Everything about a cell but λ. Cells with the same setup share a kernel matrix."""

    split: Folds | RandomSplit
    kernel: str | OwnKernel
    sigma: float | None
    bias: bool
    theta: ThetaRule
    standardize: bool
    blur: bool


@dataclass(frozen=True)
class Cell:
    setup: Setup
    lam: float


def run_grid(
    stage: str,
    config: GridConfig,
    splits: Sequence[Folds | RandomSplit],
    data: Data,
    context: Context,
    *,
    blurred: bool = False,
) -> Rows:
    """A row for each kernel, σ, λ and run. Integer `targets` are classes, from 0."""
    setups = [
        Setup(split, kernel, sigma, config.bias, config.theta, config.standardize, blurred)
        for split in splits
        for kernel, sigma in config.table_rows()
    ]
    for setup in setups[: len(setups) // len(splits)]:
        if isinstance(setup.kernel, OwnKernel):  # Its faults should not wait for the other rows.
            _kernel_for(setup, prepared_rows(setup, data))
    batches = [[Cell(setup, lam) for lam in config.lambdas] for setup in setups]
    outputs = _as_columns(data["targets"]).shape[1]
    memory = max(direct_size(split.train_size, outputs, split.runs) for split in splits)
    return context.run_batches(stage, solve_cells, batches, data, memory, work_of)


def work_of(cells: Sequence[Cell], data: Data) -> Work:
    """What `solve_cells` will cost."""
    setup, (rows, features) = cells[0].setup, data["rows"].shape
    part = setup.split.partition(rows)
    columns = setup.split.runs * _as_columns(data["targets"]).shape[1]
    new_rows = len(part.validation) + len(part.test)
    work = ridge_work(len(part.train), new_rows, features, columns, len(cells))
    own = isinstance(setup.kernel, OwnKernel)
    return replace(work, unknown=frozenset([str(setup.kernel)] if own else []))


def prepared_rows(setup: Setup, data: Data) -> Floats:
    """All the rows, preprocessed with what the training rows give."""
    rows = blur_scans(data["rows"]) if setup.blur else data["rows"]
    if not setup.standardize:
        return rows
    return Scaling.standardizing(rows[setup.split.partition(len(rows)).train])(rows)


def _kernel_for(setup: Setup, rows: Floats) -> Kernel:
    if isinstance(setup.kernel, str):
        return make_kernel(setup.kernel, rows, setup.sigma, setup.theta)
    try:
        return make_kernel(setup.kernel.function, rows)  # This tries it on a few of the rows.
    except Exception as error:
        cause = error if isinstance(error, InputError) else repr(error)
        raise InputError(f"The kernel {setup.kernel} fails as k(X, Y). {cause}") from error


def solve_cells(cells: Sequence[Cell], data: Data, resources: Resources) -> list[Rows]:
    """The runs of cells that differ in λ alone."""
    from contnet.solvers.direct import DirectSolver

    setup, truth = cells[0].setup, data["targets"]
    rows, part = prepared_rows(setup, data), setup.split.partition(len(truth))
    merged = MergedRows.of(rows[part.train])
    targets = _as_columns(truth)[part.train]
    systems = RidgeSystems(merged, targets, held_out=part.folds, bias=setup.bias)
    kernel = _kernel_for(setup, merged.rows)
    solver = DirectSolver(kernel, merged.rows, systems, resources)
    fits, fitted = {}, {}
    for lam in sorted((cell.lam for cell in cells), reverse=True):
        fits[lam], fitted[lam] = solver.solve(lam), solver.fitted
    # One pass over the test kernel serves every λ and fold.
    together, runs = [fit for cell in cells for fit in fits[cell.lam]], setup.split.runs
    validation_scores = predict_together(together, rows[part.validation], resources)
    test_scores = predict_together(together, rows[part.test], resources)

    def run_row(index: int, run: int) -> dict[str, Any]:
        at = index * runs + run
        report = together[at].status
        held, scores, trained = part.validation, validation_scores[:, at], len(part.train)
        if part.folds:
            fold = part.folds[run]
            held, scores = part.train[fold], fitted[cells[index].lam][merged.group[fold], run]
            trained -= len(fold)
        return {
            "kernel": str(setup.kernel),
            "sigma": setup.sigma,
            "lambda": cells[index].lam,
            "run": part.first_run + run,
            "val_error": _error(scores, truth[held]),
            "test_error": _error(test_scores[:, at], truth[part.test]),
            "merged_rows": trained - np.count_nonzero(systems.weights[:, run]),
            "method": report.method,
            "residual": float(f"{report.residual:.1e}"),
            "trusted": report.trusted,
        }

    return [[run_row(i, run) for run in range(setup.split.runs)] for i in range(len(cells))]


def _are_classes(targets: NDArray[Any]) -> bool:
    return np.issubdtype(targets.dtype, np.integer)


def _as_columns(targets: NDArray[Any]) -> Floats:
    return (
        one_against_all(targets, targets.max() + 1) if _are_classes(targets) else targets[:, None]
    )


def _error(scores: Floats, truth: NDArray[Any]) -> float:
    """The percentage misclassified, or the root-mean-square error."""
    if _are_classes(truth):
        return 100 * float(np.mean(scores.argmax(axis=1) != truth))
    return float(np.sqrt(np.mean((scores[:, 0] - truth) ** 2)))


CELL = ["kernel", "sigma", "lambda"]
PAPER_COLUMNS = ["paper_val_error", "paper_val_dev", "paper_test_error"]

_POINTS = Tolerance(absolute=0.1)
FRAME_RULES = {
    "table": FrameRules(
        CELL,
        dict.fromkeys(["val_error", "val_sd", "val_se", "test_error"], _POINTS),
        noise=["selected"],  # It follows from the errors, and a near tie can go either way.
    ),
    "runs": FrameRules([*CELL, "run"], noise=["method", "residual"], checked=False),
}


def tabulate(
    config: GridConfig, rows: Rows, published: pd.DataFrame | None = None, *, rmse: bool = False
) -> Frames:
    """The frames `table` and `runs`, in the config's order, beside any `published` cells.

    A mean of small folds' RMSEs would be too low, so with `rmse` their squares are averaged.
    """
    cells = [
        (str(kernel), sigma, lam) for kernel, sigma in config.table_rows() for lam in config.lambdas
    ]
    position = {cell: index for index, cell in enumerate(cells)}
    rows = sorted(rows, key=lambda row: (position[tuple(row[key] for key in CELL)], row["run"]))
    runs = pd.DataFrame(rows).astype({"sigma": float})
    table = runs.groupby(CELL, sort=False, dropna=False, as_index=False).agg(
        val_error=("val_error", _root_mean_square if rmse else "mean"),
        val_sd=("val_error", "std"),
        val_se=("val_error", "sem"),
        test_error=("test_error", "mean"),
        trusted=("trusted", "all"),
    )
    table = stored_form(table)  # So that a tie is not broken by the order of a sum.
    chosen = ranked(table).drop_duplicates(["kernel", "sigma"]).index
    table["selected"] = table.index.isin(chosen)
    if published is not None:
        table = table.merge(published, on=CELL, how="left")
    return {
        "table": table.reindex(columns=table.columns.union(PAPER_COLUMNS, sort=False)),
        "runs": runs,
    }


def _root_mean_square(errors: pd.Series) -> float:
    return math.hypot(*errors) / math.sqrt(len(errors))


def ranked(table: pd.DataFrame) -> pd.DataFrame:
    """The best cell first: trusted, then the lowest validation error, then the larger λ."""
    return table.sort_values(["trusted", "val_error", "lambda"], ascending=[False, True, False])


def row_label(kernel: str, sigma: float = math.nan) -> str:
    name = kernel.capitalize() if kernel in KERNELS else kernel
    return name if pd.isna(sigma) else f"{name} σ={sigma:g}"


def cell_label(kernel: str, sigma: float, lam: float) -> str:
    return f"{row_label(kernel, sigma)} at λ={lambda_text(lam)}"


def lambda_text(lam: float) -> str:
    """1e-3, as people type it."""
    if lam == 0 or 0.1 <= lam < 1000:
        return f"{lam:g}"
    mantissa, exponent = f"{lam:.5e}".split("e")
    return f"{mantissa.rstrip('0').rstrip('.')}e{int(exponent)}"
