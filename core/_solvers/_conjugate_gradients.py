"""Preconditioned conjugate gradients on all the folds and outputs at once."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from contnet._solvers._gram import Gram
from contnet._solvers._systems import RidgeSystems
from contnet._types import Floats


@dataclass(frozen=True)
class Iterate:
    """α and Kα, which the next step updates in place, and the worst column's residual norm."""

    alpha: Floats
    kernel_alpha: Floats
    residual: float
    steps: int


def conjugate_gradients(
    gram: Gram,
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
