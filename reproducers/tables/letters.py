"""Table 2: the sign and Gaussian kernels on LETTERS."""

from typing import Self

from pydantic import model_validator

from contnet.data.letters import LETTERS_ROWS
from contnet.reproducers.cells import Context
from contnet.reproducers.config import Count
from contnet.reproducers.store import Frames
from contnet.reproducers.tables.grid import GridConfig, RandomSplit, run_grid
from contnet.reproducers.tables.published import PaperTable


class LettersConfig(GridConfig):
    train_size: Count
    validation_size: Count
    test_size: Count

    @model_validator(mode="after")
    def _sizes_fit(self) -> Self:
        total = self.train_size + self.validation_size + self.test_size
        if total > LETTERS_ROWS:
            raise ValueError(
                f"train_size ({self.train_size}), validation_size ({self.validation_size}) and "
                f"test_size ({self.test_size}) add up to {total}, but LETTERS has {LETTERS_ROWS} "
                "rows. Lower one of them"
            )
        return self

    def splits(self) -> list[RandomSplit]:
        sizes = self.train_size, self.validation_size, self.test_size
        return [RandomSplit(run, self.seed, *sizes) for run in range(self.runs)]


class Letters(PaperTable[LettersConfig]):
    name = "letters"
    title = "Table 2: LETTERS"
    section, place = "3.3.3", "Table 2"
    config_type = LettersConfig
    report_position = 2

    def compute(self, config: LettersConfig, context: Context) -> Frames:
        rows = run_grid("LETTERS", config, config.splits(), context.letters(), context)
        return self.frames(config, rows)


EXPERIMENT = Letters()
