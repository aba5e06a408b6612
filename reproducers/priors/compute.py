"""The settings of `prior-samples`."""

from copy import deepcopy
from dataclasses import replace
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field
from scipy.special import ndtr

from contnet.arrays import Floats, Progress
from contnet.kernels import SignKernel, sign_theta
from contnet.priors import (
    GaussianWeights,
    NetworkPrior,
    UniformWeights,
    Unit,
    draw_gaussian_process,
    hidden_units,
)
from contnet.reproducers.config import Axis, Config, Count, NonNegative, Number

Scale = Annotated[Number, Field(ge=1e-3, le=1e6)]
Width = Annotated[Count, Field(le=1_000_000)]
_FITS_A_PAGE = Field(max_length=6)


class PriorSamplesConfig(Config):
    sigma_u: Annotated[Axis[Scale], _FITS_A_PAGE]
    widths: Annotated[Axis[Width], _FITS_A_PAGE]
    draws: Annotated[Count, Field(le=6)]
    # Further from 1, hardly a unit changes between the inputs that are compared.
    bias_ratio: Annotated[Number, Field(ge=0.1, le=10)]
    sigma_v: Scale
    sigma_b: Annotated[NonNegative, Field(le=1e6)]
    sign_widths: Annotated[Axis[Width], _FITS_A_PAGE]
    limit_units: Axis[Unit]
    # A loop of fewer than three affine units repeats a unit, and has another kurtosis.
    limit_widths: Axis[Annotated[Count, Field(ge=3, le=10_000)]]
    limit_sigma_u: Scale
    samples: Annotated[Count, Field(ge=1000, le=1_000_000)]

    def prior(self, unit: Unit, sigma_u: float) -> NetworkPrior:
        """The prior of §2.6."""
        weights = GaussianWeights(sigma_u, self.bias_ratio * sigma_u)
        return NetworkPrior(unit, weights, self.sigma_v, self.sigma_b)


def mean_and_error(samples: Floats) -> tuple[Floats, Floats]:
    """The mean of `samples` (count, …) over its first axis, and that mean's standard error."""
    return samples.mean(axis=0), samples.std(axis=0, ddof=1) / np.sqrt(len(samples))


def excess_kurtosis(samples: Floats) -> tuple[float, float]:
    """For samples (count,) of a law with mean 0; the standard error is by the delta method."""
    squares = samples**2 / np.mean(samples**2)
    kurtosis = np.mean(squares**2)
    return float(kurtosis - 3), float(mean_and_error(squares**2 - 2 * kurtosis * squares)[1])


def distance_from_normal(samples: Floats) -> float:
    """The Kolmogorov–Smirnov distance of samples (count,) from the standard normal law."""
    ahead = np.arange(1, len(samples) + 1) / len(samples) - ndtr(np.sort(samples))
    return float(max(ahead.max(), 1 / len(samples) - ahead.min()))


def largest_score(table: pd.DataFrame, column: str) -> float:
    """The largest gap between `column` and the column `theory`, in standard errors."""
    return float(
        ((table[column] - table["theory"]) / table["standard_error"]).abs().to_numpy().max()
    )


NETWORKS: dict[str, Unit] = {"ordinary": "tanh", "affine": "affine"}
SATURATED = 0.99
_SATURATION_SCALES = (0.5, 1.0, 2.0, 3.0, 5.0, 10.0, 20.0, 50.0, 100.0, 300.0, 1000.0)
_SCALING_WIDTHS = (1, 2, 4, 8, 16, 32, 64, 128)


def draw_table(config: PriorSamplesConfig, rng: np.random.Generator) -> pd.DataFrame:
    """Both networks on [−1, 1]. A width keeps the same weights throughout, up to their scale."""
    x, tables = np.linspace(-1, 1, 301), []
    for units, stream in zip(config.widths, rng.spawn(len(config.widths)), strict=True):
        for sigma_u in config.sigma_u:
            table = pd.MultiIndex.from_product(
                [[units], [sigma_u], range(config.draws), x],
                names=["units", "sigma_u", "draw", "x"],
            ).to_frame(index=False)
            for name, unit in NETWORKS.items():
                prior = config.prior(unit, sigma_u)
                table[name] = prior.draw(x[:, None], units, config.draws, deepcopy(stream)).ravel()
            tables.append(table)
    return pd.concat(tables, ignore_index=True)


