"""Fitting with a learned prior: a few priors, each judged on rows that it has not seen, blended."""

import math
import threading
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import softmax

from contnet.arrays import Floats, Indices, Scaling
from contnet.folds import group_folds, latest_fold, stratified_folds
from contnet.learned.examples import Examples
from contnet.learned.features import Basis
from contnet.learned.learn import Inputs
from contnet.learned.local import MEDIUM_ROWS, ONE_FIT_ROWS, LocalFit, neighbourhood_size
from contnet.models.fits.drift import with_season
from contnet.models.fits.held_out import HeldOut
from contnet.models.fits.judging import (
    best_blend,
    cross_validated,
    from_squared_loss,
    with_class_errors,
    with_intervals,
)
from contnet.models.fits.learned import LearnedFit
from contnet.models.fits.learned_costs import MOST_ROWS_USED, learning_seconds, solving_seconds
from contnet.models.fits.parts import Trial, without_copies
from contnet.models.fits.recall import recall_of
from contnet.models.fits.regional_fit import blended_regions, fit_regions, with_recall
from contnet.models.fits.regions import Regions
from contnet.models.fits.sorting import WholeTable
from contnet.models.fits.target_form import with_best_form
from contnet.models.fits.target_scale import ScaleName
from contnet.resources import Resources
from contnet.solvers.problem import MergedRows, Problem

_FEWEST_ROWS = 40
_FOLDS = 4
_ALL_FOLDS_ROWS = 1600
"""Up to this many rows, every fold gets a prior. Larger tables need, and can afford, fewer."""


class CannotLearnError(Exception):
    """The fixed prior must do. The message says why."""


def fit_learned_prior(
    given: Examples,
    inputs: Inputs,
    resources: Resources,
    seed: int,
    scale: ScaleName | None = None,
    floor: float = -math.inf,
    sample: int = MOST_ROWS_USED,
    whole: WholeTable | None = None,
) -> LearnedFit:
    """Fit a table's inputs, with positive weights, to ±1 for each class or to one number.

    The blocks of `given` are its groups, if it has any. A number is fitted on the `scale`, which by
    default is chosen, and is never predicted below `floor`. A prior learns from at most `sample`
    rows. If `given` is a sample of a `whole` table, the machine is fitted to all of that.
    """
    resources.progress("Preparing", 0, 1)
    problem = Problem(MergedRows.of(given.values), given.targets, given.weights)
    examples, kept = without_copies(given, problem)
    distinct, classify = problem.merged.group[kept], given.targets.shape[1] > 1
    trial = replace(_trial(examples, inputs, seed), sample=sample)
    if not classify:
        trial = with_best_form(trial, scale, floor, resources)
    regions = None
    if whole:
        regions, held = _fit_whole(trial, whole, given.values, kept, resources)
        parts, own_outputs, priors = [regions.coarse], [held], 1
    else:
        parts, own_outputs, priors = _fit_parts(trial, resources)
    outputs, judged, claiming = _held_out(trial, own_outputs, priors)
    rows = trial.scored[judged]
    judges = trial.examples[rows[:claiming]]
    slopes, bias = best_blend(outputs[judged[:claiming]], judges, trial.examples)
    blended, own = outputs @ slopes + bias, 1 + classify
    sizes = slopes * outputs[judged].std(axis=0).mean(axis=0)
    if trial.scale:
        slopes, bias = slopes / trial.standard.factor, trial.standard.mean
    mixings = [*[slopes[:own] / priors] * priors, slopes[own:]]
    fit = LearnedFit(
        rows=problem.merged.rows,
        parts=tuple(
            replace(part, members=distinct[part.members]).mixed(mixing)
            for part, mixing in zip(parts, mixings, strict=False)
            if mixing.any() or regions
        ),
        bias=bias,
        learned_share=float(sizes[:own].sum() / (sizes.sum() or 1)),
        training_rows=whole.rows if whole else len(given),
        validation="time" if given.times is not None else "groups" if given.grouped else "rows",
        judged_rows=claiming,
        error=math.nan,
        drift=trial.drift,
        numbers=np.array([at for at in inputs.numbers if at != inputs.time], np.intp),
    )
    if regions:
        regions = replace(regions, coarse=fit.parts[0], gain=1.0 if classify else float(slopes[0]))
        if classify:  # Only the squared loss has exact held-out outputs for every row.
            exact, shift = best_blend(outputs[judged, :, :1], judges, examples)
            regions = blended_regions(regions, slopes, np.r_[exact, 0], shift - bias)
        fit = replace(fit, regions=regions)
    if trial.scale:
        scores = trial.scores(blended, trial.scored)
        fit = replace(fit, scale=trial.calibrated(scores[judged], rows))
        fitted = fit.scale.means(scores)
        unseen = fitted.copy()
    else:
        fitted, unseen = (
            softmax(blended, axis=1),
            from_squared_loss(outputs, judged, judges, examples),
        )
        unseen[judged] = cross_validated(outputs[judged], judges, examples)
    if whole:
        if problem.size < len(given) and fit.validation != "time":
            fit = with_recall(fit)
    elif recall := recall_of(problem, distinct[trial.scored], fitted):
        fit = replace(fit, recalled_rows=recall.rows, recalled_scores=recall.scores)
        if fit.validation == "rows":
            unseen = recall.left_out(problem, kept, unseen)
    held_out, predictions = unseen[judged], np.full(given.targets.shape, np.nan)
    scored, first = np.unique(trial.scored, return_index=True)  # Forecasts may overlap.
    predictions[kept[scored]] = unseen[first]
    fit = replace(fit, held_out=HeldOut(predictions[problem.originals], kept[rows]))
    if classify:
        return with_class_errors(fit, held_out, judges)
    return with_intervals(fit, held_out, trial, rows)


