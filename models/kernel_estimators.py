"""What the two kernel estimators share: parameters, input checks and the fitted state."""

import math
import warnings
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal, Self, TypeAlias, get_args, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from contnet.arrays import (
    ITERATIVE_RESIDUAL,
    LARGEST_VALUE,
    Floats,
    Progress,
    no_progress,
    one_against_all,
)
from contnet.errors import InputError
from contnet.kernels import Kernel, KernelName, make_kernel, typical_distance
from contnet.models.calibration import conformal_radius, fit_sharpness
from contnet.models.computer import available_memory, local_resources, parse_size
from contnet.models.margin_losses import fit_margin_loss
from contnet.resources import Resources
from contnet.solvers.cholesky import predictive_deviation
from contnet.solvers.problem import MergedRows, Problem
from contnet.solvers.selection import RidgeFit, SolverName, fit_kernel_ridge

_DEFAULT_MEMORY_SHARE = 0.48


@dataclass(frozen=True)
class FittedState:
    """All that a fitted estimator knows, as arrays and numbers.

    `row_weights` (m,) belong to the model's distinct rows, and `residual_weights` (s,) to the
    ridge fit's residuals. `training_rows` counts the given rows that have any weight.
    """

    ridge: RidgeFit
    training_rows: int
    row_weights: Floats
    residual_weights: Floats


class KernelEstimator(BaseEstimator):  # type: ignore[misc]
    lam: float | Literal["auto"]
    kernel: KernelName
    sigma: float | None
    solver: SolverName
    memory: str | float | None
    random_state: Any
    _state: FittedState

    @property
    def lambda_(self) -> float:
        return self._state.ridge.lam

    @property
    def solver_(self) -> str:
        return self._state.ridge.solver

    @property
    def residual_(self) -> float:
        return self._state.ridge.report.residual

    @property
    def n_merged_(self) -> int:
        return self._state.training_rows - len(self._state.row_weights)

    @property
    def n_loo_samples_(self) -> int:
        return len(self._state.ridge.residual_rows)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_state")

    def _check_parameters(self) -> None:
        for name, choices in (("kernel", KernelName), ("solver", SolverName)):
            check_choice(name, getattr(self, name), get_args(choices))
        if self.lam != "auto" and not (_is_number(self.lam) and 0 <= self.lam <= 1e100):
            raise InputError(f'λ (lam) must be "auto" or a number from 0 up, not {self.lam!r}.')
        if self.sigma is not None and not (_is_number(self.sigma) and self.sigma > 0):
            raise InputError(f"σ (sigma) must be a positive number, not {self.sigma!r}.")
        if self.memory is not None:
            parse_size(self.memory)

    def _problem(self, rows: Floats, targets: Floats, weights: Floats) -> tuple[Kernel, Problem]:
        _check_magnitude(rows, "X")
        _check_magnitude(targets, "y")
        if not weights.all():
            rows, targets, weights = (values[weights > 0] for values in (rows, targets, weights))
        problem = Problem(MergedRows.of(rows), targets, weights)
        sigma = self.sigma
        if self.kernel != "sign" and sigma is None:
            sigma = typical_distance(rows, weights) / 2  # scikit-learn's gamma="scale"
        return make_kernel(self.kernel, rows, sigma), problem

    def _resources(self, progress: Progress | None = None) -> Resources:
        """By default a fit leaves over half of the free memory to others."""
        if self.memory is not None:
            budget = parse_size(self.memory)
        else:
            budget = available_memory() * (1 if self.solver == "direct" else _DEFAULT_MEMORY_SHARE)
        return local_resources(budget, progress or no_progress)

    def _seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31))

    def _fit_ridge(self, kernel: Kernel, problem: Problem, progress: Progress | None) -> RidgeFit:
        lam = None if self.lam == "auto" else float(self.lam)
        resources = self._resources(progress)
        if problem.is_mostly_copies and problem.size > 1:
            warnings.warn(
                "Most rows have an exact copy, so leave-one-out leaves a row's copies out with "
                "it. Its error is that on rows unlike any training row.",
                stacklevel=3,
            )
        ridge = fit_kernel_ridge(kernel, problem, lam, self.solver, resources, self._seed())
        if ridge.solver == "iterative" and ridge.report.residual > ITERATIVE_RESIDUAL:
            warnings.warn(
                f"Conjugate gradients stopped at a residual of {ridge.report.residual:.1e}, "
                f"short of {ITERATIVE_RESIDUAL:.0e}. A larger λ, or more memory, converges sooner.",
                ConvergenceWarning,
                stacklevel=3,
            )
        return ridge

    def _keep(self, ridge: RidgeFit, problem: Problem) -> None:
        weights = problem.weights
        totals = problem.systems.full_weights
        self._state = FittedState(ridge, len(weights), totals, weights[ridge.residual_rows])

    def _queries(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        queries: Floats = validate_data(self, X, dtype=np.float64, reset=False)
        _check_magnitude(queries, "X")
        return queries

    def _scores(self, queries: Floats) -> Floats:
        return self._state.ridge.model.predict(queries, local_resources())


def checked_weights(sample_weight: ArrayLike | None, rows: int) -> Floats:
    if sample_weight is None:
        return np.ones(rows)
    if isinstance(sample_weight, Real):
        sample_weight = np.full(rows, sample_weight)
    weights: Floats = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, copy=True, input_name="sample_weight"
    )
    if weights.shape != (rows,):
        raise InputError(f"sample_weight must have the shape {(rows,)}, not {weights.shape}.")
    if weights.min() < 0 or not weights.any():
        raise InputError("sample_weight must have no negative weight, and not all weights zero.")
    return weights


