"""What the two kernel estimators share: parameters, input checks and the fitted state."""

import math
import warnings
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from contnet._errors import InputError
from contnet._kernels import Kernel, KernelName, make_kernel, typical_distance
from contnet._machine import Machine
from contnet._solvers._fit import RidgeFit, SolverName, fit_kernel_ridge
from contnet._solvers._merging import MergedRows
from contnet._solvers._problem import Problem
from contnet._tolerances import ITERATIVE_RESIDUAL, LARGEST_VALUE
from contnet._types import Floats, Progress, no_progress
from contnet.models._resources import available_memory, parse_size, this_machine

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

    def _machine(self, progress: Progress | None = None) -> Machine:
        """By default a fit leaves over half of the free memory to others."""
        if self.memory is not None:
            budget = parse_size(self.memory)
        else:
            budget = available_memory() * (1 if self.solver == "direct" else _DEFAULT_MEMORY_SHARE)
        return this_machine(budget, progress or no_progress)

    def _seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31))

    def _fit_ridge(self, kernel: Kernel, problem: Problem, progress: Progress | None) -> RidgeFit:
        lam = None if self.lam == "auto" else float(self.lam)
        machine = self._machine(progress)
        if problem.is_mostly_copies and problem.size > 1:
            warnings.warn(
                "Most rows have an exact copy, so leave-one-out leaves a row's copies out with "
                "it. Its error is that on rows unlike any training row.",
                stacklevel=3,
            )
        ridge = fit_kernel_ridge(kernel, problem, lam, self.solver, machine, self._seed())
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
        return self._state.ridge.model.predict(queries, this_machine())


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
