"""One part of a learned fit: a prior that has not seen one fold, its machine, and its scores.

A part's held-out scores are those of the `Trial`'s judged rows. Without times, each is the row's
leave-one-out score. With times, each is a forecast by a machine that was fitted to earlier rows.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from contnet.arrays import Floats, Indices, Scaling, no_progress, root_mean_square, typical_distance
from contnet.learned.embedding import Embedding, Mixture
from contnet.learned.examples import Examples
from contnet.learned.features import Basis, Shape
from contnet.learned.learn import Inputs, Pace, learn_prior
from contnet.learned.local import (
    MEDIUM_ROWS,
    ONE_FIT_ROWS,
    LocalFit,
    fit_locally,
    neighbourhood_size,
)
from contnet.learned.objective import Prior
from contnet.models.fits.drift import Drift
from contnet.models.fits.learned_costs import MOST_ROWS_USED
from contnet.models.fits.target_scale import TargetScale
from contnet.resources import Resources
from contnet.solvers.problem import Problem

_FURTHER_ORIGINS, _REACH = (0.4, 0.55, 0.7, 0.9), 0.2
"""Forecasts also start after these shares of the rows, and each covers such a further share."""
_TIMED_SIZE, _FURTHER_ROWS = 1280, 2000
_LEAST_WEIGHT = 1e-12
"""Over the mean weight. A lighter row counts for nothing either, but λ over it overflows."""
Stepped = Callable[[float], None]


def without_copies(given: Examples, problem: Problem) -> tuple[Examples, Indices]:
    """The examples with copies turned into weight, and which of the given rows are kept.

    One copy would give another away when it is held out.
    """
    kept = np.unique(problem.originals)
    weights = np.bincount(problem.originals, given.weights)[kept]
    examples = given if len(kept) == len(given) else given[kept]
    return replace(examples, weights=np.maximum(weights / weights.mean(), _LEAST_WEIGHT)), kept


@dataclass(frozen=True)
class Trial:
    """A table made ready for fitting: its `given` examples, their `folds`, and the target's form.

    `scale` is None for classes. If `follows_trend`, a trend along `inputs.time` is taken off.
    """

    given: Examples
    basis: Basis
    inputs: Inputs
    folds: Indices
    seed: int
    scale: TargetScale | None = None
    follows_trend: bool = False
    sample: int = MOST_ROWS_USED
    """The most rows from which a prior is learnt."""

    @cached_property
    def drift(self) -> Drift | None:
        return self._drift(self.given)

    def _drift(self, some: Examples) -> Drift | None:
        if self.scale is None or self.inputs.time is None:
            return None
        drift, scores = (
            Drift.of(self.inputs.time, self.given.values),
            self.scale.scores(some.targets),
        )
        return (
            drift.fitted(self.basis, some.values, scores, some.weights)
            if self.follows_trend
            else drift
        )

    @cached_property
    def standard(self) -> Scaling:
        """From scores, less the trend, to the targets of unit size that a machine is fitted to."""
        left = Scaling.standardizing(self._untrended(self.given, self.drift))
        whole = Scaling.standardizing(self._untrended(self.given, None))
        return left if left.factor.any() else replace(left, factor=whole.factor)  # An exact line.

    def _untrended(self, some: Examples, drift: Drift | None) -> Floats:
        assert self.scale is not None
        return self.scale.scores(some.targets) - (drift.trend(some.values) if drift else 0)

    def _standardized(self, some: Examples, drift: Drift | None) -> Examples:
        return (
            replace(some, targets=self.standard(self._untrended(some, drift)))
            if self.scale
            else some
        )

    @cached_property
    def examples(self) -> Examples:
        """The given examples, with a number put on its scale, less any trend, and standardised."""
        return self._standardized(self.given, self.drift)

    def scores(self, outputs: Floats, rows: Indices) -> Floats:
        """From a machine's outputs (n, 1) for these rows back to the target's scale."""
        trend = self.drift.trend(self.given.values[rows]) if self.drift else 0
        return outputs / self.standard.factor + self.standard.mean + trend

    def calibrated(self, scores: Floats, rows: Indices) -> TargetScale:
        """The scale with the gain that these rows' held-out `scores` (n, 1) call for."""
        assert self.scale is not None
        truth = self.given[rows]
        if truth.times is not None:  # A forecast's bias is mostly chance: only its scatter counts.
            scores = scores + np.mean(self.scale.scores(truth.targets) - scores)
        return self.scale.calibrated(scores, truth.targets, truth.weights)

    @cached_property
    def forecasts(self) -> list[tuple[Indices, Indices]]:
        """For each origin, the rows before it and those to predict. The first is the latest fold.

        One period says little of how forecasts go wrong, so all but large tables get a few more,
        from samples of the earlier rows.
        """
        times, latest = self.given.times, np.flatnonzero(self.folds == 0)
        assert times is not None
        random = np.random.default_rng(self.seed)
        latest = random.permutation(latest)[:MOST_ROWS_USED]
        pairs = [(np.flatnonzero(self.folds), latest)]
        for share in _FURTHER_ORIGINS if self.drift and len(times) <= MOST_ROWS_USED else ():
            start, end = np.quantile(times, [share, min(share + _REACH, 1)], method="higher")
            before = np.sum(times < start)
            if before > 2 and all(before != len(earlier) for earlier, _ in pairs):
                later = (times >= start) & (times <= end)
                earlier = random.permutation(np.flatnonzero(times < start))[:_FURTHER_ROWS]
                pairs.append((earlier, np.flatnonzero(later)))
        return pairs

    @cached_property
    def scored(self) -> Indices:
        """The rows that get held-out scores: all or, with times, those of every forecast."""
        if self.given.times is None:
            return np.arange(len(self.given))
        return np.concatenate([later for _, later in self.forecasts])

    def learn(
        self, index: int, resources: Resources, stepped: Stepped, *, quick: bool = False
    ) -> Prior:
        """A prior that has not seen fold `index` or, with times, the latest rows.

        Learning can settle on following the latest level, and then miss what the calendar tells.
        So a second prior is learnt that sees only the time's seasons, and the better one is kept.
        """
        is_timed = self.given.times is not None
        seen = np.flatnonzero(self.folds != (0 if is_timed else index))
        some = self.examples[np.random.default_rng(self.seed).permutation(seen)[: self.sample]]
        pace: Pace = "dense" if len(self.given) <= MEDIUM_ROWS else "large"
        if len(self.given) <= (MOST_ROWS_USED if is_timed else ONE_FIT_ROWS):
            pace = "small"
        ages = (self.basis.sources == self.inputs.time) & (self.basis.shapes != Shape.CYCLE)
        bases = [self.basis]
        if ages.any() and not ages.all() and pace == "small" and not quick:
            bases.append(self.basis.only(~ages))

        def learnt(basis: Basis) -> Prior:
            with resources.serial_blas():  # Threads only cost time on matrices this small.
                return learn_prior(
                    basis,
                    self.inputs,
                    some,
                    resources,
                    self.seed + index,
                    lambda share: stepped(share / len(bases)),
                    "quick" if quick else pace,
                )

        def error(prior: Prior) -> float:
            earlier, later = self.forecasts[0]
            outputs = self._forecast(
                prior._replace(sharpness=0.0), earlier, later, resources, lambda _: None
            )
            return root_mean_square(
                outputs - self.examples.targets[later], self.given.weights[later]
            )

        priors = list(map(learnt, bases))
        return min(priors, key=error) if len(priors) > 1 else priors[0]

    def fixed_prior(self) -> Prior:
        mixture = Mixture((Embedding.fixed(self.basis, self.given.values),))
        return Prior(mixture, 0.1 * typical_distance(mixture(self.given.values)), 0.0)

    def solve(
        self, prior: Prior, index: int | None, resources: Resources, stepped: Stepped
    ) -> tuple[LocalFit, Floats]:
        """The machine on all the rows, and its held-out outputs for the `scored` rows.

        `index` is that of a learned prior, and None for the fixed one.
        """
        if self.given.times is None:
            size = neighbourhood_size(len(self.given), resources)
            # A neighbourhood's rows lie closer together than those that the prior was learnt on.
            search, judged = index is None or size < len(self.given), self.folds == index
            return fit_locally(
                prior,
                self.examples,
                size,
                resources,
                self.seed,
                stepped,
                search=search,
                judged=judged,
            )

        def step(share: float) -> None:
            stepped(share / (1 + len(self.forecasts)))

        outputs = self.forecast(prior, resources, step)
        return self._timed_fit(prior, self.examples, resources, step), outputs

    def forecast(self, prior: Prior, resources: Resources, stepped: Stepped) -> Floats:
        """The outputs for the `scored` rows of a table with times."""
        return np.vstack(
            [self._forecast(prior, *own, resources, stepped) for own in self.forecasts]
        )

    def _timed_fit(
        self, prior: Prior, examples: Examples, resources: Resources, stepped: Stepped
    ) -> LocalFit:
        """There are many of these, so their neighbourhoods are small."""
        size = neighbourhood_size(len(examples), resources)
        size = min(size, _TIMED_SIZE) if len(examples) > 2 * _TIMED_SIZE else size
        return fit_locally(prior, examples, size, resources, self.seed, stepped, search=True)[0]

    def _forecast(
        self, prior: Prior, earlier: Indices, later: Indices, resources: Resources, stepped: Stepped
    ) -> Floats:
        """The outputs for the `later` rows of a machine that is fitted to the `earlier` ones."""
        past, values = self.given[earlier], self.given.values[later]
        drift = self._drift(past)  # The later rows must not tilt the trend either.
        machine = self._timed_fit(prior, self._standardized(past, drift), resources, stepped)
        outputs = machine.predict(past.values, values, replace(resources, progress=no_progress))
        if drift and self.drift:
            outputs += (drift.trend(values) - self.drift.trend(values)) * self.standard.factor
        return outputs