def check_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def _check_magnitude(values: Floats, name: str) -> None:
    if max(values.max(), -values.min()) > LARGEST_VALUE:
        raise InputError(f"{name} has values beyond {LARGEST_VALUE:.0e}. Rescale them.")


Loss: TypeAlias = Literal["squared", "logistic", "hinge"]


class SignKernelRegressor(MultiOutputMixin, RegressorMixin, KernelEstimator):  # type: ignore[misc]
    """Kernel ridge regression with the kernel 1 − θ‖x − y‖ and an unpenalised bias.

    Solves (K + λW⁻¹)α + b·1 = y with 1ᵀα = 0, which has a solution for every λ ≥ 0. Features are
    used as given: put a `StandardScaler` first unless they share a unit.

    Parameters
    ----------
    lam : float or "auto", default="auto"
        The weight decay λ. "auto" minimises the squared leave-one-out residuals, 0 included.
    kernel : {"sign", "gaussian"}, default="sign"
    sigma : float, optional
        The width in exp(−‖x − y‖²/(2σ²)). By default, half the root-mean-square distance between
        rows. The sign kernel has no width, and ignores it.
    solver : {"auto", "direct", "iterative"}, default="auto"
        "direct" takes O(n³) time and 12·n² bytes. "iterative" reaches the same model, to a
        residual of 1e-4, within `memory`. "auto" is direct up to 15,000 distinct rows, if they fit.
    memory : str or float, optional
        The fit's budget, as "4GB" or in bytes. By default, just under half of what is free.
    random_state : int, RandomState or None, default=0
        Draws the subsamples of a table with over 2,000 distinct rows.

    Attributes
    ----------
    lambda_ : float
        The λ that was used.
    loo_error_ : float
        The leave-one-out root-mean-square error: exact after a direct fit, and from a subsample
        after an iterative one.
    n_loo_samples_ : int
        The rows behind `loo_error_` and the intervals.
    n_merged_ : int
        The rows that repeated another's features.
    solver_ : {"direct", "iterative"}
    residual_ : float
        The relative residual of the solved system.
    """

    def __init__(
        self,
        lam: float | Literal["auto"] = "auto",
        *,
        kernel: KernelName = "sign",
        sigma: float | None = None,
        solver: SolverName = "auto",
        memory: str | float | None = None,
        random_state: Any = 0,
    ) -> None:
        self.lam = lam
        self.kernel = kernel
        self.sigma = sigma
        self.solver = solver
        self.memory = memory
        self.random_state = random_state

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        progress: Progress | None = None,
    ) -> Self:
        """Fit to X (n, d) and y, (n,) or (n, outputs). `progress` gets (stage, done, total).

        Leave-one-out removes a row with all its weight. Raises `RunError` rather
        than keep a solution that cannot be trusted.
        """
        self._check_parameters()
        rows, values = validate_data(
            self, X, y, dtype=np.float64, multi_output=True, y_numeric=True
        )
        targets = np.asarray(values, np.float64).reshape(len(rows), -1)
        kernel, problem = self._problem(rows, targets, checked_weights(sample_weight, len(rows)))
        self._keep(self._fit_ridge(kernel, problem, progress), problem)
        self._flat_targets = values.ndim == 1
        return self

    @property
    def loo_error_(self) -> float:
        squares = (self._state.ridge.residuals**2).mean(axis=1)
        return float(np.sqrt(np.average(squares, weights=self._state.residual_weights)))

    @overload
    def predict(self, X: ArrayLike, return_std: Literal[False] = False) -> Floats: ...
    @overload
    def predict(self, X: ArrayLike, return_std: Literal[True]) -> tuple[Floats, Floats]: ...
    def predict(self, X: ArrayLike, return_std: bool = False) -> Floats | tuple[Floats, Floats]:
        """The predictions and, if asked, the standard deviation of a new observation at each row.

        The deviations are the Gaussian process's, in the target's units. They cost as much as a
        fit, and are refused after an iterative one.
        """
        queries = self._queries(X)
        if not return_std:
            return self._shaped(self._scores(queries))
        ridge, weights = self._state.ridge, self._state.row_weights
        if ridge.solver == "iterative":
            raise InputError(
                "return_std needs a dense factorisation, and this model was fitted iteratively. "
                'Use predict_interval, or fit with solver="direct".'
            )
        noise = ridge.lam * self._state.training_rows / float(weights.sum())  # At the mean weight.
        deviation = predictive_deviation(
            ridge.model, weights, ridge.lam, noise, queries, local_resources()
        )
        return self._shaped(self._scores(queries)), self._shaped(deviation)

    def predict_interval(self, X: ArrayLike, level: float = 0.9) -> tuple[Floats, Floats]:
        """Lower and upper bounds that hold about `level` of new rows like the training ones."""
        queries = self._queries(X)
        radius = self._interval_radius(level)
        centre = self._scores(queries)
        return self._shaped(centre - radius), self._shaped(centre + radius)

    def _interval_radius(self, level: float) -> Floats:
        return conformal_radius(self._state.ridge.residuals, self._state.residual_weights, level)

    def _shaped(self, values: Floats) -> Floats:
        return values[:, 0] if self._flat_targets else values


