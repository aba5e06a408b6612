"""The one interface of a fitted model, whichever its prior."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NoReturn, TypeAlias

import numpy as np
from numpy.typing import NDArray

from contnet.arrays import Floats, Indices
from contnet.errors import InputError
from contnet.models.fits.calibration import conformal_radius
from contnet.models.fits.distribution import ErrorShape
from contnet.models.fits.held_out import HeldOut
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
    """(m, inputs): the distinct training rows or, of a very large table, those of a sample."""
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
    held_out: HeldOut | None
    """None in a model of format 1 or 2. Its `judged` rows are those of the `residuals`."""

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

    def stored_apart(self) -> Iterator[tuple[str, NDArray[Any]]]:
        """Further arrays for the file, which may be too large to hold at once."""
        return iter(())

    @property
    def stored_rows(self) -> int:
        """How many rows it holds. Rows with the same features may be one."""
        return len(self.rows)

    def require_held_out(self, purpose: str) -> HeldOut:
        if self.held_out is None:
            raise InputError(
                f"{purpose} needs the held-out predictions, which the release that fitted this "
                "model did not keep. Fit it again."
            )
        return self.held_out

    @cached_property
    def _error_shape(self) -> ErrorShape:
        errors = self.residuals[:, 0]
        # That past forecasts were mostly too low, or too high, says little of the next ones.
        if self.held_out is None or self.validation == "time":
            return ErrorShape.symmetric(errors, self.residual_weights)
        centres = self.scale.centres(self.held_out.predictions[self.held_out.judged, 0])
        return ErrorShape.by_prediction(errors, self.residual_weights, centres)

    def _quantiles(self, predictions: Floats, sizes: Floats, levels: Floats) -> Floats:
        centres = self.scale.centres(predictions)
        return self.scale.targets(centres + sizes * self._error_shape.quantiles(centres, levels))

    def quantiles(self, queries: Floats, predictions: Floats, levels: Sequence[float]) -> Floats:
        """The values (q, levels) that a row's target stays below with these chances."""
        return self._quantiles(predictions, self.spread(queries, predictions), np.array(levels))

    def chances_above(
        self, queries: Floats, predictions: Floats, values: Sequence[float]
    ) -> Floats:
        """The chances (q, values) that a row's target exceeds each value: `quantiles`, inverted."""
        sizes, levels = self.spread(queries, predictions), np.full((len(queries), len(values)), 0.5)
        for step in 0.5 ** np.arange(2, 22):
            levels += np.where(self._quantiles(predictions, sizes, levels) > values, -step, step)
        return np.asarray(np.round(1 - levels, 5))

    def bounds(self, queries: Floats, predictions: Floats, level: float) -> Floats:
        """The lower and the upper ends (q, 2) of intervals that hold about `level` of new rows."""
        if self.held_out is None:  # A stored model keeps its intervals.
            radius = conformal_radius(self.residuals, self.residual_weights, level)
            reach = radius * self.spread(queries, predictions) * [-1, 1]
            ends = self.scale.targets(self.scale.centres(predictions) + reach)
        else:
            ends = self.quantiles(queries, predictions, [(1 - level) / 2, (1 + level) / 2])
        return np.hstack(
            [np.minimum(ends[:, :1], predictions), np.maximum(ends[:, 1:], predictions)]
        )

    def complete_inputs(self) -> NDArray[np.bool_]:
        """Which inputs are known never to have been missing in training."""
        return np.zeros(self.rows.shape[1], bool)

    def __call__(self, *arguments: object, **named: object) -> NoReturn:
        """scikit-learn's tools accept only a model whose `fit` can be called."""
        raise InputError(
            "A loaded model is fitted already. To fit again, use LearnedPriorRegressor or "
            "LearnedPriorClassifier."
        )
