"""What a continuum of sign units learns under each penalty.

Does L¹ leave finitely many units (§3.1)? Under L², do near and far examples both count (§4)?
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from contnet.arrays import Floats, largest_norm, squared_distances, typical_distance
from contnet.errors import RunError
from contnet.kernels import Kernel, SignKernel, make_kernel
from contnet.reproducers.cells import Context
from contnet.reproducers.claims.config import ClaimsConfig, InfluenceSettings, Part, draw_rows
from contnet.reproducers.experiment import Claim, TextTable, Verdict
from contnet.reproducers.intervals import interval_text, mean_columns, summarise
from contnet.reproducers.store import FrameRules, Frames, Tolerance
from contnet.reproducers.workers import Data, Rows
from contnet.resources import Resources
from contnet.solvers.direct import fit_ridge
from contnet.solvers.fit import KernelFit
from contnet.solvers.l1 import SparseSignNetwork, distinct_sign_units, least_l1_network, sign_units

_TARGETS = {1: "wave", 2: "bump"}
_EXAMPLE_SIZES = {1: 12, 2: 24}
_TEST_ROWS, _PROBE_UNITS, _DIRECTIONS = 1000, 20_000, 720
_EXACT = 1e-6

_L1_RULES = {
    "l1": FrameRules(["dimension", "points"], noise=["violation"]),
    "l1_example_points": FrameRules(),
    "l1_example_units": FrameRules(),
}


def _l1_compute(config: ClaimsConfig, context: Context) -> Frames:
    cells = [
        (run, dimension, points, config.seed)  # A cell is the seed of its own draws.
        for run in range(config.l1.runs)
        for dimension in _TARGETS
        for points in config.l1.sizes
    ]
    runs = pd.DataFrame(context.run_cells("L¹ solutions", _solve, cells))
    summary = summarise(
        runs,
        ["dimension", "points"],
        lambda group: (
            {name: group[name].max() for name in ("candidates", "l1_units", "violation")}
            | {"l2_active_percent": group["l2_active_percent"].min()}
            | mean_columns(group, ["norm_ratio", "l1_rmse", "l2_rmse"])
        ),
    )
    return {"l1": summary, **_examples(config.seed)}


def spread_of_l2_weights(points: Floats, alpha: Floats, delta: float) -> tuple[float, float]:
    """∫|a|, and the share of the units that split the points on which a ≠ 0.

    The L² solution's weight function is a(v, b) = Σ α_i·sign(v·x_i + b), with b uniform on
    [−δ, δ]. It is constant between the points along v, so the integral over b is a sum.
    """
    angles = np.pi * (np.arange(_DIRECTIONS) + 0.5) / _DIRECTIONS
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    along = points.T if points.shape[1] == 1 else directions @ points.T
    gaps = np.diff(np.sort(along, axis=1), axis=1)
    size = 2 * np.abs(np.cumsum(alpha[np.argsort(along, axis=1)], axis=1)[:, :-1])
    norm = (gaps * size).sum(axis=1).mean() / (2 * delta)
    return float(norm), float(gaps[size > 1e-10 * size.max()].sum() / gaps.sum())


def _both(points: Floats, values: Floats) -> tuple[SparseSignNetwork, KernelFit]:
    """The networks of least L¹ and of least L² norm through the points."""
    dense = fit_ridge(SignKernel.for_rows(points), points, values[:, None], 0.0)
    return least_l1_network(points, values), dense


def _solve(cell: tuple[int, int, int, int], data: Data, resources: Resources) -> Rows:
    rng, (_, dimension, size, _) = np.random.default_rng(cell), cell
    points, values = draw_rows(_TARGETS[dimension], size, rng)
    queries, truth = draw_rows(_TARGETS[dimension], _TEST_ROWS, rng)
    sparse, dense = _both(points, values)
    norm = np.abs(sparse.output_weights).sum()
    dense_norm, active = spread_of_l2_weights(
        dense.rows, dense.coefficients[:, 0], largest_norm(points)
    )
    # Random units test the proof of optimality on the continuum, whatever the enumeration missed.
    probes = sign_units(rng.normal(size=(_PROBE_UNITS, dimension + 1)), points)
    violation = max(
        np.abs(sparse(points) - values).max(),
        np.abs(sparse.certificate @ probes).max() - 1,
        abs(sparse.certificate @ values / norm - 1),
    )
    row = {
        "dimension": dimension,
        "points": size,
        "candidates": len(distinct_sign_units(points)),
        "l1_units": len(sparse.output_weights),
        "violation": float(f"{violation:.0e}"),
        "l2_active_percent": 100 * active,
        "norm_ratio": dense_norm / norm,
        "l1_rmse": np.sqrt(np.mean((sparse(queries) - truth) ** 2)),
        "l2_rmse": np.sqrt(np.mean((dense.predict(queries)[:, 0] - truth) ** 2)),
    }
    return [row]


def _examples(seed: int) -> Frames:
    """For the figure: f = bias + Σ weight·sign(v·x + b), and f = bias + Σ slope·‖x − point‖."""
    point_frames, unit_frames = [], []
    for dimension, size in _EXAMPLE_SIZES.items():
        rng = np.random.default_rng([0, dimension, size, seed])
        points, values = draw_rows(_TARGETS[dimension], size, rng)
        (sparse, dense), theta = _both(points, values), SignKernel.for_rows(points).theta
        columns: dict[str, Any] = {"dimension": dimension} | _coordinates("x", dense.rows)
        columns |= {"y": dense.predict(dense.rows)[:, 0], "l2_bias": dense.bias[0]}
        point_frames.append(pd.DataFrame(columns | {"l2_slope": -theta * dense.coefficients[:, 0]}))
        columns = {"dimension": dimension} | _coordinates("v", sparse.input_weights[:, :-1])
        columns |= {"b": sparse.input_weights[:, -1], "l1_weight": sparse.output_weights}
        unit_frames.append(pd.DataFrame(columns | {"l1_bias": sparse.bias}))
    return {
        "l1_example_points": pd.concat(point_frames),
        "l1_example_units": pd.concat(unit_frames),
    }


def _coordinates(name: str, vectors: Floats) -> dict[str, Floats]:
    """Two columns, the second of them 0 on a line."""
    first, second = np.pad(vectors, [(0, 0), (0, 2 - vectors.shape[1])]).T
    return {f"{name}1": first, f"{name}2": second}


def _l1_table(config: ClaimsConfig, frames: Frames) -> TextTable:
    rows = [
        [
            *(str(row[name]) for name in ("dimension", "points", "candidates", "l1_units")),
            interval_text(row, "norm_ratio", ".2f"),
            f"{row['l1_rmse']:.3f}",
            f"{row['l2_rmse']:.3f}",
        ]
        for row in frames["l1"].to_dict("records")
    ]
    header = ["d", "Points", "Splits", "L¹ units", "∫|a|, L² over L¹", "RMSE, L¹", "RMSE, L²"]
    note = (
        "Splits are the sign patterns that the continuum takes on the points. Units are the most "
        f"in {config.l1.runs} runs; the rest are means, with a 95% interval. RMSE is on new points."
    )
    return TextTable("Finitely many? Exact L¹ and L² interpolation", header, rows, [note])


def _l1_caption(config: ClaimsConfig) -> str:
    return (
        "The networks of sign units with the least L¹ and the least L² norm through the same "
        "points, on a line and in the plane. The L¹ solution shown keeps fewer units than there "
        "are points, each a step (grey lines in the plane). The L² solution is the sign-kernel "
        "machine, and uses the continuum."
    )


def _l1_claims(config: ClaimsConfig, frames: Frames) -> list[Claim]:
    results = frames["l1"]
    largest = results.sort_values("candidates").iloc[-1]
    proven = results["violation"].max() <= _EXACT
    sparse = (results["l1_units"] <= results["points"]).all()
    tied = results[(results["norm_ratio_high"] <= 1 + _EXACT) & (results["l2_active_percent"] > 0)]
    evidence = (
        f"On {largest['points']:.0f} points in the plane, the exact solution keeps at most "
        f"{largest['l1_units']:.0f} of {largest['candidates']:.0f} distinct units, and its proof "
        f"of optimality {'holds' if proven else 'fails'} on random units. The L² solution weights "
        f"{results['l2_active_percent'].min():.0f}% of the units that split the points."
    )
    verdict = Verdict.holds_if(bool(proven and sparse))
    if verdict == Verdict.HOLDS and not tied.empty:
        verdict = Verdict.ASSUMPTION
        evidence += (
            f" For d = {', '.join(map(str, tied['dimension'].unique()))} it has the least L¹ norm "
            "as well, so some minimiser is finite, but not every one."
        )
    statement = "An L¹ penalty leaves finitely many hidden units."
    return [Claim("3.1", "§3.1", statement, evidence, verdict)]


L1 = Part(_L1_RULES, _l1_compute, _l1_table, _l1_caption, _l1_claims)

NEAR_PERCENT, FAR_PERCENT = 5, 50
"""The nearest and the farthest examples, as percentages of them all."""

LEAST_CONTRAST = 50
"""The contrast, in percent, from which a machine counts as telling neighbours apart."""

_CONTRAST = "Contrast is an example's weight at its own place less that at its nearest neighbour."
_MEASURES = ("contrast_percent", "near_percent", "far_percent")
_COLUMNS = [name + end for name in _MEASURES for end in ("", "_low", "_high")]
_KEYS = ["dimension", "kernel", "width"]
_RULES = {"influence": FrameRules(_KEYS, dict.fromkeys(_COLUMNS, Tolerance(1e-5, 1e-4)))}


def _influence_compute(config: ClaimsConfig, context: Context) -> Frames:
    cells = [(config.influence, run, config.seed) for run in range(config.influence.runs)]
    runs = pd.DataFrame(context.run_cells("Near and far", _measure, cells))
    return {"influence": summarise(runs, _KEYS, lambda group: mean_columns(group, _MEASURES))}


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


def _measure(cell: tuple[InfluenceSettings, int, int], data: Data, resources: Resources) -> Rows:
    (settings, run, seed), found = cell, []
    with resources.serial_blas():
        for dimension in settings.dimensions:
            rng = np.random.default_rng([run, dimension, seed])
            rows = rng.normal(size=(settings.train_size, dimension))
            queries = rng.normal(size=(settings.queries, dimension))
            for width in (None, *settings.widths):
                name = "gaussian" if width else "sign"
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


def _influence_table(config: ClaimsConfig, frames: Frames) -> TextTable:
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


def _influence_caption(config: ClaimsConfig) -> str:
    return (
        f"{_CONTRAST} The other lines are the share of a prediction's absolute weight on the "
        f"nearest {NEAR_PERCENT}% and on the farther half of {config.influence.train_size} "
        "examples, with 95% intervals. Gaussian widths σ are in typical distances. Between "
        "examples, a very narrow Gaussian has only its bias left, and is a plain mean."
    )


def _influence_claims(config: ClaimsConfig, frames: Frames) -> list[Claim]:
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
            f"{_answer(len(sign), len(dimensions))} It {_criterion(config)} for "
            f"d = {_listed(sign)}. The farther half carries "
            f"{far.iloc[0]:.1f}% at d = {dimensions[0]} and "
            f"{far.iloc[-1]:.0f}% at d = {dimensions[-1]}.",
            Verdict.OPEN,
        ),
        Claim(
            "4",
            "§4, conjecture",
            "The Gaussian kernel does only one or the other, depending on σ.",
            # The difference counts only where the sign kernel does both.
            f"{_answer(len(set(sign) - set(gaussian)), len(sign))} "
            f"By the same measure, a single width does both for d = {_listed(gaussian)}, out of "
            f"d = {_listed(dimensions)}.",
            Verdict.OPEN,
        ),
    ]


def _answer(count: int, cases: int) -> str:
    return "No." if count == 0 else "Yes." if count == cases else "In part."


def _criterion(config: ClaimsConfig) -> str:
    return (
        f"has a contrast of {LEAST_CONTRAST}% or more and puts at least "
        f"{config.influence.least_percent:g}% of its absolute weight on both the nearest "
        f"{NEAR_PERCENT}% and the farther half of the examples"
    )


def _listed(values: Iterable[float]) -> str:
    return ", ".join(f"{value:g}" for value in values) or "none"


INFLUENCE = Part(
    _RULES, _influence_compute, _influence_table, _influence_caption, _influence_claims
)
