"""A column of text, whose words and letters carry meaning."""

import hashlib
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from contnet.arrays import Floats, Indices, root_mean_square
from contnet.data.block import Block
from contnet.data.cells.values import Cells, distinct_texts, text_counts
from contnet.data.cells.words import are_text
from contnet.data.table import Table
from contnet.learning.features import SHARED
from contnet.messages import Message
from contnet.models.columns import identifiers
from contnet.models.columns.column import Candidate, Column, Encoder, Lessons, Texts, Verdict
from contnet.models.columns.kinds.category import LevelEncoder
from contnet.models.columns.terms import cross_fitted_ridge, topic_axes
from contnet.models.columns.words import Vocabulary
from contnet.stored import stored

_LEAST_REPEATS = 0.2
"""If a larger share of the rows repeat a text, each text is also a category."""
_TOPIC_TEXTS = 10_000
"""The topics are found in at most so many rows."""
_FEW_OUTPUTS = 4
"""The effects on more outputs than this are taken as topics, which cost less than numbers."""


def text_key(text: str) -> float:
    """A whole number below 2⁴⁸ that stands for this text on every machine. NaN if it is empty."""
    digest = hashlib.blake2b(text.encode("utf-8", "surrogatepass"), digest_size=6).digest()
    return float(int.from_bytes(digest, "big")) if text else np.nan


@stored("text")
@dataclass(frozen=True)
class Text(Column):
    """Its values are keys that stand for its texts. Only a learned prior can use them."""

    ignores_case: bool = False
    """This is true if texts that differ only in capitals or in spacing are one text."""

    kind = "text"
    heading = "Text"
    turn = 3
    is_ordered = False
    input_kind = "unused"  # Only the encoder's inputs are used.
    likely_topics = 120
    shift_words = ("shorter", "longer")

    @classmethod
    def recognises(cls, candidate: Candidate) -> bool:
        return not candidate.for_fixed_prior and are_text(candidate.counts)

    @classmethod
    def infer(cls, candidate: Candidate) -> Self:
        return cls(candidate.name, candidate.position, ignores_case=True)

    def read(
        self, table: Table, cells: Cells, remedy: str | Message = "", *, lenient: bool = False
    ) -> Floats:
        texts, rows = distinct_texts(cells)
        return np.array([text_key(self._folded(text)) for text in texts], np.float64)[rows]

    def read_feature(
        self, table: Table, block: Block, position: int, remedy: str | Message
    ) -> Floats:
        return self.read(table, block.arrays[position])

    def texts(self, cells: Cells) -> Texts:
        return {text_key(text): text for text in map(self._folded, text_counts(cells))}

    def _folded(self, text: str) -> str:
        # By way of capitals, since two letters may share one, as the Turkish ı and i do.
        return " ".join(text.upper().casefold().split()) if self.ignores_case else text

    def names_its_row(self, values: NDArray[Any], targets: Floats, table: Table) -> Verdict:
        is_named_so = identifiers.is_identifiers_name(self.name)
        return "surely" if is_named_so and identifiers.hardly_repeat(values) else "no"

    @property
    def encoder_type(self) -> type[Encoder]:
        return TextEncoder

    @property
    def suits_fixed_prior(self) -> bool:
        return False


