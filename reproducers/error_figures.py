"""Figures of a kernel machine's errors: against σ and λ for the tables, and for `evaluate`."""

import itertools
import math
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator
from matplotlib.transforms import ScaledTranslation

from contnet.errors import counted
from contnet.kernels import KERNELS
from contnet.reproducers.style import (
    BLUE,
    GREY,
    PALETTE,
    VERMILION,
    figure_style,
    new_figure,
    plain_log_ticks,
    render,
)
from contnet.reproducers.tables.grid import lambda_text, row_label

if TYPE_CHECKING:  # It loads scikit-learn, which the paper's tables do without.
    from contnet.models.metrics import ClassScores, RegressionScores

_PANELS_IN_A_ROW = 3
_MOST_SIGMA_TICKS = 8
_WIDE_RANGE = 3
_COLOURS = {"sign": VERMILION, "gaussian": BLUE}


def error_figure(table: pd.DataFrame, metric: str) -> Figure:
    panels = [cells for _, cells in table.groupby("lambda", sort=False)]
    rows = math.ceil(len(panels) / _PANELS_IN_A_ROW)
    figure = new_figure(0.9 + 2.3 * rows)
    # Across many λ, one scale would flatten the panels that matter.
    shared = len(panels) <= 2
    grid = figure.subplots(rows, math.ceil(len(panels) / rows), sharey=shared, squeeze=False)
    for axes, cells in zip(grid.flat, panels, strict=False):
        _draw_panel(axes, cells)
        _scale_errors(axes, (table if shared else cells)["val_error"])
    for axes in grid.flat[len(panels) :]:
        axes.remove()
    for axes in grid[:, 0]:
        axes.set_ylabel(f"validation {metric}")
    legend = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    labels = sorted(legend)
    figure.set_figheight(figure.get_figheight() + 0.09 * max(0, len(labels) - 4))
    texts = [label.replace("$", r"\$") for label in labels]
    figure.legend([legend[name] for name in labels], texts, loc="outside lower center", ncols=2)
    return figure


def _draw_panel(axes: Axes, cells: pd.DataFrame) -> None:
    axes.set_title(f"λ = {lambda_text(cells['lambda'].iloc[0])}")
    axes.set_xlabel("kernel width σ (feature units)")
    spare = itertools.cycle([*PALETTE[2:], "black", "#8C564B", "#999999"])
    bands_first = cells.sort_values(["sigma", "kernel"], na_position="first")
    for kernel, curve in bands_first.groupby("kernel", sort=False):
        colour = _COLOURS.get(str(kernel)) or next(spare)
        # Matplotlib hides a label that begins with an underscore.
        name = row_label(str(kernel)).lstrip("_") + " kernel" * (kernel in KERNELS)
        (_draw_curve if curve["sigma"].notna().all() else _draw_band)(axes, curve, name, colour)
    _place_sigma_ticks(axes, sorted(cells["sigma"].dropna().unique()))


def _draw_band(axes: Axes, cells: pd.DataFrame, name: str, colour: str) -> None:
    """A kernel without a width is a level line."""
    (cell,) = cells.to_dict("records")
    error, spread = cell["val_error"], cell["val_se"] if cell["val_se"] > 0 else 0
    axes.axhspan(error - spread, error + spread, color=colour, alpha=0.25, linewidth=0)
    doubt, style = ("", "-") if cell["trusted"] else (" (untrustworthy solve)", ":")
    axes.axhline(error, color=colour, ls=style, label=f"{name} ± s.e.{doubt}")
    if not pd.isna(cell["paper_val_error"]):
        paper, reach = cell["paper_val_error"], cell["paper_val_dev"]
        axes.axhline(paper, color=colour, ls="--", lw=1, label=f"{name}, paper ±")
        # At the left edge, where no width's mark stands.
        across = axes.get_yaxis_transform()
        axes.errorbar(0.025, paper, reach, color=colour, lw=1, capsize=2, transform=across)


def _draw_curve(axes: Axes, curve: pd.DataFrame, name: str, colour: str) -> None:
    axes.errorbar(
        curve["sigma"],
        curve["val_error"],
        curve["val_se"].fillna(0),
        fmt="o-",
        color=colour,
        capsize=2,
        label=f"{name} ± s.e.",
    )
    published, failed = curve.dropna(subset="paper_val_error"), curve[~curve["trusted"]]
    if len(published):
        x, y = published["sigma"], published["paper_val_error"]
        # A little to the right, so that the two error bars do not hide each other.
        beside = axes.transData + ScaledTranslation(0.08, 0, axes.figure.dpi_scale_trans)
        marks: dict[str, Any] = {
            "fmt": "D",
            "color": "black",
            "mfc": "white",
            "ms": 3,
            "mew": 0.8,
            "lw": 0.8,
        }
        reach, label = published["paper_val_dev"], f"{name}, paper ±"
        axes.errorbar(x, y, reach, capsize=2, transform=beside, label=label, **marks)
        axes.update_datalim(np.column_stack([x, y + reach]))
    if len(failed):
        x, y = failed["sigma"], failed["val_error"]
        axes.plot(x, y, "x", color="black", ms=10, zorder=5, label="Untrustworthy solve")


