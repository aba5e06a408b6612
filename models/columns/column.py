"""What every kind of column can do. The kinds themselves are the files in `kinds/`."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Literal, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from contnet.arrays import Floats, Indices
from contnet.data.block import Block
from contnet.data.cells.columns import guessed_type
from contnet.data.cells.dates import DateOrder
from contnet.data.cells.odd_cells import position_of_cells
from contnet.data.cells.values import Cells, text_counts
from contnet.data.table import Declared, Table
from contnet.learning.features import SHARED
from contnet.messages import Message

Texts: TypeAlias = Mapping[float, str]
"""The text that each key stands for, in the columns whose values are keys of texts."""
Verdict: TypeAlias = Literal["surely", "perhaps", "no"]


@dataclass(frozen=True)
class Candidate:
    """The cells of a training table's column, whose kind is yet to be found."""

    table: Table
    cells: pd.Series
    is_given: bool = False
    """This is true if the user or the file named the kind, so that nothing is to be guessed."""
    for_fixed_prior: bool = False

    @property
    def position(self) -> int:
        return position_of_cells(self.cells)

    @property
    def name(self) -> str:
        return self.table.names[self.position]

    @cached_property
    def guess(self) -> Declared:
        """The type that `read_table` would give the cells: numbers, dates or categories."""
        return guessed_type(self.table, self.cells)

    @cached_property
    def counts(self) -> dict[str, int]:
        """How often each text occurs among the cells, but for the empty one."""
        return text_counts(self.cells)


@dataclass(frozen=True)
class Lessons:
    """The `targets` (n, k) of the training rows, and which of them an encoder may learn from.

    Each prior may have `seen` (priors, n) only some rows. The rows of one of the `units` (n,), such
    as a subject or a period, are held out together.
    """

    targets: Floats
    seen: NDArray[np.bool_]
    units: Indices | None = None


class Encoder(ABC):
    """An encoder turns each value of its column into several inputs of a learned prior."""

    @classmethod
    @abstractmethod
    def learn(cls, values: Floats, texts: Texts, lessons: Lessons, seed: int) -> Self:
        """Learn from the column's `values` (n,), and perhaps from those rows' targets."""

    @property
    @abstractmethod
    def kinds(self) -> list[str]:
        """How the learned prior is to take each of the inputs. See `Column.input_kind`."""

    @property
    def views(self) -> list[int]:
        """For each input that was learnt from targets, its prior. The others are `SHARED`."""
        return [SHARED] * len(self.kinds)

    @property
    def main_input(self) -> int:
        """The index of the input by which new rows are compared with the training rows."""
        return 0

    @abstractmethod
    def __call__(self, values: Floats, texts: Texts) -> Floats:
        """The inputs (n, len(kinds)) for the column's `values` (n,)."""


@dataclass(frozen=True)
class Column(ABC):
    """A column of the training file, which reads its cells as one number each: its values.

    A kind must recognise, infer and read. The rest has defaults that suit a measurement.
    """

    name: str
    position: int
    """Its place in the training file, counted from 0."""
    span: tuple[float, float] | None = field(default=None, kw_only=True)
    """The least and the largest value in training, if the values are ordered and vary."""
    means: tuple[float, ...] = field(default=(), kw_only=True)
    """A target's mean in training, or each class's share, if it is known."""

    kind: ClassVar[str]
    """The word by which `inspect` names the kind."""
    heading: ClassVar[str]
    """The words under which `fit` lists the columns of this kind."""
    turn: ClassVar[int] = 0
    """The kinds are asked in the order of this number whether they recognise a column."""
    is_ordered: ClassVar[bool] = True
    """This is true if the values are measurements, and false if they are codes or keys."""
    input_kind: ClassVar[str] = "number"
    """A learned prior takes the values as a "number", a "date" or a "category"."""
    likely_topics: ClassVar[int] = 0
    """An estimate of memory counts on so many further inputs from the encoder."""
    shift_words: ClassVar[tuple[str, str]] = ("lower", "higher")
    """A warning says with these that new values are below or above those of training."""

    @classmethod
    @abstractmethod
    def recognises(cls, candidate: Candidate) -> bool:
        """Whether the cells are of this kind. Plain numbers are taken without asking."""

    @classmethod
    @abstractmethod
    def infer(cls, candidate: Candidate) -> Self:
        """The column, with whatever it must remember to read new cells as it reads these."""

    @abstractmethod
    def read(
        self, table: Table, cells: pd.Series, remedy: str | Message = "", *, lenient: bool = False
    ) -> Floats:
        """The value of each of the table's `cells`, or NaN where one is missing.

        A cell that cannot be read is an error, whose advice ends in the `remedy`. If the reading
        is `lenient`, as that of a feature is, such a cell may get a warning instead.
        """

    def read_feature(
        self, table: Table, block: Block, position: int, remedy: str | Message
    ) -> Floats:
        """The lenient reading of a block's column. A kind that names no rows can take its array."""
        return self.read(table, block[position], remedy, lenient=True)

    def texts(self, cells: Cells) -> Texts:
        """The texts behind the values of these cells, if the encoder needs them."""
        return {}

    def after_reading(self, values: NDArray[Any], low: float, high: float) -> Self:
        """The column with what its training `values`, from `low` to `high`, have shown."""
        return replace(self, span=(low, high)) if self.is_ordered and low < high else self

    def names_its_row(self, values: NDArray[Any], targets: Floats, table: Table) -> Verdict:
        """Whether the training `values` (n,) are identifiers. The `targets` are (n, k)."""
        return "no"

    @property
    def categories(self) -> tuple[str, ...]:
        """The labels that the values are codes of, if they are. A target's are its classes."""
        return ()

    @property
    def unit(self) -> str:
        """The unit in which the cells are written, if they have one."""
        return ""

    @property
    def date_order(self) -> DateOrder | None:
        """The order of day, month and year in the cells, if that matters."""
        return None

    @property
    def takes_plain_numbers(self) -> bool:
        """Whether a cell that is stored as a number is its own value."""
        return False

    @property
    def encoder_type(self) -> type[Encoder] | None:
        """What makes a learned prior's inputs of the values, unless it takes them as they are."""
        return None

    @property
    def suits_fixed_prior(self) -> bool:
        """Whether the fixed prior can use the values, scaled or one-hot encoded."""
        return True

    def shown(self, value: float) -> float | str:
        """A value as `inspect` gives it."""
        return value
