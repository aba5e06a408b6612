"""Type names that the whole package shares."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]

Progress: TypeAlias = Callable[[str, float, float], None]
"""Receives a stage's name, the work done in it and its total work."""


def no_progress(stage: str, done: float, total: float) -> None:
    """The `Progress` that shows nothing."""
