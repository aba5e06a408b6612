"""Multi-class kernel logistic regression (§3.3), by Newton's method with conjugate gradients.

Like the hinge machine, it minimises Σ wᵢ·loss(yᵢ, (Kα + b)ᵢ) + (λ/2)·αᵀKα with b unpenalised. That
makes 1ᵀα = 0, so K need only be positive semidefinite on such α, as 1 − θ‖x − y‖ is for any θ > 0.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy.linalg import cho_factor, cho_solve, lapack, solve_triangular
from scipy.special import softmax

from contnet.arrays import Floats, Indices, blocks
from contnet.errors import InputError
from contnet.kernels import Kernel
from contnet.resources import ONE_THREAD, Resources
from contnet.solvers.fit import KernelFit, Status
from contnet.solvers.iterative import conjugate_gradients
from contnet.solvers.problem import TILE

_EPSILON = float(np.finfo(np.float64).eps)
_LEADING_FEATURES = 400  # The preconditioner is dense on these, and diagonal on the rest.
_MAX_INNER_STEPS = 200


def centred_matrix(kernel: Kernel, rows: Floats) -> tuple[Floats, Floats, float]:
    """K (n, n) without its row and column means, those means (n,), and K's rounding error.

    For 1ᵀα = 0, K·α = centred·α + means·α: the two differ by a bias alone.
    """
    matrix, tiles = np.empty((len(rows), len(rows))), kernel.against(rows)
    for band in blocks(len(rows), TILE):
        tiles(rows[band])(slice(None), matrix[band])
    means, noise = matrix.mean(axis=0), _EPSILON * max(matrix.max(), -matrix.min())
    matrix -= means
    matrix -= (means - means.mean())[:, None]
    return matrix, means, noise


def fit_logistic(
    kernel: Kernel,
    rows: Floats,
    labels: Indices,
    lam: float,
    weights: Floats | None = None,
    resources: Resources = ONE_THREAD,
    *,
    tolerance: float = 1e-10,
    max_steps: int = 100,
) -> KernelFit:
    """Minimise Σ wᵢ·(−ln softmax(Kα + b)[i, yᵢ]) + (λ/2)·tr αᵀKα over b, and α with 1ᵀα = 0.

    λ and the weights are positive, and `labels` (n,) hold each of 0 to classes − 1. The result is
    trusted if Newton's estimate of the cost still to gain fell below `tolerance` times the cost.
    Takes one n × n matrix and its factorisation, then O(n²·classes) for each inner step.
    """
    weights = np.ones(len(rows)) if weights is None else weights
    matrix, means, noise = centred_matrix(kernel, rows)
    with resources.safe_for_symmetric(len(rows)):
        features, order = _features(matrix, noise)
    cost = _Cost(features, labels[order], weights[order], lam)
    parameters, converged, steps = _minimise(cost, tolerance, max_steps)

    rank = features.shape[1] - 1
    coefficients = np.zeros((len(labels), parameters.shape[1]))
    if rank:
        coefficients[order[:rank]] = solve_triangular(
            features[:rank, 1:], parameters[1:], lower=True, trans="T", check_finite=False
        )
    coefficients -= coefficients.mean(axis=0)
    status = Status("logistic", math.nan, steps, converged)
    return KernelFit(kernel, rows, coefficients, parameters[0] - means @ coefficients, lam, status)


def _features(matrix: Floats, noise: float) -> tuple[Floats, Indices]:
    """Columns (1, L) with L·Lᵀ = matrix[order][:, order], and that order. Overwrites `matrix`.

    Pivoting lets equal rows through, and puts first the features that matter most.
    """
    rows, diagonal = len(matrix), matrix.diagonal().copy()
    negligible = 4 * rows * noise
    factor, pivots, rank, _ = lapack.dpstrf(matrix.T, tol=negligible, lower=1, overwrite_a=1)
    rank = min(rank, rows - 1) if diagonal.max() > negligible else 0
    order = pivots.astype(np.intp) - 1
    for column in range(rank, 0, -1):
        factor[:, column] = factor[:, column - 1]
        factor[: column - 1, column] = 0
    factor[:, 0] = 1
    lower = factor[:, 1 : rank + 1]
    if (diagonal[order] - np.einsum("ij,ij->i", lower, lower)).min() < -1e4 * negligible:
        raise InputError(
            "The kernel matrix is indefinite even without its mean, so the cost has no minimum. "
            "Use a conditionally positive definite kernel, computed in float64."
        )
    return factor[:, : rank + 1], order


class _Cost:
    """The cost as a function of parameters (features, classes), whose first row is the bias."""

    def __init__(self, features: Floats, labels: Indices, weights: Floats, lam: float) -> None:
        self.features, self.labels, self.weights = features, labels, weights[:, None]
        self.penalty = np.full((features.shape[1], 1), float(lam))
        self.penalty[0] = 0
        self._rows = np.arange(len(labels))

    def value(self, parameters: Floats, scores: Floats) -> float:
        top = scores.argmax(axis=1)
        shifted = scores - scores[self._rows, top][:, None]
        others = np.exp(shifted)
        others[self._rows, top] = 0  # With log1p, losses as small as a tiny λ keep their digits.
        losses = np.log1p(others.sum(axis=1)) - shifted[self._rows, self.labels]
        return float(losses @ self.weights[:, 0] + (self.penalty * parameters**2).sum() / 2)

    def gradient(self, parameters: Floats, probabilities: Floats) -> Floats:
        residuals = probabilities.copy()
        residuals[self._rows, self.labels] = 0
        residuals[self._rows, self.labels] = -residuals.sum(axis=1)
        return self._pulled_back(residuals, parameters)

    def hessian(self, probabilities: Floats) -> Callable[[Floats], Floats]:
        top = probabilities.argmax(axis=1)

        def times(direction: Floats) -> Floats:
            change = self.features @ direction
            change -= change[self._rows, top][:, None]  # No effect, but to avoid cancellation.
            change -= (probabilities * change).sum(axis=1, keepdims=True)
            return self._pulled_back(probabilities * change, direction)

        return times

    def preconditioner(self, probabilities: Floats) -> Callable[[Floats], Floats]:
        """Roughly the inverse Hessian, with the classes taken one at a time."""
        curvature = self.weights * np.maximum(probabilities * (1 - probabilities), _EPSILON)
        leading, rest = np.hsplit(self.features, [_LEADING_FEATURES])
        size = leading.shape[1]
        factors = []
        for column in curvature.T:
            active = column > 1e-4 * column.mean()
            scaled = leading[active] * np.sqrt(column[active])[:, None]
            block = scaled.T @ scaled
            block += np.diag(self.penalty[:size, 0] + 1e-10 * block.diagonal())
            factors.append(cho_factor(block, check_finite=False))
        squares = np.einsum("ij,ij,i->j", rest, rest, curvature.mean(axis=1))
        diagonal = self.penalty[size:] + squares[:, None]

        def solve(residual: Floats) -> Floats:
            residual = residual - residual.mean(axis=1, keepdims=True)
            head = [
                cho_solve(factor, column, check_finite=False)
                for factor, column in zip(factors, residual[:size].T, strict=True)
            ]
            result = np.vstack([np.column_stack(head), residual[size:] / diagonal])
            # A shift common to all classes changes no probability, so it is held at zero.
            return np.asarray(result - result.mean(axis=1, keepdims=True))

        return solve

    def _pulled_back(self, per_row: Floats, parameters: Floats) -> Floats:
        return np.asarray(self.features.T @ (self.weights * per_row) + self.penalty * parameters)


def _minimise(cost: _Cost, tolerance: float, max_steps: int) -> tuple[Floats, bool, int]:
    log_totals = np.log(np.bincount(cost.labels, cost.weights[:, 0]))
    parameters = np.zeros((cost.features.shape[1], len(log_totals)))
    parameters[0] = log_totals - log_totals.mean()
    scores = cost.features @ parameters
    for step in range(1, max_steps + 1):
        probabilities = softmax(scores, axis=1)
        gradient = cost.gradient(parameters, probabilities)
        direction, solved = _newton_direction(cost, probabilities, gradient)
        gain = -np.vdot(gradient, direction) / 2
        if solved and gain <= tolerance * cost.value(parameters, scores):
            return parameters + direction, True, step
        change = cost.features @ direction
        length = _step_length(cost, parameters, scores, direction, change)
        if not length:
            return parameters, False, step
        parameters += length * direction
        scores += length * change
    return parameters, False, max_steps


def _newton_direction(cost: _Cost, probabilities: Floats, gradient: Floats) -> tuple[Floats, bool]:
    """−H⁻¹·gradient, roughly, and whether conjugate gradients got there.

    The residual is judged through the preconditioner, or the first features would swamp it.
    """
    hessian, precondition = cost.hessian(probabilities), cost.preconditioner(probabilities)

    def apply(column: Floats) -> tuple[Floats, Floats]:
        return hessian(column.reshape(gradient.shape)).reshape(-1, 1), column

    def solve(column: Floats) -> Floats:
        return precondition(column.reshape(gradient.shape)).reshape(-1, 1)

    targets = -gradient.reshape(-1, 1)
    goal = 1e-2 * np.vdot(targets, solve(targets))
    for found in conjugate_gradients(apply, solve, targets):
        solved = bool(np.vdot(found.residuals, solve(found.residuals)) <= goal)
        if solved or found.steps == _MAX_INNER_STEPS:
            break
    return found.solution.reshape(gradient.shape), solved


def _step_length(
    cost: _Cost, parameters: Floats, scores: Floats, direction: Floats, change: Floats
) -> float:
    """The best of a ladder of lengths. Long ones matter: a Newton step adds about 1 to a margin."""
    lengths = [0.0, *0.5 ** np.arange(1, 21), 1.0, 1.5, 2.0, 3.0]
    values = [cost.value(parameters + t * direction, scores + t * change) for t in lengths]
    return float(lengths[np.argmin(values)])
