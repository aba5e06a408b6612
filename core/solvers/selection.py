"""Exact leave-one-out residuals, and the λ that makes them smallest."""

import math
from bisect import bisect
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from contnet.arrays import Floats, Indices
from contnet.errors import RunError
from contnet.kernels import Kernel
from contnet.resources import Resources
from contnet.solvers.direct import DirectSolver, Solution, require_direct_memory
from contnet.solvers.fit import Expansion, SolveReport
from contnet.solvers.iterative import require_iterative_memory, solve_iteratively
from contnet.solvers.operator import direct_size
from contnet.solvers.problem import Problem

_FIRST_DECADES = range(-2, 2)
_LOWEST_DECADE, _HIGHEST_DECADE = -10, 6
_WORTHWHILE_GAIN = 1e-3


def leave_one_out_residuals(
    problem: Problem, solution: Solution, inverse_diagonal: Floats, lam: float
) -> Floats:
    """y − f₋ᵢ(x) for each given row (n, k), where f₋ᵢ is the fit without that one row.

    A row of weight w in a group of weight W has the leverage h = (w/W)(1 − λGᵢᵢ/W), and the
    residual (y − f)/(1 − h). For a row on its own that is 0/0 at λ = 0, and equals αᵢ/Gᵢᵢ.
    In a table that is mostly copies, a row is left out together with its copies.
    """
    group, weights = problem.merged.group, problem.weights
    totals, diagonal = problem.systems.full_weights[group], inverse_diagonal[group]
    share = np.ones(len(group)) if problem.is_mostly_copies else weights / totals
    alone = share == 1
    numerator = np.where(
        alone[:, None],
        solution.model.coefficients[group, 0],
        problem.targets - solution.fitted[group, 0],
    )
    denominator = np.where(alone, diagonal, 1 - share + share * lam * diagonal / totals)
    if problem.size == 1 and alone.all():  # Nothing is left to predict from.
        return np.full(numerator.shape, np.nan)
    return np.asarray(numerator / denominator[:, None])


def choose_lambda(kernel: Kernel, problem: Problem, resources: Resources) -> float:
    """The λ with the least squared leave-one-out residuals, among 0 and a logarithmic grid.

    The grid is relative to the kernel's own scale. It grows at an end while that end is best,
    and is then halved around the best point. An untrustworthy solve is never chosen.
    """
    if problem.size == 1:
        return 0.0
    solver = DirectSolver(kernel, problem.merged.rows, problem.systems, resources)
    unit = solver.gram.spread * float(problem.systems.full_weights.mean())
    scale = float(np.ptp(problem.targets, axis=0).max()) or 1.0
    losses: dict[float, float] = {}

    def lam_at(decade: float) -> float:
        return float(f"{unit * 10**decade:.2g}")

    def loss_at(decade: float) -> float:
        if decade not in losses:
            resources.progress("Choosing λ", len(losses), max(len(losses) + 1, 9))
            lam = lam_at(decade)
            solution = solver.solve_plainly(lam)
            losses[decade] = math.inf
            if solution.reports[0].trusted:
                diagonal = solver.factor.inverse_diagonal()
                residuals = leave_one_out_residuals(problem, solution, diagonal, lam) / scale
                losses[decade] = float(problem.weights @ (residuals**2).sum(axis=1))
        return losses[decade]

    best: float = min(_FIRST_DECADES, key=loss_at)
    for step, limit in ((-1, _LOWEST_DECADE), (1, _HIGHEST_DECADE)):
        while best != limit and loss_at(best + step) < (1 - _WORTHWHILE_GAIN) * loss_at(best):
            best += step
    for decade in (best - 0.5, best + 0.5, -math.inf):
        loss_at(decade)
    resources.progress("Choosing λ", 1, 1)
    # Losses that differ by rounding alone are a tie, which the smaller λ wins.
    least = min(losses.values()) * (1 + 1e-9)
    return lam_at(min(decade for decade, loss in losses.items() if loss <= least))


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
    resources: Resources,
    seed: int,
) -> RidgeFit:
    """Kernel ridge with a bias; λ by leave-one-out if it is None. Refuses a failed solve."""
    rows, outputs = problem.merged.rows, problem.targets.shape[1]
    affordable = _most_direct_rows(outputs, resources.memory)
    direct = solver == "direct" or (solver == "auto" and len(rows) <= min(DIRECT_ROWS, affordable))
    if direct:
        require_direct_memory(len(rows), outputs, 1, resources)
    else:
        require_iterative_memory(rows, outputs, resources)

    search_rows, searched = 0, lam is None
    if lam is None:
        size = min(int(np.clip(len(rows) // 4, *SEARCH_ROWS)), affordable)
        searched_on, given = problem.subsample(size, seed)
        lam, search_rows = choose_lambda(kernel, searched_on, resources), len(given)

    part, given = problem.subsample(len(rows) if direct else min(ESTIMATE_ROWS, affordable), seed)
    stage = "Solving" if direct else "Estimating the error"
    model, report, residuals, lam = _solve_directly(kernel, part, lam, searched, resources, stage)
    if not direct:
        model, report = solve_iteratively(kernel, rows, problem.systems, lam, resources)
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
    kernel: Kernel, problem: Problem, lam: float, searched: bool, resources: Resources, stage: str
) -> tuple[Expansion, SolveReport, Floats, float]:
    resources.progress(stage, 0, 2)
    solver = DirectSolver(kernel, problem.merged.rows, problem.systems, resources)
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
    resources.progress(stage, 1, 2)
    residuals = leave_one_out_residuals(problem, solution, solver.factor.inverse_diagonal(), lam)
    resources.progress(stage, 2, 2)
    return solution.model.of_fold(0), report, residuals, lam


def _most_direct_rows(outputs: int, memory: float) -> int:
    return max(1, bisect(range(10**6), memory, key=lambda rows: direct_size(rows, outputs)) - 1)
