"""scikit-learn's support vector machine on a precomputed kernel, one class against all."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVC

from contnet._solvers._dual import DualSolution, centred, checked_weights
from contnet._types import Floats, Indices


def fit_svm(
    gram: Floats,
    labels: Indices,
    lam: float,
    weights: Floats | None = None,
    *,
    tolerance: float = 1e-6,
    max_steps: int = 2_000_000,
) -> DualSolution:
    """For each class, minimise Σ wᵢ·max(0, 1 − yᵢ·(Kα + b)ᵢ) + (λ/2)·αᵀKα, with yᵢ = ±1.

    `gram` is (n, n) and is left unchanged; `labels` (n,) run from 0 to classes − 1. `tolerance` is
    on the margins, and `max_steps` limits LIBSVM's iterations for each class.
    """
    weights = checked_weights(gram, labels, lam, weights)
    classes = int(labels.max()) + 1
    # SVC misnumbers its support vectors when a row has no weight.
    kept = np.flatnonzero(weights)
    # LIBSVM caches K in float32, where a large constant would swallow the distances.
    matrix, means = centred(gram if len(kept) == len(gram) else gram[np.ix_(kept, kept)])
    # Its safeguards are absolute too, so K is brought to unit size, and λ with it.
    scale = float(matrix.diagonal().max())
    scale = scale if scale > 0 else 1.0
    matrix /= scale

    coefficients, bias = np.zeros((len(labels), classes)), np.zeros(classes)
    converged, steps = True, 0
    for label in range(1 if classes == 2 else 0, classes):
        machine = SVC(kernel="precomputed", C=scale / lam, tol=tolerance, max_iter=max_steps)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # The result says so instead.
            machine.fit(matrix, labels[kept] == label, sample_weight=weights[kept])
        alpha = machine.dual_coef_[0] / scale
        coefficients[kept[machine.support_], label] = alpha
        bias[label] = machine.intercept_[0] - means[machine.support_] @ alpha
        converged &= machine.fit_status_ == 0
        steps += int(machine.n_iter_[0])
    if classes == 2:
        coefficients[:, 0], bias[0] = -coefficients[:, 1], -bias[1]
    return DualSolution(coefficients, bias, converged, steps)
