"""Predictions from several local fits to one table, by the quickest way for the size of the batch.

All three ways give the same sums, to rounding. The plain one embeds both rows of a pair. The
other two use the rows' short codes s, for which e(x)·e(y) = s(x)ᵀ G s(y) with one Gram matrix G
for each prior: a few queries by a sparse product, and many by compiled loops.

All is in float64, as the coefficients are large and cancel. Merely rounding the squared distances
to float32 moves a prediction by 1e-5 of the target's spread.
"""

import itertools
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from contnet.arrays import Floats, Indices
from contnet.learned.codes import Coder, Entries, entries_of, stacked
from contnet.learned.embedding import Mixture
from contnet.learned.local import LocalFit, Sums, plain_sums
from contnet.resources import Resources

Way: TypeAlias = Literal["plain", "sparse", "compiled"]

FEW_QUERIES = 16
BYTES_KEPT = 200e6
"""For the neighbourhoods that were used last."""
_WORTH_COMPILING = 5e9
"""The plain way's multiplications. With fewer, it is done long before Numba has loaded."""
_A_GAP, _AN_ENTRY, _AN_EMBEDDING = 100, 2, 500
"""In those multiplications: NumPy's passes over a gap, a code's entry, and making a coordinate."""
_WORTH_SCIPY = 20
"""NumPy has done so many sparse products by the time that SciPy's quicker ones have loaded."""
_MOST_SLOTS = 1500
_EQUAL = 4e-14
"""A squared distance below this share of a squared norm is rounding: the rows are equal."""


def _product(slots: Indices, shares: Floats, table: Floats) -> Floats:
    """Codes times a table (slots, k), summed in the same order as SciPy's sparse product."""
    total = np.zeros((len(slots), table.shape[1]))
    for at in np.flatnonzero(shares.any(axis=0)):
        total += shares[:, at, None] * table.take(slots[:, at], axis=0)
    return total


class _Priors:
    """A mixture's priors, with what it takes to measure their gaps between codes."""

    def __init__(self, mixture: Mixture) -> None:
        self.embeddings = mixture.embeddings
        self.coder = Coder.of([embedding.in_use for embedding in self.embeddings])
        self._products = itertools.count()

    @staticmethod
    def of(mixture: Mixture) -> "_Priors":
        return mixture.kept(_Priors, partial(_Priors, mixture))

    @cached_property
    def maps(self) -> list[tuple[Floats, Floats]]:
        return list(map(self.coder.map_to, self.embeddings))

    @cached_property
    def grams(self) -> Floats:
        """(slots, priors, slots)."""
        grams = np.empty((len(self.coder), len(self.maps), len(self.coder)))
        for at, (matrix, _) in enumerate(self.maps):
            np.matmul(matrix, matrix.T, out=grams[:, at])
        return grams

    @cached_property
    def _norm_terms(self) -> tuple[Floats, Floats, list[Floats]]:
        """The features' part of G on and beside its diagonal, and the maps to the directions."""
        pairs = zip(self.embeddings, self.maps, strict=True)
        split = [np.hsplit(matrix, [len(own.in_use)]) for own, (matrix, _) in pairs]
        diagonal = [np.einsum("ij,ij->i", own, own) for own, _ in split]
        beside = [np.einsum("ij,ij->i", own[:-1], own[1:]) for own, _ in split]
        return np.column_stack(diagonal), np.column_stack(beside), [own.copy() for _, own in split]

    def _squared_norms(self, slots: Indices, shares: Floats) -> Floats:
        """sᵀGs as (priors, rows). Only a number's two knots have a feature in common."""
        (diagonal, beside, directions), count = self._norm_terms, len(self.coder.numbers)
        both = 2 * shares[:, :count] * shares[:, count : 2 * count]
        norms = _product(slots, shares**2, diagonal) + _product(slots[:, :count], both, beside)
        along = _product(slots, shares, np.hstack(directions)) ** 2
        owners = np.repeat(np.eye(len(directions)), [own.shape[1] for own in directions], axis=0)
        return np.array((norms + along @ owners).T, order="C")

    @cached_property
    def _sparse_maps(self) -> list[tuple[NDArray[np.bool_], Entries, Entries]]:
        """The slots that each prior uses, its map from codes to points, and −2 times that back."""
        return [
            (np.asarray(matrix.any(axis=1)), entries_of(matrix.T), entries_of(-2 * matrix))
            for matrix, _ in self.maps
        ]

    def many_codes(self, values: Floats) -> Entries:
        from contnet.learned.compiled import coded

        coder, values = self.coder, np.ascontiguousarray(values, np.float64)
        arrays = coder.others.sources, coder.numbers, coder.knots, coder.starts
        return coded(values, coder.others(values), *arrays)

    def plain(self, rows: Floats, alpha: Floats) -> Sums:
        """`alpha` is (priors, rows, k), here and in the other ways."""
        if not alpha.strides[0]:  # One set of coefficients serves them all.
            return plain_sums(Mixture(self.embeddings), rows, alpha[0])
        pairs = zip(self.embeddings, alpha, strict=True)
        each = [plain_sums(Mixture((embedding,)), rows, own) for embedding, own in pairs]
        return lambda queries: np.sum([sums(queries) for sums in each], axis=0)

    def sparse(self, rows: Floats, alpha: Floats) -> Sums:
        codes, grams = self.coder(rows), self.grams
        norms = self._squared_norms(*codes)
        matrix = cache(lambda: self.coder.matrix(entries_of(codes[1], codes[0])))
        softness = np.array([[embedding.softness] for embedding in self.embeddings])
        weights = alpha.reshape(-1, alpha.shape[2]).T.copy()
        offset = softness[:, 0] @ alpha.sum(axis=1)

        def sums(queries: Floats) -> Floats:
            found = np.empty((len(queries), len(offset)))
            for out, slots, values in zip(found, *self.coder(queries), strict=True):
                slots, values = slots[values != 0], values[values != 0]
                # `einsum`, as `@` would wake BLAS's threads, which then spin on the other cores.
                products = np.einsum("i,ijk->jk", values, grams[slots])
                own, table = (products[:, slots] @ values)[:, None], (-2 * products.T).copy()
                is_early = next(self._products) < _WORTH_SCIPY
                squares = norms + own
                squares += (_product(*codes, table) if is_early else matrix() @ table).T
                squares[squares <= _EQUAL * own] = 0
                squares += softness**2
                out[:] = np.einsum("ki,i", weights, np.sqrt(squares, out=squares).ravel()) - offset
            return found

        return sums

    def compiled(self, rows: Floats, alpha: Floats, *, shorten: bool) -> Sums:
        from contnet.learned.compiled import in_use, squared_norms, weighted_gaps

        codes, each = self.many_codes(rows), []
        short, common = self.coder.shortened(rows) if shorten else (codes, stacked([]))
        for embedding, (used, forth, back), own in zip(
            self.embeddings, self._sparse_maps, alpha, strict=True
        ):
            meant, norms = in_use(common, used), squared_norms(codes, forth, len(used))
            listed = in_use(short, np.concatenate([used, np.diff(meant[2]) > 0]))
            rest = norms, forth, back, float(embedding.softness), _EQUAL
            each.append((listed, meant, np.array(own.T, order="C"), *rest))

        def sums(queries: Floats) -> Floats:
            asked = self.many_codes(queries)
            found = [weighted_gaps(asked, *rest) for rest in each]
            return sum(found[1:], found[0])

        return sums


