"""The dense factorisation, and the inverse G that folds and error estimates come from."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import linalg
from scipy.linalg import lapack

from contnet._machine import blocks
from contnet._solvers._gram import Gram
from contnet._solvers._memory import PANEL
from contnet._types import Floats, Indices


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
        if bias:
            shift = gram.row_means - (gram.row_means.mean() + gram.spread / len(gram)) / 2
        else:
            # Products of tiny entries are subnormal, and slow. Centring leaves none; nor does
            # adding a constant far below the diagonal's rounding.
            rounding = float(np.spacing(np.ones((), dtype)))
            shift = np.full(len(gram), -(rounding**1.5) / 2)
        matrix = gram.lower_triangle(shift, dtype)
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
        if self._inverted:
            return
        upper = self._lower.T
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
        return self._constrain(self._triangular(values))

    def unwhiten(self, values: NDArray[Any]) -> Floats:
        """The transpose of `whiten`."""
        product = self._triangular(self._constrain(values), transposed=True)
        return product.astype(np.float64, order="C")

    def inverse_diagonal(self) -> Floats:
        """The diagonal of G."""
        self.invert()
        squares = np.einsum("ij,ij->j", self._lower, self._lower)
        along_constraint = self._triangular(self._constraint[:, None], transposed=True)[:, 0]
        return np.asarray(squares - along_constraint**2, np.float64)

    def inverse_columns(self, rows: Indices) -> tuple[NDArray[Any], NDArray[Any]]:
        """Columns `rows` (ascending) of L⁻¹ less their leading zeros, and that block of G."""
        assert self._inverted
        consecutive = rows[-1] - rows[0] + 1 == len(rows)
        below = self._lower[rows[0] :]
        columns = below[:, rows[0] : rows[-1] + 1] if consecutive else below.take(rows, axis=1)
        along_constraint = self._constraint[rows[0] :] @ columns
        return columns, columns.T @ columns - np.outer(along_constraint, along_constraint)

    def _constrain(self, values: NDArray[Any]) -> NDArray[Any]:
        # einsum, since waking NumPy's BLAS threads between SciPy's calls makes the two compete.
        along = np.einsum("i,ij->j", self._constraint, values)
        return np.asarray(values - np.outer(along, self._constraint).T)  # In Fortran order.

    def _triangular(self, values: NDArray[Any], *, transposed: bool = False) -> NDArray[Any]:
        """L⁻¹·values or L⁻ᵀ·values."""
        (routine,) = linalg.get_blas_funcs(("trmm" if self._inverted else "trsm",), (self._lower,))
        right = np.array(values, self.dtype, order="F")
        product: NDArray[Any] = routine(
            1.0, self._lower.T, right, lower=0, trans_a=not transposed, overwrite_b=1
        )
        return product
