"""What the parts of `contnet claims` are set up from: their settings and synthetic targets."""

import math
from collections.abc import Callable
from typing import Annotated, Literal, NamedTuple, Self, TypeAlias

import numpy as np
from pydantic import AfterValidator, Field, model_validator

from contnet.arrays import Floats
from contnet.data.published import LETTERS_ROWS
from contnet.kernels import KernelName
from contnet.networks import ContinuousNetwork
from contnet.reproducers.cells import Context
from contnet.reproducers.config import Axis, Config, Count, NonNegative, Positive, Section
from contnet.reproducers.experiment import Claim, TextTable
from contnet.reproducers.store import FrameRules, Frames
from contnet.reproducers.tables.grid import MOST_RUNS, Lambda, Sigma

SyntheticName: TypeAlias = Literal["wave", "steps", "bump", "friedman", "spiral"]
PartName: TypeAlias = Literal["units", "stuck", "l1", "influence", "protocol", "theta"]
Switch: TypeAlias = Literal["bias", "blur", "standardize"]
CHOICES = {"usps": ("bias", "blur"), "letters": ("bias", "standardize")}
"""The unstated choices behind each table."""

Runs = Annotated[Count, Field(ge=2, le=MOST_RUNS)]  # An interval needs two.
Rows = Annotated[Count, Field(ge=20, le=LETTERS_ROWS // 2)]
Size = Annotated[Count, Field(le=1000)]
Factor = Annotated[Sigma, Field(ge=1e-6, le=1e6)]
Floor = Annotated[NonNegative, Field(lt=100)]
ASCENDING = AfterValidator(lambda values: tuple(sorted(values)))


class TrainingSettings(Section):
    runs: Runs
    tasks: Axis[Literal[SyntheticName, "letters"]]
    optimizers: Axis[Literal["lbfgs", "adam"]]
    steps: Count
    budgets: Annotated[Axis[Count], ASCENDING]
    patience: Count
    tolerance: NonNegative
    learning_rate: Factor
    train_size: Rows
    letters_train_size: Rows
    test_size: Rows

    def budgets_to_cap(self) -> tuple[int, ...]:
        return (*(budget for budget in self.budgets if budget < self.steps), self.steps)


class UnitsSettings(Section):
    counts: Annotated[Axis[Size], ASCENDING]
    letters_weight_decay: Annotated[NonNegative, Field(le=1e6)]
    floor: Floor


class StuckSettings(Section):
    units: Size
    init_scales: Annotated[Axis[Factor], ASCENDING]
    reference_steps: Count
    margin: Positive

    @model_validator(mode="after")
    def _has_a_large_scale(self) -> Self:
        if len(self.init_scales) < 2:
            raise ValueError("init_scales needs the reference scale and at least one larger")
        return self


class L1Settings(Section):
    runs: Runs
    sizes: Annotated[Axis[Annotated[Count, Field(ge=3, le=200)]], ASCENDING]


class InfluenceSettings(Section):
    runs: Runs
    dimensions: Annotated[Axis[Size], ASCENDING]
    widths: Annotated[Axis[Factor], ASCENDING]
    weight_decay: Lambda
    train_size: Annotated[Count, Field(ge=20, le=3000)]
    queries: Rows
    least_percent: Annotated[Positive, Field(lt=50)]


class TableCells(Section):
    kernels: Axis[KernelName]
    sigmas: Axis[Sigma]
    lambdas: Axis[Lambda]


class LettersCells(TableCells):
    runs: Runs


class ProtocolSettings(Section):
    data_sets: Axis[Literal["usps", "letters"]]
    switches: Axis[Switch]
    usps: TableCells
    letters: LettersCells

    @model_validator(mode="after")
    def _each_data_set_has_a_switch(self) -> Self:
        for name in self.data_sets:
            if not set(self.switches) & set(CHOICES[name]):
                raise ValueError(f"for {name}, switches needs {' or '.join(CHOICES[name])}")
        return self


class ThetaSettings(Section):
    data_sets: Axis[Literal["usps", "letters"]]
    letters_runs: Runs


class ClaimsConfig(Config):
    parts: Axis[PartName]
    training: TrainingSettings
    units: UnitsSettings
    stuck: StuckSettings
    l1: L1Settings
    influence: InfluenceSettings
    protocol: ProtocolSettings
    theta: ThetaSettings


class Part(NamedTuple):
    """One question, answered by one table and one figure."""

    frame_rules: dict[str, FrameRules]
    compute: Callable[[ClaimsConfig, Context], Frames]
    table: Callable[[ClaimsConfig, Frames], TextTable]
    caption: Callable[[ClaimsConfig], str]
    claims: Callable[[ClaimsConfig, Frames], list[Claim]]


HALF_WIDTH = math.sqrt(3)  # Inputs are uniform, with mean 0 and variance 1.


def _steps(x: Floats) -> Floats:
    return np.tanh(8 * (x[:, 0] - x[:, 1])) + np.tanh(8 * (x[:, 0] + x[:, 1] / 2 - 0.5))


def _friedman(x: Floats) -> Floats:
    a, b, c, d, e = (x.T / HALF_WIDTH + 1) / 2
    values: Floats = 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e
    return values


def _helix(z: Floats) -> Floats:
    """A smooth V*: the kind of target that Theorem 2 is about."""
    return np.column_stack([3 * np.cos(3 * np.pi * z), 3 * np.sin(3 * np.pi * z), 6 * z - 3])


SYNTHETIC: dict[str, tuple[int, Callable[[Floats], Floats]]] = {
    "wave": (1, lambda x: np.sin(4 * x[:, 0])),
    "steps": (2, _steps),
    "bump": (2, lambda x: np.exp(-(x[:, 0] ** 2) - x[:, 1] ** 2)),
    "friedman": (5, _friedman),
    "spiral": (2, ContinuousNetwork(_helix)),
}
"""Each target's dimension and function."""


def draw_rows(name: str, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Inputs (count, d) and the target's values (count,), without noise."""
    dimension, function = SYNTHETIC[name]
    inputs = rng.uniform(-HALF_WIDTH, HALF_WIDTH, (count, dimension))
    return inputs, function(inputs)
