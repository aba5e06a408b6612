"""§2.6: draws from both networks (Figure 1), saturation, and the scaling of the output weights."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pandas as pd

from contnet._priors import Unit, hidden_units
from contnet.reproducers._prior_samples._config import PriorSamplesConfig
from contnet.reproducers._prior_samples._statistics import mean_and_error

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
