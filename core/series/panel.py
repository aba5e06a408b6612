"""Rows in time as a matrix with a line for each series, and the quick sums that are made on it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view

from contnet.arrays import Floats, Indices, blocks

_CELLS_AT_ONCE = 2**18
_LEAST_WEIGHT = 0.01
_JUMP_WINDOW, _JUMP_RATIO = 5, 2.2
"""A jump moves the median of so many points so many times as far as it moves anywhere else."""
_MOST_JUMPS, _LEAST_JUMP = 3, 0.6
"""A series has so many at most, each at least this share of the largest."""
_SUDDEN_RATIO = 4
"""Each comes in a single step, which is so many times the mean change."""
_FEWEST_FOR_A_JUMP = 20


@dataclass(frozen=True)
class Panel:
    """Each row's `series`, numbered from 0, its step on the timeline, and its weight.

    A matrix of the panel is (series, lags). Lag 0 is a series' own last step, and NaN is a gap.
    """

    series: Indices
    steps: Indices
    weights: Floats

    @cached_property
    def last(self) -> Indices:
        """The last step of each series."""
        last = np.full(self.series.max() + 1, self.steps.min())
        np.maximum.at(last, self.series, self.steps)
        return last

    @cached_property
    def lags(self) -> Indices:
        return self.last[self.series] - self.steps

    @cached_property
    def shape(self) -> tuple[int, int]:
        return len(self.last), int(self.lags.max()) + 1

    @cached_property
    def _counted(self) -> Floats:
        """Every step of a series counts alike, so one with next to no weight must be a gap."""
        is_light = self.weights < _LEAST_WEIGHT * self.means(self.weights)[self.series]
        return np.where(is_light & (self.lags > 0), 0, self.weights)

    def matrix(self, values: Floats) -> Floats:
        """The mean of the rows' `values` in each cell."""
        cells, size = self.series * self.shape[1] + self.lags, self.shape[0] * self.shape[1]
        totals = np.bincount(cells, self._counted, size)
        means = np.bincount(cells, self._counted * values, size) / np.where(totals, totals, np.nan)
        return means.reshape(self.shape)

    def at_rows(self, matrix: Floats) -> Floats:
        return matrix[self.series, self.lags]

    def means(self, values: Floats) -> Floats:
        """The mean of the rows' `values` in each series."""
        return np.bincount(self.series, values) / np.bincount(self.series)


