"""The frames of `prior-samples` that have seen data: posteriors, and a machine as a network."""

import numpy as np
import pandas as pd

from contnet.arrays import Floats
from contnet.kernels import SignKernel, TanhKernel
from contnet.posterior import GaussianProcessPosterior
from contnet.priors import draw_from_machine
from contnet.solvers.direct import fit_ridge

OBSERVED = {"x": [-0.8, -0.55, -0.1, 0.15, 0.7], "y": [-0.6, 0.3, 0.8, -0.2, 0.4]}
TANH_SIGMA = 5.0
DRAWS = ["draw_0", "draw_1", "draw_2"]
NETWORKS_PER_WIDTH = 100

_KERNELS = {"sign": SignKernel(1.0), "tanh": TanhKernel(TANH_SIGMA, TANH_SIGMA)}
_SHOWN_WIDTHS = (30, 1000)
_WIDTHS = (4, 16, 64, 256, 1024, 4096)
_LINE = np.linspace(-1, 1, 201)


def posterior_frames(rng: np.random.Generator) -> dict[str, pd.DataFrame]:
    """Each kind of unit's posterior through the observed points: at λ = 0, s = 1 and no bias."""
    tables = []
    for unit, kernel in _KERNELS.items():
        posterior = GaussianProcessPosterior(
            kernel, OBSERVED["x"], OBSERVED["y"], 0, amplitude=1, bias=False
        )
        # The variance, since the root of a rounding error differs between machines.
        moments = {"mean": posterior.mean(_LINE), "variance": posterior.std(_LINE) ** 2}
        draws = dict(zip(DRAWS, posterior.draw(_LINE, len(DRAWS), rng).T, strict=True))
        tables.append(pd.DataFrame({"unit": unit, "x": _LINE} | moments | draws))
    curves = pd.concat(tables, ignore_index=True)
    return {"posterior": curves, "posterior_points": pd.DataFrame(OBSERVED)}


def machine_frames(rng: np.random.Generator) -> dict[str, pd.DataFrame]:
    """The sign machine through the observed points, and the error of networks drawn from it."""
    rows, targets = (np.array(OBSERVED[name])[:, None] for name in "xy")
    kernel = SignKernel(1.0)
    fit = fit_ridge(kernel, rows, targets, 0.0)
    machine, alpha = fit.predict(_LINE[:, None])[:, 0], fit.coefficients[:, 0]

    def network(units: int) -> Floats:
        return draw_from_machine(kernel, rows, alpha, fit.bias[0], units, rng)(_LINE)

    shown = {f"units_{units}": network(units) for units in _SHOWN_WIDTHS}
    # One unit's variance. Its output weight has the mean square αᵀKα, for the ball that is used.
    scale = kernel.theta * np.abs(rows - rows.mean()).max()
    of_one_unit = scale * alpha @ kernel(rows) @ alpha - np.mean((machine - fit.bias[0]) ** 2)
    errors = []
    for units in _WIDTHS:
        squares = [np.mean((network(units) - machine) ** 2) for _ in range(NETWORKS_PER_WIDTH)]
        standard_error = np.std(squares, ddof=1) / np.sqrt(len(squares))
        errors.append((units, np.mean(squares), standard_error, of_one_unit / units))
    return {
        "finite_machine": pd.DataFrame({"x": _LINE, "machine": machine} | shown),
        "finite_machine_error": pd.DataFrame(
            errors, columns=["units", "squared_error", "standard_error", "theory"]
        ),
    }
