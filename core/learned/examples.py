"""The rows that a prior is learnt from, with all that is known about each."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from contnet.arrays import Floats, Indices
from contnet.learned.patch import ALONE, Reals


@dataclass(frozen=True)
class Examples:
    """`values` (n, inputs or features), `targets` (n, k) of unit size, and weights of mean 1.

    Rows of one block are held out together. With `times`, only later rows may judge a fit.
    `offsets` (n, outputs) are what another machine gives, to which a fit has only to add. It was
    not fitted to the rows that are `unseen`.
    """

    values: Reals
    targets: Floats
    weights: Floats
    blocks: Indices
    times: Floats | None = None
    offsets: Floats | None = None
    unseen: NDArray[np.bool_] | None = None

    def __len__(self) -> int:
        return len(self.values)

    @property
    def grouped(self) -> bool:
        return bool((self.blocks != ALONE).any())

    def __getitem__(self, rows: Indices) -> Self:
        return replace(self, **{k: v[rows] for k, v in vars(self).items() if v is not None})
