"""scikit-learn's support vector machine on a precomputed kernel, one class against all."""

import math
import warnings
from typing import Literal

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVC

from contnet.arrays import Floats, Indices
from contnet.kernels import Kernel
from contnet.resources import Resources
from contnet.solvers.fit import Expansion, SolveReport
from contnet.solvers.logistic import DualSolution, centred, checked_weights, fit_logistic
from contnet.solvers.problem import Problem
from contnet.solvers.selection import RidgeFit


def fit_svm(
    gram: Floats,
    labels: Indices,
    lam: float,
    weights: Floats | None = None,
    *,
    tolerance: float = 1e-6,
    max_steps: int = 2_000_000,
) -> DualSolution:
    """For each class, minimise Σ wᵢ·max(0, 1 − yᵢ·(Kα + b)ᵢ) + (λ/2)·αᵀKα, with yᵢ = ±1.

    `gram` is (n, n) and is left unchanged; `labels` (n,) run from 0 to classes − 1. `tolerance` is
    on the margins, and `max_steps` limits LIBSVM's iterations for each class.
    """
    weights = checked_weights(gram, labels, lam, weights)
    classes = int(labels.max()) + 1
    # SVC misnumbers its support vectors when a row has no weight.
    kept = np.flatnonzero(weights)
    # LIBSVM caches K in float32, where a large constant would swallow the distances.
    matrix, means = centred(gram if len(kept) == len(gram) else gram[np.ix_(kept, kept)])
    # Its safeguards are absolute too, so K is brought to unit size, and λ with it.
    scale = float(matrix.diagonal().max())
    scale = scale if scale > 0 else 1.0
    matrix /= scale

    coefficients, bias = np.zeros((len(labels), classes)), np.zeros(classes)
    converged, steps = True, 0
    for label in range(1 if classes == 2 else 0, classes):
        svm = SVC(kernel="precomputed", C=scale / lam, tol=tolerance, max_iter=max_steps)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # The result says so instead.
            svm.fit(matrix, labels[kept] == label, sample_weight=weights[kept])
        alpha = svm.dual_coef_[0] / scale
        coefficients[kept[svm.support_], label] = alpha
        bias[label] = svm.intercept_[0] - means[svm.support_] @ alpha
        converged &= svm.fit_status_ == 0
        steps += int(svm.n_iter_[0])
    if classes == 2:
        coefficients[:, 0], bias[0] = -coefficients[:, 1], -bias[1]
    return DualSolution(coefficients, bias, converged, steps)


MarginLoss = Literal["logistic", "hinge"]

_SEARCH_ROWS = 1500
_FOLDS = 3
_DECADES = (0, -1, -2, -3, -4)
_ABSENT_CLASS_SCORE = -1e3


def fit_margin_loss(
    loss: MarginLoss,
    kernel: Kernel,
    problem: Problem,
    lam: float | None,
    resources: Resources,
    seed: int,
) -> RidgeFit:
    """The fit, in the ridge fit's form but without residuals. A λ of None is cross-validated."""
    kernel, merged = kernel.without_constant(), problem.merged
    resources.require(
        24.0 * len(merged.group) ** 2,
        f"The {loss} loss on {len(merged.group):,} rows",
        "Use the squared loss, or allow more memory.",
    )
    search_rows = 0
    if lam is None:
        part, given = problem.subsample(_SEARCH_ROWS, seed)
        lam, search_rows = _cross_validate(loss, kernel, part, resources, seed), len(given)
    rows, classes = merged.rows[merged.group], problem.targets.shape[1]
    labels = problem.targets.argmax(axis=1)
    found = _solve(loss, kernel(rows, rows), labels, classes, lam, problem.weights)
    if not found.converged:
        message = f"The {loss} fit did not converge in {found.steps} steps. Try a larger lam."
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    coefficients = np.zeros((problem.size, classes))
    np.add.at(coefficients, merged.group, found.coefficients)
    model = Expansion(kernel, merged.rows, coefficients, found.bias)
    report = SolveReport(loss, math.nan, found.steps, found.converged)
    return RidgeFit(model, lam, "direct", report, search_rows, labels[:0], problem.targets[:0])


def _solve(
    loss: MarginLoss, gram: Floats, labels: Indices, classes: int, lam: float, weights: Floats
) -> DualSolution:
    """A solution with a column for every class, also those that these rows lack."""
    present, compact = np.unique(labels, return_inverse=True)
    coefficients, bias = np.zeros((len(labels), classes)), np.full(classes, _ABSENT_CLASS_SCORE)
    if len(present) == 1:
        bias[present] = 0
        return DualSolution(coefficients, bias, True, 0)
    found = (fit_logistic if loss == "logistic" else fit_svm)(gram, compact, lam, weights)
    coefficients[:, present], bias[present] = found.coefficients, found.bias
    return DualSolution(coefficients, bias, found.converged, found.steps)


def _cross_validate(
    loss: MarginLoss, kernel: Kernel, problem: Problem, resources: Resources, seed: int
) -> float:
    """Lower λ a decade at a time, for as long as the held-out loss falls."""
    rows, labels = problem.merged.rows[problem.merged.group], problem.targets.argmax(axis=1)
    gram, weights, classes = kernel(rows, rows), problem.weights, problem.targets.shape[1]
    unit = (kernel.at_zero - float(gram.mean())) * float(weights.mean()) or 1.0
    shuffled = np.random.default_rng(seed).permutation(len(labels))
    by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
    best, least = unit, math.inf
    for done, decade in enumerate(_DECADES):
        resources.progress("Choosing λ", done, len(_DECADES))
        lam, total = float(f"{unit * 10.0**decade:.2g}"), 0.0
        for fold in range(min(_FOLDS, len(labels))):
            held = by_class[fold::_FOLDS]
            kept = np.setdiff1d(by_class, held)
            found = _solve(
                loss, gram[np.ix_(kept, kept)], labels[kept], classes, lam, weights[kept]
            )
            scores = gram[np.ix_(held, kept)] @ found.coefficients + found.bias
            total += float(weights[held] @ _losses(loss, scores, problem.targets[held]))
        if total >= least:
            break
        best, least = lam, total
    resources.progress("Choosing λ", 1, 1)
    return best


def _losses(loss: MarginLoss, scores: Floats, targets: Floats) -> Floats:
    if loss == "hinge":
        return np.asarray(np.maximum(0, 1 - targets * scores).sum(axis=1))
    return np.asarray(np.logaddexp.reduce(scores, axis=1) - scores[targets > 0])
