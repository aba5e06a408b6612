"""From held-out predictions for new subjects or later rows to what makes the answers true there."""

from dataclasses import replace

import numpy as np
import scipy
from scipy.special import softmax

from contnet.arrays import Floats, Indices, root_mean_square
from contnet.models.fit.calibrate import constant_for
from contnet.models.fit.refits import Predicted, Refits
from contnet.models.target.cutoffs import Cutoffs
from contnet.models.target.model import TargetModel
from contnet.models.target.subjects import Subjects

_ROOM = 0.15
_WORSE, _WORSE_LOG_LOSS = 1.15, 1.05
"""Rows are harder if they have so many times the RMSE, or the log loss."""


def is_harder(refits: Refits, new: Predicted, known: Predicted, beyond_chance: float = 2.0) -> bool:
    """Whether the `new` rows are plainly harder, by so many standard errors."""
    hard, easy = (np.abs(refits.errors(each)).sum(axis=1) for each in (new, known))
    is_sure = hard.mean() - easy.mean() > beyond_chance * hard.std() / len(hard) ** 0.5
    worse = _WORSE_LOG_LOSS if refits.given.has_classes else _WORSE
    return bool(is_sure and refits.loss(new) > worse * refits.loss(known))


def corrected(
    model: TargetModel, refits: Refits, inputs: Indices, new: Predicted, known: Predicted
) -> tuple[Subjects, Predicted]:
    """The correction for rows that are `new` by these `inputs`, and what is then predicted.

    The model's own answers suit the `known` rows. Probabilities are drawn towards the classes'
    shares, and get no offsets of their own, which would only learn these few subjects' levels.
    """
    if not model.classes:
        wide, narrow = (_spread(model, refits, each) for each in (new, known))
        doubt = wide * max(1 - (narrow / (wide or 1)) ** 2, 0) ** 0.5
        return Subjects(inputs, doubt, 1.0, np.zeros(1), None), new
    logs, usual = (
        np.log(np.maximum(it, 1e-300)) for it in (new.predictions, constant_for(refits.given))
    )

    def drawn(slope: float) -> Predicted:
        return Predicted(new.rows, softmax(slope * logs + (1 - slope) * usual, axis=1))

    slope = float(
        scipy.optimize.minimize_scalar(lambda slope: refits.loss(drawn(slope)), bounds=(0, 1)).x
    )
    targets, weights = refits.truth(new.rows)
    cutoffs = Cutoffs.measured(drawn(slope).predictions, targets.argmax(axis=1), weights)
    # Flat probabilities pass or miss a cut all together, so the cut leaves them some room.
    cutoffs = replace(cutoffs, for_sets=cutoffs.for_sets * (1 - _ROOM * (1 - slope)))
    return Subjects(inputs, 0.0, slope, (1 - slope) * usual, cutoffs), drawn(slope)


def _spread(model: TargetModel, refits: Refits, made: Predicted) -> float:
    """The root-mean-square error on the scale of the link."""
    targets, weights = refits.truth(made.rows)
    errors: Floats = model.link.scores(targets) - model.link.centres(made.predictions)
    return root_mean_square(errors, weights)
