"""What the held-out rows say of a learned fit: how to blend its parts, and what error to expect."""

from dataclasses import replace

import numpy as np
from scipy.special import softmax

from contnet.arrays import Floats, Indices, root_mean_square
from contnet.learned.examples import Examples
from contnet.models.fits import calibration
from contnet.models.fits.calibration import Noise
from contnet.models.fits.learned import LearnedFit
from contnet.models.fits.parts import Trial


def best_blend(scores: Floats, judges: Examples, examples: Examples) -> tuple[Floats, Floats]:
    """The slopes (j,) and the bias (k,) that make the best of held-out `scores` (s, k, j)."""
    if scores.shape[1] > 1:
        shares = np.average(examples.targets > 0, axis=0, weights=examples.weights)
        labels = judges.targets.argmax(axis=1)
        # The judges' weights are brought to the shares of the whole table, which a class of a few
        # rows would miss. One that they lack gets its share from the imagined row.
        totals = np.bincount(labels, judges.weights)
        weights = judges.weights * (shares[labels] / totals[labels] if judges.times is None else 1)
        return calibration.fit_softmax(scores, labels, weights, shares, len(judges))
    if scores.shape[2] == 1:
        return np.ones(1), np.zeros(1)
    gain, missed = scores[:, 0, 0] - scores[:, 0, 1], judges.targets[:, 0] - scores[:, 0, 1]
    share = np.clip(judges.weights @ (gain * missed) / (judges.weights @ gain**2 or 1), 0, 1)
    return np.array([share, 1 - share]), np.zeros(1)


def cross_validated(scores: Floats, judges: Examples, examples: Examples) -> Floats:
    """The judges' probabilities, with slopes that were chosen without them.

    The offsets are those of all the judges. With a few rows a class, a left-out row already weakens
    its class in the fit, and leaving it out of the offsets too overstates the error.
    """
    bias = best_blend(scores, judges, examples)[1]
    logits, tenths = np.empty(judges.targets.shape), np.arange(len(judges)) % 10
    for tenth in np.unique(tenths):
        others = np.flatnonzero(tenths != tenth) if len(judges) > 1 else tenths
        slopes = best_blend(scores[others], judges[others], examples)[0]
        logits[tenths == tenth] = scores[tenths == tenth] @ slopes + bias
    return np.asarray(softmax(logits, axis=1))


def from_squared_loss(
    scores: Floats, judged: Indices, judges: Examples, examples: Examples
) -> Floats:
    """Every row's probabilities, from a blend without the logistic outputs, which come second.

    Those are flattered by a row's own label, unless it is `judged`. The others are exact.
    """
    exact = np.delete(scores, 1, axis=2)
    slopes, bias = best_blend(exact[judged], judges, examples)
    return np.asarray(softmax(exact @ slopes + bias, axis=1))


def with_class_errors(fit: LearnedFit, probabilities: Floats, judges: Examples) -> LearnedFit:
    wrong = probabilities.argmax(axis=1) != judges.targets.argmax(axis=1)
    losses = -np.log(np.maximum(probabilities[judges.targets > 0], 1e-300))
    error, log_loss = np.average([wrong, losses], axis=1, weights=judges.weights).tolist()
    return replace(fit, error=error, log_loss=log_loss)


def with_intervals(fit: LearnedFit, predictions: Floats, trial: Trial, rows: Indices) -> LearnedFit:
    """With the error of the held-out `predictions` of these rows, and a model of its size."""
    judges, claiming, centres = (
        trial.given[rows],
        slice(fit.judged_rows),
        fit.scale.centres(predictions),
    )
    error = root_mean_square((judges.targets - predictions)[claiming], judges.weights[claiming])
    residuals = fit.scale.scores(judges.targets) - centres
    if drift := fit.drift:
        times = trial.given.values[:, [drift.time]]
        ahead = np.vstack(
            [times[later] - times[earlier].max() for earlier, later in trial.forecasts]
        )
        drift = drift.calibrated(ahead, residuals, float(ahead[claiming].max()))
        residuals = residuals / drift.widening(ahead)
    kinds = [
        "unused" if at == trial.inputs.time else kind for at, kind in enumerate(trial.inputs.kinds)
    ]
    noise, sizes = Noise.fit(
        np.hstack([judges.values, centres]), [*kinds, "number"], residuals[:, 0]
    )
    return replace(
        fit,
        error=error,
        drift=drift,
        noise=noise,
        residuals=residuals / sizes[:, None],
        residual_weights=judges.weights,
    )
