"""What the terminal shows: results on standard output, all else on standard error."""

import json
import os
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from contnet.errors import visible

if TYPE_CHECKING:
    from rich.console import Console

    from contnet.arrays import Progress

_SECONDS_BETWEEN_LINES, _SECONDS_TO_FIRST_LINE = 10.0, 3.0


def _console(*, stderr: bool = False) -> "Console":
    from rich.console import Console

    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def _safe(text: str) -> str:
    """The text, with its control characters spelt out if standard output is a terminal."""
    return visible(text) if sys.stdout.isatty() else text


def discard(stream: IO[Any]) -> None:
    """Send all further writing nowhere. Python would flush a broken stream again at its exit."""
    with suppress(OSError), Path(os.devnull).open("w") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


def show(text: str = "") -> None:
    """Print a result."""
    print(_safe(text), flush=True)


def show_paragraph(text: str) -> None:
    """Print prose, broken between words to fit a terminal."""
    console = _console()
    console.print(_safe(text), soft_wrap=not console.is_terminal)


def show_json(document: Any) -> None:
    show(json.dumps(document, indent=2, allow_nan=False))


def show_table(
    header: Sequence[str], rows: Sequence[Sequence[str]], title: str = "", *, words: int = 1
) -> None:
    """Print a table whose first `words` columns hold text. In a pipe, no cell is wrapped."""
    from rich import box
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    names, *cells = ([Text(_safe(cell)) for cell in row] for row in (header, *rows))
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


def show_note(text: str, label: str = "", style: str = "") -> None:
    """Print to standard error. The work goes on even if nobody reads there."""
    from rich.text import Text

    console = _console(stderr=True)
    with console.capture() as styled:
        console.print(Text(label, style), end="", soft_wrap=True)
    try:
        print(styled.get() + visible(text), file=sys.stderr, flush=True)
    except OSError:
        discard(sys.stderr)


def show_warning(text: str) -> None:
    show_note(text, "Warning: ", "yellow")


def format_warning(
    message: Warning | str,
    category: type[Warning],
    filename: str,
    lineno: int,
    line: str | None = None,
) -> str:
    """A warning as one line. It names the place in the code only if it is no `UserWarning`."""
    place = "" if issubclass(category, UserWarning) else f" ({filename}, line {lineno})"
    return visible(f"Warning: {message}{place}\n")


@contextmanager
def progress_display() -> Iterator["Progress"]:
    """A bar with the time left in a terminal; in a pipe, a plain line now and then."""
    if not sys.stderr.isatty():
        yield _ProgressLines()
        return
    from rich import progress as bars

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
    """Progress as plain lines, for a pipe. A long stage gets its first line early."""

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
