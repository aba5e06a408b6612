"""The one description of a fitted model, which `fit`, `inspect` and the page all show.

It is made from the model alone. `text_view.py`, `json_view.py` and `page.py` are its views.
"""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from contnet.kernels import KernelWithWidth
from contnet.models.columns.schema import Schema
from contnet.models.machines.fixed import FixedMachine, Solve
from contnet.models.machines.forecast import ForecastMachine
from contnet.models.machines.learned import LearnedMachine
from contnet.models.machines.network import NetworkMachine
from contnet.models.reports.column_summary import ColumnSummary, summarize_columns
from contnet.models.reports.ranking import Ranking
from contnet.models.target.model import TargetModel
from contnet.models.target.positive import positive_class
from contnet.models.target.provenance import Claim
from contnet.solvers.fit import Validation

_LEAST_DEVIANCE = 1.0
"""Held-out predictions from features that tell nothing seldom gain this much."""


@dataclass(frozen=True)
class Estimate:
    """The error to expect on new rows, as measured on so many held-out `rows`.

    An error is the RMSE, or the share misclassified. A figure that is not known is None.
    """

    validation: Validation
    rows: int
    error: float | None
    baseline_error: float | None
    """This is the error of the `baseline`."""
    log_loss: float | None
    baseline_log_loss: float | None
    horizon: float | None
    """A forecast's error holds this far ahead, in days or in the units of its time."""
    reach: str | None
    """This is the same in words, such as "12 months"."""
    column: str | None
    """The rows were held out by this column, if the fit chose it."""
    further_columns: tuple[str, ...]
    """These name a subject together with that column."""
    has_margin: bool

    @classmethod
    def of(cls, schema: Schema, model: TargetModel, claim: Claim) -> Self:
        features, machine = schema.features, model.machine
        horizon, reach = model.trend.horizon if model.trend else None, None
        if isinstance(machine, ForecastMachine):
            horizon = float(np.ptp(machine.timeline.times(np.array([-machine.reach, 0]))))
            reach = machine.timeline.words(machine.reach)
        return cls(
            validation=claim.validation,
            rows=claim.rows,
            column=None if claim.feature is None else features[claim.feature].name,
            further_columns=tuple(features[at].name for at in claim.further_features),
            has_margin=claim.has_margin,
            error=_if_known(claim.error),
            baseline_error=_if_known(claim.baseline_error),
            log_loss=_if_known(claim.log_loss),
            baseline_log_loss=_if_known(claim.baseline_log_loss),
            horizon=horizon,
            reach=reach,
        )


@dataclass(frozen=True)
class FixedPrior:
    """The settings of a model that is one solve with one kernel, and how that solve went."""

    kernel: str
    sigma: float | None
    inputs: int
    lam: float
    solve: Solve

    @classmethod
    def of(cls, machine: FixedMachine) -> Self:
        kernel = machine.kernel
        sigma = kernel.sigma if isinstance(kernel, KernelWithWidth) else None
        return cls(kernel.name, sigma, machine.rows.shape[1], machine.lam, machine.solve)


