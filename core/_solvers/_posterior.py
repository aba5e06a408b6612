"""The predictive spread of the Gaussian process whose mean is the ridge solution."""

import numpy as np

from contnet._machine import Machine, blocks
from contnet._solvers._cholesky import Cholesky
from contnet._solvers._expansion import Expansion
from contnet._solvers._gram import Gram
from contnet._solvers._memory import direct_size
from contnet._types import Floats

_QUERIES_AT_ONCE = 1024


def predictive_deviation(
    model: Expansion, weights: Floats, lam: float, noise: float, queries: Floats, machine: Machine
) -> Floats:
    """The standard deviation (q, k) of a new observation at each query, in the targets' units.

    The process has the covariance s²·k, noise of variance s²·λ/w on a row of weight w, and a flat
    prior on the bias. A new observation has noise of variance s²·`noise`.
    s² is the value that gives the distinct rows' standardised leave-one-out residuals, αᵢ/√Gᵢᵢ,
    a mean square of 1. The factor is not kept with a model, so this costs as much as a fit.
    """
    rows, kernel = model.rows, model.kernel
    if len(rows) == 1:
        return np.full((len(queries), len(model.bias)), np.nan)
    machine.require(direct_size(len(rows), 1), "return_std", "Use predict_interval instead.")
    gram = Gram(kernel, rows, machine)
    factor = Cholesky(gram, lam / weights, bias=True)
    standardised = model.coefficients / np.sqrt(factor.inverse_diagonal())[:, None]
    amplitude = np.sqrt(np.mean(standardised**2, axis=0))
    # The weighted mean of the targets is one unbiased predictor; G gives what the best one gains.
    shares = weights / weights.sum()
    to_mean = gram @ shares
    base = kernel.at_zero + shares @ to_mean + lam / weights.sum() + noise
    variance = np.empty(len(queries))
    for part in blocks(len(queries), _QUERIES_AT_ONCE):
        covariances = kernel(queries[part], rows)
        gain = (factor.whiten((covariances - to_mean).T) ** 2).sum(axis=0)
        variance[part] = base - 2 * covariances @ shares - gain
    return np.outer(np.sqrt(np.maximum(variance, 0)), amplitude)
