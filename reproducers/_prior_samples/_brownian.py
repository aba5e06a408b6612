"""§3.3.1: the sign kernel's Gaussian process (Figure 3), and sign networks that approach it.

The inputs fill the ball of radius δ = 1: a line in one dimension, a disc in two.
"""

import numpy as np
import pandas as pd

from contnet._gaussian_process import draw_gaussian_process
from contnet._kernels import SignKernel, sign_theta
from contnet._priors import NetworkPrior, UniformWeights
from contnet._types import Floats
from contnet.reproducers._prior_samples._config import PriorSamplesConfig
from contnet.reproducers._prior_samples._statistics import distance_from_normal, mean_and_error

DOMAINS = {"line": 1, "disc": 2}
STEP = 0.1
"""The length of the increment whose law is compared with the Gaussian one."""

_SIGN_NETWORKS = NetworkPrior("sign", UniformWeights(1.0))
_CONVERGENCE_WIDTHS = (1, 2, 4, 8, 16, 32, 64, 128, 256)


def _kernel(domain: str) -> SignKernel:
    return SignKernel(sign_theta(DOMAINS[domain], 1.0))


def _grid(domain: str) -> Floats:
    if domain == "line":
        return np.linspace(-1, 1, 801)[:, None]
    pixels = (np.indices((50, 50)).reshape(2, -1).T - 24.5) / 25
    return np.asarray(pixels[np.linalg.norm(pixels, axis=1) < 1])


def process_table(domain: str, rng: np.random.Generator) -> pd.DataFrame:
    """Two draws of the Gaussian process, as in the paper's figure."""
    grid = _grid(domain)
    draws = draw_gaussian_process(_kernel(domain), grid, 2, rng)
    columns = [*"xy"[: DOMAINS[domain]], "draw_0", "draw_1"]
    return pd.DataFrame(np.hstack([grid, draws.T]), columns=columns)


def network_table(
    domain: str, config: PriorSamplesConfig, rng: np.random.Generator
) -> pd.DataFrame:
    """One sign network of each width, in the columns `units_<h>`."""
    grid = _grid(domain)
    table = pd.DataFrame(grid, columns=[*"xy"[: DOMAINS[domain]]])
    for units in config.sign_widths:
        table[f"units_{units}"] = _SIGN_NETWORKS.draw(grid, units, 1, rng)[0]
    return table


def increment_table(config: PriorSamplesConfig, rng: np.random.Generator) -> pd.DataFrame:
    """The variance of the process's increments from a point near the edge, against 2θr."""
    distances, tables = np.geomspace(0.01, 1.6, 10), []
    for domain, dimension in DOMAINS.items():
        angles = np.linspace(-np.pi / 2, 0.3, len(distances)) * (dimension - 1)
        steps = distances[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
        inputs = (np.vstack([[0, 0], steps]) - [0.9, 0])[:, :dimension]
        draws = draw_gaussian_process(_kernel(domain), inputs, config.samples, rng)
        variance, error = mean_and_error((draws[:, 1:] - draws[:, :1]) ** 2)
        theory = 2 * _kernel(domain).theta * distances
        columns = {"variance": variance, "standard_error": error, "theory": theory}
        tables.append(pd.DataFrame({"domain": domain, "distance": distances, **columns}))
    return pd.concat(tables, ignore_index=True)


def convergence_table(config: PriorSamplesConfig, rng: np.random.Generator) -> pd.DataFrame:
    """How far the law of a sign network's increment lies from the process's, N(0, 2θr)."""
    noise = 1.36 / np.sqrt(
        config.samples
    )  # Exactly normal samples stay below this 95% of the time.
    rows = []
    for domain, dimension in DOMAINS.items():
        inputs = np.outer([0.3, 0.3 + STEP], np.eye(dimension)[0])
        deviation = np.sqrt(2 * _kernel(domain).theta * STEP)
        for units in _CONVERGENCE_WIDTHS:
            start, end = _SIGN_NETWORKS.draw(inputs, units, config.samples, rng).T
            rows.append((domain, units, distance_from_normal((end - start) / deviation), noise))
    return pd.DataFrame(rows, columns=["domain", "units", "ks_distance", "sampling_noise"])
