"""Categories and class labels: which spellings are one value, and their codes."""

import unicodedata
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from contnet._types import Floats
from contnet.data._readers._cells import parse_number
from contnet.data._readers._columns import distinct_texts

UNSEEN = -1.0
_LARGEST_EXACT = 2**53


def meaning(text: str, decimal: str = ".") -> Hashable:
    """Equal for 1, +1 and 1.0, and for `Male`, `MALE` and `male.`, but not for `a` and `A`."""
    number = parse_number(text, decimal)
    if number is not None and abs(number) < _LARGEST_EXACT:
        return number
    word = " ".join(unicodedata.normalize("NFKC", text).removesuffix(".").split())
    is_long = sum(map(str.isalpha, word)) > 2 or word.lower() == "no"
    is_plain = word in (word.lower(), word.upper(), word.title(), word.capitalize())
    return word.casefold() if is_long and is_plain else text


def group_spellings(
    texts: Sequence[str], counts: Sequence[int], decimal: str
) -> dict[str, list[str]]:
    """Each value's most common spelling, with its other spellings."""
    groups: dict[Hashable, list[str]] = {}
    for _, text in sorted(zip(counts, texts, strict=True), key=lambda pair: -pair[0]):
        groups.setdefault(meaning(text, decimal), []).append(text)
    return {first: others for first, *others in groups.values()}


def in_order(texts: Iterable[str], decimal: str) -> tuple[str, ...]:
    """Numbers by value, then words."""

    def rank(text: str) -> tuple[bool, float, str]:
        number = parse_number(text, decimal)
        return number is None, number or 0.0, text

    return tuple(sorted(texts, key=rank))


@dataclass(frozen=True)
class Codebook:
    """Finds cells among known values: as spelt, or else by their meaning."""

    values: tuple[str, ...]

    @cached_property
    def _codes(self) -> dict[Hashable, float]:
        by_meaning: dict[Hashable, float] = {}
        for code, value in enumerate(self.values):
            key = (meaning(value),)
            by_meaning[key] = UNSEEN if key in by_meaning else code
        return {"": np.nan} | by_meaning | {value: code for code, value in enumerate(self.values)}

    def code(self, text: str, decimal: str) -> float:
        """The value's index; NaN for an empty cell, and `UNSEEN` for an unknown one."""
        if text in self._codes:
            return self._codes[text]
        return self._codes.get((meaning(text, decimal),), UNSEEN)

    def encode(self, column: pd.Series, decimal: str) -> Floats:
        texts, rows = distinct_texts(column)
        return np.array([self.code(text, decimal) for text in texts], np.float64)[rows]
