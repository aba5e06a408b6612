"""A whole ridge fit: choose the solver and λ, solve, and estimate the error by leave-one-out."""

import math
from bisect import bisect
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Literal, TypeAlias

import numpy as np

from contnet.arrays import Floats
from contnet.errors import RunError
from contnet.kernels import Kernel
from contnet.resources import Resources
from contnet.solvers.direct import DirectSolver, require_direct_memory
from contnet.solvers.fit import KernelFit
from contnet.solvers.iterative import require_iterative_memory, solve_iteratively
from contnet.solvers.problem import Problem, direct_size

SolverName: TypeAlias = Literal["auto", "direct", "iterative"]

DIRECT_ROWS = 15_000
"""The most distinct rows for which `auto` factorises."""

SEARCH_ROWS = (2_000, 4_000)
"""λ is chosen on a quarter of the distinct rows, kept within these bounds."""

ESTIMATE_ROWS = 6_000
"""The distinct rows behind the error estimate of an iterative fit."""


def search_lambda(
    loss: Callable[[float], float], ladder: Sequence[float], start: float, gain: float
) -> float:
    """Walk from `start` down the ascending `ladder`, then up it, while a step lowers `loss`.

    A step must gain the share `gain` of the loss. Every search for a weight decay is this one.
    """
    loss, at = cache(loss), ladder.index(start)
    for step in (-1, 1):
        while 0 <= at + step < len(ladder):
            if not loss(ladder[at + step]) < (1 - gain) * loss(ladder[at]):
                break
            at += step
    return ladder[at]


def held_out_residuals(problem: Problem, solver: DirectSolver, fit: KernelFit) -> Floats:
    """y − f₋ᵢ(x) for each given row (n, k), where f₋ᵢ is the solver's last `fit` without that row.

    A row of weight w in a group of weight W has the leverage h = (w/W)(1 − λGᵢᵢ/W), and the
    residual (y − f)/(1 − h). For a row on its own that is 0/0 at λ = 0, and equals αᵢ/Gᵢᵢ.
    A row leaves together with its copies, which would give it away. If the problem has folds,
    these are the residuals of its judged rows, each from the fit without its fold.
    """
    group = problem.merged.group
    if problem.folds is not None:
        return np.asarray(problem.targets - solver.fitted[group, problem.folds + 1])[problem.judged]
    totals, diagonal = problem.systems.full_weights[group], solver.factor.inverse_diagonal()[group]
    share = np.where(problem.copied[group], 1.0, problem.weights / totals)
    alone = share == 1
    numerator = np.where(
        alone[:, None], fit.coefficients[group], problem.targets - solver.fitted[group, 0]
    )
    denominator = np.where(alone, diagonal, 1 - share + share * fit.lam * diagonal / totals)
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
    solver = DirectSolver(kernel, problem.merged.rows, problem.systems_with_folds, resources)
    unit = solver.gram.spread * float(problem.systems.full_weights.mean())
    scale = float(np.ptp(problem.targets, axis=0).max()) or 1.0
    losses: dict[float, float] = {}

    def lam_at(decade: float) -> float:
        return float(f"{unit * 10**decade:.2g}")

    def loss_at(decade: float) -> float:
        if decade not in losses:
            resources.progress("Choosing λ", len(losses), max(len(losses) + 1, 9))
            fit, *_ = solver.solve_plainly(lam_at(decade))
            losses[decade] = math.inf
            if fit.status.trusted:
                residuals = held_out_residuals(problem, solver, fit) / scale
                losses[decade] = float(problem.weights[problem.judged] @ (residuals**2).sum(axis=1))
        return losses[decade]

    best = search_lambda(loss_at, range(-10, 7), min(range(-2, 2), key=loss_at), gain=1e-3)
    for decade in (best - 0.5, best + 0.5, -math.inf):
        loss_at(decade)
    resources.progress("Choosing λ", 1, 1)
    # Losses that differ by rounding alone are a tie, which the smaller λ wins.
    least = min(losses.values()) * (1 + 1e-9)
    return lam_at(min(decade for decade, loss in losses.items() if loss <= least))


def fit_kernel_ridge(
    kernel: Kernel,
    problem: Problem,
    lam: float | None,
    solver: SolverName,
    resources: Resources,
    seed: int,
) -> KernelFit:
    """Kernel ridge; λ by leave-one-out if it is None. Refuses a failed solve."""
    rows, outputs = problem.merged.rows, problem.targets.shape[1]
    folds = problem.systems_with_folds.targets.shape[1]
    affordable = _most_direct_rows(outputs, folds, resources.memory)
    direct = solver == "direct" or (solver == "auto" and len(rows) <= min(DIRECT_ROWS, affordable))
    if direct:
        require_direct_memory(len(rows), outputs, folds, resources)
    else:
        require_iterative_memory(rows, outputs, resources)

    search_rows, searched = 0, lam is None
    if lam is None:
        size = min(int(np.clip(len(rows) // 4, *SEARCH_ROWS)), affordable)
        searched_on, given = problem.subsample(size, seed)
        lam, search_rows = choose_lambda(kernel, searched_on, resources), len(given)

    part, given = problem.subsample(len(rows) if direct else min(ESTIMATE_ROWS, affordable), seed)
    stage = "Solving" if direct else "Estimating the error"
    fit, residuals = _solve_directly(kernel, part, lam, searched, resources, stage)
    if not direct:
        fit = solve_iteratively(kernel, rows, problem.systems, fit.lam, resources)
        if not fit.status.trusted:
            raise RunError(
                f"Conjugate gradients did not converge: the residual is {fit.status.residual:.1e} "
                f"after {fit.status.steps} steps at λ = {fit.lam:g}. Try a larger λ, more memory "
                "or the direct solver."
            )
    return replace(
        fit,
        search_rows=search_rows,
        residual_rows=given[part.judged],
        residuals=residuals,
        residual_weights=part.weights[part.judged],
    )


def _solve_directly(
    kernel: Kernel, problem: Problem, lam: float, searched: bool, resources: Resources, stage: str
) -> tuple[KernelFit, Floats]:
    resources.progress(stage, 0, 2)
    solver = DirectSolver(kernel, problem.merged.rows, problem.systems_with_folds, resources)
    fit, *_ = solver.solve_plainly(lam)
    unit = solver.gram.spread * float(problem.systems.full_weights.mean())
    # A λ that suited a subsample can be too small for rows that lie closer together.
    while searched and not fit.status.trusted and fit.lam < unit:
        fit, *_ = solver.solve_plainly(float(f"{max(100 * fit.lam, 1e-8 * unit):.2g}"))
    if not fit.status.trusted:
        remedy = f"Try λ = {max(1e-6 * unit, 1000 * fit.lam):.0e}, or leave λ to be chosen."
        raise RunError(
            f"At λ = {fit.lam:g} the kernel matrix is singular to working precision, or not "
            f"positive definite (residual {fit.status.residual:.1e}), so the fit cannot be trusted."
            f" {'Check the kernel.' if searched else remedy}"
        )
    resources.progress(stage, 1, 2)
    residuals = held_out_residuals(problem, solver, fit)
    resources.progress(stage, 2, 2)
    return fit, residuals


def _most_direct_rows(outputs: int, folds: int, memory: float) -> int:
    return max(
        1, bisect(range(10**6), memory, key=lambda rows: direct_size(rows, outputs, folds)) - 1
    )
