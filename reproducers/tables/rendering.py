"""The table as the paper lays it out: a row for each kernel, a column for each λ, then the test."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd

from contnet.kernels import KERNELS
from contnet.reproducers.experiment import TextTable, escape_latex, escape_markdown, markdown_table
from contnet.reproducers.store import Frames
from contnet.reproducers.tables import grid
from contnet.reproducers.tables.grid import CELL, cell_label, lambda_text, row_label

PERCENT = "error (%)"


@dataclass(frozen=True)
class Entry:
    """One number, formatted, with the paper's and the difference from it where there is one."""

    value: str
    deviation: str
    bold: bool
    star: bool
    trusted: bool
    paper: str
    difference: str

    @property
    def marks(self) -> str:
        return "*" * self.star + "†" * (not self.trusted)

    @property
    def spread(self) -> str:
        return f" ± {self.deviation}" if self.deviation else ""


@dataclass(frozen=True)
class PaperLayout:
    """`rows` holds, under each label, an entry for each of `lambdas` and then the test error."""

    title: str
    lambdas: list[float]
    rows: dict[str, list[Entry]]
    notes: list[str]

    @property
    def header(self) -> list[str]:
        return ["Kernel", *(f"λ={lambda_text(lam)}" for lam in self.lambdas), "Test"]

    @property
    def has_paper(self) -> bool:
        return any(entry.paper for entries in self.rows.values() for entry in entries)


def lay_out(table: pd.DataFrame, title: str, metric: str, notes: list[str]) -> PaperLayout:
    """Bold is each kernel's best trusted value and the star the best of all, as in the paper."""
    digits = 2 if metric == PERCENT else _decimals(table["val_error"].min())
    trusted = table[table["trusted"]]
    by_validation = grid.ranked(trusted)
    by_test = trusted[trusted["selected"]].sort_values("test_error", kind="stable")

    def entry(index: int, column: str, order: pd.DataFrame) -> Entry:
        cell = table.loc[index].to_dict()
        value, paper = cell[column], cell[f"paper_{column}"]
        validation, published = column == "val_error", not pd.isna(paper)
        paper_spread = f" ± {cell['paper_val_dev']:.2f}" if validation else ""
        return Entry(
            value=f"{value:.{digits}f}",
            deviation=f"{cell['val_se']:.{digits}f}" if validation and cell["val_se"] >= 0 else "",
            bold=index in order.drop_duplicates("kernel").index,
            star=index in order.index[:1],
            trusted=cell["trusted"],
            paper=f"{paper:.2f}{paper_spread}" if published else "",
            difference=f"{round(value, 2) - paper:+.2f}".replace("-", "−") if published else "",
        )

    rows = {}
    for _, cells in table.groupby(["kernel", "sigma"], sort=False, dropna=False):
        entries = [entry(index, "val_error", by_validation) for index in cells.index]
        entries.append(entry(cells.index[cells["selected"]][0], "test_error", by_test))
        rows[row_label(cells["kernel"].iloc[0], cells["sigma"].iloc[0])] = entries
    spread = " ± its standard error over the runs" if table["val_se"].notna().any() else ""
    legend = [
        f"Validation {metric}{spread}; test {metric} at the row's best λ.",
        "The star marks the best of all.",
    ]
    if len(trusted) < len(table):
        legend.append("† The solve failed its accuracy check: do not trust the number.")
    return PaperLayout(title, list(table["lambda"].unique()), rows, legend + notes)


def _decimals(smallest: float) -> int:
    """Enough for four significant digits."""
    return min(12, max(0, 3 - math.floor(math.log10(smallest)))) if smallest > 0 else 3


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


def untrusted_warnings(config: grid.GridConfig, frames: Frames) -> list[str]:
    """One warning that names every untrustworthy cell, and a λ that avoids the trouble."""
    failed = frames["runs"][~frames["runs"]["trusted"]]
    if failed.empty:
        return []
    cells = [cell_label(*cell) for cell in failed[CELL].drop_duplicates().itertuples(index=False)]
    own = "" if set(failed["kernel"]) <= set(KERNELS) else " Is your kernel positive definite?"
    larger = max(1e-6, 1000 * failed["lambda"].max())
    return [
        f"Do not trust the cells marked †: {'; '.join(cells)}. Their systems are singular to "
        f"working precision (residuals up to {failed['residual'].max():.0e}). "
        f"Try --lambda {lambda_text(larger)}.{own}"
    ]
