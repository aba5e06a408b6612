"""Forecasts of many series, as a mixture of the Gaussian processes of all the prior's settings.

Nothing is optimised. A series weighs each setting, on each scale, by its likelihood and by how well
it suits the other series. A history runs from its latest point back, so that a short one is a
leading block of a long one, and one Cholesky factor serves them all.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from contnet.arrays import Floats, Indices, blocks
from contnet.series.prior import Variogram, draw_settings, variogram
from contnet.series.search import Sampler, resampled, settings_near

_MOST_POINTS = 730
"""A forecast rests on so many points at most. If it needs a longer memory, half are spread out."""
_CYCLES_REMEMBERED = 2
_MOST_GAPS = 100
"""A history with more gaps than this is quicker with a factor of its own."""
_SETTINGS_IF_CHEAP, _SETTINGS, _SETTINGS_IF_COSTLY = 2048, 256, 96
_LONG_POINTS, _MANY_SERIES = 400, 50
"""Each setting is costly if there are so many series of so many points."""
_FEW_SERIES, _LITTLE_WORK = 5, 100_000
"""Each setting is cheap for so few series, with about the work of a single one of 220 points."""
_TEMPERED_POINTS = 30
"""No setting is true, so the evidence of more points than this grows only slowly."""
_TEMPERING, _TEMPERING_IF_FEW = 0.8, 0.3
"""That is tempered by this power. A few series must lean more on their own evidence."""
_SEARCHES = 6
"""A quarter of the settings are spread evenly. The rest follow the evidence, in so many turns."""
_ROUNDS = 3
_LEAST_WEIGHT = 2e-4
_SLOPE_KEPT = (1.0, 0.8, 0.6)
"""So much of a slope that wanders is followed on the plain, root and log scales."""
_LEAST_SEASON, _SURE = 0.1, 0.9
"""A series has a season if that is so likely to be at least this large, beside its other parts."""
_MOST_ZEROS = 0.2
"""A series with a larger share of zeros stays on the plain scale."""
_HORIZONS_SOLVED = 48
"""The variance is exact at so many horizons, and interpolated between them."""
_CELLS_AT_ONCE = 2**18


class Forecasts(NamedTuple):
    """The `middle` (series, horizon) of each forecast, and a standard deviation on either side.

    On a curved scale, the noise lifts the `mean` above the middle.
    """

    low: Floats
    middle: Floats
    high: Floats
    mean: Floats
    seasons: dict[float, NDArray[np.bool_]]
    """For each period that was tried, these series (series,) have such a season."""


def extrapolate(
    histories: Floats,
    periods: Sequence[float],
    horizon: int,
    *,
    memory: int,
    collections: Indices,
    may_curve: bool,
    stepped: Callable[[float], None] = lambda share: None,
) -> Forecasts:
    """Forecast the `histories` (series, lags), in which NaN is a gap and lag 0 is never one.

    It looks back at least `memory` steps. The series of each of the `collections` (series,) learn
    their prior from each other. If they `may_curve`, those that are never negative are also tried
    on the root and log scales.
    """
    periods = [period for period in periods if histories.shape[1] > 1.3 * period]
    scales = _Scales.of(histories, may_curve=may_curve)
    groups = list(_groups(histories, scales, periods, memory))
    count = _affordable(groups, np.bincount(collections).max())
    is_sampled = count > _SETTINGS  # With fewer settings, too few would keep any weight.
    reach = max((int(group.lags[-1]) for group in groups), default=0) + horizon

    def evidence(settings: Floats) -> NDArray[Any]:
        logs = np.zeros((len(settings), scales.count, len(histories)), np.float32)
        for own, setting in zip(logs, settings, strict=True):
            curve = variogram(setting, periods, reach)
            for group in groups:
                own[:, group.rows] = group.evidence(
                    curve, _TEMPERING_IF_FEW if is_sampled else _TEMPERING
                )
            stepped(0.6 / count)
        logs[:, 1:, ~scales.curves] = -np.inf
        return logs

    def weighed(logs: NDArray[Any], prior: Floats | None) -> NDArray[Any]:
        for collection in np.unique(collections):
            members = collections == collection
            logs[:, :, members] = _posterior(logs[:, :, members], prior)
        return logs

    settings, draws = draw_settings(periods, count // 4), count * 3 // 4 // _SEARCHES
    weights, sampler = evidence(settings), Sampler(settings)
    for _ in range(_SEARCHES):
        if is_sampled:
            more = sampler.extend(weighed(weights.copy(), sampler.prior).sum(axis=(1, 2)), draws)
        else:
            more = settings_near(settings, _posterior(weights).sum(axis=(1, 2)), draws)
        settings, weights = np.r_[settings, more], np.concatenate([weights, evidence(more)])
    weights = weighed(weights, sampler.prior if is_sampled else None)
    if is_sampled:
        settings, weights = _fewer(settings, weights)

    means, squares = np.zeros((2, scales.count, len(histories), horizon))
    chances = np.zeros((len(periods), len(histories)))
    for own, setting in zip(weights, settings, strict=True):
        curve = variogram(setting, periods, reach)
        chances += np.outer(np.array(curve.seasons) > _LEAST_SEASON, own.sum(axis=0))
        for group in groups:
            for rows, mean, variance in group.forecasts(curve, own.any(axis=0), horizon):
                means[:, rows] += own[:, rows, None] * mean
                squares[:, rows] += own[:, rows, None] * (variance + mean**2)
        stepped(0.4 / len(settings))
    shares = weights.sum(axis=0, dtype=np.float64)[:, :, None]
    means, squares = (each / np.maximum(shares, 1e-300) for each in (means, squares))
    variances = np.maximum(squares - means**2, 0)
    deviations = _with_doubts(np.sqrt(variances), histories)

    def mixed(changes: Floats, noise: Floats | None = None) -> Floats:
        return np.asarray(histories[:, :1] + (shares * scales.back(changes, noise)).sum(axis=0))

    # Only the first step's variance counts as noise. Doubt about a far level would only inflate it.
    mean, moves = mixed(means, variances[:, :, :1]), np.nanstd(histories, axis=1) > 0
    seasons = dict(zip(periods, moves & (chances > _SURE), strict=True))
    low, middle, high = (mixed(means + side * deviations) for side in (-1, 0, 1))
    return Forecasts(low, middle, high, mean, seasons)


def _affordable(groups: Sequence["_Group"], series: int) -> int:
    """How many settings to try. A few short `series` cost little, and have no others to lean on."""
    work = sum(len(group.lags) * (len(group.lags) + 20 * len(group.rows)) for group in groups)
    if series <= _FEW_SERIES and work < 3 * _LITTLE_WORK:
        return _SETTINGS_IF_CHEAP // (1 if work < _LITTLE_WORK else 2)
    long_series = sum(len(group.rows) for group in groups if len(group.lags) > _LONG_POINTS)
    return _SETTINGS_IF_COSTLY if long_series > _MANY_SERIES else _SETTINGS


def _fewer(settings: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """A sample of the settings, whose `weights` (settings, scales, series) stand for them all."""
    shares = weights.max(axis=(1, 2))
    kept, counts = np.unique(resampled(shares, 2 * _SETTINGS), return_counts=True)
    weights = weights[kept] * (counts / shares[kept])[:, None, None]
    return settings[kept], weights / weights.sum(axis=(0, 1))


def _posterior(logs: Floats, first: Floats | None = None) -> Floats:
    """Weights (settings, scales, series) from log likelihoods, with the prior that EM finds.

    It starts from the prior `first` (settings,), or else from an even one.
    A series' prior comes from the other series alone, or it would count its own evidence again.
    """
    likelihoods = np.exp(logs - logs.max(axis=(0, 1)))
    first = np.full(len(logs), 1 / len(logs)) if first is None else first
    prior = first = (first[:, None, None] / logs.shape[1]).astype(logs.dtype)
    for _ in range(_ROUNDS):
        weights = likelihoods * prior
        weights /= weights.sum(axis=(0, 1))
        prior = weights.sum(axis=2, keepdims=True) - weights
        prior += first
    weights[weights < _LEAST_WEIGHT] = 0
    return np.asarray(weights / weights.sum(axis=(0, 1)))


def _with_doubts(deviations: Floats, histories: Floats) -> Floats:
    """The standard deviations, widened as Student's are for a series of few points.

    A single point shows no change, so it is given changes of its own size.
    """
    changes = np.isfinite(histories).sum(axis=1) - 1
    deviations[:, changes == 0] = np.sqrt(1 + np.arange(deviations.shape[2])) / 4
    widths = scipy.special.stdtrit(np.clip(changes, 1, 30), 0.9) / scipy.special.stdtrit(30, 0.9)
    return np.asarray(deviations * widths[:, None])


@dataclass(frozen=True)
class _Scales:
    """Each series over its size, plus a shift if it has zeros: as it is, its root and its log."""

    count: int
    sizes: Floats
    shifts: Floats
    latest: Floats
    curves: NDArray[np.bool_]

    @classmethod
    def of(cls, histories: Floats, *, may_curve: bool) -> Self:
        sizes = np.nanmean(np.abs(histories), axis=1, keepdims=True)
        sizes[sizes == 0] = 1
        zeros = (histories == 0).sum(axis=1) / np.isfinite(histories).sum(axis=1)
        curves = may_curve & (np.nanmin(histories, axis=1) >= 0) & (zeros <= _MOST_ZEROS)
        shifts = 0.1 * (zeros > 0)[:, None]
        latest = np.where(curves[:, None], histories[:, :1] / sizes + shifts, 1)
        return cls(3 if curves.any() else 1, sizes, shifts, latest, curves)

    def changes(self, rows: Indices, values: Floats) -> tuple[Floats, Floats]:
        """The differences (scales, rows, lags) from lag 0, and the logs of their Jacobians."""
        plain = values / self.sizes[rows]
        positive = np.where(self.curves[rows, None], plain + self.shifts[rows], 1)
        each = np.stack([plain, 2 * np.sqrt(positive), np.log(positive)][: self.count])
        logs = np.where(np.isnan(plain), 0, np.log(positive))[:, 1:].sum(axis=1)
        jacobians = -np.outer(np.arange(self.count) / 2, logs)
        return np.nan_to_num(each[:, :, 1:] - each[:, :, :1]), jacobians

    def back(self, changes: Floats, noise: Floats | None) -> Floats:
        """Changes (scales, series, horizon) on each scale, as changes in the series' units.

        Given the variances of some normal `noise` (scales, series, 1), it gives their means.
        """
        if self.count > 1:
            noise = np.zeros(self.count) if noise is None else noise
            root = np.maximum(np.sqrt(self.latest) + changes[1] / 2, 0) ** 2 + noise[1] / 4
            log = self.latest * np.expm1((changes[2] + noise[2] / 2).clip(max=10))
            changes = np.stack([changes[0], root - self.latest, log])
        return changes * self.sizes


class _Whitened(NamedTuple):
    """Some `rows` of a group with their `innovations` (scales, rows, lags), which are independent.

    If they have gaps, the innovations lie at right angles to the orthonormal `unknown` (rows,
    gaps, lags). `log_sizes` are half the log determinants of their covariances.
    """

    rows: Indices
    innovations: Floats
    log_sizes: Floats
    unknown: Floats | None


@dataclass(frozen=True)
class _Group:
    """The `rows` of the histories that are read at the same `lags`, after lag 0.

    `known` (rows, lags) is 1 at their points, and `within` is 1 up to their earliest ones. The
    weights in `recency` fade over a `span` of so many steps.
    """

    rows: Indices
    lags: Indices
    changes: Floats
    jacobians: Floats
    known: Floats
    within: Floats
    recency: Floats
    span: float
    distances: Indices

    @classmethod
    def of(
        cls, histories: Floats, rows: Indices, lags: Indices, scales: _Scales, season: float
    ) -> Self:
        values, lags = histories[np.ix_(rows, lags)], lags[1:]
        known = np.isfinite(values[:, 1:]).astype(np.float64)
        within = np.maximum.accumulate(known[:, ::-1], axis=1)[:, ::-1].copy()
        # A run of zeros tells little of a series' size, so it does not age what came before it.
        ages, span = np.cumsum(values[:, 1:] != 0, axis=1), max(3 * season, 20)
        recency = np.exp(-ages / span) * within
        recency /= np.maximum((recency * known).sum(axis=1, keepdims=True), 1e-300)
        distances = np.abs(lags[:, None] - lags)
        changes = scales.changes(rows, values)
        return cls(rows, lags, *changes, known, within, recency, span, distances)

    def _factor(self, curve: Variogram) -> Floats:
        """The Cholesky factor of the covariance of the differences from lag 0."""
        own, covariance = curve.whole[self.lags], (-curve.whole).take(self.distances)
        covariance += own
        covariance += own[:, None]
        covariance.flat[:: len(own) + 1] *= 1 + 1e-11
        return scipy.linalg.cholesky(covariance.T, True, True, check_finite=False)

    def _whitened(self, factor: Floats, chosen: Indices) -> Iterator[_Whitened]:
        """A gap is a free value, so its direction is projected out. That is exact."""
        gaps = (self.within[chosen] - self.known[chosen]).sum(axis=1).astype(np.intp)
        count, logs = len(self.lags), np.log(factor.diagonal())
        directions = scipy.linalg.lapack.dtrtri(factor, lower=1)[0].T if gaps.any() else factor
        for number in np.unique(gaps):
            alike = chosen[gaps == number]
            for part in blocks(len(alike), 1 + _CELLS_AT_ONCE // (count * (3 + number))):
                rows = alike[part]
                within, changes = self.within[rows], self.changes[:, rows]
                innovations = _solved(factor, changes.reshape(-1, count)).reshape(changes.shape)
                innovations *= within
                log_sizes, unknown = within @ logs, None
                if number:
                    places = np.nonzero(within > self.known[rows])[1].reshape(-1, number)
                    free = directions[places] * within[:, None]
                    roots = np.linalg.cholesky(free @ free.transpose(0, 2, 1))
                    unknown = np.linalg.inv(roots) @ free
                    along = innovations.transpose(1, 0, 2) @ unknown.transpose(0, 2, 1)
                    innovations -= (along @ unknown).transpose(1, 0, 2)
                    log_sizes += np.log(roots.diagonal(axis1=1, axis2=2)).sum(axis=1)
                yield _Whitened(rows, innovations, log_sizes, unknown)

    def evidence(self, curve: Variogram, tempering: float) -> Floats:
        """The tempered log likelihoods (scales, rows), each at its series' best overall size."""
        logs, counts = self.jacobians.copy(), np.maximum(self.known.sum(axis=1), 1)
        for rows, innovations, log_sizes, _ in self._whitened(
            self._factor(curve), np.arange(len(self.rows))
        ):
            variances = np.einsum("srl,srl->sr", innovations, innovations) / counts[rows]
            logs[:, rows] -= counts[rows] / 2 * np.log(variances + 1e-24) + log_sizes
        return np.asarray(logs * np.minimum(1, _TEMPERED_POINTS / counts) ** tempering)

    def forecasts(
        self, curve: Variogram, wanted: NDArray[Any], horizon: int
    ) -> Iterator[tuple[Indices, Floats, Floats]]:
        """Some `wanted` histories, and the means and variances (scales, rows, horizon) of changes.

        A series' variance is sized by its recent innovations, and further ahead by all of them.
        """
        if not len(chosen := np.flatnonzero(wanted[self.rows])):
            return
        factor, ahead = self._factor(curve), np.arange(1, horizon + 1)
        solved = np.unique(np.geomspace(1, horizon, _HORIZONS_SOLVED).round().astype(np.intp))
        solved = ahead if horizon <= _HORIZONS_SOLVED else solved
        whole = self._covariances(curve.whole, slice(1, horizon + 1))
        slope, drift = (self._covariances(each, solved) for each in (curve.slope, curve.drift))
        links = _solved(factor, whole[:, solved - 1].T).T
        places = np.interp(ahead, solved, np.arange(len(solved)))
        before, share = places.astype(np.intp), places % 1
        recent = 1 / (1 + (ahead / self.span) ** 2)

        def filled(known: Floats) -> Floats:
            return known[..., before] * (1 - share) + known[..., before + (share > 0)] * share

        for rows, innovations, _, unknown in self._whitened(factor, chosen):
            flat = _solved(factor, innovations.reshape(-1, len(factor)), transposed=True)
            weights = flat.reshape(innovations.shape)
            left = 2 * curve.whole[solved] - self.within[rows] @ links**2
            if unknown is not None:
                left += ((unknown @ links) ** 2).sum(axis=1)
            squares, counts = innovations**2, np.maximum(self.known[rows].sum(axis=1), 1)
            sizes = np.einsum("srl,rl->sr", squares, self.recency[rows])[:, :, None] * recent
            sizes += (squares.sum(axis=2) / counts)[:, :, None] * (1 - recent)
            unsure = 1 - curve.noise / np.maximum(left, curve.noise)  # A steady slope is kept.
            means = weights @ whole - filled(unsure * _overshoot(weights @ slope, weights @ drift))
            yield self.rows[rows], means, sizes * np.maximum(filled(left), 0)

    def _covariances(self, curve: Floats, ahead: Indices | slice) -> Floats:
        """Those (lags, steps) of the past differences from lag 0 with the ones so far `ahead`."""
        later = sliding_window_view(curve, len(curve) - self.lags[-1])[:, ahead][self.lags]
        return np.asarray(curve[self.lags, None] + curve[ahead] - later)


