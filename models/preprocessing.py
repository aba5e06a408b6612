"""From a table's cells to the matrix that a kernel sees: its columns, their codes and scales."""

import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from contnet.arrays import LARGEST_VALUE, Floats, Indices, Progress, Scaling, blocks
from contnet.data.files import MAX_MAGNITUDE, require_few_columns, require_holdable, rows_per_block
from contnet.data.table import Expected, Table, column_phrase, listed_columns, name_key
from contnet.data.values import Kind, distinct_texts, parse_number, read_numbers
from contnet.errors import InputError, counted, did_you_mean, listed
from contnet.models.far_values import far_outside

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


Task: TypeAlias = Literal["classification", "regression"]
DecimalMark: TypeAlias = Literal[".", ","]


@dataclass(frozen=True)
class Column:
    """A column of the training file. `position` counts from 0."""

    name: str
    position: int
    kind: Kind
    categories: tuple[str, ...] = ()
    span: tuple[float, float] | None = None
    """The least and the largest number or day in training, if they are known."""

    @cached_property
    def _codes(self) -> dict[Hashable, float]:
        by_meaning: dict[Hashable, float] = {}
        for code, value in enumerate(self.categories):
            key = (meaning(value),)
            by_meaning[key] = UNSEEN if key in by_meaning else code
        return {"": np.nan} | by_meaning | {text: at for at, text in enumerate(self.categories)}

    def code(self, text: str, decimal: str) -> float:
        """A category's index, as spelt or else by meaning; NaN if empty, `UNSEEN` if unknown."""
        if text in self._codes:
            return self._codes[text]
        return self._codes.get((meaning(text, decimal),), UNSEEN)

    def read(self, table: Table, cells: pd.Series, remedy: str = "") -> NDArray[np.float64]:
        """Numbers, days or category codes, with NaN for a missing value."""
        if self.kind == "category":
            texts, rows = distinct_texts(cells)
            codes = [self.code(text, table.decimal_marks[0]) for text in texts]
            return np.array(codes, np.float64)[rows]
        return read_numbers(table, cells, self.kind, remedy)


@dataclass(frozen=True)
class Schema:
    """The layout of the training file. A target's categories are the classes."""

    names: tuple[str, ...]
    has_header: bool
    features: tuple[Column, ...]
    target: Column
    first_libsvm_index: int | None = None
    decimal_mark: DecimalMark | None = None
    target_in_features: bool = False
    """Whether the target was a column of an array of features, such as the `X` of an .npz."""
    missing: tuple[str, ...] = ()
    """What `--missing` named."""

    @property
    def task(self) -> Task:
        return "classification" if self.target.kind == "category" else "regression"

    @property
    def expected(self) -> Expected:
        first = self.first_libsvm_index
        indices = None if first is None else range(first, first + len(self.names) - 1)
        columns = (*self.features, self.target)
        return Expected(
            names=self.names if self.has_header else (),
            libsvm_indices=indices,
            width=len(self.names),
            decimal_mark=self.decimal_mark,
            categories=frozenset(value for column in columns for value in column.categories),
            missing=self.missing,
        )

    def locate(self, table: Table) -> tuple[list[int], int | None]:
        """Where the table has the features, and the target if it has one."""
        if self.has_header and table.has_header:
            return self._locate_by_name(table)
        if self.has_header:
            table.notes.warnings.append(
                f"{table.path} has no header, so columns were matched by position."
            )
        elif table.has_header:
            table.notes.warnings.append(
                "The training file has no header, so columns were matched by position. "
                f"Took {listed(table.names, 3)} for a header; if it is data, pass --no-header."
            )
        return self._locate_by_position(table)

    def _locate_by_name(self, table: Table) -> tuple[list[int], int | None]:
        exact = {name: position for position, name in enumerate(table.names)}
        alike = defaultdict(list)
        for name in exact.keys() - set(self.names):
            alike[name_key(name)].append(exact[name])

        def find(column: Column) -> int | None:
            if column.name in exact:
                return exact[column.name]
            candidates = alike.pop(name_key(column.name), [])
            return candidates[0] if len(candidates) == 1 else None

        found = [find(column) for column in self.features]
        absent = [
            column.name for column, at in zip(self.features, found, strict=True) if at is None
        ]
        if absent:
            spare = [name for name in table.names if name not in self.names]
            hint = f" {did_you_mean(absent[0], spare)}" if spare else ""
            raise InputError(
                f"{table.path} lacks {counted(len(absent), 'column')} that the model needs: "
                f"{listed(absent)}. Add or rename {'it' if len(absent) == 1 else 'them'}.{hint}"
            )
        target = len(table.names) - 1 if table.has_labels else find(self.target)
        return [position for position in found if position is not None], target

    def _locate_by_position(self, table: Table) -> tuple[list[int], int | None]:
        inputs, target = len(self.names) - 1, self.target.position
        width = len(table.names) - table.has_labels
        may_hold_target = not table.has_labels and (
            self.target_in_features or not table.holds_only_features
        )
        if width == inputs + 1 and may_hold_target:
            return [column.position for column in self.features], target
        if width != inputs:
            raise InputError(
                f"{table.path} has {counted(width, 'column')}, but the model needs "
                f"{inputs:,}{f', or {inputs + 1:,} with the target' if may_hold_target else ''}. "
                "Give the columns of the training file, in its order."
            )
        if table.ends_in_empty_column and target < inputs:
            raise InputError(
                f"{table.path} ends in an empty column, so it is unclear whether it holds the "
                "target. Remove the separators at the ends of its lines, or fill the column."
            )
        positions = [column.position - (column.position > target) for column in self.features]
        return positions, width if table.has_labels else None


