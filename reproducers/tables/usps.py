"""Table 1: the sign and Gaussian kernels on the USPS digits."""

from typing import Annotated

from pydantic import Field

from contnet.data.usps import USPS_TRAINING_ROWS
from contnet.reproducers.cells import Context
from contnet.reproducers.config import Count
from contnet.reproducers.store import Frames
from contnet.reproducers.tables.grid import Folds, GridConfig, run_grid
from contnet.reproducers.tables.published import PaperTable


class UspsConfig(GridConfig):
    runs: Annotated[Count, Field(ge=2, le=USPS_TRAINING_ROWS)]
    blur: bool
    shuffle_folds: bool

    def splits(self) -> list[Folds]:
        return [Folds(USPS_TRAINING_ROWS, self.runs, self.seed if self.shuffle_folds else None)]


class Usps(PaperTable[UspsConfig]):
    name = "usps"
    title = "Table 1: USPS"
    section, place = "3.3.2", "Table 1"
    config_type = UspsConfig
    report_position = 1

    def compute(self, config: UspsConfig, context: Context) -> Frames:
        data = context.usps()
        rows = run_grid("USPS", config, config.splits(), data, context, blurred=config.blur)
        return self.frames(config, rows)

    def warnings(self, config: UspsConfig, frames: Frames) -> list[str]:
        found = super().warnings(config, frames)
        if config.seed != self.config().seed and not config.shuffle_folds:
            found.append(
                "The seed changes nothing, since the folds are in file order. "
                "Set `shuffle_folds: true` in a --config file to use it."
            )
        return found


EXPERIMENT = Usps()
