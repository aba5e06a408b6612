"""Text that stays text in Markdown and LaTeX."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from contnet.reproducers._engine._experiment import TextTable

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
