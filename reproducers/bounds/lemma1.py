"""Lemma 1, eq. 7 and 8 and §2.5 on random networks, and Corollary 1 by construction."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from contnet.arrays import Floats
from contnet.networks import (
    AffineNetwork,
    OrdinaryNetwork,
    affine_as_continuous,
    ordinary_as_affine,
    ordinary_as_continuous,
)
from contnet.reproducers.bounds.statements import EXACT, Statement

_FUNCTIONS: dict[str, Callable[[Floats], Floats]] = {"abs": np.abs, "sign": np.sign}


def identity_statements(cases: int, rng: np.random.Generator) -> list[Statement]:
    worst = np.max([_gaps(rng) for _ in range(cases)], axis=0)
    measures = {
        "lemma1": "Lemma 1: gap to quadrature",
        "eq7": "Eq. 7: gap to quadrature",
        "eq8": "Eq. 8: gap to quadrature",
        "constant_as_affine": "§2.5, h constant pieces as 2h affine: gap",
    }
    return [Statement(*row, gap, EXACT) for row, gap in zip(measures.items(), worst, strict=True)]


def _gaps(rng: np.random.Generator) -> list[float]:
    """The gaps of the four identities on one network, with weights of size 0.001 to 1,000."""
    dimension, knots, closed = rng.integers(1, 6), rng.integers(2, 9), bool(rng.integers(2))
    vectors = rng.normal(size=(knots, dimension + 1)) * 10 ** rng.uniform(-3, 3)
    weights, bias = rng.normal(size=(knots, 2)), rng.normal(size=2)
    inputs = rng.normal(size=(4, dimension))
    ordinary = OrdinaryNetwork(vectors, weights[:, 0], bias[0])
    weights = weights if closed else weights[:-1]
    single = AffineNetwork(vectors, np.abs(weights[:, 0]), bias[0], closed)
    outputs = [
        affine_as_continuous(AffineNetwork(vectors, weights[:, j], bias[j], closed))(inputs)
        for j in range(2)
    ]
    differences = [
        ordinary(inputs) - ordinary_as_continuous(ordinary)(inputs),
        single(inputs) - affine_as_continuous(single)(inputs),
        AffineNetwork(vectors, weights, bias, closed)(inputs) - np.column_stack(outputs),
        ordinary(inputs) - ordinary_as_affine(ordinary)(inputs),
    ]
    return [float(np.abs(difference).max()) for difference in differences]


def approximation_table(pieces: Sequence[int]) -> pd.DataFrame:
    """Errors on [−1, 1] of a continuous network that climbs to a function in h tanh steps."""
    inputs = np.concatenate([np.linspace(-1, 1, 400), [-1e-9, 1e-9]])
    rows = []
    for name, function in _FUNCTIONS.items():
        for h in pieces:
            grid = np.linspace(-1, 1, h + 1)
            values, middles = function(grid), (grid[1:] + grid[:-1]) / 2
            vectors = h * np.column_stack([np.ones(h), -middles])
            steps = OrdinaryNetwork(vectors, np.diff(values) / 2, (values[0] + values[-1]) / 2)
            errors = np.abs(ordinary_as_continuous(steps)(inputs[:, None]) - function(inputs))
            rows.append((name, h, errors.max()))
    return pd.DataFrame(rows, columns=["function", "pieces", "sup_error"])


def approximation_statements(table: pd.DataFrame) -> list[Statement]:
    """A staircase of h steps comes within 2/h of a function whose slope is at most 1."""
    scaled = (table["sup_error"] * table["pieces"]).groupby(table["function"]).max()
    measure = "Corollary 1 for {}: h × sup error"
    return [
        Statement("corollary1", measure.format("|x|"), scaled["abs"], 2),
        Statement("corollary1_any_function", measure.format("sign x"), scaled["sign"], 2, False),
    ]
