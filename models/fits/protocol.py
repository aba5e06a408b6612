"""The one interface of a fitted model, whichever its prior."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, Literal, NoReturn, TypeAlias

import numpy as np
from numpy.typing import NDArray

from contnet.arrays import Floats, Indices
from contnet.errors import InputError
from contnet.models.fits.calibration import conformal_radius
from contnet.models.fits.target_scale import TargetScale
from contnet.resources import ONE_THREAD, Resources
from contnet.solvers.fit import Validation

Arrays: TypeAlias = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class FitSummary:
    """What there is to say about how a model was fitted. What does not apply is None."""

    prior: Literal["learned", "fixed"]
    judged_rows: int
    """How many held-out rows the error rests on."""
    lines: list[str]
    """The prior and the solve, in words."""
    learned_share: float | None = None
    neighbourhoods: int = 1
    log_loss: float | None = None
    horizon: float | None = None
    """How far ahead in time the error holds, in the units of the time column."""
    time: int = 0
    """The input that is that column."""
    kernel: str = "sign"
    solve: dict[str, Any] = field(default_factory=dict)
    """The kernel's width, λ and the solver's report, if the model is one solve."""


class Fit(ABC):
    """A fitted model of one target. It takes the matrix that its `Preprocessing` makes.

    With k classes it has k outputs, and for a number it has one.
    """

    rows: Floats
    """(m, inputs): the distinct training rows."""
    bias: Floats
    training_rows: int
    recalled_rows: Indices
    validation: Validation
    error: float
    """On held-out rows: the RMSE, or the share misclassified."""
    scale: TargetScale
    residuals: Floats
    """(s, 1): held-out residuals of a number on its `scale`, each over its `spread`."""
    residual_weights: Floats

    @abstractmethod
    def scores(self, queries: Floats, resources: Resources = ONE_THREAD) -> Floats:
        """Numbers (q, 1) or logits (q, k) for `queries` (q, inputs)."""

    @abstractmethod
    def spread(self, queries: Floats, predictions: Floats) -> Floats:
        """The size (q, 1) to expect of each prediction's error on the `scale`, up to one factor."""

    @abstractmethod
    def summary(self) -> FitSummary:
        """How it was fitted."""

    @abstractmethod
    def stored(self) -> tuple[dict[str, Any], Arrays]:
        """Its entries in a model file's JSON, and its arrays, by the names in docs/files.md."""

    def bounds(self, queries: Floats, predictions: Floats, level: float) -> Floats:
        """The lower and the upper ends (q, 2) of intervals that hold about `level` of new rows."""
        radius = conformal_radius(self.residuals, self.residual_weights, level)
        reach = radius * self.spread(queries, predictions)
        lower, upper = (
            self.scale.targets(self.scale.centres(predictions) + own) for own in (-reach, reach)
        )
        return np.hstack([np.minimum(lower, predictions), np.maximum(upper, predictions)])

    def complete_inputs(self) -> NDArray[np.bool_]:
        """Which inputs are known never to have been missing in training."""
        return np.zeros(self.rows.shape[1], bool)

    def __call__(self, *arguments: object, **named: object) -> NoReturn:
        """scikit-learn's tools accept only a model whose `fit` can be called."""
        raise InputError(
            "A loaded model is fitted already. To fit again, use LearnedPriorRegressor or "
            "LearnedPriorClassifier."
        )
