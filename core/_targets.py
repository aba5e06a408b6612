"""Classes as regression targets."""

import numpy as np

from contnet._types import Floats, Indices


def one_against_all(labels: Indices, classes: int) -> Floats:
    """Targets (n, classes): +1 for a row's class and −1 for the others."""
    return np.where(labels[:, None] == np.arange(classes), 1.0, -1.0)
