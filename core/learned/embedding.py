"""Where the sign units of Theorem 3 point: an embedding e(x) of a table's rows.

Units that act on e(x) in place of x give the kernel 1 − θ‖e(x) − e(y)‖. So e is the prior.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from contnet.arrays import Floats, Indices, Scaling, imputed


class Shape(IntEnum):
    """What a feature makes of its column's value."""

    PLAIN = 0
    """The standardised value."""
    CLIPPED = 1
    """The same, bent so that it stays within ±4."""
    RANK = 2
    LEVEL = 3
    """1 for one category, and 0 for the others."""
    MISSING = 4
    CYCLE = 5
    """A sine of a date: of the day, the week or the year."""
    RAMP = 6
    """It rises from 0 to 1 between two neighbouring quantiles."""


MOST_RAMPS = 32
_RAMPS_IN_ALL, _LEVELS_IN_ALL = 768, 2000
_FEWEST_RAMPS = 4
_FARTHEST = 1e4
_DAYS = (1, 1 / 2, 7, 7 / 2, 7 / 3, 365.2425, 365.2425 / 2)


@dataclass(frozen=True)
class Basis:
    """Feature j is `shapes[j]` of (x − `origins[j]`)·`factors[j]`, for x in column `sources[j]`.

    The features are in the order of their shapes. `quantiles` (columns, q) define the ranks, and
    their middle one stands in for a missing number.
    """

    sources: Indices
    shapes: Indices
    origins: Floats
    factors: Floats
    quantiles: Floats

    @classmethod
    def of(cls, values: Floats, kinds: Sequence[str]) -> Self:
        """For `values` (n, columns), with NaN for missing. A kind is number, date or category."""
        numeric = sum(kind != "category" for kind in kinds)
        ramps = min(MOST_RAMPS, _RAMPS_IN_ALL // max(numeric, 1)) // 2 * 2
        quantiles = np.full((len(kinds), max(ramps, _FEWEST_RAMPS) + 1), np.nan)
        features: list[tuple[Shape, int, float, float]] = []
        levels = []
        for source, (kind, column) in enumerate(zip(kinds, values.T, strict=True)):
            known = column[~np.isnan(column)].astype(np.float64)
            if 0 < len(known) < len(column):
                features.append((Shape.MISSING, source, 0, 1))
            if kind == "category":
                codes, counts = np.unique(known, return_counts=True)
                levels += [
                    (-n, source, c) for c, n in zip(codes, counts, strict=True) if n < len(known)
                ]
            elif len(known):
                quantiles[source] = np.quantile(known, np.linspace(0, 1, quantiles.shape[1]))
                knots = np.unique(quantiles[source] if ramps >= _FEWEST_RAMPS else [])
                features += _of_number(source, known, knots, kind == "date")
        features += [(Shape.LEVEL, *level[1:], 1) for level in sorted(levels)[:_LEVELS_IN_ALL]]
        shapes, sources, origins, factors = np.array(sorted(features), float).reshape(-1, 4).T
        return cls(sources.astype(np.intp), shapes.astype(np.intp), origins, factors, quantiles)

    def __len__(self) -> int:
        return len(self.sources)

    def only(self, kept: NDArray[Any]) -> Self:
        per_feature = ("sources", "shapes", "origins", "factors")
        return replace(self, **{name: getattr(self, name)[kept] for name in per_feature})

    @cached_property
    def _ranks(self) -> list[tuple[Floats, Floats]]:
        """For each rank, the values and the ranks between which it is linear."""
        knots = map(np.unique, self.quantiles[self.sources[self.shapes == Shape.RANK]])
        return [(values, np.linspace(-1, 1, len(values))) for values in knots]

    def __call__(self, values: Floats, dtype: DTypeLike = np.float64) -> NDArray[Any]:
        """The features (n, features)."""
        missing = np.isnan(values)
        filled = np.where(missing, self.quantiles[:, self.quantiles.shape[1] // 2], values)
        features = np.empty((len(values), len(self)), dtype)
        ends = np.searchsorted(self.shapes, range(len(Shape) + 1))
        for shape, part in zip(Shape, map(slice, ends, ends[1:]), strict=False):
            z = filled.take(self.sources[part], axis=1)
            if shape == Shape.RANK:
                for column, knots in zip(z.T, self._ranks, strict=True):
                    column[:] = np.interp(column, *knots)
            with np.errstate(over="ignore"):
                z -= self.origins[part]
                z *= self.factors[part]
            if shape == Shape.LEVEL:
                features[:, part] = z == 0
            elif shape == Shape.MISSING:
                features[:, part] = missing[:, self.sources[part]]
            elif shape == Shape.CYCLE:
                features[:, part] = np.sin(z)
            elif shape == Shape.RAMP:
                np.clip(z, 0, 1, out=features[:, part])
            else:
                np.clip(z, -_FARTHEST, _FARTHEST, out=z)
                features[:, part] = z / np.sqrt(1 + z * z / 16) if shape == Shape.CLIPPED else z
        return features


def _of_number(
    source: int, known: Floats, knots: Floats, is_date: bool
) -> list[tuple[Shape, int, float, float]]:
    scaling = Scaling.standardizing(known[:, None])
    if not scaling.factor[0]:
        return []
    standard = source, scaling.mean[0], scaling.factor[0]
    features = [(Shape.PLAIN, *standard), (Shape.CLIPPED, *standard)]
    if len(knots) > 2:
        features.append((Shape.RANK, source, 0, 3**0.5))
        gaps = np.maximum(np.diff(knots), 1e-300)
        features += [(Shape.RAMP, source, k, 1 / gap) for k, gap in zip(knots, gaps, strict=False)]
    for days in _DAYS if is_date else ():
        if np.ptp(known) > 1.5 * days and np.ptp(known % days) > 1e-6:
            features += [(Shape.CYCLE, source, at, 2 * np.pi / days) for at in (0, days / 4)]
    return features


@dataclass(frozen=True)
class Embedding:
    """e(x): each feature times its weight, then a few `directions` (features, r) among those."""

    basis: Basis
    weights: Floats
    directions: Floats

    @classmethod
    def fixed(cls, basis: Basis, values: Floats) -> Self:
        """The paper's prior, on the inputs that a fit with the fixed prior gets.

        Those are one-hot categories, and standardised numbers with the mean for a missing one.
        """
        basis = basis.only(np.isin(basis.shapes, [Shape.PLAIN, Shape.LEVEL]))
        filled, means = imputed(values)
        scaling, is_number = Scaling.standardizing(filled), basis.shapes == Shape.PLAIN
        basis = replace(
            basis,
            origins=np.where(is_number, scaling.mean[basis.sources], basis.origins),
            factors=np.where(is_number, scaling.factor[basis.sources], basis.factors),
            quantiles=np.where(np.isnan(basis.quantiles[:, :1]), np.nan, means[:, None]),
        )
        return cls(basis, np.ones(len(basis)), np.empty((len(basis), 0)))

    @cached_property
    def _in_use(self) -> Basis:
        return self.basis.only(self.weights > 0)

    def __call__(self, values: Floats, dtype: DTypeLike = np.float64) -> NDArray[Any]:
        used = self.weights > 0
        weighted = self._in_use(values, dtype)
        weighted *= self.weights[used].astype(dtype)
        return np.hstack([weighted, weighted @ self.directions[used].astype(dtype)])

    def spreads(self, values: Floats) -> Floats:
        """How far each column alone moves e(x) among these rows, as a standard deviation."""
        weighted = self.basis(values) * self.weights
        return np.sqrt(
            [
                weighted[:, own].var(axis=0).sum()
                + (weighted[:, own] @ self.directions[own]).var(axis=0).sum()
                for own in self.basis.sources == np.arange(values.shape[1])[:, None]
            ]
        )
