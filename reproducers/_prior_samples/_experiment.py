"""The `prior-samples` experiment."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from contnet._machine import Machine
from contnet.reproducers._engine._context import Context
from contnet.reproducers._engine._experiment import Claim, Experiment, TextTable
from contnet.reproducers._engine._frames import Frames, Layout, as_cell, from_cell
from contnet.reproducers._engine._tasks import Data, Rows
from contnet.reproducers._prior_samples import _brownian, _findings, _neal, _networks
from contnet.reproducers._prior_samples._config import PriorSamplesConfig

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _draw_cell(config: PriorSamplesConfig, data: Data, machine: Machine) -> Rows:
    def stream(number: int) -> np.random.Generator:
        """Each part has its own, so that a setting of one changes no other."""
        return np.random.default_rng([number, config.seed])

    progress = machine.progress
    progress("Drawing functions", 0, 3)
    frames = {
        "figure1": _networks.draw_table(config, stream(0)),
        "saturation": _networks.saturation_table(config, stream(1)),
        "variance_scaling": _networks.scaling_table(config, stream(2)),
    }
    progress("Drawing functions", 1, 3)
    for number, domain in enumerate(_brownian.DOMAINS):
        frames[f"figure3_{domain}"] = _brownian.process_table(domain, stream(3 + number))
        networks = _brownian.network_table(domain, config, stream(5 + number))
        frames[f"sign_networks_{domain}"] = networks
    progress("Drawing functions", 2, 3)
    frames["figure3_increments"] = _brownian.increment_table(config, stream(7))
    frames["sign_networks_convergence"] = _brownian.convergence_table(config, stream(8))
    frames["neal_limit_kernels"] = _neal.kernel_table(config)
    covariance, kurtosis = _neal.limit_tables(config, stream(9), progress)
    return as_cell(frames | {"neal_limit_covariance": covariance, "neal_limit_kurtosis": kurtosis})


class PriorSamples(Experiment[PriorSamplesConfig]):
    name = "prior-samples"
    title = "Figures 1 and 3: functions drawn from the priors"
    config_type = PriorSamplesConfig
    report_position = 30
    headline = ("saturation", "variance_scaling", "figure3_increments", "neal_limit_kurtosis")
    layouts: ClassVar[Mapping[str, Layout]] = {
        "figure1": Layout(["units", "sigma_u", "draw", "x"]),
        "saturation": Layout(["sigma_u"]),
        "variance_scaling": Layout(["reading", "units"]),
        "figure3_line": Layout(["x"]),
        "figure3_disc": Layout(["x", "y"]),
        "figure3_increments": Layout(["domain", "distance"]),
        "sign_networks_line": Layout(["x"]),
        "sign_networks_disc": Layout(["x", "y"]),
        "sign_networks_convergence": Layout(["domain", "units"]),
        "neal_limit_kernels": Layout(["x"]),
        "neal_limit_covariance": Layout(["unit", "units", "x"]),
        "neal_limit_kurtosis": Layout(["unit", "units"]),
    }

    def compute(self, config: PriorSamplesConfig, context: Context) -> Frames:
        return from_cell(context.run_cells("Drawing functions", _draw_cell, [config]))

    def summary(self, config: PriorSamplesConfig, frames: Frames) -> list[TextTable]:
        return _findings.summary(config, frames)

    def claims(self, config: PriorSamplesConfig, frames: Frames) -> list[Claim]:
        return _findings.claims(config, frames)

    def figures(self, config: PriorSamplesConfig, frames: Frames) -> Mapping[str, "Figure"]:
        from contnet.reproducers._prior_samples._figures import draw_figures

        return draw_figures(frames)

    def captions(self, config: PriorSamplesConfig, frames: Frames) -> Mapping[str, str]:
        samples, anchor = f"{config.samples:,}", _neal.ANCHOR
        return {
            "figure1": "The paper's Figure 1: functions drawn from the ordinary network (left) "
            "and the affine one (right). The panels of a row share their weights, up to the scale "
            f"σ_u. A unit is saturated when its size exceeds {_networks.SATURATED}.",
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
            f"{_brownian.STEP}, over {samples} networks, and its law in the Gaussian process.",
            "neal_limit": f"Neal's limit at σ_u = {config.limit_sigma_u:g}, from {samples} "
            f"networks of each width. Top: the covariance of f({anchor}) and f(x) is "
            "σ_b² + ω²·C at every width. Bottom: the excess kurtosis of "
            f"f({_neal.NEIGHBOUR}) − f({anchor}), with two standard errors, falls as the moments "
            "of single units predict: as 1/h.",
        }
