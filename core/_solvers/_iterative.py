"""Kernel ridge on large tables: the same exact model, by conjugate gradients on kernel tiles."""

import math
from collections.abc import Callable

import numpy as np

from contnet._kernels import Kernel, typical_distance
from contnet._machine import Machine
from contnet._solvers._conjugate_gradients import Iterate, conjugate_gradients
from contnet._solvers._expansion import Expansion
from contnet._solvers._gram import Gram
from contnet._solvers._memory import iterative_size, triangle_size
from contnet._solvers._nystrom import NystromPreconditioner, NystromShape
from contnet._solvers._report import SolveReport
from contnet._solvers._systems import RidgeSystems
from contnet._tolerances import ITERATIVE_RESIDUAL, TRUSTED_RESIDUAL
from contnet._types import Floats

MOST_STEPS = 500
_STEPS_WITHOUT_GAIN = 60
_INTERPRETER_BYTES = 250e6
_WIDE = 64
"""From this many columns on, recomputing a tile costs far more than reading a stored one."""


def require_iterative_memory(rows: Floats, outputs: int, machine: Machine) -> float:
    """The bytes left for the preconditioner and stored tiles. Refuses if there are too few."""
    fixed = iterative_size(len(rows), rows.shape[1], outputs, machine.threads)
    machine.require(
        fixed + 8 * 100 * len(rows),
        f"An iterative solve on {len(rows):,} distinct rows",
        "Use fewer rows, or more memory.",
    )
    return machine.memory - fixed


def solve_iteratively(
    kernel: Kernel, rows: Floats, systems: RidgeSystems, lam: float, machine: Machine
) -> tuple[Expansion, SolveReport]:
    """Solve to `ITERATIVE_RESIDUAL` within `machine.memory`, for systems with a bias and one fold.

    Wide rows whose float64 tiles do not fit get float32 tiles. Those only propose corrections:
    the residual that is reported always comes from the float64 kernel.
    """
    kernel = kernel.without_constant()
    spare = require_iterative_memory(rows, systems.targets.shape[2], machine)
    shape = NystromShape.suited_to(rows, spare / 2)
    storage = spare - shape.size(len(rows)) - min(_INTERPRETER_BYTES, spare / 10)
    penalty = lam / systems.full_weights
    precondition = NystromPreconditioner(kernel, rows, penalty, shape, machine)
    single = rows.shape[1] >= _WIDE and triangle_size(len(rows)) > storage
    single = single and 1e-10 < typical_distance(rows[:1000]) < 1e10
    alpha, kernel_alpha = np.zeros_like(systems.targets), np.zeros_like(systems.targets)
    residual, steps, gram, method = math.inf, 0, None, ""
    while residual > ITERATIVE_RESIDUAL and steps < MOST_STEPS:
        if gram is None:
            dtype, method = (np.float32, "cg, float32 tiles") if single else (np.float64, "cg")
            gram = Gram(kernel, rows, machine, storage=storage, dtype=dtype, stage="Kernel tiles")
        remaining = systems.targets - systems.apply(lam, alpha, kernel_alpha)
        found = _iterate(gram, systems, lam, precondition, remaining, MOST_STEPS - steps)
        alpha, steps = systems.project(alpha + found.alpha), steps + found.steps
        exact = Gram(kernel, rows, machine, storage=0) if single else gram
        kernel_alpha = exact.times(alpha, "Checking the residual")
        del exact
        before, residual = residual, float(systems.residuals(lam, alpha, kernel_alpha)[0])
        if not single:
            break
        if residual > min(before, 1.0) / 10:  # Too ill-conditioned for float32.
            single, gram = False, None
    coefficients, bias, _ = systems.in_target_units(lam, alpha, kernel_alpha)
    report = SolveReport(method, residual, steps, residual <= TRUSTED_RESIDUAL)
    return Expansion(kernel, rows, coefficients, bias).of_fold(0), report


def _iterate(
    gram: Gram,
    systems: RidgeSystems,
    lam: float,
    precondition: Callable[[Floats], Floats],
    targets: Floats,
    most_steps: int,
) -> Iterate:
    """Run until the residual is met, with a margin for rounding, or has stopped falling."""
    goal, best, best_step = 0.8 * ITERATIVE_RESIDUAL, 1.0, 0
    iterates = conjugate_gradients(gram, systems, lam, precondition, targets)
    while (found := next(iterates)).residual > goal:
        if found.residual < best:
            best, best_step = found.residual, found.steps
        if found.steps >= min(most_steps, best_step + _STEPS_WITHOUT_GAIN):
            break
        gram.machine.progress("Solving", math.log(best) / math.log(goal), 1)
    gram.machine.progress("Solving", 1, 1)
    return found
