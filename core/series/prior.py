"""The prior of a series: many settings of the sizes of its noise, level, slope and seasons.

Along a line, the paper's infinite network is Brownian motion (Figure 3): a level that wanders. Its
integral is a slope that wanders, and on a circle it is a season. The kernels of such parts add.
Each is given by its variogram, which is half the variance of the change over d steps.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

from contnet.arrays import Floats

_ABSENT_SHARE = 0.2
"""Each part but the noise is absent from this share of the settings."""
_SLOW_PERIOD = 200
"""A second season of more steps than this is seen so seldom that it is expected to be smaller."""


class Variogram(NamedTuple):
    """A setting's `whole` variogram at 0, 1, 2, … steps, and what two of its parts add to it.

    The `slope` wanders and fades, and the `drift` is a slope that lasts.
    """

    whole: Floats
    slope: Floats
    drift: Floats
    noise: float
    """This is the variance of the part that no two steps share."""
    seasons: list[float]
    """These are the seasons' variances, over that of the other parts' change in one step."""


def draw_settings(periods: Sequence[float], count: int) -> Floats:
    """`count` evenly spread points of the unit cube, each of which stands for one setting."""
    return scipy.stats.qmc.Sobol(7 + 3 * len(periods), seed=0).random(512)[:count]


def variogram(setting: Floats, periods: Sequence[float], steps: int) -> Variogram:
    """The variogram up to so many `steps`. Only its shape matters, since a series sets its size."""
    shares, d = iter(setting.tolist()), np.arange(steps + 1.0)
    season = periods[0] if periods else 1.0

    def between(low: float, high: float) -> float:
        """A number from 10^low to 10^high."""
        return float(10 ** (low + (high - low) * next(shares)))

    def variance(low: float, high: float) -> float:
        """That of a part whose size is from 10^low to 10^high, unless it is absent."""
        share = (next(shares) - _ABSENT_SHARE) / (1 - _ABSENT_SHARE)
        return float(100 ** (low + (high - low) * share)) if share > 0 else 0.0

    noise = between(-1.5, 0.3) ** 2
    level = variance(-1.8, 0) / season * d / 2
    memory = season * between(0.7, 2.3)  # The slope fades over so many steps.
    slope = variance(-2.2, 0.3) / season**2 * memory**2 * (d / memory + np.expm1(-d / memory))
    passing = -variance(-1.5, 0.2) * np.expm1(-d / between(0.3, 1 + np.log10(season)))
    whole = noise * (d > 0) + level + slope + passing
    seasons, step = [], whole[1]
    for period in periods:
        lasting, changing, width = variance(-1.2, 2), variance(-2.2, 0), between(-1, 1)
        size = (lasting + 5 * changing) * (0.1 if period > max(season, _SLOW_PERIOD) else 1)
        seasons.append(size / step)
        if size:
            alike = np.exp(-np.abs(np.sin(np.pi * d / period)) / width)
            mean = np.exp(-np.sin(np.pi * np.arange(int(period)) / int(period)) / width).mean()
            fading = np.exp(-d / period * changing / (2 * lasting + 10 * changing))
            whole += size * (1 - fading * (alike - mean) / (1 - mean))
    drift = variance(-1.5, 0.8) * (d / season) ** 2 / 2
    return Variogram(whole + drift, slope, drift, noise, seasons)
