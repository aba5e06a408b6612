"""Standardising columns."""

from dataclasses import dataclass

import numpy as np

from contnet._types import Floats

_ROUNDING_NOISE = 4 * np.finfo(np.float64).eps


@dataclass(frozen=True)
class Scaling:
    """x ↦ (x − mean)·factor, each of shape (d,). A constant column has the factor 0."""

    mean: Floats
    factor: Floats

    @classmethod
    def standardizing(cls, rows: Floats) -> "Scaling":
        """Mean 0 and population standard deviation 1 on `rows` (n, d)."""
        rows = np.asarray(rows, np.float64)
        low, high = rows.min(axis=0), rows.max(axis=0)
        # Judged against the column's own size: (1e-12, 2e-12) varies, a run of 0.1s does not.
        varies = high - low > _ROUNDING_NOISE * np.maximum(np.abs(low), np.abs(high))
        span = np.where(varies, high - low, 1.0)
        unit = (rows - low) / span
        deviation = np.where(varies, unit.std(axis=0) * span, np.inf)
        return cls(low + unit.mean(axis=0) * span, 1 / deviation)

    def __call__(self, rows: Floats) -> Floats:
        return (rows - self.mean) * self.factor
