"""Every measurement of `bound-check`, and the statements that rest on them."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from contnet.arrays import Progress
from contnet.reproducers.bounds.lemma1 import (
    approximation_statements,
    approximation_table,
    identity_statements,
)
from contnet.reproducers.bounds.statements import BoundCheckConfig, shown, statement_table
from contnet.reproducers.bounds.theorem1 import theorem1_statements, theorem1_table
from contnet.reproducers.bounds.theorem2 import (
    RULES,
    TARGETS,
    rate_table,
    slope_table,
    theorem2_statements,
)
from contnet.reproducers.bounds.theorem3 import (
    invariance_statements,
    invariance_table,
    kernel_table,
    theorem3_statements,
    theta_table,
)
from contnet.reproducers.bounds.verdicts import ledger
from contnet.reproducers.cells import Context
from contnet.reproducers.config import CONFIGS
from contnet.reproducers.experiment import Experiment, TextTable
from contnet.reproducers.store import FrameRules, Frames, Tolerance, as_cell, from_cell
from contnet.reproducers.workers import Data, Rows
from contnet.resources import Resources

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_STAGE = "Checking the statements"


def measure(config: BoundCheckConfig, progress: Progress) -> Frames:
    streams, pieces = np.random.default_rng(config.seed).spawn(4), sorted(config.pieces)
    progress(_STAGE, 0, 4)
    statements = identity_statements(config.networks, streams[0])
    approximations = approximation_table(pieces)
    progress(_STAGE, 1, 4)
    cases = theorem1_table(config.cases, streams[1])
    rates = rate_table(pieces)
    slopes = slope_table(rates)
    progress(_STAGE, 2, 4)
    kernels = kernel_table(config.dimensions, config.units, streams[2])
    thetas = theta_table()
    progress(_STAGE, 3, 4)
    invariance = invariance_table(config.train_size, streams[3])
    progress(_STAGE, 4, 4)
    statements += [
        *approximation_statements(approximations),
        *theorem1_statements(cases),
        *theorem2_statements(rates),
        *theorem3_statements(kernels, thetas),
        *invariance_statements(invariance),
    ]
    return {
        "statements": statement_table(statements),
        "corollary1": approximations,
        "theorem1": cases,
        "theorem2": rates,
        "theorem2_slopes": slopes,
        "theorem3_kernel": kernels,
        "theorem3_theta": thetas,
        "theorem3_invariance": invariance,
    }


_FAILED = "required and not holds"
_SOLVER_NOISE = Tolerance(absolute=1e-5, relative=1e-3)


def _measure_cell(config: BoundCheckConfig, data: Data, resources: Resources) -> Rows:

    frames = measure(config, resources.progress)
    return as_cell(frames, trusted=frames["statements"].query(_FAILED).empty)


def _compute(config: BoundCheckConfig, context: Context) -> Frames:
    return from_cell(context.run_cells("Checking", _measure_cell, [config]))


def _failures(config: BoundCheckConfig, frames: Frames) -> list[str]:
    return [
        f"A true statement failed ({row['statement']}). {row['measure']} is "
        f"{row['measured']:.6g}, above the limit of {row['limit']:.6g}."
        for row in frames["statements"].query(_FAILED).to_dict("records")
    ]


def _summary(config: BoundCheckConfig, frames: Frames) -> list[TextTable]:
    def table(title: str, required: bool, note: str) -> TextTable:
        failed = "FAILS" if required else "fails"
        rows = [
            [
                row["measure"],
                shown(row["measured"], row["limit"]),
                f"{row['limit']:.3g}",
                "holds" if row["holds"] else failed,
            ]
            for row in frames["statements"].to_dict("records")
            if row["required"] == required
        ]
        return TextTable(title, ["statement", "measured", "limit", "result"], rows, [note])

    return [
        table("Statements that must hold", True, "Each value is the worst of its cases."),
        table(
            "Readings that need a correction",
            False,
            "These are expected to fail, and do not affect the exit status.",
        ),
        _slopes(frames),
    ]


def _figures(config: BoundCheckConfig, frames: Frames) -> Mapping[str, "Figure"]:
    from contnet.reproducers.bounds.figures import draw_figures

    return draw_figures(frames)


def _captions(config: BoundCheckConfig, frames: Frames) -> Mapping[str, str]:
    rows = (
        "The numbers in each panel are the fitted slopes. The targets of the top row meet the "
        "proof's assumptions, and those of the bottom row do not. For the last, a lacunary "
        "series, M¹ is an upper bound and M² does not exist."
    )
    return {
        "theorem1": f"Theorem 1 on {config.cases:,} random cases: the error |ψ − ψ*| as a "
        "share of eq. 9's bound (left) and of the sharp bound (right), against the size of "
        "Δ = (V − V*)·x̃. For small Δ, eq. 9 is loose by a factor of 2 at least.",
        "theorem2_v": "Theorem 2 in V: the largest error of h equal pieces, for three constant "
        f"rules and the affine one, with the bounds of eq. 10 and 11. {rows}",
        "theorem2_f": "Theorem 2 in f: the largest error on [−1, 1], with the bounds of eq. 13 "
        f"and 14 at their real constants. {rows} A rule without a slope reaches the floor of "
        "the measurement, 1e-10.",
        "theorem3": f"Theorem 3. Left: the mean product of {config.units:,} random sign units "
        "(points) and the kernel with the exact θ (lines). Right: eq. 20 against the exact θ.",
    }


def _slopes(frames: Frames) -> TextTable:
    slopes, rows = frames["theorem2_slopes"], []
    for name, target in TARGETS.items():
        pairs = slopes[slopes["target"] == name][["v_slope", "f_slope"]].to_numpy()
        cells = [f"{-v:.1f}, {-f:.1f}".replace("nan", "—") for v, f in pairs]
        rows.append([target.title, *(cell.replace("-0.0", "0.0") for cell in cells)])
    note = "An order of 2 means an error that falls as 1/h². A dash: it reached the floor, 1e-10."
    title = "Theorem 2: fitted order of the error in V, and in f"
    return TextTable(title, ["V*", *RULES.values()], rows, [note])


EXPERIMENT = Experiment(
    name="bound-check",
    title="The lemma, the corollary and the theorems",
    config_type=BoundCheckConfig,
    defaults=CONFIGS / "bound-check.yaml",
    headline=("statements", "theorem2_slopes", "theorem3_invariance"),
    frame_rules={
        "statements": FrameRules(["statement"], {"measured": _SOLVER_NOISE}),
        "corollary1": FrameRules(["function", "pieces"]),
        "theorem1": FrameRules(),
        "theorem2": FrameRules(["target", "rule", "pieces"]),
        "theorem2_slopes": FrameRules(["target", "rule"]),
        "theorem3_kernel": FrameRules(["dimension", "distance"]),
        "theorem3_theta": FrameRules(["dimension"]),
        "theorem3_invariance": FrameRules(
            ["machine", "change", "lambda"],
            {"score_change": _SOLVER_NOISE, "optimality_gap": _SOLVER_NOISE},
        ),
    },
    compute=_compute,
    failures=_failures,
    summary=_summary,
    claims=ledger,
    figures=_figures,
    captions=_captions,
)
