"""From V to f: Lemma 1, Corollary 1, eq. 7 and 8, and Theorem 1, on random networks.

Theorem 1 is tried on piecewise affine V and V*, for which both sides have a closed form.
"""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from contnet import networks
from contnet.arrays import Floats
from contnet.networks import AffineNetwork, OrdinaryNetwork, affine_unit, as_continuous
from contnet.reproducers.bounds import statements
from contnet.reproducers.bounds.statements import BoundCheckConfig, Results, Statement
from contnet.reproducers.experiment import Claim, Verdict
from contnet.reproducers.store import Frames

_FUNCTIONS: dict[str, Callable[[Floats], Floats]] = {"abs": np.abs, "sign": np.sign}
_MOST_PIECES = _MOST_DIMENSIONS = 5
_ONE = 1 + 1e-8  # The sharp bound is attained, so rounding can pass it.


def measure(
    config: BoundCheckConfig, streams: Sequence[np.random.Generator]
) -> statements.Measured:
    errors = _approximation_table(sorted(config.pieces))
    cases = _theorem1_table(config.cases, streams[1])
    # A staircase of h steps comes within 2/h of a function whose slope is at most 1.
    scaled = (errors["sup_error"] * errors["pieces"]).groupby(errors["function"]).max()
    shares, sharp = cases["share_of_bound"].to_numpy(), cases["share_of_sharp_bound"].to_numpy()
    broken = ((cases["alpha"] < 0) | (shares > _ONE)).mean()  # A negative bound cannot be met.
    steps = "Corollary 1 for {}: h × sup error"
    signed = "Theorem 1 with signed α: share of failures"
    return {"corollary1": errors, "theorem1": cases}, [
        *_identity_statements(config.networks, streams[0]),
        Statement("corollary1", steps.format("|x|"), scaled["abs"], 2),
        Statement("corollary1_any_function", steps.format("sign x"), scaled["sign"], 2, False),
        Statement("theorem1", "Theorem 1 with |α|: error / bound", shares.max(), _ONE),
        Statement("theorem1_sharp", "Theorem 1, sharp form: error / bound", sharp.max(), _ONE),
        Statement("theorem1_signed_alpha", signed, broken, 0, False),
    ]


def _identity_statements(cases: int, rng: np.random.Generator) -> list[Statement]:
    worst = np.max([_gaps(rng) for _ in range(cases)], axis=0)
    measures = {
        "lemma1": "Lemma 1: gap to quadrature",
        "eq7": "Eq. 7: gap to quadrature",
        "eq8": "Eq. 8: gap to quadrature",
        "constant_as_affine": "§2.5, h constant pieces as 2h affine: gap",
    }
    return [
        Statement(*row, gap, statements.EXACT)
        for row, gap in zip(measures.items(), worst, strict=True)
    ]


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
        as_continuous(AffineNetwork(vectors, weights[:, j], bias[j], closed))(inputs)
        for j in range(2)
    ]
    differences = [
        ordinary(inputs) - as_continuous(ordinary)(inputs),
        single(inputs) - as_continuous(single)(inputs),
        AffineNetwork(vectors, weights, bias, closed)(inputs) - np.column_stack(outputs),
        ordinary(inputs) - networks.ordinary_as_affine(ordinary)(inputs),
    ]
    return [float(np.abs(difference).max()) for difference in differences]


def _approximation_table(pieces: Sequence[int]) -> pd.DataFrame:
    """Errors on [−1, 1] of a continuous network that climbs to a function in h tanh steps."""
    inputs = np.concatenate([np.linspace(-1, 1, 400), [-1e-9, 1e-9]])
    rows = []
    for name, function in _FUNCTIONS.items():
        for h in pieces:
            grid = np.linspace(-1, 1, h + 1)
            values, middles = function(grid), (grid[1:] + grid[:-1]) / 2
            vectors = h * np.column_stack([np.ones(h), -middles])
            steps = OrdinaryNetwork(vectors, np.diff(values) / 2, (values[0] + values[-1]) / 2)
            errors = np.abs(as_continuous(steps)(inputs[:, None]) - function(inputs))
            rows.append((name, h, errors.max()))
    return pd.DataFrame(rows, columns=["function", "pieces", "sup_error"])


def _theorem1_table(cases: int, rng: np.random.Generator) -> pd.DataFrame:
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
    knot_gap = integral(np.abs(gap[:, :-1]) + np.abs(gap[:, 1:])) / 2
    shares = {"share_of_bound": error / printed, "share_of_sharp_bound": error / sharp}
    return pd.DataFrame({"alpha": alpha, "knot_gap": knot_gap, **shares})


def _mean_tanh(knots: Floats) -> Floats:
    return affine_unit(knots[:, :-1], knots[:, 1:])


def mean_tanh_of_size(knots: Floats) -> Floats:
    """The mean of tanh|u| on each piece (cases, h), as u runs through `knots` (cases, h + 1)."""
    s, t = np.abs(knots[:, :-1]), np.abs(knots[:, 1:])
    through_zero = (s * affine_unit(0.0, s) + t * affine_unit(0.0, t)) / (s + t)
    return np.where(knots[:, :-1] * knots[:, 1:] < 0, through_zero, affine_unit(s, t))


def claims(results: Results, config: BoundCheckConfig, frames: Frames) -> list[Claim]:
    errors = frames["corollary1"]
    drawn, h = f"On {config.networks:,} random networks", errors["pieces"].max()
    finest = errors[errors["pieces"] == h].set_index("function")["sup_error"]
    return [
        Claim(
            "2.1",
            "Lemma 1",
            "A piecewise constant V gives an ordinary network.",
            f"{drawn}, the gap to quadrature is {results['lemma1']}.",
            results.verdict("lemma1"),
        ),
        Claim(
            "2.1",
            "Corollary 1",
            "Continuous networks approximate any measurable f in the sup norm.",
            f"With {h} pieces the sup error is {finest['abs']:.2g} for |x| and "
            f"{finest['sign']:.2f} for sign x. f must be continuous.",
            results.verdict("corollary1", "corollary1_any_function"),
        ),
        Claim(
            "2.3",
            "Eq. 7 and 8",
            "A piecewise affine V has a closed form, for one output or many.",
            f"{drawn}, with the α and β that the equations leave out, the gaps to quadrature "
            f"are {results['eq7']} and {results['eq8']}.",
            results.verdict("eq7", "eq8"),
        ),
        Claim(
            "2.5",
            "§2.5",
            "h constant pieces can be written as 2h affine ones.",
            f"{drawn}, the gap between the two is {results['constant_as_affine']}.",
            results.verdict("constant_as_affine"),
        ),
        Claim(
            "2.5",
            "Theorem 1",
            "The error in f is at most 2α∫tanh|(V − V*)·x̃|.",
            f"It needs |α|. Over {config.cases:,} random cases the error then reaches "
            f"{results.percent('theorem1')} of the bound, and {results.percent('theorem1_sharp')} "
            "of the tighter one that halves the argument of tanh.",
            results.verdict(
                "theorem1", "theorem1_sharp", "theorem1_signed_alpha", flaw=Verdict.SLIP
            ),
        ),
    ]
