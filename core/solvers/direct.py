"""Kernel ridge by dense factorisation: each λ by the cheapest factor that serves."""

import math
from functools import cached_property

import numpy as np
import scipy
from numpy.typing import DTypeLike

from contnet.arrays import REFINED_RESIDUAL, TRUSTED_RESIDUAL, Floats, Indices, blocks
from contnet.errors import RunError
from contnet.kernels import Kernel
from contnet.resources import ONE_THREAD, Resources
from contnet.solvers.cholesky import Cholesky, FoldInverse
from contnet.solvers.fit import KernelFit, Status
from contnet.solvers.iterative import Iterate, ridge_iterates
from contnet.solvers.problem import (
    KernelOperator,
    MergedRows,
    RidgeSystems,
    direct_size,
    direct_space,
)

_SHORTCUTS_FROM_ROWS = 2000
_MOST_REFINING_STEPS = 16
_ANCHORS = 384
_REUSE_CONTRACTION = 0.6
_STALLED_STEPS, _STALLED_RESIDUAL = 4, 1e-2


def require_direct_memory(rows: int, outputs: int, folds: int, resources: Resources) -> None:
    resources.require(
        direct_size(rows, outputs, folds),
        f"A direct solve on {rows:,} distinct rows",
        "Use the iterative solver, fewer rows or more memory.",
    )


