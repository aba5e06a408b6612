"""A training set as solvers take it: its merged rows, its linear systems and its kernel matrix.

It loads no SciPy, so a cached run can afford to ask for a size.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from contnet.arrays import Floats, Indices, blocks
from contnet.kernels import Kernel
from contnet.resources import Resources


def row_key(row: Floats) -> bytes:
    """Equal for equal rows, also where they have missing values."""
    return (row + 0.0).tobytes()  # −0.0 + 0.0 is 0.0


@dataclass(frozen=True)
class MergedRows:
    """The distinct `rows` (m, d) in order of appearance, and the `group` (n,) of each given row.

    Least squares on the distinct rows, with their total weights and mean targets, has the same
    solution as on the given rows, for every λ > 0 and in the limit λ → 0.
    """

    rows: Floats
    group: Indices

    @classmethod
    def of(cls, given: Floats) -> "MergedRows":
        given = np.asarray(given, np.float64)
        # Keyed by hash, so that a wide table is not held twice; equality is still checked.
        candidates: dict[int, list[int]] = {}
        first: list[int] = []
        group = np.empty(len(given), np.intp)
        for position, row in enumerate(given):
            alike = candidates.setdefault(hash(key := row_key(row)), [])
            found = next((g for g in alike if row_key(given[first[g]]) == key), len(first))
            if found == len(first):
                alike.append(found)
                first.append(position)
            group[position] = found
        return cls(given[first], group)

    def pool(self, targets: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """Each group's mean target (m, k), 0 if it has no weight, and total weight (m,)."""
        totals = np.bincount(self.group, weights, len(self.rows)).astype(np.float64)
        shares = weights / np.where(totals > 0, totals, 1.0)[self.group]
        means = np.zeros((len(self.rows), targets.shape[1]))
        np.add.at(means, self.group, shares[:, None] * targets)
        return means, totals


