"""Learning a prior: gradient descent on the held-out loss of the machine, in small batches."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import median

import numpy as np
from scipy.special import entr

from contnet.adam import Adam
from contnet.arrays import Floats, Indices, blocks
from contnet.learning.embedding import Embedding, Mixture
from contnet.learning.examples import Examples
from contnet.learning.features import CODE_BITS, MOST_RAMPS, SHARED, Basis, Shape
from contnet.learning.inverse import Reals
from contnet.learning.objective import Objective, Prior, Start
from contnet.learning.screen import Screen, screen
from contnet.learning.settings import Settings
from contnet.resources import Resources

_CENTRES_AT_ONCE = 20
"""One pass over all the features finds the near rows for so many batches."""
_ROWS_AT_ONCE = 512
"""The basis works in float64, so it is given only so many rows at a time."""
_RECENT_STEPS = 20
"""A gradient is cut down to the median length of so many of the latest."""
_LEAST_OTHERS = 1e-4
"""If the other rows of a batch weigh less than this share of one row, rounding hides them."""
_STEEPEST = 30
"""No entry of the first direction is larger than this, however small its feature's weight is."""
_FIRST_WEIGHTS = {
    Shape.PLAIN: 0.3,
    Shape.CLIPPED: 0.7,
    Shape.RANK: 0.6,
    Shape.RAMP: 1.4 / MOST_RAMPS**0.5,
    Shape.CYCLE: 0.5,
    Shape.CODE: 0.7 / CODE_BITS**0.5,
}
"""A feature of one of these shapes starts with this weight, and any other with 1."""
_MOST_VARIANCE = 25.0
"""An embedding starts with a variance of 1. Pruning counts no more than this, since a column that
parts the rows into groups can grow without bound, and the others still matter within each group."""


@dataclass(frozen=True)
class Inputs:
    """What the inputs are: each one's kind, and the table's column that it comes from.

    `numbers` are the inputs that are the user's own numbers, and not made from other cells.
    `time` is the input that orders the rows, if the fit is to predict later ones.
    An input that was learnt from targets is for one prior alone, which `views` names.
    """

    kinds: list[str]
    columns: Indices
    numbers: list[int]
    time: int | None = None
    views: Sequence[int] = ()

    def basis_for(self, prior: int | None, basis: Basis) -> Basis:
        """The features for this prior. The fixed one, which all folds judge, is None."""
        if max(self.views, default=0) < 1:  # With one fold to hold out, all priors share its view.
            return basis
        views = np.array(self.views)[basis.sources]
        return basis.only((views == SHARED) | (views == prior))


