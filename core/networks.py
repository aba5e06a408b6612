"""The networks of §2. The continuous one (eq. 3 and 4) is here, with its special cases.

The other public names come from `affine_unit` (eq. 7), `finite_networks`, `variant_networks` and
`training`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from contnet.affine_unit import affine_unit
from contnet.arrays import Floats, as_points, finite_array
from contnet.errors import InputError, RunError
from contnet.finite_networks import (
    AffineNetwork,
    ErfNetwork,
    OrdinaryNetwork,
    ReluNetwork,
    SignNetwork,
    with_ones,
)
from contnet.training import Trained, train_network
from contnet.variant_networks import (
    DiscontinuousAffineNetwork,
    IndexNetwork,
    PolynomialNetwork,
    PositiveAffineNetwork,
)

__all__ = [
    "AffineNetwork",
    "ContinuousNetwork",
    "DiscontinuousAffineNetwork",
    "ErfNetwork",
    "IndexNetwork",
    "OrdinaryNetwork",
    "PolynomialNetwork",
    "PositiveAffineNetwork",
    "ReluNetwork",
    "SignNetwork",
    "Trained",
    "affine_unit",
    "as_continuous",
    "train_network",
]

OfPosition: TypeAlias = Callable[[Floats], ArrayLike]

# Lobatto nodes include a panel's ends, so a jump or a steep crossing cannot hide beside one.
_ORDER = 12
_LEGENDRE = np.polynomial.Legendre.basis(_ORDER - 1)
_ROOTS = np.concatenate([[-1.0], _LEGENDRE.deriv().roots().real, [1.0]])
_NODES = (_ROOTS + 1) / 2
_WEIGHTS = 1 / (_ORDER * (_ORDER - 1) * _LEGENDRE(_ROOTS) ** 2)

_TOLERANCE = 1e-13
_LEAST_SHARE = 1e-2  # Of the tolerance, for each panel: it ends the bisection around a jump.
_MOST_SPLITS = 200_000
_VALUES_AT_ONCE = 500_000


@dataclass(frozen=True, eq=False)
class ContinuousNetwork:
    """f(x) = β + ∫₀¹ a(z)·tanh(x̃·V(z)) dz (eq. 3), by adaptive quadrature, to about 1e-12·|a|.

    `input_weights` is V: it maps positions z (q,) to (q, d + 1), with the bias last.
    `output_weights` is a: it maps z to (q,), or it is one number, the α of eq. 4.
    `breakpoints` lists the z at which V or a jumps or bends. Bisection finds unlisted ones at
    some cost, but can miss a piece that is narrower than the gaps between its first nodes.

    >>> def line(z):
    ...     return np.column_stack([z, 0 * z])
    >>> ContinuousNetwork(line, 2.0)([1.0]).round(4).tolist()
    [0.8676]
    """

    input_weights: OfPosition
    output_weights: OfPosition | float = 1.0
    bias: float = 0.0
    breakpoints: ArrayLike = ()

    def __call__(self, inputs: ArrayLike) -> Floats:
        """f (n,) at `inputs` (n, d). A flat array holds points on a line."""
        vectors, weights = self.weights_at(np.linspace(0.005, 0.995, 67))
        extended = with_ones(as_points(inputs, "inputs", vectors.shape[1] - 1))
        size = np.abs(weights).max() or 1.0

        def integrand(z: Floats) -> Floats:
            vectors, weights = self.weights_at(z)
            return np.asarray(np.tanh(vectors @ extended.T) * (weights / size))

        bias, breakpoints = finite_array(self.bias, "bias"), self.breakpoints
        return bias + size * _integrate(integrand, finite_array(breakpoints, "breakpoints"))

    def weights_at(self, z: Floats) -> tuple[Floats, Floats]:
        """V as (q, d + 1) and a as (q, 1), at the positions z (q,)."""
        inner, outer = self.input_weights, self.output_weights
        vectors = finite_array(inner(z) if callable(inner) else (), "V(z)")
        weights = finite_array(outer(z) if callable(outer) else outer, "a(z)")
        if vectors.ndim != 2 or len(vectors) != len(z) or weights.shape not in ((), z.shape):
            raise InputError(
                f"For z of shape {z.shape}, expected a function V that gives ({len(z)}, d + 1) and "
                f"an a that gives {z.shape}, got {vectors.shape} and {weights.shape}."
            )
        return vectors, np.broadcast_to(weights, z.shape)[:, None]


def _integrate(integrand: Callable[[Floats], Floats], breakpoints: Floats) -> Floats:
    """∫₀¹ of a function from z (q,) to values (q, n) of size about 1, as (n,).

    SciPy's `quad_vec` does this one z at a time, which is too slow for hundreds of pieces.
    """
    edges = np.union1d([0.0, 1.0], breakpoints)
    if edges[0] != 0 or edges[-1] != 1:
        raise InputError(f"Breakpoints must lie in [0, 1], got {edges[0]:g} to {edges[-1]:g}.")
    total = np.zeros(integrand(np.array([0.5])).shape[1])
    batch = max(1, _VALUES_AT_ONCE // (_ORDER * len(total)))
    pending = np.column_stack([edges[:-1], edges[1:]])
    splits = 0
    while len(pending):
        (left, right), pending = pending[:batch].T, pending[batch:]
        middle = (left + right) / 2
        halves = _lobatto(integrand, left, middle) + _lobatto(integrand, middle, right)
        error = np.abs(halves - _lobatto(integrand, left, right)).max(axis=1)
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


def as_continuous(network: OrdinaryNetwork | AffineNetwork) -> ContinuousNetwork:
    """The same function as eq. 4, with V piecewise constant (Lemma 1) or affine (§2.3).

    α is Σ|a_i|, and piece i has the length |a_i|/α. The paper needs a_i ≥ 0. As tanh is odd, a
    negative a_i gives its sign to its piece, so V is continuous only if the signs all agree.

    >>> steps = as_continuous(OrdinaryNetwork([[1, 0], [2, -1]], [1, 3]))
    >>> steps.output_weights, steps.breakpoints.tolist()
    (4.0, [0.0, 0.25, 1.0])
    """
    kinds = (OrdinaryNetwork, AffineNetwork)
    if not isinstance(network, kinds) or network.output_weights.size != network.units:
        raise InputError("Eq. 4 needs an ordinary or an affine network with one output.")
    starts = ends = network.input_weights
    if isinstance(network, AffineNetwork):
        path = network.along_path(network.input_weights)
        starts, ends = path[:-1], path[1:]
    weights = network.output_weights.ravel()
    alpha = float(np.abs(weights).sum())
    lengths = np.abs(weights) if alpha else np.ones_like(weights)
    edges = np.concatenate([[0.0], np.cumsum(lengths)])
    edges /= edges[-1]
    kept = np.diff(edges) > 0
    signs = np.sign(weights)[:, None]
    origins, steps = (signs * starts)[kept], (signs * (ends - starts))[kept]
    lefts, widths = edges[:-1][kept], np.diff(edges)[kept]

    def weight_function(z: Floats) -> Floats:
        piece = np.searchsorted(lefts, z, side="right") - 1
        share = (z - lefts[piece]) / widths[piece]
        vectors: Floats = origins[piece] + share[:, None] * steps[piece]
        return vectors

    return ContinuousNetwork(weight_function, alpha, network.bias.item(), edges)


def ordinary_as_affine(network: OrdinaryNetwork) -> AffineNetwork:
    """§2.5: h constant pieces as a loop of 2h affine ones, every second one of length 0."""
    output_weights = np.repeat(network.output_weights, 2, axis=0)
    output_weights[1::2] = 0.0
    return AffineNetwork(np.repeat(network.input_weights, 2, axis=0), output_weights, network.bias)
