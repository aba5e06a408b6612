"""A column of numbers, which may carry a unit, be times of day, or say yes and no."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from contnet.arrays import Floats
from contnet.data.cells.amounts import YES_OR_NO, described_unit, infer_unit, read_numbers
from contnet.data.cells.dates import HOURS, MINUTES, SECONDS_A_DAY
from contnet.data.table import Table, column_phrase
from contnet.messages import Message
from contnet.models.columns import identifiers
from contnet.models.columns.column import Candidate, Column, Verdict
from contnet.stored import stored

_ROWS_SAMPLED = 200
"""So many of the first rows must hold only 0 and 1 in a column of yes and no."""


@stored("number")
@dataclass(frozen=True)
class Number(Column):
    """Its values are the numbers without their `unit`. Times and durations are counted in days."""

    unit: str = ""

    kind = "number"
    heading = "Numbers"
    turn = 1

    @classmethod
    def recognises(cls, candidate: Candidate) -> bool:
        return candidate.guess == "number"

    @classmethod
    def infer(cls, candidate: Candidate) -> Self:
        table, name = candidate.table, candidate.name
        if candidate.is_given:  # The user has accepted its odd cells.
            table.warned_columns.add(candidate.position)
        column = cls(name, candidate.position, infer_unit(table, candidate.cells))
        if not column.takes_plain_numbers:
            table.notes.fact(
                f"Read {column_phrase(name)} as {described_unit(column.unit)}", column=name
            )
        return column

    def read(
        self, table: Table, cells: pd.Series, remedy: str | Message = "", *, lenient: bool = False
    ) -> Floats:
        return read_numbers(table, cells, self.unit, remedy, lenient=lenient)

    def after_reading(self, values: NDArray[Any], low: float, high: float) -> Self:
        """A column of only 0 and 1 will also take `no` and `yes` in a new file."""
        column = super().after_reading(values, low, high)
        if self.unit or (low, high) != (0, 1):
            return column
        head = values[:_ROWS_SAMPLED]
        is_flag = ((head == 0) | (head == 1) | np.isnan(head)).all()
        return replace(column, unit=YES_OR_NO) if is_flag else column

    def names_its_row(self, values: NDArray[Any], targets: Floats, table: Table) -> Verdict:
        if self.unit:
            return "no"
        return identifiers.numbers_name_rows(self.name, values, targets, table)

    @property
    def takes_plain_numbers(self) -> bool:
        return self.unit in ("", YES_OR_NO)

    @property
    def holds_times(self) -> bool:
        return self.unit in (HOURS, MINUTES)

    def shown(self, value: float) -> float | str:
        """The number or, for a time of day or a duration, h:mm:ss."""
        if not self.holds_times:
            return value
        minutes, seconds = divmod(round(abs(value) * SECONDS_A_DAY), 60)
        return f"{'-' if value < 0 else ''}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
