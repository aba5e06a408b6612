"""A column of categories: labels with no order, of which each may be spelt in several ways."""

import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from contnet.arrays import Floats, Indices
from contnet.data.block import Block
from contnet.data.cells.amounts import YES_OR_NO
from contnet.data.cells.columns import FEW_VALUES
from contnet.data.cells.dates import names_a_month
from contnet.data.cells.values import (
    Cells,
    are_truths,
    distinct_texts,
    is_missing,
    is_number,
    parse_number,
    parse_truth,
)
from contnet.data.cells.words import are_codes
from contnet.data.files import MAX_CATEGORIES
from contnet.data.notes import Notes
from contnet.data.table import Table, column_phrase
from contnet.errors import listed, quoted
from contnet.learning.features import MANY_LEVELS
from contnet.messages import Message
from contnet.models.columns import identifiers
from contnet.models.columns.column import Candidate, Column, Encoder, Lessons, Texts, Verdict
from contnet.stored import stored

UNSEEN = -1.0
"""The code of a category that training did not have."""
_LARGEST_EXACT = 2**53
"""Larger whole numbers can differ as text, and yet be equal as floats."""
_CATEGORIES_KEPT = 100
"""The fixed prior takes so many of a column that has too many to encode one-hot."""
_MERGES_NAMED = 3
_NUMBER = re.compile(r"\d(?:[\d.,]*\d)?")
_NUMBERS_IN_WORDS = re.compile(r"(\D+ )?[-+]?0.*")


@stored("level-encoder")
@dataclass(frozen=True)
class LevelEncoder(Encoder):
    """It gives each of many categories two inputs: its code, and the logarithm of its count."""

    counts: Indices

    @classmethod
    def learn(cls, values: Floats, texts: Texts, lessons: Lessons, seed: int) -> Self:
        return cls(np.bincount(values[values >= 0].astype(np.intp), minlength=1))

    @property
    def kinds(self) -> list[str]:
        return ["category", "number"]

    def __call__(self, values: Floats, texts: Texts) -> Floats:
        known = (values >= 0) & (values < len(self.counts))
        counts = np.where(known, self.counts[np.where(known, values, 0).astype(np.intp)], 1)
        return np.column_stack([values, np.log(np.maximum(counts, 1))])


@stored("category")
@dataclass(frozen=True)
class Category(Column):
    """Its values are indices into `categories`, or `UNSEEN`."""

    categories: tuple[str, ...] = ()
    unit: str = ""
    """This is `YES_OR_NO` if any spelling of yes or no stands for one of the two categories."""

    kind = "category"
    heading = "Categories"
    turn = 4
    is_ordered = False
    input_kind = "category"

    @classmethod
    def recognises(cls, candidate: Candidate) -> bool:
        return True

    @classmethod
    def infer(cls, candidate: Candidate) -> Self:
        counts = candidate.counts
        if not candidate.is_given:
            remedy = Message("pass {--numeric:{name}}", name=quoted(candidate.name))
            counts = merged_spellings(candidate, counts, remedy)
            _warn_of_quantities(candidate, counts)
        return cls.of(candidate, in_order(counts, candidate.table.decimal_marks[0]))

    @classmethod
    def of(cls, candidate: Candidate, categories: tuple[str, ...]) -> Self:
        """The column with just these categories, in this order."""
        unit = YES_OR_NO if are_truths(categories) else ""
        return cls(candidate.name, candidate.position, categories, unit)

    def read(
        self, table: Table, cells: Cells, remedy: str | Message = "", *, lenient: bool = False
    ) -> Floats:
        texts, rows = distinct_texts(cells)
        codes = [self.code(text, table.decimal_marks[0]) for text in texts]
        return np.array(codes, np.float64)[rows]

    def read_feature(
        self, table: Table, block: Block, position: int, remedy: str | Message
    ) -> Floats:
        return self.read(table, block.arrays[position])

    def code(self, text: str, decimal: str) -> float:
        """A category's index, as spelt or else by meaning; NaN if empty, `UNSEEN` if unknown."""
        if text in self._codes:
            return self._codes[text]
        return self._codes.get((meaning(text, decimal, self.unit),), UNSEEN)

    @cached_property
    def _codes(self) -> dict[Hashable, float]:
        codes: dict[Hashable, float] = {"": np.nan}
        # The keys of the capitals let `VP OF SALES` find `VP of Sales`.
        in_capitals = [label.upper() if len(label) > 2 else label for label in self.categories]
        for labels in (in_capitals, self.categories):
            keys = [(meaning(label, unit=self.unit),) for label in labels]
            counts = Counter(keys)
            codes |= {key: UNSEEN if counts[key] > 1 else at for at, key in enumerate(keys)}
        return codes | {text: at for at, text in enumerate(self.categories)}

    def names_its_row(self, values: NDArray[Any], targets: Floats, table: Table) -> Verdict:
        if not identifiers.hardly_repeat(values):
            return "no"
        is_sure = identifiers.is_identifiers_name(self.name) or are_codes(self.categories)
        return "surely" if is_sure else "perhaps"

    @property
    def encoder_type(self) -> type[Encoder] | None:
        return LevelEncoder if len(self.categories) > MANY_LEVELS else None

    @property
    def suits_fixed_prior(self) -> bool:
        return len(self.categories) <= MAX_CATEGORIES

    def commonest(self, codes: NDArray[Any], notes: Notes) -> Self:
        """The column with as many categories as the fixed prior takes.

        The training rows' `codes` are renumbered in place.
        """
        if self.suits_fixed_prior:
            return self
        known = codes >= 0
        counts = np.bincount(codes[known].astype(np.intp))
        kept = np.sort(np.argsort(-counts, kind="stable")[:_CATEGORIES_KEPT])
        renumbered = np.full(len(counts), UNSEEN)
        renumbered[kept] = np.arange(len(kept))
        codes[known] = renumbered[codes[known].astype(np.intp)]
        notes.warn(
            f"Of the {len(counts):,} categories of {column_phrase(self.name)}, the fixed prior "
            f"takes only the {len(kept)} commonest. The learned prior of `contnet fit` takes them "
            "all.",
            column=self.name,
        )
        return replace(self, categories=tuple(self.categories[at] for at in kept))


