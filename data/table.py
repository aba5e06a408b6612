"""The `Table` that every reader gives, and how messages name its parts."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd
import psutil

from contnet.data.cells.dates import DATE_ORDERS, DateOrder
from contnet.data.holding import hold
from contnet.errors import InputError, listed, quoted
from contnet.resources import Resources

LABEL = "label"
_LIST_WIDTH = 56
_NUMBERED = re.compile(r"(?:column|index) (\d{1,9})")


@dataclass(frozen=True)
class ReadOptions:
    """What the user said about a file. `None` leaves the matter to inference."""

    labels: Path | None = None
    header: bool | None = None
    decimal: str | None = None
    """The decimal mark: "." or ","."""
    sheet: str | None = None
    keep_empty_rows: bool = False
    """Whether `,,` inside the table is a row, so that an output can line up with the file."""
    encoding: str | None = None
    """That of a text file, and of its labels, by any name that Python knows."""
    missing: tuple[str, ...] = ()
    """Further words or numbers that stand for an empty cell, in any column."""
    date_order: DateOrder | None = None
    """That of day, month and year in a date such as 01/02/03."""

    def __post_init__(self) -> None:
        if self.date_order not in (None, *DATE_ORDERS):
            raise InputError(f"The date order must be dmy, mdy or ymd, not {self.date_order!r}.")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"The decimal mark must be '.' or ',', not {self.decimal!r}.")
        try:
            "".encode("utf-8" if self.encoding is None else self.encoding)
        except (LookupError, ValueError) as error:
            raise InputError(
                f"--encoding: {self.encoding!r} is not a known encoding. "
                "Give a name such as utf-8, utf-16, windows-1252 or windows-1251."
            ) from error


@dataclass(frozen=True)
class Expected:
    """What a fitted model knows of the files that it will be given."""

    names: tuple[str, ...]
    """The training file's header; empty if it had none."""
    libsvm_indices: range | None = None
    width: int = 0
    """The number of its columns, with the target."""
    decimal_mark: str | None = None
    categories: frozenset[str] = frozenset()
    """Those of every column, with the classes."""
    missing: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()


@dataclass
class Notes:
    """What to tell the user: what was inferred, and what may need their attention."""

    facts: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Table:
    """An open file, whose rows can be gone through once.

    Each block is a frame with one column for each name, labelled by position. A column holds
    either numbers or `str` objects as they were spelt. The index is the line or row number.
    """

    path: Path
    format: str
    names: tuple[str, ...]
    blocks: Iterator[pd.DataFrame]
    notes: Notes
    has_header: bool = False
    has_labels: bool = False
    """Whether the format itself, or a file of labels, makes the last column the target."""
    labels_are_classes: bool = False
    chosen_labels: tuple[str, ...] = ()
    """The last columns, if they were chosen by name from a file of labels that has several."""
    categorical: frozenset[str] = frozenset()
    """The columns that the file itself declares to be categories."""
    holds_only_features: bool = False
    """Whether the format says that its own last column is not the target."""
    ends_in_empty_column: bool = False
    """Whether an empty last column was left out."""
    decimal_marks: str = "."
    """The file's decimal mark, or both marks if nothing in it tells."""
    known_decimal_mark: str | None = None
    """The mark, if it is more than a default: the user, the file or the model gave it."""
    row_word: str = "row"
    libsvm_indices: range | None = None
    share_read: Callable[[], float] = float
    """How far through the file reading has come, from 0 to 1."""
    has_row_names: bool = False
    """Whether the header is one cell short, as R writes it above the names of the rows."""
    date_order: DateOrder | None = None
    """The one that the user gave."""
    date_orders: dict[int, DateOrder | None] = field(default_factory=dict)
    """Those that the rows read so far have shown, by the column's position."""

    def place(self, row: object, column: int) -> str:
        return f"{self.path}, {self.row_word} {row}, {column_phrase(self.names[column])}"

    def read_whole(
        self, resources: Resources | None = None, numbers: Collection[int] = ()
    ) -> pd.DataFrame:
        """All the rows, within the budget or else the free memory.

        The columns in `numbers` need not keep their spelling if every cell is a plain number.
        """
        resources = resources or Resources(memory=psutil.virtual_memory().available)
        numbers = set(numbers if len(self.decimal_marks) == 1 else ())

        def blocks() -> Iterator[pd.DataFrame]:
            for block in self.blocks:
                yield block
                resources.progress("Reading", self.share_read(), 1)
            resources.progress("Reading", 1, 1)

        return hold(blocks(), numbers, self.decimal_marks, resources, self.path)


def numbered_name(position: int) -> str:
    return f"column {position + 1}"


def column_phrase(name: str) -> str:
    return name if _NUMBERED.fullmatch(name) else f"column {quoted(name)}"


def listed_columns(names: Sequence[str]) -> str:
    """A few names; for columns that have only numbers, their range or how many they are."""
    numbered = [found for name in names if (found := _NUMBERED.fullmatch(name))]
    if len(numbered) < len(names):
        fitting = [most for most in range(1, 7) if len(listed(names, most)) <= _LIST_WIDTH]
        return listed(names, max(fitting, default=1))
    if len(names) <= 2:
        return ", ".join(names)
    if int(numbered[-1][1]) - int(numbered[0][1]) == len(names) - 1:
        return f"{names[0]} to {numbered[-1][1]}"
    return f"{names[0]} and {len(names) - 1:,} more"


def name_key(name: str) -> str:
    """Equal for names that differ only in case or spacing, such as `Body mass` and `body_mass`."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())
