"""Every measurement of `bound-check`, and the statements that rest on them."""

import numpy as np

from contnet._types import Progress
from contnet.reproducers._bound_check import (
    _identities,
    _invariance,
    _theorem1,
    _theorem2,
    _theorem3,
)
from contnet.reproducers._bound_check._config import BoundCheckConfig
from contnet.reproducers._bound_check._statements import statement_table
from contnet.reproducers._engine._frames import Frames

_STAGE = "Checking the statements"


def measure(config: BoundCheckConfig, progress: Progress) -> Frames:
    streams, pieces = np.random.default_rng(config.seed).spawn(4), sorted(config.pieces)
    progress(_STAGE, 0, 4)
    statements = _identities.identity_statements(config.networks, streams[0])
    approximations = _identities.approximation_table(pieces)
    progress(_STAGE, 1, 4)
    cases = _theorem1.theorem1_table(config.cases, streams[1])
    rates = _theorem2.rate_table(pieces)
    slopes = _theorem2.slope_table(rates)
    progress(_STAGE, 2, 4)
    kernels = _theorem3.kernel_table(config.dimensions, config.units, streams[2])
    thetas = _theorem3.theta_table()
    progress(_STAGE, 3, 4)
    invariance = _invariance.invariance_table(config.train_size, streams[3])
    progress(_STAGE, 4, 4)
    statements += [
        *_identities.approximation_statements(approximations),
        *_theorem1.theorem1_statements(cases),
        *_theorem2.theorem2_statements(rates),
        *_theorem3.theorem3_statements(kernels, thetas),
        *_invariance.invariance_statements(invariance),
    ]
    return {
        "statements": statement_table(statements),
        "corollary1": approximations,
        "theorem1": cases,
        "theorem2": rates,
        "theorem2_slopes": slopes,
        "theorem3_kernel": kernels,
        "theorem3_theta": thetas,
        "theorem3_invariance": invariance,
    }
