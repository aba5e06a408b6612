"""What changes for a row whose subject, such as a patient or a shop, training did not have.

A model knows the level of each subject that it has seen, so it is too sure of a new one. The same
holds for a later time.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

from contnet.arrays import Floats, Indices
from contnet.models.target.cutoffs import Cutoffs
from contnet.models.target.recall import row_hashes
from contnet.stored import stored


@stored("subjects")
@dataclass(frozen=True)
class Subjects:
    """The `inputs` together name a row's subject. The rest says how a new one is answered.

    At a new subject, a number's score has a further error with the standard deviation `doubt`.
    Classes get the `slope` and the `offsets` (k,) on their log-probabilities, and these `cutoffs`.
    """

    inputs: Indices
    doubt: float
    slope: float
    offsets: Floats
    cutoffs: Cutoffs | None
    stand_in: float = math.nan
    """If one whole number names a subject, a new one is predicted as this, the most average one."""
    horizon: float = 0.0
    """If it is not 0, the input is a time, which is new beyond the last one of training.

    The doubt was then measured up to so far ahead.
    """

    def known_in(self, rows: Floats) -> NDArray[Any]:
        """The sorted keys of these rows' subjects, or else their last time."""
        cells = rows[:, self.inputs]
        return np.asarray(np.nanmax(cells)) if self.horizon else np.unique(row_hashes(cells))

    def newness(self, rows: Floats, known: NDArray[Any]) -> Floats:
        """Each row's multiple (n,) of the `doubt`, which is 0 if its subject is among the `known`.

        Along a time it grows as a random walk does. An empty cell is the imputer's to mend.
        """
        cells = rows[:, self.inputs]
        if self.horizon:
            return np.asarray(np.sqrt(2 * np.fmax(cells[:, 0] - known, 0) / self.horizon))
        keys = row_hashes(cells)
        is_new = known[known.searchsorted(keys) % len(known)] != keys
        return np.asarray(is_new & ~np.isnan(cells).all(axis=1), np.float64)

    def recalibrated(self, logits: Floats) -> Floats:
        """The logits (n, k) that hold for new subjects, where the model gave these."""
        return self.slope * scipy.special.log_softmax(logits, axis=1) + self.offsets
