"""What changes for a row whose subject, such as a patient or a shop, training did not have.

A model knows the level of each subject that it has seen, so it is too sure of a new one.
"""

from dataclasses import dataclass

import scipy

from contnet.arrays import Floats, Indices
from contnet.models.target.cutoffs import Cutoffs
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

    def recalibrated(self, logits: Floats) -> Floats:
        """The logits (n, k) that hold for new subjects, where the model gave these."""
        return self.slope * scipy.special.log_softmax(logits, axis=1) + self.offsets
