"""The sign machine on an embedding, at any size: exact fits to neighbourhoods, blended.

The sign kernel is local enough that this is as good as one fit to all the rows, at a cost that is
linear in their number. A small table is one neighbourhood.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from contnet.arrays import Floats, Indices, blocks, typical_distance
from contnet.learning.centres import Centres
from contnet.learning.embedding import Mixture
from contnet.learning.examples import Examples
from contnet.learning.inverse import LEAST_PENALTY, Reals
from contnet.learning.objective import Prior
from contnet.learning.patch import Patch, PatchFit
from contnet.learning.settings import Settings
from contnet.resources import Resources
from contnet.solvers.selection import search_lambda
from contnet.stored import stored

LEAST_ROWS = 256
"""However little memory there is, a neighbourhood gets this many."""
BYTES_A_PAIR = 40
"""An exact fit takes so many bytes for each pair of its rows."""

_BLENDED = 3
"""A prediction blends the fits of so many of the nearest centres."""
_LEAST_SHARE = 0.05
"""A fit with less than this part of the nearest one's share is not worth its time."""
_LEAST_MISSED_SHARE = 0.15
"""A held-out score does without a fit that lacks the row and has less of a share than this."""
_BREAK_EVEN_CENTRES = 6500
"""With about this many, finding each row's nearest centres takes as long as all the fits."""

Sums: TypeAlias = Callable[[Floats], Floats]
"""Gives Σⱼ αⱼ·gap(x, xⱼ) over one neighbourhood's rows, as (q, k), for the values of q queries."""


def affordable(settings: Settings, resources: Resources) -> Settings:
    """The settings, with smaller neighbourhoods if the memory does not allow theirs."""
    rows = max((resources.memory / resources.threads / BYTES_A_PAIR) ** 0.5, LEAST_ROWS)
    return replace(settings, neighbourhood_rows=int(min(settings.neighbourhood_rows, rows)))


def _shares(squares: Floats) -> Floats:
    """The nearest centres' shares in a prediction.

    A share falls to 0 as the next centre takes its place, so predictions are continuous.
    """
    shares = np.ones_like(squares)
    if squares.shape[1] > 1:
        edge = squares[:, : _BLENDED + 1][:, -1:] + 1e-300
        shares = (np.maximum(edge - squares, 0) / (squares + 0.1 * edge)) ** 2
        shares = np.maximum(shares - _LEAST_SHARE * shares[:, :1], 0)
        shares[:, 0] += 1e-30
    return np.asarray(shares / shares.sum(axis=1, keepdims=True))


def _by_centre(near: Indices, centres: int, order: Indices) -> list[Indices]:
    """For each centre, its places in the flattened `near`, among and in the sequence `order`."""
    owners = near.ravel()[order]
    ends = np.cumsum(np.bincount(owners, None, centres))
    return np.split(order[np.argsort(owners, kind="stable")], ends[:-1])


def _places(near: Indices, squares: Floats, centres: int, size: int, seed: int) -> list[Indices]:
    """For each centre, the places in the flattened `near` of its neighbourhood's rows.

    It takes the rows whose nearest centre it is, then those just across its border. If its own
    rows are too many, it draws among them, and favours the far ones, which have no stand-in.
    """
    turns = squares - 0.9 * squares[:, :1]
    crowded = np.flatnonzero(np.bincount(near[:, 0])[near[:, 0]] > size)
    if len(crowded):
        chances = squares[crowded, 0] + squares[crowded, 0].mean() + 1e-300
        turns[crowded, 0] = -chances / np.random.default_rng(seed).exponential(size=len(crowded))
    order = np.argsort(turns.ravel(), kind="stable")
    return [np.sort(places[:size]) for places in _by_centre(near, centres, order)]


def plain_sums(mixture: Mixture, rows: Floats, alpha: Floats) -> Sums:
    """The sums over these `rows`, by embedding them and the queries in float64."""
    gaps = mixture.layout.gaps_to(mixture(rows))
    return lambda queries: np.vstack(
        [gaps(mixture(queries[part])) @ alpha for part in blocks(len(queries), 256)]
    )


