"""From a table's values to the matrix that a fit takes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from contnet.arrays import LARGEST_VALUE, Floats, Indices, Scaling, blocks, imputed
from contnet.data.files import require_few_columns, rows_per_block
from contnet.errors import InputError
from contnet.models.columns.column import Column, Encoder, Texts
from contnet.stored import stored

NUMERIC = -1
_CELLS_AT_ONCE = 2**20
_LETTERS_AT_ONCE = 2**19
"""An encoder takes about a hundred bytes for each letter of the texts that it is given."""


@stored("preprocessing")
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
    encoders: tuple[tuple[int, Encoder], ...] = ()
    """Each with the first of the outputs that it fills, for a feature that gives several."""

    @classmethod
    def learn(
        cls,
        features: Sequence[Column],
        values: NDArray[Any],
        *,
        standardize: bool,
        centre: bool = False,
    ) -> "Preprocessing":
        """Learn from `values` (rows, features). Features that do not vary there are left out.

        Numbers that are not standardised keep their scale, and their origin unless `centre` is set.
        """
        is_category = np.array([not column.is_ordered for column in features])
        fill, mean, factor = np.zeros((3, len(features)))
        numeric = np.flatnonzero(~is_category)
        for part in blocks(len(numeric), max(1, _CELLS_AT_ONCE // len(values))):
            chosen = numeric[part]
            filled, fill[chosen] = imputed(values[:, chosen])
            scaling = Scaling.standardizing(filled)
            mean[chosen], factor[chosen] = scaling.mean, scaling.factor
        if not standardize:
            mean, factor = mean * centre, np.sign(factor)

        outputs = []
        for source, codes in enumerate(values.T):
            if is_category[source] and not (codes == codes[0]).all():
                outputs += [(source, int(level)) for level in np.unique(codes[codes >= 0])]
                factor[source] = float((codes >= 0).any())
            elif factor[source]:
                outputs.append((source, NUMERIC))
        # If nothing varies, one output that is always 0 makes the model predict a constant.
        sources, levels = np.array(outputs or [(0, NUMERIC)], np.intp).T
        require_few_columns(len(sources), "With its text columns one-hot encoded, the table")
        return cls(sources, levels, fill[sources], Scaling(mean[sources], factor[sources]))

    @classmethod
    def unchanged(cls, features: Indices, encoders: Mapping[int, Encoder]) -> "Preprocessing":
        """For a learned prior: these features as they are, or through their `encoders`."""
        widths = np.array(
            [len(encoders[at].kinds) if at in encoders else 1 for at in features], int
        )
        starts = dict(zip(features, np.cumsum([0, *widths]).tolist(), strict=False))
        count = int(widths.sum())
        return cls(
            sources=np.repeat(features, widths),
            levels=np.full(count, NUMERIC),
            fill=np.full(count, np.nan),
            scaling=Scaling(np.zeros(count), np.ones(count)),
            encoders=tuple((starts[at], encoder) for at, encoder in encoders.items()),
        )

    def cells(self, matrix: Floats, feature: int) -> Floats:
        """The feature's known values in a matrix or, if it has an encoder, its main input."""
        (outputs,) = (self.sources == feature).nonzero()
        if self.levels[first := outputs[0]] == NUMERIC:
            if encoder := dict(self.encoders).get(first):
                first += encoder.main_input
            cells = matrix[:, first] / (self.scaling.factor[first] or 1)
            return np.asarray(cells[~np.isnan(cells)] + self.scaling.mean[first])
        factors = self.scaling.factor[outputs]
        cells = matrix[:, outputs] / np.where(factors, factors, 1)
        return np.asarray(self.levels[outputs][np.nonzero(cells > 0.5)[1]], np.float64)

    def telling_apart(self, features: Sequence[int]) -> Indices:
        """The outputs that tell these features' values apart. Of an encoder's, the first does."""
        is_wanted = np.isin(self.sources, features)
        for start, encoder in self.encoders:
            is_wanted[start + 1 : start + len(encoder.kinds)] = False
        return np.flatnonzero(is_wanted)

    def __call__(self, values: NDArray[Any], texts: Texts | None = None) -> Floats:
        """The matrix (rows, outputs) for `values` (rows, features)."""
        matrix = np.empty((len(values), len(self.sources)))
        for rows in blocks(len(values), rows_per_block(len(self.sources))):
            part = matrix[rows]
            part[:] = values[rows, self.sources]
            if self._changes_values:
                self._encode_and_scale(part)
        texts = texts or {}
        parts = 1 + sum(map(len, texts.values())) // _LETTERS_AT_ONCE
        for start, encoder in self.encoders:
            outputs = slice(start, start + len(encoder.kinds))
            for rows in blocks(len(values), 1 + len(values) // parts):
                matrix[rows, outputs] = encoder(matrix[rows, start], texts)
        return matrix

    @cached_property
    def _changes_values(self) -> bool:
        is_scaled = self.scaling.mean.any() or (self.scaling.factor != 1).any()
        return bool(is_scaled or (self.levels != NUMERIC).any() or not np.isnan(self.fill).all())

    def _encode_and_scale(self, part: Floats) -> None:
        one_hot = np.flatnonzero(self.levels != NUMERIC)
        part[:, one_hot] = part[:, one_hot] == self.levels[one_hot]
        np.copyto(part, self.fill, where=np.isnan(part))
        with np.errstate(over="ignore", invalid="ignore"):
            part[:] = self.scaling(part)
        if (np.abs(part) >= LARGEST_VALUE).any():
            raise InputError(
                "A value is too far outside the training range of its column to compute "
                "with. Check the units of the columns."
            )
