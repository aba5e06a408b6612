"""Computing the cells of a table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from contnet._kernels import KernelName, ThetaRule, make_kernel
from contnet._machine import Machine
from contnet._scaling import Scaling
from contnet._solvers._expansion import Expansion
from contnet._solvers._memory import direct_size
from contnet._solvers._merging import MergedRows
from contnet._solvers._systems import RidgeSystems
from contnet._targets import one_against_all
from contnet._types import Floats
from contnet.data._usps import blur
from contnet.reproducers._engine._context import Context
from contnet.reproducers._engine._tasks import Data, Rows
from contnet.reproducers._grid._config import GridConfig
from contnet.reproducers._grid._splits import Folds, RandomSplit


@dataclass(frozen=True)
class Setup:
    """Everything about a cell but λ. Cells with the same setup share a kernel matrix."""

    split: Folds | RandomSplit
    kernel: KernelName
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
    batches = [[Cell(setup, lam) for lam in config.lambdas] for setup in setups]
    outputs = _as_columns(data["targets"]).shape[1]
    memory = max(direct_size(split.train_size, outputs, split.runs) for split in splits)
    return context.run_batches(stage, solve_cells, batches, data, memory)


def prepared_rows(setup: Setup, data: Data) -> Floats:
    """All the rows, preprocessed with what the training rows give."""
    rows = blur(data["rows"]) if setup.blur else data["rows"]
    if not setup.standardize:
        return rows
    return Scaling.standardizing(rows[setup.split.partition(len(rows)).train])(rows)


def solve_cells(cells: Sequence[Cell], data: Data, machine: Machine) -> list[Rows]:
    """The runs of cells that differ in λ alone."""
    from contnet._solvers._direct import DirectSolver

    setup, truth = cells[0].setup, data["targets"]
    rows, part = prepared_rows(setup, data), setup.split.partition(len(truth))
    merged = MergedRows.of(rows[part.train])
    targets = _as_columns(truth)[part.train]
    systems = RidgeSystems(merged, targets, held_out=part.folds, bias=setup.bias)
    kernel = make_kernel(setup.kernel, merged.rows, setup.sigma, setup.theta)
    solver = DirectSolver(kernel, merged.rows, systems, machine)
    by_lambda = {lam: solver.solve(lam) for lam in sorted((c.lam for c in cells), reverse=True)}
    solutions = [by_lambda[cell.lam] for cell in cells]
    # One pass over the test kernel serves every λ and fold.
    together = Expansion.stack([solution.model for solution in solutions])
    validation_scores = together.predict(rows[part.validation], machine)
    test_scores = together.predict(rows[part.test], machine)

    def run_row(index: int, run: int) -> dict[str, Any]:
        solution, report = solutions[index], solutions[index].reports[run]
        held, scores, trained = part.validation, validation_scores[:, index, run], len(part.train)
        if part.folds:
            fold = part.folds[run]
            held, scores = part.train[fold], solution.fitted[merged.group[fold], run]
            trained -= len(fold)
        return {
            "kernel": setup.kernel,
            "sigma": setup.sigma,
            "lambda": cells[index].lam,
            "run": part.first_run + run,
            "val_error": _error(scores, truth[held]),
            "test_error": _error(test_scores[:, index, run], truth[part.test]),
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
