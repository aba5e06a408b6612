"""A training set, merged once for all the solves on it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from contnet._solvers._merging import MergedRows
from contnet._solvers._systems import RidgeSystems
from contnet._types import Floats, Indices


@dataclass(frozen=True)
class Problem:
    """The given rows' groups, `targets` (n, k) and positive `weights` (n,)."""

    merged: MergedRows
    targets: Floats
    weights: Floats

    @cached_property
    def systems(self) -> RidgeSystems:
        return RidgeSystems(self.merged, self.targets, self.weights)

    @property
    def size(self) -> int:
        """The number of distinct rows."""
        return len(self.merged.rows)

    @cached_property
    def is_mostly_copies(self) -> bool:
        """Whether over 3/4 of the rows have a copy, and no equal rows differ in their targets.

        Such a table was weighted or resampled by copying. A copy would give a left-out row away.
        """
        group = self.merged.group
        first = np.unique(group, return_index=True)[1]
        copied = np.mean(np.bincount(group)[group] > 1)
        return bool(copied > 0.75 and np.array_equal(self.targets, self.targets[first[group]]))

    def subsample(self, size: int, seed: int) -> tuple["Problem", Indices]:
        """At most `size` distinct rows with all their repeats, and which given rows those are."""
        if self.size <= size:
            return self, np.arange(len(self.targets))
        groups = np.sort(np.random.default_rng(seed).choice(self.size, size, replace=False))
        given = np.flatnonzero(np.isin(self.merged.group, groups))
        group = np.searchsorted(groups, self.merged.group[given])
        merged = MergedRows(self.merged.rows[groups], group)
        return Problem(merged, self.targets[given], self.weights[given]), given
