"""What the two affine estimators share: their parameters, and how a network is fitted."""

import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data
from threadpoolctl import threadpool_limits

from contnet._errors import InputError
from contnet._networks._finite import AffineNetwork
from contnet._networks._objective import Loss, Objective
from contnet._networks._training import Trained, random_weights, train_adam, train_lbfgs
from contnet._types import Floats

_WEAKER_DECAYS, _STRONGER_DECAYS = (0.3, 0.1, 0.03, 0.01, 0.003, 0.001), (3.0, 10.0, 30.0)
_MIDDLE_DECAY = 1.0
_FEWEST_ROWS_TO_SEARCH = 20
_SEARCH_LOOSENESS = 3  # The search only ranks decays, so its fits may stop sooner.
_SATURATING_SIZE = 50.0


class AffineNetBase(BaseEstimator):  # type: ignore[misc]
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
        def require(name: str, valid: Callable[[Any], bool], expected: str) -> None:
            if not valid(value := getattr(self, name)):
                raise InputError(f"{name} must be {expected}, got {value!r}.")

        def in_range(value: Any) -> bool:
            return isinstance(value, Real) and 0 <= float(value) < math.inf

        for name in ("n_units", "max_iter", "batch_size"):
            require(name, lambda v: isinstance(v, Integral) and int(v) > 0, "a positive integer")
        for name in ("learning_rate", "init_scale"):
            require(name, lambda v: in_range(v) and v > 0, "a positive number")
        require("tol", in_range, "a number ≥ 0")
        require("weight_decay", lambda v: in_range(v) or str(v) == "auto", "'auto' or a number ≥ 0")
        require("solver", lambda v: str(v) in ("lbfgs", "adam"), "'lbfgs' or 'adam'")
        require("closed", lambda v: isinstance(v, bool | np.bool_), "True or False")

    def _fit_network(self, inputs: Floats, targets: Floats, loss: Loss) -> None:
        """Fit `targets` (n, l), and set the fitted attributes."""
        _warn_if_saturating(inputs)
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))
        knots, weights = random_weights(
            rng,
            inputs.shape[1],
            self.n_units + (not self.closed),
            targets.shape[1],
            self.init_scale,
        )
        start = AffineNetwork(knots, weights[: self.n_units], closed=bool(self.closed))
        search_rng, final_rng = rng.spawn(2)
        objective = Objective(inputs, targets, loss)
        # The blocks are too small for threads, and NumPy's and SciPy's pools would compete.
        with threadpool_limits(1, "blas"):
            if self.weight_decay == "auto":
                decay = self._choose_decay(start, objective, search_rng)
            else:
                decay = float(self.weight_decay)
            trained = self._train(
                start, replace(objective, weight_decay=decay), self.tol, final_rng
            )

        self.knots_ = trained.network.input_weights
        self.coef_ = trained.network.output_weights.T
        self.intercept_ = np.asarray(trained.network.bias)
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
                stacklevel=3,
            )

    def _train(
        self, start: AffineNetwork, objective: Objective, tolerance: float, rng: np.random.Generator
    ) -> Trained[AffineNetwork]:
        if self.solver == "lbfgs":
            return train_lbfgs(start, objective, max_steps=self.max_iter, tolerance=tolerance)
        return train_adam(
            start,
            objective,
            max_steps=self.max_iter,
            tolerance=tolerance,
            learning_rate=self.learning_rate,
            batch_size=self.batch_size,
            rng=rng,
        )

    def _choose_decay(
        self, start: AffineNetwork, objective: Objective, rng: np.random.Generator
    ) -> float:
        """Walk from the middle decay, down or else up, while a held-out fifth gains 1%."""
        inputs, targets = objective.inputs, objective.targets
        if len(inputs) < _FEWEST_ROWS_TO_SEARCH:
            return _MIDDLE_DECAY
        held = rng.permutation(len(inputs)) % 5 == 0
        held_out = Objective(inputs[held], targets[held], objective.loss)

        @cache
        def held_out_loss(decay: float) -> float:
            rest = Objective(inputs[~held], targets[~held], objective.loss, decay)
            return held_out(self._train(start, rest, _SEARCH_LOOSENESS * self.tol, rng).network)[0]

        best = _MIDDLE_DECAY
        for decays in (_WEAKER_DECAYS, _STRONGER_DECAYS):
            for decay in decays:
                if held_out_loss(decay) >= 0.99 * held_out_loss(best):
                    break
                best = decay
            if best != _MIDDLE_DECAY:
                break
        return best

    def _outputs(self, X: ArrayLike) -> Floats:
        """The network's outputs, (n, l)."""
        check_is_fitted(self)
        inputs = validate_data(self, X, dtype=np.float64, reset=False)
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
            stacklevel=4,
        )