@dataclass(frozen=True)
class Summary:
    """What there is to say about the model of one target."""

    schema: Schema
    estimate: Estimate
    other_estimates: list[Estimate]
    """These are for new subjects or later rows, if the table hinted at such a question."""

    training_rows: int
    stored_rows: int
    """Training rows with the same features are stored as one."""
    recalled_rows: int

    units: tuple[int, ...]
    """Only an exported model is a finite network, with so many units in each hidden layer."""
    prior: str
    """It is "learned" if learned priors count for something in the blend, and else "fixed"."""
    learned_share: float
    """This much of the model rests on learned priors, and the rest on the fixed one."""
    fixed_prior: FixedPrior | None
    """It is None if priors were learnt, however little they count in the blend."""
    neighbourhoods: int
    regions: int
    """Only a very large table has regions. What is counted of its rows is then of a sample."""
    scale: str
    """A number is fitted on the plain, root or log scale."""

    suspect_lines: list[int] | None
    """The targets on these lines look wrong, the worst first. It is None if that is not known."""
    facts: tuple[str, ...]
    """These say how the training table was read. They are empty if the model did not keep them."""
    warnings: tuple[str, ...]

    model: TargetModel = field(repr=False)

    @classmethod
    def of(cls, schema: Schema, model: TargetModel) -> Self:
        machine, held_out, provenance = model.machine, model.held_out, model.provenance
        learned = machine if isinstance(machine, LearnedMachine) else None
        network = machine if isinstance(machine, NetworkMachine) else None
        return cls(
            schema=schema,
            estimate=Estimate.of(schema, model, model.claim),
            other_estimates=[Estimate.of(schema, model, each) for each in model.other_claims],
            training_rows=provenance.rows,
            stored_rows=machine.stored_rows,
            recalled_rows=len(model.recall),
            units=tuple(len(layer.T) for layer in network.layers[:-1]) if network else (),
            prior=model.prior,
            learned_share=machine.learned_share,
            fixed_prior=FixedPrior.of(machine) if isinstance(machine, FixedMachine) else None,
            neighbourhoods=machine.neighbourhoods,
            regions=len(learned.regions) if learned and learned.regions else 0,
            scale=model.link.name,
            suspect_lines=held_out.lines[held_out.suspects].tolist() if held_out else None,
            facts=provenance.facts,
            warnings=provenance.warnings,
            model=model,
        )

    @property
    def target(self) -> str:
        return self.model.target.name

    @property
    def classes(self) -> tuple[str, ...]:
        return self.model.target.categories

    @property
    def positive(self) -> str | None:
        """The class to find, if there is one."""
        index = positive_class(self.model)
        return None if index is None else self.classes[index]

    @cached_property
    def ranking(self) -> Ranking | None:
        """How the positive class is ranked among the rows that the error was measured on.

        It is None unless those rows were kept, and have both that class and another.
        """
        held_out, positive = self.model.held_out, positive_class(self.model)
        rows = held_out.judged
        is_positive = held_out.targets[rows] == positive
        if positive is None or is_positive.all() or not is_positive.any():
            return None
        chances, weights = held_out.predictions[rows, positive], held_out.weights[rows]
        ranking = Ranking.of(is_positive, chances, weights)
        # Holding rows out makes their class rarer, so a model that knows nothing ranks them last.
        if ranking.auc < 0.5 or not any(column.importance for column in self.columns):
            return Ranking.of(is_positive, np.zeros_like(chances), weights)
        return ranking

    @property
    def beats_chance(self) -> bool:
        """Whether the held-out rows are predicted better than luck would do without the features.

        It is taken to be so if that was not measured, as in a forecast, whose baseline has skill.
        """
        claim = self.model.claim
        if self.classes:
            deviance = 2 * claim.rows * (claim.baseline_log_loss - claim.log_loss)
        else:
            deviance = claim.rows * (1 - (claim.error / (claim.baseline_error or math.nan)) ** 2)
        return bool(self.estimate.reach) or not deviance < _LEAST_DEVIANCE

    @property
    def baseline(self) -> str:
        """What the model's error is compared with."""
        if self.estimate.reach:
            return "seasonal naive"
        return f"always the {'most common class' if self.classes else 'mean'}"

    @property
    def kernel(self) -> str:
        return self.fixed_prior.kernel if self.fixed_prior else "sign"

    @property
    def merged_rows(self) -> int:
        return 0 if self.units else self.training_rows - self.stored_rows

    @property
    def left_out(self) -> list[str]:
        """These columns of the training table are neither features nor the target."""
        taken = {column.position for column in (*self.schema.features, self.model.target)}
        return [name for at, name in enumerate(self.schema.names) if at not in taken]

    @cached_property
    def columns(self) -> list[ColumnSummary]:
        """The features, in the table's order. Their importance takes a while to measure."""
        return summarize_columns(self.schema, self.model)

    @property
    def ranked_columns(self) -> list[ColumnSummary]:
        """The features, from the most important down."""
        return sorted(self.columns, key=lambda column: -column.importance)

    @property
    def used_columns(self) -> list[ColumnSummary]:
        """The features that the model uses, from the most important down."""
        return [column for column in self.ranked_columns if column.used]


def _if_known(figure: float) -> float | None:
    return figure if math.isfinite(figure) else None