@stored("local-fit", centres="atlas")
@dataclass(frozen=True)
class LocalFit:
    """The machine with one mixture of priors, as an exact fit to each neighbourhood.

    Neighbourhood j holds the training rows `members[starts[j] : starts[j + 1]]`.
    `coefficients` has a row for each of `members`, and `bias` for each neighbourhood.
    """

    mixture: Mixture
    centres: Centres
    lam: float
    starts: Indices
    members: Indices
    coefficients: Reals
    bias: Reals

    def mixed(self, slopes: Floats) -> Self:
        """The fit whose k outputs are the sum of each set of k outputs here, times its slope."""
        mixing = np.kron(slopes[:, None], np.eye(self.bias.shape[1] // len(slopes)))
        return replace(self, coefficients=self.coefficients @ mixing, bias=self.bias @ mixing)

    def predict(self, rows: Floats, queries: Floats, resources: Resources) -> Floats:
        """The outputs (q, k) at `queries`, given the training `rows`. Both are a table's values."""

        def sums_near(centre: int) -> Sums:
            places = slice(*self.starts[centre : centre + 2])
            alpha = self.coefficients[places].astype(np.float64)
            return plain_sums(self.mixture, rows[self.members[places]], alpha)

        return self.blend(queries, self.centres.placing(self.mixture), sums_near, resources)

    def blend(
        self,
        queries: Floats,
        place: Callable[[Floats], Floats],
        sums_near: Callable[[int], Sums],
        resources: Resources,
    ) -> Floats:
        """The outputs, given how to `place` rows among the centres, and the sums near each."""
        if len(self.centres) == 1:
            sums = sums_near(0)
            each = resources.map(sums, [queries[part] for part in blocks(len(queries), 512)])
            return np.asarray(self.bias[0] - np.concatenate([self.bias[:0], *each]))
        near, squares = self.centres.nearest(place, queries, _BLENDED + 1, resources)
        shares, scores = _shares(squares).ravel(), np.zeros((len(queries), self.bias.shape[1]))
        used = np.flatnonzero(shares)
        used = used[np.argsort(near.ravel()[used], kind="stable")]
        needed, starts = np.unique(near.ravel()[used], return_index=True)
        asked = zip(needed.tolist(), np.split(used, starts[1:]), strict=True)
        jobs = [(j, at[part]) for j, at in asked for part in blocks(len(at), 2048)]

        def score(job: tuple[int, Indices]) -> tuple[Indices, Floats]:
            centre, places = job
            which = places // near.shape[1]
            found = sums_near(centre)(queries[which])
            return which, shares[places, None] * (self.bias[centre] - found)

        finished = 0

        def receive(done: tuple[Indices, Floats]) -> None:
            nonlocal finished
            scores[done[0]] += done[1]
            finished += 1
            resources.progress("Predicting", finished, len(jobs))

        resources.stream(score, jobs, receive)
        return scores


def fit_locally(
    prior: Prior,
    examples: Examples,
    settings: Settings,
    resources: Resources,
    seed: int,
    stepped: Callable[[float], None],
    *,
    search: bool = False,
    judged: NDArray[np.bool_] | None = None,
) -> tuple[LocalFit, Floats]:
    """The machine on all the `examples`, and their held-out scores, which may be NaN.

    With `search`, λ is chosen again, by leave-one-out. `judged` marks the rows whose held-out
    scores will be trusted. `stepped` is told of each further share of the work.
    """
    size = min(len(examples), settings.neighbourhood_rows)
    count = 1 if size == len(examples) else round(settings.overlap * len(examples) / size)
    centres = Centres.of(prior.mixture, examples.values, count, settings, seed)
    searching = (len(centres) - 1) / (len(centres) + _BREAK_EVEN_CENTRES)
    near, squares = centres.nearest(
        centres.placing(prior.mixture),
        examples.values,
        settings.candidate_centres,
        resources,
        lambda share: stepped(searching * share),
    )
    places = _places(near, squares, len(centres), size, seed)
    members = [flat // near.shape[1] for flat in places]
    shares = _shares(squares).ravel()
    del squares
    layout = prior.mixture.layout

    def patch(lam: float, inverse_temperature: float, rows: Indices) -> Patch:
        some = examples[rows]
        # A neighbourhood's rows can differ by less than float32 tells apart, until it is centred.
        points = prior.mixture(some.values)
        points = (points - points.mean(axis=0)).astype(np.float32)
        trusted = None if judged is None else judged[rows]
        return Patch(
            points,
            layout,
            some.targets,
            some.weights,
            some.blocks,
            lam,
            settings,
            inverse_temperature,
            trusted,
        )

    lam = prior.lam
    if search:  # Learning may have shrunk λ to nothing beside the distances.
        typical = typical_distance(prior.mixture(examples.values[:: len(examples) // 500 + 1]))
        lam = max(lam, LEAST_PENALTY * typical)
        random = np.random.default_rng(seed)
        tried = members[:: len(members) // settings.lambda_neighbourhoods + 1]
        trials = [random.permutation(rows)[: settings.lambda_rows] for rows in tried]
        lam = _choose_lambda([patch(lam, 0, rows) for rows in trials], resources)

    fits: list[PatchFit] = []
    outputs = examples.targets.shape[1] * (2 if prior.inverse_temperature else 1)
    held_out, totals = np.zeros((len(examples), outputs)), np.zeros((len(examples), 1))

    def receive(fit: PatchFit) -> None:
        rows, share = members[len(fits)], shares[places[len(fits)], None]
        held_out[rows] += share * fit.held_out
        totals[rows] += share
        # Whatever rounding leaves of their sum would be multiplied by a far query's gaps.
        alpha = fit.coefficients - fit.coefficients.mean(axis=0, dtype=np.float64)
        fits.append(PatchFit(alpha, fit.bias, np.empty(0)))
        stepped((1 - searching) / len(members))

    make = partial(patch, lam, prior.inverse_temperature)
    resources.distribute(Patch.fit, make, members, receive, BYTES_A_PAIR * size**2)
    coefficients, bias, _ = zip(*fits, strict=True)
    starts = np.cumsum([0, *map(len, members)])
    arrays = starts, np.concatenate(members), np.vstack(coefficients), np.vstack(bias)
    if not examples.grouped:  # Else a row's group could give it away.
        # A row's prediction also blends any near fit that had no room for it.
        shares[np.concatenate(places)] = 0
        outside = np.flatnonzero(shares > _LEAST_MISSED_SHARE)

        def predicted(job: tuple[int, Indices]) -> tuple[Indices, Floats, Floats]:
            centre, flat = job
            rows, alpha = flat // near.shape[1], coefficients[centre].astype(np.float64)
            sums = plain_sums(prior.mixture, examples.values[members[centre]], alpha)
            return rows, shares[flat, None], bias[centre] - sums(examples.values[rows])

        jobs = [job for job in enumerate(_by_centre(near, len(centres), outside)) if len(job[1])]
        for rows, share, scores in resources.map(predicted, jobs):
            held_out[rows] += share * scores
            totals[rows] += share
    held_out /= np.where(totals > 0, totals, np.nan)
    return LocalFit(prior.mixture, centres, lam, *arrays), held_out


def _choose_lambda(trials: list[Patch], resources: Resources) -> float:
    """The λ with which these patches predict their held-out rows best."""

    def loss_of(lam: float, patch: Patch) -> float:
        errors = (replace(patch, lam=lam).fit().held_out - patch.targets) ** 2
        return float(patch.weights @ errors.sum(axis=1))

    def loss(lam: float) -> float:
        return sum(resources.map(partial(loss_of, lam), trials))

    ladder = [trials[0].lam * 3.0**power for power in range(-8, 9)]
    return search_lambda(loss, ladder, trials[0].lam, gain=2e-3)