def saturation_table(config: PriorSamplesConfig, rng: np.random.Generator) -> pd.DataFrame:
    """The share of units beyond ±0.99, over random units and inputs spread on [−1, 1]."""
    x, rows = np.linspace(-0.95, 0.95, 20)[:, None], []
    for sigma_u in sorted({*_SATURATION_SCALES, *config.sigma_u}):
        vectors = config.prior("tanh", sigma_u).weights.draw(config.samples, 1, deepcopy(rng))
        sizes = (np.abs(hidden_units(unit, vectors, x)) for unit in NETWORKS.values())
        rows.append(
            (sigma_u, sigma_u in config.sigma_u, *(np.mean(size > SATURATED) for size in sizes))
        )
    return pd.DataFrame(rows, columns=["sigma_u", "in_figure1", *NETWORKS])


def scaling_table(config: PriorSamplesConfig, rng: np.random.Generator) -> pd.DataFrame:
    """The variance of f(0) − β in a tanh network, under both readings of the paper's σ_v/√h."""
    prior = replace(config.prior("tanh", config.limit_sigma_u), sigma_b=0.0)
    origin, rows = np.zeros((1, 1)), []
    for reading in ("standard_deviation", "variance"):
        for units in _SCALING_WIDTHS:
            size = config.sigma_v / np.sqrt(units)
            deviation = np.sqrt(size) if reading == "variance" else size
            scaled = replace(prior, omega=deviation * np.sqrt(units))
            variance, error = mean_and_error(scaled.draw(origin, units, config.samples, rng) ** 2)
            theory = scaled.covariance(origin, origin)
            rows.append((reading, units, variance.item(), error.item(), theory.item()))
    return pd.DataFrame(rows, columns=["reading", "units", "variance", "standard_error", "theory"])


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


ANCHOR, NEIGHBOUR = 0.2, 0.6
_INPUTS = np.array([ANCHOR, NEIGHBOUR, 1.0, -0.2, -0.6, -1.0])[:, None]
_UNITS_FOR_MOMENTS = 500_000


def kernel_table(config: PriorSamplesConfig) -> pd.DataFrame:
    """σ_b² + ω²·C(0.2, x) along [−1, 1], with a column for each kind of unit."""
    x = np.linspace(-1, 1, 51)
    priors = {unit: config.prior(unit, config.limit_sigma_u) for unit in config.limit_units}
    curves = {unit: prior.covariance(_INPUTS[:1], x[:, None])[0] for unit, prior in priors.items()}
    return pd.DataFrame(curves, pd.Index(x, name="x")).reset_index()


def limit_tables(
    config: PriorSamplesConfig, rng: np.random.Generator, progress: Progress
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Cov(f(0.2), f(x)), and the excess kurtosis of f(0.6) − f(0.2), for each unit and width.

    The kurtosis is an increment's because a sign network's value at one point is Gaussian at any h.
    """
    covariances, kurtoses = [], []
    done, total = 0, len(config.limit_units) * sum(config.limit_widths)
    for unit in config.limit_units:
        prior = config.prior(unit, config.limit_sigma_u)
        theory = prior.covariance(_INPUTS[:1], _INPUTS)[0]
        constant = _kurtosis_times_width(prior, rng)
        for units in config.limit_widths:
            draws = prior.draw(_INPUTS, units, config.samples, rng)
            estimates = zip(
                _INPUTS[:, 0], *mean_and_error(draws[:, :1] * draws), theory, strict=True
            )
            covariances += [(unit, units, *estimate) for estimate in sorted(estimates)]
            kurtosis = excess_kurtosis(draws[:, 1] - draws[:, 0])
            kurtoses.append((unit, units, *kurtosis, constant / units))
            done += units
            progress("Neal's limit", done, total)
    checks = ["standard_error", "theory"]
    return (
        pd.DataFrame(covariances, columns=["unit", "units", "x", "covariance", *checks]),
        pd.DataFrame(kurtoses, columns=["unit", "units", "excess_kurtosis", *checks]),
    )


def _kurtosis_times_width(prior: NetworkPrior, rng: np.random.Generator) -> float:
    """h times the increment's excess kurtosis, for h ≥ 3, from the moments of single units.

    Given the units, the increment is normal with variance S = ω²·mean(q), where q is a unit's
    squared increment. Its excess kurtosis is then 3·Var(S)/E[S]².
    """
    hidden = hidden_units(prior.unit, prior.weights.draw(_UNITS_FOR_MOMENTS, 1, rng), _INPUTS[:2])
    squares = (hidden[:, 1] - hidden[:, 0]) ** 2
    spread = squares / squares.mean() - 1
    shared_knot = np.mean(spread * np.roll(spread, 1)) if prior.unit == "affine" else 0.0
    return float(3 * (np.mean(spread**2) + 2 * shared_knot))
