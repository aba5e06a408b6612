"""A short code of a row, from which every prior's embedding of it follows by one linear map.

The ramps, the rank and the plain value of a number are all linear between its knots. So two
numbers say all that they do: the shares of the two knots that the value lies between.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from contnet.arrays import Floats, Indices
from contnet.learned.embedding import Embedding
from contnet.learned.features import FARTHEST, Basis, Shape

_LINEAR = (Shape.PLAIN, Shape.RANK, Shape.RAMP)
_COMMON = 6
"""A value in so many rows saves more than its own slot costs."""
Entries: TypeAlias = tuple[Floats, NDArray[np.uint32], Indices]
"""A sparse matrix's values, their columns, and where among them each row starts."""


def entries_of(matrix: Floats, columns: Indices | None = None) -> Entries:
    """The matrix without its zeros. Its cells belong in `columns`, if those are given."""
    held = matrix != 0
    places = np.nonzero(held)[1] if columns is None else columns[held]
    return matrix[held], places.astype(np.uint32), np.r_[0, np.cumsum(held.sum(axis=1))]


def stacked(matrices: Sequence[Entries]) -> Entries:
    """The rows of all these matrices, of which there may be none."""
    values, columns, starts = zip(entries_of(np.empty((0, 0))), *matrices, strict=True)
    ends = np.cumsum(np.concatenate(list(map(np.diff, starts))))
    return np.concatenate(values), np.concatenate(columns), np.r_[0, ends]


@dataclass(frozen=True)
class Coder:
    """A code has a slot for each knot, each of the `others` features and each input's absence.

    Input `numbers[i]` has the knots `knots[starts[i] : starts[i + 1]]`. Most slots hold 0.
    """

    numbers: Indices
    knots: Floats
    starts: Indices
    others: Basis
    inner: Floats
    """(numbers, most): each one's knots but the first and the last, then infinities."""

    @classmethod
    def of(cls, bases: Sequence[Basis]) -> Self:
        """The coder that serves all these bases of one table."""
        found: dict[int, list[float]] = {}
        for basis in bases:
            for shape, source, origin, factor in basis.listed(_LINEAR):
                own = found.setdefault(source, [])
                if shape == Shape.PLAIN:
                    reach = FARTHEST / factor if factor else 0
                    own += [origin - reach, origin + reach]
            for source in set(basis.sources[np.isin(basis.shapes, _LINEAR)].tolist()):
                found[source] += basis.quantiles[source].tolist()
        distinct = {at: np.unique(found[at]) for at in sorted(found)}
        knots = {at: own for at, own in distinct.items() if len(own) > 1}
        sizes = [len(own) for own in knots.values()]
        inner = np.full((len(knots), max(sizes, default=2) - 2), np.inf)
        for row, between in zip(inner, knots.values(), strict=True):
            row[: len(between) - 2] = between[1:-1]
        shapes = [shape for shape in Shape if shape not in (*_LINEAR, Shape.MISSING)]
        others = bases[0].only(np.zeros(len(bases[0]), bool))
        others = others.with_features([own for basis in bases for own in basis.listed(shapes)])
        all_knots = np.concatenate([np.empty(0), *knots.values()])
        return cls(np.array(list(knots), np.intp), all_knots, np.cumsum([0, *sizes]), others, inner)

    def __len__(self) -> int:
        return len(self.knots) + len(self.others) + len(self.others.quantiles)

    def __call__(self, values: Floats) -> tuple[Indices, Floats]:
        """The slots (n, w) of each row's code that may not be 0, and what they hold."""
        numbers, absent = values[:, self.numbers], np.isnan(values)
        below = self.starts[:-1] + (numbers[:, :, None] >= self.inner).sum(axis=2, dtype=np.int16)
        low, high = self.knots[below], self.knots[below + 1]
        numbers, gaps = np.minimum(np.maximum(numbers, low), high), high - low
        # Each share is worked out by itself, as a tiny one of a far knot matters.
        held = [(high - numbers) / gaps, (numbers - low) / gaps, self.others(values)]
        if absent.any():
            held[2][absent[:, self.others.sources]] = 0
            held = [np.nan_to_num(held[0]), np.nan_to_num(held[1]), held[2], 1.0 * absent]
        shares, count = np.concatenate(held, axis=1), len(self.numbers)
        slots = np.empty(shares.shape, np.intp)
        slots[:] = np.arange(shares.shape[1]) + (len(self.knots) - 2 * count)
        slots[:, :count], slots[:, count : 2 * count] = below, below + 1
        return slots, shares

    def shortened(self, values: Floats) -> tuple[Entries, Entries]:
        """The codes with a further slot for each common value, and the code that each stands for.

        A number takes about three entries, but in most tables its values repeat.
        """
        (slots, shares), count = self(values), len(self.numbers)
        meanings, free = [], len(self)
        for at, number in enumerate(self.numbers):
            own = np.r_[at, count + at, 2 * count + np.flatnonzero(self.others.sources == number)]
            _, firsts, which, counts = np.unique(values[:, number], True, True, True)
            held = shares[firsts[:, None], own]
            is_common = (counts >= _COMMON) & (np.count_nonzero(held, axis=1) > 1)
            meanings.append(entries_of(held[is_common], slots[firsts[is_common, None], own]))
            rows = np.flatnonzero(is_common[which])
            shares[rows[:, None], own] = own == at
            slots[rows, at] = free + np.cumsum(is_common)[which[rows]] - 1
            free += is_common.sum()
        return entries_of(shares, slots), stacked(meanings)

    def matrix(self, codes: Entries) -> Any:
        """The codes as SciPy's sparse matrix (n, slots)."""
        from scipy.sparse import csr_array

        shares, slots, starts = codes
        listed = shares, slots.astype(np.int32), starts.astype(np.int32)
        return csr_array(listed, shape=(len(starts) - 1, len(self)))

    def map_to(self, embedding: Embedding) -> tuple[Floats, Floats]:
        """The matrix (slots, coordinates) and the origin with e(x) = code(x) @ matrix + origin."""
        basis, inputs = embedding.in_use, len(self.others.quantiles)
        is_linear, sizes = np.isin(basis.shapes, _LINEAR), np.diff(self.starts)
        owners, places = np.repeat(self.numbers, sizes), np.repeat(self.starts[:-1], sizes)
        places = np.arange(len(self.knots)) - places
        # Each feature reads one input, so a row of probes tries a knot of every number at once.
        probes = np.full((sizes.max(initial=0) + 1, inputs), np.nan)
        probes[places, owners] = self.knots
        features = np.nan_to_num(basis(probes))  # A topic is never absent, and has no stand-in.
        # Counted from a middling row, the points are short, and their products round little.
        origin = features[-1] * is_linear
        at_knots = (features[places] - origin) * (is_linear & (owners[:, None] == basis.sources))
        if_absent = (features[-1] - origin) * (np.arange(inputs)[:, None] == basis.sources)
        slots = {own: slot for slot, own in enumerate(self.others.listed(Shape))}
        others = np.zeros((len(self.others), len(basis)))
        for at, own in enumerate(basis.listed(Shape)):
            if own in slots:
                others[slots[own], at] = 1
        points = embedding.points_of(np.vstack([at_knots, others, if_absent, origin]))
        return points[:-1], points[-1]
