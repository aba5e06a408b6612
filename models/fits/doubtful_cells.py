"""Cells of a new row that a fit has no experience of, and what stands in for them.

A cell is doubtful if it is missing from a column that was never missing in training, or if it is
the only number in its row that lies far outside the training range, as a mistyped one does. The
row is then predicted several times, with that cell taken from training rows that resemble it in
the other columns. The mean is the prediction, and the scatter widens its interval.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from contnet.arrays import Floats, Indices, squared_distances
from contnet.learned.features import Basis, Shape
from contnet.models.table.far_values import far_outside

DONORS = 16
_ROWS_SEARCHED, _MOST_FEATURES = 2000, 1000
_MARGIN = 0.1
"""Any other number is held to its training range, widened by this share on each side."""


@dataclass(frozen=True)
class Experience:
    """What training has seen: it finds the doubtful cells of new rows, and stand-ins for them.

    `basis` gives features of the training `rows` (m, inputs). Only `numbers` can be too far out.
    `all_rows` are the same or, if those are a sample, rows with the whole table's range and gaps.
    """

    rows: Floats
    basis: Basis
    numbers: Indices
    all_rows: Floats

    @cached_property
    def complete(self) -> NDArray[np.bool_]:
        """Which inputs were never missing."""
        return np.asarray(~np.isnan(self.all_rows.min(axis=0)))

    @cached_property
    def _spans(self) -> Floats:
        spans = np.array([np.fmin.reduce(self.all_rows), np.fmax.reduce(self.all_rows)])
        spans = spans[:, self.numbers]
        return np.where(spans[0] < spans[1], spans, [[-np.inf], [np.inf]])

    @cached_property
    def _neighbours(self) -> tuple[Basis, Floats, Floats, Floats]:
        """A few features, some training rows, their features, and those features' precision."""
        basis = self.basis.only(np.isin(self.basis.shapes, [Shape.CLIPPED, Shape.LEVEL]))
        basis = basis.only(np.arange(len(basis)) < _MOST_FEATURES)
        rows = self.rows[np.random.default_rng(0).permutation(len(self.rows))[:_ROWS_SEARCHED]]
        centred = (features := basis(rows)) - features.mean(axis=0)
        ridge = (1e-3 * len(rows) + 0.1 * len(basis)) * np.eye(len(basis))
        return basis, rows, features, np.linalg.inv(centred.T @ centred + ridge)

    def versions(self, queries: Floats) -> tuple[Floats, Indices, Floats]:
        """The queries held near the range, which of them are doubtful, and those rows' versions.

        The versions have the shape (doubtful rows, `DONORS`, inputs).
        """
        (low, high), numbers = self._spans, queries[:, self.numbers]
        far, doubtful = far_outside(numbers, low, high), np.isnan(queries) & self.complete
        if queries.shape[1] > 1:
            doubtful[:, self.numbers] |= far & (far.sum(axis=1, keepdims=True) == 1)
        queries, margin = queries.copy(), _MARGIN * (high - low)
        queries[:, self.numbers] = np.clip(numbers, low - margin, high + margin)
        which = np.flatnonzero(doubtful.any(axis=1))
        versions = np.repeat(queries[which, None], DONORS, axis=1)
        if not len(which):
            return queries, which, versions
        patterns, of_row = np.unique(doubtful[which], axis=0, return_inverse=True)
        for index, pattern in enumerate(patterns):
            own = np.flatnonzero(of_row == index)
            versions[own] = np.where(
                pattern, self._donors(queries[which[own]], pattern), versions[own]
            )
        return queries, which, versions

    def _donors(self, queries: Floats, doubtful: NDArray[np.bool_]) -> Floats:
        """The training rows in which the other columns foretell most nearly the same values."""
        basis, rows, features, precision = self._neighbours
        lost = doubtful[basis.sources]
        if not lost.any():  # Nothing is known of how such a column goes with the others.
            return np.broadcast_to(
                rows[np.arange(DONORS) % len(rows)], (len(queries), DONORS, len(doubtful))
            )
        slopes = np.linalg.solve(precision[lost][:, lost], precision[lost][:, ~lost]).T
        gaps = squared_distances(basis(queries)[:, ~lost] @ slopes, features[:, ~lost] @ slopes)
        return rows[np.argsort(gaps, axis=1, kind="stable")[:, np.arange(DONORS) % len(rows)]]
