"""The figures of `prior-samples`."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import LightSource, Normalize
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.tri import Triangulation
from mpl_toolkits.mplot3d.art3d import Poly3DCollection

from contnet.models.reports.style import BLUE, GREY, PAGE_WIDTH, VERMILION, new_figure
from contnet.reproducers.priors.compute import ANCHOR, DOMAINS, NETWORKS, SATURATED
from contnet.reproducers.priors.posteriors import DRAWS
from contnet.reproducers.store import Frames

_PAIR = ((BLUE, "o"), (VERMILION, "s"))
_ENDS = [-1, 0, 1]


def draw_figures(frames: Frames) -> dict[str, Figure]:
    return {
        "figure1": _figure1(frames["figure1"], frames["saturation"]),
        "saturation": _saturation(frames["saturation"]),
        "variance_scaling": _variance_scaling(frames["variance_scaling"]),
        "figure3": _figure3(frames),
        "sign_networks": _sign_networks(frames),
        "neal_limit": _neal_limit(frames),
        "posterior": _posterior(frames["posterior"], frames["posterior_points"]),
        "finite_machine": _finite_machine(frames),
    }


def _figure1(draws: pd.DataFrame, saturation: pd.DataFrame) -> Figure:
    widths, scales = draws["units"].unique(), draws["sigma_u"].unique()
    figure = new_figure(0.9 + 1.15 * len(widths), PAGE_WIDTH * max(1, len(scales) / 3))
    reach = 1.08 * draws[list(NETWORKS)].abs().max(axis=1).groupby(draws["units"]).max()
    for half, network in zip(figure.subfigures(1, 2, squeeze=False).flat, NETWORKS, strict=True):
        half.suptitle(f"{network.capitalize()} network", fontsize=10)
        grid = half.subplots(len(widths), len(scales), sharex=True, sharey="row", squeeze=False)
        for row, units in zip(grid, widths, strict=True):
            row[0].set(ylabel=f"$f(x)$, $h$ = {units:,}", ylim=(-reach[units], reach[units]))
            for axes, scale in zip(row, scales, strict=True):
                panel = draws[(draws["units"] == units) & (draws["sigma_u"] == scale)]
                for _, draw in panel.groupby("draw"):
                    axes.plot(draw["x"], draw[network], linewidth=0.9)
                axes.tick_params(labelsize=8)
        for top, bottom, scale in zip(grid[0], grid[-1], scales, strict=True):
            share = saturation[network][saturation["sigma_u"] == scale].iloc[0]
            top.set_title(f"$\\sigma_u$ = {scale:g}\n{share:.0%} saturated", fontsize=8)
            bottom.set(xlabel="$x$", xticks=_ENDS)
    return figure


def _saturation(table: pd.DataFrame) -> Figure:
    figure = new_figure(2.7, 4.5)
    axes = figure.subplots()
    for network, (colour, marker) in zip(NETWORKS, _PAIR, strict=True):
        axes.plot(
            table["sigma_u"], 100 * table[network], color=colour, marker=marker, label=network
        )
    axes.set(xscale="log", ylim=(-3, 103), xlabel=r"Scale of the input weights, $\sigma_u$")
    axes.set_ylabel(f"Units beyond ±{SATURATED} (%)")
    axes.legend()
    return figure


def _variance_scaling(table: pd.DataFrame) -> Figure:
    figure = new_figure(2.7, 4.5)
    axes = figure.subplots()
    for (reading, rows), style in zip(table.groupby("reading"), _PAIR, strict=True):
        label = r"$\sigma_v/\sqrt{h}$ as the " + str(reading).replace("_", " ")
        _points_on_theory(axes, rows, "units", style, label)
    axes.set(xlabel="Hidden units, $h$", ylabel="Variance of the output")
    _label_widths(axes, table["units"])
    axes.set_ylim(bottom=0)
    axes.legend()
    return figure


def _points_on_theory(
    axes: Axes, rows: pd.DataFrame, x: str, style: tuple[str, str], label: str
) -> None:
    axes.plot(rows[x], rows["theory"], color=style[0], linewidth=1)
    axes.plot(rows[x], rows["variance"], style[1], color=style[0], label=label)


def _label_widths(axes: Axes, widths: "pd.Series[int]", step: int = 1) -> None:
    ticks = sorted(set(widths))[::step]
    axes.set_xscale("log")
    axes.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
    axes.tick_params(axis="x", which="minor", bottom=False, labelbottom=False)


def _disc(axes: Axes, table: pd.DataFrame, column: str, reach: float) -> AxesImage:
    pixels = table.pivot_table(column, index="y", columns="x")
    axes.set(xlabel="$x_1$", xticks=_ENDS, yticks=_ENDS)
    axes.grid(False)
    return axes.imshow(
        pixels, "RdBu_r", vmin=-reach, vmax=reach, origin="lower", extent=(-1, 1, -1, 1)
    )


def _figure3(frames: Frames) -> Figure:
    figure = new_figure(5.8)
    top, bottom = figure.subfigures(2, 1, squeeze=False, height_ratios=[4, 5]).flat
    on_line, increments = top.subplots(1, 2, width_ratios=[3, 2])
    line, disc, draws = frames["figure3_line"], frames["figure3_disc"], ["draw_0", "draw_1"]
    on_line.plot(line["x"], line[draws], linewidth=0.8)
    on_line.set(title="Two draws on a line", xlabel="$x$", ylabel="$f(x)$", xticks=_ENDS)
    table = frames["figure3_increments"]
    for domain, style in zip(DOMAINS, _PAIR, strict=True):
        _points_on_theory(increments, table[table["domain"] == domain], "distance", style, domain)
    increments.set(title=r"Increments, against $2\theta\,\|x - y\|$", xscale="log", yscale="log")
    increments.set(xlabel=r"Distance $\|x - y\|$", ylabel="Variance of $f(x) - f(y)$")
    increments.legend()
    heights = disc[draws].to_numpy()
    low, high = heights.min(), heights.max()
    for place, (draw, title) in enumerate(zip(draws, ("First", "Second"), strict=True), start=1):
        axes = bottom.add_subplot(1, 2, place, projection="3d")
        _surface(axes, disc, draw, (low, high))
        axes.set_title(f"{title} draw of $f(x)$ on a disc", y=1, pad=0)
    return figure


def _surface(axes: Any, disc: pd.DataFrame, column: str, limits: tuple[float, float]) -> None:
    """A lit surface over the disc, with its rim on the floor. Matplotlib's 3D axes are untyped."""
    x, y, z = disc[["x", "y", column]].to_numpy().T
    mesh = Triangulation(x, y)
    colours = colormaps["viridis"](Normalize(*limits)(z[mesh.triangles].mean(axis=1)))
    light = LightSource(azdeg=200, altdeg=55)
    facets = np.column_stack([x, y, z])[mesh.triangles]
    axes.add_collection3d(
        Poly3DCollection(
            facets,
            facecolors=colours,
            edgecolors=colours,
            linewidths=0.1,
            shade=True,
            lightsource=light,
        )
    )
    rim = np.linspace(0, 2 * np.pi, 100)
    axes.plot(np.cos(rim), np.sin(rim), limits[0], color=GREY, linewidth=0.6, zorder=0)
    axes.set(xlabel="$x_1$", ylabel="$x_2$", xticks=_ENDS, yticks=_ENDS)
    axes.set(xlim=(-1, 1), ylim=(-1, 1), zlim=limits)
    axes.locator_params(axis="z", nbins=4)
    axes.set_box_aspect((1, 1, 0.45))
    axes.tick_params(pad=0)
    axes.view_init(elev=38, azim=-55)


