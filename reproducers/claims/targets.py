"""Synthetic regression targets, on inputs that are uniform with mean 0 and variance 1."""

import math
from collections.abc import Callable
from typing import Literal, TypeAlias

import numpy as np

from contnet.arrays import Floats
from contnet.networks import ContinuousNetwork

SyntheticName: TypeAlias = Literal["wave", "steps", "bump", "friedman", "spiral"]

HALF_WIDTH = math.sqrt(3)


def _wave(x: Floats) -> Floats:
    return np.sin(4 * x[:, 0])


def _steps(x: Floats) -> Floats:
    return np.tanh(8 * (x[:, 0] - x[:, 1])) + np.tanh(8 * (x[:, 0] + x[:, 1] / 2 - 0.5))


def _bump(x: Floats) -> Floats:
    return np.exp(-(x[:, 0] ** 2) - x[:, 1] ** 2)


def _friedman(x: Floats) -> Floats:
    a, b, c, d, e = (x.T / HALF_WIDTH + 1) / 2
    values: Floats = 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e
    return values


def _spiral(x: Floats) -> Floats:
    """A continuous network with a smooth V*: the kind of target that Theorem 2 is about."""

    def curve(z: Floats) -> Floats:
        return np.column_stack([3 * np.cos(3 * np.pi * z), 3 * np.sin(3 * np.pi * z), 6 * z - 3])

    return ContinuousNetwork(curve)(x)


SYNTHETIC: dict[str, tuple[int, Callable[[Floats], Floats]]] = {
    "wave": (1, _wave),
    "steps": (2, _steps),
    "bump": (2, _bump),
    "friedman": (5, _friedman),
    "spiral": (2, _spiral),
}
"""Each target's dimension and function."""


def draw_rows(name: str, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Inputs (count, d) and the target's values (count,), without noise."""
    dimension, function = SYNTHETIC[name]
    inputs = rng.uniform(-HALF_WIDTH, HALF_WIDTH, (count, dimension))
    return inputs, function(inputs)