class DirectSolver:
    """Solves `systems` for one λ after another. Going from large to small λ is quickest.

    The plain way is a float64 factorisation for each λ. `solve` first tries two cheaper ones as
    preconditioners of float64 conjugate gradients, and keeps a result only if it has converged.

    `space` is a `direct_space` for at least so many rows, which an earlier solver may have used.
    """

    fitted: Floats
    """The last solve's values (m, folds, k) at all the rows, those that a fold left out too."""

    def __init__(
        self,
        kernel: Kernel,
        rows: Floats,
        systems: RidgeSystems,
        resources: Resources = ONE_THREAD,
        space: Floats | None = None,
    ) -> None:
        _, folds, outputs = systems.targets.shape
        require_direct_memory(len(rows), outputs, folds, resources)
        self.systems = systems
        space = direct_space(len(rows)) if space is None else space
        self._factor_space = space[: len(rows) ** 2]
        kernel = kernel.without_constant() if systems.bias else kernel
        self.gram = KernelOperator(kernel, rows, resources, space=space[len(rows) ** 2 :])
        self._inverse: FoldInverse | None = None
        self._last: tuple[Floats, Floats] | None = None

    @property
    def factor(self) -> Cholesky:
        """The factorisation behind the last solve."""
        if self._inverse is None:
            raise LookupError("nothing has been solved yet")
        return self._inverse.factor

    def solve(self, lam: float) -> list[KernelFit]:
        """Each fold's fit for λ, by the cheapest way that works."""
        shortcut = len(self.gram) >= _SHORTCUTS_FROM_ROWS and self._solve_cheaply(lam)
        return shortcut or self.solve_plainly(lam)

    def solve_plainly(self, lam: float) -> list[KernelFit]:
        """The solution for λ from its own float64 factorisation, which `factor` then holds.

        If the matrix is singular to working precision, λ is raised until it is not, and the
        solution is marked as untrustworthy.
        """
        rounding = np.finfo(np.float64).eps * len(self.gram) * self.systems.full_weights.max()
        for jitter in (0.0, *(rounding * self.gram.spread * 100.0 ** np.arange(12))):
            if inverse := self._factorise(lam + jitter, np.float64):
                alpha = inverse(self.systems.targets)
                method = "cholesky with jitter" if jitter else "cholesky"
                return self._solution(lam, alpha, self.gram @ alpha, method, 0, singular=jitter > 0)
        raise RunError(
            "The kernel matrix could not be factorised. Rescale the features, and check that the "
            "kernel is positive definite."
        )

    def _factorise(
        self, lam: float, dtype: DTypeLike, exact_head: bool = False
    ) -> FoldInverse | None:
        self._inverse, space = None, self._factor_space
        penalty, bias = lam / self.systems.full_weights, self.systems.bias
        try:
            factor = Cholesky(
                self.gram, penalty, bias=bias, dtype=dtype, exact_head=exact_head, space=space
            )
            self._inverse = FoldInverse(factor, self.systems, lam, self.gram.resources)
        except scipy.linalg.LinAlgError:
            return None
        return self._inverse

    def _solve_cheaply(self, lam: float) -> list[KernelFit] | None:
        """By the last factor if its λ is near, or else in float32 if that is likely to pay."""
        least = lam  # About the least eigenvalue, which must stay clear of float32's rounding.
        if self._inverse:
            last, norm = self._inverse.lam, self._inverse_norm()
            near = abs(lam - last) * norm < _REUSE_CONTRACTION
            if near and (solution := self._refine(lam, "reused cholesky + cg")):
                return solution
            if last * norm < 0.8:  # So K itself adds a quarter of that λ.
                least += last / 4
        rounding = float(np.finfo(np.float32).eps) * math.sqrt(len(self.gram)) * self.gram.spread
        # Folds make the factor and each step dear enough to repay an exact head and the anchors.
        has_folds = self.systems.weights.shape[1] > 1
        if lam >= 1e20 * rounding or (least <= 10 * rounding and not has_folds):
            return None
        if not self._factorise(lam, np.float32, exact_head=has_folds):
            return None
        return self._refine(lam, "float32 cholesky + cg", anchored=has_folds)

    def _inverse_norm(self) -> float:
        """Estimates the last factor's ‖GW⁻¹‖, from below, by power iteration."""
        vector = np.random.default_rng(0).standard_normal((len(self.gram), 1))
        for _ in range(3):
            vector /= np.linalg.norm(vector) or 1.0
            vector = self.factor.unwhiten(self.factor.whiten(vector))
            vector /= self.systems.full_weights[:, None]
        return float(np.linalg.norm(vector))

    def _refine(self, lam: float, method: str, *, anchored: bool = False) -> list[KernelFit] | None:
        """Conjugate gradients from the last solve's α and Kα, or from 0."""
        assert self._inverse is not None
        systems = self.systems
        alpha, kernel_alpha = self._last or (np.zeros_like(systems.targets),) * 2
        remaining = systems.targets - systems.apply(lam, alpha, kernel_alpha)
        for found in ridge_iterates(self.gram, systems, lam, self._inverse, remaining):
            if anchored and found.steps and found.residual > REFINED_RESIDUAL:
                found = self._exact_at_anchors(lam, found)
            if found.residual <= REFINED_RESIDUAL:
                alpha, kernel_alpha = alpha + found.solution, kernel_alpha + found.by_product
                return self._solution(lam, alpha, kernel_alpha, method, found.steps)
            stalled = found.steps >= _STALLED_STEPS and not found.residual < _STALLED_RESIDUAL
            if stalled or found.steps == _MOST_REFINING_STEPS:
                break
        return None

    @cached_property
    def _anchors(self) -> tuple[Indices, Floats]:
        """A few rows from all over the table, and their columns of K."""
        rows = self.gram.rows
        anchors = np.arange(0, len(rows), math.ceil(len(rows) / _ANCHORS))
        return anchors, self.gram.kernel.matrix(rows, rows[anchors])

    def _exact_at_anchors(self, lam: float, found: Iterate) -> Iterate:
        """The iterate with α changed at the anchors alone, so that their own equations hold.

        Rounding α to float32 leaves a residual that lies mostly along K's top eigenvectors. A few
        columns span those, so this often saves a whole step.
        """
        (anchors, columns), systems = self._anchors, self.systems
        change = np.zeros_like(found.solution)
        for fold, weights in enumerate(systems.weights[anchors].T):
            kept = weights > 0
            if (rows := anchors[kept]).size:
                system = columns[np.ix_(rows, kept)] + np.diag(lam / weights[kept])
                goal = found.residuals[rows, fold]
                if systems.bias:
                    system = np.pad(system, (0, 1), constant_values=1.0)
                    system[-1, -1], goal = 0.0, np.pad(goal, ((0, 1), (0, 0)))
                change[rows, fold] = np.linalg.solve(system, goal)[: len(rows)]
        image = np.tensordot(columns, change[anchors], 1)
        residuals = found.residuals - systems.apply(lam, change, image)
        return Iterate(found.solution + change, found.by_product + image, residuals, found.steps)

    def _solution(
        self,
        lam: float,
        alpha: Floats,
        kernel_alpha: Floats,
        method: str,
        steps: int,
        *,
        singular: bool = False,
    ) -> list[KernelFit]:
        self._last = alpha, kernel_alpha
        residuals = self.systems.residuals(lam, alpha, kernel_alpha).tolist()
        coefficients, bias, self.fitted = self.systems.in_target_units(lam, alpha, kernel_alpha)
        kernel, rows, fits = self.gram.kernel, self.gram.rows, []
        for fold, residual in enumerate(residuals):
            status = Status(method, residual, steps, residual <= TRUSTED_RESIDUAL and not singular)
            fits.append(KernelFit(kernel, rows, coefficients[:, fold], bias[fold], lam, status))
        return fits


