"""The figures of `untried`."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch, Polygon

from contnet.models.reports.style import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    VERMILION,
    new_figure,
    plain_log_ticks,
)
from contnet.reproducers import intervals
from contnet.reproducers.store import Frames

_TITLES = {
    "ordinary": "ordinary",
    "affine": "affine",
    "positive": r"affine, $a_i \geq 0$",
    "discontinuous": "discontinuous",
    "polynomial": "quadratic",
    "index": "second network",
}


def draw_figures(frames: Frames) -> dict[str, Figure]:
    return {
        "figure2": _architecture(),
        "curves": _curves(frames),
        "rates": _rates(frames),
        "variants": _variants(frames),
    }


def _architecture() -> Figure:
    figure = new_figure(3.5)
    axes = figure.subplots()
    axes.set(xlim=(-5, 9), ylim=(-0.6, 6.2), aspect="equal")
    axes.set_axis_off()
    left, right, low, high, unit = -4.0, 4.0, 2.55, 3.15, 1.3

    def node(x: float, y: float, label: str, edge: float, colour: str) -> None:
        """A fan stands for the links to the whole layer, and a line for the link to one unit."""
        fan = [(x, y), (left, edge), (right, edge)]
        axes.add_patch(Polygon(fan, facecolor=colour, alpha=0.11, linewidth=0))
        axes.plot([x, unit], [y, edge], color=colour)
        axes.plot(x, y, "o", markersize=27, markerfacecolor="white", markeredgecolor="black")
        axes.text(x, y, label, ha="center", va="center", fontsize=10)

    for x, label in {-3.0: "$x_1$", -1.5: "$x_2$", 1.5: "$x_d$", 3.0: "1"}.items():
        node(x, 0, label, low, BLUE)
    node(0, 5.6, "$f(x)$", high, VERMILION)
    layer = FancyBboxPatch((left, low), right - left, high - low, "round,pad=0.03", zorder=3)
    layer.set(facecolor="0.9", edgecolor="black")
    axes.add_patch(layer)
    axes.plot([unit, unit], [low, high], color="black", linewidth=3, zorder=4)
    middle = (low + high) / 2
    for x, y, text, colour in [
        (0, 0, r"$\cdots$", "black"),
        (unit + 0.35, middle, "$u$", "black"),
        (-2.2, middle, r"every index $u \in E$", GREY),
        (2.75, 1.5, "$V(u)$", BLUE),
        (0.15, 4.1, "$a(u)$", VERMILION),
    ]:
        axes.text(x, y, text, color=colour, ha="center", va="center", fontsize=10, zorder=5)
    for y, text in [
        (0, "inputs\n" r"$\tilde{x} = (x_1, \ldots, x_d, 1)$"),
        (middle, "a continuum of hidden units\n" r"$g(\tilde{x} \cdot V(u))$"),
        (5.5, "output\n" r"$\beta + \int_E a(u)\, g(\tilde{x} \cdot V(u))\, du$"),
    ]:
        axes.text(4.6, y, text, va="center", fontsize=10, linespacing=1.6)
    return figure


def _curves(frames: Frames) -> Figure:
    curves = frames["curves"]
    networks, components = curves.groupby("network", sort=False), curves["component"].max()
    figure = new_figure(0.8 + 1.15 * components)
    grid = figure.subplots(components, networks.ngroups, sharex=True, squeeze=False)
    for column, colour, (name, rows) in zip(
        grid.T, (BLUE, VERMILION, GREEN), networks, strict=True
    ):
        for axes, (_, pieces) in zip(column, rows.groupby("component"), strict=True):
            z, v = (pieces[[f"{key}_from", f"{key}_to"]].to_numpy() for key in "zv")
            axes.plot(z.ravel(), v.ravel(), color=colour, linestyle=":", linewidth=0.7)
            axes.plot(z.T, v.T, color=colour, linewidth=1.8, marker="o", markersize=2)
        column[0].set_title(f"{_TITLES[str(name)]}\ntest RMSE {rows['test_error'].iloc[0]:.3g}%")
        column[-1].set_xlabel("$z$")
    for component, axes in enumerate(grid[:, 0], start=1):
        axes.set_ylabel("bias" if component == components else f"weight of $x_{component}$")
    figure.align_ylabels()
    return figure


def _rates(frames: Frames) -> Figure:
    figure = new_figure(3.0)
    axes, slopes = figure.subplots(), frames["slopes"].set_index("degree")["slope"].to_dict()
    means = intervals.summarise(
        frames["rates"],
        ["degree", "knots"],
        lambda group: intervals.geometric_interval(group["error"]).columns("error"),
    )
    for degree, rows in means.groupby("degree"):
        name = "affine" if degree == 1 else f"degree {degree!s}"
        label = f"{name}: slope {slopes[degree]:.2f}".replace("-", "−")
        (line,) = axes.loglog(rows["knots"], rows["error"], marker="o", label=label)
        band = rows["knots"], rows["error_low"], rows["error_high"]
        axes.fill_between(*band, color=line.get_color(), alpha=0.15, linewidth=0)
    plain_log_ticks(axes.xaxis)
    axes.set(xlabel="knots of $V$", ylabel="error in $f$")
    axes.legend()
    return figure


def _variants(frames: Frames) -> Figure:
    runs, floor = frames["variants_runs"], frames["variants"]["floor"].iloc[0]
    finished = runs["test_error"].clip(lower=floor).where(runs["settled"] == 1)
    errors = finished.set_axis(pd.MultiIndex.from_frame(runs[["task", "run", "network"]])).unstack()
    tasks, figure = frames["variants"].groupby("task", sort=False), new_figure(2.7)
    panels = figure.subplots(1, tasks.ngroups, sharey=True, squeeze=False)[0]
    for axes, (task, rows) in zip(panels, tasks, strict=True):
        places = np.arange(len(rows))
        for place, name in enumerate(rows["network"]):
            ratios = (errors[name] / errors["affine"]).xs(task).to_numpy()
            axes.plot(ratios, place + np.linspace(0.1, 0.3, len(ratios)), ".", color=ORANGE)
        axes.hlines(places - 0.1, rows["error_ratio_low"], rows["error_ratio_high"], BLUE)
        axes.plot(rows["error_ratio"], places - 0.1, "o", color=BLUE)
        axes.axvline(1, color=GREY, linewidth=1)
        axes.set_yticks(places, [_TITLES[name] for name in rows["network"]])
        axes.set(title=str(task), xscale="log", ylim=(len(rows) - 0.5, -0.5))
        low, high = axes.get_xlim()
        plain_log_ticks(axes.xaxis, dense=high < 100 * low)
    figure.supxlabel("test error, over the affine network's", fontsize="medium")
    return figure
