"""The wider tables: is the sign kernel special, and how far behind are the finite networks?

Kernels run on the paper's own splits. The other losses and the networks are slow, so they run on
fewer rows, beside the kernels at that size.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, ClassVar

import numpy as np
import pandas as pd
from pydantic import Field

from contnet.data.published import USPS_TRAINING_ROWS, Folds
from contnet.errors import InputError, counted
from contnet.kernels import KERNELS
from contnet.reproducers.cells import Context
from contnet.reproducers.config import Axis, Count
from contnet.reproducers.experiment import (
    Claim,
    Experiment,
    TextTable,
    Verdict,
    as_markdown,
    with_short_labels,
)
from contnet.reproducers.intervals import Side
from contnet.reproducers.store import Frames, Tolerance
from contnet.reproducers.tables import (
    USPS_TEST_ROWS,
    LettersConfig,
    UspsConfig,
    letters_runs,
    table_experiment,
    usps_runs,
)
from contnet.reproducers.tables.against_sign import against_sign, verdict_tables, verdicts
from contnet.reproducers.tables.fitting import run_grid
from contnet.reproducers.tables.grid import GridConfig, Lambda, Sigma
from contnet.reproducers.tables.learners import Loss, OwnKernel
from contnet.reproducers.tables.sampling import Overlap
from contnet.reproducers.tables.summary import FRAME_RULES, tabulate
from contnet.reproducers.workers import Rows

_IN_WORDS = {
    "gaussian": "A more finely tuned Gaussian",
    "erf": "An infinite network of erf units",
    "relu": "An infinite network of relu units",
}


class KernelsConfig(GridConfig):
    """Validation chooses σ as well as λ. The Laplace kernel needs wider σ than the Gaussian."""

    laplace_sigmas: Axis[Sigma]

    chosen_within: ClassVar[list[str]] = ["kernel"]

    def sigmas_of(self, kernel: str | OwnKernel) -> Sequence[float]:
        return self.laplace_sigmas if kernel == "laplace" else self.sigmas


class UspsKernelsConfig(KernelsConfig, UspsConfig):
    pass


class LettersKernelsConfig(KernelsConfig, LettersConfig):
    pass


class WideConfig(GridConfig):
    """Validation chooses σ as well as λ, and only the first kernel meets the slow losses."""

    margin_lambdas: Axis[Lambda]

    chosen_within: ClassVar[list[str]] = ["kernel"]

    def losses_of(self, kernel: str | OwnKernel) -> Sequence[Loss]:
        return self.losses if kernel == self.kernels[0] else ["squared"]

    def lambdas_under(self, loss: Loss) -> Sequence[float]:
        return self.lambdas if loss == "squared" else self.margin_lambdas


class UspsWideConfig(WideConfig):
    runs: Annotated[Count, Field(ge=2)]
    blur: bool
    train_size: Annotated[Count, Field(le=USPS_TRAINING_ROWS)]

    def overlap(self) -> Overlap:
        return Overlap.of_folds(self.runs, USPS_TEST_ROWS)


class LettersWideConfig(WideConfig, LettersConfig):
    pass


def _usps_sample_runs(config: UspsWideConfig, context: Context) -> Rows:
    if config.train_size < config.runs:
        raise InputError(f"A train_size of {config.train_size} is too few for {config.runs} folds.")
    sample = np.random.default_rng(config.seed).permutation(USPS_TRAINING_ROWS)[: config.train_size]
    data = {
        name: np.concatenate([values[sample], values[USPS_TRAINING_ROWS:]])
        for name, values in context.usps().items()
    }
    splits = [Folds(config.train_size, config.runs)]
    return run_grid("USPS", config, splits, data, context, blurred=config.blur)


def _sizes(config: UspsConfig | UspsWideConfig | LettersConfig) -> str:
    if isinstance(config, LettersConfig):
        return (
            f"{counted(config.runs, 'split')} into {config.train_size:,} training, "
            f"{config.validation_size:,} validation and {config.test_size:,} test rows"
        )
    rows = "sampled training rows" if isinstance(config, UspsWideConfig) else "training rows"
    return f"{config.runs} folds of {config.train_size:,} {rows}, and {USPS_TEST_ROWS:,} test rows"


def _notes(config: Any, frames: Frames) -> list[str]:
    notes = [f"{_sizes(config)}. Validation also chooses σ."]
    if isinstance(config, WideConfig):
        notes.append(
            "The errors cannot be set beside the paper's. Kernels have the squared loss unless "
            "another is named. Networks with as many units have as many parameters."
        )
    if "convex-network" in config.learners:
        notes.append("The convex network chooses its own λ and units. Its units are a mean.")
    return notes


def _kernels_headline(data: str, rows: pd.DataFrame) -> str:
    """The kernels that beat the sign kernel or, if none clearly does, the one that came nearest."""
    ranked = rows.sort_values("test_error")
    shown = ranked[ranked["side"] == Side.BELOW]
    outcome = "other kernels beat the sign kernel under that protocol"
    if shown.empty:
        shown, outcome = ranked[:1], "no other kernel beats the sign kernel"
        if Side.UNDECIDED in set(rows["side"]):
            outcome = "the test rows are too few to decide whether any kernel beats the sign kernel"
    errors = (
        f"{_IN_WORDS.get(row['kernel'], row['label'])} errs on {row['test_error']:.2f}%, a gap of "
        f"{row['gap']}."
        for row in shown.to_dict("records")
    )
    return f"On {data}, {outcome}. {' '.join(errors)}"


def _claims(data: str, section: str, config: Any, frames: Frames) -> list[Claim]:
    others, sign_error = (
        against_sign(frames),
        frames["table"].query("selected")["test_error"].iloc[0],
    )
    kind, is_small = others["kernel"], isinstance(config, WideConfig)
    where = f"a small part of {data}" if is_small else data
    questions = {
        "Is the sign kernel special among kernels": kind.isin(KERNELS),
        "Does another loss help the sign kernel": kind.str.startswith("sign/"),
        "How do finite networks compare with the sign kernel": kind.str.contains("-network"),
        "Does our extension, the learned prior, help": kind == "learned-prior",
    }
    return [
        Claim(
            section,
            "beyond the table",
            f"{asked} on {where}?",
            f"Points of test error above the sign kernel's {sign_error:.2f}%. "
            f"{verdicts(others[chosen])} From {_sizes(config)}.",
            Verdict.OPEN,
            headline="" if is_small else _kernels_headline(data, others[chosen]),
            leads=True,
        )
        for asked, chosen in questions.items()
        if chosen.any()
    ]


def _wider_table(
    data: str, runs: Callable[[Any, Context], Rows], config_type: type[GridConfig]
) -> Experiment[Any]:
    def compute(config: GridConfig, context: Context) -> Frames:
        return tabulate(config, runs(config, context), minus_first=True)

    def summary(config: GridConfig, frames: Frames) -> list[TextTable]:
        judged = map(with_short_labels, verdict_tables(frames, config.overlap()))
        return [*table.summary(config, frames), *judged]

    def report(config: GridConfig, frames: Frames) -> str:
        judged = map(as_markdown, verdict_tables(frames, config.overlap()))
        return "\n".join([table.documents(config, frames)["table.md"], *judged])

    name, title = f"{data.lower()}-kernels", f"More kernels on {data}"
    if issubclass(config_type, WideConfig):
        name, title = f"{data.lower()}-wide", f"More learners on a small part of {data}"
    table = table_experiment(name, compute, config_type, title, _notes)
    claims = partial(_claims, data, "3.3.2" if data == "USPS" else "3.3.3")
    return replace(table, summary=summary, report=report, claims=claims)


def _without_descent(config: WideConfig) -> WideConfig:
    """The kernels, less the logistic loss. Descent takes another path on another processor."""
    losses = tuple(loss for loss in config.losses if loss != "logistic")
    return config.model_copy(update={"learners": (), "losses": losses})


USPS_WIDE = replace(
    _wider_table("USPS", _usps_sample_runs, UspsWideConfig), check_config=_without_descent
)
LETTERS_WIDE = replace(
    _wider_table("LETTERS", letters_runs, LettersWideConfig), check_config=_without_descent
)
# These two are long, so `check` takes two kernels of the first, and one split of the second.
USPS_KERNELS = replace(
    _wider_table("USPS", usps_runs, UspsKernelsConfig),
    check_config=lambda config: config.model_copy(update={"kernels": ("sign", "relu")}),
)
LETTERS_KERNELS = replace(
    _wider_table("LETTERS", letters_runs, LettersKernelsConfig),
    check_config=lambda config: config.model_copy(update={"runs": 1}),
    frame_rules={
        "table": replace(FRAME_RULES["table"], checked=False),
        "runs": replace(
            FRAME_RULES["runs"],
            tolerances=dict.fromkeys(["val_error", "test_error"], Tolerance(absolute=0.1)),
            checked=True,
        ),
    },
)