def _sign_networks(frames: Frames) -> Figure:
    line, disc = frames["sign_networks_line"], frames["sign_networks_disc"]
    columns = list(line.columns[1:])
    figure = new_figure(3.5, PAGE_WIDTH * max(1, len(columns) / 3))
    left, right = figure.subfigures(1, 2, squeeze=False, width_ratios=[5, 2]).flat
    lines, discs = left.subplots(2, len(columns), sharey="row", squeeze=False)
    reach = np.abs(disc[columns].to_numpy()).max()
    for on_line, on_disc, column in zip(lines, discs, columns, strict=True):
        on_line.plot(line["x"], line[column], linewidth=0.8)
        units = int(column.removeprefix("units_"))
        on_line.set(title=f"$h$ = {units:,}", xlabel="$x$", xticks=_ENDS)
        image = _disc(on_disc, disc, column, reach)
    lines[0].set_ylabel("$f(x)$")
    discs[0].set_ylabel("$x_2$")
    left.colorbar(image, ax=discs, label="$f(x)$", shrink=0.8)

    axes, table = right.subplots(), frames["sign_networks_convergence"]
    for domain, (colour, marker) in zip(DOMAINS, _PAIR, strict=True):
        rows = table[table["domain"] == domain]
        axes.plot(rows["units"], rows["ks_distance"], color=colour, marker=marker, label=domain)
    axes.axhline(table["sampling_noise"].max(), color=GREY, linestyle=":", label="noise")
    axes.set(yscale="log", xlabel="Hidden units, $h$", ylabel="Distance from the Gaussian law")
    _label_widths(axes, table["units"], step=2)
    axes.legend(loc="lower left", bbox_to_anchor=(0, 0.08), handlelength=1.2)
    return figure


