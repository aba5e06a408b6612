"""Checks of what a user passes to the networks and the priors. Each raises `InputError`."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from contnet.arrays import Floats, finite_array
from contnet.errors import InputError

Seed: TypeAlias = int | np.random.Generator


def as_points(values: ArrayLike, name: str, dimension: int | None = None) -> Floats:
    """`values` as rows (n, d). A flat array holds points on a line."""
    given = finite_array(values, name)
    points = given[:, None] if given.ndim == 1 else given
    if points.ndim != 2 or not points.size or dimension not in (None, points.shape[1]):
        raise InputError(f"Expected {name} of shape (n, {dimension or 'd'}), got {given.shape}.")
    return points


def as_generator(seed: Seed) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError) as error:
        raise InputError(f"seed must be an integer ≥ 0 or a Generator, got {seed!r}.") from error


def require_counts(**named: object) -> None:
    for name, value in named.items():
        if not isinstance(value, Integral) or int(value) < 1:
            raise InputError(f"{name} must be a positive integer, got {value!r}.")


def require_numbers(*, zero: bool, **named: object) -> None:
    """Each must be finite and above 0. `zero` allows 0 as well."""
    for name, value in named.items():
        if not (isinstance(value, Real) and 0 <= float(value) < math.inf and (zero or value)):
            raise InputError(f"{name} must be a number {'≥' if zero else '>'} 0, got {value!r}.")


def require_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be {' or '.join(map(repr, choices))}, got {value!r}.")
