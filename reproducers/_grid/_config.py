"""The settings that every table has."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import AfterValidator, Field

from contnet._kernels import KernelName, ThetaRule
from contnet.reproducers._engine._config import Axis, Config, Count, NonNegative, Positive

MOST_RUNS = 10_000


def _as_stored(value: float) -> float:
    """The tables store six digits, and must name exactly the value that was used."""
    return float(f"{value:.6g}") + 0.0


Lambda = Annotated[NonNegative, Field(le=1e100), AfterValidator(_as_stored)]
Sigma = Annotated[Positive, AfterValidator(_as_stored)]


class GridConfig(Config):
    kernels: Axis[KernelName]
    sigmas: Axis[Sigma]
    lambdas: Axis[Lambda]
    runs: Annotated[Count, Field(le=MOST_RUNS)]
    bias: bool
    theta: ThetaRule
    standardize: bool

    def table_rows(self) -> Iterator[tuple[KernelName, float | None]]:
        """Each kernel with each of its widths. The sign kernel has none."""
        for kernel in self.kernels:
            for sigma in (None,) if kernel == "sign" else self.sigmas:
                yield kernel, sigma
