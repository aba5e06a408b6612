"""The two kernels that the paper compares. Both are functions of distance alone."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from contnet.arrays import Floats, squared_distances
from contnet.errors import InputError
from contnet.networks import with_ones

KernelName: TypeAlias = Literal["sign", "gaussian"]
ThetaRule: TypeAlias = Literal["exact", "paper"]


class Kernel(ABC):
    """A kernel only evaluates."""

    name: ClassVar[KernelName]

    @abstractmethod
    def transform(self, squared: NDArray[Any]) -> NDArray[Any]:
        """Turn squared distances into kernel values, in place."""

    def without_constant(self) -> "Kernel":
        """The kernel less any constant term, which a machine with a bias does not see."""
        return self

    def __call__(self, x: Floats, y: Floats) -> Floats:
        """The matrix (n, m) for x (n, d) and y (m, d)."""
        return self.transform(squared_distances(x, y))

    @property
    def at_zero(self) -> float:
        """k(x, x)."""
        return float(self.transform(np.zeros(1))[0])


@dataclass(frozen=True)
class SignKernel(Kernel):
    """1 − θ‖x − y‖ (eq. 17): the covariance of infinitely many sign units."""

    name = "sign"
    theta: float
    constant: float = 1.0

    def transform(self, squared: NDArray[Any]) -> NDArray[Any]:
        np.sqrt(squared, out=squared)
        squared *= -self.theta
        if self.constant:
            squared += self.constant
        return squared

    def without_constant(self) -> "SignKernel":
        # Beside the 1, a tiny θ‖x − y‖ would lose its digits.
        return replace(self, constant=0.0)


@dataclass(frozen=True)
class KernelWithWidth(Kernel):
    sigma: float


class GaussianKernel(KernelWithWidth):
    """exp(−‖x − y‖² / (2σ²))."""

    name = "gaussian"

    def transform(self, squared: NDArray[Any]) -> NDArray[Any]:
        limits = np.finfo(squared.dtype)
        with np.errstate(over="ignore"):
            squared *= -min(0.5 / self.sigma / self.sigma, float(limits.max))
        # Subnormal numbers make every later product slow, so values stop short of them.
        floor = 0.6 * math.log(limits.tiny)
        if squared.min(initial=0.0) < floor:
            np.maximum(squared, floor, out=squared)
        np.exp(squared, out=squared)
        return squared


KERNELS_WITH_WIDTH: dict[str, Callable[[float], Kernel]] = {
    kernel.name: kernel for kernel in KernelWithWidth.__subclasses__()
}


def sign_theta(dimension: int, delta: float, rule: ThetaRule = "exact") -> float:
    """θ for inputs within the ball of radius δ.

    `exact` is Γ(d/2) / (√π·Γ((d+1)/2)·δ). `paper` is eq. 20, its limit for large d.
    """
    if rule == "exact":
        log_ratio = math.lgamma(dimension / 2) - math.lgamma((dimension + 1) / 2)
        return math.exp(log_ratio) / (math.sqrt(math.pi) * delta)
    if dimension == 1:
        raise InputError("The paper's θ (eq. 20) is infinite in one dimension. Use the exact θ.")
    return math.sqrt(2 / ((dimension - 1) * math.pi)) / delta


def largest_norm(rows: Floats) -> float:
    """The paper's δ. When every row is 0 any δ will do, and this gives 1."""
    return float(np.sqrt(np.einsum("ij,ij->i", rows, rows, dtype=np.float64).max())) or 1.0


def typical_distance(rows: Floats, weights: Floats | None = None) -> float:
    """The root-mean-square distance between two rows, or 1 if they are all equal."""
    squared = squared_distances(np.average(rows, axis=0, weights=weights)[None], rows)[0]
    return math.sqrt(2 * np.average(squared, weights=weights)) or 1.0


def make_kernel(
    name: KernelName, rows: Floats, sigma: float | None, theta: ThetaRule = "exact"
) -> Kernel:
    """The named kernel for these training rows. `sigma` is for kernels that have a width."""
    if name == "sign":
        return SignKernel(sign_theta(rows.shape[1], largest_norm(rows), theta))
    if sigma is None:
        raise InputError(f"The {name} kernel needs a width σ.")
    return KERNELS_WITH_WIDTH[name](sigma)


_POSITIONS_ALONG_A_PIECE = 24


def uniform_relu_kernel(x: Floats, y: Floats, delta: float) -> Floats:
    """δ²/6 + x·y/(2d) + θ‖x − y‖³/(12(d + 1)), under the prior of Theorem 3, for ‖x‖, ‖y‖ ≤ δ."""
    d = x.shape[1]
    cubic = sign_theta(d, delta) / (12 * (d + 1)) * squared_distances(x, y) ** 1.5
    return np.asarray(delta**2 / 6 + np.asarray(x, np.float64) @ y.T / (2 * d) + cubic)


