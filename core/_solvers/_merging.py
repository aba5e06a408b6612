"""Merging repeated rows, which would make the kernel matrix singular."""

from dataclasses import dataclass

import numpy as np

from contnet._types import Floats, Indices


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
            alike = candidates.setdefault(hash((row + 0.0).tobytes()), [])  # −0.0 + 0.0 is 0.0
            found = next((g for g in alike if np.array_equal(given[first[g]], row)), len(first))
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
