"""Paired training runs: both networks get the same rows, the same start and the same steps."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import entr

from contnet.arrays import Floats, Scaling
from contnet.networks import AffineNetwork, FiniteNetwork, OrdinaryNetwork
from contnet.reproducers.cells import Context
from contnet.reproducers.claims.config import ClaimsConfig, TrainingSettings
from contnet.reproducers.claims.targets import draw_rows
from contnet.reproducers.store import FrameRules, Frames, stored_form
from contnet.reproducers.workers import Data, Rows
from contnet.resources import Resources
from contnet.training import (
    Objective,
    Trained,
    cross_entropy_loss,
    parameters_of,
    random_weights,
    train_adam,
    train_lbfgs,
)

NETWORKS = {"ordinary": OrdinaryNetwork, "affine": AffineNetwork}
OPTIMIZER_NAMES = {"lbfgs": "L-BFGS", "adam": "Adam"}
EARLY_STEPS = 10

_KEYS = ["task", "units", "init_scale", "run", "network"]
# L-BFGS amplifies rounding until two machines follow different paths, so only its first steps can
# be compared. Adam's runs agree to the end.
_RUN_RULES = {
    "lbfgs": FrameRules(_KEYS, noise=["train_loss", "test_error"]),
    "adam": FrameRules(_KEYS),
}


@dataclass(frozen=True)
class Trial:
    units: int
    init_scale: float
    letters_weight_decay: float


@dataclass(frozen=True)
class _Cell:
    seed: int
    run: int
    task: str
    optimizer: str
    trials: Sequence[Trial]
    steps: int
    learning_rate: float
    train_size: int
    test_size: int

    def rng(self, stream: int) -> np.random.Generator:
        return np.random.default_rng([self.run, zlib.crc32(self.task.encode()), stream, self.seed])


@dataclass(frozen=True)
class _Problem:
    """`constant_loss` is the training loss of the best constant predictor."""

    training: Objective
    constant_loss: float
    test_inputs: Floats
    test_targets: Floats

    def test_error(self, network: FiniteNetwork) -> float:
        """The percentage misclassified, or the RMSE as a percentage of the target's spread."""
        outputs = network(self.test_inputs)
        if self.training.loss is cross_entropy_loss:
            return 100 * float(np.mean(outputs.argmax(axis=1) != self.test_targets.argmax(axis=1)))
        return 100 * float(np.sqrt(np.mean((outputs - self.test_targets) ** 2)))


def run_rules(part: str) -> dict[str, FrameRules]:
    return {f"{part}_runs_{optimizer}": layout for optimizer, layout in _RUN_RULES.items()}


def train_pairs(
    part: str, trials: Sequence[Trial], config: ClaimsConfig, context: Context
) -> dict[str, pd.DataFrame]:
    """A frame for each optimiser, with a row for each task, trial, run and network."""
    settings = config.training
    cells = [
        _Cell(
            config.seed,
            run,
            task,
            optimizer,
            trials,
            settings.steps,
            settings.learning_rate,
            settings.letters_train_size if task == "letters" else settings.train_size,
            settings.test_size,
        )
        for run in range(
            config.training.runs
        )  # Outermost, so that the time left is estimated well.
        for task in settings.tasks
        for optimizer in settings.optimizers
    ]
    runs = pd.DataFrame(context.run_cells(f"Training ({part})", _train, cells, context.letters()))
    return {
        f"{part}_runs_{optimizer}": stored_form(group.drop(columns="optimizer"))
        for optimizer, group in runs.groupby("optimizer", sort=False)
    }


def side_by_side(
    part: str, column: str, settings: TrainingSettings, frames: Frames
) -> pd.DataFrame:
    """A row for each pair of runs, with `column` under the name of each network."""
    runs = pd.concat(
        frames[f"{part}_runs_{optimizer}"].assign(optimizer=optimizer)
        for optimizer in settings.optimizers
    )
    keys = ["optimizer", "task", "units", "init_scale", "run"]
    ordinary, affine = (
        runs[runs["network"] == name][[*keys, column]].rename(columns={column: name})
        for name in NETWORKS
    )
    return ordinary.merge(affine, on=keys)


def _problem(cell: _Cell, letters: Data) -> _Problem:
    train, count = slice(cell.train_size), cell.train_size + cell.test_size
    test = slice(cell.train_size, count)
    if cell.task == "letters":
        chosen = cell.rng(0).permutation(len(letters["rows"]))[:count]
        inputs = Scaling.standardizing(letters["rows"][chosen[train]])(letters["rows"][chosen])
        targets = np.eye(letters["targets"].max() + 1)[letters["targets"][chosen]]
        training = Objective(inputs[train], targets[train], cross_entropy_loss)
        constant_loss = float(entr(targets[train].mean(axis=0)).sum())
    else:
        inputs, values = draw_rows(cell.task, count, cell.rng(0))
        targets = Scaling.standardizing(values[train, None])(values[:, None])
        training, constant_loss = Objective(inputs[train], targets[train]), 0.5
    return _Problem(training, constant_loss, inputs[test], targets[test])


def _optimise(cell: _Cell, start: FiniteNetwork, objective: Objective) -> Trained[FiniteNetwork]:
    if cell.optimizer == "lbfgs":
        return train_lbfgs(start, objective, max_steps=cell.steps, tolerance=0)
    return train_adam(
        start,
        objective,
        max_steps=cell.steps,
        tolerance=0,
        learning_rate=cell.learning_rate,
        batch_size=cell.train_size,
        rng=cell.rng(2),
    )


def _train(cell: _Cell, letters: Data, resources: Resources) -> Rows:
    def row(trial: Trial, name: str) -> dict[str, Any]:
        start = random_weights(cell.rng(1), dimension, trial.units, outputs, trial.init_scale)
        decay = trial.letters_weight_decay if cell.task == "letters" else 0.0
        objective = replace(problem.training, weight_decay=decay)
        trained = _optimise(cell, NETWORKS[name](*start), objective)
        return {
            "optimizer": cell.optimizer,
            "task": cell.task,
            "units": trial.units,
            "init_scale": trial.init_scale,
            "run": cell.run,
            "network": name,
            "parameters": len(parameters_of(trained.network)),
            "early_loss": trained.curve[min(EARLY_STEPS, trained.steps)] / problem.constant_loss,
            "train_loss": problem.training(trained.network)[0] / problem.constant_loss,
            "test_error": problem.test_error(trained.network),
        }

    with resources.serial_blas():  # The products are too small for threads to pay.
        problem = _problem(cell, letters)
        dimension, outputs = problem.test_inputs.shape[1], problem.test_targets.shape[1]
        return [row(trial, name) for trial in cell.trials for name in NETWORKS]
