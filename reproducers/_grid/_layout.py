"""The table as the paper lays it out: a row for each kernel, a column for each λ, then the test."""

import math
from dataclasses import dataclass

import pandas as pd

from contnet.reproducers._grid._table import lambda_text, ranked, row_label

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
    by_validation = ranked(trusted)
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
