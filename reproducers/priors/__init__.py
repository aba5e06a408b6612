"""The `prior-samples` experiment."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from contnet.reproducers.cells import Context
from contnet.reproducers.config import CONFIGS
from contnet.reproducers.experiment import Experiment
from contnet.reproducers.priors.compute import (
    ANCHOR,
    DOMAINS,
    NEIGHBOUR,
    SATURATED,
    STEP,
    PriorSamplesConfig,
    convergence_table,
    draw_table,
    increment_table,
    kernel_table,
    limit_tables,
    network_table,
    process_table,
    saturation_table,
    scaling_table,
)
from contnet.reproducers.priors.verdicts import claims, summary
from contnet.reproducers.store import FrameRules, Frames, as_cell, from_cell
from contnet.reproducers.workers import Data, Rows
from contnet.resources import Resources

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _draw_cell(config: PriorSamplesConfig, data: Data, resources: Resources) -> Rows:
    def stream(number: int) -> np.random.Generator:
        """Each part has its own, so that a setting of one changes no other."""
        return np.random.default_rng([number, config.seed])

    progress = resources.progress
    progress("Drawing functions", 0, 3)
    frames = {
        "figure1": draw_table(config, stream(0)),
        "saturation": saturation_table(config, stream(1)),
        "variance_scaling": scaling_table(config, stream(2)),
    }
    progress("Drawing functions", 1, 3)
    for number, domain in enumerate(DOMAINS):
        frames[f"figure3_{domain}"] = process_table(domain, stream(3 + number))
        networks = network_table(domain, config, stream(5 + number))
        frames[f"sign_networks_{domain}"] = networks
    progress("Drawing functions", 2, 3)
    frames["figure3_increments"] = increment_table(config, stream(7))
    frames["sign_networks_convergence"] = convergence_table(config, stream(8))
    frames["neal_limit_kernels"] = kernel_table(config)
    covariance, kurtosis = limit_tables(config, stream(9), progress)
    return as_cell(frames | {"neal_limit_covariance": covariance, "neal_limit_kurtosis": kurtosis})


def _compute(config: PriorSamplesConfig, context: Context) -> Frames:
    return from_cell(context.run_cells("Drawing functions", _draw_cell, [config]))


def _figures(config: PriorSamplesConfig, frames: Frames) -> Mapping[str, "Figure"]:
    from contnet.reproducers.priors.figures import draw_figures

    return draw_figures(frames)


def _captions(config: PriorSamplesConfig, frames: Frames) -> Mapping[str, str]:
    samples, anchor = f"{config.samples:,}", ANCHOR
    return {
        "figure1": "The paper's Figure 1: functions drawn from the ordinary network (left) "
        "and the affine one (right). The panels of a row share their weights, up to the scale "
        f"σ_u. A unit is saturated when its size exceeds {SATURATED}.",
        "saturation": f"The share of saturated units, over {samples} random units and inputs "
        "spread on [−1, 1]. However large the weights, half of the affine units cross zero "
        "between their knots.",
        "variance_scaling": f"The variance of f(0) − β over {samples} tanh networks (points) "
        "and in theory (lines). It is constant in h only if σ_v/√h is a standard deviation.",
        "figure3": "The paper's Figure 3: two draws of the sign kernel's Gaussian process on "
        "a line and two on a disc, with δ = 1. The variance of an increment over "
        f"{samples} draws (points) is the Brownian 2θ‖x − y‖ (lines).",
        "sign_networks": "Sign networks under Theorem 3's prior, on a line and on a disc. "
        "Right: the Kolmogorov–Smirnov distance between the law of an increment of length "
        f"{STEP}, over {samples} networks, and its law in the Gaussian process.",
        "neal_limit": f"Neal's limit at σ_u = {config.limit_sigma_u:g}, from {samples} "
        f"networks of each width. Top: the covariance of f({anchor}) and f(x) is "
        "σ_b² + ω²·C at every width. Bottom: the excess kurtosis of "
        f"f({NEIGHBOUR}) − f({anchor}), with two standard errors, falls as the moments "
        "of single units predict: as 1/h.",
    }


EXPERIMENT = Experiment(
    name="prior-samples",
    title="Figures 1 and 3: functions drawn from the priors",
    config_type=PriorSamplesConfig,
    defaults=CONFIGS / "prior-samples.yaml",
    headline=("saturation", "variance_scaling", "figure3_increments", "neal_limit_kurtosis"),
    frame_rules={
        "figure1": FrameRules(["units", "sigma_u", "draw", "x"]),
        "saturation": FrameRules(["sigma_u"]),
        "variance_scaling": FrameRules(["reading", "units"]),
        "figure3_line": FrameRules(["x"]),
        "figure3_disc": FrameRules(["x", "y"]),
        "figure3_increments": FrameRules(["domain", "distance"]),
        "sign_networks_line": FrameRules(["x"]),
        "sign_networks_disc": FrameRules(["x", "y"]),
        "sign_networks_convergence": FrameRules(["domain", "units"]),
        "neal_limit_kernels": FrameRules(["x"]),
        "neal_limit_covariance": FrameRules(["unit", "units", "x"]),
        "neal_limit_kurtosis": FrameRules(["unit", "units"]),
    },
    compute=_compute,
    summary=summary,
    claims=claims,
    figures=_figures,
    captions=_captions,
)
