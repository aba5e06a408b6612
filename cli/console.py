"""What the terminal shows: results on standard output, all else on standard error."""

import json
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from rich import box
from rich import progress as bars
from rich.console import Console
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    from contnet.arrays import Progress

_SECONDS_BETWEEN_LINES = 10.0


def _console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def show(text: str = "") -> None:
    """Print a result."""
    print(text, flush=True)


def show_paragraph(text: str) -> None:
    """Print prose, broken between words to fit a terminal."""
    console = _console()
    console.print(text, soft_wrap=not console.is_terminal)


def show_json(document: Any) -> None:
    show(json.dumps(document, indent=2, allow_nan=False))


def show_table(header: Sequence[str], rows: Sequence[Sequence[str]], title: str = "") -> None:
    """Print a table whose first column names the rows. In a pipe, no cell is wrapped."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for position, name in enumerate(header):
        table.add_column(Text(name), justify="right" if position else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(Text, row))
    console = _console()
    if not console.is_terminal:
        console.width = 10_000
    if title:
        show(title)
    if header:
        console.print(table)


def show_note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def show_warning(text: str) -> None:
    _console(stderr=True).print(Text.assemble(("Warning: ", "yellow"), text), soft_wrap=True)


def show_error(text: str) -> None:
    _console(stderr=True).print(Text.assemble(("Error: ", "bold red"), text), soft_wrap=True)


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
                current[stage] = display.add_task(stage)
            display.update(current[stage], completed=done, total=total, visible=done < total)

        yield advance


class _ProgressLines:
    def __init__(self) -> None:
        self._stage = ""
        self._done_at_start = 0.0
        self._started = self._shown = time.monotonic()

    def __call__(self, stage: str, done: float, total: float) -> None:
        now = time.monotonic()
        if stage != self._stage:
            self._stage, self._started, self._done_at_start = stage, now, done
        if now - self._shown >= _SECONDS_BETWEEN_LINES and self._done_at_start < done < total:
            self._shown = now
            left = (now - self._started) * (total - done) / (done - self._done_at_start)
            show_note(f"{stage}: {done / total:.0%}, about {left:.0f} s left")
