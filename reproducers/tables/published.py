"""The numbers printed in Tables 1 and 2, which are only ever compared against, and the verdicts."""

from math import nan

import pandas as pd

from contnet.reproducers.experiment import Claim, Verdict
from contnet.reproducers.store import Frames
from contnet.reproducers.tables import grid
from contnet.reproducers.tables.grid import GridConfig, cell_label, lambda_text, ranked

# σ (None for the sign kernel): (validation error, its ±) for each λ, then the test error.
_Printed = dict[float | None, tuple[tuple[float, float], tuple[float, float], float]]

_TABLE_1: _Printed = {
    None: ((2.27, 0.13), (1.80, 0.08), 4.07),
    1: ((58.27, 0.50), (58.54, 0.27), 58.29),
    2: ((7.71, 0.10), (7.78, 0.21), 12.31),
    4: ((1.72, 0.11), (2.10, 0.09), 4.07),
    6: ((1.67, 0.10), (3.33, 0.35), 3.58),
    7: ((1.72, 0.10), (4.39, 0.49), 3.77),
}
_TABLE_2: _Printed = {
    None: ((5.36, 0.10), (5.22, 0.09), 5.5),
    2: ((5.47, 0.14), (5.92, 0.14), 5.8),
    4: ((4.97, 0.10), (12.50, 0.35), 5.3),
    6: ((6.27, 0.17), (17.61, 0.40), 6.63),
    8: ((8.45, 0.19), (18.69, 0.34), 9.25),
}
_TABLES = {"usps": (_TABLE_1, (1e-3, 1e-12)), "letters": (_TABLE_2, (1e-3, 1e-9))}


def published_cells(name: str) -> pd.DataFrame:
    """A row for each cell. A test error stands only beside the λ that the paper chose for it."""
    printed, lambdas = _TABLES[name]
    rows = [
        ("gaussian" if sigma else "sign", sigma, lam, *cell, test if cell == min(cells) else nan)
        for sigma, (*cells, test) in printed.items()
        for lam, cell in zip(lambdas, cells, strict=True)
    ]
    return pd.DataFrame(rows, columns=grid.CELL + grid.PAPER_COLUMNS).astype({"sigma": float})


PAPER_TOLERANCE = 0.75
"""Points of error within which two results count as alike."""


def departures(config: GridConfig, frames: Frames) -> list[str]:
    return [
        f"{gap['cell']} is {gap['ours']:.2f}, and the paper's is {gap['paper']:.2f}"
        for gap in paper_gaps(frames["table"]).to_dict("records")
        if not gap["size"] <= PAPER_TOLERANCE
    ]


def claims(section: str, place: str, config: GridConfig, frames: Frames) -> list[Claim]:
    table = frames["table"]
    sign, gaussian = (table[table["kernel"] == name] for name in ("sign", "gaussian"))
    findings = [
        _agreement(table),
        _comparable(sign, gaussian),
        _insensitive(sign, gaussian),
        _no_weight_decay(sign, frames["runs"]),
    ]
    return [
        Claim(section, place, statement, evidence, Verdict.holds_if(holds))
        for statement, evidence, holds in findings
    ]


def paper_gaps(table: pd.DataFrame) -> pd.DataFrame:
    """A row for each published number, with ours for the same cell and λ."""
    rows = []
    for cell in table.to_dict("records"):
        label = cell_label(cell["kernel"], cell["sigma"], cell["lambda"])
        for column, name in (("val_error", "validation"), ("test_error", "test")):
            rows.append((f"{label}, {name}", cell[column], cell[f"paper_{column}"]))
    gaps = pd.DataFrame(rows, columns=["cell", "ours", "paper"]).dropna(subset="paper")
    return gaps.assign(size=(gaps["ours"] - gaps["paper"]).abs())


def _agreement(table: pd.DataFrame) -> tuple[str, str, bool]:
    gaps = paper_gaps(table).sort_values("size")
    close, worst = int((gaps["size"] <= PAPER_TOLERANCE).sum()), gaps.iloc[-1]
    return (
        "The published error rates.",
        f"Under the inferred protocol, {close} of {len(gaps)} lie within {PAPER_TOLERANCE} points. "
        f"Largest gap: {worst['ours']:.2f} against {worst['paper']:.2f} ({worst['cell']}).",
        close == len(gaps),
    )


def _comparable(sign: pd.DataFrame, gaussian: pd.DataFrame) -> tuple[str, str, bool]:
    ours, rival = ranked(sign).iloc[0], ranked(gaussian).iloc[0]
    gap = ours["test_error"] - rival["test_error"]
    return (
        "The sign kernel is comparable to the best Gaussian kernel.",
        f"Test error {ours['test_error']:.2f}% against {rival['test_error']:.2f}% for the Gaussian "
        f"that validates best (σ={rival['sigma']:g}): {gap:+.2f} points, where up to "
        f"{PAPER_TOLERANCE} counts as comparable.",
        gap <= PAPER_TOLERANCE,
    )


def _insensitive(sign: pd.DataFrame, gaussian: pd.DataFrame) -> tuple[str, str, bool]:
    ours, rival = (
        cells["val_error"].max() - cells["val_error"].min() for cells in (sign, gaussian)
    )
    return (
        "The sign kernel hardly depends on λ; the Gaussian depends much on λ and σ.",
        f"Over the grid, validation error spans {ours:.2f} points for the sign kernel and "
        f"{rival:.1f} for the Gaussian.",
        ours <= PAPER_TOLERANCE < rival,
    )


def _no_weight_decay(sign: pd.DataFrame, runs: pd.DataFrame) -> tuple[str, str, bool]:
    errors = runs[runs["kernel"] == "sign"].pivot(index="run", columns="lambda", values="val_error")
    least, most = sign["lambda"].min(), sign["lambda"].max()
    change = errors[least] - errors[most]
    mean, error = change.mean(), change.std() / len(change) ** 0.5
    return (
        "The sign kernel needs no weight decay.",
        f"From λ={lambda_text(most)} to {lambda_text(least)}, validation error changes by "
        f"{mean:+.3f} ± {error:.3f} points (paired runs, standard error).",
        mean <= 2 * error,
    )