class _Recent:
    """The neighbourhoods' sums that were used last, up to so many bytes."""

    def __init__(self, room: float) -> None:
        self._room, self._lock = room, threading.Lock()
        self._kept: dict[tuple[Way, int], tuple[Sums, float]] = {}

    def get(self, key: tuple[Way, int], make: Callable[[], Sums], size: float) -> Sums:
        with self._lock:
            if key in self._kept:
                self._kept[key] = self._kept.pop(key)
                return self._kept[key][0]
        sums = make()
        with self._lock:
            if key not in self._kept:
                self._kept[key] = sums, size
                self._room -= size
            while self._room < 0 and self._kept:
                self._room += self._kept.pop(next(iter(self._kept)))[1]
        return sums


class _Group:
    """Fits that have the same neighbourhoods. `alpha` is (priors, `fit.members`, k)."""

    def __init__(self, fit: LocalFit, alpha: Floats, rows: Floats, bytes_kept: float) -> None:
        self._fit, self._alpha, self._rows = fit, alpha, rows
        self._priors, self._size = _Priors.of(fit.mixture), int(np.diff(fit.starts).max())
        shares = self._priors.coder(rows[:: len(rows) // 16 + 1])[1]
        count, entries = len(alpha), np.count_nonzero(shares) / len(shares)
        self._width = sum(width for width, _ in fit.mixture.layout.priors)
        self.has_codes = len(self._priors.coder) <= _MOST_SLOTS
        self.has_short_codes = self.has_codes and _AN_ENTRY * entries < self._width / count + _A_GAP
        each = 8 * count * (2 + alpha.shape[2])
        self._bytes_a_row: dict[Way, float] = {
            "plain": each + 16 * self._width,
            "sparse": each + 12 * entries + 16 * shares.shape[1],
            "compiled": each + 12 * entries * count,
        }
        if len(fit.atlas) == 1:  # Every query needs it.
            bytes_kept = max(bytes_kept, self._size * max(self._bytes_a_row.values()) + 1)
        self._recent = _Recent(bytes_kept)

    def plain_cost(self, count: int) -> float:
        """The multiplications for so many queries. Each meets about two neighbourhoods."""
        meetings = count * min(len(self._fit.atlas), 2)
        embedded = _AN_EMBEDDING * self._width * min(meetings, len(self._fit.atlas))
        return self._size * (meetings * (self._width + _A_GAP * len(self._alpha)) + embedded)

    @cached_property
    def _onto_axes(self) -> tuple[Floats, Floats]:
        (matrices, origins), axes = zip(*self._priors.maps, strict=True), self._fit.atlas.axes
        return np.hstack(matrices) @ axes, np.hstack(origins) @ axes

    def _place(self, way: Way, values: Floats) -> Floats:
        """The rows' points on the atlas's axes."""
        if way == "plain":
            return self._fit.atlas.placing(self._fit.mixture)(values)
        (matrix, origin), coder = self._onto_axes, self._priors.coder
        if way == "compiled":
            return np.asarray(coder.matrix(self._priors.many_codes(values)) @ matrix + origin)
        slots, shares = coder(values)
        return np.asarray((shares[:, None] @ matrix[slots])[:, 0] + origin)

    def _sums_near(self, way: Way, centre: int) -> Sums:
        def make() -> Sums:
            own = slice(*self._fit.starts[centre : centre + 2])
            given = self._rows[self._fit.members[own]], self._alpha[:, own]
            if way == "compiled":  # One of many neighbourhoods has too few queries to repay it.
                return self._priors.compiled(*given, shorten=len(self._fit.atlas) == 1)
            return (self._priors.plain if way == "plain" else self._priors.sparse)(*given)

        return self._recent.get((way, centre), make, self._size * self._bytes_a_row[way])

    def __call__(self, queries: Floats, resources: Resources, way: Way) -> Floats:
        place, sums_near = partial(self._place, way), partial(self._sums_near, way)
        return self._fit.blend(queries, place, sums_near, resources)


def _merged(parts: Sequence[LocalFit]) -> tuple[LocalFit, Floats]:
    """Fits of one neighbourhood each, as one, so that a query is coded once for them all."""
    members: Indices = np.unique(np.concatenate([part.members for part in parts]))
    priors = [(embedding, part) for part in parts for embedding in part.mixture.embeddings]
    alpha = np.zeros((len(priors), len(members), parts[0].bias.shape[1]))
    for own, (_, part) in zip(alpha, priors, strict=True):
        np.add.at(own, np.searchsorted(members, part.members), part.coefficients)
    embeddings = tuple(embedding for embedding, _ in priors)
    mixture = parts[0].mixture.kept(tuple(map(id, embeddings)), partial(Mixture, embeddings))
    bias = np.vstack([part.bias for part in parts], dtype=np.float64).sum(axis=0, keepdims=True)
    starts = np.array([0, len(members)])
    return replace(parts[0], mixture=mixture, starts=starts, members=members, bias=bias), alpha


def _alone(part: LocalFit) -> tuple[LocalFit, Floats]:
    alpha = np.asarray(part.coefficients, np.float64)
    return part, np.broadcast_to(alpha, (len(part.mixture.embeddings), *alpha.shape))


class Predictor:
    """The sum of the `parts`, which were fitted to `rows`.

    It keeps what it works out of the neighbourhoods that it used last, in about `bytes_kept`.
    What follows from a `Mixture` alone is worked out once, for all the predictors that have it.
    """

    def __init__(
        self, parts: Sequence[LocalFit], rows: Floats, bytes_kept: float = BYTES_KEPT
    ) -> None:
        whole = [part for part in parts if len(part.atlas) == 1]
        fits = [_merged(whole)] if len(whole) > 1 else list(map(_alone, whole))
        fits += [_alone(part) for part in parts if len(part.atlas) > 1]
        self._groups = [_Group(*own, rows, bytes_kept / len(fits)) for own in fits]

    def way_for(self, count: int) -> Way:
        if count <= FEW_QUERIES and all(group.has_codes for group in self._groups):
            return "sparse"
        is_large = sum(group.plain_cost(count) for group in self._groups) >= _WORTH_COMPILING
        is_short = all(group.has_short_codes for group in self._groups)
        return "compiled" if is_large and is_short else "plain"

    def __call__(self, queries: Floats, resources: Resources, way: Way | None = None) -> Floats:
        """f (q, k) at `queries`, which are a table's values."""
        way = way or self.way_for(len(queries))
        if len(queries) <= FEW_QUERIES and resources.threads > 1:
            resources = replace(resources, threads=1)
        each = [group(queries, resources, way) for group in self._groups]
        return sum(each[1:], each[0])