@stored("text-encoder")
@dataclass(frozen=True)
class TextEncoder(Encoder):
    """It gives a text these inputs: which text it is, its length, its effects and its topics.

    The effects are what a linear model of the terms says of the target, with the `slopes`
    (terms, outputs). A training text has its own `effects`, from a model that had not seen it, or
    the network would trust them too much. It has a set of them for each prior, learnt without the
    rows that judge that prior: a row's target would otherwise reach it through other rows' effects.

    The topics are the main axes of the texts' vectors, and `topics` (some terms, topics) weighs the
    terms `topic_terms`. `keys` are the training texts'.
    """

    vocabulary: Vocabulary
    keys: Indices
    levels: LevelEncoder
    effects: Floats
    slopes: Floats
    topic_terms: Indices
    topics: Floats

    @classmethod
    def learn(cls, values: Floats, texts: Texts, lessons: Lessons, seed: int) -> Self:
        keys, first, codes = np.unique(
            np.nan_to_num(values, nan=-1), return_index=True, return_inverse=True
        )
        vocabulary, vectors = Vocabulary.of([texts.get(key, "") for key in keys.tolist()])
        vectors, random = vectors.astype(np.float32), np.random.default_rng(seed)
        counts, folds = np.bincount(codes), _folds(first, codes, lessons, random)
        effects, slopes = _effects(vectors, codes, folds, lessons)
        has_repeats = np.mean(counts[codes] > 1) > _LEAST_REPEATS
        sample = np.sort(random.permutation(codes)[:_TOPIC_TEXTS])
        topic_terms, topics = topic_axes(vectors[sample], random)
        return cls(
            vocabulary=vocabulary,
            keys=keys.astype(np.intp),
            levels=LevelEncoder(counts if has_repeats else np.empty(0, np.intp)),
            effects=_rounded(effects),
            slopes=_rounded(slopes),
            topic_terms=topic_terms,
            topics=_rounded(topics),
        )

    @property
    def kinds(self) -> list[str]:
        outputs = self.slopes.shape[1]
        effects = ["number" if outputs <= _FEW_OUTPUTS else "topic"] * self.effects.shape[1]
        levels = self.levels.kinds if len(self.levels.counts) else []
        return [*levels, "number", *effects, *["topic"] * self.topics.shape[1]]

    @property
    def views(self) -> list[int]:
        columns = np.arange(self.effects.shape[1]) // self.slopes.shape[1]
        return [*[SHARED] * (self.main_input + 1), *columns, *[SHARED] * self.topics.shape[1]]

    @property
    def main_input(self) -> int:
        """New texts are compared with those of training by their lengths."""
        return len(self.levels.kinds) if len(self.levels.counts) else 0

    def __call__(self, values: Floats, texts: Texts) -> Floats:
        keys, rows = np.unique(np.nan_to_num(values, nan=-1), return_inverse=True)
        distinct = [texts.get(key, "") for key in keys.tolist()]
        vectors, places = (
            self.vocabulary(distinct),
            np.searchsorted(self.keys, keys) % len(self.keys),
        )
        seen = self.keys[places] == keys
        new = np.tile(vectors @ self.slopes, self.effects.shape[1] // self.slopes.shape[1])
        inputs = [
            np.where(keys == -1, np.nan, np.log1p(list(map(len, distinct))))[:, None],
            np.where(seen[:, None], self.effects[places], new),
            vectors[:, self.topic_terms] @ self.topics,
        ]
        if len(self.levels.counts):
            inputs.insert(0, self.levels(np.where(seen, places, -1.0), texts))
        matrix = _rounded(np.hstack(inputs))
        # If no training text was missing, the fit must know that it has no experience of this.
        matrix[np.ix_((keys == -1) & ~seen, np.array(self.kinds) != "topic")] = np.nan
        return matrix[rows]


def _folds(
    first: Indices, codes: Indices, lessons: Lessons, random: np.random.Generator
) -> Indices:
    """Each distinct text's fold, given the `first` row that has it and each row's text."""
    together, units = np.arange(len(first)), lessons.units
    if units is not None:  # A text that occurs in several units is held out by itself.
        is_shared = np.bincount(codes, units != units[first][codes]) > 0
        together = np.where(is_shared, units.max() + 1 + together, units[first])
        together = np.unique(together, return_inverse=True)[1]
    count = 10 if lessons.targets.shape[1] <= 2 else 5
    return np.asarray(random.permutation(together.max() + 1)[together] % count)


def _effects(
    vectors: Any, codes: Indices, folds: Indices, lessons: Lessons
) -> tuple[Floats, Floats]:
    """The training texts' effects for each prior, side by side, and the slopes for new texts."""
    targets = lessons.targets[:, -1:] if lessons.targets.shape[1] == 2 else lessons.targets
    targets = targets - targets.mean(axis=0)
    targets = targets / (root_mean_square(targets) or 1)

    def pooled(rows: NDArray[np.bool_]) -> tuple[Floats, Floats]:
        """Each text's mean target in these rows, and its weight."""
        counts = np.bincount(codes[rows], minlength=len(folds))
        means = np.zeros((len(folds), targets.shape[1]))
        np.add.at(means, codes[rows], targets[rows] / counts[codes[rows], None])
        return means, np.sqrt(counts)

    fits = [
        cross_fitted_ridge(vectors, means, weights, np.where(weights > 0, folds, -1))
        for means, weights in map(pooled, lessons.seen)
    ]
    penalty = float(np.median([fit.penalty for fit in fits]))
    everything = pooled(np.ones(len(codes), bool))
    slopes = cross_fitted_ridge(vectors, *everything, np.full(len(folds), -1), [penalty]).slopes
    # The slopes have no intercept, so a new text's effect counts from that of the mean text.
    level = np.average(vectors @ slopes, axis=0, weights=everything[1])
    return np.hstack([fit.effects + level for fit in fits]), slopes


def _rounded(values: NDArray[Any]) -> Floats:
    """The values rounded to float32, so that a model file can keep them so and lose nothing."""
    return values.astype(np.float32).astype(np.float64)
