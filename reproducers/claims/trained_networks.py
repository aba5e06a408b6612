"""Do affine networks need fewer units (§2.5), and get stuck less often (§2.6)?"""

from functools import partial

import numpy as np
import pandas as pd

from contnet.reproducers import intervals
from contnet.reproducers.cells import Context
from contnet.reproducers.claims.config import ClaimsConfig, Part
from contnet.reproducers.claims.paired_training import KEYS, Trial, train_pairs
from contnet.reproducers.experiment import Claim, TextTable, Verdict
from contnet.reproducers.intervals import geometric_interval, interval_text
from contnet.reproducers.store import FrameRules, Frames
from contnet.training import NETWORKS

OPTIMIZER_NAMES = {"lbfgs": "L-BFGS", "adam": "Adam"}

# L-BFGS amplifies rounding until two machines follow different paths, so only its first steps can
# be compared.
_RUN_RULES = {
    "lbfgs": FrameRules(KEYS, noise=["train_loss", "test_error", "steps", "outcome", "goal"]),
    "adam": FrameRules(KEYS),
}


def _run_rules(part: str) -> dict[str, FrameRules]:
    return {f"{part}_runs_{optimizer}": rules for optimizer, rules in _RUN_RULES.items()}


def _ends(part: str, runs: pd.DataFrame) -> Frames:
    """Where each run ended, in a frame for each optimiser."""
    last = runs[runs["budget"] == runs["budget"].max()]
    return {
        f"{part}_runs_{optimizer}": group.drop(columns=["optimizer", "budget"])
        for optimizer, group in last.groupby("optimizer", sort=False)
    }


def _side_by_side(runs: pd.DataFrame, values: "pd.Series[float]") -> pd.DataFrame:
    """A row for each pair of runs and budget, with the `values` under each network's name."""
    keys = ["optimizer", "task", "units", "init_scale", "run", "budget"]
    ordinary, affine = (
        runs[keys].assign(**{name: values})[runs["network"] == name] for name in NETWORKS
    )
    return ordinary.merge(affine, on=keys)


def _at_cap(config: ClaimsConfig, frame: pd.DataFrame) -> pd.DataFrame:
    return frame[frame["budget"] == config.training.steps].drop(columns="budget")


def _criterion(config: ClaimsConfig) -> str:
    settings = config.training
    return (
        f"A run has settled when its loss stays within {100 * settings.tolerance:g}% for "
        f"{settings.patience} steps. The cap is {settings.steps:,} steps."
    )


_UNITS_RULES = {
    **_run_rules("units"),
    "units_progress": FrameRules(["optimizer", "budget", *KEYS], checked=False),
    "units": FrameRules(["optimizer", "task"], checked=False),
    "units_budgets": FrameRules(["optimizer", "task", "budget"], checked=False),
    "units_curves": FrameRules(["optimizer", "task", "units", "network"], checked=False),
}
_CONTROLS = {
    "steps": "The steps target is itself an ordinary network, of two units.",
    "spiral": "The spiral target has a smooth V*, as Theorem 2 assumes.",
}


def _units_compute(config: ClaimsConfig, context: Context) -> Frames:
    trials = [Trial(count, 1.0, config.units.letters_weight_decay) for count in config.units.counts]
    settings = config.training
    runs = train_pairs("units", trials, settings.budgets_to_cap(), settings, config.seed, context)
    return {**_ends("units", runs), "units_progress": runs, **summarise_units(config, runs)}


def summarise_units(config: ClaimsConfig, runs: pd.DataFrame) -> Frames:
    def compared(group: pd.DataFrame) -> dict[str, float]:
        pairs = _side_by_side(group, group["test_error"])
        ratios = pairs["affine"] / pairs["ordinary"]
        # A run's widths share its rows, so each run gives one observation.
        per_run = ratios.groupby(pairs["run"]).prod() ** (1 / pairs["units"].nunique())
        return geometric_interval(per_run, cases).columns("error_ratio") | {
            "affine_wins": (ratios < 1).sum(),
            "pairs": len(pairs),
            "settled_runs": (group["outcome"] == "settled").sum(),
        }

    def error(group: pd.DataFrame) -> dict[str, float]:
        interval = geometric_interval(group["test_error"])
        is_share = group["task"].iloc[0] == "letters"
        return (interval.within(0, 100) if is_share else interval).columns("test_error")

    cases = runs.groupby(["optimizer", "task"]).ngroups
    budgets = intervals.summarise(runs, ["optimizer", "task", "budget"], compared)
    keys = ["optimizer", "task", "units", "network"]
    return {
        "units": _at_cap(config, budgets),
        "units_budgets": budgets,
        "units_curves": intervals.summarise(_at_cap(config, runs), keys, error),
    }