def gaussian_erf_kernel(x: Floats, y: Floats, variances: Floats) -> Floats:
    """(2/π)·arcsin(2C/√((1 + 2A)(1 + 2B))), from Williams (1997)."""
    a, b, c = _moments(x, y, variances)
    return _arcsine(a + 0.5, b + 0.5, c)


def gaussian_sign_kernel(x: Floats, y: Floats, variances: Floats) -> Floats:
    """1 − 2φ/π, with φ = arccos(C/√(AB))."""
    lengths, angle = _lengths_and_angle(x, y, variances)
    return np.where(lengths > 0, 1 - 2 * angle / np.pi, 0.0)


def gaussian_relu_kernel(x: Floats, y: Floats, variances: Floats) -> Floats:
    """√(AB)·(sin φ + (π − φ)·cos φ)/(2π)."""
    lengths, angle = _lengths_and_angle(x, y, variances)
    return np.asarray(lengths * (np.sin(angle) + (np.pi - angle) * np.cos(angle)) / (2 * np.pi))


def gaussian_tanh_kernel(x: Floats, y: Floats, variances: Floats) -> Floats:
    """Neal's C(x, y) for tanh units. It has no closed form; this quadrature holds 1e-8."""
    return _tanh_covariance(*_moments(x, y, variances))


def gaussian_affine_kernel(x: Floats, y: Floats, variances: Floats) -> Floats:
    """E[m(x)·m(y)] for the affine unit m between two independent knots.

    m is the mean of tanh along a piece, so this is the tanh kernel averaged over two positions on
    it. The quadrature holds 1e-5 for x̃·V of standard deviation up to 10, and 1e-3 beyond.
    """
    a, b, c = _moments(x, y, variances)
    nodes, weights = np.polynomial.legendre.leggauss(_POSITIONS_ALONG_A_PIECE)
    overlap = (1 + np.outer(nodes, nodes)) / 2  # Cov(V(z), V(z′)), as a share of a knot's variance.
    total = np.zeros_like(c)
    for i, j in np.ndindex(overlap.shape):
        at_pair = _tanh_covariance(overlap[i, i] * a, overlap[j, j] * b, overlap[i, j] * c)
        total += weights[i] * weights[j] / 4 * at_pair
    return total


def _scaled(inputs: Floats, variances: Floats) -> Floats:
    return np.asarray(with_ones(inputs, len(variances) - 1) * np.sqrt(variances))


def _moments(x: Floats, y: Floats, variances: Floats) -> tuple[Floats, Floats, Floats]:
    """A = Var(x̃·V) as (n, 1), B = Var(ỹ·V) as (m,), and their covariance C as (n, m)."""
    left, right = _scaled(x, variances), _scaled(y, variances)
    return (left**2).sum(axis=1)[:, None], (right**2).sum(axis=1), left @ right.T


def _lengths_and_angle(x: Floats, y: Floats, variances: Floats) -> tuple[Floats, Floats]:
    """√(AB) and φ. φ comes from chords, since arccos loses half the digits near x = y."""
    left, right = _scaled(x, variances), _scaled(y, variances)
    norms = [np.linalg.norm(rows, axis=1, keepdims=True) for rows in (left, right)]
    left, right = (
        rows / np.where(norm > 0, norm, 1) for rows, norm in zip((left, right), norms, strict=True)
    )
    near, far = np.sqrt(squared_distances(left, right)), np.sqrt(squared_distances(left, -right))
    return norms[0] * norms[1].T, 2 * np.arctan2(near, far)


def _arcsine(a: Floats, b: Floats, c: Floats) -> Floats:
    return np.asarray(2 / np.pi * np.arcsin(np.clip(c / np.sqrt(a * b), -1, 1)))


def _tanh_as_erfs() -> tuple[Floats, Floats]:
    """Values k² and weights w with tanh z = Σ w·erf(z/(√2·k)).

    A logistic variable is a normal one times 2k, where k follows Kolmogorov's distribution. This
    is the trapezoid rule for that mixture, in ln k.
    """
    k, j = np.geomspace(0.22, 3.6, 26), np.arange(1, 40)[:, None]
    weights = k**2 * ((-1.0) ** (j - 1) * j**2 * np.exp(-2 * (j * k) ** 2)).sum(axis=0)
    return k**2, weights / weights.sum()


_SQUARED_SCALES, _SHARES = _tanh_as_erfs()


def _tanh_covariance(a: Floats, b: Floats, c: Floats) -> Floats:
    total = np.zeros_like(c)
    for scale, share in zip(_SQUARED_SCALES, _SHARES, strict=True):
        pairs = _arcsine(a[..., None] + scale, b[:, None] + _SQUARED_SCALES, c[..., None])
        total += share * pairs @ _SHARES
    return total
