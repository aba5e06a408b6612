"""Series with their link and their rolling origins, and what the model of time makes of them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from contnet.arrays import Floats, root_mean_square
from contnet.models.fit.fitted import Validated
from contnet.models.target.link import Link
from contnet.resources import Resources
from contnet.series.panel import Panel, seasonal_naive, smoothed, without_jump
from contnet.series.paths import Origins, Paths
from contnet.series.posterior import extrapolate
from contnet.series.timeline import Timeline

_HORIZONS_REMEMBERED = 4
_LEAST_MEAN = 0.05
"""A target that is never negative could not vary unless its mean were this share of its spread."""


class Outlook(NamedTuple):
    """Centres and spreads on the link's scale: of the series' futures, and of the origins' rows.

    A centre is the score of a mean, and lies above that of the median by its lift.
    """

    past: Floats
    centres: Floats
    spreads: Floats
    judged_centres: Floats
    judged_spreads: Floats
    judged_lifts: Floats
    judged_now: Floats
    """These are the centres that the origins' rows would have, as far ahead of the latest rows."""
    seasons: list[float]


@dataclass(frozen=True)
class Series:
    """The `targets` (n,) of a panel's rows, which are to be forecast over `horizon` steps."""

    panel: Panel
    timeline: Timeline
    targets: Floats
    link: Link
    origins: Origins
    horizon: int
    may_curve: bool

    @cached_property
    def scores(self) -> Floats:
        return self.link.scores(self.targets)

    @cached_property
    def residuals(self) -> Floats:
        """What a smooth level and a season leave of the scores."""
        return self.scores - self.panel.at_rows(self.smooth(self.scores))

    @cached_property
    def sizes(self) -> Floats:
        """The unit of each series' effects, so that a promotion adds more to a larger shop."""
        if self.link.name == "log":
            return np.ones(self.panel.shape[0])
        basis = self.scores if self.link.name == "root" else self.residuals
        sizes = self.panel.means(np.abs(basis))
        return np.asarray(np.maximum(sizes, 1e-9 * np.abs(self.scores).mean() or 1))

    def smooth(self, scores: Floats) -> Floats:
        return smooth_fit(self.panel, self.timeline, scores)

    def forecast(self, effects: Floats, resources: Resources) -> Outlook:
        """The model of time, on what the rows' `effects` leave of their scores."""
        panel, origins, link, done = self.panel, self.origins, self.link, 0.0

        def stepped(share: float) -> None:
            nonlocal done
            resources.progress("Forecasting", done := min(done + share, 0.999), 1)

        left = self.scores - self.sizes[panel.series] * effects
        # With one row a cell and no effects, each series may choose a scale of its own.
        matrix = panel.matrix(left)
        is_free = self.may_curve and not effects.any() and np.isfinite(matrix).sum() == len(left)
        scatter = np.sqrt(panel.means(np.nan_to_num(left - panel.at_rows(matrix)) ** 2))
        matrix = panel.matrix(self.targets) if is_free else matrix
        with resources.serial_blas():
            low, middles, high, centres, seasons = extrapolate(
                without_jump(np.vstack([matrix, origins.histories(matrix)]), self.timeline.cycle),
                self.timeline.periods,
                self.horizon,
                memory=_HORIZONS_REMEMBERED * int(origins.ahead.max()),
                collections=np.r_[np.zeros(len(matrix), np.intp), origins.ranks],
                may_curve=is_free,
                stepped=stepped,
            )
        resources.progress("Forecasting", 1, 1)
        past, count = self.smooth(left), len(matrix)
        lifts = self._lifts(panel.at_rows(past) + self.scores - left)[:, None]
        each = np.r_[np.arange(count), origins.series]
        if not is_free:
            centres += lifts[each]
        elif link.name != "plain":
            least = 1e-3 * self.targets.min() if link.name == "log" else 0
            is_cut, middles = low <= least, np.maximum(middles, least)
            high = link.scores(np.maximum(middles, least + high - np.minimum(low, 0) / 2))
            low, middles, centres = map(link.scores, (low, middles, np.maximum(centres, least)))
            low = np.where(is_cut, 2 * middles - high, np.maximum(low, 3 * middles - 2 * high))
        lifted = centres - middles
        spreads = np.hypot((high - low) / 2, scatter[each, None])
        if is_free and link.name == "plain" and link.floor == 0:
            centres = np.maximum(centres, _LEAST_MEAN * spreads)
        # An error that has widened today's spread must not count in full a second time.
        spreads[count:] = np.maximum(spreads[count:], spreads[origins.series] / 2)
        added = (self.scores - left)[origins.rows]
        return Outlook(
            past=past + lifts,
            centres=centres[:count],
            spreads=spreads[:count],
            judged_centres=origins.at_rows(centres[count:]) + added,
            judged_spreads=origins.at_rows(spreads[count:]),
            judged_lifts=origins.at_rows(lifted[count:]),
            judged_now=origins.at_rows(centres[origins.series]) + added,
            seasons=[period for period, has in seasons.items() if has[:count].any()],
        )

    def _lifts(self, fitted: Floats) -> Floats:
        """What each series' `fitted` scores (n,) lack to be right on average, as in Duan (1983)."""
        panel, link = self.panel, self.link
        wanted, made = (
            link.scores(panel.means(panel.weights * each) / panel.means(panel.weights))
            for each in (self.targets, link.targets(fitted))
        )
        return np.maximum(wanted - made, 0) * (link.name != "plain")

    def error(self, forecast: Outlook) -> float:
        """Its error from the rolling origins, in which every series counts alike.

        It is in the target's own units: on a log scale, the smallest values would decide.
        """
        panel, rows = self.panel, self.origins.rows
        deviations = panel.means(np.abs(self.targets - panel.means(self.targets)[panel.series]))
        errors = np.abs(self.targets[rows] - self.link.targets(forecast.judged_centres))
        errors /= np.where(deviations > 0, deviations, np.inf)[panel.series[rows]]
        return float(np.average(errors, weights=panel.weights[rows]))

    def paths(self, forecast: Outlook, effects: Floats) -> Paths:
        """The past is a smooth fit. A last path, for new series, is the mean of the others."""
        left = self.scores - self.sizes[self.panel.series] * effects
        scatter = np.sqrt(self.panel.means((left - self.panel.at_rows(forecast.past)) ** 2))
        centres = np.hstack([forecast.past[:, ::-1], forecast.centres])
        spreads = np.c_[np.maximum(scatter, forecast.spreads[:, 0]), forecast.spreads]
        spreads = np.maximum(spreads, self._least_spread)
        among = centres[:, -spreads.shape[1] :].std(axis=0)
        return Paths(
            last=np.r_[self.panel.last, self.panel.last.max()],
            centres=np.vstack([centres, centres.mean(axis=0)]),
            spreads=np.vstack([spreads, np.hypot(among, spreads.mean(axis=0))]),
            cycle=self.timeline.cycle,
        )

    @cached_property
    def _least_spread(self) -> float:
        return 1e-9 * root_mean_square(self.scores) or 1e-9

    def _enlargement(self, forecast: Outlook) -> float:
        """On a curved scale, how much larger the claimed rows' errors would be at today's level."""
        link, claimed = self.link, slice(self.origins.claim_rows)
        weights = self.panel.weights[self.origins.rows[claimed]]

        def size(centres: Floats) -> float:
            spreads = link.targets(centres + forecast.judged_spreads) - link.targets(centres)
            return root_mean_square(spreads[claimed, None], weights)

        then = size(forecast.judged_centres)
        return size(forecast.judged_now) / then if then and link.name != "plain" else 1.0

    def validated(self, forecast: Outlook) -> Validated:
        """The rolling origins' rows, with the seasonal naive forecast of each."""
        origins, weights = self.origins, self.panel.weights[self.origins.rows]
        histories = origins.histories(self.panel.matrix(self.targets))
        naive = seasonal_naive(histories, self.timeline.season, int(origins.ahead.max()))
        growth = np.maximum(forecast.judged_spreads, self._least_spread)
        lifts = forecast.judged_lifts / growth
        errors = (self.scores[origins.rows] - forecast.judged_centres) / growth + lifts
        evidence = weights / weights.mean() * origins.evidence(errors)
        evidence[growth == self._least_spread] *= 1e-9  # A series that never moved tells nothing.
        return Validated(
            rows=origins.rows,
            predictions=self.link.means(forecast.judged_centres)[:, None],
            weights=weights,
            claim_rows=origins.claim_rows,
            growth=growth[:, None],
            baseline=origins.at_rows(naive)[:, None],
            evidence=evidence,
            enlargement=self._enlargement(forecast),
            lift=float(np.average(lifts, weights=evidence)),
        )


def smooth_fit(panel: Panel, timeline: Timeline, values: Floats) -> Floats:
    """A level and a season (series, lags) through the rows' `values`."""
    level, pattern = smoothed(panel.matrix(values), timeline.cycle, max(3 * timeline.cycle, 6))
    return level + pattern
