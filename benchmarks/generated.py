"""Seeded tables of many kinds, of which any number of fresh rows can be drawn.

A kind of column gives the features and a signal of about unit variance. A kind of target turns
that signal into numbers or labels.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import expit

from contnet.arrays import Floats

Columns = tuple[pd.DataFrame, Floats]
"""Some rows' features, and their signal."""


def _numbers(world: Generator, random: Generator, rows: int) -> Columns:
    """Two of the four columns matter."""
    x, phase = random.normal(size=(rows, 4)), world.uniform(0, 6)
    return pd.DataFrame(x, columns=[*"abcd"]), 0.8 * x[:, 0] + 0.85 * np.sin(1.5 * x[:, 1] + phase)


def _levels(world: Generator, random: Generator, rows: int, count: int) -> tuple[Any, Floats]:
    """A category of which some levels are far more common than others, and its effects."""
    shares = 1 / np.arange(2, count + 2)
    codes = random.choice(count, rows, p=shares / shares.sum())
    return np.char.add("level ", codes.astype(str)), world.normal(size=count)[codes]


def _mixed(world: Generator, random: Generator, rows: int) -> Columns:
    """A skewed amount with gaps, a date and a category."""
    logs, days = random.normal(size=rows), random.integers(0, 1500, rows)
    labels, effects = _levels(world, random, rows, 8)
    amounts = np.where(random.random(rows) < 0.1, np.nan, np.round(100 * np.exp(logs), 2))
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")
    frame = pd.DataFrame({"amount": amounts, "date": dates, "kind": labels})
    return frame, 0.7 * logs + 0.6 * effects + (days - 750) / 1000


def _categories(world: Generator, random: Generator, rows: int) -> Columns:
    """So few rows differ that most have copies."""
    (first, large), (second, small) = (_levels(world, random, rows, count) for count in (6, 4))
    return pd.DataFrame({"first": first, "second": second}), 0.8 * large + 0.6 * small


def _many_levels(world: Generator, random: Generator, rows: int) -> Columns:
    """Fresh rows have some levels that training lacks."""
    (labels, effects), x = _levels(world, random, rows, 150), random.normal(size=rows)
    return pd.DataFrame({"shop": labels, "x": x}), 0.7 * effects + 0.7 * x


def _text(world: Generator, random: Generator, rows: int) -> Columns:
    """Six words, of which a few matter, beside a number."""
    words = np.array(["".join(each) for each in world.choice([*"aeioubdklmnrst"], (60, 6))])
    effects = np.r_[world.choice([-0.7, 0.7], 10), np.zeros(50)]
    chosen, x = random.integers(0, 60, (rows, 6)), random.normal(size=rows)
    frame = pd.DataFrame({"note": [" ".join(each) for each in words[chosen]], "x": x})
    return frame, effects[chosen].sum(axis=1) + 0.7 * x