class RidgeSystems:
    """(K + λW⁻¹)α + b·1 = Y with 1ᵀα = 0, once for each fold's weights W and mean targets Y.

    A row that a fold leaves out has weight 0 and α = 0 there. Arrays over all the systems have
    the shape (m rows, folds, k outputs). Each column of `targets` is centred and of norm 1 (or
    0), so that a residual's norm is already relative; `in_target_units` undoes that.
    """

    def __init__(
        self,
        merged: MergedRows,
        targets: Floats,
        weights: Floats | None = None,
        *,
        held_out: Sequence[Indices] = (),
        bias: bool = True,
    ) -> None:
        weights = np.ones(len(targets)) if weights is None else weights
        self.bias = bias
        # Taking one target off first makes a constant column exactly 0.
        self._origin = targets[0] if bias else np.zeros(targets.shape[1])
        shifted = targets - self._origin
        means, self.full_weights = merged.pool(shifted, weights)
        pooled = [merged.pool(shifted, _without(weights, rows)) for rows in held_out]
        pooled = pooled or [(means, self.full_weights)]
        self._means = np.stack([means for means, _ in pooled], axis=1)
        self.weights = np.stack([totals for _, totals in pooled], axis=1)
        self._kept = (self.weights > 0).astype(np.float64)[:, :, None]
        self._inverse_weights = self._kept / np.where(self.weights > 0, self.weights, 1)[:, :, None]
        centred = self.project(self._means.copy())
        largest = np.abs(centred).max(axis=0)
        largest[largest == 0] = 1.0
        self._scale = largest * np.maximum(np.linalg.norm(centred / largest, axis=0), 1.0)
        self.targets: Floats = centred / self._scale

    def project(self, values: Floats) -> Floats:
        """In place: 0 on the rows left out and, with a bias, a sum of 0 on the others."""
        if self.bias:
            values -= self._mean_of_kept(values)
        values *= self._kept
        return values

    def apply(self, lam: float, alpha: Floats, kernel_alpha: Floats) -> Floats:
        """(K + λW⁻¹)α, given Kα, less what the bias can absorb."""
        return self.project(kernel_alpha + lam * self._inverse_weights * alpha)

    def residuals(self, lam: float, alpha: Floats, kernel_alpha: Floats) -> Floats:
        """The relative residual of each fold's worst output, shape (folds,)."""
        gaps = self.targets - self.apply(lam, alpha, kernel_alpha)
        worst: Floats = np.linalg.norm(gaps, axis=0).max(axis=1)
        return worst

    def in_target_units(
        self, lam: float, alpha: Floats, kernel_alpha: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """The coefficients, the biases (folds, k) and the fitted values, left-out rows included."""
        alpha, kernel_alpha = alpha * self._scale, kernel_alpha * self._scale
        bias = np.zeros(alpha.shape[1:])
        if self.bias:
            gaps = self._means - kernel_alpha - lam * self._inverse_weights * alpha
            bias = self._origin + self._mean_of_kept(gaps)
        return alpha, bias, kernel_alpha + bias

    def _mean_of_kept(self, values: Floats) -> Floats:
        totals = np.einsum("mfk,mf->fk", values, self._kept[:, :, 0])
        return np.asarray(totals / self._kept.sum(axis=0))


def _without(weights: Floats, rows: Indices) -> Floats:
    remaining = weights.copy()
    remaining[rows] = 0.0
    return remaining


@dataclass(frozen=True)
class Problem:
    """The given rows' groups, `targets` (n, k) and positive `weights` (n,).

    `folds` (n,), if there are any, say which rows are held out together, with −1 for never.
    """

    merged: MergedRows
    targets: Floats
    weights: Floats
    folds: Indices | None = None
    bias: bool = True

    @cached_property
    def systems(self) -> RidgeSystems:
        return RidgeSystems(self.merged, self.targets, self.weights, bias=self.bias)

    @cached_property
    def judged(self) -> Indices:
        """The given rows that get a held-out residual."""
        return (
            np.arange(len(self.weights)) if self.folds is None else np.flatnonzero(self.folds >= 0)
        )

    @cached_property
    def systems_with_folds(self) -> RidgeSystems:
        """The system of all the rows, and then one without each fold."""
        if self.folds is None:
            return self.systems
        held_out = [np.flatnonzero(self.folds == fold) for fold in range(self.folds.max() + 1)]
        none = np.empty(0, np.intp)
        # A fold that is all of a subsample has nothing to be predicted from.
        held_out = [rows if len(rows) < len(self.folds) else none for rows in held_out]
        return RidgeSystems(
            self.merged, self.targets, self.weights, held_out=[none, *held_out], bias=self.bias
        )

    @property
    def size(self) -> int:
        """The number of distinct rows."""
        return len(self.merged.rows)

    @cached_property
    def copied(self) -> NDArray[np.bool_]:
        """Which distinct rows were given several times with one target, so look copied.

        Where over a tenth of the repeated rows differ in their targets, repeats are evidently
        observations of their own, and those that agree do so by chance.
        """
        group = self.merged.group
        first = np.unique(group, return_index=True)[1]
        mixed = np.bincount(group, (self.targets != self.targets[first[group]]).any(axis=1)) > 0
        repeated = np.bincount(group) > 1
        return np.asarray(repeated & ~mixed & (10 * mixed.sum() <= repeated.sum()))

    @cached_property
    def originals(self) -> Indices:
        """For each given row, the first row that it is a copy of, or else the row itself."""
        group = self.merged.group
        first = np.unique(group, return_index=True)[1]
        return np.where(self.copied[group], first[group], np.arange(len(group)))

    def subsample(self, size: int, seed: int) -> tuple["Problem", Indices]:
        """At most `size` distinct rows with all their repeats, and which given rows those are."""
        if self.size <= size:
            return self, np.arange(len(self.targets))
        groups = np.sort(np.random.default_rng(seed).choice(self.size, size, replace=False))
        given = np.flatnonzero(np.isin(self.merged.group, groups))
        group = np.searchsorted(groups, self.merged.group[given])
        merged = MergedRows(self.merged.rows[groups], group)
        folds = None if self.folds is None else self.folds[given]
        return Problem(merged, self.targets[given], self.weights[given], folds, self.bias), given


TILE = 288
"""Rows in a tile: enough for fast products, and few enough to stay in cache between passes."""


class KernelOperator:
    """K (m, m). Bands of tiles are stored while they fit in `storage` bytes, the rest recomputed.

    `stage`, if given, names the first computation of the stored tiles in the progress display.
    `space`, if given, is flat memory in which to store them.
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
        space: NDArray[Any] | None = None,
    ) -> None:
        self.kernel, self.rows, self.resources = kernel, rows, resources
        self.dtype = np.dtype(dtype)
        self._against_rows = kernel.against(rows, dtype)
        self._bands = blocks(len(rows), TILE)
        ends = np.cumsum([(band.stop - band.start) * band.stop for band in self._bands])
        ends = ends[ends * self.dtype.itemsize <= storage]
        # One allocation gets huge pages, and goes back to the system whole.
        parts = np.split(
            np.empty(ends.max(initial=0), dtype) if space is None else space, ends[:-1]
        )
        self._stored: list[list[NDArray[Any]]] = []

        def store(tiles: list[NDArray[Any]]) -> None:
            self._stored.append(tiles)
            if stage:
                resources.progress(stage, ends[len(self._stored) - 1], ends[-1])

        resources.stream(lambda i: list(self._tiles(i, parts[i])), range(len(ends)), store)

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
        self.resources.stream(lambda i: self._band_product(i, flat), range(len(self._bands)), add)
        return total.reshape(values.shape)

    @cached_property
    def row_means(self) -> Floats:
        return self @ np.full(len(self), 1 / len(self))

    @cached_property
    def spread(self) -> float:
        """The mean eigenvalue of the centred matrix: the scale on which λ is large or small."""
        variance = self.kernel.diagonal(self.rows).mean() - self.row_means.mean()
        return max(float(variance), 0.0) or 1.0

    def first_columns(self) -> Floats:
        """A copy of K's columns in the first band, stored by columns. Needs every tile."""
        columns = np.empty((len(self), self._bands[0].stop), order="F")
        return np.concatenate([tiles[0] for tiles in self._stored], out=columns)

    def fill_triangle(self, matrix: NDArray[Any], shift: Floats, head: Floats | None) -> None:
        """Kᵢⱼ − shiftᵢ − shiftⱼ − headᵢ·headⱼ in the tiles on and below the diagonal.

        It skips the columns of any `head`, and needs every tile.
        """
        # One product gives all that is taken off.
        ones, skipped = np.ones(len(self)), int(head is not None)
        parts = () if head is None else head.T
        left, right = np.vstack([shift, ones, *parts]), np.vstack([ones, shift, *parts])

        def fill(index: int) -> None:
            band, tiles = self._bands[index], self._stored[index][skipped:]
            for columns, tile in zip(self._bands[skipped:], tiles, strict=False):
                rest = left[:, band].T @ right[:, columns]
                matrix[band, columns] = np.subtract(tile, rest, out=rest)

        self.resources.map(fill, range(len(self._bands)))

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


def triangle_size(rows: int, itemsize: int = 8) -> float:
    """A `KernelOperator` of so many rows, with all of it stored."""
    return itemsize * rows * (rows + min(rows, TILE)) / 2


def direct_space(rows: int) -> Floats:
    """Flat memory for a direct solver's tiles and factor. Pages that it leaves alone are free."""
    return np.empty(int(triangle_size(rows, 1)) + rows * rows)


def direct_size(rows: int, outputs: int, folds: int = 1) -> float:
    """The tiles, the factor, the folds' parts of it, and a dozen work vectors."""
    fold_parts = rows * rows * (0.5 + 1 / folds) if folds > 1 else 0
    return triangle_size(rows) + 8.0 * (rows * rows + fold_parts + 12 * rows * outputs * folds)


def iterative_size(rows: int, columns: int, outputs: int, threads: int) -> float:
    """What conjugate gradients take besides their preconditioner and stored tiles.

    That is the rows in up to four forms, the work vectors, and each thread's scratch space.
    """
    scratch = threads * min(100e6, 8.0 * rows * rows)
    return 8.0 * rows * (3.5 * columns + (16 + 3 * threads) * outputs) + scratch
