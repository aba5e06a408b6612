"""Finding the columns that may name a subject: a patient, a shop or anything else with many rows.

One column may do so, or several together, as a person's age, height and sex do.
"""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from contnet.arrays import Floats, Indices
from contnet.models.columns.column import Column
from contnet.models.columns.identifiers import is_identifiers_name, is_times_name
from contnet.models.columns.kinds.date import Date
from contnet.models.target.recall import row_hashes

_FEWEST_SUBJECTS = 10
_FEWEST_SURE_SUBJECTS = 4
"""So few will do if their column is named as an identifier, or its numbers are far apart."""
_CODES_APART = 20
_MOST_COLUMNS = 40
"""Of the columns whose values repeat, those with the most values are looked at."""
_MOST_LIKENESS = 0.4
"""A number whose neighbouring values' targets are more correlated than this is a measurement."""
_MATED_ROWS = 100
_LEAST_AGREEMENT = 0.8
"""A column may be part of a subject's name if this share of the mates agree in it."""
_LEAST_EXCESS = 0.2
"""It stays a part if rows that agree in the rest agree in it too, by this much beyond chance."""


@dataclass(frozen=True)
class Naming:
    """The `features` that name a subject, the finest first, and each row's subject from 0 up."""

    features: tuple[int, ...]
    subjects: Indices

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        keys = row_hashes(np.column_stack([part.subjects for part in parts]).astype(np.float64))
        return cls(tuple(at for part in parts for at in part.features), _ranks(keys))

    @property
    def count(self) -> int:
        return int(self.subjects.max()) + 1

    @property
    def pairs(self) -> int:
        """How many ordered pairs of rows have the same subject."""
        sizes = np.bincount(self.subjects)
        return int(sizes @ (sizes - 1))

    @property
    def singles(self) -> NDArray[np.bool_]:
        """Which rows are their subject's only one."""
        return np.asarray(np.bincount(self.subjects)[self.subjects] == 1)

    def repeats(self, fewest: int) -> bool:
        """Whether so many subjects have several rows, which make up a quarter of the table."""
        sizes = np.bincount(self.subjects)
        return bool((sizes > 1).sum() >= fewest and 4 * sizes[sizes > 1].sum() > sizes.sum())


def namings(
    values: NDArray[Any], rows: Indices, columns: Sequence[Column], used: Indices, targets: Floats
) -> list[Naming]:
    """The ways in which the `used` features repeat as subjects do, among these distinct `rows`.

    The finest comes first, since it is the likeliest subject: a patient lies within a ward.
    """
    singles = (Naming((at,), _ranks(values[rows, at])) for at in used.tolist())
    varied = (each for each in singles if each.count > 1 and each.repeats(1))
    repeating = heapq.nsmallest(_MOST_COLUMNS, varied, key=lambda each: each.pairs)
    together = _together(repeating)
    found = [each for each in repeating if _may_be_subjects(each, columns, values, rows, targets)]
    if together and together.repeats(_FEWEST_SURE_SUBJECTS):
        finest = next(each for each in repeating if each.features[0] == together.features[0])
        # A few yes-or-no columns that exclude each other are one category.
        found = [together, *found] if finest.count >= _FEWEST_SURE_SUBJECTS else found
    return sorted(found, key=lambda each: -each.count)


def _may_be_subjects(
    naming: Naming, columns: Sequence[Column], values: NDArray[Any], rows: Indices, targets: Floats
) -> bool:
    """Whether one column has enough values that repeat, and is no time and no measurement."""
    column = columns[at := naming.features[0]]
    if is_identifiers_name(column.name):
        return naming.repeats(_FEWEST_SURE_SUBJECTS)
    if isinstance(column, Date) or is_times_name(column.name):
        return False
    if not column.is_ordered:
        return naming.repeats(_FEWEST_SUBJECTS)
    cells = values[rows, at][~np.isnan(values[rows, at])]
    are_codes = not (cells % 1).any() and np.ptp(cells) > _CODES_APART * naming.count
    fewest = _FEWEST_SURE_SUBJECTS if are_codes else _FEWEST_SUBJECTS
    return naming.repeats(fewest) and not _is_smooth(naming, targets[rows])


def _is_smooth(naming: Naming, targets: Floats) -> bool:
    """Whether neighbouring values of a number have like targets, as those of a measurement do."""
    subjects, scale = naming.subjects, np.abs(targets).max() or 1
    centred = targets / scale - np.mean(targets / scale, axis=0)
    sums = np.array([np.bincount(subjects, output) for output in centred.T])
    means = sums / np.sqrt(np.bincount(subjects))
    return bool((means[:, 1:] * means[:, :-1]).sum() >= _MOST_LIKENESS * (means**2).sum())


def _ranks(keys: NDArray[Any]) -> Indices:
    return np.unique(keys, return_inverse=True)[1]


def _together(singles: list[Naming]) -> Naming | None:
    """The columns in which rows agree all at once, far more often than chance would have it."""
    kept = _shared_by_mates(singles) if len(singles) > 1 else []
    while len(kept) > 1:
        whole, excesses = Naming.joined(kept), []
        for each in kept[1:]:  # The finest is what the others must go with.
            rest = Naming.joined([other for other in kept if other is not each])
            chance = each.pairs / len(each.subjects) ** 2
            excesses.append((whole.pairs / max(rest.pairs, 1) - chance) / (1 - chance))
        if min(excesses) >= _LEAST_EXCESS:
            return whole
        del kept[1 + int(np.argmin(excesses))]
    return None


def _shared_by_mates(singles: list[Naming]) -> list[Naming]:
    """The columns in which rows agree with their mates, the rows that match them most remarkably.

    Only the better half of the matches count, since some subjects have a single row.
    """
    count = len(singles[0].subjects)
    rows = np.random.default_rng(0).permutation(count)[:_MATED_ROWS]
    scores = np.zeros((len(rows), count), np.float32)
    for each in singles:
        own = each.subjects[rows, None]
        rarity = np.log(count / np.bincount(each.subjects)[own], dtype=np.float32)
        scores += rarity * (own == each.subjects)
    scores[np.arange(len(rows)), rows] = -1
    better = np.argsort(scores.max(axis=1))[len(rows) // 2 :]
    rows, mates = rows[better], scores.argmax(axis=1)[better]
    return [
        each
        for each in singles
        if np.mean(each.subjects[rows] == each.subjects[mates]) >= _LEAST_AGREEMENT
    ]
