"""Predictions from several local fits to one table, by the quickest way for the size of the batch.

All three ways give the same sums, to rounding. The plain one embeds both rows of a pair. The
other two use the rows' short codes s, for which e(x)·e(y) = s(x)ᵀ G s(y) with one Gram matrix G
for each prior: a few queries by a sparse product, and many by compiled loops.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import Literal, TypeAlias

import numpy as np

from contnet.arrays import Floats, Indices
from contnet.learned.codes import Coder
from contnet.learned.embedding import Embedding, Mixture
from contnet.learned.local import LocalFit, Sums, plain_sums
from contnet.resources import Resources

Way: TypeAlias = Literal["plain", "sparse", "compiled"]

FEW_QUERIES = 16
_PAIRS_WORTH_COMPILING = 2e7
"""With fewer, the plain way is done before Numba has loaded."""
_MOST_SLOTS = 1500
_EQUAL = 4e-14
"""A squared distance below this share of a squared norm is rounding: the rows are equal."""
_BYTES_KEPT = 200e6
"""For the neighbourhoods that were used last."""


@dataclass(frozen=True)
class _Priors:
    """Some priors, with what it takes to measure their gaps between codes."""

    coder: Coder
    embeddings: tuple[Embedding, ...]

    @cached_property
    def maps(self) -> list[tuple[Floats, Floats]]:
        return list(map(self.coder.map_to, self.embeddings))

    @cached_property
    def grams(self) -> Floats:
        """(slots, slots, priors)."""
        return np.dstack([matrix @ matrix.T for matrix, _ in self.maps])

    @cached_property
    def bands(self) -> list[Floats]:
        from contnet.learned.compiled import in_bands

        return [in_bands(matrix @ matrix.T) for matrix, _ in self.maps]

    def plain(self, rows: Floats, alpha: Floats) -> Sums:
        """`alpha` is (priors, rows, k), here and in the other ways."""
        if not alpha.strides[0]:  # One set of coefficients serves them all.
            return plain_sums(Mixture(self.embeddings), rows, alpha[0])
        pairs = zip(self.embeddings, alpha, strict=True)
        each = [plain_sums(Mixture((embedding,)), rows, own) for embedding, own in pairs]
        return lambda queries: np.sum([sums(queries) for sums in each], axis=0)

    def sparse(self, rows: Floats, alpha: Floats) -> Sums:
        codes, grams = self.coder.matrix(rows), self.grams
        pairs = zip(self.embeddings, self.maps, strict=True)
        points = (embedding(rows) - origin for embedding, (_, origin) in pairs)
        norms = np.array([np.einsum("ij,ij->i", own, own) for own in points])
        softness = np.array([[embedding.softness] for embedding in self.embeddings])
        weights, by_slot = alpha.reshape(-1, alpha.shape[2]), grams.reshape(len(grams), -1)
        offset = softness[:, 0] @ alpha.sum(axis=1)

        def sums(queries: Floats) -> Floats:
            found = np.empty((len(queries), len(offset)))
            for out, slots, values in zip(found, *self.coder(queries), strict=True):
                slots, values = slots[values != 0], values[values != 0]
                products = (values @ by_slot[slots]).reshape(len(grams), -1)
                own = (values @ products[slots])[:, None]
                squares = norms + own
                squares += (codes @ (-2 * products)).T
                squares[squares <= _EQUAL * own] = 0
                squares += softness**2
                out[:] = np.sqrt(squares, out=squares).ravel() @ weights - offset
            return found

        return sums

    def compiled(self, rows: Floats, alpha: Floats) -> Sums:
        from contnet.learned.compiled import entries, squared_norms, weighted_gaps

        codes, each = self.coder(rows), []
        for embedding, (matrix, _), bands, own in zip(
            self.embeddings, self.maps, self.bands, alpha, strict=True
        ):
            listed = entries(*codes, used := np.asarray(matrix.any(axis=1)))
            rest = squared_norms(listed, bands), bands, float(embedding.softness), _EQUAL
            each.append((used, (listed, np.array(own.T, order="C"), *rest)))

        def sums(queries: Floats) -> Floats:
            asked = self.coder(queries)
            found = [weighted_gaps(entries(*asked, used), *rest) for used, rest in each]
            return sum(found[1:], found[0])

        return sums


@dataclass(frozen=True)
class _Group:
    """Fits that have the same neighbourhoods. `alpha` is (priors, `fit.members`, k)."""

    fit: LocalFit
    alpha: Floats
    priors: _Priors

    @cached_property
    def _onto_axes(self) -> tuple[Floats, Floats]:
        matrices, origins = zip(*self.priors.maps, strict=True)
        return np.hstack(matrices) @ self.fit.atlas.axes, np.hstack(origins) @ self.fit.atlas.axes

    def place(self, way: Way, values: Floats) -> Floats:
        """The rows' points on the atlas's axes."""
        if way == "plain":
            return self.fit.atlas.placing(self.fit.mixture)(values)
        (matrix, origin), coder = self._onto_axes, self.priors.coder
        if way == "compiled":
            return np.asarray(coder.matrix(values) @ matrix + origin)
        slots, shares = coder(values)
        return np.asarray((shares[:, None] @ matrix[slots])[:, 0] + origin)


def _merged(parts: Sequence[LocalFit], coder: Coder) -> _Group:
    """Fits of one neighbourhood each, as one, so that a query is coded once for them all."""
    members: Indices = np.unique(np.concatenate([part.members for part in parts]))
    priors = [(embedding, part) for part in parts for embedding in part.mixture.embeddings]
    alpha = np.zeros((len(priors), len(members), parts[0].bias.shape[1]))
    for own, (_, part) in zip(alpha, priors, strict=True):
        np.add.at(own, np.searchsorted(members, part.members), part.coefficients)
    mixture = Mixture(tuple(embedding for embedding, _ in priors))
    bias = np.vstack([part.bias for part in parts], dtype=np.float64).sum(axis=0, keepdims=True)
    starts = np.array([0, len(members)])
    fit = replace(parts[0], mixture=mixture, starts=starts, members=members, bias=bias)
    return _Group(fit, alpha, _Priors(coder, mixture.embeddings))


def _sums_near(groups: Sequence[_Group], rows: Floats, way: Way, at: int, centre: int) -> Sums:
    group = groups[at]
    own = slice(*group.fit.starts[centre : centre + 2])
    make: Callable[[Floats, Floats], Sums] = getattr(group.priors, way)
    return make(rows[group.fit.members[own]], group.alpha[:, own])


class Predictor:
    """The sum of the `parts`, which were fitted to `rows`. It keeps what it works out of them."""

    def __init__(self, parts: Sequence[LocalFit], rows: Floats) -> None:
        embeddings = [embedding for part in parts for embedding in part.mixture.embeddings]
        coder = Coder.of([embedding.in_use for embedding in embeddings])
        whole = [part for part in parts if len(part.atlas) == 1]
        self._groups = [_merged(whole, coder)] if whole else []
        for part in parts:
            if len(part.atlas) > 1:
                own = part.mixture.embeddings
                alpha = np.asarray(part.coefficients, np.float64)
                alpha = np.broadcast_to(alpha, (len(own), *alpha.shape))
                self._groups.append(_Group(part, alpha, _Priors(coder, own)))
        sizes = [int(np.diff(group.fit.starts).max()) for group in self._groups]
        counts = [len(group.alpha) for group in self._groups]
        self._pairs = np.dot(sizes, counts) * (1 if whole else 2)
        widths = [embedding.width for embedding in embeddings]
        entries = np.count_nonzero(coder(rows[:: len(rows) // 16 + 1])[1], axis=1).mean()
        self._has_codes = len(coder) <= _MOST_SLOTS
        # An entry costs as much as two coordinates, and NumPy's passes over the gaps as 100.
        self._has_short_codes = self._has_codes and 2 * entries < np.mean(widths) + 100
        # The plain way takes the most room: two copies of each point.
        room = 16 * max(sizes) * max(counts) * max(*widths, entries, 1)
        kept = max(int(_BYTES_KEPT // room), len(self._groups))
        self._sums_near = lru_cache(kept)(partial(_sums_near, self._groups, rows))

    def way_for(self, count: int) -> Way:
        if count <= FEW_QUERIES and self._has_codes:
            return "sparse"
        is_large = count * self._pairs >= _PAIRS_WORTH_COMPILING
        return "compiled" if is_large and self._has_short_codes else "plain"

    def __call__(self, queries: Floats, resources: Resources, way: Way | None = None) -> Floats:
        """f (q, k) at `queries`, which are a table's values."""
        way = way or self.way_for(len(queries))
        if len(queries) <= FEW_QUERIES and resources.threads > 1:
            resources = replace(resources, threads=1)
        each = [
            group.fit.blend(
                queries, partial(group.place, way), partial(self._sums_near, way, at), resources
            )
            for at, group in enumerate(self._groups)
        ]
        return sum(each[1:], each[0])
