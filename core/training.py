"""The training criterion of a finite network, and its analytic gradient."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Generic, TypeAlias, TypeVar

import numpy as np
from scipy.optimize import minimize

from contnet.arrays import Floats, Indices
from contnet.errors import InputError, RunError
from contnet.networks import FiniteNetwork, with_ones

Network = TypeVar("Network", bound=FiniteNetwork)

Loss: TypeAlias = Callable[[Floats, Floats], tuple[float, Floats]]
"""Maps outputs and targets, both (l, n), to the summed loss and its gradient in the outputs."""


def squared_loss(outputs: Floats, targets: Floats) -> tuple[float, Floats]:
    """½‖f − y‖²."""
    residuals = outputs - targets
    return 0.5 * float(np.vdot(residuals, residuals)), residuals


def cross_entropy_loss(outputs: Floats, targets: Floats) -> tuple[float, Floats]:
    """−Σ_j y_j·ln softmax(f)_j, for targets that are class probabilities (such as one-hot)."""
    shifted = outputs - outputs.max(axis=0)
    odds = np.exp(shifted)
    total = odds.sum(axis=0)
    return float(np.log(total).sum() - np.vdot(targets, shifted)), odds / total - targets


def parameters_of(network: FiniteNetwork) -> Floats:
    """V, a and β as one vector."""
    bias = np.broadcast_to(network.bias, network.output_weights.shape[1:])
    parts = [network.input_weights, network.output_weights, bias]
    return np.concatenate(parts, axis=None, dtype=np.float64)


def with_parameters(network: Network, parameters: Floats) -> Network:
    """A network of the same kind and shape, whose V, a and β are views of `parameters`."""
    inner, outer = network.input_weights, network.output_weights
    return replace(
        network,
        input_weights=parameters[: inner.size].reshape(inner.shape),
        output_weights=parameters[inner.size : inner.size + outer.size].reshape(outer.shape),
        bias=parameters[inner.size + outer.size :].reshape(outer.shape[1:]),
    )


@dataclass(frozen=True, eq=False)
class Objective:
    """(Σ loss(f(x), y) + ½·weight_decay·(‖V‖² + ‖a‖²))/n, over the n training rows.

    `inputs` is (n, d) and `targets` (n,) or (n, l), as the network's outputs are. The penalty is
    the Gaussian prior of §2.6, except that β is free.
    """

    inputs: Floats
    targets: Floats
    loss: Loss = squared_loss
    weight_decay: float = 0.0

    @cached_property
    def _columns(self) -> tuple[Floats, Floats]:
        """x̃ (d + 1, n) and the targets (l, n), laid out as the hidden units are."""
        extended = with_ones(self.inputs, self.inputs.shape[-1])
        return extended.T.copy(), self.targets.reshape(len(extended), -1).T.copy()

    def __call__(self, network: FiniteNetwork, rows: Indices | None = None) -> tuple[float, Floats]:
        """The value and its gradient in `parameters_of(network)`, estimated on `rows` if given."""
        expected = (len(self.inputs), *network.output_weights.shape[1:])
        if self.targets.shape != expected or not len(self.inputs):
            raise InputError(
                f"Expected at least one row and targets of shape {expected}, "
                f"got {self.targets.shape}."
            )
        inputs, targets = self._columns
        if len(inputs) != network.dimension + 1:
            raise InputError(
                f"Expected inputs of shape (n, {network.dimension}), got {self.inputs.shape}."
            )
        if rows is not None:
            inputs, targets = inputs.take(rows, axis=1), targets.take(rows, axis=1)
        count = inputs.shape[1]
        inner, outer = network.input_weights, network.output_weights.reshape(network.units, -1)
        bias = np.reshape(network.bias, (-1, 1))

        value = 0.0
        d_inner, d_outer = np.zeros(inner.shape), np.zeros(outer.shape)
        d_bias = np.zeros(len(targets))
        for block in network.row_blocks(count):
            hidden, backward = network.activate(inner @ inputs[:, block])
            loss, d_outputs = self.loss(outer.T @ hidden + bias, targets[:, block])
            value += loss
            # With one output, `@` would take NumPy's slow path for an outer product.
            d_inner += backward(np.dot(outer, d_outputs)) @ inputs[:, block].T
            d_outer += hidden @ d_outputs.T
            d_bias += d_outputs.sum(axis=1)

        decay = self.weight_decay * count / len(self.inputs)
        value += 0.5 * decay * float(np.vdot(inner, inner) + np.vdot(outer, outer))
        parts = [d_inner + decay * inner, d_outer + decay * outer, d_bias]
        return value / count, np.concatenate(parts, axis=None) / count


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