def _trial(examples: Examples, inputs: Inputs, seed: int) -> Trial:
    """The examples with their features and their folds, if a prior can be learnt from them."""
    if len(examples) < _FEWEST_ROWS:
        raise CannotLearnError(f"learning one needs {_FEWEST_ROWS} different rows")
    basis, targets = Basis.of(examples.values, inputs.kinds), examples.targets
    if not (len(basis) and Scaling.standardizing(targets).factor.any()):
        raise CannotLearnError("the features or the target never vary")
    if examples.times is not None:
        folds = latest_fold(examples.times)
    elif examples.grouped:
        folds = group_folds(examples.blocks, _FOLDS, seed)
    else:
        folds = stratified_folds(
            targets.argmax(axis=1) if targets.shape[1] > 1 else targets[:, 0], _FOLDS, seed
        )
    if len(folds) - np.bincount(folds[folds >= 0]).max() < _FEWEST_ROWS // 4:
        raise CannotLearnError("nearly all the rows share one group, or the latest time")
    if inputs.time is not None and inputs.kinds[inputs.time] == "number":
        earlier = examples[np.flatnonzero(folds)]
        basis = with_season(
            basis,
            inputs.time,
            earlier.values,
            Scaling.standardizing(targets)(earlier.targets)[:, 0],
        )
    return Trial(examples, basis, inputs, folds, seed)


def _fit_parts(trial: Trial, resources: Resources) -> tuple[list[LocalFit], list[Floats], int]:
    """Machines on all the rows, their held-out outputs, and how many of them have a learned prior.

    A small table also gets a last machine with the fixed prior.
    """
    count, outputs = trial.given.targets.shape
    is_small, size = count <= ONE_FIT_ROWS, neighbourhood_size(count, resources)
    priors = _FOLDS if count <= _ALL_FOLDS_ROWS else 2 if count <= MEDIUM_ROWS else 1
    if trial.given.times is None:
        priors = min(priors, int(trial.folds.max()) + 1)
    # Priors run side by side, unless there are cores to spare or a cluster to share each one.
    inner, outer = resources, replace(resources, threads=1)
    if is_small or (priors >= resources.threads and not resources.cluster):
        inner, outer = replace(outer, memory=resources.memory / resources.threads), resources
    learning = learning_seconds(count, len(trial.basis), inner.threads)
    plain = solving_seconds(count, size, 0)
    solving = solving_seconds(count, size, outputs if outputs > 1 else 0) / inner.threads
    done, total, lock = 0.0, priors * (learning + solving) + is_small * plain, threading.Lock()

    def advance(seconds: float, share: float) -> None:
        nonlocal done
        with lock:
            done += seconds * share
            resources.progress("Fitting", min(done / total, 0.999), 1)

    def fit_part(index: int) -> tuple[LocalFit, Floats]:
        if index == priors:
            return trial.solve(trial.fixed_prior(), None, inner, partial(advance, plain))
        prior = trial.learn(index, inner, partial(advance, learning))
        return trial.solve(prior, index, inner, partial(advance, solving))

    parts, held_out = zip(*outer.map(fit_part, range(priors + is_small)), strict=True)
    resources.progress("Fitting", 1, 1)
    return list(parts), list(held_out), priors


def _fit_whole(
    trial: Trial, whole: WholeTable, sample: Floats, kept: Indices, resources: Resources
) -> tuple[Regions, Floats]:
    """One prior's machine on a whole table, and the held-out outputs of the trial's rows."""
    done = 0.0

    def advance(share: float) -> None:
        nonlocal done
        resources.progress("Learning the prior", done := min(done + share, 0.999), 1)

    prior = trial.learn(0, resources, advance)
    regions, held_out = fit_regions(trial, prior, whole, sample, kept, resources)
    if trial.given.times is not None:
        held_out = trial.forecast(prior, resources, lambda _: None)
    return regions, held_out


def _held_out(trial: Trial, outputs: list[Floats], priors: int) -> tuple[Floats, Indices, int]:
    """The outputs (scored rows, k, kinds of machine), and the places of those that can be trusted.

    The claimed error rests on so many of the first places as the last value says.
    """
    learned, folds = np.stack(outputs[:priors]), trial.folds
    if trial.given.times is not None:
        own, judged = learned.mean(axis=0), np.arange(learned.shape[1])
        claiming = len(trial.forecasts[0][1])
    else:  # A row is judged by the prior that has not seen it. The other rows serve only to recall.
        own = learned[np.minimum(folds, priors - 1), np.arange(len(folds))]
        unseen = np.flatnonzero((folds < priors) & ~np.isnan(own[:, 0]))
        judged = np.random.default_rng(trial.seed).permutation(unseen)[:MOST_ROWS_USED]
        claiming = len(judged)
    stacked = np.hstack([own, *outputs[priors:]]).reshape(
        len(own), -1, trial.given.targets.shape[1]
    )
    return stacked.transpose(0, 2, 1), judged, claiming
