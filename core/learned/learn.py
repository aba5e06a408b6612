"""Learning the prior: gradient descent on the held-out loss of the sign machine, in batches."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import log_softmax

from contnet.adam import Adam
from contnet.arrays import Floats, Indices, blocks
from contnet.learned.embedding import MOST_RAMPS, Basis, Embedding, Shape
from contnet.learned.patch import ALONE, LEAST_PENALTY, Inverse, Reals, distances
from contnet.resources import Resources

_STEPS, _DENSE_STEPS = 120, 200
DENSE_BATCHES_AT_ONCE = 2
"""Their gradients are taken side by side, at one point. Momentum hides that one is a step old."""
_NEAR_SHARE = 0.75
_CENTRES_AT_ONCE = 10
"""One pass over all the features serves so many batches."""
_BATCH, _DENSE_BATCH, _BATCH_SHARE = 384, 512, 0.5
_RATE = 0.16
_DIRECTIONS = 4
_WEIGHT_DEVIATIONS = (3.0, 2.0, 1.5, 1.2, 1.6)
"""A log-weight is a sum of terms with these prior standard deviations, so that evidence is shared:
one for all features, and one each for its shape, its column, the two together, and itself."""
_DIRECTION_DEVIATION = 0.5
_START = {Shape.PLAIN: 0.3, Shape.CLIPPED: 0.7, Shape.RANK: 0.6, Shape.LEVEL: 1.0}
_START |= {Shape.MISSING: 1.0, Shape.CYCLE: 0.5, Shape.RAMP: 1.4 / MOST_RAMPS**0.5}
_NEGLIGIBLE, _DENSE_NEGLIGIBLE = 1e-4, 1e-3
"""The features that together hold this share of the embedding's variance are dropped."""
_ROBUSTNESS = 4.0
"""An error counts by its square up to about this many mean squares, and by its size beyond."""


@dataclass(frozen=True)
class Examples:
    """Rows of `values` or of features, with targets (n, k) of unit size and weights of mean 1.

    Rows of one block are held out together. With `times`, only later rows may judge a fit.
    """

    values: Reals
    targets: Floats
    weights: Floats
    blocks: Indices
    times: Floats | None = None

    def __len__(self) -> int:
        return len(self.values)

    @property
    def grouped(self) -> bool:
        return bool((self.blocks != ALONE).any())

    def __getitem__(self, rows: Indices) -> Self:
        return replace(self, **{k: v[rows] for k, v in vars(self).items() if v is not None})


class Prior(NamedTuple):
    """What is learnt: the embedding, λ and, for classes, the factor from scores to logits."""

    embedding: Embedding
    lam: float
    sharpness: float


