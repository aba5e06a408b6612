"""Squared Euclidean distances: by matrix product, and from differences where that cancels."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from contnet._tolerances import CLOSE_PAIR
from contnet._types import Floats

_DIFFERENCES_AT_ONCE = 2**20


class Points:
    """Rows (n, d) set up so that one product gives ‖x‖² + ‖y‖² − 2x·y.

    Two sets can be compared when they share `centre`, which keeps the norms small.
    """

    def __init__(self, rows: Floats, centre: Floats, dtype: DTypeLike = np.float64) -> None:
        self.rows = rows
        self.centre = centre
        self._extended = np.ones((len(rows), rows.shape[1] + 2), dtype)
        centred = self._extended[:, :-2]
        np.subtract(rows, centre, out=centred, casting="same_kind")
        self._extended[:, -2] = np.einsum("ij,ij->i", centred, centred)

    def __len__(self) -> int:
        return len(self.rows)

    def probe(self, part: slice = slice(None)) -> "Probe":
        """Some of the rows, as the left side of many products."""
        return Probe(self.rows[part], self._extended[part])

    def extended(self, part: slice) -> NDArray[Any]:
        """The rows as (x − centre, ‖x − centre‖², 1)."""
        return self._extended[part]


class Probe:
    """A block of rows whose distances to other rows are wanted."""

    def __init__(self, rows: Floats, extended: NDArray[Any]) -> None:
        self._rows = rows
        self._left = np.hstack([-2 * extended[:, :-2], extended[:, -1:], extended[:, -2:-1]])
        self._close = CLOSE_PAIR[extended.dtype.name] * extended[:, -2]

    def squared_distances(
        self, others: Points, part: slice = slice(None), out: NDArray[Any] | None = None
    ) -> NDArray[Any]:
        """The matrix (rows here, rows in `part`). Equal rows are at distance exactly 0."""
        squared: NDArray[Any] = np.matmul(self._left, others.extended(part).T, out=out)
        suspects = np.flatnonzero(squared.min(axis=1) <= self._close)
        if len(suspects):
            found, columns = np.nonzero(squared[suspects] <= self._close[suspects, None])
            rows, other_rows = suspects[found], others.rows[part]
            step = max(1, _DIFFERENCES_AT_ONCE // self._rows.shape[1])
            for start in range(0, len(rows), step):
                i, j = rows[start : start + step], columns[start : start + step]
                gaps = self._rows[i] - other_rows[j]
                squared[i, j] = np.einsum("ij,ij->i", gaps, gaps)
        return squared


def squared_distances(x: Floats, y: Floats) -> Floats:
    """‖xᵢ − yⱼ‖² as an (n, m) matrix, for x (n, d) and y (m, d) of any numeric type."""
    x, y = np.asarray(x, np.float64), np.asarray(y, np.float64)
    centre = y.mean(axis=0)
    return Points(x, centre).probe().squared_distances(Points(y, centre))
