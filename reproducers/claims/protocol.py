"""Which unstated choices behind Tables 1 and 2 matter? Each is switched off in turn."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any

import pandas as pd

from contnet.data.published import DataUnavailableError
from contnet.errors import counted
from contnet.reproducers.cells import Context
from contnet.reproducers.claims.config import CHOICES, ClaimsConfig, Part
from contnet.reproducers.experiment import Claim, TextTable, Verdict
from contnet.reproducers.intervals import interval_text, mean_interval
from contnet.reproducers.store import FrameRules, Frames, Tolerance
from contnet.reproducers.tables import LETTERS, USPS, LettersConfig, UspsConfig
from contnet.reproducers.tables.fitting import run_grid
from contnet.reproducers.tables.learners import row_label
from contnet.reproducers.tables.published import MARGIN, published_cells
from contnet.reproducers.tables.summary import CELL, lambda_text
from contnet.reproducers.workers import Data

SWITCH_NAMES = {"bias": "bias", "blur": "blur", "standardize": "standardising"}
_ERRORS = ["val_error", "val_error_without", "change", "change_low", "change_high"]
_RULES = {
    f"protocol_{name}": FrameRules(
        [*CELL, "switch"], dict.fromkeys(_ERRORS, Tolerance(absolute=0.1))
    )
    for name in CHOICES
}
UNTRUSTED_NOTE = "† A system is singular to working precision: do not trust this row."


def each_data_set(names: Iterable[str], context: Context, lost: str) -> Iterator[tuple[str, Data]]:
    """The data sets that can be had. If USPS cannot, the user is told the sentence `lost`.

    A part makes a frame for each, so that a run without USPS leaves the stored one alone.
    """
    for name in names:
        try:
            data = context.usps() if name == "usps" else context.letters()
        except DataUnavailableError as error:
            context.omit(f"{lost} {error}")
        else:
            yield name, data


def table_runs(
    stage: str, grid: UspsConfig | LettersConfig, data: Data, context: Context
) -> pd.DataFrame:
    blurred = getattr(grid, "blur", False)
    return pd.DataFrame(run_grid(stage, grid, grid.splits(), data, context, blurred=blurred))


def table_config(name: str, flags: Mapping[str, Any], seed: int) -> UspsConfig | LettersConfig:
    """The table's own protocol, for the cells that `flags` name."""
    if name == "usps":
        return USPS.config(flags=flags)
    # Only validation errors are compared, so scoring the test rows would be wasted.
    return LETTERS.config(flags={**flags, "seed": seed, "test_size": 1})


def _compute(config: ClaimsConfig, context: Context) -> Frames:
    lost = "The protocol's choices were not tested on USPS in this run."
    found = each_data_set(config.protocol.data_sets, context, lost)
    return {f"protocol_{name}": _ablate(name, data, config, context) for name, data in found}


def _ablate(name: str, data: Data, config: ClaimsConfig, context: Context) -> pd.DataFrame:
    settings = config.protocol
    protocol = table_config(name, dict(getattr(settings, name)), config.seed)

    def runs(stage: str, **changes: bool) -> pd.DataFrame:
        grid = protocol.model_copy(update=changes)
        return table_runs(stage, grid, data, context).astype({"sigma": float})

    usual = runs(name.upper())
    pairs = pd.concat(
        usual.merge(
            runs(f"{name.upper()}, no {SWITCH_NAMES[switch]}", **{switch: False}),
            on=[*CELL, "run"],
            suffixes=("", "_without"),
        ).assign(switch=switch)
        for switch in settings.switches
        if switch in CHOICES[name]
    )
    keys = [*CELL, "switch"]
    rows = [
        {"data": name, **dict(zip(keys, names, strict=True))}
        | group[["val_error", "val_error_without"]].mean().to_dict()
        | mean_interval(group["val_error_without"] - group["val_error"]).columns("change")
        | {"trusted": (group["trusted"] & group["trusted_without"]).all()}
        for names, group in pairs.groupby(keys, dropna=False)
    ]
    paper = published_cells(name)[[*CELL, "paper_val_error"]]
    table = pd.DataFrame(rows).merge(paper, on=CELL, how="left")
    return table.sort_values(["sigma", "lambda", "switch"], na_position="first")


