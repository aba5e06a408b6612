"""The continuous network (eq. 4) for any V, by adaptive quadrature."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from contnet._errors import InputError, RunError
from contnet._networks._finite import with_ones
from contnet._types import Floats

WeightFunction: TypeAlias = Callable[[Floats], Floats]
"""V: maps positions z (q,) in [0, 1] to weight vectors (q, d + 1), the bias last."""

# Lobatto nodes include a panel's ends, so a jump or a steep crossing cannot hide beside one.
_ORDER = 12
_LEGENDRE = np.polynomial.Legendre.basis(_ORDER - 1)
_ROOTS = np.concatenate([[-1.0], _LEGENDRE.deriv().roots().real, [1.0]])
_NODES = (_ROOTS + 1) / 2
_WEIGHTS = 1 / (_ORDER * (_ORDER - 1) * _LEGENDRE(_ROOTS) ** 2)

_TOLERANCE = 1e-13
_LEAST_SHARE = 1e-2  # Of the tolerance, for each panel: it ends the bisection around a jump.
_MOST_SPLITS = 200_000
_BLOCK_ELEMENTS = 500_000


@dataclass(frozen=True, eq=False)
class ContinuousNetwork:
    """f(x) = β + α ∫₀¹ tanh(x̃·V(z)) dz.

    `breakpoints` lists the z at which V jumps or bends. Bisection finds unlisted ones at some
    cost, but can miss a piece that is narrower than the gaps between its first nodes.
    """

    weight_function: WeightFunction
    alpha: float = 1.0
    beta: float = 0.0
    breakpoints: Sequence[float] | Floats = ()

    def __call__(self, inputs: Floats) -> Floats:
        """f (n,) at `inputs` (n, d), to about 1e-12·|α|."""
        extended = with_ones(inputs, self.weight_function(np.array([0.5])).shape[1] - 1)
        integral = integrate_unit_interval(
            lambda z: np.tanh(self.weight_function(z) @ extended.T), self.breakpoints
        )
        return self.beta + self.alpha * integral


def integrate_unit_interval(
    integrand: Callable[[Floats], Floats], breakpoints: Sequence[float] | Floats = ()
) -> Floats:
    """∫₀¹ of a function from z (q,) to values (q, n) of size about 1, as (n,).

    SciPy's `quad_vec` does this one z at a time, which is too slow for hundreds of pieces.
    """
    edges = np.unique(np.concatenate([[0.0, 1.0], breakpoints]))
    if edges[0] != 0 or edges[-1] != 1:
        raise InputError(f"Breakpoints must lie in [0, 1], got {edges[0]:g} to {edges[-1]:g}.")
    total = np.zeros(integrand(np.array([0.5])).shape[1])
    batch = max(1, _BLOCK_ELEMENTS // (_ORDER * max(1, len(total))))
    pending = np.column_stack([edges[:-1], edges[1:]])
    splits = 0
    while len(pending):
        (left, right), pending = pending[:batch].T, pending[batch:]
        middle = (left + right) / 2
        halves = _lobatto(integrand, left, middle) + _lobatto(integrand, middle, right)
        error = np.abs(halves - _lobatto(integrand, left, right)).max(axis=1, initial=0.0)
        if not np.isfinite(error).all():
            raise InputError("The integrand is not finite on [0, 1]. Check V and the inputs.")
        rough = error > _TOLERANCE * (right - left + _LEAST_SHARE)
        total += halves[~rough].sum(axis=0)
        cuts = np.column_stack([left, middle, middle, right])[rough]
        pending = np.concatenate([pending, cuts.reshape(-1, 2)])
        splits += len(cuts)
        if splits > _MOST_SPLITS:
            raise RunError(
                f"The integral did not settle in {_MOST_SPLITS:,} bisections. "
                "Use a piecewise smooth V, and list its jumps as breakpoints."
            )
    return total


def _lobatto(integrand: Callable[[Floats], Floats], left: Floats, right: Floats) -> Floats:
    """The integrals (p, n) over p panels."""
    z = left[:, None] + (right - left)[:, None] * _NODES
    # Just inside, so that a listed jump is seen from the panel's own side.
    z[:, 0], z[:, -1] = np.nextafter(left, right), np.nextafter(right, left)
    values = integrand(z.ravel())
    integrals: Floats = _WEIGHTS @ values.reshape(*z.shape, values.shape[1])
    return integrals * (right - left)[:, None]
