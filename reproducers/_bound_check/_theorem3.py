"""Theorem 3's kernel against random sign units, and its θ against eq. 20. Throughout, δ = 1."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.integrate import quad

from contnet._kernels import SignKernel, sign_theta
from contnet._machine import blocks
from contnet._priors import UniformWeights, hidden_units
from contnet._types import Floats
from contnet.reproducers._bound_check._statements import EXACT, Statement
from contnet.reproducers._engine._experiment import STANDARD_ERRORS

_DISTANCES = np.linspace(0.2, 1.8, 9)
_THETA_DIMENSIONS = (1, 2, 3, 4, 6, 8, 12, 16, 32, 64, 128, 256, 1024)


def kernel_table(dimensions: Sequence[int], units: int, rng: np.random.Generator) -> pd.DataFrame:
    """The mean of s(v·x + b)·s(v·y + b) over random units, for random pairs in the ball."""
    prior, tables = UniformWeights(1.0), []
    for dimension in dimensions:
        along, aside = (prior.draw(len(_DISTANCES), dimension, rng)[:, :-1] for _ in range(2))
        half = _DISTANCES[:, None] / 2
        centres = aside * (1 - half) * rng.uniform(size=half.shape)
        x, y = centres - half * along, centres + half * along
        total = np.zeros(len(x))
        for block in blocks(units, max(1, 200_000 // (dimension + len(x)))):
            vectors = prior.draw(block.stop - block.start, dimension, rng)
            total += (hidden_units("sign", vectors, x) * hidden_units("sign", vectors, y)).sum(0)
        kernel = prior.kernel("sign", x, y).diagonal()
        columns = {
            "dimension": dimension,
            "distance": _DISTANCES,
            "monte_carlo": total / units,
            "standard_error": np.sqrt((1 - kernel**2) / units),
            "kernel": kernel,
            "eq20_kernel": 1 - _printed_theta(dimension) * _DISTANCES,
        }
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True)


def theta_table() -> pd.DataFrame:
    rows = [(d, sign_theta(d, 1.0), _printed_theta(d)) for d in _THETA_DIMENSIONS]
    return pd.DataFrame(rows, columns=["dimension", "exact", "eq20"])


def _printed_theta(dimension: int) -> float:
    return sign_theta(dimension, 1.0, "paper") if dimension > 1 else np.nan


def _theta_by_quadrature(dimension: int) -> float:
    """Eq. 18: the mean of |v₁| on the sphere, over the angle between v and the equator."""
    area = quad(lambda angle: np.cos(angle) ** (dimension - 2), 0, np.pi / 2, epsabs=1e-13)[0]
    return 1 / ((dimension - 1) * area)


def _indefiniteness(theta: float, radius: float) -> float:
    """Minus the least eigenvalue of K on 64 points of a circle."""
    angles = np.linspace(0, 2 * np.pi, 64, endpoint=False)
    circle: Floats = radius * np.column_stack([np.cos(angles), np.sin(angles)])
    return max(0.0, -np.linalg.eigvalsh(SignKernel(theta)(circle, circle))[0])


def theorem3_statements(kernels: pd.DataFrame, thetas: pd.DataFrame) -> list[Statement]:
    scores = ((kernels["monte_carlo"] - kernels["kernel"]) / kernels["standard_error"]).to_numpy()
    dimensions, exact, printed = thetas[thetas["dimension"] > 1].to_numpy().T
    gap = np.abs(exact - [_theta_by_quadrature(int(d)) for d in dimensions]).max()
    excess = np.abs(printed / exact - 1)

    def covariance(name: str, case: str, theta: float, radius: float, required: bool) -> Statement:
        measure = f"{case}: size of a negative eigenvalue"
        return Statement(name, measure, _indefiniteness(theta, radius), EXACT, required)

    sampled = "Theorem 3: Monte Carlo gap, in standard errors"
    scaled, worst = max(dimensions * excess), excess[dimensions >= 3].max()
    return [
        Statement("theorem3", sampled, np.abs(scores).max(), STANDARD_ERRORS),
        covariance("covariance_in_ball", "K within δ", sign_theta(2, 1.0), 1, True),
        covariance("covariance_beyond_ball", "K out to 2δ", sign_theta(2, 1.0), 2, False),
        Statement("exact_theta", "Exact θ: gap to the quadrature of eq. 18", gap, EXACT),
        Statement("eq20_large_d", "Eq. 20 for large d: d × relative error", scaled, 1),
        Statement("eq20_exact", "Eq. 20 as exact for d ≥ 3: relative error", worst, EXACT, False),
        covariance("eq20_covariance", "Eq. 20 at d = 2", _printed_theta(2), 1, False),
    ]
