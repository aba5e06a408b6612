"""95% confidence intervals over runs, whether independent or sharing rows."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtri, stdtrit

_MISS = 0.05


class Side(StrEnum):
    """What an interval says of one error beside another. The values are the report's words."""

    BELOW = "better"
    ABOVE = "worse"
    LEVEL = "level"
    """It holds no difference that would matter."""
    UNDECIDED = "not decided"
    """It holds both no difference and one that would matter."""


def by_side(cases: Sequence[tuple[Side, str]]) -> str:
    """The texts under their verdicts, as in `Better: relu; erf. Not decided: laplace.`"""
    groups = {side: [text for found, text in cases if found == side] for side in Side}
    return " ".join(
        f"{side.capitalize()}: {'; '.join(texts)}." for side, texts in groups.items() if texts
    )


class Interval(NamedTuple):
    estimate: float
    low: float
    high: float

    def columns(self, name: str) -> dict[str, float]:
        return {name: self.estimate, f"{name}_low": self.low, f"{name}_high": self.high}

    def within(self, least: float, most: float) -> "Interval":
        """Without the values that the quantity cannot take, which costs no coverage."""
        return Interval(self.estimate, max(self.low, least), min(self.high, most))

    def signed(self, digits: int = 2) -> str:
        """`+0.44 (−0.20 to +1.08)`, or the estimate alone if there is no interval."""
        middle, low, high = (f"{end:+z.{digits}f}".replace("-", "−") for end in self)
        return middle if math.isnan(self.low) else f"{middle} ({low} to {high})"

    def side(self, null: float, least: float, most: float) -> "Side":
        """Where it lies. A value from `least` to `most` is too near to `null` to matter."""
        if self.high < null:
            return Side.BELOW
        if self.low > null:
            return Side.ABOVE
        return Side.LEVEL if least <= self.low and self.high <= most else Side.UNDECIDED

    @classmethod
    def in_row(cls, row: Mapping[Hashable, Any], name: str) -> "Interval":
        """The inverse of `columns`."""
        return cls(row[name], row[f"{name}_low"], row[f"{name}_high"])


def mean_interval(values: ArrayLike, comparisons: int = 1) -> Interval:
    """Student's interval for a mean, widened so that `comparisons` of them hold at once."""
    sample = np.asarray(values, dtype=float)
    quantile = float(stdtrit(len(sample) - 1, 1 - _MISS / (2 * comparisons)))
    mean, reach = float(sample.mean()), quantile * sample.std(ddof=1) / math.sqrt(len(sample))
    return Interval(mean, mean - reach, mean + reach)


def geometric_interval(values: ArrayLike, comparisons: int = 1) -> Interval:
    """`mean_interval` on the logarithms of positive values."""
    with np.errstate(over="ignore"):  # Two runs can leave the ratio unbounded.
        return Interval(*np.exp(mean_interval(np.log(np.asarray(values)), comparisons)))


def percent_interval(events: ArrayLike) -> Interval:
    """Wilson's interval for the percentage of `events` that are true."""
    sample = np.asarray(events, dtype=bool)
    share, pull = float(sample.mean()), float(ndtri(1 - _MISS / 2)) ** 2 / len(sample)
    reach = math.sqrt(pull * share * (1 - share) + pull**2 / 4)
    low, high = ((share + pull / 2 + side * reach) / (1 + pull) for side in (-1, 1))
    return Interval(100 * share, 100 * max(low, 0.0), 100 * min(high, 1.0))


def percent_change_interval(before: ArrayLike, after: ArrayLike) -> Interval:
    """Newcombe's interval for a difference of two percentages, made from their Wilson intervals.

    It takes the samples as independent, so it errs on the wide side for pairs that tend to agree.
    """
    old, new = percent_interval(before), percent_interval(after)
    change = new.estimate - old.estimate
    down = math.hypot(new.estimate - new.low, old.high - old.estimate)
    up = math.hypot(new.high - new.estimate, old.estimate - old.low)
    return Interval(change, change - down, change + up).within(-100, 100)


def interval_text(row: Mapping[Hashable, Any], name: str, form: str) -> str:
    """`0.80 (0.71 to 0.90)`, from the columns that `Interval.columns` gave a frame's row."""
    return f"{row[name]:{form}} ({row[f'{name}_low']:{form}} to {row[f'{name}_high']:{form}})"


def mean_columns(runs: pd.DataFrame, names: Sequence[str]) -> dict[str, float]:
    """The mean and interval of each named column."""
    return {key: end for n in names for key, end in mean_interval(runs[n]).columns(n).items()}


def summarise(
    runs: pd.DataFrame, keys: list[str], row: Callable[[pd.DataFrame], Mapping[str, Any]]
) -> pd.DataFrame:
    """A row for each value of the `keys`, in their order in `runs`."""
    groups = runs.groupby(keys, sort=False, dropna=False)
    return pd.DataFrame({**dict(zip(keys, names, strict=True)), **row(g)} for names, g in groups)


class Resampled(NamedTuple):
    """A mean over runs that share rows, with its standard error and degrees of freedom."""

    mean: float
    error: float
    freedom: float

    def interval(self) -> Interval:
        reach = float(stdtrit(self.freedom, 1 - _MISS / 2)) * self.error
        return Interval(self.mean, self.mean - reach, self.mean + reach)


def resampled_mean(values: ArrayLike, overlap: float, common_variance: float = 0.0) -> Resampled:
    """Nadeau and Bengio's (2003) corrected resampled t, for J runs that correlate by `overlap`.

    The mean has the variance (1/J + overlap/(1 − overlap))·s². An error that is the same in all
    runs, as that of one test set is, leaves no trace in s²: it is added as `common_variance`,
    and the degrees of freedom are then Satterthwaite's. One run gives no standard error.
    """
    sample = np.asarray(values, dtype=float)
    if len(sample) < 2:
        return Resampled(float(sample.mean()), math.nan, math.nan)
    between = (1 / len(sample) + overlap / (1 - overlap)) * float(sample.var(ddof=1))
    total = between + common_variance
    share = max(between / total, 1e-3) if total else 1.0
    return Resampled(float(sample.mean()), math.sqrt(total), (len(sample) - 1) / share**2)
