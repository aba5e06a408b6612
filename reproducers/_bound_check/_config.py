"""The settings of `bound-check`."""

from typing import Annotated

from pydantic import Field

from contnet.reproducers._engine._config import Axis, Config, Count


class BoundCheckConfig(Config):
    networks: Annotated[Count, Field(le=100_000)]
    cases: Annotated[Count, Field(ge=10, le=1_000_000)]
    # Even, so that the jump at z = 1/2 lies on a knot. Beyond 4,096 the errors near the floor.
    pieces: Annotated[
        Axis[Annotated[Count, Field(ge=4, le=4096, multiple_of=2)]], Field(min_length=2)
    ]
    dimensions: Annotated[Axis[Annotated[Count, Field(le=10_000)]], Field(max_length=6)]
    units: Annotated[Count, Field(ge=1000, le=10**8)]
    train_size: Annotated[Count, Field(ge=12, le=2000)]