class Objective:
    """The held-out loss on a batch, plus the parameters' prior over the number of `rows`.

    The parameters are one vector: the terms of the log-weights, the directions, ln λ, and for
    classes ln sharpness and an offset each.
    """

    def __init__(self, basis: Basis, classes: int, rows: int) -> None:
        self.basis, self.classes = basis, classes
        shapes, sources = basis.shapes, basis.sources
        keys = 0 * shapes, shapes, sources, sources * len(Shape) + shapes, np.arange(len(basis))
        terms = [np.unique(key, return_inverse=True)[1] for key in keys]
        sizes = [int(term.max()) + 1 for term in terms]
        self.terms = np.array(terms) + np.cumsum([0, *sizes[:-1]])[:, None]
        self.start = np.array([_START[shape] for shape in shapes]) / np.sqrt(sizes[2])
        self.lines = int(np.sum(shapes != Shape.RAMP))
        self.directions = slice(sum(sizes), sum(sizes) + self.lines * _DIRECTIONS)
        self.lam = self.directions.stop
        deviations = [*_WEIGHT_DEVIATIONS, _DIRECTION_DEVIATION, np.inf]
        sizes += [self.lines * _DIRECTIONS, 2 + classes]
        self.precision = np.repeat(deviations, sizes) ** -2.0 / rows

    def first_guess(self, random: np.random.Generator) -> Floats:
        parameters = np.zeros(len(self.precision))
        parameters[self.directions] = 0.01 * random.normal(size=self.lines * _DIRECTIONS)
        parameters[self.lam : self.lam + 2] = -1.5, 1.0
        return parameters

    def prior(self, parameters: Floats) -> Prior:
        weights = self.start * np.exp(parameters[self.terms].sum(axis=0))
        directions = np.zeros((len(weights), _DIRECTIONS))
        directions[: self.lines] = parameters[self.directions].reshape(-1, _DIRECTIONS)
        lam, sharpness = np.exp(parameters[self.lam : self.lam + 2]).tolist()
        return Prior(
            Embedding(self.basis, weights, directions), lam, sharpness * bool(self.classes)
        )

    def __call__(self, parameters: Floats, batch: Examples, judges: Floats) -> tuple[float, Floats]:
        """The value and its gradient. `judges` (n,) weigh the rows' losses, and sum to 1."""
        embedding, lam, _ = self.prior(parameters)
        dtype, width, gradient = batch.values.dtype, len(self.basis), self.precision * parameters
        weighted = batch.values * embedding.weights.astype(dtype)
        weighted -= weighted.mean(axis=0)
        directions = embedding.directions[: self.lines].astype(dtype)
        points = np.hstack([weighted, weighted[:, : self.lines] @ directions])
        gaps = distances(points)
        least = LEAST_PENALTY * float(gaps.mean())
        inverse = Inverse(gaps, lam / batch.weights + least).whole()

        # A block's held-out residuals are r = B⁻¹α, where B is that block of G.
        alpha = inverse @ batch.targets.astype(dtype)
        together = None
        if batch.grouped:
            together = (batch.blocks[:, None] == batch.blocks) & (batch.blocks != ALONE)
            np.fill_diagonal(together, True)

        def per_block(values: Reals) -> Reals:
            if together is None:
                return np.asarray(values / inverse.diagonal()[:, None], dtype)
            return np.linalg.solve(inverse * together, values)

        residuals = per_block(alpha)
        loss, slope, gradient[self.lam + 1 :] = self._loss(parameters, batch, residuals, judges)
        pulled = per_block(slope)
        if together is None:
            scaled = inverse * (pulled * residuals).sum(axis=1)
        else:
            scaled = inverse @ (together * (pulled @ residuals.T + residuals @ pulled.T) / 2)
        in_kernel, half = scaled @ inverse, inverse @ pulled / 2
        in_kernel -= np.hstack([half, alpha]) @ np.hstack([alpha, half]).T
        in_penalty = float(in_kernel.diagonal() @ (1 / batch.weights))

        in_kernel -= float(in_kernel.trace()) * LEAST_PENALTY / gaps.size
        np.fill_diagonal(in_kernel, 0)
        # Below `least`, a distance is mostly rounding.
        in_kernel /= np.maximum(gaps, least or 1.0, out=gaps)
        np.fill_diagonal(in_kernel, -in_kernel.sum(axis=1))
        in_points = in_kernel @ points
        in_points[:, : self.lines] += in_points[:, width:] @ directions.T
        in_logs = 2 * np.einsum("ij,ij->j", in_points[:, :width], weighted)
        np.add.at(gradient, self.terms, np.tile(in_logs.astype(np.float64), (len(self.terms), 1)))
        gradient[self.directions] += (
            2 * (weighted[:, : self.lines].T @ in_points[:, width:]).ravel()
        )
        gradient[self.lam] = lam * in_penalty
        return loss + float(self.precision @ parameters**2) / 2, gradient

    def _loss(
        self, parameters: Floats, batch: Examples, residuals: Reals, judges: Floats
    ) -> tuple[float, Floats, Floats]:
        """The loss, and its gradients in the residuals and in the softmax's parameters."""
        judges = judges[:, None]
        if not self.classes:
            squares = residuals.astype(np.float64) ** 2
            bend = _ROBUSTNESS * float((judges * squares).sum()) + 1e-12
            root = np.sqrt(1 + squares / bend)
            total = 2 * bend * float((judges * (root - 1)).sum()) + 1e-12
            in_bend = total / bend - float((judges * squares / root).sum()) / bend
            slope = judges * residuals * (1 / root + _ROBUSTNESS * in_bend) / total
            return np.log(total) / 2, slope, np.zeros(1)
        sharpness, scores = np.exp(parameters[self.lam + 1]), batch.targets - residuals
        logs = log_softmax(sharpness * scores + parameters[self.lam + 2 :], axis=1)
        slope = judges * (np.exp(logs) - (batch.targets > 0))
        in_softmax = np.r_[sharpness * (slope * scores).sum(), slope.sum(axis=0)]
        return -float((judges * logs)[batch.targets > 0].sum()), -sharpness * slope, in_softmax


