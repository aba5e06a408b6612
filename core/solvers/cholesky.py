"""A kernel matrix's Cholesky factor, and from it the inverse of each fold's system."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy
from numpy.typing import DTypeLike, NDArray

from contnet.arrays import Floats, Indices, blocks
from contnet.resources import LARGEST_SYMMETRIC, Resources
from contnet.solvers.problem import PANEL, KernelOperator, RidgeSystems


def _factorise(matrix: NDArray[Any]) -> NDArray[Any]:
    """L with LLᵀ = `matrix`, in place in its lower triangle. A large one goes panel by panel."""
    routines: Any = scipy.linalg.get_lapack_funcs(("potrf",), (matrix,))
    (trsm,) = scipy.linalg.get_blas_funcs(("trsm",), (matrix,))
    for panel in blocks(len(matrix), PANEL if len(matrix) > LARGEST_SYMMETRIC else len(matrix)):
        if done := panel.start:
            matrix[done:, panel] -= (matrix[panel, :done] @ matrix[done:, :done].T).T
        corner, failed = routines[0](matrix[panel, panel], lower=1, overwrite_a=1, clean=done > 0)
        if failed or not np.isfinite(corner.diagonal()).all():
            raise scipy.linalg.LinAlgError("not positive definite in this precision")
        matrix[panel, panel] = corner
        if (below := matrix[panel.stop :, panel]).size:
            below[:] = trsm(1.0, corner, below, side=1, lower=1, trans_a=1)
    return matrix


def _head_of_factor(gram: KernelOperator, shift: Floats, penalty: Floats) -> Floats:
    """The first columns of `Cholesky`'s L, in float64."""
    columns = gram.first_columns()
    width = columns.shape[1]
    columns -= shift[:, None] + shift[:width]
    corner = scipy.linalg.cholesky(columns[:width] + np.diag(penalty[:width]), lower=True)
    head = np.asarray(scipy.linalg.solve_triangular(corner, columns.T, lower=True), np.float64).T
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
        # OpenBLAS is a tenth to a third faster on a lower triangle by columns than on one by rows.
        matrix = np.zeros((len(gram), len(gram)), dtype, order="F") if space is None else space
        head = _head_of_factor(gram, shift, penalty) if exact_head else None
        gram.fill_triangle(matrix, shift, head)
        matrix[np.diag_indices_from(matrix)] += penalty
        if head is not None:  # The identity stands in for it, so that the rest is not copied.
            matrix[:, : head.shape[1]] = np.eye(*head.shape, dtype=self.dtype)
        self.lower: NDArray[Any] = _factorise(matrix)
        if head is not None:
            self.lower[:, : head.shape[1]] = head
        self._inverted = False
        self._constraint = np.zeros(len(gram), dtype)
        if bias:
            direction = self._triangular(np.ones((len(gram), 1)))[:, 0]
            self._constraint = direction / scipy.linalg.norm(direction)

    def invert(self) -> None:
        """Replace L by L⁻¹, in place."""
        if self._inverted:
            return
        lower = self.lower
        routines: Any = scipy.linalg.get_lapack_funcs(("trtri",), (lower,))
        (trmm,) = scipy.linalg.get_blas_funcs(("trmm",), (lower,))
        # Wide panels leave nearly all the work to `trmm`, which is faster than `trtri`.
        for panel in blocks(len(lower), PANEL):
            lower[panel, panel] = corner = routines[0](lower[panel, panel], lower=1)[0]
            if done := panel.start:
                # Whole columns are contiguous, so not copied; `trmm` reads their top square.
                left = trmm(-1.0, lower[:, :done], lower[panel, :done], side=1, lower=1)
                lower[panel, :done] = trmm(1.0, corner, left, lower=1, overwrite_b=1)
                del left  # Or two panels would be held at once.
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
        columns = below[:, rows[0] : rows[-1] + 1] if consecutive else below[:, rows]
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
        for_one, for_many = scipy.linalg.get_blas_funcs(names, (self.lower,))
        rows = np.array(values, self.dtype, order="C").T
        if len(rows) == 1:  # Several times as fast, since it does not repack the factor.
            return np.asarray(for_one(self.lower, rows[0], lower=1, trans=transposed)[:, None])
        side = {"side": 1, "lower": 1, "trans_a": not transposed}
        return np.asarray(for_many(1.0, self.lower, rows, overwrite_b=1, **side).T)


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
                block_factor = scipy.linalg.cho_factor(
                    block.T, overwrite_a=True, check_finite=False
                )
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
                gap = columns.T @ part - downdate.softness * held
                step = scipy.linalg.cho_solve(downdate.block_factor, gap, check_finite=False)
                part -= columns @ step
                whole[:], held = self.factor.constrain(whole), held + step

        self._resources.map(correct, self._downdates)
        return self._systems.project(self.factor.unwhiten(white).reshape(values.shape))