def results(frames: Frames) -> pd.DataFrame:
    """The rows of whichever data sets there are."""
    return pd.concat([frames[name] for name in _RULES if name in frames], ignore_index=True)


def cell_label(row: Mapping[Hashable, Any]) -> str:
    kernel = row_label(row["kernel"], row["sigma"]).replace("Sign", "sign").replace("Gaussian ", "")
    return f"{row['data'].upper()} {kernel} λ={lambda_text(row['lambda'])}"


def _table(config: ClaimsConfig, frames: Frames) -> TextTable:
    found = results(frames)
    rows = [
        [
            cell_label(row) + ("" if row["trusted"] else " †"),
            row["switch"],
            "" if pd.isna(row["paper_val_error"]) else f"{row['paper_val_error']:.2f}",
            f"{row['val_error']:.2f}",
            f"{row['val_error_without']:.2f}",
            interval_text(row, "change", "+z.1f"),
        ]
        for row in found.to_dict("records")
    ]
    notes = [
        "σ marks a Gaussian kernel. Changes are paired by run, with 95% intervals, over the folds "
        f"of USPS and {config.protocol.letters.runs} splits of LETTERS."
    ]
    if not found["trusted"].all():
        notes.append(UNTRUSTED_NOTE)
    header = ["Cell", "Choice", "Paper", "With", "Without", "Change"]
    return TextTable("Which choices matter? Validation error, in %", header, rows, notes)


def _caption(config: ClaimsConfig) -> str:
    return (
        "Validation error in some cells of Tables 1 and 2, under the inferred protocol and with "
        "each of its choices switched off, beside the paper's value. σ marks a Gaussian kernel."
    )


def _mattering(found: pd.DataFrame) -> pd.DataFrame:
    """The changes that are clear, and too large to hide in the paper's own ± for the cell."""
    printed = pd.concat(published_cells(name).assign(data=name) for name in CHOICES)
    keys = ["data", *CELL]
    found = found.astype({"sigma": float}).merge(printed[[*keys, "paper_val_dev"]], "left", keys)
    clear = (found["change_low"] > 0) | (found["change_high"] < 0)
    return found[clear & (found["size"] > MARGIN * found["paper_val_dev"].fillna(0))]


def _largest_changes(rows: pd.DataFrame) -> list[str]:
    return [
        f"Without the {SWITCH_NAMES[row['switch']]}, {cell_label(row)} goes from "
        f"{row['val_error']:.1f}% to {row['val_error_without']:.1f}%."
        for row in rows.drop_duplicates("switch").to_dict("records")
    ]


def _claims(config: ClaimsConfig, frames: Frames) -> list[Claim]:
    found = results(frames).query("trusted")
    if found.empty:
        return []
    found = found.assign(size=found["change"].abs()).sort_values("size", ascending=False)
    matters, sign = _mattering(found), found[found["kernel"] == "sign"]
    steady = [f"No choice moves the sign kernel by over {sign['size'].max():.2f} points."]
    steady *= not sign.empty
    sentences = ["No choice clearly moves a cell by more than the paper's ± allows."]
    if not matters.empty:
        sentences = ["They also need choices that it leaves unstated.", *_largest_changes(matters)]
    headline = []
    if handicaps := _largest_changes(matters.query("kernel == 'gaussian' and change < 0")):
        headline = [
            "The Gaussian kernel's worst cells, on which the paper's contrast rests, "
            "come largely from choices that the paper does not state.",
            *handicaps,
            *steady,
        ]
        if "letters" in config.protocol.data_sets:
            runs = counted(config.protocol.letters.runs, "split")
            headline.append(f"These are validation errors, on LETTERS over {runs}.")
    return [
        Claim(
            "3.3.3",
            "Tables 1 and 2",
            "The tables follow from the method as the paper states it.",
            " ".join(sentences + steady),
            Verdict.HOLDS if matters.empty else Verdict.ASSUMPTION,
            headline=" ".join(headline),
            leads=True,
        )
    ]


PROTOCOL = Part(_RULES, _compute, _table, _caption, _claims)
