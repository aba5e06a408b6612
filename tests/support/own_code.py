"""A user's folder, with kernels and an experiment that import a file beside them."""

from pathlib import Path

KERNEL = """
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.spatial.distance import cdist

import beside
from contnet.kernels import Kernel

WIDTH = {width}


def function(X, Y):
    return np.exp(-beside.raised(cdist(X, Y) / WIDTH))


@dataclass(frozen=True)
class Mine(Kernel):
    width: float
    tags = {{"a", "set", "of", "strings"}}

    def matrix(self, x, y):
        return np.exp(-beside.raised(cdist(x, y) / self.width))


instance = Mine(WIDTH)


def late(X, Y):
    from beside import raised

    return np.exp(-raised(cdist(X, Y) / WIDTH))


@cache
def rate():
    return beside.raised(1 / WIDTH)


def cached(X, Y):
    return np.exp(-cdist(X, Y) * rate())
"""
EXPERIMENT = """
import pandas as pd

from beside import raised
from contnet.reproducers import Config, Experiment


class Settings(Config):
    sizes: list[int] = [2, 3]


def power(cell, data, resources):
    config, at = cell
    return [{"n": config.sizes[at], "value": raised(config.sizes[at])}]


def compute(config, context):
    rows = context.run_cells("", power, [(config, at) for at in range(len(config.sizes))])
    return {"powers": pd.DataFrame(rows).groupby("n").max()}


EXPERIMENT = Experiment(
    "letters", compute, Settings, documents=lambda *_: {"note.md": "first draft"}
)
"""


def write_own_code(width=4, power=1):
    Path("mine").mkdir(exist_ok=True)
    Path("mine/beside.py").write_text(f"def raised(x):\n    return x**{power}\n")
    Path("mine/kernel.py").write_text(KERNEL.format(width=width))
    Path("mine/experiment.py").write_text(EXPERIMENT)
