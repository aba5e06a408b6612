"""Kernel ridge by dense factorisation, for several λ and all folds."""

import math

import numpy as np
from numpy.typing import DTypeLike
from scipy.linalg import LinAlgError

from contnet.arrays import REFINED_RESIDUAL, TRUSTED_RESIDUAL, Floats
from contnet.errors import RunError
from contnet.kernels import Kernel
from contnet.resources import ONE_THREAD, Resources
from contnet.solvers.cholesky import Cholesky, FoldInverse
from contnet.solvers.fit import KernelFit, Status
from contnet.solvers.iterative import ridge_iterates
from contnet.solvers.operator import KernelOperator, direct_size
from contnet.solvers.problem import MergedRows, RidgeSystems

_SHORTCUTS_FROM_ROWS = 2000
_MOST_REFINING_STEPS = 16
_REUSE_CONTRACTION = 0.6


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
    """

    fitted: Floats
    """The last solve's values (m, folds, k) at all the rows, those that a fold left out too."""

    def __init__(
        self, kernel: Kernel, rows: Floats, systems: RidgeSystems, resources: Resources = ONE_THREAD
    ) -> None:
        _, folds, outputs = systems.targets.shape
        require_direct_memory(len(rows), outputs, folds, resources)
        self.systems = systems
        self.gram = KernelOperator(
            kernel.without_constant() if systems.bias else kernel, rows, resources
        )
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
        solution = None
        if len(self.gram) >= _SHORTCUTS_FROM_ROWS:
            if self._last_factor_is_near(lam):
                solution = self._refine(lam, "reused cholesky + cg", self._last)
            if not solution and self._float32_will_do(lam) and self._factorise(lam, np.float32):
                solution = self._refine(lam, "float32 cholesky + cg")
        return solution or self.solve_plainly(lam)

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

    def _factorise(self, lam: float, dtype: DTypeLike) -> FoldInverse | None:
        self._inverse = None  # Frees the last factor before the next is allocated.
        penalty = lam / self.systems.full_weights
        try:
            factor = Cholesky(self.gram, penalty, bias=self.systems.bias, dtype=dtype)
            self._inverse = FoldInverse(factor, self.systems, lam, self.gram.resources)
        except LinAlgError:
            return None
        return self._inverse

    def _float32_will_do(self, lam: float) -> bool:
        """Whether λ alone keeps the matrix well clear of float32's rounding errors."""
        rounding = float(np.finfo(np.float32).eps) * math.sqrt(len(self.gram)) * self.gram.spread
        return 10 * rounding < lam < 1e20 * rounding

    def _last_factor_is_near(self, lam: float) -> bool:
        """Estimates |Δλ|·‖GW⁻¹‖, which sets the rate of convergence, by power iteration."""
        if self._inverse is None:
            return False
        change = abs(lam - self._inverse.lam) / self.systems.full_weights[:, None]
        vector = np.random.default_rng(0).standard_normal((len(self.gram), 1))
        for _ in range(3):
            vector /= np.linalg.norm(vector) or 1.0
            vector = change * self.factor.unwhiten(self.factor.whiten(vector))
            if not np.linalg.norm(vector) < _REUSE_CONTRACTION:
                return False
        return True

    def _refine(
        self, lam: float, method: str, start: tuple[Floats, Floats] | None = None
    ) -> list[KernelFit] | None:
        """Conjugate gradients from `start`, which is α and Kα, or from 0."""
        assert self._inverse is not None
        systems = self.systems
        alpha, kernel_alpha = start or (np.zeros_like(systems.targets),) * 2
        remaining = systems.targets - systems.apply(lam, alpha, kernel_alpha)
        for found in ridge_iterates(self.gram, systems, lam, self._inverse, remaining):
            if found.residual <= REFINED_RESIDUAL:
                alpha, kernel_alpha = alpha + found.solution, kernel_alpha + found.by_product
                return self._solution(lam, alpha, kernel_alpha, method, found.steps)
            if found.steps == _MOST_REFINING_STEPS:
                break
        return None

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