def meaning(text: str, decimal: str = ".", unit: str = "", *, is_text: bool = False) -> Hashable:
    """A key that spellings of one value share: 1 and 1.0, `Male` and `male.`, not `a` and `A`.

    In a column that `is_text` by its own declaration, `01` and `1` differ too.
    """
    if is_text and text not in ("0", "1") and is_number(text):
        return text
    if unit == YES_OR_NO and (truth := parse_truth(text)) is not None:
        return truth
    number = parse_number(text, decimal)
    if number is not None and abs(number) < _LARGEST_EXACT:
        return number
    word = " ".join(unicodedata.normalize("NFKC", text).removesuffix(".").split())
    is_long = sum(map(str.isalpha, word)) > 2 or word.lower() == "no"
    is_plain = word in (word.lower(), word.upper(), word.title(), word.capitalize())
    if not is_long:
        return text
    return word.casefold() if is_plain else word


def in_order(texts: Iterable[str], decimal: str) -> tuple[str, ...]:
    """The texts in order: first the numbers by value, then the words."""

    def rank(text: str) -> tuple[bool, float, str]:
        number = parse_number(text, decimal)
        return number is None, number or 0.0, text

    return tuple(sorted(texts, key=rank))


def merged_spellings(
    candidate: Candidate, counts: dict[str, int], remedy: Message
) -> dict[str, int]:
    """The counts, with the spellings of one value brought together under the most common.

    The `remedy` is for a column that should have been read as numbers.
    """
    table, name = candidate.table, candidate.name
    is_text = table.declared.get(candidate.position) == "text"
    unit = YES_OR_NO if are_truths(counts) else ""
    words = [text for text in counts if not (is_number(text) or is_missing(text))]
    if words and not (unit or is_text) and sum(map(is_number, counts)) >= len(words):
        message = Message(
            "Read {column} as categories, since it has {words} among a few numbers. To accept "
            "that, pass {--categorical:{name}}. If it holds amounts, {remedy}.",
            column=column_phrase(name),
            words=listed(words, 3),
            name=quoted(name),
            remedy=remedy,
        )
        table.notes.warn(message, column=name)
    groups: dict[Hashable, list[str]] = {}
    for text in sorted(counts, key=lambda text: -counts[text]):
        key = meaning(text, table.decimal_marks[0], unit, is_text=is_text)
        groups.setdefault(key, []).append(text)
    merges = [f"{listed(rest)} as {quoted(first)}" for first, *rest in groups.values() if rest]
    if merges:
        unnamed = len(merges) - _MERGES_NAMED
        message = Message(
            "In {column}, read {merges}{more}. To keep them apart, pass {--categorical:{name}}.",
            column=column_phrase(name),
            merges="; ".join(merges[:_MERGES_NAMED]),
            more=f", and {unnamed:,} more alike" if unnamed > 0 else "",
            name=quoted(name),
        )
        table.notes.warn(message, column=name)
    return {texts[0]: sum(counts[text] for text in texts) for texts in groups.values()}


def _warn_of_quantities(candidate: Candidate, counts: dict[str, int]) -> None:
    """Warn of categories that differ only in their numbers, which may be amounts or dates."""
    if len(counts) <= min(FEW_VALUES, sum(counts.values()) / 2):
        return
    shapes = {text: _NUMBER.sub("0", text) for text in counts}
    shapes |= {text: "0 0" for text in counts if shapes[text] != text and names_a_month(text)}
    shape, alike = Counter(shapes.values()).most_common(1)[0]
    if alike > max(2, len(counts) / 2) and _NUMBERS_IN_WORDS.fullmatch(shape):
        message = Message(
            "Read {column} as categories, though its cells look like quantities or dates: "
            "{example}. Write them as 12.5 or 2024-01-31, or pass {--numeric:{name}} or "
            "{--categorical:{name}}.",
            column=column_phrase(candidate.name),
            example=quoted(next(text for text in counts if shapes[text] == shape)),
            name=quoted(candidate.name),
        )
        candidate.table.notes.warn(message, column=candidate.name)
