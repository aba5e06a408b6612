"""One style for every figure."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

import matplotlib.style
from matplotlib import font_manager
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.rcsetup import cycler
from matplotlib.text import Text
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from contnet.errors import visible, written_cell

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
PALETTE = "#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9"
BLUE, VERMILION, GREEN, ORANGE = PALETTE[:4]
GREY = "#555555"
PAGE_WIDTH = 7.0
"""Inches."""

_LONGEST_LABEL = 24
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


def literal(text: str) -> str:
    """A user's text as a label: never taken for mathematics, and with no control character."""
    return visible(text).replace("$", r"\$")


def short_label(text: str) -> str:
    """A `literal` label on one line, and cut if it is long."""
    text = " ".join(text.split())
    return literal(text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 1]}…")


def render(figure: Figure, extension: str) -> bytes:
    """The figure as one of `FORMATS`, with no date in it.

    Characters that the usual font lacks, such as Chinese ones, come from any installed font.
    """
    content, lacking = _saved(figure, extension)
    if families := _families_with(lacking):
        for text in figure.findobj(Text):
            text.set_fontfamily([*text.get_fontfamily(), *families])
        content, lacking = _saved(figure, extension)
    if lacking:
        _warn_of_boxes()
    return content


def _saved(figure: Figure, extension: str) -> tuple[bytes, set[int]]:
    """The file, and the code points that were drawn as boxes."""
    content, lacking = io.BytesIO(), set()
    with warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", "Glyph")
        warnings.filterwarnings("ignore", "Matplotlib currently does not support")
        figure.savefig(content, format=extension, metadata=_UNDATED[extension])
    for warning in caught:
        if glyph := re.match(r"Glyph (\d+)", str(warning.message)):
            lacking.add(int(glyph[1]))
        else:
            warnings.warn(warning.message, stacklevel=3)
    return content.getvalue(), lacking


def _families_with(lacking: set[int]) -> list[str]:
    """The system is asked, since Matplotlib's own list misses fonts that were installed later."""
    families = []
    paths = font_manager.findSystemFonts() if lacking else []
    for path in sorted(paths, key=lambda path: ("regular" not in path.lower(), len(path), path)):
        with suppress(OSError, RuntimeError):  # A damaged font, or one of bitmaps.
            font = FT2Font(path)
            found = set(filter(font.get_char_index, lacking))
            if found and "lastresort" not in font.family_name.replace(" ", "").lower():
                font_manager.fontManager.addfont(path)
                families.append(font.family_name)
                lacking = lacking - found
    return families


@cache
def _warn_of_boxes() -> None:
    warnings.warn(
        "Some characters in the figure are drawn as boxes, since no installed font has them. "
        "Install one that does, such as Noto Sans CJK for Chinese, Japanese and Korean.",
        stacklevel=3,
    )


def plain_ticks(axis: Axis, most: int = 6) -> None:
    """Label an axis of users' values with whole figures, such as 1,500,000, and no offset."""

    def label(value: float, _: float) -> str:
        is_zero = abs(value) < 1e-9 * max(map(abs, axis.get_view_interval()))
        return written_cell(0 if is_zero else value, 12).replace("-", "−")

    axis.set_major_locator(MaxNLocator(most, steps=[1, 2, 2.5, 5, 10]))
    axis.set_major_formatter(label)


def plain_log_ticks(axis: Axis, *, dense: bool = True) -> None:
    """Label a logarithmic axis with plain numbers: at 1, 2 and 5 if `dense`, or at each decade."""
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if dense else (1,)))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(NullFormatter())
