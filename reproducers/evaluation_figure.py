"""The figures of `contnet evaluate`."""

import warnings

import numpy as np
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from contnet.data.table import counted
from contnet.models.metrics import ClassScores, RegressionScores
from contnet.reproducers.style import BLUE, GREY, figure_style, new_figure, render

_MOST_COUNTS_SHOWN, _MOST_TICKS, _LONGEST_LABEL = 26, 40, 24


def evaluation_figure(scores: ClassScores | RegressionScores, extension: str) -> bytes:
    with figure_style(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # It is drawn as a box.
        figure = _confusion(scores) if isinstance(scores, ClassScores) else _scatter(scores)
        return render(figure, extension)


def _literal(text: str) -> str:
    """Short, on one line, and never taken for mathematics."""
    text = " ".join(text.split())
    short = text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 1]}…"
    return short.replace("$", r"\$")


def _confusion(scores: ClassScores) -> Figure:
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


def _scatter(scores: RegressionScores) -> Figure:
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