def _overshoot(slope: Floats, drift: Floats) -> Floats:
    """What to take off the changes (scales, rows, horizon) that an unsteady trend would bring.

    Growth seldom compounds, so on a curved scale a rise goes on as a straight line.
    """
    dropped = (1 - np.array(_SLOPE_KEPT[: len(slope)]))[:, None, None] * slope
    if len(slope) > 1:
        root, log = np.maximum(slope + drift, 0)[1:]
        dropped[1] += root - 2 * (np.sqrt(1 + root) - 1)
        dropped[2] += log - np.log1p(log)
    return np.asarray(dropped)


def _solved(factor: Floats, rows: Floats, *, transposed: bool = False) -> Floats:
    """The inverse of the triangular `factor`, or of its transpose, times each of the `rows`."""
    return np.asarray(scipy.linalg.blas.dtrsm(1.0, factor, rows.T, lower=1, trans_a=transposed).T)


def _groups(
    histories: Floats, scales: _Scales, periods: Sequence[float], memory: int = 0
) -> Iterator[_Group]:
    """One group of all the histories with few gaps, and one for each of the others."""
    reach = max(_MOST_POINTS, memory, int(_CYCLES_REMEMBERED * max(periods, default=1)))
    known, season = np.isfinite(histories[:, :reach]), periods[0] if periods else 1
    lags = _thinned(np.flatnonzero(known.any(axis=0)), _MOST_POINTS, season)
    lengths = len(lags) - known[:, lags][:, ::-1].argmax(axis=1)
    is_alone = lengths - known[:, lags].sum(axis=1) > _MOST_GAPS
    shared = np.flatnonzero(~is_alone)
    if len(shared) and (longest := lengths[shared].max()) > 1:
        yield _Group.of(histories, shared, lags[:longest], scales, season)
    for row in np.flatnonzero(is_alone):
        own = _thinned(np.flatnonzero(known[row]), _MOST_POINTS // 2, season)
        yield _Group.of(histories, np.array([row]), own, scales, season)


def _thinned(lags: Indices, most: int, season: float) -> Indices:
    """The latest lags and, if there are too many, a stride that visits all of a season's steps."""
    if len(lags) <= most:
        return lags
    stride = -(-(len(lags) - most // 2) // (most // 2))
    while np.gcd(stride, round(season)) > 1:
        stride += 1
    return np.concatenate([lags[: most // 2], lags[most // 2 :: stride]])
