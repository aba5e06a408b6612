"""The convex network of §3.1, sign units under an L¹ penalty, as scikit-learn estimators."""

import warnings
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from contnet.arrays import Floats, finite_array, one_against_all
from contnet.errors import InputError, require_counts, require_numbers
from contnet.models.computer import local_resources
from contnet.models.validation import (
    all_or_nothing,
    as_input_error,
    check_magnitude,
    checked_data,
    is_finite_number,
)
from contnet.solvers.convex import fit_convex_network
from contnet.solvers.l1 import sign_network_values

__all__ = ["ConvexNetClassifier", "ConvexNetRegressor"]


class _ConvexNet(BaseEstimator):  # type: ignore[misc]
    def __init__(
        self,
        lam: float | Literal["auto"] = "auto",
        *,
        max_units: int = 1000,
        tol: float = 0.01,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.lam = lam
        self.max_units = max_units
        self.tol = tol
        self.random_state = random_state

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def _fit_network(self, rows: Floats, targets: Floats) -> None:
        """Fit `targets` (n, k), and set the fitted attributes."""
        if self.lam != "auto" and not (is_finite_number(self.lam) and self.lam > 0):
            raise InputError(f'λ (lam) must be "auto" or a number above 0, not {self.lam!r}.')
        require_counts(max_units=self.max_units)
        require_numbers(zero=False, tol=self.tol)
        check_magnitude(rows, "X")
        check_magnitude(targets, "y")
        with as_input_error():
            seed = check_random_state(self.random_state).randint(2**31 - 1)
        lam = None if self.lam == "auto" else float(self.lam)
        # The matrices are small, and NumPy's and SciPy's pools of threads would compete.
        with local_resources().serial_blas():
            fit = fit_convex_network(rows, targets, lam, self.max_units, self.tol, seed)
        self.input_weights_ = fit.input_weights
        self.coef_ = fit.output_weights.T
        self.intercept_ = fit.bias
        self.n_units_ = len(fit.input_weights)
        self.lambda_ = fit.lam
        self.converged_ = fit.converged
        self.exact_ = fit.is_exact
        if not fit.converged:
            warnings.warn(
                f"{type(self).__name__} stopped at {self.n_units_} units, though more might lower "
                "its objective. Raise max_units, lam or tol.",
                ConvergenceWarning,
                stacklevel=4,
            )

    def _outputs(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        rows = checked_data(self, X, dtype=np.float64, reset=False)
        check_magnitude(rows, "X")
        return sign_network_values(self.input_weights_, self.coef_.T, self.intercept_, rows)


class ConvexNetRegressor(MultiOutputMixin, RegressorMixin, _ConvexNet):  # type: ignore[misc]
    """A network of sign units whose L¹ penalty decides how many it has (§3.1).

    It minimises ½·Σᵢ(yᵢ − f(xᵢ))² + λ·Σⱼ|aⱼ| over all f(x) = β + Σⱼ aⱼ·sign(x̃·Vⱼ), by adding the
    unit that best fits the residuals until none helps. Several targets share their units, and |aⱼ|
    is then the length of a unit's output weights. The features' units and origins do not matter.

    The search for the next unit is exact for one feature, and for two up to 500 rows. Beyond
    that it is a local search, and the network is a good one but not the optimum.

    Parameters
    ----------
    lam : float or "auto", default="auto"
        The penalty λ > 0, in the target's unit. "auto" chooses it on a held-out fifth of the rows.
        With under 20 rows, it is a hundredth of the λ at which the first unit enters.
    max_units : int, default=1000
        The most units. Time grows as the cube of their number. "auto" passes over any λ that would
        need more, with no warning, so a low limit can leave far fewer units, or none.
    tol : float, default=0.01
        A unit is added if |Σᵢ sign(x̃ᵢ·V)·residualᵢ| is above λ·(1 + tol). A local search also
        stops when a round of it lowers the objective by less than this share.
    random_state : int, RandomState or None, default=0
        Seeds the search and the held-out rows.

    Attributes
    ----------
    n_units_ : int
        The number of units, which may be 0. With one target it is below the number of rows.
    input_weights_ : ndarray of shape (n_units_, n_features + 1)
        The Vⱼ, each with its bias last.
    coef_ : ndarray of shape (n_outputs, n_units_)
        The output weights a.
    intercept_ : ndarray of shape (n_outputs,)
        The bias β, which is not penalised.
    lambda_ : float
        The λ that was used. It is never below 1.5e-8 times that at which the first unit enters.
    converged_ : bool
        Whether the search ran out of units that help. If not, `fit` gives a `ConvergenceWarning`.
    exact_ : bool
        Whether the search covered all units. With `converged_`, the objective is then within about
        the share `tol` of its minimum.

    Examples
    --------
    >>> X, y = [[0], [1], [2], [3], [4], [5]], [0, 0, 4, 4, 1, 1]
    >>> model = ConvexNetRegressor(lam=1e-3).fit(X, y)
    >>> model.n_units_, model.predict([[0.5], [2.5], [9]]).round(2).tolist()
    (2, [0.0, 4.0, 1.0])
    """

    @all_or_nothing
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit to X (n, d) and y, (n,) or (n, outputs)."""
        rows, values = checked_data(self, X, y, dtype=np.float64, multi_output=True, y_numeric=True)
        self._fit_network(rows, finite_array(values, "y").reshape(len(rows), -1))
        self._flat_target = values.ndim == 1
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """The predictions, (n,) or (n, outputs) as y was."""
        outputs = self._outputs(X)
        return outputs[:, 0] if self._flat_target else outputs


class ConvexNetClassifier(ClassifierMixin, _ConvexNet):  # type: ignore[misc]
    """The network of `ConvexNetRegressor`, fitted to targets of ±1 for each class.

    That is the loss of `SignKernelClassifier`, so the two differ in their penalty alone. Two
    classes need one output, which is positive for the second.

    Parameters
    ----------
    lam, max_units, tol, random_state
        As in `ConvexNetRegressor`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    n_units_, input_weights_, coef_, intercept_, lambda_, converged_, exact_
        As in `ConvexNetRegressor`. All the classes share the units.

    Examples
    --------
    >>> model = ConvexNetClassifier().fit([[0, 0], [1, 1], [0, 1], [1, 0]], list("aabb"))
    >>> model.predict([[0, 0], [0, 1]]).tolist()
    ['a', 'b']
    """

    @all_or_nothing
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit to X (n, d) and labels y (n,)."""
        rows, values = checked_data(self, X, y, dtype=np.float64)
        with as_input_error():
            check_classification_targets(values)
        classes, labels = np.unique(values, return_inverse=True)
        if len(classes) < 2:
            raise InputError("y holds only one class. A classifier needs rows of two or more.")
        targets = one_against_all(labels, len(classes))
        self._fit_network(rows, targets[:, 1:] if len(classes) == 2 else targets)
        self.classes_: NDArray[Any] = classes
        return self

    def decision_function(self, X: ArrayLike) -> Floats:
        """A score for each class (n, classes); with two classes, that of the second (n,)."""
        scores = self._outputs(X)
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The class with the largest score."""
        scores = self.decision_function(X)
        return self.classes_[(scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(1)]
