"""The closing conjecture (§4): how much weight does each machine give to near and far examples?"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from contnet.arrays import Floats, squared_distances
from contnet.errors import RunError
from contnet.kernels import Kernel, KernelName, make_kernel, typical_distance
from contnet.reproducers.cells import Context
from contnet.reproducers.claims.config import ClaimsConfig, InfluenceSettings
from contnet.reproducers.claims.intervals import interval_text, mean_interval
from contnet.reproducers.experiment import Claim, TextTable, Verdict
from contnet.reproducers.store import FrameRules, Frames, Tolerance
from contnet.reproducers.workers import Data, Rows
from contnet.resources import Resources
from contnet.solvers.direct import fit_ridge

NEAR_PERCENT, FAR_PERCENT = 5, 50
"""The nearest and the farthest examples, as percentages of them all."""

LEAST_CONTRAST = 50
"""The contrast, in percent, from which a machine counts as telling neighbours apart."""

_CONTRAST = "Contrast is an example's weight at its own place less that at its nearest neighbour."
_MEASURES = ("contrast_percent", "near_percent", "far_percent")
_COLUMNS = [name + end for name in _MEASURES for end in ("", "_low", "_high")]
FRAME_RULES = {
    "influence": FrameRules(
        ["dimension", "kernel", "width"], dict.fromkeys(_COLUMNS, Tolerance(1e-5, 1e-4))
    )
}


@dataclass(frozen=True)
class _Cell:
    seed: int
    run: int
    settings: InfluenceSettings


def compute(config: ClaimsConfig, context: Context) -> Frames:
    cells = [_Cell(config.seed, run, config.influence) for run in range(config.influence.runs)]
    runs = pd.DataFrame(context.run_cells("Near and far", _measure, cells))
    keys = list(FRAME_RULES["influence"].keys)
    rows = []
    for names, group in runs.groupby(keys, sort=False, dropna=False):
        row: dict[str, Any] = dict(zip(keys, names, strict=True))
        for measure in _MEASURES:
            row |= mean_interval(group[measure]).columns(measure)
        rows.append(row)
    return {"influence": pd.DataFrame(rows)}


def influence(kernel: Kernel, rows: Floats, queries: Floats, lam: float) -> dict[str, float]:
    """Three measures of the weights in f(x) = Σ w_i(x)·y_i, which fitting the identity gives.

    The contrast is the mean of w_i at x_i less w_i at the example nearest to x_i. The other two
    are the mean shares of Σ|w_i| on the examples that are near to and far from a query.
    """
    model = fit_ridge(kernel, rows, np.eye(len(rows)), lam)
    if not model.status.trusted:
        raise RunError(f"{kernel} is singular at λ={lam:g}. Raise influence.weight_decay.")
    nearest_first = np.argsort(squared_distances(queries, rows), axis=1)
    sizes = np.take_along_axis(np.abs(model.predict(queries)), nearest_first, axis=1)
    shares = 100 * (sizes / sizes.sum(axis=1, keepdims=True)).mean(axis=0)
    near, far = (len(rows) * percent // 100 for percent in (NEAR_PERCENT, FAR_PERCENT))
    at_examples = model.predict(rows)
    neighbours = np.argsort(squared_distances(rows, rows), axis=1)[:, 1]
    contrast = 100 * np.mean(at_examples.diagonal() - at_examples[neighbours].diagonal())
    return dict(zip(_MEASURES, (contrast, shares[:near].sum(), shares[-far:].sum()), strict=True))


def _measure(cell: _Cell, data: Data, resources: Resources) -> Rows:
    settings, found = cell.settings, []
    with resources.serial_blas():
        for dimension in settings.dimensions:
            rng = np.random.default_rng([cell.run, dimension, cell.seed])
            rows = rng.normal(size=(settings.train_size, dimension))
            queries = rng.normal(size=(settings.queries, dimension))
            for width in (None, *settings.widths):
                name: KernelName = "gaussian" if width else "sign"
                kernel = make_kernel(name, rows, width and width * typical_distance(rows))
                found.append(
                    {"dimension": dimension, "kernel": name, "width": width}
                    | influence(kernel, rows, queries, settings.weight_decay)
                )
    return found


def _doing_both(config: ClaimsConfig, frames: Frames, kernel: str) -> pd.DataFrame:
    """The rows whose intervals show neighbours told apart, and both groups of examples used."""
    results = frames["influence"]
    smaller = results[["near_percent_low", "far_percent_low"]].min(axis=1)
    return results[
        (results["kernel"] == kernel)
        & (results["contrast_percent_low"] >= LEAST_CONTRAST)
        & (smaller >= config.influence.least_percent)
    ]


def table(config: ClaimsConfig, frames: Frames) -> TextTable:
    results, rivals = frames["influence"], _doing_both(config, frames, "gaussian")
    rows = [
        [
            str(row["dimension"]),
            f"{row['contrast_percent']:.0f}",
            interval_text(row, "near_percent", "z.1f"),
            interval_text(row, "far_percent", "z.1f"),
            _listed(rivals[rivals["dimension"] == row["dimension"]]["width"]),
        ]
        for row in results[results["kernel"] == "sign"].to_dict("records")
    ]
    header = ["d", "Contrast", f"Nearest {NEAR_PERCENT}%", "Farther half", "Gaussians doing both"]
    note = (
        f"Means of {config.influence.runs} runs, with 95% intervals. {_CONTRAST} "
        "The last column lists the widths, in typical distances, at which the Gaussian machine "
        f"{_criterion(config)}."
    )
    title = "Near and far? The sign machine's absolute weight on the examples, in %"
    return TextTable(title, header, rows, [note])


def caption(config: ClaimsConfig) -> str:
    return (
        f"{_CONTRAST} Beside it, the share of a prediction's absolute weight on the nearest "
        f"{NEAR_PERCENT}% and on the farther half of {config.influence.train_size} examples, "
        "with 95% intervals. Gaussian widths σ are in typical distances between examples. A plain "
        "mean would follow the dotted lines. Between examples, a very narrow Gaussian has only "
        "its bias left, and is such a mean."
    )


def claims(config: ClaimsConfig, frames: Frames) -> list[Claim]:
    dimensions = config.influence.dimensions
    results = frames["influence"]
    far = results[results["kernel"] == "sign"]["far_percent"]
    sign, gaussian = (
        _doing_both(config, frames, kernel)["dimension"].unique() for kernel in ("sign", "gaussian")
    )
    return [
        Claim(
            "4",
            "§4, conjecture",
            "The sign kernel tells neighbours apart and is also influenced by remote examples.",
            f"It {_criterion(config)} for d = {_listed(sign)}. The farther half carries "
            f"{far.iloc[0]:.1f}% at d = {dimensions[0]} and "
            f"{far.iloc[-1]:.0f}% at d = {dimensions[-1]}.",
            _verdict(len(sign), len(dimensions)),
        ),
        Claim(
            "4",
            "§4, conjecture",
            "The Gaussian kernel does only one or the other, depending on σ.",
            f"By the same measure, a single width does both for d = {_listed(gaussian)}, out of "
            f"d = {_listed(dimensions)}.",
            # The difference counts only where the sign kernel does both.
            _verdict(len(set(sign) - set(gaussian)), len(sign)),
        ),
    ]


def _criterion(config: ClaimsConfig) -> str:
    return (
        f"has a contrast of {LEAST_CONTRAST}% or more and puts at least "
        f"{config.influence.least_percent:g}% of its absolute weight on both the nearest "
        f"{NEAR_PERCENT}% and the farther half of the examples"
    )


def _verdict(true_in: int, cases: int) -> Verdict:
    if not true_in:
        return Verdict.NOT_SUPPORTED
    return Verdict.HOLDS if true_in == cases else Verdict.CORRECTED


def _listed(values: Iterable[float]) -> str:
    return ", ".join(f"{value:g}" for value in values) or "none"
