"""How the paper divides rows into training, validation and test parts (§3.3.2 and §3.3.3)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from contnet.arrays import Indices
from contnet.data.datasets import LETTERS_ROWS, USPS_ROWS, USPS_TRAINING_ROWS
from contnet.errors import InputError


class Split(NamedTuple):
    """The row numbers of one run."""

    train: Indices
    validation: Indices
    test: Indices


@dataclass(frozen=True)
class Partition:
    """Row numbers. Each of `folds`, which index `train`, is a run; with none, `validation` is."""

    train: Indices
    folds: Sequence[Indices]
    validation: Indices
    test: Indices
    first_run: int = 0


@dataclass(frozen=True)
class Folds:
    """The first `train_size` rows cut into folds, in order or shuffled; the other rows test."""

    train_size: int
    runs: int
    shuffle_seed: int | None = None

    def partition(self, rows: int) -> Partition:
        train = np.arange(self.train_size)
        folds = np.array_split(train, self.runs)
        if self.shuffle_seed is not None:
            train = np.random.default_rng(self.shuffle_seed).permutation(train)
        return Partition(train, folds, train[:0], np.arange(self.train_size, rows))


@dataclass(frozen=True)
class RandomSplit:
    """One run's permutation of the rows: the first train, the next validate, the last test."""

    run: int
    seed: int
    train_size: int
    validation_size: int
    test_size: int
    runs: int = 1

    def partition(self, rows: int) -> Partition:
        order = np.random.default_rng([self.run, self.seed]).permutation(rows)
        validation = order[self.train_size : self.train_size + self.validation_size]
        return Partition(
            order[: self.train_size], (), validation, order[-self.test_size :], self.run
        )


def usps_splits(runs: int = 10, *, shuffle_seed: int | None = None) -> list[Split]:
    """The runs of Table 1, for the rows of `load_usps()`: each validates on one training fold.

    The folds are in the file's order, unless there is a `shuffle_seed`.

    >>> [len(rows) for rows in usps_splits()[0]]
    [6561, 730, 2007]
    """
    if not 2 <= runs <= USPS_TRAINING_ROWS:
        raise InputError(f"runs must be from 2 to {USPS_TRAINING_ROWS}, not {runs}.")
    part = Folds(USPS_TRAINING_ROWS, runs, shuffle_seed).partition(USPS_ROWS)
    return [Split(np.delete(part.train, fold), part.train[fold], part.test) for fold in part.folds]


def letters_splits(
    runs: int = 10,
    *,
    seed: int = 0,
    train_size: int = 6000,
    validation_size: int = 4000,
    test_size: int = 10_000,
) -> list[Split]:
    """The runs of Table 2, for the rows of `load_letters()`: each shuffles them anew.

    >>> train, validation, test = letters_splits()[0]
    >>> len(train), len(validation), len(test)
    (6000, 4000, 10000)
    """
    sizes = train_size, validation_size, test_size
    if min(runs, *sizes) < 1 or sum(sizes) > LETTERS_ROWS:
        raise InputError(
            f"runs ({runs}) and the sizes {sizes} must be positive, and the sizes add up to "
            f"at most {LETTERS_ROWS}."
        )
    parts = (RandomSplit(run, seed, *sizes).partition(LETTERS_ROWS) for run in range(runs))
    return [Split(part.train, part.validation, part.test) for part in parts]
