"""From any machine's held-out predictions to its claimed error, its ranges and its surprises."""

import math

import numpy as np

from contnet.arrays import Floats, root_mean_square
from contnet.learning.examples import Examples
from contnet.models.fit.fitted import Fitted
from contnet.models.fit.forecast_errors import forecast_distribution
from contnet.models.fit.holdout import Holdout
from contnet.models.target.atoms import Atoms, Support
from contnet.models.target.conformal import caution
from contnet.models.target.distribution import Distribution
from contnet.models.target.errors import Errors, coarsened
from contnet.models.target.noise import Noise
from contnet.models.target.provenance import Claim


def claim_of(fitted: Fitted, given: Examples, holdout: Holdout) -> Claim:
    """The error to expect on new rows, beside that of the baseline on the same held-out rows."""
    validated, count = fitted.validated, fitted.validated.claim_rows
    predictions, weights = validated.predictions[:count], validated.weights[:count]
    targets = given.targets[validated.rows[:count]]
    error, log_loss = errors_of(predictions, targets, weights)
    plain = constant_for(given) if validated.baseline is None else validated.baseline[:count]
    baseline, plain_loss = errors_of(plain, targets, weights)
    # The fixed prior's error is the exact one. A forecast's rows err together, and count for less.
    margin, evidence = caution(len(given)), validated.evidence
    if has_margin := bool(margin and (fitted.kinds or evidence is not None)):
        worth = count if evidence is None else max(evidence[:count].sum(), 1)
        error = _raised(error, targets - predictions, worth, margin)
        baseline = _raised(baseline, targets - plain, worth, margin)
    error, baseline = validated.enlargement * error, validated.enlargement * baseline
    return Claim(holdout.name, count, error, baseline, log_loss, plain_loss, has_margin=has_margin)


def _raised(error: float, residuals: Floats, count: float, margin: float) -> float:
    """The error plus `margin` standard errors. A few rows seldom show the worst that can come."""
    if residuals.shape[1] > 1:
        share = (error * count + 1) / (count + 2)
        return min(error + margin * math.sqrt(share * (1 - share) / count), 1)
    squares = (residuals / (error or 1)) ** 2
    return error * math.sqrt(1 + margin * float(squares.std()) / math.sqrt(count))


def errors_of(predictions: Floats, targets: Floats, weights: Floats) -> tuple[float, float]:
    """The share of wrong classes and the log loss or, for a number, the RMSE and NaN."""
    if targets.shape[1] == 1:
        return root_mean_square(targets - predictions, weights), math.nan
    predictions = np.broadcast_to(predictions, targets.shape)
    wrong = predictions.argmax(axis=1) != targets.argmax(axis=1)
    losses = -np.log(np.maximum(predictions[targets > 0], 1e-300))
    error, log_loss = np.average([wrong, losses], axis=1, weights=weights).tolist()
    return error, log_loss


def constant_for(given: Examples) -> Floats:
    """The prediction (k,) that needs no features: the shares of the classes, or the mean."""
    if given.has_classes:
        return np.asarray(np.average(given.targets > 0, axis=0, weights=given.weights))
    first = given.targets[0]  # Counted from this, the mean of equal targets is exact.
    return np.asarray(first + np.average(given.targets - first, axis=0, weights=given.weights))


def distribution_of(fitted: Fitted, given: Examples, holdout: Holdout) -> Distribution | None:
    """The distribution of a number's errors. Classes have their probabilities instead."""
    if given.has_classes:
        return None
    validated, link = fitted.validated, fitted.link
    targets, growth = given.targets[validated.rows, 0], validated.growth[:, 0]
    centres = link.centres(validated.predictions[:, 0])
    is_forecast = holdout.name == "time"
    support = Support.of(given.targets[:, 0], link.floor, is_forecast=is_forecast)
    if validated.evidence is not None:
        return forecast_distribution(fitted, support, targets)
    residuals = (link.scores(targets) - centres) / growth
    centres = coarsened(np.nan_to_num(centres), residuals)
    rest = support.beside_spikes(targets)
    noise, sizes = None, np.ones(len(rest))
    if fitted.kinds:
        inputs = np.c_[fitted.inputs[validated.rows[rest]], centres[rest]]
        noise, sizes = Noise.fit(inputs, [*fitted.kinds, "number"], residuals[rest])
    # That past forecasts were mostly too low, or too high, says little of the next ones.
    lopsided_by = None if is_forecast else centres[rest]
    scaled, weights, count = residuals[rest] / sizes, validated.weights[rest], len(residuals)
    errors = Errors.of(scaled, weights, lopsided_by, noise)
    atoms = None
    if support.has_atoms:
        atoms = Atoms.fit(support.cells, link, (targets, centres, growth, validated.weights))
    return Distribution(count - int((~np.isfinite(residuals)).sum()), errors, atoms, support.whole)
