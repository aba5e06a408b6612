"""Priors over networks with one hidden layer (§2.6 and Theorem 3), and draws from them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from scipy.linalg import eigh
from scipy.special import erf

from contnet.affine_unit import affine_chain
from contnet.arrays import Floats, blocks
from contnet.errors import InputError
from contnet.kernels import (
    AffineKernel,
    ArcCosineKernel,
    ErfKernel,
    Kernel,
    ReluKernel,
    SignKernel,
    TanhKernel,
    UniformReluKernel,
    largest_norm,
    sign_theta,
)
from contnet.networks import with_ones

Unit: TypeAlias = Literal["tanh", "erf", "sign", "relu", "affine"]

_BLOCK_ELEMENTS = 16_000  # Keeps a block's temporaries in the cache.


def _affine_loop(products: Floats) -> Floats:
    loop = np.concatenate([products, products[:1]])
    return affine_chain(loop.reshape(len(loop), -1)).value.reshape(products.shape)


_ACTIVATIONS: dict[Unit, Callable[[Floats], Floats]] = {
    "tanh": np.tanh,
    "erf": erf,
    "sign": np.sign,
    "relu": lambda products: np.maximum(products, 0.0),
    "affine": _affine_loop,
}
_GAUSSIAN_KERNELS: dict[Unit, Callable[[float, float], Kernel]] = {
    "tanh": TanhKernel,
    "erf": ErfKernel,
    "sign": ArcCosineKernel,
    "relu": ReluKernel,
    "affine": AffineKernel,
}


@dataclass(frozen=True)
class GaussianWeights:
    """§2.6: input weights of standard deviation σ_u, and input biases of σ_a."""

    sigma_u: float
    sigma_a: float

    def draw(self, count: int, dimension: int, rng: np.random.Generator) -> Floats:
        """`count` weight vectors, (count, d + 1), the bias last."""
        return rng.standard_normal((count, dimension + 1)) * self._deviations(dimension)

    def kernel(self, unit: Unit, x: Floats, y: Floats) -> Floats:
        """E[unit(x)·unit(y)], (n, m)."""
        return _GAUSSIAN_KERNELS[unit](self.sigma_u, self.sigma_a)(x, y)

    def _deviations(self, dimension: int) -> Floats:
        return np.array([self.sigma_u] * dimension + [self.sigma_a], dtype=np.float64)


@dataclass(frozen=True)
class UniformWeights:
    """Theorem 3: a direction uniform on the unit sphere, and a bias uniform on [−δ, δ]."""

    delta: float

    def draw(self, count: int, dimension: int, rng: np.random.Generator) -> Floats:
        """`count` weight vectors, (count, d + 1), the bias last."""
        directions = rng.standard_normal((count, dimension))
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        return np.column_stack([directions, rng.uniform(-self.delta, self.delta, count)])

    def kernel(self, unit: Unit, x: Floats, y: Floats) -> Floats:
        """E[unit(x)·unit(y)], (n, m), for sign or relu units and inputs within δ of the origin."""
        reach = largest_norm(np.vstack([x, y])) if x.any() or y.any() else 0.0
        if reach > self.delta * (1 + 1e-12):
            raise InputError(
                f"This kernel holds only for ‖x‖ ≤ δ = {self.delta:g}, and an input has norm "
                f"{reach:g}. Use a δ at least that large."
            )
        if unit == "sign":
            return SignKernel(sign_theta(x.shape[1], self.delta))(x, y)
        if unit == "relu":
            return UniformReluKernel(self.delta)(x, y)
        raise InputError(f"The uniform prior has no kernel for {unit} units. Use sign or relu.")


def hidden_units(unit: Unit, vectors: Floats, inputs: Floats) -> Floats:
    """The units (h, …, n) of weight vectors (h, …, d + 1) at `inputs` (n, d).

    Affine units join each vector to the next along the first axis, in a closed loop.
    """
    size = vectors.shape[-1]
    products = vectors.reshape(-1, size) @ with_ones(inputs, size - 1).T
    return _ACTIVATIONS[unit](products.reshape(*vectors.shape[:-1], len(inputs)))


@dataclass(frozen=True)
class NetworkPrior:
    """f = β + Σ a_i·unit_i, with β ~ N(0, σ_b²) and h output weights a_i ~ N(0, ω²/h)."""

    unit: Unit
    weights: GaussianWeights | UniformWeights
    omega: float = 1.0
    sigma_b: float = 0.0

    def draw(self, inputs: Floats, units: int, count: int, rng: np.random.Generator) -> Floats:
        """`count` networks of `units` hidden units at `inputs` (n, d), as (count, n).

        The weights depend on neither the unit nor the inputs, so equal generators give the same
        weights to an ordinary and an affine network, and the same function on any grid.
        """
        outputs = np.empty((count, len(inputs)))
        for batch in blocks(count, max(1, _BLOCK_ELEMENTS // units)):
            size = batch.stop - batch.start
            vectors = self.weights.draw(units * size, inputs.shape[1], rng).reshape(units, size, -1)
            output_weights = rng.normal(0, self.omega / np.sqrt(units), (units, size))
            bias = rng.normal(0, self.sigma_b, (size, 1))
            for rows in blocks(len(inputs), max(1, _BLOCK_ELEMENTS // (units * size))):
                hidden = hidden_units(self.unit, vectors, inputs[rows])
                outputs[batch, rows] = bias + np.einsum("hs,hsn->sn", output_weights, hidden)
        return outputs

    def covariance(self, x: Floats, y: Floats) -> Floats:
        """σ_b² + ω²·C(x, y), (n, m): exact for every h, and with affine units for every h ≥ 2."""
        return self.sigma_b**2 + self.omega**2 * self.weights.kernel(self.unit, x, y)


_NEGLIGIBLE = 1e-10  # Eigenvalues below this share of the largest may be rounding errors.


def draw_gaussian_process(
    kernel: Kernel, inputs: Floats, count: int, rng: np.random.Generator
) -> Floats:
    """`count` draws of N(0, K) at `inputs` (n, d), as (count, n). K may be singular. O(n³).

    The noise is coloured by the symmetric square root of K. Eigenvectors are arbitrary in sign
    and within a repeated eigenvalue, but that root is unique, so every BLAS gives the same draws.
    """
    values, vectors = eigh(kernel(inputs, inputs), driver="evd")
    floor = _NEGLIGIBLE * np.abs(values).max()
    if values[0] < -floor:
        raise InputError(
            f"K has the negative eigenvalue {values[0]:.3g} on these inputs, so it is the "
            f"covariance of no Gaussian process. {_remedy(kernel, inputs)}"
        )
    values = np.maximum(values, 0.0)
    # A plain √ would raise rounding errors of 1e-16 to 1e-8. This changes K by less than `floor`.
    roots = values / np.sqrt(values + (floor or 1.0))
    return np.asarray(rng.standard_normal((count, len(inputs))) @ vectors * roots @ vectors.T)


def largest_valid_theta(inputs: Floats) -> float:
    """The largest θ for which 1 − θ‖x − y‖ is a covariance on `inputs` (n, d).

    It is 1ᵀD⁻¹1, for the matrix D of distances between the distinct rows.
    """
    distinct = np.unique(inputs, axis=0)
    if len(distinct) == 1:
        return math.inf
    distances = -SignKernel(1.0, constant=0.0)(distinct, distinct)
    return float(np.linalg.lstsq(distances, np.ones(len(distinct)))[0].sum())


def _remedy(kernel: Kernel, inputs: Floats) -> str:
    if not isinstance(kernel, SignKernel) or kernel.constant <= 0 or kernel.theta < 0:
        return "Use a positive definite kernel."
    theta = kernel.constant * largest_valid_theta(inputs)
    last_digit = 10.0 ** (math.floor(math.log10(theta)) - 3)
    rounded_down = math.floor(theta / last_digit + 1e-9) * last_digit
    return f"Use θ ≤ {rounded_down:.4g} instead of {kernel.theta:.4g}."
