"""The `bound-check` experiment."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

from contnet._machine import Machine
from contnet.reproducers._bound_check._config import BoundCheckConfig
from contnet.reproducers._bound_check._ledger import ledger
from contnet.reproducers._bound_check._statements import shown
from contnet.reproducers._bound_check._theorem2 import RULES, TARGETS
from contnet.reproducers._engine._context import Context
from contnet.reproducers._engine._experiment import Claim, Experiment, TextTable
from contnet.reproducers._engine._frames import Frames, Layout, Tolerance, as_cell, from_cell
from contnet.reproducers._engine._tasks import Data, Rows

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FAILED = "required and not holds"
_SOLVER_NOISE = Tolerance(absolute=1e-5, relative=1e-3)


def _measure_cell(config: BoundCheckConfig, data: Data, machine: Machine) -> Rows:
    from contnet.reproducers._bound_check._measure import measure

    frames = measure(config, machine.progress)
    return as_cell(frames, trusted=frames["statements"].query(_FAILED).empty)


class BoundCheck(Experiment[BoundCheckConfig]):
    name = "bound-check"
    title = "The lemma, the corollary and the theorems"
    config_type = BoundCheckConfig
    report_position = 40
    headline = ("statements", "theorem2_slopes", "theorem3_invariance")
    layouts: ClassVar[Mapping[str, Layout]] = {
        "statements": Layout(["statement"], {"measured": _SOLVER_NOISE}),
        "corollary1": Layout(["function", "pieces"]),
        "theorem1": Layout(),
        "theorem2": Layout(["target", "rule", "pieces"]),
        "theorem2_slopes": Layout(["target", "rule"]),
        "theorem3_kernel": Layout(["dimension", "distance"]),
        "theorem3_theta": Layout(["dimension"]),
        "theorem3_invariance": Layout(
            ["machine", "change", "lambda"],
            {"score_change": _SOLVER_NOISE, "optimality_gap": _SOLVER_NOISE},
        ),
    }

    def compute(self, config: BoundCheckConfig, context: Context) -> Frames:
        return from_cell(context.run_cells("Checking", _measure_cell, [config]))

    def failures(self, config: BoundCheckConfig, frames: Frames) -> list[str]:
        return [
            f"A true statement failed ({row['statement']}). {row['measure']} is "
            f"{row['measured']:.6g}, above the limit of {row['limit']:.6g}."
            for row in frames["statements"].query(_FAILED).to_dict("records")
        ]

    def summary(self, config: BoundCheckConfig, frames: Frames) -> list[TextTable]:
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

    def claims(self, config: BoundCheckConfig, frames: Frames) -> list[Claim]:
        return ledger(config, frames)

    def figures(self, config: BoundCheckConfig, frames: Frames) -> Mapping[str, "Figure"]:
        from contnet.reproducers._bound_check._figures import draw_figures

        return draw_figures(frames)

    def captions(self, config: BoundCheckConfig, frames: Frames) -> Mapping[str, str]:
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
