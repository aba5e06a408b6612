"""The paper's table for a user's own data."""

from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import BeforeValidator, Field

from contnet.errors import InputError
from contnet.kernels import typical_distance
from contnet.models.dataset import Dataset
from contnet.models.schema import Task
from contnet.models.table_model import require_two_classes
from contnet.reproducers.cells import Context
from contnet.reproducers.config import Axis, Count, Number, differences, trial_name
from contnet.reproducers.provenance import data_checksum
from contnet.reproducers.runner import RESULTS
from contnet.reproducers.store import Frames
from contnet.reproducers.tables.experiment import GridExperiment
from contnet.reproducers.tables.grid import Folds, GridConfig, Sigma, run_grid, tabulate
from contnet.reproducers.tables.rendering import PERCENT

_SIGMA_FACTORS = (1 / 8, 1 / 4, 1 / 2, 1, 2)

ColumnName = Annotated[str, Field(coerce_numbers_to_str=True)]
ColumnNames = Annotated[
    tuple[ColumnName, ...],
    BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value]),
]


class CompareConfig(GridConfig):
    sigmas: Axis[Sigma] | None  # type: ignore[assignment]  # `compute` fills it in.
    runs: Annotated[Count, Field(ge=2)]
    test_share: Annotated[Number, Field(gt=0, lt=1)]
    max_rows: Count
    target: ColumnName | None
    task: Task | None
    drop: ColumnNames
    categorical: ColumnNames


class Compare(GridExperiment[CompareConfig]):
    """Folds of a training part, as on USPS. Preprocessing, δ and σ come from that whole part."""

    name = "compare"
    config_type = CompareConfig

    def __init__(self, path: Path, dataset: Dataset, config: CompareConfig) -> None:
        require_two_classes(dataset)
        self.title = f"{path.name}: {dataset.schema.target.name}"
        self.metric = PERCENT if dataset.task == "classification" else "RMSE"
        self._given_rows = len(dataset.targets)
        order = np.random.default_rng(config.seed).permutation(self._given_rows)[: config.max_rows]
        self._test_size = max(1, round(config.test_share * len(order)))
        self._train_size = len(order) - self._test_size
        if self._train_size < config.runs:
            raise InputError(
                f"{path} leaves {self._train_size} training rows, too few for {config.runs} "
                "folds. Lower --runs, or add rows."
            )
        rows = dataset.preprocessing(order[: self._train_size])(dataset.values[order])
        self._data = {"rows": rows, "targets": dataset.targets[order]}
        prefix = f"compare_{path.stem}_{data_checksum(self._data)[:6]}"
        self.folder = RESULTS / "trials" / trial_name(prefix, differences(config, self.config()))

    def compute(self, config: CompareConfig, context: Context) -> Frames:
        distance = typical_distance(self._data["rows"][: self._train_size])
        sigmas = config.sigmas or tuple(float(f"{f * distance:.2g}") for f in _SIGMA_FACTORS)
        # The numeric columns are scaled already, and one-hot ones must not be.
        grid = config.model_copy(update={"sigmas": sigmas, "standardize": False})
        splits = [Folds(self._train_size, config.runs)]
        rows = run_grid("Comparing", grid, splits, context.use("data", self._data), context)
        return tabulate(grid, rows, rmse=self.metric != PERCENT)

    def notes(self, config: CompareConfig, frames: Frames) -> list[str]:
        notes = [
            f"{config.runs} folds of {self._train_size:,} rows; {self._test_size:,} test rows."
        ]
        if self._given_rows > config.max_rows:
            notes.append(f"They are a sample of the {self._given_rows:,} rows: see --max-rows.")
        return notes
