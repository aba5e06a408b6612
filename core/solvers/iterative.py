"""Preconditioned conjugate gradients on all the folds and outputs at once."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from contnet.arrays import ITERATIVE_RESIDUAL, TRUSTED_RESIDUAL, Floats
from contnet.kernels import Kernel, typical_distance
from contnet.resources import Resources
from contnet.solvers.fit import Expansion, SolveReport
from contnet.solvers.nystrom import NystromPreconditioner, NystromShape
from contnet.solvers.operator import KernelOperator, iterative_size, triangle_size
from contnet.solvers.problem import RidgeSystems


@dataclass(frozen=True)
class Iterate:
    """α and Kα, which the next step updates in place, and the worst column's residual norm."""

    alpha: Floats
    kernel_alpha: Floats
    residual: float
    steps: int


def conjugate_gradients(
    gram: KernelOperator,
    systems: RidgeSystems,
    lam: float,
    precondition: Callable[[Floats], Floats],
    targets: Floats,
) -> Iterator[Iterate]:
    """The iterates from α = 0 on, for ever: the caller decides when to stop.

    Each column of `targets` (m, folds, k) has its own step lengths; they share the products.
    """
    alpha, kernel_alpha, direction, image = (np.zeros_like(targets) for _ in range(4))
    residual, curvature, steps = targets.copy(), np.zeros(targets.shape[1:]), 0
    while True:
        yield Iterate(alpha, kernel_alpha, float(np.sqrt(_dot(residual, residual).max())), steps)
        guess = precondition(residual)
        # The flexible form of β, since a float32 preconditioner is not exactly symmetric.
        direction *= -_ratio(_dot(guess, image), curvature)
        direction += guess
        kernel_direction = gram @ direction
        image = systems.apply(lam, direction, kernel_direction)
        curvature = _dot(direction, image)
        length = _ratio(_dot(direction, residual), curvature)
        alpha += length * direction
        kernel_alpha += length * kernel_direction
        residual -= length * image
        steps += 1


def _dot(left: Floats, right: Floats) -> Floats:
    products: Floats = np.einsum("mfk,mfk->fk", left, right)
    return products


def _ratio(numerator: Floats, curvature: Floats) -> Floats:
    """A column that is already solved has no curvature, and stays where it is."""
    return np.divide(numerator, curvature, out=np.zeros_like(numerator), where=curvature > 0)


MOST_STEPS = 500
_STEPS_WITHOUT_GAIN = 60
_INTERPRETER_BYTES = 250e6
_WIDE = 64
"""From this many columns on, recomputing a tile costs far more than reading a stored one."""


def require_iterative_memory(rows: Floats, outputs: int, resources: Resources) -> float:
    """The bytes left for the preconditioner and stored tiles. Refuses if there are too few."""
    fixed = iterative_size(len(rows), rows.shape[1], outputs, resources.threads)
    resources.require(
        fixed + 8 * 100 * len(rows),
        f"An iterative solve on {len(rows):,} distinct rows",
        "Use fewer rows, or more memory.",
    )
    return resources.memory - fixed


def solve_iteratively(
    kernel: Kernel, rows: Floats, systems: RidgeSystems, lam: float, resources: Resources
) -> tuple[Expansion, SolveReport]:
    """Solve to `ITERATIVE_RESIDUAL` within the memory budget, with a bias and one fold.

    Wide rows whose float64 tiles do not fit get float32 tiles. Those only propose corrections:
    the residual that is reported always comes from the float64 kernel.
    """
    kernel = kernel.without_constant()
    spare = require_iterative_memory(rows, systems.targets.shape[2], resources)
    shape = NystromShape.suited_to(rows, spare / 2)
    storage = spare - shape.size(len(rows)) - min(_INTERPRETER_BYTES, spare / 10)
    penalty = lam / systems.full_weights
    precondition = NystromPreconditioner(kernel, rows, penalty, shape, resources)
    single = rows.shape[1] >= _WIDE and triangle_size(len(rows)) > storage
    single = single and 1e-10 < typical_distance(rows[:1000]) < 1e10
    alpha, kernel_alpha = np.zeros_like(systems.targets), np.zeros_like(systems.targets)
    residual, steps, gram, method = math.inf, 0, None, ""
    while residual > ITERATIVE_RESIDUAL and steps < MOST_STEPS:
        if gram is None:
            dtype, method = (np.float32, "cg, float32 tiles") if single else (np.float64, "cg")
            gram = KernelOperator(
                kernel, rows, resources, storage=storage, dtype=dtype, stage="Kernel tiles"
            )
        remaining = systems.targets - systems.apply(lam, alpha, kernel_alpha)
        found = _iterate(gram, systems, lam, precondition, remaining, MOST_STEPS - steps)
        alpha, steps = systems.project(alpha + found.alpha), steps + found.steps
        exact = KernelOperator(kernel, rows, resources, storage=0) if single else gram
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
    gram: KernelOperator,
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
        gram.resources.progress("Solving", math.log(best) / math.log(goal), 1)
    gram.resources.progress("Solving", 1, 1)
    return found
