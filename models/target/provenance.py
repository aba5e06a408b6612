"""What a model remembers of its training table, so that it can be described without that table."""

import math
from dataclasses import dataclass

from contnet.arrays import Floats, Indices
from contnet.solvers.fit import Validation
from contnet.stored import stored


@stored("claim")
@dataclass(frozen=True)
class Claim:
    """The error to expect on new rows, as measured on so many held-out `rows`.

    An error is the RMSE, or the share misclassified. What is unknown or does not apply is NaN.
    """

    validation: Validation
    rows: int
    error: float
    baseline_error: float
    """This is the error of always giving the mean, or the most common class, on those rows."""
    log_loss: float
    baseline_log_loss: float = math.nan
    feature: int | None = None
    """This is the index of the feature by which rows were held out, if the fit chose it."""
    has_margin: bool = False
    """Whether both errors were raised, to allow for the chance in so few rows."""
    further_features: tuple[int, ...] = ()
    """These name a subject together with the `feature`, if that does not do so alone."""


@stored("provenance")
@dataclass(frozen=True)
class Provenance:
    """Where the machine's rows came from. The table had so many `rows` with a target.

    Each of the machine's rows first came at one of `lines`, and `counts` times in all. Those copies
    have the total `weights`. `lines` is empty if the model did not keep them.
    """

    rows: int
    lines: Indices
    counts: Indices
    weights: Floats
    clocks: tuple[int, ...]
    """These features never fall as the times rise, if times were given."""
    facts: tuple[str, ...]
    """These say how the table was read. They and the `warnings` are what `fit` printed."""
    warnings: tuple[str, ...]
    full_claim: Claim | None = None
    """Only an exported model has this: the claim of the model that it imitates."""