def smoothed(matrix: Floats, cycle: int, reach: int) -> tuple[Floats, Floats]:
    """Each series' level, and its mean pattern over a `cycle`. Neither has gaps.

    The level is a local line through the points within `reach` steps.
    """
    level, pattern = np.zeros((2, *matrix.shape))
    for part in blocks(len(matrix), 1 + _CELLS_AT_ONCE // matrix.shape[1]):
        level[part] = _local_lines(matrix[part], reach)
        if cycle > 1 and matrix.shape[1] >= 2 * cycle:
            left = np.pad(matrix[part] - level[part], ((0, 0), (0, cycle)), constant_values=np.nan)
            cycles = left[:, : left.shape[1] // cycle * cycle].reshape(len(left), -1, cycle)
            counts = np.isfinite(cycles).sum(axis=1)
            means = np.nansum(cycles, axis=1) / np.where(counts > 1, counts, np.inf)
            pattern[part] = means[:, np.arange(matrix.shape[1]) % cycle]
            level[part] = _local_lines(matrix[part] - pattern[part], reach)
    return level, pattern


def _local_lines(matrix: Floats, reach: int) -> Floats:
    """Far from any point, the level is the series' mean."""
    mean, offsets = np.nanmean(matrix, axis=1, keepdims=True), np.linspace(-1, 1, 2 * reach + 1)
    known, values = np.isfinite(matrix).astype(np.float64), np.nan_to_num(matrix - mean)

    def summed(cells: Floats, power: int) -> Floats:
        window = (1 - np.abs(offsets)) * offsets**power
        return np.asarray(scipy.signal.fftconvolve(cells, window[None], "same", axes=1))

    count, first, second = summed(known, 0) + 1e-6, summed(known, 1), summed(known, 2) + 1e-3
    fitted = second * summed(values, 0) - first * summed(values, 1)
    return np.asarray(mean + fitted / (count * second - first**2))


def without_jump(histories: Floats, cycle: int) -> Floats:
    """The histories, with all that came before each great jump moved to the level after it.

    A Gaussian process would take such a jump for the start of a slope.
    """
    moved, fewest = histories.copy(), max(_FEWEST_FOR_A_JUMP, 2.5 * cycle)
    for part in blocks(len(histories), 1 + _CELLS_AT_ONCE // histories.shape[1]):
        rows = np.arange(len(histories))[part]
        rows = rows[(np.abs(np.diff(histories[rows])) > 0).sum(axis=1) >= fewest]
        # A jump leaves a trace in the seasons' pattern, so it is measured again without that.
        for _ in range(3):
            if len(rows):
                pattern = smoothed(moved[rows], cycle, max(3 * cycle, 6))[1]
                jumps = _jumps(histories[rows] - pattern)
                moved[rows], rows = histories[rows] - jumps, rows[jumps.any(axis=1)]
    return moved


def _jumps(values: Floats) -> Floats:
    """What jumps add to the `values` (series, lags) before them. An outlier moves no median."""
    lags, is_known = np.arange(values.shape[1]), np.isfinite(values[:, 1:])
    # A gap has the value that follows it.
    values = np.take_along_axis(values, np.maximum.accumulate(lags * np.isfinite(values), 1), 1)
    # The latest point alone may be an outlier, so it is mirrored and not repeated.
    padded = np.pad(values, ((0, 0), (_JUMP_WINDOW - 1,) * 2), "reflect")
    medians = np.median(sliding_window_view(padded, _JUMP_WINDOW, axis=1), axis=2)
    shifts, changes = medians[:, _JUMP_WINDOW:] - medians[:, :-_JUMP_WINDOW], np.diff(values)
    shifts -= np.nanmedian(np.where(is_known, shifts, np.nan), axis=1, keepdims=True)
    sizes, agreement, width = np.abs(shifts) * is_known, shifts * changes, 2 * _JUMP_WINDOW - 1
    is_jump = agreement == scipy.ndimage.maximum_filter1d(agreement, width)
    is_jump &= sizes > _LEAST_JUMP * sizes.max(axis=1, keepdims=True)
    usual = np.abs(changes).mean(axis=1, keepdims=True, where=is_known & ~is_jump)
    is_jump &= np.sign(shifts) * changes > np.maximum(sizes / 2, _SUDDEN_RATIO * usual)
    is_other = ~scipy.ndimage.maximum_filter1d(is_jump, width)
    others = np.maximum((sizes * is_other).max(axis=1, keepdims=True), usual)
    least = sizes.min(axis=1, keepdims=True, where=is_jump, initial=np.inf)
    is_jump &= (least > _JUMP_RATIO * others) & (is_jump.sum(axis=1, keepdims=True) <= _MOST_JUMPS)
    return np.pad(np.cumsum(shifts * is_jump, axis=1), ((0, 0), (1, 0)))


def seasonal_naive(histories: Floats, season: int, horizon: int) -> Floats:
    """The latest value at the same step of the `season` or, if there is none, the latest of all."""
    latest = np.repeat(histories[:, :1], season, axis=1)
    for start in range(0, histories.shape[1], season)[::-1]:
        cycle = histories[:, start : start + season]
        np.copyto(latest[:, : cycle.shape[1]], cycle, where=np.isfinite(cycle))
    return latest[:, -np.arange(1, horizon + 1) % season]


def find_period(matrix: Floats) -> tuple[float, ...]:
    """For times with no calendar: the shortest lag at which the series' changes plainly repeat."""
    changes = np.diff(matrix, axis=1)
    count, known = changes.shape[1], np.isfinite(changes)
    if count < 11 or not known.any():
        return ()
    changes = np.nan_to_num(changes)
    changes -= known * changes.sum(axis=1, keepdims=True) / np.maximum(known.sum(1), 1)[:, None]
    changes /= np.maximum(changes.std(axis=1, keepdims=True), 1e-300)
    power = (np.abs(np.fft.rfft(changes, 2 * count)) ** 2).sum(axis=0)
    alike = np.fft.irfft(power)[: count // 2 + 2]
    chance = np.sqrt((2 * np.log(len(alike)) + 12) / known.sum())
    if alike[2:].max() <= alike[0] * np.clip(chance, 0.1, 0.45):
        return ()
    # Smooth changes are alike at short lags too, so a season must come after a trough.
    peaks = (alike > 0.8 * alike[2:].max()) & (np.minimum.accumulate(alike) < 0)
    peaks[:-1] &= alike[:-1] >= alike[1:]
    return (float(peaks.argmax()),) if peaks.any() else ()
