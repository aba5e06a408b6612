"""Functions drawn from a Gaussian process (§3.3.1)."""

import math

import numpy as np
from scipy.linalg import eigh

from contnet._errors import InputError
from contnet._kernels import Kernel, SignKernel
from contnet._types import Floats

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
