"""The one way from rows, targets and a user's settings to a whole `KernelFit`.

scikit-learn takes a second to load, so it is imported only where it is needed.
"""

import warnings
from copy import deepcopy
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
from scipy.special import softmax

from contnet.arrays import (
    ITERATIVE_RESIDUAL,
    Floats,
    Indices,
    Progress,
    no_progress,
    typical_distance,
)
from contnet.errors import InputError, require_choice
from contnet.kernels import KernelFunction, has_width, make_kernel
from contnet.models import validation
from contnet.models.computer import available_memory, local_resources, parse_size
from contnet.models.fits import calibration
from contnet.models.validation import check_magnitude, is_finite_number
from contnet.resources import Remote, Resources
from contnet.solvers.fit import KernelFit, Validation
from contnet.solvers.problem import MergedRows, Problem
from contnet.solvers.selection import SolverName, fit_kernel_ridge

Loss: TypeAlias = Literal["squared", "logistic", "hinge"]

_DEFAULT_MEMORY_SHARE = 0.48
_GROUP_FOLDS = 10


@dataclass(frozen=True)
class FitSettings:
    """The parameters of the kernel estimators, checked. `SignKernelRegressor` explains them."""

    lam: float | Literal["auto"] = "auto"
    kernel: str | KernelFunction = "sign"
    sigma: float | None = None
    loss: Loss = "squared"
    solver: SolverName = "auto"
    memory: str | float | None = None
    random_state: Any = 0
    prior: Literal["learned", "fixed"] = "fixed"
    """Of a table's model. A learned prior takes only `memory` and `random_state` from the rest."""
    cluster: Remote | None = None
    """Where a learned prior's neighbourhoods are fitted, if not here."""

    def __post_init__(self) -> None:
        require_choice("solver", self.solver, get_args(SolverName))
        require_choice("loss", self.loss, get_args(Loss))
        if self.lam != "auto" and not (is_finite_number(self.lam) and 0 <= self.lam <= 1e100):
            raise InputError(f'λ (lam) must be "auto" or a number from 0 up, not {self.lam!r}.')
        if self.sigma is not None and not (is_finite_number(self.sigma) and self.sigma > 0):
            raise InputError(f"σ (sigma) must be a positive number, not {self.sigma!r}.")
        if self.loss != "squared" and (self.lam == 0 or self.solver == "iterative"):
            raise InputError(f"The {self.loss} loss needs lam > 0, and has no iterative solver.")
        if self.memory is not None:
            parse_size(self.memory)

    def resources(self, progress: Progress | None) -> Resources:
        """By default a fit leaves over half of the free memory to others."""
        if self.memory is not None:
            budget = parse_size(self.memory)
        else:
            budget = available_memory() * (1 if self.solver == "direct" else _DEFAULT_MEMORY_SHARE)
        return replace(local_resources(budget, progress or no_progress), cluster=self.cluster)

    def seed(self) -> int:
        if isinstance(self.random_state, Integral) and int(self.random_state) >= 0:
            return int(self.random_state)
        from sklearn.utils import check_random_state

        with validation.as_input_error():
            return int(check_random_state(self.random_state).randint(2**31))


def fit_kernel_machine(
    settings: FitSettings,
    rows: Floats,
    targets: Floats,
    weights: Floats,
    progress: Progress | None,
    *,
    classify: bool,
    groups: Indices | None = None,
    times: Floats | None = None,
) -> KernelFit:
    """Fit `rows` (n, d) to `targets` (n, k), which are ±1 for classes.

    λ and the error come from single rows left out, or whole `groups`, or the latest `times`.
    """
    check_magnitude(rows, "X")
    check_magnitude(targets, "y")
    resources, seed = settings.resources(progress), settings.seed()
    kept, folds = slice(None) if weights.all() else weights > 0, None
    if groups is not None:
        folds = calibration.group_folds(groups[kept], _GROUP_FOLDS, seed)
    elif times is not None:
        folds = calibration.latest_fold(times[kept])
    rows, targets, weights = rows[kept], targets[kept], weights[kept]
    problem, sigma = Problem(MergedRows.of(rows), targets, weights, folds), settings.sigma
    if has_width(settings.kernel) and sigma is None:
        sigma = typical_distance(rows, weights) / 2  # scikit-learn's gamma="scale"
    # A copy, or a later change to the user's object would change the fitted model.
    kernel = make_kernel(deepcopy(settings.kernel), problem.merged.rows, sigma)
    lam = None if settings.lam == "auto" else float(settings.lam)
    if settings.loss == "squared":
        fit = fit_kernel_ridge(kernel, problem, lam, settings.solver, resources, seed)
        fit = _with_error(fit, problem, classify)
    else:
        from contnet.models.fits.margin_losses import fit_margin_loss

        fit = fit_margin_loss(settings.loss, kernel, problem, lam, resources, seed)
    if fit.solver == "iterative" and fit.status.residual > ITERATIVE_RESIDUAL:
        from sklearn.exceptions import ConvergenceWarning

        warnings.warn(
            f"Conjugate gradients stopped at a residual of {fit.status.residual:.1e}, "
            f"short of {ITERATIVE_RESIDUAL:.0e}. A larger λ, or more memory, converges sooner.",
            ConvergenceWarning,
            stacklevel=4,
        )
    fit = replace(fit, training_rows=len(rows), row_weights=problem.systems.full_weights)
    held_out: Validation = "groups" if groups is not None else "rows" if times is None else "time"
    fit = replace(fit, validation=held_out)
    return _with_recall(fit, problem, resources, classify) if lam is None else fit


def _with_error(fit: KernelFit, problem: Problem, classify: bool) -> KernelFit:
    weights = fit.residual_weights
    if not classify:
        squares = (fit.residuals**2).mean(axis=1)
        return replace(fit, error=float(np.sqrt(np.average(squares, weights=weights))))
    targets = problem.targets[fit.residual_rows]
    scores, labels = np.nan_to_num(targets - fit.residuals), targets.argmax(axis=1)
    error = float(np.average(scores.argmax(axis=1) != labels, weights=weights))
    shares = np.average(problem.targets > 0, axis=0, weights=problem.weights)
    # Copies are no further evidence, and nor is a larger unit of weight.
    group = problem.merged.group[fit.residual_rows]
    count = int(np.sum(~problem.copied[group])) + len(np.unique(group[problem.copied[group]]))
    (slope,), offsets = calibration.fit_softmax(scores[:, :, None], labels, weights, shares, count)
    return replace(fit, error=error, sharpness=float(np.clip(slope, 1e-3, 1e6)), offsets=offsets)


def _with_recall(
    fit: KernelFit, problem: Problem, resources: Resources, classify: bool
) -> KernelFit:
    often = np.flatnonzero(calibration.often_seen(np.bincount(problem.merged.group)))
    if not len(often):
        return fit
    fitted = fit.scores(fit.rows[often], resources)
    fitted = softmax(fitted, axis=1) if classify else fitted
    if (scores := calibration.recalled(problem, often, fitted, classify)) is None:
        return fit
    if classify:
        scores = (np.log(scores) - np.log(scores).mean(axis=1, keepdims=True)) / fit.sharpness
    return replace(fit, recalled_rows=often, recalled_scores=scores)
