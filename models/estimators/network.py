"""The affine network (eq. 7 and 8) as a scikit-learn classifier and regressor."""

import warnings
from functools import partial
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from contnet.arrays import Floats, Indices, finite_array
from contnet.errors import InputError, require_choice, require_counts, require_numbers
from contnet.finite_networks import AffineNetwork
from contnet.models.computer import local_resources
from contnet.models.validation import all_or_nothing, as_input_error, check_magnitude, checked_data
from contnet.solvers.selection import search_lambda
from contnet.training import Loss, Objective, random_weights, train_network

_DECAYS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0)
_MIDDLE_DECAY = 1.0
_FEWEST_ROWS_TO_SEARCH = 20
_SEARCH_LOOSENESS = 3  # The search only ranks decays, so its fits may stop sooner.
_SATURATING_SIZE = 50.0


class AffineNetBase(BaseEstimator):  # type: ignore[misc]
    """
    Each hidden unit is the mean of tanh(x̃·V) as V moves from one knot to the next (eq. 7). The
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
    knots_ : ndarray of shape (n_knots, n_features + 1)
        The V_i of eq. 7, each with its bias last. ``coef_[:, i]`` goes with the piece from
        ``knots_[i]`` to ``knots_[i + 1]``, whereas eq. 7's a_i goes with the piece that ends at
        V_i. So if ``knots_[i]`` is V_i, ``coef_[:, i]`` is a_{i+1}. In a loop, V_h is V_0.
    coef_ : ndarray of shape (n_outputs, n_units)
        The output weights a, with a row for each class or target.
    intercept_ : ndarray of shape (n_outputs,)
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
    """

    def __init__(
        self,
        n_units: int = 32,
        *,
        closed: bool = True,
        weight_decay: float | Literal["auto"] = "auto",
        solver: Literal["lbfgs", "adam"] = "lbfgs",
        max_iter: int = 2000,
        tol: float = 1e-3,
        learning_rate: float = 0.01,
        batch_size: int = 128,
        init_scale: float = 1.0,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.n_units = n_units
        self.closed = closed
        self.weight_decay = weight_decay
        self.solver = solver
        self.max_iter = max_iter
        self.tol = tol
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.init_scale = init_scale
        self.random_state = random_state

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "knots_")

    def _check_parameters(self) -> None:
        require_counts(n_units=self.n_units, max_iter=self.max_iter, batch_size=self.batch_size)
        require_numbers(zero=False, learning_rate=self.learning_rate, init_scale=self.init_scale)
        require_numbers(zero=True, tol=self.tol)
        require_choice("solver", self.solver, ("lbfgs", "adam"))
        if isinstance(self.weight_decay, str) and self.weight_decay != "auto":
            raise InputError(f"weight_decay must be 'auto' or a number, got {self.weight_decay!r}.")
        if not isinstance(self.weight_decay, str):
            require_numbers(zero=True, weight_decay=self.weight_decay)
        if not isinstance(self.closed, bool | np.bool_):
            raise InputError(f"closed must be True or False, got {self.closed!r}.")

    def _fit_network(self, inputs: Floats, targets: Floats, loss: Loss) -> None:
        """Fit `targets` (n, l), and set the fitted attributes."""
        _warn_if_saturating(inputs)
        with as_input_error():
            rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))
        count, outputs = self.n_units + (not self.closed), targets.shape[1:]
        knots, weights = random_weights(rng, inputs.shape[1], count, outputs, self.init_scale)
        train = partial(
            train_network,
            AffineNetwork(knots, weights[: self.n_units], closed=bool(self.closed)),
            loss=loss,
            optimizer=self.solver,
            max_steps=self.max_iter,
            learning_rate=self.learning_rate,
            batch_size=self.batch_size,
        )
        search_rng, final_rng = rng.spawn(2)
        held = search_rng.permutation(len(inputs)) % 5 == 0

        def held_out_loss(decay: float) -> float:
            rest, tolerance = (inputs[~held], targets[~held]), _SEARCH_LOOSENESS * self.tol
            network = train(*rest, weight_decay=decay, tolerance=tolerance, seed=search_rng).network
            return Objective(inputs[held], targets[held], loss)(network)[0]

        # The blocks are too small for threads, and NumPy's and SciPy's pools would compete.
        with local_resources().serial_blas():
            decay = _MIDDLE_DECAY if self.weight_decay == "auto" else float(self.weight_decay)
            if self.weight_decay == "auto" and len(inputs) >= _FEWEST_ROWS_TO_SEARCH:
                decay = search_lambda(held_out_loss, _DECAYS, decay, gain=0.01)
            trained = train(inputs, targets, weight_decay=decay, tolerance=self.tol, seed=final_rng)

        self.knots_ = trained.network.input_weights
        self.coef_ = trained.network.output_weights.T
        self.intercept_ = trained.network.bias
        self.weight_decay_ = decay
        self.loss_curve_ = trained.curve
        self.n_iter_ = trained.steps
        self.converged_ = trained.converged
        if not trained.converged:
            remedy = "Raise max_iter" if trained.steps >= self.max_iter else "Try solver='adam'"
            warnings.warn(
                f"{type(self).__name__} had not converged after {trained.steps} iterations. "
                f"{remedy}, raise weight_decay, or standardise the features.",
                ConvergenceWarning,
                stacklevel=4,
            )

    def _outputs(self, X: ArrayLike) -> Floats:
        """The network's outputs, (n, l)."""
        check_is_fitted(self)
        inputs = checked_data(self, X, dtype=np.float64, reset=False)
        closed = len(self.knots_) == self.coef_.shape[1]
        return AffineNetwork(self.knots_, self.coef_.T, self.intercept_, closed)(inputs)


