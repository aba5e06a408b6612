"""The settings of `contnet claims`."""

from typing import Annotated, Literal, Self, TypeAlias

from pydantic import AfterValidator, Field, model_validator

from contnet.data.datasets import LETTERS_ROWS
from contnet.kernels import KernelName
from contnet.reproducers.claims.targets import SyntheticName
from contnet.reproducers.config import Axis, Config, Count, NonNegative, Positive, Section
from contnet.reproducers.tables.grid import MOST_RUNS, Lambda, Sigma

PartName: TypeAlias = Literal["units", "stuck", "l1", "influence", "protocol"]
Switch: TypeAlias = Literal["bias", "blur", "standardize"]
CHOICES = {"usps": ("bias", "blur"), "letters": ("bias", "standardize")}
"""The unstated choices behind each table."""

Runs = Annotated[Count, Field(ge=2, le=MOST_RUNS)]  # An interval needs two.
Rows = Annotated[Count, Field(ge=20, le=LETTERS_ROWS // 2)]
Size = Annotated[Count, Field(le=1000)]
Factor = Annotated[Sigma, Field(ge=1e-6, le=1e6)]
ASCENDING = AfterValidator(lambda values: tuple(sorted(values)))


class TrainingSettings(Section):
    runs: Runs
    tasks: Axis[Literal[SyntheticName, "letters"]]
    optimizers: Axis[Literal["lbfgs", "adam"]]
    steps: Count
    learning_rate: Factor
    train_size: Rows
    letters_train_size: Rows
    test_size: Rows


class UnitsSettings(Section):
    counts: Annotated[Axis[Size], ASCENDING]
    letters_weight_decay: Annotated[NonNegative, Field(le=1e6)]


class StuckSettings(Section):
    units: Size
    init_scales: Annotated[Axis[Factor], ASCENDING]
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


class ClaimsConfig(Config):
    parts: Axis[PartName]
    training: TrainingSettings
    units: UnitsSettings
    stuck: StuckSettings
    l1: L1Settings
    influence: InfluenceSettings
    protocol: ProtocolSettings
