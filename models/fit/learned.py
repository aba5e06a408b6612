"""Fitting with a learned prior: a few priors, each judged on rows that it has not seen, blended."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from contnet.arrays import Floats, Indices, Progress, Scaling
from contnet.learning.examples import Distinct, Examples
from contnet.learning.features import Basis
from contnet.learning.learn import Inputs
from contnet.learning.local import affordable, fit_locally
from contnet.models.columns.column import Lessons
from contnet.models.fit.blend import Blend, by_kind
from contnet.models.fit.costs import reserve_memory
from contnet.models.fit.encoding import encode
from contnet.models.fit.fitted import Fitted, Validated
from contnet.models.fit.form import Form
from contnet.models.fit.holdout import ByTime, Holdout
from contnet.models.fit.later import LaterTrial
from contnet.models.fit.link_choice import with_best_link
from contnet.models.fit.options import FitOptions
from contnet.models.fit.parts import Parts, fit_parts, fit_whole_table
from contnet.models.fit.repeats import recall_in_regions, shrinkage_of
from contnet.models.fit.trial import Trial, unwatched
from contnet.models.large.sorting import WholeTable
from contnet.models.machines.learned import LearnedMachine
from contnet.models.target.imputer import Imputer
from contnet.models.target.link import Link
from contnet.models.target.recall import Recall
from contnet.models.training.table import TrainingTable
from contnet.resources import Resources


class Learned(NamedTuple):
    """A `machine` of the `distinct` rows, what it is made of, and the `resources` that it left."""

    distinct: Distinct
    parts: Parts
    blend: Blend
    machine: LearnedMachine
    resources: Resources

    def refit(
        self, given: Examples, queries: Floats, turn: int, *, anew: bool
    ) -> tuple[Floats, Floats]:
        """This is a `Refit`, which blends one learned prior with any fixed one."""
        trial, resources = (
            self.blend.trial,
            replace(self.resources.quiet(), threads=1, cluster=None),
        )
        learned, settings = len(self.parts.learned), affordable(trial.settings, resources)
        priors = [self.parts.priors[turn % learned], *self.parts.priors[learned:]]
        if anew and len((fresh := trial.on(given)).basis):
            priors[0] = fresh.learn(turn % learned, resources, unwatched)
        examples, outputs = trial.form(given), []
        for prior in priors:
            fit, held_out = fit_locally(prior, examples, settings, resources, trial.seed, unwatched)
            outputs.append(np.vstack([fit.predict(examples.values, queries, resources), held_out]))
        asked, own = np.split(
            by_kind(np.hstack(outputs), examples.targets.shape[1]), [len(queries)]
        )
        predictions = trial.form.predictions
        return predictions(self.blend.mix(asked)), predictions(self.blend.exact(own))


def fit_learned(
    table: TrainingTable, given: Examples, holdout: Holdout, options: FitOptions, progress: Progress
) -> Fitted | None:
    """Learn priors from the `given` examples of the `table`, and blend their machines.

    It gives None if there is nothing to learn, because the features or the target never vary.
    """
    resources, seed = options.resources(progress), options.seed()
    resources.progress("Preparing", 0, 1)
    folds, lessons = _dealt(given, holdout, options, seed)
    preprocessing, inputs = encode(table, lessons, resources, seed)
    if not (inputs.kinds and Scaling.standardizing(given.targets).factor.any()):
        return None
    given = replace(given, values=preprocessing(table.values, table.texts))
    whole = table.whole and table.whole(preprocessing)
    if not (learned := learn(given, folds, inputs, holdout, options, resources, seed, whole)):
        return None
    distinct, parts, blend, machine, resources = learned
    trial, merged = blend.trial, distinct.problem.merged
    recall, held_out = _recalled(machine, blend, distinct, holdout)

    rows = trial.scored[blend.judged]
    judged = distinct.kept[rows], held_out[blend.judged], trial.given.weights[rows]
    numbers = np.array([at for at in inputs.numbers if at != inputs.time], np.intp)
    return Fitted(
        preprocessing=preprocessing,
        imputer=Imputer.of(merged.rows, machine.basis, numbers, parts.extremes),
        machine=machine,
        link=blend.trial.form.link,
        recall=recall,
        inputs=given.values,
        kinds=["unused" if at == inputs.time else kind for at, kind in enumerate(inputs.kinds)],
        distinct=merged.group,
        held_out=of_given_rows(held_out, trial, distinct),
        validated=Validated(*judged, blend.claim_rows, np.ones((len(rows), 1))),
        refit=learned.refit,
    )


def learn(
    given: Examples,
    folds: Indices,
    inputs: Inputs,
    holdout: Holdout,
    options: FitOptions,
    resources: Resources,
    seed: int,
    whole: WholeTable | None = None,
) -> Learned | None:
    """Learn priors from the encoded examples, which may be a sample of a `whole` table.

    It gives None if no feature varies.
    """
    classes = given.targets.shape[1] * given.has_classes
    some = Basis.of(given.values[:: 1 + len(given) // 5000], inputs.kinds)
    resources, learning_rows = reserve_memory(
        len(given), some, classes, options.settings(len(given)), resources
    )

    distinct = Distinct.of(given)
    settings = options.settings(whole.rows if whole else len(distinct.kept))
    settings = replace(settings.for_classes(classes), learning_rows=learning_rows)
    basis, folds = Basis.of(distinct.examples.values, inputs.kinds), folds[distinct.kept]
    kind = LaterTrial if isinstance(holdout, ByTime) else Trial
    trial = kind(distinct.examples, basis, inputs, folds, settings, seed, Form(Link())).prepared()
    if not len(trial.basis):
        return None
    trial = with_best_link(trial, options.scale, options.floor(given), resources)
    if whole:
        parts = fit_whole_table(trial, whole, given.values, distinct.kept, resources)
    else:
        parts = fit_parts(trial, resources)
    blend, merged = Blend.of(trial, parts), distinct.problem.merged
    machine = blend.machine(parts, merged.rows, merged.group[distinct.kept])
    return Learned(distinct, parts, blend, machine, resources)


def _dealt(
    given: Examples, holdout: Holdout, options: FitOptions, seed: int
) -> tuple[Indices, Lessons]:
    """Each row's fold, which is also that of its copies, and what the encoders may learn from."""
    distinct = Distinct.of(given)
    settings = options.settings(len(distinct.kept))
    folds = holdout.folds(distinct.examples, settings.folds, seed)
    folds = folds[np.searchsorted(distinct.kept, distinct.problem.originals)]
    seen = folds != np.arange(min(settings.priors, folds.max() + 1))[:, None]
    return folds, Lessons(given.targets, seen, holdout.units(given))


