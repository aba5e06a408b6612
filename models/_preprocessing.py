"""From a table's values to the matrix that a kernel sees."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from contnet._errors import InputError
from contnet._machine import blocks
from contnet._scaling import Scaling
from contnet._tolerances import LARGEST_VALUE
from contnet._types import Floats, Indices
from contnet.data._readers import _limits
from contnet.models._schema import Column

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
        _limits.require_few_columns(len(sources), name)
        _limits.require_holdable(len(values), len(sources), name)
        return cls(sources, levels, fill[sources], Scaling(mean[sources], factor[sources]))

    def __call__(self, values: NDArray[Any]) -> Floats:
        """The matrix (rows, outputs) for `values` (rows, features)."""
        matrix = np.empty((len(values), len(self.sources)))
        one_hot = np.flatnonzero(self.levels != NUMERIC)
        for rows in blocks(len(values), _limits.rows_per_block(len(self.sources))):
            part = matrix[rows]
            part[:] = values[rows][:, self.sources]
            part[:, one_hot] = part[:, one_hot] == self.levels[one_hot]
            np.copyto(part, self.fill, where=np.isnan(part))
            with np.errstate(over="ignore", invalid="ignore"):
                part[:] = self.scaling(part)
            if not -LARGEST_VALUE < part.min() <= part.max() < LARGEST_VALUE:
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
