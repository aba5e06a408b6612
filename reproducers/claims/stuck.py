"""Do affine networks get stuck less often from large initial weights (§2.6)?"""

from typing import Any

import numpy as np
import pandas as pd

from contnet.reproducers.cells import Context
from contnet.reproducers.claims.config import ClaimsConfig
from contnet.reproducers.claims.intervals import interval_text, mean_interval, percent_interval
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
    **run_rules("stuck"),
    "stuck": FrameRules(["optimizer", "init_scale"], checked=False),
    "stuck_overall": FrameRules(["optimizer"], checked=False),
}


def compute(config: ClaimsConfig, context: Context) -> Frames:
    # No weight decay: it would pull the weights out of saturation, whatever the network.
    trials = [Trial(config.stuck.units, scale, 0.0) for scale in config.stuck.init_scales]
    runs = train_pairs("stuck", trials, config, context)
    return {**runs, **summarise(config, runs)}


def summarise(config: ClaimsConfig, runs: Frames) -> Frames:
    """A run is stuck if it ends `margin` above the median of both networks from the least scale."""
    pairs = side_by_side("stuck", "train_loss", config.training, runs)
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
    # A run's scales share its rows and start, so pooled scales get no binomial interval.
    one_scale, rows = "init_scale" in keys, []
    for names, group in stuck.groupby(keys, sort=False):
        row: dict[str, Any] = dict(zip(keys, names, strict=True)) | {"pairs": len(group)}
        for name in NETWORKS:
            share = percent_interval(group[name])
            row |= share.columns(f"{name}_percent") if one_scale else {f"{name}_percent": share[0]}
        per_run = 100 * group.groupby("run")[list(NETWORKS)].mean()
        rows.append(row | mean_interval(per_run["affine"] - per_run["ordinary"]).columns("change"))
    return pd.DataFrame(rows)


def table(config: ClaimsConfig, frames: Frames) -> TextTable:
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


def caption(config: ClaimsConfig) -> str:
    return (
        f"The share of runs that get stuck, over {len(config.training.tasks)} tasks and "
        f"{config.training.runs} seeds with h = {config.stuck.units}, and its 95% interval. "
        f"The initial scale is the standard deviation of x̃·V at the start. {_definition(config)}"
    )


def claims(config: ClaimsConfig, frames: Frames) -> list[Claim]:
    results, scales = frames["stuck_overall"], config.stuck.init_scales
    fewer = results["change_high"] < 0
    if fewer.all():
        verdict = Verdict.HOLDS
    else:
        verdict = Verdict.CORRECTED if fewer.any() else Verdict.NOT_SUPPORTED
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
