"""A kernel matrix's Cholesky factor, and from it the inverse of each fold's system."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy
from numpy.typing import DTypeLike, NDArray

from contnet.arrays import Floats, Indices, blocks
from contnet.resources import LARGEST_SYMMETRIC, Resources
from contnet.solvers import blas
from contnet.solvers.problem import KernelOperator, RidgeSystems

PANEL = 768
"""Columns that are eliminated at a time, in a matrix too large for one call."""


def _factorise(matrix: NDArray[Any]) -> None:
    """L with LLᵀ = `matrix`, in place in its lower triangle. A large one goes panel by panel."""
    size = len(matrix)
    for panel in blocks(size, PANEL if size > LARGEST_SYMMETRIC else max(size, 1)):
        corner = matrix[panel, panel]
        if done := panel.start:
            blas.subtract_product(matrix[done:, panel], matrix[done:, :done], matrix[panel, :done])
        blas.factorise(corner)
        blas.divide_from_right(matrix[panel.stop :, panel], corner)


def _head_of_factor(gram: KernelOperator, shift: Floats, penalty: Floats) -> Floats:
    """The first columns of `Cholesky`'s L, in float64."""
    head = gram.first_columns()
    width = head.shape[1]
    head -= shift[:width]
    head -= shift[:, None]
    head[:width] = np.tril(head[:width]) + np.diag(penalty[:width])
    blas.factorise(head[:width])
    blas.divide_from_right(head[width:], head[:width])
    return head


class Cholesky:
    """LLᵀ = M, a positive definite matrix that acts as K + λW⁻¹ does on the admissible α.

    With a bias, K + λW⁻¹ itself can be indefinite or singular. M has K centred in rows and
    columns, which changes nothing where 1ᵀα = 0, and a constant added to lift the direction 1.
    The solution is then α = GY with G = L⁻ᵀ(I − qqᵀ)L⁻¹, for the unit vector q along L⁻¹1.

    Takes m³/3 operations, and as many again to `invert`. Raises `LinAlgError` if M is not
    positive definite in the given precision. `space`, if given, is flat memory for the factor.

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
        space: Floats | None = None,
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
        matrix = np.ndarray((len(gram), len(gram)), dtype, space, order="F")
        head = _head_of_factor(gram, shift, penalty) if exact_head else None
        gram.fill_triangle(matrix, shift, head)
        done = 0 if head is None else head.shape[1]
        if head is not None:
            matrix[:, :done] = head
        rest = matrix[done:, done:]
        rest[np.diag_indices_from(rest)] += penalty[done:]
        _factorise(rest)
        self.lower: NDArray[Any] = matrix
        self._inverted = False
        self._constraint = np.zeros(len(gram), dtype)
        if bias:
            direction = self._triangular(np.ones((len(gram), 1)))[:, 0]
            self._constraint = direction / scipy.linalg.norm(direction)

    def invert(self) -> None:
        """Replace L by L⁻¹, in place."""
        if not self._inverted:
            blas.invert(self.lower)
            for column in range(len(self.lower)):  # From now on whole columns are read.
                self.lower[:column, column] = 0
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
        columns = below[:, rows[0] : rows[-1] + 1] if consecutive else below.T[rows].T
        along_constraint = self._constraint[rows[0] :] @ columns
        return columns, columns.T @ columns - np.outer(along_constraint, along_constraint)

    def constrain(self, values: NDArray[Any]) -> NDArray[Any]:
        """(I − qqᵀ)·values."""
        # einsum, since waking NumPy's BLAS threads between SciPy's calls makes the two compete.
        along = np.einsum("i,ij->j", self._constraint, values)
        return np.asarray(values - np.outer(along, self._constraint).T)

    def _triangular(self, values: NDArray[Any], *, transposed: bool = False) -> NDArray[Any]:
        """L⁻¹·values or L⁻ᵀ·values."""
        names = ("trmv", "trmm") if self._inverted else ("trsv", "trsm")
        for_one, for_many = scipy.linalg.get_blas_funcs(names, (self.lower,))
        columns = np.array(values, self.dtype, order="F")
        if columns.shape[1] == 1:  # Several times as fast, since it does not repack the factor.
            product = for_one(self.lower, columns[:, 0], lower=1, trans=transposed)[:, None]
        else:
            product = for_many(1.0, self.lower, columns, lower=1, trans_a=transposed, overwrite_b=1)
        return np.asarray(product)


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
            for again in range(2 if white.dtype == np.float32 else 1):
                if again:
                    whole[:] = self.factor.constrain(whole)
                gap = columns.T @ part - downdate.softness * held
                held = scipy.linalg.cho_solve(downdate.block_factor, gap, check_finite=False)
                blas.subtract_product(part, columns, np.asfortranarray(held.T))

        self._resources.map(correct, self._downdates)
        return self._systems.project(self.factor.unwhiten(white).reshape(values.shape))
