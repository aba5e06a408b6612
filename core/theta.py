"""The sign kernel's θ: exactly (eq. 18), and as the paper approximates it (eq. 20)."""

import math
from typing import Literal, TypeAlias, get_args

from contnet.errors import InputError, require_choice, require_counts, require_numbers

ThetaRule: TypeAlias = Literal["exact", "paper"]


def sign_theta(dimension: int, delta: float, rule: ThetaRule = "exact") -> float:
    """The θ of eq. 17, for inputs of this dimension within the ball of radius δ.

    `exact` is the integral of eq. 18: Γ(d/2) / (√π·Γ((d+1)/2)·δ). `paper` is eq. 20,
    √2 / (δ·√((d − 1)π)), which is its limit for large d.

    >>> round(sign_theta(16, 1.0), 4), round(sign_theta(16, 1.0, "paper"), 4)
    (0.2026, 0.206)
    """
    require_counts(dimension=dimension)
    require_numbers(zero=False, delta=delta)
    require_choice("rule", rule, get_args(ThetaRule))
    if rule == "exact":
        log_ratio = math.lgamma(dimension / 2) - math.lgamma((dimension + 1) / 2)
        return math.exp(log_ratio) / (math.sqrt(math.pi) * delta)
    if dimension == 1:
        raise InputError("The paper's θ (eq. 20) is infinite in one dimension. Use the exact θ.")
    return math.sqrt(2 / ((dimension - 1) * math.pi)) / delta
