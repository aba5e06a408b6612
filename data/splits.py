"""How the paper divides rows into training, validation and test parts (§3.3.2 and §3.3.3)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from contnet.arrays import Indices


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
