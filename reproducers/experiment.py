"""What an experiment is: a config, frames computed from it, and views of those frames."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic

from contnet.reproducers.cells import Context
from contnet.reproducers.config import AnyConfig, resolve_config
from contnet.reproducers.store import FrameRules, Frames

if TYPE_CHECKING:
    from matplotlib.figure import Figure

STANDARD_ERRORS = 5.0
"""A Monte Carlo estimate agrees with theory if it is within this many standard errors."""


@dataclass(frozen=True)
class TextTable:
    """A table of plain text, for the terminal (80 columns) and the report."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()


class Verdict(StrEnum):
    HOLDS = "holds"
    CORRECTED = "holds with a correction"
    NOT_SUPPORTED = "not supported"

    @classmethod
    def holds_if(cls, condition: bool) -> "Verdict":
        return cls.HOLDS if condition else cls.NOT_SUPPORTED


@dataclass(frozen=True)
class Claim:
    """A row of the ledger. `section` (such as "2.5") orders the rows; `place` names the passage."""

    section: str
    place: str
    statement: str
    evidence: str
    verdict: Verdict


class Experiment(ABC, Generic[AnyConfig]):
    """The module `_<name>` holds one as `EXPERIMENT`, and `configs/<name>.yaml` its defaults.

    Every method after `compute` sees the frames as stored, rounded to six significant digits.
    Import SciPy and matplotlib inside the methods that use them: a cached run needs neither.
    """

    name: str
    title: str
    config_type: type[AnyConfig]
    frame_rules: ClassVar[Mapping[str, FrameRules]]
    """How the rows of each frame are identified and compared."""
    headline: ClassVar[Sequence[str]]
    """The frames that `--json` prints."""
    report_position: ClassVar[int] = 100

    def config(self, file: Path | None = None, flags: Mapping[str, Any] | None = None) -> AnyConfig:
        """The packaged config, under a file and flags if there are any."""
        return resolve_config(self.name, self.config_type, file, flags)

    @abstractmethod
    def compute(self, config: AnyConfig, context: Context) -> Frames:
        """The frames, each stored as `<key>.csv`.

        A frame that is left out, for want of data, keeps what the same config stored before.
        """

    @abstractmethod
    def summary(self, config: AnyConfig, frames: Frames) -> list[TextTable]:
        """What the command prints and the report shows."""

    @abstractmethod
    def figures(self, config: AnyConfig, frames: Frames) -> Mapping[str, "Figure"]:
        """The figures, each stored as `<key>.png` and `<key>.pdf`. The style is already set."""

    @abstractmethod
    def captions(self, config: AnyConfig, frames: Frames) -> Mapping[str, str]:
        """A caption for each figure, under the same key."""

    def documents(self, config: AnyConfig, frames: Frames) -> Mapping[str, str]:
        """Further text files, by file name."""
        return {}

    def report(self, config: AnyConfig, frames: Frames) -> str:
        """The Markdown that stands above the figures in the report."""

        return "\n".join(map(markdown_section, self.summary(config, frames)))

    def warnings(self, config: AnyConfig, frames: Frames) -> list[str]:
        """What the user should know about these results, on standard error."""
        return []

    def failures(self, config: AnyConfig, frames: Frames) -> list[str]:
        """What makes the command, and `check`, exit with 1. The results are still written."""
        return []

    def departures(self, config: AnyConfig, frames: Frames) -> list[str]:
        """What fails `check` alone, such as a cell too far from the paper's."""
        return []

    def claims(self, config: AnyConfig, frames: Frames) -> list[Claim]:
        """The ledger's rows, with verdicts computed from the frames."""
        return []

    def check_config(self, config: AnyConfig) -> AnyConfig:
        """What `check` recomputes. A quicker config must give a subset of the stored rows."""
        return config


_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"|": r"\textbar{}", "<": r"\textless{}", ">": r"\textgreater{}"}
    | {"λ": r"$\lambda$", "σ": r"$\sigma$", "±": r"$\pm$", "−": "$-$", "†": r"$\dagger$"}
    | {"*": "$^*$", "[": "{[}", "]": "{]}"}
)
_LAST_LATIN_LETTER = 0x17F


def escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|$~]", r"\\\g<0>", " ".join(text.split()))


def escape_latex(text: str) -> str:
    """What pdfLaTeX cannot set without further packages becomes a question mark."""
    escaped = " ".join(text.split()).translate(_LATEX)
    return "".join(c if ord(c) <= _LAST_LATIN_LETTER else "?" for c in escaped)


def markdown_table(
    header: Sequence[str], rows: Sequence[Sequence[str]], align: str = "---:"
) -> str:
    """A table of cells that are Markdown already. `align` is for all columns but the first."""
    rule = ["---", *[align] * (len(header) - 1)]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in (header, rule, *rows))


def markdown_section(table: "TextTable") -> str:
    header, *rows = ([escape_markdown(cell) for cell in row] for row in (table.header, *table.rows))
    notes = f"\n{escape_markdown(' '.join(table.notes))}\n" if table.notes else ""
    return f"**{escape_markdown(table.title)}**\n\n{markdown_table(header, rows)}{notes}"
