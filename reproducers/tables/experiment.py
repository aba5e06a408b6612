"""What `usps`, `letters` and `compare` share: everything but the data and the splits."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, TypeVar

from contnet.reproducers.experiment import Experiment, TextTable
from contnet.reproducers.store import Frames
from contnet.reproducers.tables.grid import FRAME_RULES, GridConfig, untrusted_warnings
from contnet.reproducers.tables.rendering import (
    PERCENT,
    PaperLayout,
    latex,
    lay_out,
    markdown,
    terminal_tables,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure

AnyGridConfig = TypeVar("AnyGridConfig", bound=GridConfig)


class GridExperiment(Experiment[AnyGridConfig]):
    frame_rules = FRAME_RULES
    headline = ("table",)
    metric = PERCENT

    def notes(self, config: AnyGridConfig, frames: Frames) -> list[str]:
        """Sentences for the foot of the table."""
        return []

    def summary(self, config: AnyGridConfig, frames: Frames) -> list[TextTable]:
        return terminal_tables(self._layout(config, frames))

    def documents(self, config: AnyGridConfig, frames: Frames) -> Mapping[str, str]:
        layout = self._layout(config, frames)
        return {"table.md": markdown(layout), "table.tex": latex(layout)}

    def report(self, config: AnyGridConfig, frames: Frames) -> str:
        return markdown(self._layout(config, frames))

    def figures(self, config: AnyGridConfig, frames: Frames) -> Mapping[str, "Figure"]:
        from contnet.reproducers.tables.figures import error_figure

        return {"errors": error_figure(frames["table"], self.metric)}

    def captions(self, config: AnyGridConfig, frames: Frames) -> Mapping[str, str]:
        return {
            "errors": "Validation error against the Gaussian kernel's width σ, for each λ. The "
            "sign kernel has no width: its band is one standard error either side of the mean. "
            "Diamonds and the dashed line are the paper's values."
        }

    def warnings(self, config: AnyGridConfig, frames: Frames) -> list[str]:
        return untrusted_warnings(frames)

    def _layout(self, config: AnyGridConfig, frames: Frames) -> PaperLayout:
        return lay_out(frames["table"], self.title, self.metric, self.notes(config, frames))