def _scale_errors(axes: Axes, errors: pd.Series) -> None:
    if errors.min() > 0 and errors.max() > _WIDE_RANGE * errors.min():
        axes.set_yscale("log")
        plain_log_ticks(axes.yaxis, dense=errors.max() < 300 * errors.min())


def _place_sigma_ticks(axes: Axes, sigmas: list[float]) -> None:
    if not sigmas:
        axes.set_xlabel("no kernel here has a width")
    elif max(sigmas) > 10 * min(sigmas):
        axes.set_xscale("log")
    if len(sigmas) <= _MOST_SIGMA_TICKS:
        axes.set_xticks(sigmas, [f"{sigma:g}" for sigma in sigmas])
        axes.xaxis.set_minor_locator(NullLocator())


_MOST_COUNTS_SHOWN, _MOST_TICKS, _LONGEST_LABEL = 26, 40, 24


def evaluation_figure(scores: "ClassScores | RegressionScores", extension: str) -> bytes:
    with figure_style(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # It is drawn as a box.
        figure = _confusion(scores) if scores.task == "classification" else _scatter(scores)
        return render(figure, extension)


def _literal(text: str) -> str:
    """Short, on one line, and never taken for mathematics."""
    text = " ".join(text.split())
    short = text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 1]}…"
    return short.replace("$", r"\$")


def _confusion(scores: "ClassScores") -> Figure:
    counts, summary = scores.confusion, scores.summary()
    labels = list(map(_literal, scores.classes))
    longest = max(map(len, labels))
    side = min(7.0, 2.4 + 0.24 * len(labels) + 0.05 * longest)
    figure = new_figure(side, side + 0.8)
    axes = figure.subplots()
    shares = 100 * counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    colours = LinearSegmentedColormap.from_list("shares", ["white", BLUE])
    image = axes.imshow(shares, cmap=colours, vmin=0, vmax=100, interpolation="nearest")
    figure.colorbar(image, label="Share of the actual class (%)", shrink=0.8)
    if len(labels) <= _MOST_COUNTS_SHOWN:
        size = min(9.0, 380 / len(labels) / max(len(str(counts.max())), 2.5))
        for row, column in np.argwhere(counts):
            colour = "white" if shares[row, column] > 60 else "black"
            text = str(counts[row, column])
            axes.text(column, row, text, ha="center", va="center", color=colour, size=size)
    step = -(-len(labels) // _MOST_TICKS)
    ticks = range(0, len(labels), step)
    axes.set_xticks(ticks, labels[::step])
    axes.set_yticks(ticks, labels[::step])
    if longest * len(ticks) > 9 * side:
        axes.set_xticks(ticks, labels[::step], rotation=45, ha="right", rotation_mode="anchor")
    axes.grid(visible=False)
    axes.spines[:].set_visible(True)
    axes.set(
        xlabel=f"Predicted {_literal(scores.target)}",
        ylabel=f"Actual {_literal(scores.target)}",
        title=f"{summary['error_percent']:.2f}% error on {counted(summary['rows'], 'row')}",
    )
    return figure


def _scatter(scores: "RegressionScores") -> Figure:
    summary = scores.summary()
    figure = new_figure(4.4, 4.4)
    axes = figure.subplots()
    crowding = max(1.0, summary["rows"] / 200) ** -0.4
    axes.scatter(
        scores.actual,
        scores.predicted,
        s=max(2.0, 18 * crowding),
        alpha=max(0.1, 0.8 * crowding),
        linewidths=0,
        rasterized=summary["rows"] > 5000,
    )
    ends = (*axes.get_xlim(), *axes.get_ylim())
    limits = min(ends), max(ends)
    axes.plot(limits, limits, color=GREY, linestyle="--", linewidth=1, label="predicted = actual")
    axes.legend(loc="upper left")
    axes.set(
        xlim=limits,
        ylim=limits,
        aspect="equal",
        xlabel=f"Actual {_literal(scores.target)}",
        ylabel=f"Predicted {_literal(scores.target)}",
        title=f"RMSE {summary['rmse']:.4g} on {counted(summary['rows'], 'row')}",
    )
    return figure
