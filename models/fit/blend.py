"""Blending the parts of a machine, in the way that does best on their held-out outputs."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from contnet.arrays import Floats, Indices
from contnet.learning.examples import Examples
from contnet.models.fit.form import Form
from contnet.models.fit.holdout import group_folds
from contnet.models.fit.parts import Parts
from contnet.models.fit.softmax import fit_bend, fit_softmax, trusted_shares
from contnet.models.fit.trial import Trial
from contnet.models.machines.learned import LearnedMachine
from contnet.models.machines.regions import Region, Regions
from contnet.models.storage.archive import OnDemand

_TENTHS = 10
_ENOUGH_OF_A_RARE_CLASS = 20
_LOPSIDED = 6
"""Classes are lopsided if one has so many times the rows of any other."""
_LOGISTIC = 1
"""For classes, the outputs of the squared loss come first, and those of the logistic loss next."""


class Mix(NamedTuple):
    """It sums outputs (n, k, kinds of machine) with `slopes` (kinds,), and adds a `bias` (k,)."""

    slopes: Floats
    bias: Floats

    def __call__(self, outputs: Floats) -> Floats:
        return outputs @ self.slopes + self.bias


@dataclass(frozen=True)
class Blend:
    """The held-out `outputs` (scored rows, k, kinds of machine) of a trial, and their best `mix`.

    `judged` are the places of the rows that no prior behind their outputs has seen, and the claimed
    error rests on the first `claim_rows` of those. Any other row's own label flatters its logistic
    outputs, so such rows are predicted by the `exact` mix, which does without them.
    """

    trial: Trial
    outputs: Floats
    judged: Indices
    claim_rows: int
    mix: Mix
    exact: Mix

    @classmethod
    def of(cls, trial: Trial, parts: Parts) -> Self:
        """The blend, whose trial has the link with the gain that the held-out scores call for."""
        learned, judged, claim_rows = trial.judged(parts.learned)
        outputs = by_kind(np.hstack([learned, *parts.fixed]), trial.given.targets.shape[1])
        if trial.given.has_classes and trial.given.times is None:
            outputs = _levelled(outputs, trial)
        claiming = outputs[judged[:claim_rows]]
        judges = trial.examples[trial.scored[judged[:claim_rows]]]
        exact = mix = best_mix(claiming, judges, trial.examples)
        if trial.given.has_classes:
            exact = best_mix(np.delete(claiming, _LOGISTIC, axis=2), judges, trial.examples)
            exact = Mix(np.insert(exact.slopes, _LOGISTIC, 0), exact.bias)
        trial = replace(trial, form=_calibrated(trial, mix(outputs[judged]), trial.scored[judged]))
        return cls(trial, outputs, judged, claim_rows, mix, exact)

    def predictions(self, mix: Mix) -> Floats:
        """The numbers or the probabilities that this mix gives the scored rows."""
        trial = self.trial
        return trial.form.predictions(mix(self.outputs))

    def held_out(self) -> Floats:
        """The scored rows' predictions, each as free of the row's own target as can be."""
        predictions, trial = self.predictions(self.exact), self.trial
        rows, is_claiming = trial.scored[self.judged], np.arange(len(self.judged)) < self.claim_rows
        judges, outputs = trial.examples[rows], self.outputs[self.judged]
        is_rare = judges.has_classes and _is_lopsided(_shares(trial.examples))
        if is_rare and np.sort((judges.targets > 0).sum(axis=0))[-2] >= _ENOUGH_OF_A_RARE_CLASS:
            # Luck in the mix hardly changes a label here, but ten mixes would muddle the ranking.
            predictions[self.judged] = self.predictions(self.mix)[self.judged]
            return predictions
        tenths = np.arange(len(rows)) % _TENTHS
        if judges.grouped:
            tenths = group_folds(judges.blocks, _TENTHS, trial.seed)
        # The mix and the link's gain are chosen again without each tenth.
        for tenth in np.unique(tenths):
            inside = tenths == tenth
            if not len(others := np.flatnonzero(~inside & is_claiming)):
                continue
            weights = trial.examples.weights.copy()
            weights[rows[inside]] = 0
            rest = replace(trial.examples, weights=weights)
            mix = best_mix(outputs[others], judges[others], rest)
            if rest.has_classes:
                # The offsets follow only the rest's shares. Fitted anew, they would hold a row's
                # part in its classmates' scores against it, which overstates the error.
                shift = np.log(_shares(rest) / _shares(trial.examples))
                shift += outputs.mean(axis=0) @ (self.mix.slopes - mix.slopes)
                mix = Mix(mix.slopes, self.mix.bias + shift)
            form = _calibrated(trial, mix(outputs[~inside]), rows[~inside])
            made = form.predictions(mix(outputs[inside]))
            predictions[self.judged[inside]] = made
        return predictions

    def machine(self, parts: Parts, rows: Floats, places: Indices) -> LearnedMachine:
        """The blended machine on the distinct `rows`, among which the trial's have `places`."""
        (slopes, bias), form, priors = self.mix, self.trial.form, len(parts.learned)
        kinds = len(slopes) - len(parts.fixed)
        sizes = slopes * self.outputs[self.judged].std(axis=0).mean(axis=0)
        if form.standard:
            slopes, bias = slopes / form.standard.factor, form.standard.mean
        each = [*[slopes[:kinds] / priors] * priors, slopes[kinds:]]
        fits = tuple(
            replace(fit, members=places[fit.members]).mixed(shares)
            for fit, shares in zip(parts.fits, each, strict=False)
            if shares.any()
        )
        regions = parts.regions and _mixed_regions(parts.regions, slopes, self.exact, form)
        share = float(sizes[:kinds].sum() / (sizes.sum() or 1))
        return LearnedMachine(rows, fits, bias, share, regions)


