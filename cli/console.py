"""What the terminal shows: results on standard output, all else on standard error."""

import json
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING, Any

from rich import box
from rich import progress as bars
from rich.console import Console
from rich.table import Table
from rich.text import Text

from contnet.errors import visible

if TYPE_CHECKING:
    from contnet.arrays import Progress

_SECONDS_BETWEEN_LINES, _SECONDS_TO_FIRST_LINE = 10.0, 3.0


def _console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def safe_for(stream: IO[Any], text: str) -> str:
    """A terminal would obey the control characters in a name. Files and pipes keep them."""
    return visible(text) if stream.isatty() else text


def show(text: str = "") -> None:
    """Print a result."""
    print(safe_for(sys.stdout, text), flush=True)


def show_paragraph(text: str) -> None:
    """Print prose, broken between words to fit a terminal."""
    console = _console()
    console.print(safe_for(sys.stdout, text), soft_wrap=not console.is_terminal)


def show_json(document: Any) -> None:
    show(json.dumps(document, indent=2, allow_nan=False))


def show_table(
    header: Sequence[str], rows: Sequence[Sequence[str]], title: str = "", *, words: int = 1
) -> None:
    """Print a table whose first `words` columns hold text. In a pipe, no cell is wrapped."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    names, *cells = ([Text(safe_for(sys.stdout, cell)) for cell in row] for row in (header, *rows))
    for position, name in enumerate(names):
        table.add_column(name, justify="left" if position < words else "right", overflow="fold")
    for row in cells:
        table.add_row(*row)
    console = _console()
    if not console.is_terminal:
        console.width = 10_000
    if title:
        show(title)
    if header:
        console.print(table)


def show_note(text: str) -> None:
    print(safe_for(sys.stderr, text), file=sys.stderr, flush=True)


def show_warning(text: str) -> None:
    _show_labelled("Warning: ", "yellow", text)


def show_error(text: str) -> None:
    _show_labelled("Error: ", "bold red", text)


def _show_labelled(label: str, style: str, text: str) -> None:
    _console(stderr=True).print(Text(label, style), end="", soft_wrap=True)
    show_note(text)


def format_warning(
    message: Warning | str,
    category: type[Warning],
    filename: str,
    lineno: int,
    line: str | None = None,
) -> str:
    """For `warnings.formatwarning`. A warning that is meant for the user names no line of code."""
    place = "" if issubclass(category, UserWarning) else f" ({filename}, line {lineno})"
    return safe_for(sys.stderr, f"Warning: {message}{place}\n")


@contextmanager
def progress_display() -> Iterator["Progress"]:
    """A bar with the time left in a terminal; in a pipe, a plain line now and then."""
    if not sys.stderr.isatty():
        yield _ProgressLines()
        return
    with bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeRemainingColumn(compact=True),
        bars.TextColumn("left"),
        console=_console(stderr=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
        speed_estimate_period=600,
    ) as display:
        current: dict[str, bars.TaskID] = {}

        def advance(stage: str, done: float, total: float) -> None:
            if stage not in current:
                if current:
                    display.remove_task(current.popitem()[1])
                current[stage] = display.add_task(visible(stage))
            display.update(current[stage], completed=done, total=total, visible=done < total)

        yield advance


class _ProgressLines:
    """A stage with much left gets its first line early, so a log soon says how long to wait."""

    def __init__(self) -> None:
        self._stage = ""
        self._done_at_start = 0.0
        self._started = self._shown = time.monotonic()

    def __call__(self, stage: str, done: float, total: float) -> None:
        now = time.monotonic()
        if stage != self._stage:
            self._stage, self._started, self._done_at_start = stage, now, done
        if not self._done_at_start < done < total or now - self._started < _SECONDS_TO_FIRST_LINE:
            return
        left = (now - self._started) * (total - done) / (done - self._done_at_start)
        is_first = self._shown <= self._started
        if max(now - self._shown, left * is_first) >= _SECONDS_BETWEEN_LINES:
            self._shown = now
            show_note(f"{stage}: {done / total:.0%}, about {left:.0f} s left")
