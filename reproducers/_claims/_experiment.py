"""`contnet claims` as one experiment, made of independent parts."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Protocol

import pandas as pd

from contnet._errors import RunError
from contnet.reproducers._claims import _influence, _l1, _protocol, _stuck, _units
from contnet.reproducers._claims._config import ClaimsConfig
from contnet.reproducers._engine._context import Context
from contnet.reproducers._engine._experiment import Claim, Experiment, TextTable
from contnet.reproducers._engine._frames import Frames, Layout

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Part(Protocol):
    """A module that answers one question, with one table and one figure."""

    LAYOUTS: dict[str, Layout]

    def compute(self, config: ClaimsConfig, context: Context) -> Frames: ...
    def table(self, config: ClaimsConfig, frames: Frames) -> TextTable: ...
    def caption(self, config: ClaimsConfig) -> str: ...
    def claims(self, config: ClaimsConfig, frames: Frames) -> list[Claim]: ...


PARTS: dict[str, Part] = {
    "units": _units,
    "stuck": _stuck,
    "l1": _l1,
    "influence": _influence,
    "protocol": _protocol,
}
_LAYOUTS = {name: layout for part in PARTS.values() for name, layout in part.LAYOUTS.items()}


class Claims(Experiment[ClaimsConfig]):
    name = "claims"
    title = "The experiments that the paper does not run"
    config_type = ClaimsConfig
    layouts = _LAYOUTS
    headline = (
        "units",
        "stuck",
        "stuck_overall",
        "l1",
        "influence",
        "protocol_usps",
        "protocol_letters",
    )
    report_position = 200

    def compute(self, config: ClaimsConfig, context: Context) -> Frames:
        frames: dict[str, pd.DataFrame] = {}
        # The protocol goes first: a fault in the USPS files should not wait for the training.
        for name in sorted(config.parts, key=lambda name: name != "protocol"):
            frames |= PARTS[name].compute(config, context)
        if not frames:
            raise RunError("\n".join(context.omissions))
        return frames

    def summary(self, config: ClaimsConfig, frames: Frames) -> list[TextTable]:
        return [part.table(config, frames) for part in _present(frames).values()]

    def figures(self, config: ClaimsConfig, frames: Frames) -> Mapping[str, "Figure"]:
        from contnet.reproducers._claims._figures import FIGURES

        return {name: FIGURES[name](frames) for name in _present(frames)}

    def captions(self, config: ClaimsConfig, frames: Frames) -> Mapping[str, str]:
        return {name: part.caption(config) for name, part in _present(frames).items()}

    def claims(self, config: ClaimsConfig, frames: Frames) -> list[Claim]:
        return [row for part in _present(frames).values() for row in part.claims(config, frames)]

    def check_config(self, config: ClaimsConfig) -> ClaimsConfig:
        """The quick subset of the packaged config that docs/claims.md states."""
        scales, widest = config.stuck.init_scales, max(config.protocol.usps.sigmas)
        quicker = {
            "training": {"runs": 2},
            "units": {"counts": config.units.counts[:2]},
            "stuck": {"init_scales": (scales[0], scales[-1])},
            "protocol": {"data_sets": "usps", "usps": {"kernels": "gaussian", "sigmas": widest}},
        }
        return self.config(flags=quicker)


def _present(frames: Frames) -> dict[str, Part]:
    return {name: part for name, part in PARTS.items() if part.LAYOUTS.keys() & frames.keys()}