def _levelled(outputs: Floats, trial: Trial) -> Floats:
    """Held-out outputs for classes, each from a fit with the same mean output as the whole one.

    Leaving a row out makes its class rarer, which lowers that class's score at every row alike.
    The rows of a rare class would then rank lower than new ones do.
    """
    examples = trial.examples
    rows = min(len(examples), trial.settings.neighbourhood_rows)
    is_own = examples.targets > 0
    shares = np.average(is_own, axis=0, weights=examples.weights)
    parts = np.minimum(examples.weights / rows, 0.5)[:, None]
    # The squared loss has targets of ±1. A step on the logistic loss divides by its curvature.
    gains = np.full(outputs.shape[2], 2.0)
    gains[_LOGISTIC] = 0.5 / np.max(shares * (1 - shares))
    return np.asarray(outputs + ((is_own - shares) * parts / (1 - parts))[:, :, None] * gains)


def _is_lopsided(shares: Floats) -> bool:
    second, first = np.sort(shares)[-2:]
    return bool(first > _LOPSIDED * second)


def _calibrated(trial: Trial, outputs: Floats, rows: Indices) -> Form:
    """The trial's form, with the link that these rows' blended held-out `outputs` call for."""
    if trial.given.has_classes:
        truth = trial.examples[rows]
        link = fit_bend(outputs, truth.targets.argmax(axis=1), truth.weights)
        return replace(trial.form, link=link)
    scores = trial.form.scores(outputs)
    return replace(trial.form, link=trial.calibrated_link(scores, rows))


def by_kind(outputs: Floats, count: int) -> Floats:
    """Outputs that come in sets of `count`, one for each kind of machine, as (n, count, kinds)."""
    return outputs.reshape(len(outputs), -1, count).transpose(0, 2, 1)


def _mixed_regions(regions: Regions, slopes: Floats, exact: Mix, form: Form) -> Regions:
    """The regions, each of which is blended when it is read."""
    count = len(exact.bias)
    mixing = np.kron(slopes[:, None], np.eye(count))

    def mixed(index: int) -> Region:
        region = regions.each[index]
        held_out = form.predictions(exact(by_kind(region.held_out, count)))
        return replace(
            region,
            coefficients=(region.coefficients @ mixing).astype(np.float32),
            bias=region.bias @ mixing,
            held_out=held_out.astype(np.float32).astype(np.float64),
        )

    return replace(regions, each=OnDemand(mixed, len(regions.each)))


def _shares(examples: Examples) -> Floats:
    """The classes' shares to expect. One whose rows are all held out counts as a single row."""
    shares = np.average(examples.targets > 0, axis=0, weights=examples.weights)
    return trusted_shares(np.where(shares > 0, shares, 1 / len(examples)), len(examples))


def best_mix(scores: Floats, judges: Examples, examples: Examples) -> Mix:
    """The mix that makes the best of the `judges`' held-out `scores` (s, k, kinds of machine)."""
    if examples.has_classes:
        shares = _shares(examples)
        labels = judges.targets.argmax(axis=1)
        # The judges' weights are brought to the shares of the whole table, which a class of a few
        # rows would miss. One that they lack gets its share from the imagined row.
        totals = np.bincount(labels, judges.weights)
        weights = judges.weights * (shares[labels] / totals[labels] if judges.times is None else 1)
        return Mix(*fit_softmax(scores, labels, weights, shares, len(judges), _is_lopsided(shares)))
    if scores.shape[2] == 1:
        return Mix(np.ones(1), np.zeros(1))
    gain, missed = scores[:, 0, 0] - scores[:, 0, 1], judges.targets[:, 0] - scores[:, 0, 1]
    share = np.clip(judges.weights @ (gain * missed) / (judges.weights @ gain**2 or 1), 0, 1)
    return Mix(np.array([share, 1 - share]), np.zeros(1))
