"""Fitting with a learned prior: a few priors, each judged on rows that it has not seen."""

import math
import threading
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import softmax

from contnet.arrays import Floats, Indices, Scaling, typical_distance
from contnet.folds import group_folds, latest_fold, stratified_folds
from contnet.learned.embedding import Basis, Embedding
from contnet.learned.learn import Examples, Prior, learn_prior
from contnet.learned.local import ONE_FIT_ROWS, LocalFit, fit_locally, neighbourhood_size
from contnet.learned.patch import ALONE
from contnet.models.fits import calibration
from contnet.models.fits.calibration import Noise
from contnet.models.fits.learned import LearnedFit
from contnet.models.fits.learned_costs import MOST_ROWS_USED, learning_seconds, solving_seconds
from contnet.models.fits.recall import Recall, often_seen
from contnet.resources import Resources
from contnet.solvers.problem import MergedRows, Problem

_FEWEST_ROWS, MOST_COLUMNS = 40, 2000
_FOLDS = 4
_ALL_FOLDS_ROWS = 1600
"""Up to this many rows, every fold gets a prior. Larger tables need, and can afford, fewer."""
_COPIES_AS_EVIDENCE = 20
"""If so many rows have copies with their own target, any row's copy is likely to have it too."""
_LEAST_WEIGHT = 1e-12
"""Over the mean weight. A lighter row counts for nothing either, but λ over it overflows."""


class CannotLearnError(Exception):
    """The fixed prior must do. The message says why."""


def fit_learned_prior(
    given: Examples, kinds: list[str], classify: bool, resources: Resources, seed: int
) -> LearnedFit:
    """Fit a table's values, with positive weights, to ±1 for each class or to one number.

    The blocks of `given` are its groups, if it has any. `kinds` are those of `Basis.of`.
    """
    resources.progress("Preparing", 0, 1)
    problem = Problem(MergedRows.of(given.values), given.targets, given.weights)
    examples, kept = _without_copies(given, problem)
    distinct = problem.merged.group[kept]
    if len(examples) < _FEWEST_ROWS:
        raise CannotLearnError(f"learning one needs {_FEWEST_ROWS} different rows")
    scaling = Scaling.standardizing(examples.targets)
    basis = Basis.of(examples.values, kinds)
    if not (len(basis) and scaling.factor.any()):
        raise CannotLearnError("the features or the target never vary")
    if not classify:
        examples = replace(examples, targets=scaling(examples.targets))

    folds = _folds(examples, classify, seed)
    if len(folds) - np.bincount(folds[folds >= 0]).max() < _FEWEST_ROWS // 4:
        raise CannotLearnError("nearly all the rows share one group, or the latest time")
    if examples.times is not None:
        examples = replace(examples, blocks=np.where(folds == 0, 0, ALONE))
    parts, own_scores, priors = _fit_parts(basis, examples, folds, classify, resources, seed)
    # A row is judged by the prior that has not seen it. The others' scores serve only to recall.
    scores = np.stack(own_scores[:priors])[np.clip(folds, 0, priors - 1), np.arange(len(folds))]
    scores = np.hstack([scores, *own_scores[priors:]])
    scores = scores.reshape(len(folds), -1, examples.targets.shape[1]).transpose(0, 2, 1)
    unseen = (folds >= 0) & (folds < priors) & ~np.isnan(scores[:, 0, 0])
    judged = np.random.default_rng(seed).permutation(np.flatnonzero(unseen))[:MOST_ROWS_USED]
    judges = examples[judged]
    slopes, bias = _blend(scores[judged], judges, examples, classify)
    if not classify:
        slopes, bias = slopes / scaling.factor, scaling.mean
    blended = scores @ slopes + bias

    own = 1 + classify
    sizes = slopes * scores[judged].std(axis=0).mean(axis=0)
    spreads = sum(part.embedding.spreads(judges.values[:2000]) for part in parts[:priors]) + 1e-300
    mixings = [*[slopes[:own] / priors] * priors, slopes[own:]]
    fit = LearnedFit(
        rows=problem.merged.rows,
        parts=tuple(
            replace(part, members=distinct[part.members]).mixed(mixing)
            for part, mixing in zip(parts, mixings, strict=False)
            if mixing.any()
        ),
        bias=bias,
        importances=np.asarray(spreads / np.sum(spreads)),
        learned_share=float(sizes[:own].sum() / (sizes.sum() or 1)),
        training_rows=len(given),
        validation="time" if given.times is not None else "groups" if given.grouped else "rows",
        judged_rows=len(judged),
        error=math.nan,
    )
    fitted = softmax(blended, axis=1) if classify else blended
    held_out = _cross_validated(scores[judged], judges, examples) if classify else fitted[judged]
    if recall := _recall(problem, distinct, fitted):
        fit = replace(fit, recalled_rows=recall.rows, recalled_scores=recall.scores)
        if fit.validation == "rows":
            held_out = recall.left_out(problem, kept[judged], held_out)
    judges = replace(judges, targets=given.targets[kept[judged]])
    if classify:
        return _with_class_errors(fit, held_out, judges)
    return _with_intervals(fit, held_out, judges, kinds)


def _without_copies(given: Examples, problem: Problem) -> tuple[Examples, Indices]:
    """The examples with copies turned into weight, and which of the given rows are kept.

    One copy would give another away when it is held out.
    """
    kept = np.unique(problem.originals)
    weights = np.bincount(problem.originals, given.weights)[kept]
    examples = given if len(kept) == len(given) else given[kept]
    return replace(examples, weights=np.maximum(weights / weights.mean(), _LEAST_WEIGHT)), kept


