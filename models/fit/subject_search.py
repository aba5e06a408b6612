"""Finding the columns that may name a subject: a patient, a shop or anything else with many rows.

One column may do so, or several together, as a person's age, height and sex do.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from contnet.arrays import Floats, Indices
from contnet.models.columns.column import Column
from contnet.models.columns.identifiers import is_identifiers_name
from contnet.models.columns.kinds.date import Date
from contnet.models.target.recall import row_hashes

_FEWEST_SUBJECTS, _FEWEST_NAMED_SUBJECTS = 10, 4
"""So many subjects must repeat, or the second number if their column is named as an identifier."""
_MOST_COLUMNS = 40
"""Of the columns whose values repeat, those with the most values are looked at."""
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
    def of(cls, values: Floats, features: Sequence[int]) -> Self:
        """The values of a single feature keep their order."""
        keys = values[:, features[0]] if len(features) == 1 else row_hashes(values[:, features])
        return cls(tuple(features), np.unique(keys, return_inverse=True)[1])

    @property
    def count(self) -> int:
        return int(self.subjects.max()) + 1

    @property
    def pairs(self) -> int:
        """How many ordered pairs of rows have the same subject."""
        sizes = np.bincount(self.subjects)
        return int(sizes @ (sizes - 1))

    def repeats(self, fewest: int) -> bool:
        """Whether so many subjects have several rows, which make up a quarter of the table."""
        sizes = np.bincount(self.subjects)
        return bool((sizes > 1).sum() >= fewest and 4 * sizes[sizes > 1].sum() > sizes.sum())


def namings(values: Floats, columns: Sequence[Column], used: Indices) -> Iterator[Naming]:
    """The ways in which the `used` features of these distinct rows repeat as subjects do."""
    singles = (Naming.of(values, [at]) for at in used.tolist())
    repeating = [each for each in singles if each.count > 1 and each.repeats(1)]
    repeating = sorted(repeating, key=lambda each: each.pairs)[:_MOST_COLUMNS]
    together = _together(values, repeating)
    if together and together.repeats(_FEWEST_SUBJECTS):
        yield together
    for each in repeating:
        column = columns[each.features[0]]
        fewest = _FEWEST_NAMED_SUBJECTS if is_identifiers_name(column.name) else _FEWEST_SUBJECTS
        if each.repeats(fewest) and not isinstance(column, Date):
            yield each


def _together(values: Floats, singles: list[Naming]) -> Naming | None:
    """The columns in which rows agree all at once, far more often than chance would have it."""
    kept = _shared_by_mates(singles) if len(singles) > 1 else []
    all_pairs = len(values) * (len(values) - 1)
    while len(features := [each.features[0] for each in kept]) > 1:
        whole, excesses = Naming.of(values, features), []
        for each in kept:
            rest = Naming.of(values, [at for at in features if at not in each.features])
            chance = each.pairs / all_pairs
            excesses.append((whole.pairs / max(rest.pairs, 1) - chance) / (1 - chance))
        if min(excesses) >= _LEAST_EXCESS:
            return whole
        del kept[int(np.argmin(excesses))]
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
