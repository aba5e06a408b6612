"""Kernel ridge the slow, plain way: the bordered system, on SciPy's distances."""

import numpy as np
from scipy.spatial.distance import cdist

from contnet.kernels import Kernel, SignKernel


def kernel_matrix(kernel, x, y):
    if isinstance(kernel, SignKernel):
        return 1 - kernel.theta * cdist(x, y)
    return np.exp(-cdist(x, y, "sqeuclidean") / (2 * kernel.sigma**2))


def plain_ridge(kernel, x, y, lam, queries, *, bias=True, weights=None):
    n = len(x)
    matrix = kernel_matrix(kernel, x, x) + np.diag(
        lam / (np.ones(n) if weights is None else weights)
    )
    features = kernel_matrix(kernel, queries, x)
    if bias:
        matrix = np.block([[matrix, np.ones((n, 1))], [np.ones((1, n)), 0]])
        y = np.concatenate([y, np.zeros((1, *y.shape[1:]))])
        features = np.column_stack([features, np.ones(len(queries))])
    # At λ = 0 repeated rows make it singular, and least squares gives the limit.
    solution = np.linalg.solve(matrix, y) if lam else np.linalg.lstsq(matrix, y, rcond=1e-13)[0]
    return features @ solution


def sample(rows, columns=3, outputs=2, *, repeats=0, seed=0):
    """Noisy smooth targets. The last `repeats` rows copy others, and all are then shuffled."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, columns))
    x[rows - repeats :] = x[random.integers(rows - repeats, size=repeats)]
    x = random.permutation(x)
    y = np.sin(x @ random.normal(size=(columns, outputs))) + 0.2 * random.normal(
        size=(rows, outputs)
    )
    return x, y


def on_matrix(solve):
    """The solver as a function of a ready kernel matrix, whose rows' numbers stand for the rows."""

    def solve_matrix(gram, *arguments, **options):
        class Lookup(Kernel):
            def matrix(self, x, y):
                return gram[x.astype(int), y.astype(int).T]

        return solve(Lookup(), np.arange(len(gram))[:, None] * 1.0, *arguments, **options)

    return solve_matrix