def _folds(examples: Examples, classify: bool, seed: int) -> Indices:
    if examples.times is not None:
        return latest_fold(examples.times)
    if examples.grouped:
        return group_folds(examples.blocks, _FOLDS, seed)
    keys = examples.targets.argmax(axis=1) if classify else examples.targets[:, 0]
    return stratified_folds(keys, _FOLDS, seed)


def _fit_parts(
    basis: Basis,
    examples: Examples,
    folds: Indices,
    classify: bool,
    resources: Resources,
    seed: int,
) -> tuple[list[LocalFit], list[Floats], int]:
    """Fits to all the rows, their held-out scores, and how many of them have a learned prior.

    Prior i is learnt without fold i. A small table also gets a last fit with the fixed prior.
    """
    count, size = len(examples), neighbourhood_size(len(examples), resources)
    is_small = count <= ONE_FIT_ROWS
    priors = min(_FOLDS if count <= _ALL_FOLDS_ROWS else 1 + is_small, int(folds.max()) + 1)
    inner = replace(resources, threads=1) if is_small else resources
    learning = learning_seconds(count, len(basis), inner.threads)
    plain = solving_seconds(count, size, 0)
    solving = solving_seconds(count, size, classify * examples.targets.shape[1]) / inner.threads
    done, total, lock = 0.0, priors * (learning + solving) + is_small * plain, threading.Lock()

    def advance(seconds: float, share: float) -> None:
        nonlocal done
        with lock:
            done += seconds * share
            resources.progress("Fitting", min(done / total, 0.999), 1)

    def fit_part(index: int) -> tuple[LocalFit, Floats]:
        if index == priors:
            fixed = Embedding.fixed(basis, examples.values)
            prior = Prior(fixed, 0.1 * typical_distance(fixed(examples.values)), 0.0)
            return fit_locally(
                prior, examples, size, inner, seed, partial(advance, plain), search=True
            )
        seen = np.random.default_rng(seed).permutation(np.flatnonzero(folds != index))
        some = examples[seen[:MOST_ROWS_USED]]
        stepped = partial(advance, learning)
        with resources.serial_blas():  # Threads only cost time on matrices this small.
            prior = learn_prior(
                basis, some, classify, inner, seed + index, stepped, dense=not is_small
            )
        stepped = partial(advance, solving)
        return fit_locally(prior, examples, size, inner, seed, stepped, judged=folds == index)

    parts, held_out = zip(*resources.map(fit_part, range(priors + is_small)), strict=True)
    resources.progress("Fitting", 1, 1)
    return list(parts), list(held_out), priors


def _blend(
    scores: Floats, judges: Examples, examples: Examples, classify: bool
) -> tuple[Floats, Floats]:
    """The slopes (j,) and the bias (k,) that make the best of held-out `scores` (s, k, j)."""
    if classify:
        shares = np.average(examples.targets > 0, axis=0, weights=examples.weights)
        labels = judges.targets.argmax(axis=1)
        # The judges' weights are brought to the shares of the whole table, which a class of a few
        # rows would miss. One that they lack gets its share from the imagined row.
        totals = np.bincount(labels, judges.weights)
        weights = judges.weights * (shares[labels] / totals[labels] if judges.times is None else 1)
        return calibration.fit_softmax(scores, labels, weights, shares, len(judges))
    if scores.shape[2] == 1:
        return np.ones(1), np.zeros(1)
    gain, missed = scores[:, 0, 0] - scores[:, 0, 1], judges.targets[:, 0] - scores[:, 0, 1]
    share = np.clip(judges.weights @ (gain * missed) / (judges.weights @ gain**2 or 1), 0, 1)
    return np.array([share, 1 - share]), np.zeros(1)


def _cross_validated(scores: Floats, judges: Examples, examples: Examples) -> Floats:
    """The judges' probabilities from blends chosen without them, which cannot flatter them."""
    logits, tenths = np.empty(judges.targets.shape), np.arange(len(judges)) % 10
    for tenth in np.unique(tenths):
        others = np.flatnonzero(tenths != tenth) if len(judges) > 1 else tenths
        slopes, bias = _blend(scores[others], judges[others], examples, True)
        logits[tenths == tenth] = scores[tenths == tenth] @ slopes + bias
    return np.asarray(softmax(logits, axis=1))


def _with_class_errors(fit: LearnedFit, probabilities: Floats, judges: Examples) -> LearnedFit:
    wrong = probabilities.argmax(axis=1) != judges.targets.argmax(axis=1)
    losses = -np.log(np.maximum(probabilities[judges.targets > 0], 1e-300))
    error, log_loss = np.average([wrong, losses], axis=1, weights=judges.weights).tolist()
    return replace(fit, error=error, log_loss=log_loss)


def _with_intervals(
    fit: LearnedFit, predictions: Floats, judges: Examples, kinds: list[str]
) -> LearnedFit:
    residuals = (judges.targets - predictions)[:, 0]
    noise, sizes = Noise.fit(np.hstack([judges.values, predictions]), [*kinds, "number"], residuals)
    return replace(
        fit,
        error=math.sqrt(np.average(residuals**2, weights=judges.weights)),
        noise=noise,
        residuals=(residuals / sizes)[:, None],
        residual_weights=judges.weights,
    )


def _recall(problem: Problem, distinct: Indices, fitted: Floats) -> Recall | None:
    """From the held-out numbers or probabilities of the examples, which are NaN if unknown."""
    known = ~np.isnan(fitted[:, 0])
    merged = MergedRows(problem.merged.rows, distinct[known])
    means, totals = merged.pool(fitted[known], np.ones(known.sum()))
    wanted = often_seen(problem) | (problem.copied.sum() >= _COPIES_AS_EVIDENCE)
    rows = np.flatnonzero(wanted & (totals > 0))
    return Recall.of(problem, rows, means[rows])