class SignKernelClassifier(ClassifierMixin, KernelEstimator):  # type: ignore[misc]
    """Classification with the kernel 1 − θ‖x − y‖: by default, ridge on targets of ±1.

    Features are used as given: put a `StandardScaler` first unless they share a unit.

    Parameters
    ----------
    loss : {"squared", "logistic", "hinge"}, default="squared"
        The paper's three machines. The last two need λ > 0 and the whole kernel matrix in memory,
        and choose λ by cross-validation on up to 1,500 rows. "hinge" has no `predict_proba`.
    lam, kernel, sigma, solver, memory, random_state
        As in `SignKernelRegressor`.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
    loo_error_ : float
        The share of rows that leave-one-out misclassifies; NaN unless the loss is squared.
    lambda_, n_loo_samples_, n_merged_, solver_, residual_
        As in `SignKernelRegressor`.
    """

    def __init__(
        self,
        lam: float | Literal["auto"] = "auto",
        *,
        loss: Loss = "squared",
        kernel: KernelName = "sign",
        sigma: float | None = None,
        solver: SolverName = "auto",
        memory: str | float | None = None,
        random_state: Any = 0,
    ) -> None:
        self.lam = lam
        self.loss = loss
        self.kernel = kernel
        self.sigma = sigma
        self.solver = solver
        self.memory = memory
        self.random_state = random_state

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        progress: Progress | None = None,
    ) -> Self:
        """Fit to X (n, d) and labels y (n,). The rest is as in `SignKernelRegressor.fit`."""
        self._check_parameters()
        check_choice("loss", self.loss, get_args(Loss))
        if self.loss != "squared" and (self.lam == 0 or self.solver == "iterative"):
            raise InputError(f"The {self.loss} loss needs lam > 0, and has no iterative solver.")
        rows, values = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(values)
        classes, labels = np.unique(values, return_inverse=True)
        weights = checked_weights(sample_weight, len(rows))
        if len(np.unique(labels[weights > 0])) < 2:
            raise InputError("Classification needs at least two classes, and y has only one class.")
        kernel, problem = self._problem(rows, one_against_all(labels, len(classes)), weights)
        if self.loss == "squared":
            ridge = self._fit_ridge(kernel, problem, progress)
            targets, weights = (
                problem.targets[ridge.residual_rows],
                problem.weights[ridge.residual_rows],
            )
            scores, labels = targets - ridge.residuals, targets.argmax(axis=1)
            self.loo_error_ = float(np.average(scores.argmax(axis=1) != labels, weights=weights))
            self._sharpness = fit_sharpness(scores, labels, weights)
        else:
            lam = None if self.lam == "auto" else float(self.lam)
            resources = self._resources(progress)
            ridge = fit_margin_loss(self.loss, kernel, problem, lam, resources, self._seed())
            self.loo_error_, self._sharpness = float("nan"), 1.0
        self.classes_ = classes
        self._keep(ridge, problem)
        return self

    def decision_function(self, X: ArrayLike) -> Floats:
        """A score for each class (n, classes); with two classes, the second's lead (n,)."""
        scores = self._scores(self._queries(X))
        return (scores[:, 1] - scores[:, 0]) / 2 if len(self.classes_) == 2 else scores

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The class with the largest score."""
        best = self._scores(self._queries(X)).argmax(axis=1)
        return np.asarray(self.classes_[best])

    @available_if(lambda self: self.loss != "hinge")  # type: ignore[untyped-decorator]
    def predict_proba(self, X: ArrayLike) -> Floats:
        """Probabilities (n, classes). For the squared loss, calibrated on leave-one-out scores."""
        scores = self._scores(self._queries(X))
        return np.asarray(softmax(self._sharpness * scores, axis=1))