def _units_table(config: ClaimsConfig, frames: Frames) -> TextTable:
    rows = [
        [
            OPTIMIZER_NAMES[row["optimizer"]],
            row["task"],
            interval_text(row, "error_ratio", ".3g"),
            f"{row['affine_wins']}/{row['pairs']}",
            f"{row['settled_runs']}/{2 * row['pairs']}",
        ]
        for row in frames["units"].to_dict("records")
    ]
    note = (
        f"Below 1 favours the affine network. Geometric means over {config.training.runs} paired "
        f"seeds and h = {', '.join(map(str, config.units.counts))}, with 95% intervals that hold "
        f"all at once. {_criterion(config)} {_by_budget(frames)}"
    )
    notes = [note, *(remark for task, remark in _CONTROLS.items() if task in config.training.tasks)]
    title = "Fewer units? Test error, affine over ordinary, at equal parameter counts"
    return TextTable(title, ["Optimiser", "Task", "Ratio", "Won", "Runs settled"], rows, notes)


def _units_caption(config: ClaimsConfig) -> str:
    return (
        "Upper panels: test error along one run, for networks with the same start and equally many "
        f"parameters, as geometric means of {config.training.runs} seeds. Errors are "
        "root-mean-square, as a percentage of the target's standard deviation; on LETTERS, the "
        "percentage misclassified. Lower panels: their ratio over all widths, with 95% "
        f"intervals that hold for all tasks at once. Below 1 favours the affine network. "
        f"{_criterion(config)} A run that has settled keeps its last error."
    )


