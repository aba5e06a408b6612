"""How a solve went."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SolveReport:
    """The method used, its relative residual and steps, and whether to believe the solution."""

    method: str
    residual: float
    steps: int
    trusted: bool
