"""A table that the paper printed: when to set its values beside ours, and what they bear out."""

from typing import ClassVar

import pandas as pd

from contnet.reproducers._engine._config import differences
from contnet.reproducers._engine._experiment import Claim, Verdict
from contnet.reproducers._engine._frames import Frames
from contnet.reproducers._engine._tasks import Rows
from contnet.reproducers._grid._experiment import AnyGridConfig, GridExperiment
from contnet.reproducers._grid._table import cell_label, lambda_text, ranked, tabulate
from contnet.reproducers._published import published_cells

PAPER_TOLERANCE = 0.75
"""Points of error within which two results count as alike."""

# The paper gives no seed, and either θ is the paper's: one as derived, the other as printed.
_NOT_PROTOCOL = {"kernels", "sigmas", "lambdas", "seed", "theta"}


class PaperTable(GridExperiment[AnyGridConfig]):
    section: ClassVar[str]
    place: ClassVar[str]

    def frames(self, config: AnyGridConfig, rows: Rows) -> Frames:
        comparable = not self._protocol_changes(config)
        return tabulate(config, rows, published_cells(self.name) if comparable else None)

    def notes(self, config: AnyGridConfig, frames: Frames) -> list[str]:
        if changed := self._protocol_changes(config):
            return [
                f"The paper's values are left out: its protocol differs in {', '.join(changed)}."
            ]
        table = frames["table"]
        chosen = table[table["selected"]]
        if (chosen["paper_val_error"].notna() & chosen["paper_test_error"].isna()).any():
            return ["The paper's test error is left out where it belongs to another λ."]
        return []

    def departures(self, config: AnyGridConfig, frames: Frames) -> list[str]:
        table = frames["table"]
        return [
            f"{gap['cell']} is {gap['ours']:.2f}, and the paper's is {gap['paper']:.2f}"
            for gap in paper_gaps(table).to_dict("records")
            if not gap["size"] <= PAPER_TOLERANCE
        ]

    def claims(self, config: AnyGridConfig, frames: Frames) -> list[Claim]:
        table = frames["table"]
        sign, gaussian = (table[table["kernel"] == name] for name in ("sign", "gaussian"))
        findings = [
            _agreement(table),
            _comparable(sign, gaussian),
            _insensitive(sign, gaussian),
            _no_weight_decay(sign, frames["runs"]),
        ]
        return [
            Claim(self.section, self.place, statement, evidence, Verdict.holds_if(holds))
            for statement, evidence, holds in findings
        ]

    def _protocol_changes(self, config: AnyGridConfig) -> list[str]:
        return [key for key in differences(config, self.config()) if key not in _NOT_PROTOCOL]


def paper_gaps(table: pd.DataFrame) -> pd.DataFrame:
    """A row for each published number, with ours for the same cell and λ."""
    gaps = pd.DataFrame(
        [
            (
                f"{cell_label(cell['kernel'], cell['sigma'], cell['lambda'])}, {name}",
                cell[column],
                cell[f"paper_{column}"],
            )
            for cell in table.to_dict("records")
            for column, name in (("val_error", "validation"), ("test_error", "test"))
        ],
        columns=["cell", "ours", "paper"],
    ).dropna(subset="paper")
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
