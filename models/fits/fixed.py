"""A fit with the paper's fixed prior: its settings, how it is made, and what it offers.

scikit-learn takes a second to load, so it is imported only where it is needed.
"""

import math
import warnings
from copy import deepcopy
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Literal, Self, TypeAlias, get_args

import numpy as np
import scipy

from contnet.arrays import (
    ITERATIVE_RESIDUAL,
    Floats,
    Indices,
    Progress,
    no_progress,
    root_mean_square,
    typical_distance,
)
from contnet.errors import InputError, counted, require_choice, require_switches, written
from contnet.folds import group_folds, latest_fold
from contnet.kernels import KernelFunction, KernelWithWidth, SignKernel, has_width, make_kernel
from contnet.models import validation
from contnet.models.computer import available_memory, local_resources, parse_size
from contnet.models.fits import calibration
from contnet.models.fits.held_out import HeldOut
from contnet.models.fits.protocol import Arrays, Fit, FitSummary
from contnet.models.fits.recall import Recall, often_seen
from contnet.models.fits.target_scale import TargetScale
from contnet.models.validation import check_magnitude, is_finite_number
from contnet.resources import ONE_THREAD, Remote, Resources
from contnet.solvers.fit import KernelFit, Validation
from contnet.solvers.problem import MergedRows, Problem
from contnet.solvers.selection import SolverName, fit_kernel_ridge

Loss: TypeAlias = Literal["squared", "logistic", "hinge"]
Scale: TypeAlias = Literal["auto", "plain", "root", "log"]

_DEFAULT_MEMORY_SHARE = 0.48
_GROUP_FOLDS = 10
_WAYS_TO_CHOOSE = {
    "rows": "leave-one-out",
    "groups": "holding out groups",
    "time": "holding out later rows",
}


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
    fit_intercept: bool = True
    prior: Literal["learned", "fixed"] = "fixed"
    """Of a table's model. Of the above, a learned prior takes only `memory` and `random_state`."""
    cluster: Remote | None = None
    """Where a learned prior's neighbourhoods are fitted, if not here."""
    scale: Scale = "auto"
    """On which a learned prior fits a target of numbers."""
    allow_negative: bool = False
    """Whether a learned prior may predict below 0 for a target that never was."""

    def __post_init__(self) -> None:
        require_choice("solver", self.solver, get_args(SolverName))
        require_choice("loss", self.loss, get_args(Loss))
        if self.lam != "auto" and not (is_finite_number(self.lam) and 0 <= self.lam <= 1e100):
            raise InputError(f'λ (lam) must be "auto" or a number from 0 up, not {self.lam!r}.')
        if self.sigma is not None and not (is_finite_number(self.sigma) and self.sigma > 0):
            raise InputError(f"σ (sigma) must be a positive number, not {self.sigma!r}.")
        if self.loss != "squared" and (self.lam == 0 or self.solver == "iterative"):
            raise InputError(f"The {self.loss} loss needs lam > 0, and has no iterative solver.")
        require_choice("scale", self.scale, get_args(Scale))
        require_switches(fit_intercept=self.fit_intercept, allow_negative=self.allow_negative)
        if self.loss != "squared" and not self.fit_intercept:
            raise InputError(f"The {self.loss} loss needs a bias. Leave fit_intercept true.")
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
        folds = group_folds(groups[kept], _GROUP_FOLDS, seed)
    elif times is not None:
        folds = latest_fold(times[kept])
    rows, targets, weights = rows[kept], targets[kept], weights[kept]
    problem = Problem(MergedRows.of(rows), targets, weights, folds, bool(settings.fit_intercept))
    sigma = settings.sigma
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
        return replace(fit, error=root_mean_square(fit.residuals, weights))
    targets = problem.targets[fit.residual_rows]
    scores, labels = np.nan_to_num(targets - fit.residuals), targets.argmax(axis=1)
    error = float(np.average(scores.argmax(axis=1) != labels, weights=weights))
    shares = np.average(problem.targets > 0, axis=0, weights=problem.weights)
    # Copies are no further evidence, and nor is a larger unit of weight.
    count = len(np.unique(problem.originals[fit.residual_rows]))
    (slope,), offsets = calibration.fit_softmax(scores[:, :, None], labels, weights, shares, count)
    return replace(fit, error=error, sharpness=float(np.clip(slope, 1e-3, 1e6)), offsets=offsets)


