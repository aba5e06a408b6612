"""Conjugate gradients, and with them kernel ridge on tables too large to factorise."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from contnet.arrays import ITERATIVE_RESIDUAL, TRUSTED_RESIDUAL, Floats
from contnet.kernels import Kernel, typical_distance
from contnet.resources import Resources
from contnet.solvers.fit import KernelFit, Status
from contnet.solvers.nystrom import NystromPreconditioner, NystromShape
from contnet.solvers.operator import KernelOperator, iterative_size, triangle_size
from contnet.solvers.problem import RidgeSystems


@dataclass(frozen=True)
class Iterate:
    """The solution so far, its by-product and its residuals. The next step updates all in place."""

    solution: Floats
    by_product: Floats
    residuals: Floats
    steps: int

    @property
    def residual(self) -> float:
        """The worst column's norm."""
        return float(np.sqrt(_dot(self.residuals, self.residuals).max()))


def conjugate_gradients(
    apply: Callable[[Floats], tuple[Floats, Floats]],
    precondition: Callable[[Floats], Floats],
    targets: Floats,
) -> Iterator[Iterate]:
    """The iterates for A·x = `targets` (m, …) from x = 0 on, for ever: the caller stops.

    Each column has its own step lengths; they share the products. `apply` gives A·x and a
    by-product that is linear in x, such as K·x, which thus comes free for the solution.
    """
    solution, by_product, direction, image = (np.zeros_like(targets) for _ in range(4))
    residuals, curvature, steps = targets.copy(), np.zeros(targets.shape[1:]), 0
    while True:
        yield Iterate(solution, by_product, residuals, steps)
        guess = precondition(residuals)
        # The flexible form of β, since a float32 preconditioner is not exactly symmetric.
        direction *= -_ratio(_dot(guess, image), curvature)
        direction += guess
        image, side = apply(direction)
        curvature = _dot(direction, image)
        length = _ratio(_dot(direction, residuals), curvature)
        solution += length * direction
        by_product += length * side
        residuals -= length * image
        steps += 1


def ridge_iterates(
    gram: KernelOperator,
    systems: RidgeSystems,
    lam: float,
    precondition: Callable[[Floats], Floats],
    targets: Floats,
) -> Iterator[Iterate]:
    """`conjugate_gradients` on all the folds and outputs at once: α, with Kα as the by-product."""

    def apply(alpha: Floats) -> tuple[Floats, Floats]:
        kernel_alpha = gram @ alpha
        return systems.apply(lam, alpha, kernel_alpha), kernel_alpha

    return conjugate_gradients(apply, precondition, targets)


def _dot(left: Floats, right: Floats) -> Floats:
    products: Floats = np.einsum("m...,m...->...", left, right)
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
) -> KernelFit:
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
        alpha, steps = systems.project(alpha + found.solution), steps + found.steps
        exact = KernelOperator(kernel, rows, resources, storage=0) if single else gram
        kernel_alpha = exact.times(alpha, "Checking the residual")
        del exact
        before, residual = residual, float(systems.residuals(lam, alpha, kernel_alpha)[0])
        if not single:
            break
        if residual > min(before, 1.0) / 10:  # Too ill-conditioned for float32.
            single, gram = False, None
    coefficients, bias, _ = systems.in_target_units(lam, alpha, kernel_alpha)
    status = Status(method, residual, steps, residual <= TRUSTED_RESIDUAL)
    return KernelFit(kernel, rows, coefficients[:, 0], bias[0], lam, status, "iterative")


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
    iterates = ridge_iterates(gram, systems, lam, precondition, targets)
    while (found := next(iterates)).residual > goal:
        if found.residual < best:
            best, best_step = found.residual, found.steps
        if found.steps >= min(most_steps, best_step + _STEPS_WITHOUT_GAIN):
            break
        gram.resources.progress("Solving", math.log(best) / math.log(goal), 1)
    gram.resources.progress("Solving", 1, 1)
    return found
