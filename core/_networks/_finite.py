"""The networks with finitely many parameters: ordinary (eq. 1) and affine (eq. 7 and 8)."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from contnet._errors import InputError
from contnet._networks._affine_unit import affine_chain
from contnet._types import Floats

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
