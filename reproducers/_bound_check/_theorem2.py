"""Theorem 2: how fast h equal pieces approach V* and f*, beside the bounds of eq. 10 to 14."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from contnet._networks._continuous import ContinuousNetwork, WeightFunction
from contnet._networks._finite import AffineNetwork, OrdinaryNetwork
from contnet._types import Floats
from contnet.reproducers._bound_check._statements import EXACT, Statement

RULES = {"left": "left end", "average": "mean of ends", "midpoint": "midpoint", "affine": "affine"}
SLOPE_SLACK = 0.1
_INPUTS = np.linspace(-1, 1, 41)[:, None]
_SUM_OF_INPUT_SIZES = 2.0  # The largest Σ|x̃_i|, for x̃ = (x, 1).
_ALONG_A_PIECE = np.linspace(0, 1, 49)


@dataclass(frozen=True)
class Target:
    """V* for one input, with α = 1. M¹ and M² are the largest |V′| and |V″| between its jumps."""

    title: str
    function: WeightFunction
    m1: float
    m2: float
    breakpoints: tuple[float, ...] = ()
    closed: bool = False
    covered: bool = True
    """Whether the proof applies: V* is C² on each piece, and no knot is forced."""


def _waves(
    title: str,
    frequency: float,
    jump_at: float = 1.0,
    *,
    closed: bool = False,
    covered: bool = True,
) -> Target:
    """Sines of amplitude 2 over at least half a period, so that M¹ and M² are attained."""

    def function(z: Floats) -> Floats:
        waves = np.array([2.0, 1.0]) * np.sin(frequency * z[:, None] + np.array([0.3, 1.4]))
        return np.asarray(waves + np.array([0.4, 0.0]) + np.outer(z > jump_at, [-1.5, 1.0]))

    return Target(title, function, 2 * frequency, 2 * frequency**2, (jump_at,), closed, covered)


def _once_differentiable(z: Floats) -> Floats:
    return np.asarray(np.outer(np.abs(z - 0.5) ** 1.5, [4.0, -2.0]) + z[:, None])


TARGETS = {
    "smooth": _waves("Smooth", 4.0),
    "periodic": _waves("Smooth and periodic", 2 * np.pi, closed=True),
    "jump_on_knot": _waves("A jump on a knot", 4.0, 0.5),
    "jump_between_knots": _waves("A jump between knots", 4.0, 1 / 3, covered=False),
    "forced_loop": _waves("Smooth, loop forced shut", 4.0, closed=True, covered=False),
    "c1_only": Target(
        "C¹ but not C²", _once_differentiable, 18**0.5 + 1, np.nan, (0.5,), covered=False
    ),
}


def rate_table(pieces: Sequence[int]) -> pd.DataFrame:
    """The largest errors in V and in f, with the paper's bounds, for each target, rule and h."""
    rows = []
    for name, target in TARGETS.items():
        truth = ContinuousNetwork(target.function, breakpoints=target.breakpoints)(_INPUTS)
        for rule in RULES:
            for h in pieces:
                v_error, outputs = _approximate(target, rule, h)
                v_bound = target.m2 / (8 * h**2) if rule == "affine" else target.m1 / (2 * h)
                f_error = np.maximum(np.abs(outputs - truth).max(), EXACT)
                f_bound = 2 * _SUM_OF_INPUT_SIZES * v_bound  # Eq. 12.
                rows.append((name, rule, h, v_error, v_bound, f_error, f_bound))
    columns = ["target", "rule", "pieces", "v_error", "v_bound", "f_error", "f_bound"]
    return pd.DataFrame(rows, columns=columns)


def _approximate(target: Target, rule: str, h: int) -> tuple[float, Floats]:
    """The largest error in V, and the network's outputs."""
    z = (np.arange(h)[:, None] + _ALONG_A_PIECE) / h
    z[:, 0] = np.nextafter(z[:, 0], 1)  # A jump on a knot is seen from each piece's own side.
    truth = target.function(z.ravel()).reshape(*z.shape, 2)
    starts, ends = truth[:, 0], truth[:, -1].copy()
    if target.closed:
        ends[-1] = starts[0]
    if rule == "affine":
        # Pieces are joined by ones of length 0, which matter only at a jump (§2.5).
        knots = np.stack([starts, ends], axis=1).reshape(-1, 2)
        outputs = AffineNetwork(knots, np.tile([1 / h, 0.0], h))(_INPUTS)
    else:
        middles = truth[:, len(_ALONG_A_PIECE) // 2]
        starts = ends = {"left": starts, "average": (starts + ends) / 2, "midpoint": middles}[rule]
        outputs = OrdinaryNetwork(starts, np.full(h, 1 / h))(_INPUTS)
    path = starts[:, None] + _ALONG_A_PIECE[:, None] * (ends - starts)[:, None]
    return float(np.abs(path - truth).max()), outputs


def slope_table(rates: pd.DataFrame) -> pd.DataFrame:
    """Least-squares slopes of log error against log h; none where the error reaches the floor."""

    def slope(group: pd.DataFrame, column: str) -> float:
        if not (group[column] > EXACT).all():
            return np.nan
        return float(np.polyfit(np.log(group["pieces"]), np.log(group[column]), 1)[0])

    rows = [
        (*names, slope(group, "v_error"), slope(group, "f_error"))
        for names, group in rates.groupby(["target", "rule"], sort=False)
    ]
    return pd.DataFrame(rows, columns=["target", "rule", "v_slope", "f_slope"])


def theorem2_statements(rates: pd.DataFrame, slopes: pd.DataFrame) -> list[Statement]:
    covered = rates[rates["target"].map(lambda name: TARGETS[name].covered)]

    def within(equation: int, rule: str, error: str) -> Statement:
        rows = covered[covered["rule"] == rule]
        shares = (rows[f"{error}_error"] / rows[f"{error}_bound"]).to_numpy()
        measure = f"Eq. {equation}: error in {error.replace('v', 'V')} / bound"
        return Statement(f"eq{equation}", measure, shares.max(), 1)

    rough = slopes.query("target == 'c1_only' and rule == 'affine'")["v_slope"].item()
    measure = "Eq. 11 for a V* that is only C¹: slope"
    return [
        within(10, "average", "v"),
        within(11, "affine", "v"),
        Statement("eq11_c1_only", measure, rough, SLOPE_SLACK - 2, False),
        within(13, "average", "f"),
        within(14, "affine", "f"),
    ]
