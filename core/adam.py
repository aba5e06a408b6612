"""Adam (Kingma and Ba, 2015): gradient descent with a step size for each parameter."""

import numpy as np

from contnet.arrays import Floats

_MEAN_DECAY = 0.9


class Adam:
    """Keeps running means of the gradient and of its square, for `size` parameters."""

    def __init__(self, size: int, square_decay: float = 0.999, floor: float = 1e-8) -> None:
        self._mean, self._square = np.zeros((2, size))
        self._square_decay, self._floor, self._steps = square_decay, floor, 0

    def change(self, gradient: Floats) -> Floats:
        """What to take off the parameters at a learning rate of 1."""
        self._steps += 1
        self._mean += (1 - _MEAN_DECAY) * (gradient - self._mean)
        self._square += (1 - self._square_decay) * (gradient**2 - self._square)
        spread = np.sqrt(self._square / (1 - self._square_decay**self._steps)) + self._floor
        return np.asarray(self._mean / (1 - _MEAN_DECAY**self._steps) / spread)
