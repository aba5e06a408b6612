"""The forms of V that the paper names and leaves untried (§2.2, §2.3, §2.3.1 and §4)."""

from collections.abc import Callable
from functools import cache
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from contnet.affine_unit import affine_chain
from contnet.arrays import Floats, finite_array
from contnet.errors import InputError, require_counts
from contnet.finite_networks import AffineNetwork, Backward, FiniteNetwork, ToParameters


class PositiveAffineNetwork(AffineNetwork):
    """Eq. 7 under the restriction of §2.3: no a_i is negative, so V is continuous.

    Training keeps it so. An a_i may reach 0, which is the vertical piece that §2.5 allows.

    >>> PositiveAffineNetwork([[0, 0], [1, 0]], [2], closed=False)([1.0]).round(4).tolist()
    [0.8676]
    """

    def __init__(
        self,
        input_weights: ArrayLike,
        output_weights: ArrayLike,
        bias: ArrayLike = 0.0,
        closed: bool = True,
    ) -> None:
        super().__init__(input_weights, output_weights, bias, closed)
        if (least := self.output_weights.min()) < 0:
            raise InputError(f"Expected output weights of 0 or more, got {least:g}.")

    def lower_bounds(self) -> Floats:
        bounds = np.full_like(self.parameters(), -np.inf)
        self.with_parameters(bounds).output_weights[...] = 0.0
        return bounds


class DiscontinuousAffineNetwork(FiniteNetwork):
    """§2.3.1: the units of eq. 7, each with two ends of its own.

    `input_weights` is (2h, d + 1). Piece i runs from row 2i to row 2i + 1.

    >>> DiscontinuousAffineNetwork([[0, 0], [1, 0]], [2])([1.0]).round(4).tolist()
    [0.8676]
    """

    @property
    def units(self) -> int:
        return _whole_pieces(len(self.input_weights), 2, "two rows for each piece")

    def activate(self, products: Floats) -> tuple[Floats, Backward]:
        ends = np.stack([products[::2], products[1::2]])
        units = affine_chain(ends.reshape(2, -1))
        value, d_ds, d_dt = (part.reshape(ends.shape[1:]) for part in units)

        def backward(gradient: Floats) -> Floats:
            return np.stack([gradient * d_ds, gradient * d_dt], axis=1).reshape(products.shape)

        return value, backward


class PolynomialNetwork(FiniteNetwork):
    """§2.2: each unit is the mean of tanh(x̃·V) over a piece on which V is a polynomial.

    A piece passes through `degree` + 1 rows of `input_weights` at even steps of z, and shares
    its last with the next piece. So a `closed` loop has h·degree rows, and a chain one more.
    The mean is a Gauss rule of `nodes` points. With 16, it is good to about 1e-6 while x̃·V
    moves by less than 5 along a piece. Larger weights need more.

    >>> PolynomialNetwork([[0, 0], [0.5, 0], [1, 0]], [2], closed=False)([1.0]).round(4).tolist()
    [0.8676]
    """

    def __init__(
        self,
        input_weights: ArrayLike,
        output_weights: ArrayLike,
        bias: ArrayLike = 0.0,
        closed: bool = True,
        *,
        degree: int = 2,
        nodes: int = 16,
    ) -> None:
        require_counts(degree=degree, nodes=nodes)
        self.closed, self.degree, self.nodes = closed, degree, nodes
        super().__init__(input_weights, output_weights, bias)

    @property
    def units(self) -> int:
        needed = f"{self.degree} rows for each piece{'' if self.closed else ', and one more'}"
        return _whole_pieces(len(self.input_weights) - (not self.closed), self.degree, needed)

    @property
    def rows_of_products(self) -> int:
        return self.units * self.nodes

    def vectors(self) -> tuple[Floats, ToParameters]:
        basis, knots = _gauss_rule(self.degree, self.nodes)[0], self.input_weights
        firsts = self.degree * np.arange(self.units)
        of_piece = (firsts[:, None] + np.arange(self.degree + 1)) % len(knots)

        def to_parameters(gradient: Floats) -> tuple[Floats, Floats]:
            at_knots = np.zeros_like(knots)
            np.add.at(at_knots, of_piece, basis.T @ gradient.reshape(self.units, self.nodes, -1))
            return at_knots, np.empty(0)

        return (basis @ knots[of_piece]).reshape(-1, knots.shape[1]), to_parameters

    def activate(self, products: Floats) -> tuple[Floats, Backward]:
        return _means_of_tanh(products, _gauss_rule(self.degree, self.nodes)[1])


