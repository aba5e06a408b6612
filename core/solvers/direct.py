"""Kernel ridge by dense factorisation, whose inverse G gives the folds and the error estimates."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import linalg
from scipy.linalg import lapack

from contnet.arrays import REFINED_RESIDUAL, TRUSTED_RESIDUAL, Floats, Indices, blocks
from contnet.errors import RunError
from contnet.kernels import Kernel
from contnet.resources import LARGEST_SYMMETRIC, ONE_THREAD, Resources
from contnet.solvers.fit import KernelFit, Status
from contnet.solvers.iterative import ridge_iterates
from contnet.solvers.problem import PANEL, KernelOperator, MergedRows, RidgeSystems, direct_size


def _factorise(matrix: NDArray[Any]) -> NDArray[Any]:
    """U with UᵀU = `matrix`, in place in its upper triangle. A large one goes panel by panel."""
    routines: Any = linalg.get_lapack_funcs(("potrf", "trtrs"), (matrix,))
    potrf, trtrs = routines
    (syrk,) = linalg.get_blas_funcs(("syrk",), (matrix,))
    for panel in blocks(len(matrix), PANEL if len(matrix) > LARGEST_SYMMETRIC else len(matrix)):
        corner = matrix[panel, panel]
        if done := panel.start:
            # Whole columns are contiguous, so not copied; `trtrs` reads their top square.
            matrix[:done, panel] = above = trtrs(matrix[:, :done], matrix[:done, panel], trans=1)[0]
            corner = syrk(-1.0, above, 1.0, corner, trans=1)
            del above  # Or two panels would be held at once.
        matrix[panel, panel], failed = potrf(corner, lower=0, overwrite_a=1, clean=0)
        if failed or not np.isfinite(matrix.diagonal()[panel]).all():
            raise linalg.LinAlgError("not positive definite in this precision")
    return matrix


def _head_of_factor(gram: KernelOperator, shift: Floats, penalty: Floats) -> Floats:
    """The first columns of `Cholesky`'s L, in float64."""
    columns = gram.first_columns()
    width = columns.shape[1]
    columns -= shift[:, None] + shift[:width]
    corner = linalg.cholesky(columns[:width] + np.diag(penalty[:width]), lower=True)
    head = np.asarray(linalg.solve_triangular(corner, columns.T, lower=True), np.float64).T
    head[:width] = corner
    return head