def read_values(
    table: Table,
    block: pd.DataFrame,
    features: Sequence[Column],
    positions: Sequence[int],
    remedy: str = "",
) -> NDArray[Any]:
    """The features (rows, features) of a block. Stored numbers keep their compact type."""
    types = set(block.dtypes.iloc[list(positions)])
    if np.dtype(object) not in types and all(column.kind == "number" for column in features):
        stored: NDArray[Any] = block.iloc[:, list(positions)].to_numpy()
        largest = max(np.fmax.reduce(stored, None).item(), -np.fmin.reduce(stored, None).item())
        if not largest > MAX_MAGNITUDE:  # Otherwise the slow way names the cell.
            return stored
    values = np.empty((len(block), len(features)), order="F")
    for index, (column, position) in enumerate(zip(features, positions, strict=True)):
        values[:, index] = column.read(table, block[position], remedy)
    return values


NUMERIC = -1
_CELLS_AT_ONCE = 2**20


@dataclass(frozen=True)
class Preprocessing:
    """Output j comes from feature `sources[j]`. Every array has one entry for each output.

    If `levels[j]` is `NUMERIC`, the output is the feature, with `fill[j]` for a missing value,
    scaled. Otherwise it is 1 where the feature is that category and 0 elsewhere, so an empty
    cell or an unseen category is equally far from all the known ones.
    """

    sources: Indices
    levels: Indices
    fill: Floats
    scaling: Scaling

    @classmethod
    def learn(
        cls, features: Sequence[Column], values: NDArray[Any], *, standardize: bool
    ) -> "Preprocessing":
        """Learn from `values` (rows, features). Features that do not vary there are left out."""
        is_category = np.array([column.kind == "category" for column in features])
        fill, mean, factor = np.zeros((3, len(features)))
        numeric = np.flatnonzero(~is_category)
        for part in blocks(len(numeric), max(1, _CELLS_AT_ONCE // len(values))):
            chosen = numeric[part]
            filled, fill[chosen] = _imputed(values[:, chosen])
            scaling = Scaling.standardizing(filled)
            mean[chosen], factor[chosen] = scaling.mean, scaling.factor
        if not standardize:
            mean, factor = np.zeros_like(mean), np.sign(factor)

        outputs = []
        for source, codes in enumerate(values.T):
            if is_category[source] and not (codes == codes[0]).all():
                outputs += [(source, int(level)) for level in np.unique(codes[codes >= 0])]
                factor[source] = 1.0
            elif factor[source]:
                outputs.append((source, NUMERIC))
        # If nothing varies, one output that is always 0 makes the model predict a constant.
        sources, levels = np.array(outputs or [(0, NUMERIC)], np.intp).T
        name = "With its text columns one-hot encoded, the table"
        require_few_columns(len(sources), name)
        require_holdable(len(values), len(sources), name)
        return cls(sources, levels, fill[sources], Scaling(mean[sources], factor[sources]))

    @classmethod
    def unchanged(cls, sources: Indices) -> "Preprocessing":
        """Passes these features on as they are, for a fit that makes its own use of them."""
        ones = np.ones(len(sources))
        return cls(sources, np.full(len(ones), NUMERIC), np.nan * ones, Scaling(0 * ones, ones))

    def __call__(self, values: NDArray[Any]) -> Floats:
        """The matrix (rows, outputs) for `values` (rows, features)."""
        matrix = np.empty((len(values), len(self.sources)))
        one_hot = np.flatnonzero(self.levels != NUMERIC)
        for rows in blocks(len(values), rows_per_block(len(self.sources))):
            part = matrix[rows]
            part[:] = values[rows][:, self.sources]
            part[:, one_hot] = part[:, one_hot] == self.levels[one_hot]
            np.copyto(part, self.fill, where=np.isnan(part))
            with np.errstate(over="ignore", invalid="ignore"):
                part[:] = self.scaling(part)
            if (np.abs(part) >= LARGEST_VALUE).any():
                raise InputError(
                    "A value is too far outside the training range of its column to compute "
                    "with. Check the units of the columns."
                )
        return matrix


def _imputed(values: NDArray[Any]) -> tuple[Floats, Floats]:
    """The columns with their mean in place of each NaN, and those means."""
    filled = values.astype(np.float64)
    missing = np.isnan(filled)
    # Summing offsets from a value that occurs keeps the mean of a constant column exact.
    base = np.nan_to_num(np.fmin.reduce(filled, axis=0))
    present = np.maximum(len(filled) - missing.sum(axis=0), 1)
    means = base + np.sum(filled - base, axis=0, where=~missing) / present
    np.copyto(filled, means, where=missing)
    return filled, means


# Each call to an estimator has a cost in its training rows, which larger batches spread.
_ROWS_A_BATCH, _CELLS_A_BATCH = 4096, 2**22


def read_batches(
    table: Table,
    schema: Schema,
    preprocessing: Preprocessing,
    progress: Progress,
    with_targets: bool,
) -> Iterator[tuple[Floats, pd.Series | None]]:
    """Each batch's matrix and target cells, in order. The table's notes count what is filled in."""
    # Features that did not vary in training are neither required nor read.
    used, sources = np.unique(preprocessing.sources, return_inverse=True)
    schema = replace(schema, features=tuple(schema.features[index] for index in used))
    preprocessing = replace(preprocessing, sources=sources)
    positions, target_at = schema.locate(table)
    if with_targets and target_at is None:
        raise InputError(
            f"{table.path} lacks the target, {column_phrase(schema.target.name)}. "
            "Add it, or pass --labels FILE."
        )
    widest = max(len(preprocessing.sources), len(table.names), len(schema.target.categories))
    size = max(1, min(_ROWS_A_BATCH, _CELLS_A_BATCH // widest))
    is_category = np.array([column.kind == "category" for column in schema.features])
    missing, unseen, far = np.zeros((3, len(positions)), np.int64)
    done, empty_rows, first_empty = 0.0, 0, None
    spans, far_rows, first_far = [column.span for column in schema.features], 0, None
    for block in _at_least(size, table.blocks):
        values = read_values(table, block, schema.features, positions)
        is_missing = np.isnan(values)
        missing += is_missing.sum(axis=0)
        empty = block.index[is_missing.all(axis=1)]
        empty_rows, first_empty = empty_rows + len(empty), first_empty or next(iter(empty), None)
        unseen[is_category] += (values[:, is_category] == UNSEEN).sum(axis=0)
        is_far = far_outside(values, spans)
        far += is_far.sum(axis=0)
        outside = block.index[np.flatnonzero(is_far.any(axis=1))]
        far_rows, first_far = far_rows + len(outside), first_far or next(iter(outside), None)
        start, done = done, max(done, table.share_read())
        for rows in blocks(len(block), size):
            progress("Predicting", start + (done - start) * rows.start / len(block), 1.0)
            targets = block.iloc[rows][target_at] if with_targets else None
            yield preprocessing(values[rows]), targets

    def described(counts: NDArray[Any], noun: str) -> str:
        names = [schema.features[index].name for index in np.flatnonzero(counts)]
        return f"{counted(int(counts.sum()), noun)} in {listed_columns(names)}"

    if missing.any():
        table.notes.facts.append(f"Imputed: {described(missing, 'missing cell')}")
    if empty_rows:
        table.notes.warnings.append(
            f"Predicted {counted(empty_rows, 'row')} with no feature at all, the first at "
            f"{table.row_word} {first_empty}. Delete any that is not data, such as a row of units."
        )
    if far_rows:
        table.notes.warnings.append(
            f"Predicted {counted(far_rows, 'row')} far outside the training range, the first at "
            f"{table.row_word} {first_far}: {described(far, 'cell')}. The model knows little "
            "there. Check the units, and empty any cell that stands for a missing value."
        )
    if unseen.any():
        table.notes.warnings.append(
            f"Categories that were not seen in training count as missing: "
            f"{described(unseen, 'cell')}."
        )


def _at_least(size: int, frames: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    waiting, rows = [], 0
    for frame in frames:
        waiting.append(frame)
        rows += len(frame)
        if rows >= size:
            yield pd.concat(waiting)
            waiting, rows = [], 0
    if waiting:
        yield pd.concat(waiting)