def _with_recall(
    fit: KernelFit, problem: Problem, resources: Resources, classify: bool
) -> KernelFit:
    often = np.flatnonzero(often_seen(problem))
    fitted = fit.scores(fit.rows[often], resources) if len(often) else np.empty((0, 1))
    recall = Recall.of(
        problem, often, scipy.special.softmax(fitted, axis=1) if classify else fitted
    )
    if recall is None:
        return fit
    scores = recall.scores
    if classify:
        scores = (scores - scores.mean(axis=1, keepdims=True)) / fit.sharpness
    return replace(fit, recalled_rows=often, recalled_scores=scores)


@dataclass(frozen=True)
class FixedFit(KernelFit, Fit):
    """One solve with a fixed kernel, as the model of a table. Its `scale` is plain."""

    scale: TargetScale = TargetScale()  # noqa: RUF009 - it is frozen, and old pickles need it
    held_out: HeldOut | None = None

    @classmethod
    def of(cls, fit: KernelFit, targets: Floats, scale: TargetScale) -> Self:
        """From the solve and the `targets` (n, k) that it was given."""
        scores = targets[fit.residual_rows] - fit.residuals
        predictions = np.full(targets.shape, np.nan)
        predictions[fit.residual_rows] = (
            scipy.special.softmax(fit.logits(scores), axis=1)
            if targets.shape[1] > 1
            else scale.means(scores)
        )
        return cls(**vars(fit), scale=scale, held_out=HeldOut(predictions, fit.residual_rows))

    def scores(self, queries: Floats, resources: Resources = ONE_THREAD) -> Floats:
        return self.scale.means(super().scores(queries, resources))

    def spread(self, queries: Floats, predictions: Floats) -> Floats:
        return np.ones_like(predictions)

    def summary(self) -> FitSummary:
        sigma = self.kernel.sigma if isinstance(self.kernel, KernelWithWidth) else None
        name = (
            f"{self.kernel.name.capitalize()}, σ = {written(sigma)}" if sigma else self.kernel.name
        )
        source = "as given"
        if self.search_rows:
            some = "" if self.search_rows == self.training_rows else "a subsample of "
            rows = counted(self.search_rows, "row")
            source = f"chosen by {_WAYS_TO_CHOOSE[self.validation]} on {some}{rows}"
        steps = f", {counted(self.status.steps, 'step')}" if self.solver == "iterative" else ""
        lines = [
            f"Kernel: {name}, on {counted(self.rows.shape[1], 'input')}",
            f"λ: {written(self.lam, 3)}, {source}",
            f"Solve: {self.solver} ({self.status.method}{steps}) on "
            f"{counted(self.training_rows, 'row')}, relative residual {self.status.residual:.1e}",
        ]
        solve = {"sigma": sigma, "inputs": self.rows.shape[1], "lambda": self.lam, **self._report()}
        judged = len(self.residual_rows)
        return FitSummary("fixed", judged, lines, kernel=self.kernel.name, solve=solve)

    def _report(self) -> dict[str, Any]:
        return {
            "search_rows": self.search_rows,
            "solver": self.solver,
            "method": self.status.method,
            "steps": self.status.steps,
            "residual": self.status.residual,
        }

    def stored(self) -> tuple[dict[str, Any], Arrays]:
        kernel = {
            "name": self.kernel.name,
            "parameter": next(iter(vars(self.kernel).values())),
            "constant": self.kernel.constant if isinstance(self.kernel, SignKernel) else 0.0,
        }
        fit = self._report() | {
            "lam": self.lam,
            "training_rows": self.training_rows,
            "loo_error": self.error if math.isfinite(self.error) else None,
            "sharpness": self.sharpness if len(self.bias) > 1 else None,
            "validation": self.validation,
        }
        arrays: Arrays = {
            "rows": self.rows,
            "coefficients": self.coefficients,
            "bias": self.bias,
            "row_weights": self.row_weights,
            "residuals": self.residuals,
            "residual_rows": self.residual_rows,
            "residual_weights": self.residual_weights,
            "recalled_rows": self.recalled_rows,
            "recalled_scores": self.recalled_scores,
            "offsets": self.offsets,
        }
        return {"kernel": kernel, "fit": fit}, {name: a for name, a in arrays.items() if a.size}