class Cholesky:
    """LLᵀ = M, a positive definite matrix that acts as K + λW⁻¹ does on the admissible α.

    With a bias, K + λW⁻¹ itself can be indefinite or singular. M has K centred in rows and
    columns, which changes nothing where 1ᵀα = 0, and a constant added to lift the direction 1.
    The solution is then α = GY with G = L⁻ᵀ(I − qqᵀ)L⁻¹, for the unit vector q along L⁻¹1.

    Takes m³/3 operations, and as many again to `invert`. Raises `LinAlgError` if M is not
    positive definite in the given precision. `space`, a discarded factor's `lower` of the same
    type, saves the page faults of fresh memory.

    With `exact_head`, the first columns are eliminated in float64. What they leave of a smooth
    kernel is small, and so are its rounding errors: float32 then serves for a far smaller λ.
    """

    def __init__(
        self,
        gram: KernelOperator,
        penalty: Floats,
        *,
        bias: bool,
        dtype: DTypeLike = np.float64,
        exact_head: bool = False,
        space: NDArray[Any] | None = None,
    ) -> None:
        self.dtype = np.dtype(dtype)
        if bias:
            shift = gram.row_means - (gram.row_means.mean() + gram.spread / len(gram)) / 2
        else:
            # Products of tiny entries are subnormal, and slow. Centring leaves none; nor does
            # adding a constant far below the diagonal's rounding.
            rounding = float(np.spacing(np.ones((), dtype)))
            shift = np.full(len(gram), -(rounding**1.5) / 2)
        matrix = np.zeros((len(gram), len(gram)), dtype) if space is None else space
        head = _head_of_factor(gram, shift, penalty) if exact_head else None
        gram.fill_triangle(matrix, shift, head)
        matrix[np.diag_indices_from(matrix)] += penalty
        if head is not None:  # The identity stands in for it, so that the rest is not copied.
            matrix[:, : head.shape[1]] = np.eye(*head.shape, dtype=self.dtype)
        # LAPACK sees this C-ordered lower triangle as a Fortran-ordered upper one: no copies.
        self.lower: NDArray[Any] = _factorise(matrix.T).T
        if head is not None:
            self.lower[:, : head.shape[1]] = head
        self._inverted = False
        self._constraint = np.zeros(len(gram), dtype)
        if bias:
            direction = self._triangular(np.ones((len(gram), 1)))[:, 0]
            self._constraint = direction / linalg.norm(direction)

    def invert(self) -> None:
        """Replace L by L⁻¹, in place."""
        if self._inverted:
            return
        upper = self.lower.T
        trtri: Any = lapack.strtri if self.dtype == np.float32 else lapack.dtrtri
        (trmm,) = linalg.get_blas_funcs(("trmm",), (upper,))
        # Wide panels leave nearly all the work to `trmm`, which is faster than `trtri`.
        for panel in blocks(len(upper), PANEL):
            upper[panel, panel] = corner = trtri(upper[panel, panel])[0]
            if done := panel.start:
                # Whole columns are contiguous, so not copied; `trmm` reads their top square.
                above = trmm(-1.0, upper[:, :done], upper[:done, panel])
                upper[:done, panel] = trmm(1.0, corner, above, side=1, overwrite_b=1)
                del above  # Or two panels would be held at once.
        self._inverted = True

    def whiten(self, values: NDArray[Any]) -> NDArray[Any]:
        """(I − qqᵀ)L⁻¹·values for values (m, c): G is this map's transpose times itself."""
        return self.constrain(self._triangular(values))

    def unwhiten(self, values: NDArray[Any]) -> Floats:
        """The transpose of `whiten`."""
        product = self._triangular(self.constrain(values), transposed=True)
        return product.astype(np.float64, order="C")

    def inverse_diagonal(self) -> Floats:
        """The diagonal of G."""
        self.invert()
        squares = np.einsum("ij,ij->j", self.lower, self.lower)
        along_constraint = self._triangular(self._constraint[:, None], transposed=True)[:, 0]
        return np.asarray(squares - along_constraint**2, np.float64)

    def inverse_columns(self, rows: Indices) -> tuple[NDArray[Any], NDArray[Any]]:
        """Columns `rows` (ascending) of L⁻¹ less their leading zeros, and that block of G."""
        assert self._inverted
        consecutive = rows[-1] - rows[0] + 1 == len(rows)
        below = self.lower[rows[0] :]
        columns = below[:, rows[0] : rows[-1] + 1] if consecutive else below.take(rows, axis=1)
        along_constraint = self._constraint[rows[0] :] @ columns
        return columns, columns.T @ columns - np.outer(along_constraint, along_constraint)

    def constrain(self, values: NDArray[Any]) -> NDArray[Any]:
        """(I − qqᵀ)·values."""
        # einsum, since waking NumPy's BLAS threads between SciPy's calls makes the two compete.
        along = np.einsum("i,ij->j", self._constraint, values)
        return np.asarray(values - np.outer(self._constraint, along))

    def _triangular(self, values: NDArray[Any], *, transposed: bool = False) -> NDArray[Any]:
        """L⁻¹·values or L⁻ᵀ·values."""
        names = ("trmv", "trmm") if self._inverted else ("trsv", "trsm")
        for_one, for_many = linalg.get_blas_funcs(names, (self.lower,))
        upper, rows = self.lower.T, np.array(values, self.dtype, order="C").T
        if len(rows) == 1:  # Several times as fast, since it does not repack the factor.
            return np.asarray(for_one(upper, rows[0], trans=not transposed)[:, None])
        return np.asarray(for_many(1.0, upper, rows, side=1, trans_a=transposed, overwrite_b=1).T)


@dataclass(frozen=True)
class _Downdate:
    fold: int
    first_row: int
    columns: NDArray[Any]
    softness: NDArray[Any]
    block_factor: tuple[NDArray[Any], bool]


class FoldInverse:
    """The inverse of each fold's system.

    A fold raises the penalty of its rows v by Δ = λ(1/W' − 1/W), to infinity for a row that it
    leaves out. By Woodbury's identity its inverse is G − G[:, v](G[v, v] + Δ⁻¹)⁻¹G[v, :].
    """

    def __init__(
        self, factor: Cholesky, systems: RidgeSystems, lam: float, resources: Resources
    ) -> None:
        self.factor, self.lam = factor, lam
        self._systems, self._resources = systems, resources
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            rise = lam * (1 / systems.weights - 1 / systems.full_weights[:, None])
            softness = np.where(systems.weights == 0, 0.0, 1 / rise).astype(factor.dtype)
        changed = np.isfinite(softness)

        def downdate(fold: int) -> _Downdate:
            rows = np.flatnonzero(changed[:, fold])
            with resources.safe_for_symmetric(len(rows)):
                columns, block = factor.inverse_columns(rows)
                block[np.diag_indices_from(block)] += softness[rows, fold]
                block_factor = linalg.cho_factor(block.T, overwrite_a=True, check_finite=False)
            return _Downdate(fold, rows[0], columns, softness[rows, fold, None], block_factor)

        if changed.any():
            factor.invert()
        self._downdates = resources.map(downdate, np.flatnonzero(changed.any(axis=0)).tolist())

    def __call__(self, values: Floats) -> Floats:
        """Each fold's inverse applied to its own columns of `values` (m, folds, k)."""
        white = self.factor.whiten(values.reshape(len(values), -1))
        by_fold = np.hsplit(white, values.shape[1])

        def correct(downdate: _Downdate) -> None:
            whole, columns = by_fold[downdate.fold], downdate.columns
            part = whole[downdate.first_row :]
            held: Any = 0.0
            # Nearly all of `part` cancels. In float32 a second pass removes what rounding left.
            for _ in range(2 if white.dtype == np.float32 else 1):
                gap = (part.T @ columns).T - downdate.softness * held
                step = linalg.cho_solve(downdate.block_factor, gap, check_finite=False)
                part -= columns @ step
                whole[:], held = self.factor.constrain(whole), held + step

        self._resources.map(correct, self._downdates)
        return self._systems.project(self.factor.unwhiten(white).reshape(values.shape))


