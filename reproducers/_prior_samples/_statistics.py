"""Monte Carlo estimates with their standard errors."""

import numpy as np
import pandas as pd
from scipy.special import ndtr

from contnet._types import Floats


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
