"""A fitted kernel machine."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from contnet._distances import Points
from contnet._kernels import Kernel
from contnet._machine import ONE_THREAD, Machine, blocks
from contnet._solvers._gram import TILE
from contnet._types import Floats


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

    def predict(self, queries: Floats, machine: Machine = ONE_THREAD) -> Floats:
        """f at `queries` (q, d), shape (q, …), a tile at a time."""
        points = Points(self.rows, self.rows.mean(axis=0))
        flat = np.ascontiguousarray(self.coefficients.reshape(len(self.rows), -1))

        def predict_band(band: slice) -> Floats:
            probe = Points(np.asarray(queries[band], np.float64), points.centre).probe()
            total = np.zeros((band.stop - band.start, flat.shape[1]))
            for part in blocks(len(points), TILE):
                total += self.kernel.transform(probe.squared_distances(points, part)) @ flat[part]
            return total

        bands = machine.map(predict_band, blocks(len(queries), TILE))
        sums = np.concatenate([np.empty((0, flat.shape[1])), *bands])
        return sums.reshape(len(queries), *self.bias.shape) + self.bias

    def of_fold(self, fold: int) -> "Expansion":
        """One machine out of several whose coefficients have the shape (m, folds, k)."""
        return Expansion(self.kernel, self.rows, self.coefficients[:, fold], self.bias[fold])
