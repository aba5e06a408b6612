"""One part of a learned fit: a prior that has not seen one fold, its machine, and its scores.

A part's held-out scores are those of the `Trial`'s judged rows. Without times, each is the row's
leave-one-out score. With times, each is a forecast by a machine that was fitted to earlier rows.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from contnet.arrays import Floats, Indices, Scaling, no_progress, typical_distance
from contnet.learned.embedding import Embedding, Mixture
from contnet.learned.examples import Examples
from contnet.learned.features import Basis
from contnet.learned.learn import Inputs, Pace, learn_prior
from contnet.learned.local import ONE_FIT_ROWS, LocalFit, fit_locally, neighbourhood_size
from contnet.learned.objective import Prior
from contnet.models.fits.drift import Drift
from contnet.models.fits.learned_costs import MOST_ROWS_USED
from contnet.models.fits.target_scale import TargetScale
from contnet.resources import Resources

_FURTHER_ORIGINS, _REACH = (0.4, 0.55, 0.7, 0.9), 0.2
"""Forecasts also start after these shares of the rows, and each covers such a further share."""
Stepped = Callable[[float], None]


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
        return Scaling.standardizing(self._untrended(self.given, self.drift))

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
        """With the targets that a machine is fitted to."""
        return self._standardized(self.given, self.drift)

    def scores(self, outputs: Floats, rows: Indices) -> Floats:
        """From a machine's outputs (n, 1) for these rows back to the target's scale."""
        trend = self.drift.trend(self.given.values[rows]) if self.drift else 0
        return outputs / self.standard.factor + self.standard.mean + trend

    @cached_property
    def forecasts(self) -> list[tuple[Indices, Indices]]:
        """For each origin, the rows before it and those to predict. The first is the latest fold.

        One period says little of how forecasts go wrong, so all but large tables get a few more.
        """
        times, latest = self.given.times, np.flatnonzero(self.folds == 0)
        assert times is not None
        latest = np.random.default_rng(self.seed).permutation(latest)[:MOST_ROWS_USED]
        pairs = [(np.flatnonzero(self.folds), latest)]
        for share in _FURTHER_ORIGINS if self.drift and len(times) <= MOST_ROWS_USED else ():
            start, end = np.quantile(times, [share, min(share + _REACH, 1)], method="higher")
            if np.sum(times < start) > 2:
                later = (times >= start) & (times <= end)
                pairs.append((np.flatnonzero(times < start), np.flatnonzero(later)))
        return pairs

    @cached_property
    def scored(self) -> Indices:
        """The rows that a part's held-out scores are of."""
        if self.given.times is None:
            return np.arange(len(self.given))
        return np.concatenate([later for _, later in self.forecasts])

    def learn(
        self, index: int, resources: Resources, stepped: Stepped, *, quick: bool = False
    ) -> Prior:
        """A prior that has not seen fold `index` or, with times, the latest rows."""
        seen = np.flatnonzero(self.folds != self._fold(index))
        some = self.examples[np.random.default_rng(self.seed).permutation(seen)[:MOST_ROWS_USED]]
        pace: Pace = "quick" if quick else "small" if len(self.given) <= ONE_FIT_ROWS else "dense"
        with resources.serial_blas():  # Threads only cost time on matrices this small.
            return learn_prior(
                self.basis, self.inputs, some, resources, self.seed + index, stepped, pace
            )

    def _fold(self, index: int) -> int:
        return index if self.given.times is None else 0

    def fixed_prior(self) -> Prior:
        mixture = Mixture((Embedding.fixed(self.basis, self.given.values),))
        return Prior(mixture, 0.1 * typical_distance(mixture(self.given.values)), 0.0)

    def solve(
        self, prior: Prior, index: int | None, resources: Resources, stepped: Stepped
    ) -> tuple[LocalFit, Floats]:
        """The machine on all the rows, and its held-out outputs for the `scored` rows.

        `index` is that of a learned prior. For the fixed one it is None, and λ is searched for.
        """
        runs = 1 if self.given.times is None else 1 + len(self.forecasts)

        def fit(
            examples: Examples, judged: NDArray[np.bool_] | None = None
        ) -> tuple[LocalFit, Floats]:
            size = neighbourhood_size(len(examples), resources)
            # A λ that was learnt on forecasts suits them better than one from leave-one-out.
            search = index is None or (size < len(examples) and examples.times is None)
            return fit_locally(
                prior,
                examples,
                size,
                resources,
                self.seed,
                lambda share: stepped(share / runs),
                search=search,
                judged=judged,
            )

        if self.given.times is None:
            return fit(self.examples, self.folds == index)
        outputs = []
        for earlier, later in self.forecasts:
            past, values = self.given[earlier], self.given.values[later]
            drift = self._drift(past)  # The later rows must not tilt the trend either.
            machine = fit(self._standardized(past, drift))[0]
            outputs.append(
                machine.predict(past.values, values, replace(resources, progress=no_progress))
            )
            if drift and self.drift:
                outputs[-1] += (
                    drift.trend(values) - self.drift.trend(values)
                ) * self.standard.factor
        return fit(self.examples)[0], np.vstack(outputs)
