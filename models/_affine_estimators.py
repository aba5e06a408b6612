"""The affine network (eq. 8) as scikit-learn estimators."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import softmax
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, validate_data

from contnet._errors import InputError
from contnet._networks._objective import cross_entropy_loss, squared_loss
from contnet._types import Floats, Indices
from contnet.models._affine_base import AffineNetBase


class AffineNetClassifier(ClassifierMixin, AffineNetBase):  # type: ignore[misc]
    """An affine neural network with softmax outputs, trained on the cross-entropy.

    Each hidden unit is the mean of tanh(x̃·V) as V moves from one knot to the next (§2.3). The
    features are used as they are given, so standardise them first.

    Parameters
    ----------
    n_units : int, default=32
        The number h of affine pieces, each of which is one hidden unit.
    closed : bool, default=True
        Join the last knot to the first, as the paper does. An open chain has h + 1 knots.
    weight_decay : float or "auto", default="auto"
        Adds ``weight_decay / 2`` times the squared knots and output weights to the summed loss.
        "auto" searches 0.001 to 30 on a held-out fifth of the rows, which takes three to seven
        more fits; with under 20 rows it is 1.
    solver : {"lbfgs", "adam"}, default="lbfgs"
        Full-batch L-BFGS, or Adam on mini-batches, which suits very many rows.
    max_iter : int, default=2000
        The most L-BFGS iterations, or Adam epochs.
    tol : float, default=1e-3
        Stop when 20 iterations lower the objective by less than this share of it.
    learning_rate : float, default=0.01
        Adam's step size.
    batch_size : int, default=128
        The most rows in one of Adam's batches.
    init_scale : float, default=1.0
        The standard deviation of each knot's product with a standardised row, at the start.
    random_state : int, RandomState or None, default=0
        Seeds the start, the held-out rows and Adam's batches.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    knots_ : ndarray of shape (n_knots, n_features + 1)
        The V_i of eq. 8, each with its bias last.
    coef_ : ndarray of shape (n_classes, n_units)
        The output weights a.
    intercept_ : ndarray of shape (n_classes,)
        The output bias β, which is not penalised.
    weight_decay_ : float
        The weight decay that was used.
    loss_curve_ : ndarray of shape (n_iter_ + 1,)
        The objective divided by the number of rows, at the start and after each iteration.
    n_iter_ : int
        The iterations, or epochs, of the final fit.
    converged_ : bool
        Whether `tol` was met. If not, `fit` gives a ``ConvergenceWarning``.
    n_features_in_ : int
        The number of features seen by `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if `X` was a data frame with text column names.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import StandardScaler
    >>> X, y = load_iris(return_X_y=True)
    >>> model = make_pipeline(StandardScaler(), AffineNetClassifier()).fit(X, y)
    >>> model.predict(X[[0, 50, 100]]).tolist()
    [0, 1, 2]
    """

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit the labels `y` (n_samples,) from the features `X` (n_samples, n_features)."""
        self._check_parameters()
        inputs, labels = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(labels)
        classes, codes = np.unique(labels, return_inverse=True)
        if len(classes) < 2:
            raise InputError("y holds only one class. A classifier needs rows of two or more.")
        one_hot = (codes[:, None] == np.arange(len(classes))).astype(np.float64)
        self._fit_network(inputs, one_hot, cross_entropy_loss)
        self.classes_: NDArray[Any] = classes
        return self

    def predict_proba(self, X: ArrayLike) -> Floats:
        """The probabilities (n_samples, n_classes), in the order of `classes_`."""
        return softmax(self._outputs(X), axis=1)

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The most probable label of each row, (n_samples,)."""
        best: Indices = self._outputs(X).argmax(axis=1)
        return self.classes_[best]


class AffineNetRegressor(MultiOutputMixin, RegressorMixin, AffineNetBase):  # type: ignore[misc]
    """An affine neural network with linear outputs, trained on half the squared error.

    Each hidden unit is the mean of tanh(x̃·V) as V moves from one knot to the next (§2.3). The
    features are used as they are given, so standardise them first. Errors and the penalty on the
    output weights are measured in standard deviations of each target, so that its unit and origin
    do not matter; `coef_` and `intercept_` are in the target's own unit.

    Parameters
    ----------
    n_units : int, default=32
        The number h of affine pieces, each of which is one hidden unit.
    closed : bool, default=True
        Join the last knot to the first, as the paper does. An open chain has h + 1 knots.
    weight_decay : float or "auto", default="auto"
        Adds ``weight_decay / 2`` times the squared knots and output weights to the summed loss.
        "auto" searches 0.001 to 30 on a held-out fifth of the rows, which takes three to seven
        more fits; with under 20 rows it is 1.
    solver : {"lbfgs", "adam"}, default="lbfgs"
        Full-batch L-BFGS, or Adam on mini-batches, which suits very many rows.
    max_iter : int, default=2000
        The most L-BFGS iterations, or Adam epochs.
    tol : float, default=1e-3
        Stop when 20 iterations lower the objective by less than this share of it.
    learning_rate : float, default=0.01
        Adam's step size.
    batch_size : int, default=128
        The most rows in one of Adam's batches.
    init_scale : float, default=1.0
        The standard deviation of each knot's product with a standardised row, at the start.
    random_state : int, RandomState or None, default=0
        Seeds the start, the held-out rows and Adam's batches.

    Attributes
    ----------
    knots_ : ndarray of shape (n_knots, n_features + 1)
        The V_i of eq. 8, each with its bias last.
    coef_ : ndarray of shape (n_targets, n_units)
        The output weights a.
    intercept_ : ndarray of shape (n_targets,)
        The output bias β, which is not penalised.
    weight_decay_ : float
        The weight decay that was used.
    loss_curve_ : ndarray of shape (n_iter_ + 1,)
        The objective divided by the number of rows, at the start and after each iteration.
    n_iter_ : int
        The iterations, or epochs, of the final fit.
    converged_ : bool
        Whether `tol` was met. If not, `fit` gives a ``ConvergenceWarning``.
    n_features_in_ : int
        The number of features seen by `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if `X` was a data frame with text column names.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.linspace(-2, 2, 100)[:, None]
    >>> model = AffineNetRegressor().fit(X, np.sin(2 * X[:, 0]))
    >>> model.predict([[0.25]]).round(1).tolist()
    [0.5]
    """

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit `y` (n_samples,) or (n_samples, n_targets) from `X` (n_samples, n_features)."""
        self._check_parameters()
        inputs, values = validate_data(
            self, X, y, dtype=np.float64, multi_output=True, y_numeric=True
        )
        targets = check_array(values, dtype=np.float64, ensure_2d=False, input_name="y")
        targets = targets.reshape(len(inputs), -1)
        centre = targets.mean(axis=0)
        spread = np.where(np.ptp(targets, axis=0) > 0, targets.std(axis=0), 0.0)
        self._fit_network(inputs, (targets - centre) / np.where(spread, spread, 1.0), squared_loss)
        self.coef_ = self.coef_ * spread[:, None]
        self.intercept_ = self.intercept_ * spread + centre
        self._flat_target = values.ndim == 1
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """The predictions, (n_samples,) or (n_samples, n_targets) as `y` was."""
        outputs = self._outputs(X)
        return outputs[:, 0] if self._flat_target else outputs
