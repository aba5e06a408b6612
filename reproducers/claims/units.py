"""Do affine networks need fewer units than ordinary ones (§2.5)?"""

import pandas as pd

from contnet.reproducers.cells import Context
from contnet.reproducers.claims.config import ClaimsConfig
from contnet.reproducers.claims.intervals import geometric_interval, interval_text
from contnet.reproducers.claims.training_runs import (
    NETWORKS,
    OPTIMIZER_NAMES,
    Trial,
    run_rules,
    side_by_side,
    train_pairs,
)
from contnet.reproducers.experiment import Claim, TextTable, Verdict
from contnet.reproducers.store import FrameRules, Frames

FRAME_RULES = {
    **run_rules("units"),
    "units": FrameRules(["optimizer", "task"], checked=False),
    "units_curves": FrameRules(["optimizer", "task", "units", "network"], checked=False),
}
_CONTROLS = {
    "steps": "The steps target is itself an ordinary network, of two units.",
    "spiral": "The spiral target has a smooth V*, as Theorem 2 assumes.",
}


def compute(config: ClaimsConfig, context: Context) -> Frames:
    trials = [Trial(count, 1.0, config.units.letters_weight_decay) for count in config.units.counts]
    runs = train_pairs("units", trials, config, context)
    return {**runs, **summarise(config, runs)}


def summarise(config: ClaimsConfig, runs: Frames) -> Frames:
    pairs = side_by_side("units", "test_error", config.training, runs)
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


def table(config: ClaimsConfig, frames: Frames) -> TextTable:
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


def caption(config: ClaimsConfig) -> str:
    return (
        f"Test error against the number of hidden units, after {config.training.steps} steps from "
        "the same start. At each h the two networks have equally many parameters. Geometric means "
        f"of {config.training.runs} seeds, with 95% intervals. Errors are root-mean-square, as a "
        "percentage of the target's standard deviation; on LETTERS, the percentage misclassified."
    )


def claims(config: ClaimsConfig, frames: Frames) -> list[Claim]:
    results = frames["units"]
    better = results[results["error_ratio_high"] < 1]
    worse = results[results["error_ratio_low"] > 1]
    if 2 * len(better) > len(results):
        verdict = Verdict.HOLDS if worse.empty else Verdict.CORRECTED
    else:
        verdict = Verdict.NOT_SUPPORTED
    evidence = (
        f"At equal parameter counts, of {len(results)} pairings of task and optimiser, the affine "
        f"network's test error is clearly lower in {_listed(better)} and clearly higher in "
        f"{_listed(worse)}. It wins {results['affine_wins'].sum()} of {results['pairs'].sum()} "
        "paired runs."
    )
    statement = "Trained affine networks need fewer units than ordinary ones."
    return [Claim("2.5", "§2.5", statement, evidence, verdict)]


def _listed(results: pd.DataFrame) -> str:
    groups = [
        f"{OPTIMIZER_NAMES[str(optimizer)]}: {', '.join(group['task'])}"
        for optimizer, group in results.groupby("optimizer", sort=False)
    ]
    return f"{len(results)} ({'; '.join(groups)})" if groups else "none"
