"""The settings of `prior-samples`."""

from typing import Annotated

from pydantic import Field

from contnet._priors import GaussianWeights, NetworkPrior, Unit
from contnet.reproducers._engine._config import Axis, Config, Count, NonNegative, Number

Scale = Annotated[Number, Field(ge=1e-3, le=1e6)]
Width = Annotated[Count, Field(le=1_000_000)]
_FITS_A_PAGE = Field(max_length=6)


class PriorSamplesConfig(Config):
    sigma_u: Annotated[Axis[Scale], _FITS_A_PAGE]
    widths: Annotated[Axis[Width], _FITS_A_PAGE]
    draws: Annotated[Count, Field(le=6)]
    # Further from 1, hardly a unit changes between the inputs that are compared.
    bias_ratio: Annotated[Number, Field(ge=0.1, le=10)]
    sigma_v: Scale
    sigma_b: Annotated[NonNegative, Field(le=1e6)]
    sign_widths: Annotated[Axis[Width], _FITS_A_PAGE]
    limit_units: Axis[Unit]
    # A loop of fewer than three affine units repeats a unit, and has another kurtosis.
    limit_widths: Axis[Annotated[Count, Field(ge=3, le=10_000)]]
    limit_sigma_u: Scale
    samples: Annotated[Count, Field(ge=1000, le=1_000_000)]

    def prior(self, unit: Unit, sigma_u: float) -> NetworkPrior:
        """The prior of §2.6."""
        weights = GaussianWeights(sigma_u, self.bias_ratio * sigma_u)
        return NetworkPrior(unit, weights, self.sigma_v, self.sigma_b)
