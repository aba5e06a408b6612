"""One style for every figure."""

import io
from collections.abc import Iterator
from contextlib import contextmanager

import matplotlib.style
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import LogLocator, NullFormatter

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
PALETTE = "#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9"
BLUE, VERMILION, GREEN, ORANGE = PALETTE[:4]
GREY = "#555555"
PAGE_WIDTH = 7.0
"""Inches."""

_UNDATED: dict[str, dict[str, None]] = {
    "png": {"Software": None},
    "pdf": {"CreationDate": None, "Creator": None, "Producer": None},
    "svg": {"Date": None, "Creator": None},
}
FORMATS = tuple(_UNDATED)


@contextmanager
def figure_style() -> Iterator[None]:
    """Make and render figures inside this. It also sets aside the user's own matplotlibrc."""
    settings = {
        "axes.grid": True,
        "axes.axisbelow": True,
        "axes.prop_cycle": cycler(color=PALETTE),
        "axes.spines.right": False,
        "axes.spines.top": False,
        "axes.titlesize": 9.5,
        "font.size": 9,
        "grid.color": "#E6E6E6",
        "grid.linewidth": 0.6,
        "legend.fontsize": 8,
        "legend.frameon": False,
        "lines.linewidth": 1.4,
        "lines.markersize": 4,
        "pdf.fonttype": 42,
        "savefig.dpi": 170,
        "svg.hashsalt": "contnet",
    }
    with matplotlib.style.context(["default", settings]):
        yield


def new_figure(height: float, width: float = PAGE_WIDTH) -> Figure:
    """An empty figure, in inches, that needs no display."""
    return Figure(figsize=(width, height), layout="constrained")


def render(figure: Figure, extension: str) -> bytes:
    """The figure as one of `FORMATS`, with no date in it."""
    content = io.BytesIO()
    figure.savefig(content, format=extension, metadata=_UNDATED[extension])
    return content.getvalue()


def plain_log_ticks(axis: Axis, *, dense: bool = True) -> None:
    """Label a logarithmic axis with plain numbers: at 1, 2 and 5 if `dense`, or at each decade."""
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if dense else (1,)))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(NullFormatter())
