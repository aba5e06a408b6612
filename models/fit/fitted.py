"""What fitting a machine gives, whichever its prior. Claims and ranges are made from this."""

from dataclasses import dataclass
from typing import Protocol

from contnet.arrays import Floats, Indices
from contnet.learning.examples import Examples
from contnet.models.columns.preprocessing import Preprocessing
from contnet.models.machines.machine import Machine
from contnet.models.target.imputer import Imputer
from contnet.models.target.link import Link
from contnet.models.target.recall import Recall


class Refit(Protocol):
    """It fits a machine again, on one thread, to the `given` examples alone.

    It gives the predictions at the `queries`, and at each example left out. Several priors take
    turns, and the one whose `turn` it is may be learnt `anew` from the examples.
    """

    def __call__(
        self, given: Examples, queries: Floats, turn: int, *, anew: bool
    ) -> tuple[Floats, Floats]: ...


@dataclass(frozen=True)
class Validated:
    """Some training `rows` (s,), and `predictions` (s, k) that nothing behind has seen them.

    The rows count by their `weights`, and the claimed error rests on the first `claim_rows`. A
    forecast's error is expected to have grown by the factor `growth` (s, 1).
    """

    rows: Indices
    predictions: Floats
    weights: Floats
    claim_rows: int
    growth: Floats
    baseline: Floats | None = None
    """A forecast's is the seasonal naive forecast (s, 1). Any other model's is a constant."""
    evidence: Floats | None = None
    """A forecast's errors are not independent. Each tells as much as so many (s,) that are."""
    enlargement: float = 1.0
    """Where errors grow with a series, the next ones will be so many times as large as these."""
    lift: float = 0.0
    """A forecast is a mean, which lies so many times its `growth` above the median's score."""


@dataclass(frozen=True)
class Fitted:
    """The steps that predict, as in `TargetModel`, and the evidence on how well they do.

    `inputs` (n, inputs) are the training rows, and `distinct` (n,) says which of the machine's
    rows each one is. `held_out` (n, k) has their held-out predictions, or NaN. `kinds` are those of
    the inputs, or none if the size of an error is not to be modelled on them.
    """

    preprocessing: Preprocessing
    imputer: Imputer | None
    machine: Machine
    link: Link
    recall: Recall
    inputs: Floats
    kinds: list[str]
    distinct: Indices
    held_out: Floats
    validated: Validated
    refit: Refit | None = None
