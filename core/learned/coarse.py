"""One machine for the whole of a very large table, with coefficients for only a few of its rows.

A neighbourhood estimates even a smooth shape from its own thousand rows. This fit estimates it from
all the rows that it is given, and leaves the neighbourhoods only the detail.

It is f(x) = b − Σⱼ αⱼ·gap(x, zⱼ) over some rows z, with Σα = 0 and the penalty λ·αᵀKα, where K is
the centred kernel among the z. With K = VEVᵀ and α = VE^(−1/2)β, that is ridge regression for β.
"""

import numpy as np

from contnet.arrays import Floats, blocks
from contnet.learned.examples import Examples
from contnet.learned.local import Atlas, LocalFit
from contnet.learned.objective import Prior
from contnet.learned.patch import LOGIT_GAIN, Reals, newton_goal
from contnet.resources import Resources

_ROWS_AT_ONCE = 1024
_LEAST_EIGENVALUE = 1e-8
"""Of the largest. A weaker direction would need huge coefficients that cancel."""
_PENALTIES = 10.0 ** np.arange(-10, 0.1, 0.25)
"""The values of λ to try, over the largest eigenvalue of the features' scatter."""
_NEWTON_STEPS = 8


def fit_coarse(prior: Prior, rows: Floats, examples: Examples, resources: Resources) -> LocalFit:
    """The fit to `examples` whose members are the `rows`. It has the outputs of a `Patch`."""
    mixture = prior.mixture
    gaps_of = mixture.layout.gaps_to(points := mixture(rows))
    means = (gaps := gaps_of(points)).mean(axis=0)
    values, vectors = np.linalg.eigh(means + means[:, None] - means.mean() - gaps)
    kept = values > _LEAST_EIGENVALUE * max(values[-1], means.mean())
    to_alpha = vectors[:, kept] / np.sqrt(values[kept])
    to_alpha -= to_alpha.mean(axis=0)
    features = np.empty((len(examples), kept.sum()), np.float32)

    def fill(part: slice) -> None:
        features[part] = (means - gaps_of(mixture(examples.values[part]))) @ to_alpha

    resources.map(fill, blocks(len(examples), _ROWS_AT_ONCE))
    beta, bias, lam = _ridge(features, examples.targets, examples.weights, None, resources)
    if prior.sharpness:
        slopes, levels = prior.sharpness * beta, prior.sharpness * bias
        for _ in range(_NEWTON_STEPS):
            logits = features @ slopes.astype(np.float32) + levels
            goal, curvature = newton_goal(logits, examples.targets > 0)
            weights = examples.weights * curvature
            slopes, levels, _ = _ridge(features, goal, weights, lam / LOGIT_GAIN, resources)
        beta, bias = np.hstack([beta, slopes]), np.r_[bias, levels]
    alpha, atlas = to_alpha @ beta, Atlas.of(mixture, rows, 1, 0)
    members = np.array([0, len(rows)]), np.arange(len(rows))
    return LocalFit(mixture, atlas, prior.lam, *members, alpha, (bias + means @ alpha)[None])


def _ridge(
    features: Reals, targets: Floats, weights: Floats, lam: float | None, resources: Resources
) -> tuple[Floats, Floats, float]:
    """The slopes, the free bias, and λ, which if None is chosen by generalised cross-validation."""
    level = np.average(targets, axis=0, weights=weights)
    centre = (weights / weights.sum()).astype(np.float32) @ features
    scatter = np.zeros((len(centre), len(centre)))
    moments = np.zeros((len(centre), targets.shape[1]))

    def sums(part: slice) -> tuple[Reals, Reals]:
        roots = np.sqrt(weights[part, None]).astype(np.float32)
        own = roots * (features[part] - centre)
        return own.T @ own, own.T @ (roots * (targets[part] - level)).astype(np.float32)

    def add(found: tuple[Reals, Reals]) -> None:
        scatter[:] += found[0]
        moments[:] += found[1]

    resources.stream(sums, blocks(len(features), 2 * _ROWS_AT_ONCE), add)
    values, vectors = np.linalg.eigh(scatter)
    values, moments = np.maximum(values, 0), vectors.T @ moments
    if lam is None:
        trials = _PENALTIES[:, None] * (values.max(initial=0) or 1)
        total = weights @ ((targets - level) ** 2).sum(axis=1)
        left = total - (values + 2 * trials) / (values + trials) ** 2 @ (moments**2).sum(axis=1)
        freedom = len(features) - (values / (values + trials)).sum(axis=1)
        lam = float(trials[np.argmin(left / freedom**2), 0])
    slopes = vectors @ (moments / (values + lam)[:, None])
    return slopes, level - centre @ slopes, lam