def fit_ridge(
    kernel: Kernel, rows: Floats, targets: Floats, lam: float, *, bias: bool = True
) -> KernelFit:
    """One small fit: (K + λI)α + b·1 = Y with 1ᵀα = 0, for `rows` (n, d) and `targets` (n, k).

    Solvable for any λ ≥ 0 with the sign kernel and a bias; O(n³) time and O(n²) memory.
    """
    merged = MergedRows.of(rows)
    systems = RidgeSystems(merged, np.asarray(targets, np.float64), bias=bias)
    return DirectSolver(kernel, merged.rows, systems).solve_plainly(lam)[0]


_QUERIES_AT_ONCE = 1024


def predictive_deviation(
    model: KernelFit, queries: Floats, resources: Resources, *, bias: bool = True
) -> Floats:
    """The standard deviation (q, k) of a new observation at each query, in the targets' units.

    The process has the covariance s²·k, noise of variance s²·λ/w on a row of weight w, and a flat
    prior on any bias. A new observation has the noise of a row of the mean weight.
    s² is the value that gives the distinct rows' standardised leave-one-out residuals, αᵢ/√Gᵢᵢ,
    a mean square of 1. The factor is not kept with a model, so this costs as much as a fit.
    """
    rows, kernel, weights, lam = model.rows, model.kernel, model.row_weights, model.lam
    if len(rows) == 1:
        return np.full((len(queries), len(model.bias)), np.nan)
    resources.require(direct_size(len(rows), 1), "return_std", "Use predict_interval instead.")
    kernel = kernel if bias else kernel.as_covariance()  # A bias makes eq. 17 valid everywhere.
    gram = KernelOperator(kernel, rows, resources)
    factor = Cholesky(gram, lam / weights, bias=bias)
    standardised = model.coefficients / np.sqrt(factor.inverse_diagonal())[:, None]
    amplitude = np.sqrt(np.mean(standardised**2, axis=0))
    # The weighted mean of the targets is one unbiased predictor; G gives what the best one gains.
    shares = weights / weights.sum() if bias else np.zeros(len(rows))
    to_mean = gram @ shares
    base = (
        kernel.diagonal(queries)
        + shares @ to_mean
        + lam * (bias + model.training_rows) / weights.sum()
    )
    variance = np.empty(len(queries))
    for part in blocks(len(queries), _QUERIES_AT_ONCE):
        covariances = kernel(queries[part], rows)
        gain = (factor.whiten((covariances - to_mean).T) ** 2).sum(axis=0)
        variance[part] = base[part] - 2 * covariances @ shares - gain
    return np.outer(np.sqrt(np.maximum(variance, 0)), amplitude)
