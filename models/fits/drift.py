"""What the passing of time does to a number: a straight trend, seasons, and growing errors.

The kernel machine alone levels off beyond the last training row. So the trend is taken off the
target before the fit, and added to each prediction.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from contnet.arrays import Floats
from contnet.learned.features import Basis, Shape, waves

_DOUBLINGS = (2, 1, 0.5, 0.25, 0.1, 0.03)
"""The horizons to try for a doubling of the errors' variance, over the horizon that was judged."""
_MOST_STEPS = 100_000


@dataclass(frozen=True)
class Drift:
    """A target's straight trend in time, and how its errors grow beyond the training rows.

    The input `time` ran over a `span` up to `last`, and the score rose by `slope` a unit.
    The variance of an error grows as 1 + h/`doubling`, at the horizon h beyond `last`.
    The claimed error is that of predictions up to `horizon` ahead. None was judged that was less
    than `nearest` ahead, so no interval is narrower than at that horizon.
    """

    time: int
    last: float
    span: float
    slope: float = 0.0
    doubling: float = 1.0
    horizon: float = 0.0
    nearest: float = 0.0

    @classmethod
    def of(cls, time: int, values: Floats) -> Self:
        return cls(time, float(values[:, time].max()), float(np.ptp(values[:, time])))

    def ahead(self, values: Floats) -> Floats:
        """How far each row (n, 1) lies beyond the last training row. A missing time gives 0."""
        return np.nan_to_num(values[:, [self.time]] - self.last)

    def trend(self, values: Floats) -> Floats:
        """The trend (n, 1) at these rows. It goes on for as long again as it was seen."""
        return self.slope * np.clip(self.ahead(values), -2 * self.span, self.span)

    def fitted(self, basis: Basis, values: Floats, scores: Floats, weights: Floats) -> Self:
        """A copy with the least-squares slope. Seasons are fitted too, or they would tilt it."""
        seasons = basis.only((basis.sources == self.time) & (basis.shapes == Shape.CYCLE))(values)
        times = self.ahead(values) / self.span
        design = np.hstack([times - times.mean(), np.ones_like(scores), seasons])
        roots = np.sqrt(weights)[:, None]
        slope = np.linalg.lstsq(roots * design, roots * scores, rcond=1e-3)[0][0, 0]
        return replace(self, slope=float(slope) / self.span)

    def widening(self, ahead: Floats) -> Floats:
        return np.sqrt(1 + np.maximum(ahead, self.nearest) / self.doubling)

    def calibrated(self, ahead: Floats, residuals: Floats, horizon: float) -> Self:
        """With the growth that best explains the `residuals` of forecasts made so far `ahead`."""

        def surprise(drift: Self) -> float:  # Under Laplace's law, which forgives a wild error.
            sizes = drift.widening(ahead)
            typical = np.mean(np.abs(residuals) / sizes) + 1e-300
            # If all forecasts reach equally far, the trials tie, and the slowest growth wins.
            return round(math.log(typical) + float(np.log(sizes).mean()), 9)

        trials = (replace(self, doubling=own * horizon, horizon=horizon) for own in _DOUBLINGS)
        return replace(min(trials, key=surprise), nearest=float(ahead.min()))


def with_season(basis: Basis, time: int, values: Floats, targets: Floats) -> Basis:
    """For a time with no calendar: the basis with waves of the target's period, if it has one.

    The period is the shortest lag at which the target's changes plainly repeat.
    """
    times, rows = np.unique(values[:, time], return_inverse=True)
    if len(times) < 2:
        return basis
    step, means = float(np.median(np.diff(times))), np.bincount(rows, targets) / np.bincount(rows)
    step = np.ptp(times) / max(np.round(np.diff(times) / step).sum(), 1)  # Times may be rounded.
    if not 12 <= np.ptp(times) / step <= _MOST_STEPS:
        return basis
    changes = np.diff(np.interp(np.arange(times[0], times[-1] + step / 2, step), times, means))
    power = np.abs(np.fft.rfft(changes - changes.mean(), 2 * len(changes))) ** 2
    alike = np.fft.irfft(power)[: len(changes) // 3 + 1]
    if alike[2:].max() <= alike[0] * np.sqrt((2 * np.log(len(alike)) + 12) / len(changes)):
        return basis
    lag = 2 + int(np.argmax(alike[2:] > 0.8 * alike[2:].max()))
    return basis.with_features(waves(time, lag * step, min(2, lag // 2)))
