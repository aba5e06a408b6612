"""The infinite network of sign units (§3.3) as scikit-learn estimators."""

from typing import Any, Literal, Self, TypeAlias, get_args, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import softmax
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from contnet._calibration import conformal_radius, fit_sharpness
from contnet._errors import InputError
from contnet._kernels import KernelName
from contnet._solvers._fit import SolverName
from contnet._solvers._posterior import predictive_deviation
from contnet._targets import one_against_all
from contnet._types import Floats, Progress
from contnet.models._kernel_base import KernelEstimator, check_choice, checked_weights
from contnet.models._margin_losses import fit_margin_loss
from contnet.models._resources import this_machine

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
            ridge.model, weights, ridge.lam, noise, queries, this_machine()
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
            machine = self._machine(progress)
            ridge = fit_margin_loss(self.loss, kernel, problem, lam, machine, self._seed())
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
