"""The local fits of a very large table, kept region by region and read only when they are needed.

docs/files.md describes a region's arrays.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple, Self

import numpy as np

from contnet.arrays import Floats, Indices, no_progress
from contnet.learned.local import Atlas, LocalFit
from contnet.learned.partition import Partition
from contnet.learned.predictor import Predictor
from contnet.models.fits.packing import packed, unpacked
from contnet.models.fits.protocol import Arrays
from contnet.resources import Resources
from contnet.solvers.problem import row_key

_BYTES_KEPT = 400e6
"""For the regions that were used last."""
_BYTES_OF_NEIGHBOURHOODS = 4e6


@dataclass(frozen=True)
class Region:
    """The training `rows` (n, inputs) of one region, in the order of their `lines`, and their fit.

    `held_out` (n, outputs) is what the whole model's sum is for a row without that row's target.
    """

    rows: Floats
    targets: Floats
    weights: Floats
    lines: Indices
    held_out: Floats
    fit: LocalFit

    def arrays(self) -> Arrays:
        """By their names in a model file, in types that take little room."""
        fit = self.fit
        planes, packing = packed(np.column_stack([self.rows, self.targets, self.weights]))
        return {
            "packed_rows": planes,
            "packing": packing,
            "lines": self.lines.astype(np.min_scalar_type(self.lines.max())),
            "held_out": self.held_out.astype(np.float32),
            "axes": fit.atlas.axes,
            "centres": fit.atlas.centres,
            "starts": fit.starts,
            "members": fit.members.astype(np.min_scalar_type(len(self.rows))),
            "coefficients": fit.coefficients.astype(np.float32),
            "bias": fit.bias.astype(np.float64),
        }

    @classmethod
    def restored(cls, arrays: Arrays, coarse: LocalFit) -> Self:
        """The region whose `arrays` these are, with the prior of the `coarse` fit."""
        table, starts = unpacked(arrays["packed_rows"], arrays["packing"]), arrays["starts"]
        alpha, sizes = arrays["coefficients"].astype(np.float64), np.diff(starts)
        # Whatever rounding has left of their sum would be multiplied by a far query's gaps.
        alpha -= np.repeat(np.add.reduceat(alpha, starts[:-1]) / sizes[:, None], sizes, axis=0)
        atlas = Atlas(arrays["axes"], arrays["centres"])
        solved = starts, arrays["members"], alpha, arrays["bias"]
        fit = LocalFit(coarse.mixture, atlas, coarse.lam, *solved)
        lines, held_out = arrays["lines"].astype(np.intp), arrays["held_out"].astype(np.float64)
        return cls(table[:, :-2], table[:, -2], table[:, -1], lines, held_out, fit)


class OnDemand(Sequence[Arrays]):
    """Each region's arrays, from wherever `read` finds them. A pickle or a copy holds them all."""

    def __init__(self, read: Callable[[int], Arrays], count: int) -> None:
        self._read, self._count = read, count

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> Any:
        return self._read(range(self._count)[index])

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, (list(self),)


class _Opened(NamedTuple):
    predictor: Predictor
    recalled: dict[bytes, Floats]


@dataclass(frozen=True)
class Regions:
    """What the regions of the `partition` add to the `coarse` fit: `gain` times their own fits.

    `extremes` (3, inputs) are the least and the largest of all the rows, and NaN in the last row
    for an input that was ever missing.
    """

    partition: Partition
    coarse: LocalFit
    arrays: Sequence[Arrays]
    neighbourhoods: int
    extremes: Floats
    gain: float = 1.0
    recalls: bool = False
    """Whether any region may have `recalled_rows`."""

    def __len__(self) -> int:
        return len(self.partition)

    def __getitem__(self, index: int) -> Region:
        return Region.restored(self.arrays[index], self.coarse)

    def __iter__(self) -> Iterator[Region]:
        return map(self.__getitem__, range(len(self)))

    def __getstate__(self) -> dict[str, Any]:
        """The fields, without what is kept to answer quickly."""
        return {name: own for name, own in vars(self).items() if not name.startswith("_")}

    @cached_property
    def _opened(self) -> Callable[[int], _Opened]:
        members = 720 * self.neighbourhoods / len(self)
        size = members * (3 * self.extremes.shape[1] + 8 * self.coarse.bias.shape[1] + 4)
        kept = max(int(_BYTES_KEPT / (size + _BYTES_OF_NEIGHBOURHOODS)), 1)
        return lru_cache(kept)(partial(_open, self.arrays, self.coarse))

    def with_rows_in(self, queries: Floats) -> list[tuple[int, Indices]]:
        """Each region that holds some of the queries, and which those are."""
        regions = self.partition(queries)
        order = np.argsort(regions, kind="stable")
        found, starts = np.unique(regions[order], return_index=True)
        return list(zip(found.tolist(), np.split(order, starts[1:]), strict=False))

    def __call__(self, queries: Floats, resources: Resources) -> Floats:
        """What they add (q, k) at `queries`."""
        scores, done = np.empty((len(queries), self.coarse.bias.shape[1])), 0
        jobs, inner = self.with_rows_in(queries), replace(resources, progress=no_progress)
        inner = replace(inner, threads=1) if len(jobs) > 1 else inner

        def score(job: tuple[int, Indices]) -> int:
            predictor, rows = self._opened(job[0]).predictor, job[1]
            scores[rows] = predictor(queries[rows], inner, predictor.way_for(len(queries)))
            return len(rows)

        def count(rows: int) -> None:
            nonlocal done
            resources.progress("Predicting", done := done + rows, len(queries))

        resources.stream(score, jobs, count)
        return self.gain * scores

    def recall(self, queries: Floats, scores: Floats) -> None:
        """Replace the `scores` (q, k) of those queries that their regions recall."""
        for index, rows in reversed(self.with_rows_in(queries) if self.recalls else []):
            recalled = self._opened(index).recalled  # The last regions are still open.
            for at in rows if recalled else ():
                scores[at] = recalled.get(row_key(queries[at]), scores[at])


def _open(arrays: Sequence[Arrays], coarse: LocalFit, index: int) -> _Opened:
    region = Region.restored(own := arrays[index], coarse)
    keys = map(row_key, region.rows[own.get("recalled_rows", [])])
    recalled = dict(zip(keys, own.get("recalled_scores", ()), strict=True))
    return _Opened(Predictor([region.fit], region.rows, _BYTES_OF_NEIGHBOURHOODS), recalled)
