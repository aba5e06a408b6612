"""The training criterion of a finite network, and its analytic gradient."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias, TypeVar

import numpy as np

from contnet._errors import InputError
from contnet._networks._finite import FiniteNetwork, with_ones
from contnet._types import Floats, Indices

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