def _visits(naming: str, world: Generator, random: Generator, rows: int) -> Columns:
    """Each patient has a level and five rows. Fresh rows have other patients."""
    count = rows // 5 + 1
    numbers = 1000 + random.choice(900_000, count, replace=False)
    columns: dict[str, dict[str, Any]] = {
        "named": {"patient": [f"p{number}x" for number in numbers]},
        "numbered": {"patient": numbers},
        "described": {
            "age": random.integers(20, 80, count),
            "height": random.integers(150, 195, count),
            "weight": np.round(random.normal(75, 12, count), 1),
        },
    }
    who, x = random.permutation(np.arange(rows) // 5), random.normal(size=rows)
    frame = pd.DataFrame(columns[naming]).iloc[who].reset_index(drop=True)
    return frame.assign(x=x), 1.2 * random.normal(size=count)[who] + 0.6 * x


COLUMNS: dict[str, Callable[[Generator, Generator, int], Columns]] = {
    "numbers": _numbers,
    "mixed": _mixed,
    "categories": _categories,
    "many levels": _many_levels,
    "text": _text,
}


NEW_SUBJECTS = {
    f"new patients, {naming}": partial(_visits, naming)
    for naming in ("named", "numbered", "described")
}


def _noise(signal: Floats, random: Generator) -> Floats:
    return random.normal(size=len(signal))


def _happens(logits: Floats, random: Generator) -> NDArray[np.bool_]:
    return np.asarray(random.random(len(logits)) < expit(logits))


def _many_classes(signal: Floats, random: Generator) -> NDArray[Any]:
    """Each of ten classes is likeliest near a signal of its own, and the later ones are rarer."""
    logits = -2 * (signal[:, None] - np.linspace(-2, 2, 10)) ** 2 - np.arange(10) / 5
    return np.asarray(
        np.array([*"dhafjbicge"])[(logits + random.gumbel(size=logits.shape)).argmax(axis=1)]
    )


_Target = Callable[[Floats, Generator], NDArray[Any]]
NUMBERS: dict[str, _Target] = {
    "smooth": lambda s, random: 10 + s + 0.3 * (1 + expit(2 * s)) * _noise(s, random),
    "skewed": lambda s, random: np.exp(0.6 * s + 0.5 * _noise(s, random)),
    "counts": lambda s, random: random.poisson(np.exp(1 + 0.6 * s)),
    "rare counts": lambda s, random: random.poisson(0.06 * np.exp(0.6 * s)),
    "mostly zero": lambda s, random: (
        _happens(s - 2.5, random) * np.exp(5 + 0.2 * s + 0.7 * _noise(s, random))
    ),
    "capped": lambda s, random: np.minimum(50 + 10 * s + 5 * _noise(s, random), 58),
    "ratings": lambda s, random: np.clip(np.round(3.5 + s + 0.6 * _noise(s, random)), 1, 5),
    "noise": _noise,
}
CLASSES: dict[str, _Target] = {
    "two classes": lambda s, random: np.where(_happens(2 * s, random), "yes", "no"),
    "20% positive": lambda s, random: np.where(_happens(2 * s - 2.2, random), "yes", "no"),
    "5% positive": lambda s, random: np.where(_happens(s - 3.4, random), "yes", "no"),
    "1% positive": lambda s, random: np.where(_happens(1.5 * s - 5.6, random), "yes", "no"),
    "ten classes": _many_classes,
    "coin": lambda s, random: np.where(_happens(0 * s, random), "yes", "no"),
}


_DRAWS = 200
"""The best prediction and its loss are each found from half of so many draws of a row's target."""


class Rows(NamedTuple):
    """Some rows' features and targets, and the signal that the targets were drawn from."""

    x: pd.DataFrame
    y: NDArray[Any]
    signal: Floats


@dataclass(frozen=True)
class Case:
    """A table with so many training `rows`. The `seed` decides its effects, and its rows."""

    target: str
    columns: str
    rows: int
    seed: int

    def training(self) -> Rows:
        return self._drawn(self.rows, 1)

    def fresh(self, rows: int) -> Rows:
        return self._drawn(rows, 2)

    def luck(self, rows: Rows) -> float:
        """How much more the best possible predictions lose on these rows than is to be expected.

        The loss is the squared error or the share of wrong classes. This is 0 on average.
        """
        draw, random = (NUMBERS | CLASSES)[self.target], np.random.default_rng(self.seed)
        signal = rows.signal
        again = draw(np.tile(signal, _DRAWS), random).reshape(_DRAWS, -1)
        own, again, others = rows.y, *np.split(again, 2)
        if self.target in NUMBERS:
            best = others.mean(axis=0)
            return float(np.mean((own - best) ** 2) - np.mean((again - best) ** 2))
        labels = np.unique(others)
        best = labels[(others[..., None] == labels).sum(axis=0).argmax(axis=1)]
        return float(np.mean(own != best) - np.mean(again != best))

    def _drawn(self, rows: int, stream: int) -> Rows:
        key = [self.seed, self.rows, *self.target.encode()]
        world, random = (np.random.default_rng([each, *key]) for each in (0, stream))
        frame, signal = (COLUMNS | NEW_SUBJECTS)[self.columns](world, random, rows)
        return Rows(frame, (NUMBERS | CLASSES)[self.target](signal, random), signal)
