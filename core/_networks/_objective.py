"""The training criterion of a finite network, and its analytic gradient."""

from collections.abc import Callable
from dataclasses import dataclass, replace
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

    def __call__(self, network: FiniteNetwork, rows: Indices | None = None) -> tuple[float, Floats]:
        """The value and its gradient in `parameters_of(network)`, estimated on `rows` if given."""
        expected = (len(self.inputs), *network.output_weights.shape[1:])
        if self.targets.shape != expected or not len(self.inputs):
            raise InputError(
                f"Expected at least one row and targets of shape {expected}, "
                f"got {self.targets.shape}."
            )
        chosen = slice(None) if rows is None else rows
        inputs = with_ones(self.inputs[chosen], network.dimension)
        targets = self.targets[chosen].reshape(len(inputs), -1).T
        inner, outer = network.input_weights, network.output_weights.reshape(network.units, -1)
        bias = np.reshape(network.bias, (-1, 1))

        value = 0.0
        d_inner, d_outer = np.zeros(inner.shape), np.zeros(outer.shape)
        d_bias = np.zeros(len(targets))
        for block in network.row_blocks(len(inputs)):
            hidden, backward = network.activate(inner @ inputs[block].T)
            loss, d_outputs = self.loss(outer.T @ hidden + bias, targets[:, block])
            value += loss
            # With one output, `@` would take NumPy's slow path for an outer product.
            d_inner += backward(np.dot(outer, d_outputs)) @ inputs[block]
            d_outer += hidden @ d_outputs.T
            d_bias += d_outputs.sum(axis=1)

        decay = self.weight_decay * len(inputs) / len(self.inputs)
        value += 0.5 * decay * float(np.vdot(inner, inner) + np.vdot(outer, outer))
        parts = [d_inner + decay * inner, d_outer + decay * outer, d_bias]
        return value / len(inputs), np.concatenate(parts, axis=None) / len(inputs)
