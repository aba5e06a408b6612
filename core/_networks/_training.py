"""Random starts, and the two optimisers that train a finite network from one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic

import numpy as np
from scipy.optimize import minimize

from contnet._errors import RunError
from contnet._networks._objective import Network, Objective, parameters_of, with_parameters
from contnet._types import Floats, Indices

_LBFGS_MEMORY = 20
_FLAT = 1e-8  # A gradient this small leaves the line search nothing but rounding to follow.
_ADAM_MEAN_DECAY, _ADAM_SQUARE_DECAY, _ADAM_FLOOR = 0.9, 0.999, 1e-8  # Kingma and Ba (2015).
PATIENCE = 20
"""The iterations, or epochs, over which an optimiser judges its progress."""


@dataclass(frozen=True, eq=False)
class Trained(Generic[Network]):
    """`curve` holds the objective at the start, then after each iteration or epoch."""

    network: Network
    curve: Floats
    converged: bool

    @property
    def steps(self) -> int:
        return len(self.curve) - 1


def random_weights(
    rng: np.random.Generator, dimension: int, units: int, outputs: int, scale: float = 1.0
) -> tuple[Floats, Floats]:
    """A start for V (h, d + 1) and a (h, l), which suits either kind of network.

    On standardised inputs, x̃·V_i has standard deviation `scale`, and an output at most 1.
    """
    inner = rng.normal(0.0, scale / math.sqrt(dimension + 1), (units, dimension + 1))
    return inner, rng.normal(0.0, 1 / math.sqrt(units), (units, outputs))


def train_lbfgs(
    start: Network, objective: Objective, *, max_steps: int, tolerance: float
) -> Trained[Network]:
    """Minimise `objective` by L-BFGS, in at most `max_steps` iterations.

    It has converged when `PATIENCE` iterations lower the objective by less than `tolerance`
    times its value, or when no step lowers it at all.
    """
    curve = [_finite(objective(start)[0])]

    def record(intermediate_result: dict[str, float]) -> None:
        curve.append(intermediate_result["fun"])
        if _has_levelled(curve, tolerance):
            raise StopIteration

    result = minimize(  # type: ignore[call-overload]
        lambda parameters: objective(with_parameters(start, parameters)),
        parameters_of(start),
        jac=True,
        method="L-BFGS-B",
        callback=record,
        options={
            "maxiter": max_steps,
            "maxfun": math.inf,
            "maxcor": _LBFGS_MEMORY,
            "ftol": 0.0,
            "gtol": _FLAT,
        },
    )
    converged = result.status == 0 or _has_levelled(curve, tolerance)
    return Trained(with_parameters(start, result.x), np.array(curve), converged)


def train_adam(
    start: Network,
    objective: Objective,
    *,
    max_steps: int,
    tolerance: float,
    learning_rate: float,
    batch_size: int,
    rng: np.random.Generator,
) -> Trained[Network]:
    """Minimise `objective` by Adam, in at most `max_steps` passes over the shuffled rows.

    The curve holds each pass's mean over its batches, and convergence is judged on it as in
    `train_lbfgs`.
    """
    parameters = parameters_of(start)
    network = with_parameters(start, parameters)  # It sees the updates, which are in place.
    mean, square = np.zeros_like(parameters), np.zeros_like(parameters)
    curve = [_finite(objective(start)[0])]
    count, updates = len(objective.inputs), 0
    while len(curve) <= max_steps and not _has_levelled(curve, tolerance):
        total = 0.0
        for rows in _batches(count, batch_size, rng):
            value, gradient = objective(network, rows)
            total += value * (count if rows is None else len(rows))
            updates += 1
            mean += (1 - _ADAM_MEAN_DECAY) * (gradient - mean)
            square += (1 - _ADAM_SQUARE_DECAY) * (gradient**2 - square)
            spread = np.sqrt(square / (1 - _ADAM_SQUARE_DECAY**updates)) + _ADAM_FLOOR
            parameters -= learning_rate / (1 - _ADAM_MEAN_DECAY**updates) * mean / spread
        curve.append(_finite(total / count))
    return Trained(network, np.array(curve), _has_levelled(curve, tolerance))


def _batches(count: int, size: int, rng: np.random.Generator) -> Sequence[Indices | None]:
    """One pass's batches, of nearly equal sizes. None stands for all the rows."""
    if size >= count:
        return [None]
    return np.array_split(rng.permutation(count), math.ceil(count / size))


def _has_levelled(curve: list[float], tolerance: float) -> bool:
    # The start is left out: a first pass that overshoots it says nothing about convergence.
    if len(curve) <= PATIENCE + 1 or not tolerance:
        return False
    before = min(curve[1:-PATIENCE])
    return before - min(curve[-PATIENCE:]) <= tolerance * before


def _finite(value: float) -> float:
    if not math.isfinite(value):
        raise RunError(
            "The training loss is not finite. Standardise the data, or lower the learning rate."
        )
    return value
