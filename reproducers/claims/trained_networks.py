"""Do affine networks need fewer units (§2.5), and get stuck less often (§2.6)?

Runs are paired: both networks get the same rows, the same start and the same steps.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import entr

from contnet.arrays import Floats, Scaling
from contnet.reproducers import intervals
from contnet.reproducers.cells import Context
from contnet.reproducers.claims.config import ClaimsConfig, Part, draw_rows
from contnet.reproducers.experiment import Claim, TextTable, Verdict
from contnet.reproducers.intervals import geometric_interval, interval_text
from contnet.reproducers.store import FrameRules, Frames, stored_form
from contnet.reproducers.workers import Data, Rows
from contnet.resources import Resources
from contnet.training import NETWORKS, Loss, Objective, Optimizer, train_network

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
    optimizer: Optimizer
    train_size: int
    trials: Sequence[Trial]
    steps: int
    learning_rate: float
    test_size: int

    def rng(self, stream: int) -> np.random.Generator:
        return np.random.default_rng([self.run, zlib.crc32(self.task.encode()), stream, self.seed])


def run_rules(part: str) -> dict[str, FrameRules]:
    return {f"{part}_runs_{optimizer}": layout for optimizer, layout in _RUN_RULES.items()}


def train_pairs(
    part: str, trials: Sequence[Trial], config: ClaimsConfig, context: Context
) -> dict[str, pd.DataFrame]:
    """A frame for each optimiser, with a row for each task, trial, run and network."""
    settings = config.training
    sizes = dict.fromkeys(settings.tasks, settings.train_size)
    sizes["letters"] = settings.letters_train_size
    shared = (trials, settings.steps, settings.learning_rate, settings.test_size)
    cells = [
        _Cell(config.seed, run, task, optimizer, sizes[task], *shared)
        for run in range(settings.runs)  # Outermost, so that the time left is estimated well.
        for task in settings.tasks
        for optimizer in settings.optimizers
    ]
    runs = pd.DataFrame(context.run_cells(f"Training ({part})", _train, cells, context.letters()))
    return {
        f"{part}_runs_{optimizer}": stored_form(group.drop(columns="optimizer"))
        for optimizer, group in runs.groupby("optimizer", sort=False)
    }


def side_by_side(part: str, column: str, config: ClaimsConfig, frames: Frames) -> pd.DataFrame:
    """A row for each pair of runs, with `column` under the name of each network."""
    runs = pd.concat(
        frames[f"{part}_runs_{optimizer}"].assign(optimizer=optimizer)
        for optimizer in config.training.optimizers
    )
    keys = ["optimizer", "task", "units", "init_scale", "run"]
    ordinary, affine = (
        runs[runs["network"] == name][[*keys, column]].rename(columns={column: name})
        for name in NETWORKS
    )
    return ordinary.merge(affine, on=keys)


def _rows(cell: _Cell, letters: Data) -> tuple[Floats, Floats]:
    """Inputs and targets, standardised on the training rows, which come first."""
    size, count = cell.train_size, cell.train_size + cell.test_size
    if cell.task != "letters":
        inputs, values = draw_rows(cell.task, count, cell.rng(0))
        return inputs, Scaling.standardizing(values[:size, None])(values[:, None])
    chosen = cell.rng(0).permutation(len(letters["rows"]))[:count]
    inputs = Scaling.standardizing(letters["rows"][chosen[:size]])(letters["rows"][chosen])
    return inputs, np.eye(letters["targets"].max() + 1)[letters["targets"][chosen]]


def _train(cell: _Cell, letters: Data, resources: Resources) -> Rows:
    def row(trial: Trial, name: str) -> dict[str, Any]:
        trained = train_network(
            name,
            x,
            y,
            units=trial.units,
            init_scale=trial.init_scale,
            loss=loss,
            weight_decay=trial.letters_weight_decay if classes else 0.0,
            optimizer=cell.optimizer,
            max_steps=cell.steps,
            tolerance=0,
            learning_rate=cell.learning_rate,
            batch_size=cell.train_size,
            seed=cell.rng(1),
        )
        outputs = trained.network(test_x)
        wrong = np.mean(outputs.argmax(axis=1) != test_y.argmax(axis=1))
        keys = (cell.task, trial.units, trial.init_scale, cell.run, name)
        return dict(zip(_KEYS, keys, strict=True)) | {
            "optimizer": cell.optimizer,
            "parameters": len(trained.network.parameters()),
            "early_loss": trained.curve[min(EARLY_STEPS, trained.steps)] / constant_loss,
            "train_loss": Objective(x, y, loss)(trained.network)[0] / constant_loss,
            "test_error": 100 * (wrong if classes else np.sqrt(np.mean((outputs - test_y) ** 2))),
        }

    with resources.serial_blas():  # The products are too small for threads to pay.
        (x, test_x), (y, test_y) = (np.split(a, [cell.train_size]) for a in _rows(cell, letters))
        classes = cell.task == "letters"
        loss: Loss = "cross_entropy" if classes else "squared"
        constant_loss = entr(y.mean(axis=0)).sum() if classes else 0.5  # Of the best constant.
        return [row(trial, name) for trial in cell.trials for name in NETWORKS]


_UNITS_RULES = {
    **run_rules("units"),
    "units": FrameRules(["optimizer", "task"], checked=False),
    "units_curves": FrameRules(["optimizer", "task", "units", "network"], checked=False),
}
_CONTROLS = {
    "steps": "The steps target is itself an ordinary network, of two units.",
    "spiral": "The spiral target has a smooth V*, as Theorem 2 assumes.",
}


def _units_compute(config: ClaimsConfig, context: Context) -> Frames:
    trials = [Trial(count, 1.0, config.units.letters_weight_decay) for count in config.units.counts]
    runs = train_pairs("units", trials, config, context)
    return {**runs, **summarise_units(config, runs)}


def summarise_units(config: ClaimsConfig, runs: Frames) -> Frames:
    pairs = side_by_side("units", "test_error", config, runs)
    by_task = pairs.groupby(["optimizer", "task"], sort=False)
    overall, curves = [], []
    for (optimizer, task), group in by_task:
        names = {"optimizer": optimizer, "task": task}
        # A run's widths share its rows, so each run gives one observation.
        ratios = (group["affine"] / group["ordinary"]).groupby(group["run"])
        per_run = ratios.prod() ** (1 / ratios.size())
        overall.append(
            names
            | geometric_interval(per_run, comparisons=by_task.ngroups).columns("error_ratio")
            | {"affine_wins": (group["affine"] < group["ordinary"]).sum(), "pairs": len(group)}
        )
        curves += [
            names
            | {"units": units, "network": name}
            | geometric_interval(of_width[name]).columns("test_error")
            for units, of_width in group.groupby("units")
            for name in NETWORKS
        ]
    return {"units": pd.DataFrame(overall), "units_curves": pd.DataFrame(curves)}


def _units_table(config: ClaimsConfig, frames: Frames) -> TextTable:
    optimizers = config.training.optimizers
    cells = {(row["task"], row["optimizer"]): row for row in frames["units"].to_dict("records")}
    header, rows = ["Task"], [[str(task)] for task in config.training.tasks]
    for optimizer in optimizers:
        header += [OPTIMIZER_NAMES[optimizer], "Won"]
        for row in rows:
            cell = cells[row[0], optimizer]
            won = f"{cell['affine_wins']}/{cell['pairs']}"
            row += [interval_text(cell, "error_ratio", ".3g"), won]
    note = (
        f"Below 1 favours the affine network. Geometric means over {config.training.runs} paired "
        f"seeds and h = {', '.join(map(str, config.units.counts))}, with 95% intervals that hold "
        "all at once."
    )
    notes = [note, *(remark for task, remark in _CONTROLS.items() if task in config.training.tasks)]
    title = "Fewer units? Test error, affine over ordinary, at equal parameter counts"
    return TextTable(title, header, rows, notes)


def _units_caption(config: ClaimsConfig) -> str:
    return (
        f"Test error against the number of hidden units, after {config.training.steps} steps from "
        "the same start. At each h the two networks have equally many parameters. Geometric means "
        f"of {config.training.runs} seeds, with 95% intervals. Errors are root-mean-square, as a "
        "percentage of the target's standard deviation; on LETTERS, the percentage misclassified."
    )


def _units_claims(config: ClaimsConfig, frames: Frames) -> list[Claim]:
    results = frames["units"]
    better = results[results["error_ratio_high"] < 1]
    worse = results[results["error_ratio_low"] > 1]
    if 2 * len(better) > len(results):
        verdict = Verdict.HOLDS if worse.empty else Verdict.ASSUMPTION
    else:
        verdict = Verdict.NOT_SUPPORTED
    evidence = (
        f"At equal parameter counts, of {len(results)} pairings of task and optimiser, the affine "
        f"network's test error is clearly lower in {_pairings(better)} and clearly higher in "
        f"{_pairings(worse)}. It wins {results['affine_wins'].sum()} of {results['pairs'].sum()} "
        "paired runs."
    )
    statement = "Trained affine networks need fewer units than ordinary ones."
    return [Claim("2.5", "§2.5", statement, evidence, verdict)]


def _pairings(results: pd.DataFrame) -> str:
    groups = [
        f"{OPTIMIZER_NAMES[str(optimizer)]}: {', '.join(group['task'])}"
        for optimizer, group in results.groupby("optimizer", sort=False)
    ]
    return f"{len(results)} ({'; '.join(groups)})" if groups else "none"


UNITS = Part(_UNITS_RULES, _units_compute, _units_table, _units_caption, _units_claims)

_STUCK_RULES = {
    **run_rules("stuck"),
    "stuck": FrameRules(["optimizer", "init_scale"], checked=False),
    "stuck_overall": FrameRules(["optimizer"], checked=False),
}


def _stuck_compute(config: ClaimsConfig, context: Context) -> Frames:
    # No weight decay: it would pull the weights out of saturation, whatever the network.
    trials = [Trial(config.stuck.units, scale, 0.0) for scale in config.stuck.init_scales]
    runs = train_pairs("stuck", trials, config, context)
    return {**runs, **summarise_stuck(config, runs)}


def summarise_stuck(config: ClaimsConfig, runs: Frames) -> Frames:
    """A run is stuck if it ends `margin` above the median of both networks from the least scale."""
    pairs = side_by_side("stuck", "train_loss", config, runs)
    reference, networks = config.stuck.init_scales[0], list(NETWORKS)
    stuck = pairs.drop(columns=networks).assign(**dict.fromkeys(networks, False))
    for _, group in pairs.groupby(["optimizer", "task"]):
        usual = np.median(group.loc[group["init_scale"] == reference, networks])
        stuck.loc[group.index, networks] = group[networks] > usual + config.stuck.margin
    return {
        "stuck": _shares(stuck, ["optimizer", "init_scale"]),
        "stuck_overall": _shares(stuck[stuck["init_scale"] > reference], ["optimizer"]),
    }


def _shares(stuck: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    def row(group: pd.DataFrame) -> dict[str, float]:
        found: dict[str, float] = {"pairs": len(group)}
        for name in NETWORKS:
            share, column = intervals.percent_interval(group[name]), f"{name}_percent"
            # A run's scales share its rows and start, so pooled scales get no binomial interval.
            found |= share.columns(column) if "init_scale" in keys else {column: share.estimate}
        per_run = 100 * group.groupby("run")[list(NETWORKS)].mean()
        return found | intervals.mean_interval(per_run["affine"] - per_run["ordinary"]).columns(
            "change"
        )

    return intervals.summarise(stuck, keys, row)


def _stuck_table(config: ClaimsConfig, frames: Frames) -> TextTable:
    rows = [
        [
            OPTIMIZER_NAMES[row["optimizer"]],
            f"{row['init_scale']:g}",
            f"{row['ordinary_percent']:.0f}",
            f"{row['affine_percent']:.0f}",
            interval_text(row, "change", "+z.0f"),
        ]
        for row in frames["stuck"].to_dict("records")
    ]
    header = ["Optimiser", "Initial scale", "Ordinary", "Affine", "Difference (95% interval)"]
    return TextTable("Stuck less? Runs that get stuck, in %", header, rows, [_definition(config)])


def _stuck_caption(config: ClaimsConfig) -> str:
    return (
        f"The share of runs that get stuck, over {len(config.training.tasks)} tasks and "
        f"{config.training.runs} seeds with h = {config.stuck.units}, and its 95% interval. "
        f"The initial scale is the standard deviation of x̃·V at the start. {_definition(config)}"
    )


def _stuck_claims(config: ClaimsConfig, frames: Frames) -> list[Claim]:
    results, scales = frames["stuck_overall"], config.stuck.init_scales
    verdict = Verdict.true_in(int((results["change_high"] < 0).sum()), len(results))
    findings = [
        f"{row['affine_percent']:.0f}% against {row['ordinary_percent']:.0f}% with "
        f"{OPTIMIZER_NAMES[row['optimizer']]}, a change of "
        f"{interval_text(row, 'change', '+.0f')} points"
        for row in results.to_dict("records")
    ]
    evidence = (
        f"Affine against ordinary runs stuck, from initial scales {scales[1]:g} to {scales[-1]:g}: "
        f"{'; '.join(findings)}."
    )
    statement = "Affine networks get stuck less often when their weights are large."
    return [Claim("2.6", "§2.6", statement, evidence, verdict)]


def _definition(config: ClaimsConfig) -> str:
    return (
        "A run is stuck if its training loss ends above the task's median from scale "
        f"{config.stuck.init_scales[0]:g} by {100 * config.stuck.margin:g}% of a constant "
        "predictor's loss."
    )


STUCK = Part(_STUCK_RULES, _stuck_compute, _stuck_table, _stuck_caption, _stuck_claims)
