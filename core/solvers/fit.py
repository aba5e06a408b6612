"""How a solve went."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from contnet.arrays import Floats, Points
from contnet.kernels import Kernel
from contnet.resources import ONE_THREAD, Resources, blocks
from contnet.solvers.operator import TILE


@dataclass(frozen=True)
class SolveReport:
    """The method used, its relative residual and steps, and whether to believe the solution."""

    method: str
    residual: float
    steps: int
    trusted: bool


@dataclass(frozen=True)
class Expansion:
    """f(x) = Σᵢ αᵢ·k(x, xᵢ) + b, with `rows` (m, d), `coefficients` (m, …) and `bias` (…)."""

    kernel: Kernel
    rows: Floats
    coefficients: Floats
    bias: Floats

    @classmethod
    def stack(cls, models: Sequence["Expansion"]) -> "Expansion":
        """Machines with the same kernel and rows as one, whose predictions gain an axis 1."""
        coefficients = np.stack([model.coefficients for model in models], axis=1)
        return cls(
            models[0].kernel, models[0].rows, coefficients, np.stack([m.bias for m in models])
        )

    def predict(self, queries: Floats, resources: Resources = ONE_THREAD) -> Floats:
        """f at `queries` (q, d), shape (q, …), a tile at a time."""
        points = Points(self.rows, self.rows.mean(axis=0))
        flat = np.ascontiguousarray(self.coefficients.reshape(len(self.rows), -1))

        def predict_band(band: slice) -> Floats:
            probe = Points(np.asarray(queries[band], np.float64), points.centre).probe()
            total = np.zeros((band.stop - band.start, flat.shape[1]))
            for part in blocks(len(points), TILE):
                total += self.kernel.transform(probe.squared_distances(points, part)) @ flat[part]
            return total

        bands = resources.map(predict_band, blocks(len(queries), TILE))
        sums = np.concatenate([np.empty((0, flat.shape[1])), *bands])
        return sums.reshape(len(queries), *self.bias.shape) + self.bias

    def of_fold(self, fold: int) -> "Expansion":
        """One machine out of several whose coefficients have the shape (m, folds, k)."""
        return Expansion(self.kernel, self.rows, self.coefficients[:, fold], self.bias[fold])
