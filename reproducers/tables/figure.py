"""The figure for a table of learners that share no σ or λ axis."""

import textwrap

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from contnet.models.reports.style import BLUE, GREY, VERMILION, literal, new_figure
from contnet.reproducers.tables.learners import row_label

_LABEL_WIDTH = 30
_FAR_BEHIND = 3
"""A row with over this many times the typical error would flatten all the others."""


def comparison_figure(table: pd.DataFrame, metric: str) -> Figure:
    chosen = table[table["selected"]]
    labels = [
        _wrapped(row_label(kernel, sigma)) + " †" * (not trusted)
        for kernel, sigma, trusted in chosen[["kernel", "sigma", "trusted"]].itertuples(index=False)
    ]
    lines = max(2, *(label.count("\n") + 1 for label in labels))
    figure = new_figure(1.3 + 0.15 * lines * len(chosen))
    errors, gaps = figure.subplots(1, 2, sharey=True)
    places, best = np.arange(len(chosen)), chosen["best"].to_numpy()
    shown = (chosen["test_error"] <= _FAR_BEHIND * chosen["test_error"].median()).to_numpy() | best
    near, at = chosen[shown], places[shown]
    spread, reach = near["test_error_se"], near["difference_high"] - near["difference"]
    errors.errorbar(near["test_error"], at, xerr=spread, fmt="o", capsize=2, label="test ± s.e.")
    errors.plot(near["val_error"], at, "s", color=GREY, mfc="none", label="validation")
    gaps.axvline(0, color=GREY, linewidth=0.8)
    gaps.errorbar(
        near["difference"], at, xerr=reach, fmt="o", color=BLUE, capsize=2, label="95% interval"
    )
    gaps.plot(0, places[best], "*", color=VERMILION, ms=10, label="validates best")
    for axes, column, sign in ((errors, "test_error", ""), (gaps, "difference", "+")):
        for place, value in zip(places[~shown], chosen[column][~shown], strict=True):
            where = axes.get_yaxis_transform()
            axes.text(1, place, f"{value:{sign}.3g} →", transform=where, ha="right", va="center")
    errors.set_yticks(places, labels)
    errors.set(xlabel=metric, ylim=(len(chosen) - 0.5, -0.5))
    gaps.set_xlabel(f"test {metric} − that of the best")
    figure.legend(loc="outside lower center", ncols=4)
    return figure


def _wrapped(label: str) -> str:
    """An estimator's arguments go below its name."""
    spaced = label.replace("(", " (", 1) if len(label) > _LABEL_WIDTH else label
    return literal(textwrap.fill(spaced, _LABEL_WIDTH, max_lines=5))
