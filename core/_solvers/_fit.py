"""A whole fit: choose the solver and λ, solve, and estimate the error."""

from bisect import bisect
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from contnet._errors import RunError
from contnet._kernels import Kernel
from contnet._machine import Machine
from contnet._solvers._direct import DirectSolver, require_direct_memory
from contnet._solvers._expansion import Expansion
from contnet._solvers._iterative import require_iterative_memory, solve_iteratively
from contnet._solvers._leave_one_out import choose_lambda, leave_one_out_residuals
from contnet._solvers._memory import direct_size
from contnet._solvers._problem import Problem
from contnet._solvers._report import SolveReport
from contnet._types import Floats, Indices

SolverName: TypeAlias = Literal["auto", "direct", "iterative"]

DIRECT_ROWS = 15_000
"""The most distinct rows for which `auto` factorises."""

SEARCH_ROWS = (2_000, 4_000)
"""λ is chosen on a quarter of the distinct rows, kept within these bounds."""

ESTIMATE_ROWS = 6_000
"""The distinct rows behind the error estimate of an iterative fit."""


@dataclass(frozen=True)
class RidgeFit:
    """`residuals` (s, k) are the leave-one-out residuals of the given rows `residual_rows` (s,).

    They are exact for the whole table if `solver` is direct, and otherwise those of a fit to these
    rows alone. `search_rows` is how many given rows λ was chosen on, and 0 if it was given.
    """

    model: Expansion
    lam: float
    solver: Literal["direct", "iterative"]
    report: SolveReport
    search_rows: int
    residual_rows: Indices
    residuals: Floats


def fit_kernel_ridge(
    kernel: Kernel,
    problem: Problem,
    lam: float | None,
    solver: SolverName,
    machine: Machine,
    seed: int,
) -> RidgeFit:
    """Kernel ridge with a bias; λ by leave-one-out if it is None. Refuses a failed solve."""
    rows, outputs = problem.merged.rows, problem.targets.shape[1]
    affordable = _most_direct_rows(outputs, machine.memory)
    direct = solver == "direct" or (solver == "auto" and len(rows) <= min(DIRECT_ROWS, affordable))
    if direct:
        require_direct_memory(len(rows), outputs, 1, machine)
    else:
        require_iterative_memory(rows, outputs, machine)

    search_rows, searched = 0, lam is None
    if lam is None:
        size = min(int(np.clip(len(rows) // 4, *SEARCH_ROWS)), affordable)
        searched_on, given = problem.subsample(size, seed)
        lam, search_rows = choose_lambda(kernel, searched_on, machine), len(given)

    part, given = problem.subsample(len(rows) if direct else min(ESTIMATE_ROWS, affordable), seed)
    stage = "Solving" if direct else "Estimating the error"
    model, report, residuals, lam = _solve_directly(kernel, part, lam, searched, machine, stage)
    if not direct:
        model, report = solve_iteratively(kernel, rows, problem.systems, lam, machine)
        if not report.trusted:
            raise RunError(
                f"Conjugate gradients did not converge: the residual is {report.residual:.1e} "
                f"after {report.steps} steps at λ = {lam:g}. Try a larger λ, more memory or the "
                "direct solver."
            )
    return RidgeFit(
        model, lam, "direct" if direct else "iterative", report, search_rows, given, residuals
    )


def _solve_directly(
    kernel: Kernel, problem: Problem, lam: float, searched: bool, machine: Machine, stage: str
) -> tuple[Expansion, SolveReport, Floats, float]:
    machine.progress(stage, 0, 2)
    solver = DirectSolver(kernel, problem.merged.rows, problem.systems, machine)
    solution = solver.solve_plainly(lam)
    unit = solver.gram.spread * float(problem.systems.full_weights.mean())
    # A λ that suited a subsample can be too small for rows that lie closer together.
    while searched and not solution.reports[0].trusted and lam < unit:
        lam = float(f"{max(100 * lam, 1e-8 * unit):.2g}")
        solution = solver.solve_plainly(lam)
    report = solution.reports[0]
    if not report.trusted:
        raise RunError(
            f"At λ = {lam:g} the kernel matrix is singular to working precision (residual "
            f"{report.residual:.1e}), so the fit cannot be trusted. Try λ = "
            f"{max(1e-6 * unit, 1000 * lam):.0e}, or leave λ to be chosen."
        )
    machine.progress(stage, 1, 2)
    residuals = leave_one_out_residuals(problem, solution, solver.factor.inverse_diagonal(), lam)
    machine.progress(stage, 2, 2)
    return solution.model.of_fold(0), report, residuals, lam


def _most_direct_rows(outputs: int, memory: float) -> int:
    return max(1, bisect(range(10**6), memory, key=lambda rows: direct_size(rows, outputs)) - 1)