_QUERIES_AT_ONCE = 1024


def predictive_deviation(model: KernelFit, queries: Floats, resources: Resources) -> Floats:
    """The standard deviation (q, k) of a new observation at each query, in the targets' units.

    The process has the covariance s²·k, noise of variance s²·λ/w on a row of weight w, and a flat
    prior on the bias. A new observation has the noise of a row of the mean weight.
    s² is the value that gives the distinct rows' standardised leave-one-out residuals, αᵢ/√Gᵢᵢ,
    a mean square of 1. The factor is not kept with a model, so this costs as much as a fit.
    """
    rows, kernel, weights, lam = model.rows, model.kernel, model.row_weights, model.lam
    if len(rows) == 1:
        return np.full((len(queries), len(model.bias)), np.nan)
    resources.require(direct_size(len(rows), 1), "return_std", "Use predict_interval instead.")
    gram = KernelOperator(kernel, rows, resources)
    factor = Cholesky(gram, lam / weights, bias=True)
    standardised = model.coefficients / np.sqrt(factor.inverse_diagonal())[:, None]
    amplitude = np.sqrt(np.mean(standardised**2, axis=0))
    # The weighted mean of the targets is one unbiased predictor; G gives what the best one gains.
    shares = weights / weights.sum()
    to_mean = gram @ shares
    base = (
        kernel.diagonal(queries)
        + shares @ to_mean
        + lam * (1 + model.training_rows) / weights.sum()
    )
    variance = np.empty(len(queries))
    for part in blocks(len(queries), _QUERIES_AT_ONCE):
        covariances = kernel(queries[part], rows)
        gain = (factor.whiten((covariances - to_mean).T) ** 2).sum(axis=0)
        variance[part] = base[part] - 2 * covariances @ shares - gain
    return np.outer(np.sqrt(np.maximum(variance, 0)), amplitude)


_SHORTCUTS_FROM_ROWS = 2000
_MOST_REFINING_STEPS = 16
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
        space = self.factor.lower if self._inverse and self.factor.dtype == dtype else None
        self._inverse = None  # Frees the last factor before the next is allocated.
        penalty, bias = lam / self.systems.full_weights, self.systems.bias
        try:
            factor = Cholesky(
                self.gram, penalty, bias=bias, dtype=dtype, exact_head=exact_head, space=space
            )
            self._inverse = FoldInverse(factor, self.systems, lam, self.gram.resources)
        except linalg.LinAlgError:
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
        exact_head = least <= 10 * rounding
        # An exact head and its further steps are repaid only if folds need the factor inverted.
        if lam >= 1e20 * rounding or (exact_head and self.systems.weights.shape[1] == 1):
            return None
        if not self._factorise(lam, np.float32, exact_head):
            return None
        return self._refine(lam, "float32 cholesky + cg")

    def _inverse_norm(self) -> float:
        """Estimates the last factor's ‖GW⁻¹‖, from below, by power iteration."""
        vector = np.random.default_rng(0).standard_normal((len(self.gram), 1))
        for _ in range(3):
            vector /= np.linalg.norm(vector) or 1.0
            vector = self.factor.unwhiten(self.factor.whiten(vector))
            vector /= self.systems.full_weights[:, None]
        return float(np.linalg.norm(vector))

    def _refine(self, lam: float, method: str) -> list[KernelFit] | None:
        """Conjugate gradients from the last solve's α and Kα, or from 0."""
        assert self._inverse is not None
        systems = self.systems
        alpha, kernel_alpha = self._last or (np.zeros_like(systems.targets),) * 2
        remaining = systems.targets - systems.apply(lam, alpha, kernel_alpha)
        for found in ridge_iterates(self.gram, systems, lam, self._inverse, remaining):
            if found.residual <= REFINED_RESIDUAL:
                alpha, kernel_alpha = alpha + found.solution, kernel_alpha + found.by_product
                return self._solution(lam, alpha, kernel_alpha, method, found.steps)
            stalled = found.steps >= _STALLED_STEPS and not found.residual < _STALLED_RESIDUAL
            if stalled or found.steps == _MOST_REFINING_STEPS:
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
