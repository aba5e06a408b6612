"""Neal's limit: finite networks have the limit's covariance, and become Gaussian as h grows."""

import numpy as np
import pandas as pd

from contnet._priors import NetworkPrior, hidden_units
from contnet._types import Progress
from contnet.reproducers._prior_samples._config import PriorSamplesConfig
from contnet.reproducers._prior_samples._statistics import excess_kurtosis, mean_and_error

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