def learn_prior(
    basis: Basis,
    examples: Examples,
    classify: bool,
    resources: Resources,
    seed: int,
    stepped: Callable[[float], None],
    *,
    dense: bool = False,
) -> Prior:
    """Adam, on batches of `examples` that are small enough for an exact inverse at each step.

    A random batch of a `dense` table shows only its coarse structure. So after a while, most of
    each batch is drawn from around one row. `stepped` is told of each further share of the work.
    """
    steps, at_once = (_DENSE_STEPS, DENSE_BATCHES_AT_ONCE) if dense else (_STEPS, 1)
    random, count = np.random.default_rng(seed), len(examples)
    objective = Objective(basis, examples.targets.shape[1] * classify, count)
    is_plain = examples.times is None and not examples.grouped
    features = replace(examples, values=np.empty((count, len(basis)), np.float32))
    for part in blocks(count, _DENSE_BATCH):  # The basis works in float64.
        features.values[part] = basis(examples.values[part], np.float32)
    size = min(_DENSE_BATCH if dense else _BATCH, int(_BATCH_SHARE * count))
    chances = _chances(examples.targets, size) if classify else np.ones(count)
    parameters = objective.first_guess(random)
    squares: list[Reals] = []

    def draw(step: int) -> tuple[Examples, Floats]:
        """A batch, and the weights of its rows' losses."""
        turns = random.exponential(size=count) / chances
        if dense and step > steps // 4:
            if not squares:
                centres = random.choice(count, _CENTRES_AT_ONCE, p=chances / chances.sum())
                weights = objective.prior(parameters).embedding.weights
                squares.extend(_squares_from(centres, features.values, weights))
            turns[_around(squares.pop(), turns, int(_NEAR_SHARE * size))] = -1
        batch = features[np.argpartition(turns, size)[:size]]
        if batch.times is None:
            return batch, batch.weights
        later = batch.times >= np.quantile(batch.times, random.uniform(0.5, 0.85))
        return replace(batch, blocks=np.where(later, 0, ALONE)), batch.weights * later

    def gradient_on(drawn: tuple[Examples, Floats]) -> Floats | None:
        batch, judges = drawn
        if batch.grouped and not np.ptp(batch.blocks):  # Nothing is left to predict from.
            return None
        batch = batch if is_plain else replace(batch, values=batch.values.astype(np.float64))
        return objective(parameters, batch, judges / judges.sum())[1]

    rates, adam = np.full(len(parameters), _RATE), Adam(len(parameters), 0.99, 1e-5)
    rates[objective.directions] /= 5
    for first in range(1, steps + 1, at_once):
        gradients = resources.map(gradient_on, map(draw, range(first, first + at_once)))
        for step, gradient in enumerate(gradients, first):
            if gradient is not None:
                parameters -= rates * min(1, 2.05 - 2 * step / steps) * adam.change(gradient)
        stepped(at_once / steps)
    prior, negligible = objective.prior(parameters), _DENSE_NEGLIGIBLE if dense else _NEGLIGIBLE
    return prior._replace(embedding=_pruned(prior.embedding, features.values, negligible))


def _squares_from(centres: Indices, features: Reals, weights: Floats) -> Reals:
    """Each row's squared distance from each of the rows `centres`, less that one's squared norm."""
    metric = (weights**2).astype(features.dtype)
    norms = np.concatenate([features[part] ** 2 @ metric for part in blocks(len(features), 256)])
    return np.asarray(norms - (2 * metric * features[centres]) @ features.T)


def _around(squares: Reals, turns: Floats, count: int) -> Indices:
    """Of the rows with the least squared distances, the half whose turns come first."""
    near = np.argpartition(squares, 2 * count)[: 2 * count]
    return near[np.argsort(turns[near])[:count]]


def _chances(targets: Floats, size: int) -> Floats:
    """Rows of a rare class are drawn more often, but into no more than half of the batches."""
    shares = (targets > 0).mean(axis=0)[targets.argmax(axis=1)]
    wanted = min(0.05, 0.5 / targets.shape[1])
    return np.asarray(np.clip(wanted / shares, 1, max(1, len(targets) / size / 2)))


def _pruned(embedding: Embedding, features: Reals, negligible: float) -> Embedding:
    gains = embedding.weights**2 * (1 + (embedding.directions**2).sum(axis=1))
    variances = features.var(axis=0) * gains
    order = np.argsort(variances)
    weights = embedding.weights.copy()
    weights[order[np.cumsum(variances[order]) < negligible * variances.sum()]] = 0
    return replace(embedding, weights=weights)
