"""E[g(x̃·V)·g(ỹ·V)] for other units g and priors on V than the paper's sign kernel.

Each function maps x (n, d) and y (m, d) to an (n, m) matrix. Under a Gaussian prior, `variances`
(d + 1,) are those of the entries of V, the bias last.
"""

import numpy as np

from contnet._distances import squared_distances
from contnet._kernels import sign_theta
from contnet._networks._finite import with_ones
from contnet._types import Floats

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