def _neal_limit(frames: Frames) -> Figure:
    kernels, covariances = frames["neal_limit_kernels"], frames["neal_limit_covariance"]
    kurtoses, units = frames["neal_limit_kurtosis"], kernels.columns[1:]
    figure = new_figure(4.4)
    # Relu units are unbounded, so their covariance is on a scale of its own.
    tops, bottoms = figure.subplots(
        2, len(units), sharey="none" if "relu" in units else "row", squeeze=False
    )
    ends = sorted({covariances["units"].min(), covariances["units"].max()})
    for top, bottom, unit in zip(tops, bottoms, units, strict=True):
        top.plot(kernels["x"], kernels[unit], color=GREY, linewidth=1, label="theory")
        for width, colour, marker in zip(ends, (BLUE, VERMILION), "o+", strict=False):
            rows = covariances[(covariances["unit"] == unit) & (covariances["units"] == width)]
            style = {"color": colour, "markerfacecolor": "none", "markersize": 6}
            top.plot(rows["x"], rows["covariance"], marker, label=f"$h$ = {width:,}", **style)
        top.set(title=f"{unit} units", xlabel="$x$", xticks=_ENDS)
        rows = kurtoses[kurtoses["unit"] == unit].sort_values("units")
        widths = np.geomspace(ends[0], ends[-1], 50)
        constant = (rows["theory"] * rows["units"]).iloc[0]
        bottom.plot(widths, constant / widths, color=GREY, linewidth=1)
        errors = 2 * rows["standard_error"]
        bottom.errorbar(rows["units"], rows["excess_kurtosis"], errors, fmt="ko", markersize=3)
        bottom.set_xlabel("Hidden units, $h$")
        _label_widths(bottom, rows["units"], step=2)
    tops[0].set_ylabel(f"Cov$(f({ANCHOR}), f(x))$")
    bottoms[0].set_ylabel("Excess kurtosis")
    figure.legend(*tops[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure


def _observations(axes: Axes, points: pd.DataFrame) -> None:
    axes.plot(points["x"], points["y"], "ko", markerfacecolor="white", markersize=5, zorder=3)
    axes.set(xlabel="$x$", xticks=_ENDS)


def _posterior(curves: pd.DataFrame, points: pd.DataFrame) -> Figure:
    figure, by_unit = new_figure(2.9), curves.groupby("unit", sort=False)
    panels = figure.subplots(1, len(by_unit), sharey=True)
    for axes, (unit, rows) in zip(panels, by_unit, strict=True):
        reach = 2 * np.sqrt(rows["variance"])
        axes.fill_between(rows["x"], rows["mean"] - reach, rows["mean"] + reach, color="0.88")
        axes.plot(rows["x"], rows[DRAWS], linewidth=0.9)
        axes.plot(rows["x"], rows["mean"], color="black", linewidth=1.2)
        _observations(axes, points)
        axes.set_title(f"{str(unit).capitalize()} units")
    panels[0].set_ylabel("$f(x)$")
    return figure


def _finite_machine(frames: Frames) -> Figure:
    curves, errors = frames["finite_machine"], frames["finite_machine_error"]
    figure = new_figure(2.9)
    left, right = figure.subplots(1, 2, width_ratios=[3, 2])
    left.plot(curves["x"], curves["machine"], "k", linewidth=1.2, label="the machine")
    for column in curves.columns[2:]:
        label = f"$h$ = {int(column.removeprefix('units_')):,}"
        left.plot(curves["x"], curves[column], linewidth=0.9, drawstyle="steps-mid", label=label)
    _observations(left, frames["posterior_points"])
    left.set_ylabel("$f(x)$")
    left.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)
    theory = np.sqrt(errors["theory"])
    right.plot(errors["units"], theory, color=GREY, linewidth=1, label=r"$\propto h^{-1/2}$")
    right.plot(errors["units"], np.sqrt(errors["squared_error"]), "ko")
    right.set(yscale="log", xlabel="Hidden units, $h$", ylabel="Distance from the machine")
    _label_widths(right, errors["units"])
    right.legend()
    return figure
