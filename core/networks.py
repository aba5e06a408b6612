"""The networks with finitely many parameters: ordinary (eq. 1) and affine (eq. 7 and 8)."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from contnet.affine_unit import affine_chain
from contnet.arrays import Floats
from contnet.errors import InputError, RunError

Backward: TypeAlias = Callable[[Floats], Floats]
"""Maps a gradient in the hidden units (h, n) to the gradient in the products x̃·V_i (k, n)."""

_BLOCK_ELEMENTS = 16_000  # A block's temporaries stay in the cache, and off the system allocator.
_FEWEST_BLOCK_ROWS = 16


def with_ones(inputs: Floats, dimension: int) -> Floats:
    """x̃: the rows of `inputs` (n, d) with a 1 appended, (n, d + 1)."""
    if np.ndim(inputs) != 2 or np.shape(inputs)[1] != dimension:
        raise InputError(f"Expected inputs of shape (n, {dimension}), got {np.shape(inputs)}.")
    return np.column_stack([inputs, np.ones(len(inputs))])


@dataclass(frozen=True, eq=False)
class FiniteNetwork(ABC):
    """f(x) = β + Σ a_i·unit_i(x), with h hidden units made from k weight vectors.

    `input_weights` is V, (k, d + 1), a row for each V_i with its bias last. `output_weights` is
    a: (h,) for one output or (h, l) for l of them. `bias` is β: a number, or (l,).
    """

    input_weights: Floats
    output_weights: Floats
    bias: Floats | float = 0.0

    def __post_init__(self) -> None:
        if self.input_weights.ndim != 2 or self.units < 1:
            raise InputError(
                "Expected input weights of shape (k, d + 1) that give at least one hidden unit, "
                f"got {self.input_weights.shape}."
            )
        shape = self.output_weights.shape
        if len(shape) not in (1, 2) or shape[0] != self.units:
            raise InputError(
                f"Expected output weights of shape ({self.units},) or ({self.units}, l), "
                f"got {shape}."
            )
        if np.shape(self.bias) not in ((), shape[1:]):
            raise InputError(f"Expected a bias of shape {shape[1:]}, got {np.shape(self.bias)}.")

    @property
    def units(self) -> int:
        return len(self.input_weights)

    @property
    def dimension(self) -> int:
        return int(self.input_weights.shape[1]) - 1

    @abstractmethod
    def activate(self, products: Floats) -> tuple[Floats, Backward]:
        """The hidden units (h, n) for the products x̃·V_i (k, n), and their chain rule."""

    def row_blocks(self, rows: int) -> Iterator[slice]:
        """Slices that cover `rows` rows, each small enough to evaluate at once."""
        step = max(_FEWEST_BLOCK_ROWS, _BLOCK_ELEMENTS // (self.units + 1))
        return (slice(start, start + step) for start in range(0, rows, step))

    def hidden(self, inputs: Floats) -> Floats:
        """The hidden units (n, h) at `inputs` (n, d)."""
        hidden = np.empty((len(inputs), self.units))
        for rows, block in self._hidden_blocks(inputs):
            hidden[rows] = block
        return hidden

    def __call__(self, inputs: Floats) -> Floats:
        """f at `inputs` (n, d): (n,) or (n, l), as the output weights are shaped."""
        outputs = np.empty((len(inputs), *self.output_weights.shape[1:]))
        for rows, block in self._hidden_blocks(inputs):
            outputs[rows] = block @ self.output_weights + self.bias
        return outputs

    def _hidden_blocks(self, inputs: Floats) -> Iterator[tuple[slice, Floats]]:
        extended = with_ones(inputs, self.dimension)
        for rows in self.row_blocks(len(extended)):
            yield rows, self.activate(self.input_weights @ extended[rows].T)[0].T


@dataclass(frozen=True, eq=False)
class OrdinaryNetwork(FiniteNetwork):
    """Eq. 1 with g = tanh: unit i is tanh(x̃·V_i)."""

    def activate(self, products: Floats) -> tuple[Floats, Backward]:
        hidden = np.tanh(products)
        return hidden, lambda gradient: gradient * (1.0 - hidden**2)


@dataclass(frozen=True, eq=False)
class AffineNetwork(FiniteNetwork):
    """Eq. 7 and 8, with β: unit i is the mean of tanh(x̃·V) along the piece from V_i to V_{i+1}.

    The input weights are the knots. A `closed` loop joins the last to the first, as the paper
    does, so h knots give h units; an open chain needs h + 1 knots.
    """

    closed: bool = True

    @property
    def units(self) -> int:
        return len(self.input_weights) - (not self.closed)

    def along_path(self, at_knots: Floats) -> Floats:
        """Values at the knots (k, …) as the h + 1 ends of the consecutive pieces."""
        return np.concatenate([at_knots, at_knots[:1]]) if self.closed else at_knots

    def activate(self, products: Floats) -> tuple[Floats, Backward]:
        units = affine_chain(self.along_path(products))

        def backward(gradient: Floats) -> Floats:
            at_knots = np.zeros_like(products)
            np.multiply(gradient, units.d_ds, out=at_knots[: self.units])
            at_ends = gradient * units.d_dt
            at_knots[1 : self.units] += at_ends[:-1]
            at_knots[0 if self.closed else -1] += at_ends[-1]
            return at_knots

        return units.value, backward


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
_VALUES_AT_ONCE = 500_000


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
    batch = max(1, _VALUES_AT_ONCE // (_ORDER * max(1, len(total))))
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


def ordinary_as_continuous(network: OrdinaryNetwork) -> ContinuousNetwork:
    """Lemma 1: V is constant at V_i on a piece of length |a_i|/α, with α = Σ|a_i|.

    The lemma needs a_i ≥ 0. As tanh is odd, a negative a_i gives its sign to V_i.
    """
    return _from_pieces(network, network.input_weights, network.input_weights)


def affine_as_continuous(network: AffineNetwork) -> ContinuousNetwork:
    """The piecewise affine V of §2.3, whose integral is eq. 7.

    A negative a_i gives its sign to its piece, so V is continuous only if the signs all agree.
    """
    path = network.along_path(network.input_weights)
    return _from_pieces(network, path[:-1], path[1:])


def ordinary_as_affine(network: OrdinaryNetwork) -> AffineNetwork:
    """§2.5: h constant pieces as a loop of 2h affine ones, every second one of length 0."""
    output_weights = np.repeat(network.output_weights, 2, axis=0)
    output_weights[1::2] = 0.0
    return AffineNetwork(np.repeat(network.input_weights, 2, axis=0), output_weights, network.bias)


def _from_pieces(network: FiniteNetwork, starts: Floats, ends: Floats) -> ContinuousNetwork:
    if network.output_weights.size != network.units:
        raise InputError(
            f"Eq. 4 has one output, but this network has {network.output_weights.shape[1]}. "
            "Convert one column of its output weights at a time."
        )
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

    return ContinuousNetwork(weight_function, alpha, float(np.ravel(network.bias)[0]), edges)