class IndexNetwork(FiniteNetwork):
    """§4: V is the output of a second network, whose input is the index of a tanh unit.

    There are N = h·`nodes` tanh units, and unit j has the index z = (j + ½)/N. Its weights are
    V(z) = W₀ + Σ_k W_k·tanh(s_k·z + t_k). `input_weights` (m + 1, d + 1) holds W₀ to W_m, and
    `index_weights` (m, 2) holds each s_k and t_k. Each of the h output weights multiplies the mean
    of `nodes` consecutive units. With h = 1 this is eq. 4, by the midpoint rule.

    >>> network = IndexNetwork([[0, 0], [100, 0]], [2], index_weights=[[0.01, 0]], nodes=100)
    >>> network([1.0]).round(3).tolist()
    [0.868]
    """

    def __init__(
        self,
        input_weights: ArrayLike,
        output_weights: ArrayLike,
        bias: ArrayLike = 0.0,
        *,
        index_weights: ArrayLike,
        nodes: int = 8,
    ) -> None:
        require_counts(nodes=nodes)
        self.index_weights, self.nodes = finite_array(index_weights, "index_weights"), nodes
        super().__init__(input_weights, output_weights, bias)
        if self.index_weights.shape != (expected := (len(self.input_weights) - 1, 2)):
            raise InputError(
                f"Expected index weights of shape {expected}, got {self.index_weights.shape}."
            )

    @property
    def units(self) -> int:
        return len(np.atleast_1d(self.output_weights))

    @property
    def rows_of_products(self) -> int:
        return self.units * self.nodes

    def vectors(self) -> tuple[Floats, ToParameters]:
        count, weights = self.rows_of_products, self.input_weights
        indices = np.column_stack([(np.arange(count) + 0.5) / count, np.ones(count)])
        hidden = np.tanh(indices @ self.index_weights.T)

        def to_parameters(gradient: Floats) -> tuple[Floats, Floats]:
            inside = (gradient @ weights[1:].T) * (1.0 - hidden**2)
            return np.vstack([gradient.sum(axis=0), hidden.T @ gradient]), inside.T @ indices

        return weights[0] + hidden @ weights[1:], to_parameters

    def activate(self, products: Floats) -> tuple[Floats, Backward]:
        return _means_of_tanh(products, np.full(self.nodes, 1 / self.nodes))

    def parameters(self) -> Floats:
        """W, a, β and the index weights, copied into one vector."""
        return np.concatenate([super().parameters(), self.index_weights], axis=None)

    def with_parameters(self, parameters: Floats) -> Self:
        shared = len(parameters) - self.index_weights.size
        twin = super().with_parameters(parameters[:shared])
        twin.index_weights = parameters[shared:].reshape(-1, 2)
        return twin


def _whole_pieces(rows: int, each: int, needed: str) -> int:
    if rows % each:
        raise InputError(f"The input weights need {needed}.")
    return rows // each


@cache
def _gauss_rule(degree: int, nodes: int) -> tuple[Floats, Floats]:
    """The map (nodes, degree + 1) from a piece's knots to V at the nodes, and their shares."""
    legendre = np.polynomial.legendre
    roots, weights = legendre.leggauss(nodes)
    at_knots = legendre.legvander(np.linspace(-1, 1, degree + 1), degree)
    return legendre.legvander(roots, degree) @ np.linalg.inv(at_knots), weights / 2


def _means_of_tanh(products: Floats, shares: Floats) -> tuple[Floats, Backward]:
    """Weighted means of tanh over each run of `len(shares)` rows, and their chain rule."""
    values = np.tanh(products).reshape(len(products) // len(shares), len(shares), -1)

    def backward(gradient: Floats) -> Floats:
        slopes: Floats = (1.0 - values**2) * shares[:, None] * gradient[:, None]
        return slopes.reshape(products.shape)

    return shares @ values, backward


def _index_start(draw: Callable[[int], Floats], outer: Floats) -> IndexNetwork:
    """V passes near h + 1 random vectors, with a soft step from each to the next."""
    units, levels = len(outer), draw(len(outer) + 1)
    weights = np.vstack([levels[0] + levels[-1], np.diff(levels, axis=0)]) / 2
    steps = np.column_stack([np.full(units, units), -0.5 - np.arange(units)])
    return IndexNetwork(weights, outer, index_weights=2 * steps)


VARIANTS: dict[str, Callable[[Callable[[int], Floats], Floats], FiniteNetwork]] = {
    "positive": lambda draw, outer: PositiveAffineNetwork(draw(len(outer)), np.abs(outer)),
    "discontinuous": lambda draw, outer: DiscontinuousAffineNetwork(draw(2 * len(outer)), outer),
    "polynomial": lambda draw, outer: PolynomialNetwork(draw(2 * len(outer)), outer),
    "index": _index_start,
}
"""Each makes a start from `draw`, which gives so many random vectors V, and the weights a."""
