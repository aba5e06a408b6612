"""A statement of the paper, reduced to one measured number that must not exceed a limit."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import pandas as pd

EXACT = 1e-10
"""The limit for an identity that is checked against quadrature."""


@dataclass(frozen=True)
class Statement:
    """`required` is false for a printed form that is believed wrong, which may then fail."""

    name: str
    measure: str
    measured: float
    limit: float
    required: bool = True


def without_noise(value: float, limit: float) -> float:
    """`value` to a hundredth of a small limit: what lies below is rounding, and varies by BLAS."""
    return round(value, 2 - math.floor(math.log10(limit))) + 0.0 if 0 < limit < 1e-3 else value


def statement_table(statements: Iterable[Statement]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "statement": statement.name,
            "measure": statement.measure,
            "required": statement.required,
            "holds": bool(statement.measured <= statement.limit),  # NaN fails.
            "measured": without_noise(float(statement.measured), statement.limit),
            "limit": float(statement.limit),
        }
        for statement in statements
    )


def shown(measured: float, limit: float) -> str:
    """A measured value as text. One that `without_noise` took to 0 is only known to be small."""
    return f"< {limit / 100:.0e}" if measured == 0 and 0 < limit < 1e-3 else f"{measured:.3g}"