def learn_prior(
    basis: Basis,
    inputs: Inputs,
    examples: Examples,
    resources: Resources,
    seed: int,
    stepped: Callable[[float], None],
    settings: Settings,
) -> Prior:
    """The prior that Adam finds, on batches of `examples` that are small enough to invert.

    A random batch of a large table shows only its coarse structure. So after a while, much of each
    batch is drawn from around one row, and more so if the table has many neighbourhoods.
    A noisy target, whose loss stays high, settles sooner, and gets fewer and smaller batches.
    `stepped` is told of each further share of the work.
    """
    steps, at_once = settings.steps, settings.batches_at_once
    random, count, outputs = np.random.default_rng(seed), len(examples), examples.targets.shape[1]
    found = screen(basis, inputs.kinds, examples, settings)
    basis = found.basis
    features = replace(examples, values=np.empty((count, len(basis)), np.float32))
    for part in blocks(count, _ROWS_AT_ONCE):
        features.values[part] = basis(examples.values[part], np.float32)
    start = _start(found, inputs, features.values)
    objective = Objective(start, outputs if outputs > 1 else 0, count, settings)
    is_plain = not examples.grouped
    parameters = objective.first_guess(random)
    squares: list[Reals] = []

    def draw(step: float, effort: float) -> Examples:
        """The rows whose random turns come first."""
        is_early = step < settings.early_share * steps
        size = settings.early_batch_rows if is_early else settings.batch_rows
        size = min(16 * round(effort * size / 16), count // 2)  # BLAS works in such tiles.
        turns = random.exponential(size=count)
        if count > 4 * size and step > settings.scattered_share * steps:
            if not squares:
                centres = (count * random.random(_CENTRES_AT_ONCE)).astype(np.intp)
                weights = objective.prior(parameters).mixture.embeddings[0].weights
                squares.extend(_squares_from(centres, features.values, weights))
            near = int(settings.near_share * size)
            turns[_around(squares.pop(), turns, near)] = -1
        return features[np.argpartition(turns, size)[:size]]

    def gradient_on(batch: Examples) -> tuple[float, Floats] | None:
        is_one_row = batch.weights.sum() <= (1 + _LEAST_OTHERS) * batch.weights.max(initial=0)
        if is_one_row or (batch.grouped and not np.ptp(batch.blocks)):
            return None  # Nothing is left to predict from.
        batch = batch if is_plain else replace(batch, values=batch.values.astype(np.float64))
        return objective(parameters, batch, batch.weights / batch.weights.sum())

    rates = np.full(len(parameters), settings.learning_rate)
    rates[objective.directions] *= settings.direction_rate_share
    adam = Adam(len(parameters), square_decay=0.99, floor=1e-5)
    norms: deque[float] = deque(maxlen=_RECENT_STEPS)
    losses: deque[float] = deque(maxlen=_RECENT_STEPS)
    # A number's loss is the logarithm of an error, and its targets have a variance of 1.
    baseline = (
        entr(np.average(examples.targets > 0, 0, examples.weights)).sum() if outputs > 1 else 0.0
    )
    done = 0.0
    while done < steps:  # With less effort, each step counts for more than one.
        loss = median(losses or [0])
        effort = settings.effort(loss / baseline if baseline else np.exp(2 * loss))
        taken = np.unique(np.minimum(done + np.arange(1, at_once + 1) / effort, steps)).tolist()
        gradients = resources.map(gradient_on, [draw(step, effort) for step in taken])
        for step, found_there in zip(taken, gradients, strict=True):
            if found_there is not None:
                loss, gradient = found_there
                losses.append(loss)
                # A batch with one wild row would otherwise steer Adam for many steps.
                norms.append(float(np.linalg.norm(gradient)))
                gradient *= min(1, median(norms) / (norms[-1] or 1))
                decay = min(1, 2.05 - 2 * step / steps)  # It falls through the second half.
                parameters -= rates * decay * adam.change(gradient)
        stepped((taken[-1] - done) / steps)
        done = taken[-1]
    prior = objective.prior(parameters)
    pruned = (
        _pruned(embedding, start.variances, settings.pruned_share)
        for embedding in prior.mixture.embeddings
    )
    return prior._replace(mixture=Mixture(tuple(pruned)))


def _start(found: Screen, inputs: Inputs, features: Reals) -> Start:
    """The first weights: some for every column, and more for those that the screen found."""
    basis, variances = found.basis, features.var(axis=0).astype(np.float64) + 1e-12
    columns = inputs.columns[basis.sources]
    weights = np.array([_FIRST_WEIGHTS.get(shape, 1.0) for shape in basis.shapes])
    even = max(1 - found.shares.sum(), 0.1) / len(np.unique(columns))
    weights *= np.sqrt(even + found.shares[basis.sources])
    weights /= np.sqrt(weights**2 @ variances)
    direction = np.clip(found.slopes / weights, -_STEEPEST, _STEEPEST)
    return Start(basis, np.stack([weights, weights]), direction, variances, columns)


def _squares_from(centres: Indices, features: Reals, weights: Floats) -> Reals:
    """Each row's squared distance from each of the rows `centres`, less that one's squared norm."""
    metric = (weights**2).astype(features.dtype)
    norms = np.concatenate([features[part] ** 2 @ metric for part in blocks(len(features), 256)])
    return np.asarray(norms - (2 * metric * features[centres]) @ features.T)


def _around(squares: Reals, turns: Floats, count: int) -> Indices:
    """`count` rows near a centre: of the nearest 2·`count`, those whose turns come first."""
    near = np.argpartition(squares, 2 * count)[: 2 * count]
    return near[np.argsort(turns[near])[:count]]


def _pruned(embedding: Embedding, variances: Floats, negligible: float) -> Embedding:
    """The embedding without the features that together hold a `negligible` share of variance."""
    gains = embedding.weights**2 * (1 + (embedding.directions**2).sum(axis=1))
    variances = variances * gains
    order = np.argsort(variances)
    weights = embedding.weights.copy()
    dropped = negligible * min(variances.sum(), _MOST_VARIANCE)
    weights[order[np.cumsum(variances[order]) < dropped]] = 0
    return replace(embedding, weights=weights)
