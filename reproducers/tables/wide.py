"""The wider tables: is the sign kernel special, and how far behind are the finite networks?

The logistic loss and the networks are slow, so these train on fewer rows than the paper does.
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
from contnet.reproducers.experiment import Claim, Experiment, Verdict
from contnet.reproducers.store import Frames
from contnet.reproducers.tables import USPS_TEST_ROWS, LettersConfig, table_experiment
from contnet.reproducers.tables.fitting import run_grid
from contnet.reproducers.tables.grid import GridConfig, Lambda
from contnet.reproducers.tables.learners import Loss, OwnKernel, row_label
from contnet.reproducers.tables.rendering import difference_text
from contnet.reproducers.tables.sampling import Overlap
from contnet.reproducers.tables.summary import tabulate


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


def _usps(config: UspsWideConfig, context: Context) -> Frames:
    if config.train_size < config.runs:
        raise InputError(f"A train_size of {config.train_size} is too few for {config.runs} folds.")
    sample = np.random.default_rng(config.seed).permutation(USPS_TRAINING_ROWS)[: config.train_size]
    data = {
        name: np.concatenate([values[sample], values[USPS_TRAINING_ROWS:]])
        for name, values in context.usps().items()
    }
    splits = [Folds(config.train_size, config.runs)]
    rows = run_grid("USPS", config, splits, data, context, blurred=config.blur)
    return tabulate(config, rows, minus_first=True)


def _letters(config: LettersWideConfig, context: Context) -> Frames:
    rows = run_grid("LETTERS", config, config.splits(), context.letters(), context)
    return tabulate(config, rows, minus_first=True)


def _sizes(config: UspsWideConfig | LettersWideConfig) -> str:
    if isinstance(config, UspsWideConfig):
        return (
            f"{config.runs} folds of {config.train_size:,} sampled training rows, and "
            f"{USPS_TEST_ROWS:,} test rows"
        )
    return (
        f"{config.runs} splits into {config.train_size:,} training, {config.validation_size:,} "
        f"validation and {config.test_size:,} test rows"
    )


def _notes(config: UspsWideConfig | LettersWideConfig, frames: Frames) -> list[str]:
    return [
        f"{_sizes(config)}, so the errors cannot be set beside the paper's. Validation also "
        "chooses σ. Kernels have the squared loss unless another is named. Networks with as many "
        "units have as many parameters. Each ± and interval rests on only "
        f"{counted(config.runs, 'run')}."
    ]


def _outcome(rows: pd.DataFrame) -> str:
    """Which of the rows differ from the sign kernel by more than their intervals allow."""
    sides = {"better": rows["minus_first_high"] < 0, "worse": rows["minus_first_low"] > 0}

    def subject(count: int) -> str:
        if count == len(rows) <= 2:
            return "it is" if count == 1 else "both are"
        return f"{count} of {len(rows)} {'is' if count == 1 else 'are'}"

    found = [f"{subject(on.sum())} clearly {side}" for side, on in sides.items() if on.any()]
    return ", and ".join(found) or "no clear difference"


def _claims(name: str, section: str, config: Any, frames: Frames) -> list[Claim]:
    chosen = frames["table"][frames["table"]["selected"]]
    sign, others = chosen.iloc[0], chosen.iloc[1:]

    def answer(rows: pd.DataFrame) -> str:
        gaps = (
            f"{row_label(row['kernel'], row['sigma'])} {difference_text(row, name='minus_first')}"
            for row in rows.to_dict("records")
        )
        return (
            f"Against the sign kernel under the squared loss: {_outcome(rows)}. Points of test "
            f"error above its {sign['test_error']:.2f}%, with 95% intervals: {'; '.join(gaps)}. "
            f"From {_sizes(config)}."
        )

    kind = others["kernel"]
    kernels, networks = others[kind.isin(KERNELS)], others[kind.str.contains("-network/")]
    special = (
        f"The {len(kernels)} other kernels against the sign kernel, on small samples: "
        f"{_outcome(kernels)} on {name}."
    )
    points = " and ".join(f"{gap:+.1f}" for gap in networks["minus_first"]).replace("-", "−")
    behind = (
        "The two finite networks against the sign kernel, on small samples: "
        f"{_outcome(networks)} on {name} ({points} points)."
    )
    questions = (
        ("Is the sign kernel special among kernels", kernels, special),
        ("Does another loss help the sign kernel", others[kind.str.startswith("sign/")], ""),
        ("How far behind are the finite networks", networks, behind),
        ("Does our extension, the learned prior, help", others[kind == "learned-prior"], ""),
    )
    return [
        Claim(
            section,
            "beyond the table",
            f"{asked} on {name}?",
            answer(rows),
            Verdict.OPEN,
            headline=line,
        )
        for asked, rows, line in questions
        if len(rows)
    ]


def _quick_part(config: Any) -> Any:
    """The kernels, less the logistic loss. Descent takes another path on another processor."""
    losses = tuple(loss for loss in config.losses if loss != "logistic")
    return config.model_copy(update={"learners": (), "losses": losses})


def _wide(
    name: str, section: str, compute: Callable[[Any, Context], Frames], config_type: type[Any]
) -> Experiment[Any]:
    title = f"More learners on {name}"
    table = table_experiment(f"{name.lower()}-wide", compute, config_type, title, _notes)
    return replace(table, claims=partial(_claims, name, section), check_config=_quick_part)


USPS_WIDE = _wide("USPS", "3.3.2", _usps, UspsWideConfig)
LETTERS_WIDE = _wide("LETTERS", "3.3.3", _letters, LettersWideConfig)
