"""What the solvers take, in bytes. It loads no SciPy, so a cached run can afford to ask."""

from contnet._solvers._gram import TILE

PANEL = 768
"""Columns of a factor that are copied at a time, to invert it in place."""


def triangle_size(rows: int, itemsize: int = 8) -> float:
    """A `Gram` of so many rows, with all of it stored."""
    return itemsize * rows * (rows + min(rows, TILE)) / 2


def direct_size(rows: int, outputs: int, folds: int = 1) -> float:
    """The tiles, the factor, a panel or the folds' parts of it, and a dozen work vectors."""
    fold_parts = rows * rows * (0.5 + 1 / folds) if folds > 1 else 0
    copied = max(fold_parts, rows * min(rows, PANEL))
    return triangle_size(rows) + 8.0 * (rows * rows + copied + 12 * rows * outputs * folds)


def iterative_size(rows: int, columns: int, outputs: int, threads: int) -> float:
    """What conjugate gradients take besides their preconditioner and stored tiles.

    That is the rows in up to four forms, the work vectors, and each thread's scratch space.
    """
    scratch = threads * min(100e6, 8.0 * rows * rows)
    return 8.0 * rows * (3.5 * columns + (16 + 3 * threads) * outputs) + scratch
