"""The training kernel matrix, held as the tiles of its lower triangle, and what solvers take.

It loads no SciPy, so a cached run can afford to ask for a size.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from contnet.arrays import Floats, blocks
from contnet.kernels import Kernel
from contnet.resources import Resources

TILE = 288
"""Rows in a tile: enough for fast products, and few enough to stay in cache between passes."""


class KernelOperator:
    """K (m, m). Bands of tiles are stored while they fit in `storage` bytes, the rest recomputed.

    `stage`, if given, names the first computation of the stored tiles in the progress display.
    """

    def __init__(
        self,
        kernel: Kernel,
        rows: Floats,
        resources: Resources,
        *,
        storage: float = math.inf,
        dtype: DTypeLike = np.float64,
        stage: str = "",
    ) -> None:
        self.kernel, self.rows, self.resources, self.dtype = (
            kernel,
            rows,
            resources,
            np.dtype(dtype),
        )
        self._against_rows = kernel.against(rows, dtype)
        self._bands = blocks(len(rows), TILE)
        ends = np.cumsum([(band.stop - band.start) * band.stop for band in self._bands])
        ends = ends[ends * self.dtype.itemsize <= storage]
        # One allocation gets huge pages, and goes back to the system whole.
        space = np.split(np.empty(ends.max(initial=0), dtype), ends[:-1])
        self._stored: list[list[NDArray[Any]]] = []

        def store(tiles: list[NDArray[Any]]) -> None:
            self._stored.append(tiles)
            if stage:
                resources.progress(stage, ends[len(self._stored) - 1], ends[-1])

        resources.stream(lambda i: list(self._tiles(i, space[i])), range(len(ends)), store)

    def __len__(self) -> int:
        return len(self.rows)

    def __matmul__(self, values: Floats) -> Floats:
        """K·values, for any array whose first axis has length m."""
        return self.times(values)

    def times(self, values: Floats, stage: str = "") -> Floats:
        """K·values, with progress under the name `stage` if there is one."""
        flat = np.ascontiguousarray(values.reshape(len(self), -1), self.dtype)
        total = np.zeros(flat.shape)

        def add(part: Floats) -> None:
            total[: len(part)] += part
            if stage:
                self.resources.progress(stage, len(part) ** 2, len(self) ** 2)

        # Summed in the bands' order, so the result does not depend on the number of threads.
        self.resources.stream(lambda i: self._band_product(i, flat), self._band_indices, add)
        return total.reshape(values.shape)

    @cached_property
    def row_means(self) -> Floats:
        return self @ np.full(len(self), 1 / len(self))

    @cached_property
    def spread(self) -> float:
        """The mean eigenvalue of the centred matrix: the scale on which λ is large or small."""
        return (
            max(float(self.kernel.diagonal(self.rows).mean() - self.row_means.mean()), 0.0) or 1.0
        )

    def lower_triangle(self, shift: Floats, dtype: DTypeLike) -> NDArray[Any]:
        """Kᵢⱼ − shiftᵢ − shiftⱼ on and below the diagonal, and 0 above. Needs every tile."""
        matrix = np.zeros((len(self), len(self)), dtype)

        def fill(index: int) -> None:
            band = self._bands[index]
            for columns, tile in zip(self._bands, self._stored[index], strict=False):
                shifted = tile - shift[band, None]
                shifted -= shift[columns]
                matrix[band, columns] = np.tril(shifted) if columns == band else shifted

        self.resources.map(fill, self._band_indices)
        return matrix

    @property
    def _band_indices(self) -> range:
        return range(len(self._bands))

    def _tiles(self, index: int, space: NDArray[Any] | None = None) -> Iterator[NDArray[Any]]:
        """Computes a band's tiles, one after another in `space` if it is given."""
        band = self._bands[index]
        tile_at, height = self._against_rows(self.rows[band]), band.stop - band.start
        for columns in self._bands[: index + 1]:
            tile = None
            if space is not None:
                tile = space[height * columns.start : height * columns.stop].reshape(height, -1)
            yield tile_at(columns, tile)

    def _band_product(self, index: int, values: NDArray[Any]) -> Floats:
        """What one band, and its mirror image above the diagonal, add to K·values."""
        band = self._bands[index]
        tiles = self._stored[index] if index < len(self._stored) else self._tiles(index)
        part = np.zeros((band.stop, values.shape[1]))
        # BLAS is fastest on a tile that is not transposed. `@` would hold the GIL for one output.
        transposed = np.ascontiguousarray(values[band].T)
        for columns, tile in zip(self._bands, tiles, strict=False):
            part[band] += np.dot(tile, values[columns])
            if columns != band:
                part[columns] = np.dot(transposed, tile).T
        return part


PANEL = 768
"""Columns of a factor that are copied at a time, to invert it in place."""


def triangle_size(rows: int, itemsize: int = 8) -> float:
    """A `KernelOperator` of so many rows, with all of it stored."""
    return itemsize * rows * (rows + min(rows, TILE)) / 2


def direct_size(rows: int, outputs: int, folds: int = 1) -> float:
    """The tiles, the factor, a panel or the folds' parts of it, and a dozen work vectors."""
    fold_parts = rows * rows * (0.5 + 1 / folds) if folds > 1 else 0
    copied = max(fold_parts, rows * min(rows, PANEL))
    return triangle_size(rows) + 8.0 * (rows * rows + copied + 12 * rows * outputs * folds)


def iterative_size(rows: int, columns: int, outputs: int, threads: int) -> float:
    """What conjugate gradients take besides their preconditioner and stored tiles.

    That is the rows in up to four forms, the work vectors, and each thread's scratch space.
    """
    scratch = threads * min(100e6, 8.0 * rows * rows)
    return 8.0 * rows * (3.5 * columns + (16 + 3 * threads) * outputs) + scratch
