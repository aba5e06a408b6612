"""What the logistic and hinge machines share: their problem, and the form of their answer.

Both minimise Σ wᵢ·loss(yᵢ, (Kα + b)ᵢ) + (λ/2)·αᵀKα with b unpenalised. That makes 1ᵀα = 0, so
K need only be positive semidefinite on such α, as 1 − θ‖x − y‖ is for every θ > 0.
"""

from dataclasses import dataclass

import numpy as np

from contnet._errors import InputError
from contnet._types import Floats, Indices


@dataclass(frozen=True)
class DualSolution:
    """Scores are K·coefficients + bias, with coefficients (n, classes) and bias (classes,)."""

    coefficients: Floats
    bias: Floats
    converged: bool
    steps: int


def checked_weights(gram: Floats, labels: Indices, lam: float, weights: Floats | None) -> Floats:
    """The weight of each row, (n,), once the problem is known to have a finite solution."""
    rows = len(labels)
    weights = np.ones(rows) if weights is None else np.asarray(weights, dtype=np.float64)
    if gram.shape != (rows, rows) or labels.shape != (rows,) or weights.shape != (rows,):
        raise InputError(
            f"Expected a kernel matrix ({rows}, {rows}), labels ({rows},) and weights ({rows},), "
            f"but got {gram.shape}, {labels.shape} and {weights.shape}."
        )
    if not 0 < lam < np.inf:
        raise InputError(f"The logistic and hinge losses need a finite λ > 0, not {lam}. Try 1e-3.")
    if not np.isfinite(gram).all():
        raise InputError("The kernel matrix holds NaN or infinity. Rescale the features.")
    if not (np.isfinite(weights).all() and (weights >= 0).all()):
        raise InputError("Sample weights must be finite and not negative.")
    if labels.dtype.kind not in "iu" or (labels < 0).any():
        raise InputError("Labels must be the integers 0, 1, 2, …: encode them first.")
    totals = np.bincount(labels, weights, minlength=2)
    if not totals.all():
        raise InputError(
            f"Class {totals.argmin()} has no row of positive weight. Give at least two classes, "
            "numbered from 0 without gaps."
        )
    return weights


def centred(gram: Floats) -> tuple[Floats, Floats]:
    """A copy of K without its row and column means, and those means, (n,).

    For 1ᵀα = 0, K·α = centred·α + means·α: the two differ by a bias alone.
    """
    means = gram.mean(axis=0, dtype=np.float64)
    matrix = np.subtract(gram, means, order="C")
    matrix -= (means - means.mean())[:, None]
    return matrix, means
