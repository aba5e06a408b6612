"""Theorem 1 on random piecewise affine V and V*, for which both sides have a closed form."""

import numpy as np
import pandas as pd

from contnet.affine_unit import affine_unit
from contnet.arrays import Floats
from contnet.reproducers.bounds.statements import Statement

_MOST_PIECES = _MOST_DIMENSIONS = 5
_ONE = 1 + 1e-8  # The sharp bound is attained, so rounding can pass it.


def theorem1_table(cases: int, rng: np.random.Generator) -> pd.DataFrame:
    """For each case: α, the mean |(V − V*)·x̃| at the knots, and |ψ − ψ*| over each bound."""

    def first_few(most: int) -> Floats:
        return (np.arange(most) < rng.integers(1, most + 1, (cases, 1))).astype(np.float64)

    def products_at_knots(lowest_power: int) -> Floats:
        vectors = rng.normal(size=(cases, _MOST_PIECES + 1, _MOST_DIMENSIONS + 1))
        scales = 10 ** rng.uniform(lowest_power, 2, (cases, 1))
        return np.asarray(scales * np.einsum("ckd,cd->ck", vectors, extended))

    inputs = rng.uniform(-1, 1, (cases, _MOST_DIMENSIONS)) * first_few(_MOST_DIMENSIONS)
    extended = np.column_stack([inputs, np.ones(cases)])
    lengths = rng.exponential(size=(cases, _MOST_PIECES)) * first_few(_MOST_PIECES)
    lengths /= lengths.sum(axis=1, keepdims=True)
    target, gap, alpha = products_at_knots(-2), products_at_knots(-2), rng.normal(size=cases)

    def integral(per_piece: Floats) -> Floats:
        return np.asarray((lengths * per_piece).sum(axis=1))

    error = np.abs(alpha * integral(_mean_tanh(target + gap) - _mean_tanh(target)))
    printed = 2 * np.abs(alpha) * integral(mean_tanh_of_size(gap))
    sharp = 2 * np.abs(alpha) * integral(mean_tanh_of_size(gap / 2))
    return pd.DataFrame(
        {
            "alpha": alpha,
            "knot_gap": integral(np.abs(gap[:, :-1]) + np.abs(gap[:, 1:])) / 2,
            "share_of_bound": error / printed,
            "share_of_sharp_bound": error / sharp,
        }
    )


def _mean_tanh(knots: Floats) -> Floats:
    return affine_unit(knots[:, :-1], knots[:, 1:])


def mean_tanh_of_size(knots: Floats) -> Floats:
    """The mean of tanh|u| on each piece (cases, h), as u runs through `knots` (cases, h + 1)."""
    s, t = np.abs(knots[:, :-1]), np.abs(knots[:, 1:])
    through_zero = (s * affine_unit(0.0, s) + t * affine_unit(0.0, t)) / (s + t)
    return np.where(knots[:, :-1] * knots[:, 1:] < 0, through_zero, affine_unit(s, t))


def theorem1_statements(table: pd.DataFrame) -> list[Statement]:
    shares, sharp = table["share_of_bound"].to_numpy(), table["share_of_sharp_bound"].to_numpy()
    broken = ((table["alpha"] < 0) | (shares > _ONE)).mean()  # A negative bound cannot be met.
    return [
        Statement("theorem1", "Theorem 1 with |α|: error / bound", shares.max(), _ONE),
        Statement("theorem1_sharp", "Theorem 1, sharp form: error / bound", sharp.max(), _ONE),
        Statement(
            "theorem1_signed_alpha", "Theorem 1 with signed α: share of failures", broken, 0, False
        ),
    ]
