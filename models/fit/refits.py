"""A finished fit, to be fitted again to some of its rows and judged on others."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from contnet.arrays import Floats, Indices
from contnet.learning.examples import Examples
from contnet.learning.patch import ALONE
from contnet.learning.settings import Settings
from contnet.models.fit.calibrate import errors_of
from contnet.models.fit.fitted import Fitted, Refit
from contnet.models.fit.options import FitOptions
from contnet.models.target.provenance import Claim
from contnet.models.target.recall import row_hashes
from contnet.models.training.table import TrainingTable
from contnet.resources import Resources
from contnet.solvers.fit import Validation

_BYTES_A_CELL = 64
"""A thread holds several copies of its rows, beside the model and the table."""
_FEWEST_ROWS = 40
_LEAST_WEIGHT = 1e-3
"""In a sample, a single row could otherwise outweigh all the others beyond rounding."""


class Predicted(NamedTuple):
    """Some `rows` (s,) of a `Refits`, and their held-out `predictions` (s, k)."""

    rows: Indices
    predictions: Floats


@dataclass(frozen=True)
class Refits:
    """The `given` examples of a `table`, whose values are the machine's inputs.

    Copies of a row would give each other away, so only the first is `kept`, with the weight of them
    all. The rows that the methods take count along those.
    """

    table: TrainingTable
    given: Examples
    kept: Indices
    fitted: Fitted
    refit: Refit
    judged: Predicted
    """These are the fit's own held-out predictions."""
    settings: Settings
    resources: Resources
    seed: int

    @classmethod
    def of(cls, table: TrainingTable, given: Examples, fitted: Fitted, options: FitOptions) -> Self:
        assert fitted.refit is not None
        keys = row_hashes(np.c_[fitted.distinct, given.targets.argmax(axis=1), given.targets[:, 0]])
        _, firsts, copies = np.unique(keys, return_index=True, return_inverse=True)
        kept, places = np.unique(firsts[copies], return_inverse=True)
        weights = np.bincount(kept[places], given.weights, len(given))
        weights = weights * len(kept) / weights.sum()
        given = Examples(fitted.inputs, given.targets, weights, np.full(len(given), ALONE))
        settings, resources = options.settings(len(given)), options.resources(None)
        room = resources.memory / resources.threads / (_BYTES_A_CELL * fitted.inputs.shape[1])
        rows = int(min(max(room, _FEWEST_ROWS), settings.refit_rows))
        settings, seed = replace(settings, refit_rows=rows), options.seed()
        judged = Predicted(places[fitted.validated.rows], fitted.validated.predictions)
        return cls(table, given, kept, fitted, fitted.refit, judged, settings, resources, seed)

    def examples(self, rows: Indices) -> Examples:
        """These rows, with weights of mean 1."""
        some = self.given[self.kept[rows]]
        return replace(some, weights=np.maximum(some.weights / some.weights.mean(), _LEAST_WEIGHT))

    def truth(self, rows: Indices) -> tuple[Floats, Floats]:
        """These rows' targets and weights."""
        return self.given.targets[self.kept[rows]], self.given.weights[self.kept[rows]]

    def column(self, feature: int) -> Floats:
        return np.asarray(self.table.values[self.kept, feature], np.float64)

    def errors(self, made: Predicted) -> Floats:
        """Those (s, k) of numbers, or of probabilities."""
        targets = self.truth(made.rows)[0]
        return np.asarray(made.predictions - (targets > 0 if self.given.has_classes else targets))

    def loss(self, made: Predicted) -> float:
        """The RMSE or, for classes, the log loss."""
        error, log_loss = errors_of(made.predictions, *self.truth(made.rows))
        return log_loss if self.given.has_classes else error

    def claim(
        self, validation: Validation, features: tuple[int, ...], made: Predicted, baseline: Floats
    ) -> Claim:
        """The claim for rows that were held out by these `features`."""
        error, log_loss = errors_of(made.predictions, *self.truth(made.rows))
        plain, plain_loss = errors_of(baseline, *self.truth(made.rows))
        claim = Claim(validation, len(made.rows), error, plain, log_loss, plain_loss)
        return replace(claim, feature=features[0], further_features=features[1:])
