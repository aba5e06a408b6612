"""Choosing the form in which a number is fitted: its scale, and whether a trend is taken off."""

from dataclasses import replace
from itertools import product

import numpy as np

from contnet.arrays import Scaling, root_mean_square
from contnet.models.fits.parts import Trial
from contnet.models.fits.target_scale import ScaleName, TargetScale
from contnet.resources import Resources

_ROWS_TO_CHOOSE_ON, _LEAST_SKEW = 1500, 0.5
_MOST_GAIN = 3
"""A scale whose median lies further below the mean would predict far beyond the largest targets."""


def with_best_form(
    trial: Trial, scale: ScaleName | None, floor: float, resources: Resources
) -> Trial:
    """The trial with the target's scale, and a trend or none, that quick fits find best."""
    targets = trial.given.targets
    is_skewed = np.mean(Scaling.standardizing(targets)(targets) ** 3) > _LEAST_SKEW
    names: list[ScaleName] = [scale or "plain"]
    if scale is None and targets.min() >= 0 and (is_skewed or trial.inputs.time is not None):
        names = ["plain", "root", "log"]
    trends = [False] if trial.inputs.time is None else [False, True]
    forms = [
        replace(trial, scale=TargetScale.of(name, targets, floor), follows_trend=trend)
        for name, trend in product(names, trends)
    ]
    forms = [form for form in forms if form.standard.factor.any()]  # Rounding may leave nothing.
    rows = np.random.default_rng(trial.seed).permutation(len(targets))[:_ROWS_TO_CHOOSE_ON]
    if len(forms) == 1 or len(np.unique(trial.folds[rows])) < 2:
        return forms[0]
    serial = replace(resources, threads=1, cluster=None)

    def error(form: Trial) -> float:
        some = replace(form, given=trial.given[rows], folds=trial.folds[rows])
        prior = some.learn(0, serial, lambda _: None, quick=True)
        scores = some.scores(some.solve(prior, 0, serial, lambda _: None)[1], some.scored)
        known = ~np.isnan(scores[:, 0])
        scores, truth = scores[known], some.given[some.scored[known]]
        calibrated = some.calibrated(scores, some.scored[known])
        if calibrated.gain > _MOST_GAIN and scale is None:
            return np.inf
        if truth.times is None:
            return root_mean_square(calibrated.means(scores) - truth.targets, truth.weights)
        # Every period counts alike, however large the target was in it.
        ends = np.cumsum([len(later) for _, later in some.forecasts])[:-1]
        periods = np.split(calibrated.targets(scores) - truth.targets, ends)
        return float(np.exp(np.mean([np.log(root_mean_square(own) + 1e-300) for own in periods])))

    errors = resources.map(error, forms)
    return forms[int(np.argmin(errors))]