def _warn_if_saturating(inputs: Floats) -> None:
    # On saturated units the loss levels off early, which would pass for convergence.
    size = np.abs(inputs).mean(axis=0).max()
    if size > _SATURATING_SIZE:
        warnings.warn(
            f"A feature has a mean size of {size:.3g}, which saturates the units, and the network "
            "does not scale its features. Put a StandardScaler before it in a pipeline.",
            ConvergenceWarning,
            stacklevel=5,
        )


class AffineNetClassifier(ClassifierMixin, AffineNetBase):  # type: ignore[misc]
    """An affine neural network with softmax outputs, trained on the cross-entropy.

    {shared}
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.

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

    @all_or_nothing
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit the labels `y` (n_samples,) from the features `X` (n_samples, n_features)."""
        self._check_parameters()
        inputs, labels = checked_data(self, X, y, dtype=np.float64)
        with as_input_error():
            check_classification_targets(labels)
        classes, codes = np.unique(labels, return_inverse=True)
        if len(classes) < 2:
            raise InputError("y holds only one class. A classifier needs rows of two or more.")
        one_hot = (codes[:, None] == np.arange(len(classes))).astype(np.float64)
        self._fit_network(inputs, one_hot, "cross_entropy")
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

    Errors and the penalty on the output weights are measured in standard deviations of each
    target, so its unit and origin do not matter. `coef_` and `intercept_` are in its own unit.

    {shared}

    Examples
    --------
    >>> import numpy as np
    >>> X = np.linspace(-2, 2, 100)[:, None]
    >>> model = AffineNetRegressor().fit(X, np.sin(2 * X[:, 0]))
    >>> model.predict([[0.25]]).round(1).tolist()
    [0.5]
    """

    @all_or_nothing
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit `y` (n_samples,) or (n_samples, n_targets) from `X` (n_samples, n_features)."""
        self._check_parameters()
        inputs, values = checked_data(
            self, X, y, dtype=np.float64, multi_output=True, y_numeric=True
        )
        targets = finite_array(values, "y").reshape(len(inputs), -1)
        check_magnitude(targets, "y")
        centre = targets.mean(axis=0)
        spread = np.where(np.ptp(targets, axis=0) > 0, targets.std(axis=0), 0.0)
        self._fit_network(inputs, (targets - centre) / np.where(spread, spread, 1.0), "squared")
        self.coef_ = self.coef_ * spread[:, None]
        self.intercept_ = self.intercept_ * spread + centre
        self._flat_target = values.ndim == 1
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """The predictions, (n_samples,) or (n_samples, n_targets) as `y` was."""
        outputs = self._outputs(X)
        return outputs[:, 0] if self._flat_target else outputs


for _kind in (AffineNetClassifier, AffineNetRegressor):
    _kind.__doc__ = str(_kind.__doc__).replace("{shared}", str(AffineNetBase.__doc__).strip())
