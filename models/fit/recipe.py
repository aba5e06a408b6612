"""The fit of a table, for the command and the estimators alike. Start reading at `fit_target`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from contnet.arrays import Progress, target_matrix
from contnet.data.table import column_phrase
from contnet.errors import InputError, quoted, visible, written_cell
from contnet.learning.examples import Examples
from contnet.learning.patch import ALONE
from contnet.messages import Message, Option
from contnet.models.fit.calibrate import claim_of, distribution_of
from contnet.models.fit.fitted import Fitted
from contnet.models.fit.fixed import fit_fixed
from contnet.models.fit.forecasting import fit_forecast, is_forecast
from contnet.models.fit.holdout import Holdout, holdout_for
from contnet.models.fit.learned import fit_learned
from contnet.models.fit.options import FitOptions
from contnet.models.fit.other_claims import with_other_claims
from contnet.models.fit.records import held_out_of, provenance_of
from contnet.models.model import TableModel
from contnet.models.target.cutoffs import Cutoffs
from contnet.models.target.held_out import HeldOut
from contnet.models.target.model import TargetModel
from contnet.models.target.positive import class_index
from contnet.models.training.table import TrainingTable


def fit_targets(
    tables: Sequence[TrainingTable], progress: Progress, options: FitOptions
) -> TableModel:
    """One model of all the `tables`, each of which has one target."""

    def fitted(table: TrainingTable) -> TargetModel:
        name = f"{quoted(table.target.name)}: " if len(tables) > 1 else ""
        others = (each for each in tables if not np.may_share_memory(each.values, table.values))
        left = options.beside(sum(each.size for each in others)).beside(table.size)
        return fit_target(table, lambda stage, *work: progress(name + stage, *work), left)

    return TableModel(tables[0].schema, tuple(map(fitted, tables)))


def fit_target(table: TrainingTable, progress: Progress, options: FitOptions) -> TargetModel:
    """Fit a machine to every row, and measure on held-out rows what can be claimed of it."""
    require_two_classes(table)
    _require_scale(table, options)
    positive = class_index(table.target, options.positive, Option("positive"))
    given = _examples(table)
    holdout = holdout_for(given)
    fitted = _fit_machine(table, given, holdout, options, progress)
    model = TargetModel(
        target=table.target,
        preprocessing=fitted.preprocessing,
        imputer=fitted.imputer,
        machine=fitted.machine,
        trend=None,
        link=fitted.link,
        recall=fitted.recall,
        distribution=distribution_of(fitted, given, holdout),
        cutoffs=None,
        held_out=HeldOut.of_no_rows(fitted.machine.outputs),
        claim=claim_of(fitted, given, holdout),
        provenance=provenance_of(fitted, given, table),
        named_positive=positive,
    )
    held_out = held_out_of(model, fitted, given, table)
    model = replace(model, held_out=held_out, cutoffs=Cutoffs.of(held_out))
    return with_other_claims(model, table, given, fitted, options)


def _fit_machine(
    table: TrainingTable, given: Examples, holdout: Holdout, options: FitOptions, progress: Progress
) -> Fitted:
    if options.prior == "learned":
        if is_forecast(table):
            return fit_forecast(table, given, holdout, options, progress)
        if fitted := fit_learned(table, given, holdout, options, progress):
            return fitted
        table.notes.fact("Prior: fixed, since the features or the target never vary")
        unfit = [not column.suits_fixed_prior for column in table.schema.features]
        table = replace(table, values=np.where(unfit, np.nan, table.values))
    return fit_fixed(table, given, holdout, options, progress)


def _examples(table: TrainingTable) -> Examples:
    count = len(table.targets)
    weights = np.ones(count) if table.weights is None else table.weights
    groups = np.full(count, ALONE) if table.groups is None else table.groups
    targets = target_matrix(table.targets, len(table.classes))
    return Examples(table.values, targets, weights, groups, table.times)


def require_two_classes(table: TrainingTable) -> None:
    if len(table.classes) == 1:
        raise InputError(
            Message(
                "The target, {column}, is always {label}. Add rows of another class, or name "
                "another {--target}.",
                column=column_phrase(table.target.name),
                label=quoted(table.classes[0]),
            )
        )


def _require_scale(table: TrainingTable, options: FitOptions) -> None:
    if options.scale in ("root", "log") and (least := table.targets.min()) < 0:
        raise InputError(
            Message(
                "{--scale:{scale}} needs a target that is never negative, and {name} goes down to "
                "{least}. Leave out {--scale}.",
                scale=options.scale,
                name=quoted(table.target.name),
                least=written_cell(least),
            )
        )


def with_warnings(model: TableModel, raised: Sequence[str]) -> TableModel:
    """The model, which now remembers the warnings that were raised while it was fitted."""

    def warned(target: TargetModel) -> TargetModel:
        kept = (*target.provenance.warnings, *dict.fromkeys(map(visible, raised)))
        return replace(target, provenance=replace(target.provenance, warnings=kept))

    return TableModel(model.schema, tuple(map(warned, model.per_target)))
