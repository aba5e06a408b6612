"""The laid-out table for a terminal, Markdown and LaTeX."""

import re
from collections.abc import Callable

from contnet.reproducers._engine._experiment import TextTable
from contnet.reproducers._engine._markup import escape_latex, escape_markdown, markdown_table
from contnet.reproducers._grid._layout import Entry, PaperLayout

_TERMINAL_WIDTH = 80
_BOLD_NOTE = "Bold marks the best value of each kernel."


def terminal_tables(layout: PaperLayout) -> list[TextTable]:
    """The paper's value stands right beside ours. What is wider than a terminal goes on below."""
    labels = ["Kernel", *layout.rows]
    groups: list[list[list[str]]] = [[labels]]
    for position, name in enumerate(layout.header[1:]):
        entries = [row[position] for row in layout.rows.values()]
        columns = [[name, *(f"{e.value}{e.marks or ' '}{e.spread.lstrip()}" for e in entries)]]
        if any(entry.paper for entry in entries):
            columns.append(["paper", *(entry.paper.partition(" ")[0] for entry in entries)])
        if sum(max(map(len, column)) + 2 for column in groups[-1] + columns) > _TERMINAL_WIDTH:
            groups.append([labels])
        groups[-1] += columns
    tables = []
    for columns in groups:
        header, *rows = zip(*columns, strict=True)
        title = layout.title if columns is groups[0] else "continued"
        tables.append(TextTable(title, header, rows, layout.notes if columns is groups[-1] else ()))
    return tables


def markdown(layout: PaperLayout) -> str:
    header, *rows = _cells(layout, escape_markdown, "**{}**".format, "*{}*".format)
    notes = escape_markdown(" ".join([*layout.notes, _BOLD_NOTE]))
    return f"**{escape_markdown(layout.title)}**\n\n{markdown_table(header, rows)}\n{notes}\n"


def latex(layout: PaperLayout) -> str:
    """A floating table for `\\input`. It needs no package."""
    header, *rows = _cells(layout, escape_latex, r"\textbf{{{}}}".format, r"\textit{{{}}}".format)
    title = re.sub(r"^Table \d+: ", "", layout.title)  # LaTeX numbers the table itself.
    lines = [
        r"\begin{table}[htbp]",
        r"\centering\footnotesize\setlength{\tabcolsep}{4pt}",
        r"\makebox[\linewidth]{%",  # A wide table spills into both margins alike.
        rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}",
        r"\hline",
        " & ".join(header) + r" \\",
        r"\hline",
        *(" & ".join(row) + r" \\" for row in rows),
        r"\hline",
        r"\end{tabular}}",
        rf"\caption{{{escape_latex(' '.join([title + '.', *layout.notes, _BOLD_NOTE]))}}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _cells(
    layout: PaperLayout,
    escape: Callable[[str], str],
    bold: Callable[[str], str],
    italic: Callable[[str], str],
) -> list[list[str]]:
    """The header, then each of our rows with the paper's, and the difference, under it."""

    def ours(entry: Entry) -> str:
        value = bold(entry.value) if entry.bold else entry.value
        return value + escape(entry.marks) + (f" {escape(entry.spread)}" if entry.spread else "")

    def published(entry: Entry) -> str:
        return italic(escape(f"{entry.paper} ({entry.difference})")) if entry.paper else ""

    rows = [[escape(name) for name in layout.header]]
    for label, entries in layout.rows.items():
        rows.append([escape(label), *map(ours, entries)])
        if any(entry.paper for entry in entries):
            rows.append([italic(escape("paper (ours − paper)")), *map(published, entries)])
    return rows
