"""Exact leave-one-out residuals, and the λ that makes them smallest."""

import math

import numpy as np

from contnet._kernels import Kernel
from contnet._machine import Machine
from contnet._solvers._direct import DirectSolver, Solution
from contnet._solvers._problem import Problem
from contnet._types import Floats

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


def choose_lambda(kernel: Kernel, problem: Problem, machine: Machine) -> float:
    """The λ with the least squared leave-one-out residuals, among 0 and a logarithmic grid.

    The grid is relative to the kernel's own scale. It grows at an end while that end is best,
    and is then halved around the best point. An untrustworthy solve is never chosen.
    """
    if problem.size == 1:
        return 0.0
    solver = DirectSolver(kernel, problem.merged.rows, problem.systems, machine)
    unit = solver.gram.spread * float(problem.systems.full_weights.mean())
    scale = float(np.ptp(problem.targets, axis=0).max()) or 1.0
    losses: dict[float, float] = {}

    def lam_at(decade: float) -> float:
        return float(f"{unit * 10**decade:.2g}")

    def loss_at(decade: float) -> float:
        if decade not in losses:
            machine.progress("Choosing λ", len(losses), max(len(losses) + 1, 9))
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
    machine.progress("Choosing λ", 1, 1)
    # Losses that differ by rounding alone are a tie, which the smaller λ wins.
    least = min(losses.values()) * (1 + 1e-9)
    return lam_at(min(decade for decade, loss in losses.items() if loss <= least))