def _recalled(
    machine: LearnedMachine, blend: Blend, distinct: Distinct, holdout: Holdout
) -> tuple[Recall, Floats]:
    """What to recall, and the scored rows' held-out predictions once that is counted."""
    problem, held_out, outputs = distinct.problem, blend.held_out(), machine.outputs
    if machine.regions:
        repeats = problem.size < len(problem.targets) and holdout.name != "time"
        return recall_in_regions(machine.regions.in_use() if repeats else (), outputs), held_out
    rows = problem.merged.group[distinct.kept[blend.trial.scored]]
    shrinkage = shrinkage_of(problem, rows, blend.predictions(blend.mix))
    if shrinkage is None:
        return Recall.of((), outputs), held_out
    if holdout.name == "rows":
        held_out = shrinkage.left_out(problem, distinct.kept, held_out)
    return Recall.of([(machine.rows[shrinkage.rows], shrinkage.scores)], outputs), held_out


def of_given_rows(held_out: Floats, trial: Trial, distinct: Distinct) -> Floats:
    """Each given row's prediction, from those of the scored rows. A copy has its original's."""
    predictions = np.full(distinct.problem.targets.shape, np.nan)
    predictions[distinct.kept[trial.scored]] = held_out
    return predictions[distinct.problem.originals]
