"""What `contnet fit` says of a model: how it was fitted, how good it is, and how that is known."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from contnet.errors import counted, quoted
from contnet.kernels import KernelWithWidth
from contnet.models.fits.learned import LearnedFit
from contnet.models.table.model import TableModel
from contnet.models.table.training_table import Dataset
from contnet.solvers.fit import KernelFit

HOW_HELD_OUT = {
    "rows": "each predicted from all the others",
    "groups": "each predicted without its group",
    "time": "the latest, predicted from the earlier ones",
}
_COLUMNS_NAMED = 6


def describe_fits(model: TableModel, datasets: Sequence[Dataset]) -> list[str]:
    """The summary's lines. Those of several targets are indented under their names."""
    lines = []
    for each, dataset in zip(model.per_target, datasets, strict=True):
        own = [*dataset.notes.facts, *_describe_fit(each, dataset)]
        title = f"Target {quoted(each.targets[0])}, on {counted(len(dataset.targets), 'row')}:"
        lines += [title, *(f"  {line}" for line in own)] if model.further else own
    return lines


def fit_figures(model: TableModel, dataset: Dataset) -> dict[str, Any]:
    """What the summary says of one target, for JSON. What does not apply is None."""
    fit = model.fit
    learned = fit if isinstance(fit, LearnedFit) else None
    fixed = None
    if isinstance(fit, KernelFit):
        fixed = {
            "kernel": fit.kernel.name,
            "sigma": fit.kernel.sigma if isinstance(fit.kernel, KernelWithWidth) else None,
            "inputs": len(model.preprocessing.sources),
            "lambda": fit.lam,
            "search_rows": fit.search_rows,
            "solver": fit.solver,
            "method": fit.status.method,
            "steps": fit.status.steps,
            "residual": fit.status.residual,
        }
    return {
        "target": dataset.schema.target.name,
        "task": dataset.task,
        "classes": list(dataset.classes),
        "rows": fit.training_rows,
        "merged_rows": fit.training_rows - len(fit.rows),
        "recalled_rows": len(fit.recalled_rows),
        "prior": "learned" if learned and learned.helped else "fixed",
        "learned_share": learned.learned_share if learned else 0.0,
        "neighbourhoods": learned.neighbourhoods if learned else 1,
        "importances": model.importances.to_dict() if learned and learned.helped else None,
        "error": fit.error if math.isfinite(fit.error) else None,
        "baseline_error": _baseline_error(dataset),
        "log_loss": learned.log_loss if learned and dataset.classes else None,
        "validation": fit.validation,
        "judged_rows": judged_rows(fit),
        "fixed_prior": fixed,
        "notes": dataset.notes.facts,
    }


def _baseline_error(dataset: Dataset) -> float:
    """That of always giving the most common class, or the mean."""
    if dataset.classes:
        totals = np.bincount(dataset.targets, dataset.weights)
        return float(1 - totals.max() / totals.sum())
    offsets = dataset.targets - dataset.targets[0]
    return float(np.cov(offsets, aweights=dataset.weights, ddof=0) ** 0.5)


def judged_rows(fit: KernelFit | LearnedFit) -> int:
    return fit.judged_rows if isinstance(fit, LearnedFit) else len(fit.residual_rows)


def _describe_fit(model: TableModel, dataset: Dataset) -> list[str]:
    fit = model.fit
    lines = _learned(model, fit) if isinstance(fit, LearnedFit) else _fixed(model, fit)
    if merged := fit.training_rows - len(fit.rows):
        lines.insert(1, f"Merged: {counted(merged, 'row')} with another row's features")
    lines += _error(fit, dataset)
    if len(fit.recalled_rows):
        lines += [
            f"Recalled: {counted(len(fit.recalled_rows), 'distinct row')}, whose own targets count "
            "for a new row with the same features",
            "The error is that on rows not yet seen.",
        ]
    return lines


def _learned(model: TableModel, fit: LearnedFit) -> list[str]:
    if not fit.helped:
        return ["Prior: fixed, since a learned one did no better on held-out rows"]
    blend = f", blended with {1 - fit.learned_share:.0%} of the fixed one"
    lines = [f"Prior: learned{blend * (fit.learned_share < 0.995)}"]
    if fit.neighbourhoods > 1:
        lines.append(f"Local fits: {counted(fit.neighbourhoods, 'overlapping neighbourhood')}")
    shares = model.importances.sort_values(ascending=False, kind="stable")
    named = [f"{quoted(name)} {share:.0%}" for name, share in shares[:_COLUMNS_NAMED].items()]
    if len(rest := shares[_COLUMNS_NAMED:]):
        named.append(f"{len(rest):,} more {rest.sum():.0%}")
    return [*lines, f"Columns that matter: {', '.join(named)}"]


def _fixed(model: TableModel, fit: KernelFit) -> list[str]:
    name: str = fit.kernel.name
    if isinstance(fit.kernel, KernelWithWidth):
        name = f"{name.capitalize()}, σ = {fit.kernel.sigma:.4g}"
    source = "as given"
    if fit.search_rows:
        way = {
            "rows": "leave-one-out",
            "groups": "holding out groups",
            "time": "holding out later rows",
        }
        searched = "" if fit.search_rows == fit.training_rows else "a subsample of "
        source = f"chosen by {way[fit.validation]} on {searched}{counted(fit.search_rows, 'row')}"
    steps = f", {counted(fit.status.steps, 'step')}" if fit.solver == "iterative" else ""
    return [
        f"Kernel: {name}, on {counted(len(model.preprocessing.sources), 'input')}",
        f"λ: {fit.lam:.3g}, {source}",
        f"Solve: {fit.solver} ({fit.status.method}{steps}) on {counted(fit.training_rows, 'row')}, "
        f"relative residual {fit.status.residual:.1e}",
    ]


def _error(fit: KernelFit | LearnedFit, dataset: Dataset) -> list[str]:
    is_plain = isinstance(fit, KernelFit) and fit.validation == "rows"
    kind = "Leave-one-out" if is_plain else "Held-out"
    if not math.isfinite(fit.error):
        return [f"{kind} error: unknown, with so few rows"]
    naive, used = _baseline_error(dataset), judged_rows(fit)
    if dataset.classes:
        lines = [f"{kind} error: {fit.error:.2%} (always the most common class: {naive:.2%})"]
    else:
        lines = [f"{kind} RMSE: {fit.error:.4g} (always the mean: {naive:.4g})"]
    if isinstance(fit, LearnedFit) and dataset.classes:
        lines.append(f"Held-out log loss: {fit.log_loss:.4g}")
    if not is_plain:
        unseen = " that the prior had not seen" * isinstance(fit, LearnedFit)
        lines.append(f"That is on {counted(used, 'row')}{unseen}, {HOW_HELD_OUT[fit.validation]}.")
    elif used < fit.training_rows:
        calibrated = "probabilities" if dataset.classes else "intervals"
        lines += [
            f"That error and the {calibrated} come from a subsample of {counted(used, 'row')}.",
            "The model uses every row, so it is likely to do better.",
        ]
    return lines