def _clear(results: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Where the affine network is clearly better, and where it is clearly worse."""
    return results[results["error_ratio_high"] < 1], results[results["error_ratio_low"] > 1]


def _units_answer(results: pd.DataFrame) -> str:
    better, worse = _clear(results)
    if 2 * len(better) > len(results) and worse.empty:
        return "Yes"
    return "No" if better.empty else "In part"


def _by_budget(frames: Frames) -> str:
    budgets = frames["units_budgets"].groupby("budget")
    counts = ", ".join(
        f"{len(better)} to {len(worse)} after {results['budget'].iloc[0]:,}"
        for _, results in budgets
        for better, worse in [_clear(results)]
    )
    answers = {results["budget"].iloc[0]: _units_answer(results) for _, results in budgets}
    reading = (
        f'The answer, "{_units_answer(frames["units"]).lower()}", is the same at every budget.'
        if len(set(answers.values())) == 1
        else f"The answers are: {'; '.join(f'{a.lower()} at {b:,}' for b, a in answers.items())}."
    )
    return f"In clear wins and losses, the affine network stands {counts} steps. {reading}"


def _units_claims(config: ClaimsConfig, frames: Frames) -> list[Claim]:
    results = frames["units"]
    (better, worse), pairs = _clear(results), results["pairs"].sum()
    evidence = (
        f"{_units_answer(results)}. The paper says that its bounds guarantee nothing of training. "
        f"At equal parameter counts, of {len(results)} pairings of task and optimiser, the affine "
        f"network's test error ends clearly lower in {_pairings(better)} and clearly higher in "
        f"{_pairings(worse)}. It wins {results['affine_wins'].sum()} of {pairs} paired runs. "
        f"{results['settled_runs'].sum()} of the {2 * pairs} networks settled within the cap of "
        f"{config.training.steps:,} steps. {_by_budget(frames)}"
    )
    headline = (
        "Trained at equal parameter counts, affine networks are clearly better than ordinary ones "
        f"in {len(better)} of {len(results)} cases, and clearly worse in {len(worse)}."
    )
    statement = "Do trained affine networks need fewer units than ordinary ones?"
    return [Claim("2.5", "§2.5", statement, evidence, Verdict.OPEN, headline=headline)]


def _pairings(results: pd.DataFrame) -> str:
    groups = [
        f"{OPTIMIZER_NAMES[str(optimizer)]}: {', '.join(group['task'])}"
        for optimizer, group in results.groupby("optimizer", sort=False)
    ]
    return f"{len(results)} ({'; '.join(groups)})" if groups else "none"


UNITS = Part(_UNITS_RULES, _units_compute, _units_table, _units_caption, _units_claims)

_STUCK_RULES = {
    **_run_rules("stuck"),
    "stuck": FrameRules(["optimizer", "init_scale"], checked=False),
    "stuck_budgets": FrameRules(["optimizer", "init_scale", "budget"], checked=False),
    "stuck_overall": FrameRules(["optimizer"], checked=False),
}


def _stuck_compute(config: ClaimsConfig, context: Context) -> Frames:
    # No weight decay: it would pull the weights out of saturation, whatever the network.
    trials = [Trial(config.stuck.units, scale, 0.0) for scale in config.stuck.init_scales]
    settings, keys = config.training, ["optimizer", "task"]
    shared = settings, config.seed, context
    brief = [min(config.stuck.reference_steps, settings.steps)]
    usual = train_pairs("reference", trials[:1], brief, *shared).groupby(keys)["train_loss"]
    goals = (usual.median() + config.stuck.margin).rename("goal")
    runs = train_pairs("stuck", trials, [settings.steps], *shared, goals.to_dict())
    ends = _ends("stuck", runs.join(goals, on=keys))
    return {**ends, **summarise_stuck(config, ends)}


def summarise_stuck(config: ClaimsConfig, ends: Frames) -> Frames:
    """A run that misses its goal is stuck if it has settled, and slow if it is still moving."""
    runs = pd.concat(
        (
            ends[f"stuck_runs_{optimizer}"].assign(optimizer=optimizer, budget=budget)
            for optimizer in config.training.optimizers
            for budget in config.training.budgets_to_cap()
        ),
        ignore_index=True,
    )
    runs["outcome"] = runs["outcome"].where(runs["steps"] <= runs["budget"], "moving")
    budgets = intervals.summarise(runs, ["optimizer", "init_scale", "budget"], _shares)
    large = runs[runs["init_scale"] > config.stuck.init_scales[0]]
    overall = intervals.summarise(large, ["optimizer", "budget"], partial(_shares, pooled=True))
    return {
        "stuck": _at_cap(config, budgets),
        "stuck_budgets": budgets,
        "stuck_overall": _at_cap(config, overall),
    }


def _shares(runs: pd.DataFrame, *, pooled: bool = False) -> dict[str, float]:
    """Columns with no prefix count every run that is short of its goal, stuck or slow."""
    found: dict[str, float] = {"pairs": len(runs) // 2}
    kinds = {"": ["settled", "moving"], "stuck_": ["settled"], "slow_": ["moving"]}
    for prefix, outcomes in kinds.items():
        pairs = _side_by_side(runs, runs["outcome"].isin(outcomes).astype(float))
        if not pooled:
            for name in NETWORKS:
                found |= intervals.percent_interval(pairs[name]).columns(f"{name}_{prefix}percent")
            change = intervals.percent_change_interval(pairs["ordinary"], pairs["affine"])
        else:  # A run's scales share its rows and start, so they get no binomial interval.
            found |= {f"{name}_{prefix}percent": 100 * pairs[name].mean() for name in NETWORKS}
            per_run = 100 * (pairs["affine"] - pairs["ordinary"]).groupby(pairs["run"]).mean()
            change = intervals.mean_interval(per_run).within(-100, 100)
        found |= change.columns(f"{prefix}change")
    return found


def _stuck_table(config: ClaimsConfig, frames: Frames) -> TextTable:
    rows = [
        [
            OPTIMIZER_NAMES[row["optimizer"]],
            f"{row['init_scale']:g}",
            *(
                f"{row[f'{name}_stuck_percent']:.0f} + {row[f'{name}_slow_percent']:.0f}"
                for name in NETWORKS
            ),
            interval_text(row, "stuck_change", "+z.0f"),
        ]
        for row in frames["stuck"].to_dict("records")
    ]
    header = ["Optimiser", "Initial scale", "Ordinary", "Affine", "Change in stuck (95%)"]
    title = "Stuck less? Runs that are stuck + runs that are slow, in %"
    return TextTable(title, header, rows, [_definition(config)])


def _stuck_caption(config: ClaimsConfig) -> str:
    return (
        "The share of runs that are short of their goal after each budget, with its 95% interval, "
        "and the share that are stuck by then. The gap between the two is the slow runs. There "
        f"are {len(config.training.tasks)} tasks and {config.training.runs} seeds, with h = "
        f"{config.stuck.units}. The initial scale is the standard deviation of x̃·V at the start. "
        f"{_definition(config)}"
    )


def _stuck_claims(config: ClaimsConfig, frames: Frames) -> list[Claim]:
    results, scales = frames["stuck_overall"], config.stuck.init_scales
    # Runs that are slow instead of stuck are no gain, so more must reach the goal as well.
    fewer = np.maximum(results["stuck_change_high"], results["change_high"]) < 0
    findings = [
        f"{row['affine_stuck_percent']:.0f}% against {row['ordinary_stuck_percent']:.0f}% with "
        f"{OPTIMIZER_NAMES[row['optimizer']]}, a change of "
        f"{interval_text(row, 'stuck_change', '+.0f')} points. After {config.training.steps:,} "
        f"steps, {row['affine_slow_percent']:.0f}% and {row['ordinary_slow_percent']:.0f}% are "
        "only slow."
        for row in results.to_dict("records")
    ]
    evidence = (
        f"Affine against ordinary runs stuck, from initial scales {scales[1]:g} to {scales[-1]:g}: "
        f"{' '.join(findings)}"
    )
    first = results.iloc[0]
    headline = (
        f"From large initial weights, {first['affine_stuck_percent']:.0f}% of affine networks get "
        f"stuck, against {first['ordinary_stuck_percent']:.0f}% of ordinary ones."
    )
    statement = "Affine networks get stuck less often when their weights are large."
    verdict = Verdict.true_in(int(fewer.sum()), len(results))
    return [Claim("2.6", "§2.6", statement, evidence, verdict, headline=headline)]


def _definition(config: ClaimsConfig) -> str:
    stuck = config.stuck
    return (
        f"The goal is the task's median training loss from scale {stuck.init_scales[0]:g} after "
        f"{min(stuck.reference_steps, config.training.steps)} steps, plus {100 * stuck.margin:g}% "
        "of a constant predictor's loss. A run that settles above it is stuck, and one that is "
        f"still moving is slow. {_criterion(config)}"
    )


STUCK = Part(_STUCK_RULES, _stuck_compute, _stuck_table, _stuck_caption, _stuck_claims)
