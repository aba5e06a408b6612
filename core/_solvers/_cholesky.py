"""The dense factorisation, and the inverse G that every fold and error estimate comes from."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import linalg
from scipy.linalg import lapack

from contnet._solvers._gram import Gram
from contnet._solvers._systems import RidgeSystems
from contnet._types import Floats, Indices

_NEGLIGIBLE = 1e-25


class Cholesky:
    """LLᵀ = M, a positive definite matrix that acts as K + λW⁻¹ does on the admissible α.

    With a bias, K + λW⁻¹ itself can be indefinite or singular. M has K centred in rows and
    columns, which changes nothing where 1ᵀα = 0, and a constant added to lift the direction 1.
    The solution is then α = GY with G = L⁻ᵀ(I − qqᵀ)L⁻¹, for the unit vector q along L⁻¹1.

    Takes m³/3 operations, and as many again to `invert`. Raises `LinAlgError` if M is not
    positive definite in the given precision.
    """

    def __init__(
        self, gram: Gram, penalty: Floats, *, bias: bool, dtype: DTypeLike = np.float64
    ) -> None:
        self.dtype = np.dtype(dtype)
        shift = np.zeros(len(gram))
        if bias:
            shift = gram.row_means - (gram.row_means.mean() + gram.spread / len(gram)) / 2
        matrix = gram.lower_triangle(shift, dtype)
        if not bias:  # Products of tiny entries are subnormal, and slow. Centring leaves none.
            for row in matrix:
                row[np.abs(row) < _NEGLIGIBLE] = 0
        matrix[np.diag_indices_from(matrix)] += penalty
        # LAPACK sees this C-ordered lower triangle as a Fortran-ordered upper one: no copies.
        potrf: Any = lapack.spotrf if self.dtype == np.float32 else lapack.dpotrf
        upper, failed = potrf(matrix.T, lower=0, overwrite_a=1, clean=0)
        if failed or not np.isfinite(upper.diagonal()).all():
            raise linalg.LinAlgError("not positive definite in this precision")
        self._lower: NDArray[Any] = upper.T
        self._inverted = False
        self._constraint = np.zeros(len(gram), dtype)
        if bias:
            direction = self._triangular(np.ones((len(gram), 1)))[:, 0]
            self._constraint = direction / linalg.norm(direction)

    def invert(self) -> None:
        """Replace L by L⁻¹, in place."""
        if not self._inverted:
            trtri: Any = lapack.strtri if self.dtype == np.float32 else lapack.dtrtri
            self._lower = trtri(self._lower.T, lower=0, overwrite_c=1)[0].T
            self._inverted = True

    def whiten(self, values: NDArray[Any]) -> NDArray[Any]:
        """(I − qqᵀ)L⁻¹·values for values (m, c): G is this map's transpose times itself."""
        return self._constrain(self._triangular(values))

    def unwhiten(self, values: NDArray[Any]) -> Floats:
        """The transpose of `whiten`."""
        return self._triangular(self._constrain(values), transposed=True).astype(np.float64)

    def inverse_diagonal(self) -> Floats:
        """The diagonal of G."""
        self.invert()
        squares = np.einsum("ij,ij->j", self._lower, self._lower)
        return np.asarray(squares - (self._constraint @ self._lower) ** 2, np.float64)

    def inverse_columns(self, rows: Indices) -> tuple[NDArray[Any], NDArray[Any]]:
        """Columns `rows` (ascending) of L⁻¹ less their leading zeros, and that block of G."""
        self.invert()
        consecutive = rows[-1] - rows[0] + 1 == len(rows)
        below = self._lower[rows[0] :]
        columns = below[:, rows[0] : rows[-1] + 1] if consecutive else below.take(rows, axis=1)
        along_constraint = self._constraint[rows[0] :] @ columns
        return columns, columns.T @ columns - np.outer(along_constraint, along_constraint)

    def _constrain(self, values: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(values - np.outer(self._constraint, self._constraint @ values))

    def _triangular(self, values: NDArray[Any], *, transposed: bool = False) -> NDArray[Any]:
        """L⁻¹·values or L⁻ᵀ·values."""
        (routine,) = linalg.get_blas_funcs(("trmm" if self._inverted else "trsm",), (self._lower,))
        right = np.array(values, self.dtype, order="C").T
        product: NDArray[Any] = routine(
            1.0, self._lower.T, right, side=1, lower=0, trans_a=transposed, overwrite_b=1
        )
        return product.T


@dataclass(frozen=True)
class _Downdate:
    fold: int
    first_row: int
    columns: NDArray[Any]
    block_factor: tuple[NDArray[Any], bool]


class FoldInverse:
    """Solves every fold's system from the one factorisation of all the rows.

    A fold raises the penalty of its rows v by Δ = λ(1/W' − 1/W), to infinity for a row that it
    leaves out. By Woodbury's identity its inverse is G − G[:, v](G[v, v] + Δ⁻¹)⁻¹G[v, :].
    """

    def __init__(self, factor: Cholesky, systems: RidgeSystems, lam: float) -> None:
        self.factor, self.lam = factor, lam
        self._systems = systems
        self._downdates = []
        for fold, weights in enumerate(systems.weights.T):
            with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
                rise = lam * (1 / weights - 1 / systems.full_weights)
                softness = np.where(weights == 0, 0.0, 1 / rise).astype(factor.dtype)
            rows = np.flatnonzero(np.isfinite(softness))
            if len(rows):
                columns, block = factor.inverse_columns(rows)
                block[np.diag_indices_from(block)] += softness[rows]
                block_factor = linalg.cho_factor(block.T, overwrite_a=True, check_finite=False)
                self._downdates.append(_Downdate(fold, rows[0], columns, block_factor))

    def __call__(self, values: Floats) -> Floats:
        """Each fold's inverse applied to its own columns of `values` (m, folds, k)."""
        flat = (len(values), -1)
        white = self.factor.whiten(values.reshape(flat)).reshape(values.shape)
        for downdate in self._downdates:
            part = white[downdate.first_row :, downdate.fold]
            held = downdate.columns.T @ part
            part -= downdate.columns @ linalg.cho_solve(
                downdate.block_factor, held, check_finite=False
            )
        return self._systems.project(
            self.factor.unwhiten(white.reshape(flat)).reshape(values.shape)
        )
