"""The figures of a sweep, and of the difference between two result folders."""

import itertools
import math
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, NullLocator

from contnet.models.reports.style import (
    BLUE,
    GREY,
    PALETTE,
    VERMILION,
    literal,
    new_figure,
    plain_log_ticks,
)

Series: TypeAlias = Mapping[str, pd.DataFrame]
"""Under each label, three columns: the swept value, the measure and its standard error."""
Slope: TypeAlias = Callable[[pd.Series, pd.Series], float]

_MOST_TICKS = 8
_NARROW_RANGE, _WIDE_RANGE = 2.5, 10
_LONGEST_LABEL = 44


def _literal(text: object) -> str:
    """Never taken for mathematics, nor hidden from a legend for its first underscore."""
    whole = str(text).lstrip("_")
    short = whole if len(whole) <= _LONGEST_LABEL else f"{whole[: _LONGEST_LABEL - 1]}…"
    return literal(short)


def sweep_figure(
    panels: Mapping[str, Series], values: pd.Series, title: str, slope: Slope | None
) -> Figure:
    """Bars for a switch; with a `slope`, a learning curve on log axes; otherwise lines."""
    figure = new_figure(1.2 + 2.6 * len(panels))
    is_switch = pd.api.types.is_bool_dtype(values) or not pd.api.types.is_numeric_dtype(values)
    grid = figure.subplots(len(panels), squeeze=False)[:, 0]
    for axes, (measure, series) in zip(grid, panels.items(), strict=True):
        if is_switch:
            _bars(axes, series, values)
        else:
            _lines(axes, series, values, slope)
        has_errors = any(frame.iloc[:, 2].notna().any() for frame in series.values())
        axes.set_ylabel(_literal(measure) + " ± s.e." * has_errors)
    grid[0].set_title(_literal(title))
    handles, labels = grid[0].get_legend_handles_labels()
    figure.set_figheight(figure.get_figheight() + 0.09 * len(labels))
    heading = _literal(values.name) if is_switch else None
    figure.legend(handles, labels, title=heading, loc="outside lower center", ncols=2)
    return figure


def _bars(axes: Axes, series: Series, values: pd.Series) -> None:
    settings = list(values.unique())
    width = 0.8 / len(settings)
    for at, (value, colour) in enumerate(zip(settings, itertools.cycle(PALETTE))):
        cells = pd.concat(
            [frame.set_index(frame.columns[0]).reindex([value]) for frame in series.values()]
        )
        places = np.arange(len(series)) - 0.4 + width * (at + 0.5)
        heights, errors = cells.iloc[:, 0], cells.iloc[:, 1]
        axes.bar(places, heights, width, yerr=errors, color=colour, label=_literal(value))
    crowded = len(series) * max(map(len, series)) > _LONGEST_LABEL
    slanted: dict[str, Any] = {"rotation": 25, "ha": "right"} if crowded else {}
    axes.set_xticks(range(len(series)), map(_literal, series), **slanted)
    axes.grid(visible=False, axis="x")


def _lines(axes: Axes, series: Series, values: pd.Series, slope: Slope | None) -> None:
    styles = itertools.cycle(itertools.product(["o-", "s--", "^:"], PALETTE))
    for (label, frame), (style, colour) in zip(series.items(), styles, strict=False):
        x, y, errors = (column for _, column in frame.sort_values(frame.columns[0]).items())
        fitted = slope(x, y) if slope else math.nan
        text = _literal(label) + ("" if math.isnan(fitted) else f", slope {fitted:.2f}")
        axes.errorbar(x, y, errors, fmt=style, color=colour, capsize=2, label=text)
    axes.set_xlabel(_literal(values.name))
    if slope or 0 < _WIDE_RANGE * values.min() < values.max():
        axes.set_xscale("log")
        plain_log_ticks(axes.xaxis)
    if values.nunique() <= _MOST_TICKS:
        axes.set_xticks(values.unique(), [f"{value:,g}" for value in values.unique()])
        axes.xaxis.set_minor_locator(NullLocator())
    measured = pd.concat([frame.iloc[:, 1] for frame in series.values()])
    if slope and measured.min() > 0:
        axes.set_yscale("log")
        span = measured.max() / measured.min()
        marks = LogLocator(subs=(1, 2, 5) if span > _WIDE_RANGE else (1, 1.5, 2, 2.5, 3, 4, 5, 7))
        even = MaxNLocator(10, steps=[1, 2, 5, 10])
        axes.yaxis.set_major_locator(marks if span > _NARROW_RANGE else even)
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter(NullFormatter())
        axes.yaxis.set_minor_locator(NullLocator())


def diff_figure(numbers: pd.DataFrame, names: tuple[str, str], far: float, unit: str) -> Figure:
    """B − A for each row, with a panel for each measure, and bars of `far` standard errors."""
    rows = list(numbers["row"].unique())
    measures = list(numbers["measure"].unique())
    figure = new_figure(1.5 + 0.22 * len(rows))
    grid = figure.subplots(1, len(measures), sharey=True, squeeze=False)[0]
    for axes, measure in zip(grid, measures, strict=True):
        cells = numbers[numbers["measure"] == measure]
        beyond = cells["standard_errors"].abs() > far
        for part, colour, fill in ((cells[beyond], VERMILION, None), (cells[~beyond], BLUE, "w")):
            places, reach = [rows.index(row) for row in part["row"]], far * part["se"]
            if places:
                axes.errorbar(part["change"], places, xerr=reach, fmt="o", color=colour, mfc=fill)
        axes.axvline(0, color=GREY, linewidth=0.8)
        axes.set_xlabel(f"change in {_literal(measure)}{unit}")
    grid[0].set_yticks(range(len(rows)), map(_literal, rows))
    grid[0].set_ylim(len(rows) - 0.5, -0.5)
    bars = f"\nBars reach {far:g} standard errors; a filled point is further than that from 0."
    title = f"From “{_literal(names[0])}” to “{_literal(names[1])}”"
    figure.suptitle(title + bars * bool(numbers["se"].notna().any()), size=9.5)
    return figure
