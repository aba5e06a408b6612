"""Every fold's solution from the one factorisation of all the rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from contnet._machine import Machine
from contnet._solvers._cholesky import Cholesky
from contnet._solvers._systems import RidgeSystems
from contnet._types import Floats


@dataclass(frozen=True)
class _Downdate:
    fold: int
    first_row: int
    columns: NDArray[Any]
    block_factor: tuple[NDArray[Any], bool]


class FoldInverse:
    """The inverse of each fold's system.

    A fold raises the penalty of its rows v by Δ = λ(1/W' − 1/W), to infinity for a row that it
    leaves out. By Woodbury's identity its inverse is G − G[:, v](G[v, v] + Δ⁻¹)⁻¹G[v, :].
    """

    def __init__(
        self, factor: Cholesky, systems: RidgeSystems, lam: float, machine: Machine
    ) -> None:
        self.factor, self.lam = factor, lam
        self._systems, self._machine = systems, machine
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            rise = lam * (1 / systems.weights - 1 / systems.full_weights[:, None])
            softness = np.where(systems.weights == 0, 0.0, 1 / rise).astype(factor.dtype)
        changed = np.isfinite(softness)

        def downdate(fold: int) -> _Downdate:
            rows = np.flatnonzero(changed[:, fold])
            columns, block = factor.inverse_columns(rows)
            block[np.diag_indices_from(block)] += softness[rows, fold]
            block_factor = linalg.cho_factor(block.T, overwrite_a=True, check_finite=False)
            return _Downdate(fold, rows[0], columns, block_factor)

        if changed.any():
            factor.invert()
        self._downdates = list(machine.map(downdate, np.flatnonzero(changed.any(axis=0)).tolist()))

    def __call__(self, values: Floats) -> Floats:
        """Each fold's inverse applied to its own columns of `values` (m, folds, k)."""
        white = self.factor.whiten(values.reshape(len(values), -1))
        by_fold = np.hsplit(white, values.shape[1])

        def correct(downdate: _Downdate) -> None:
            part = by_fold[downdate.fold][downdate.first_row :]
            # The products are transposed to keep the Fortran order of `white`.
            held = linalg.cho_solve(
                downdate.block_factor, (part.T @ downdate.columns).T, check_finite=False
            )
            part -= (held.T @ downdate.columns.T).T

        self._machine.each(correct, self._downdates)
        return self._systems.project(self.factor.unwhiten(white).reshape(values.shape))
