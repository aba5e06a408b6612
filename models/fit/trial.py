"""A table made ready for learning: how to learn one prior on it, and how to fit and score that."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from contnet.arrays import Floats, Indices, root_mean_square, typical_distance
from contnet.learning.embedding import Embedding, Mixture
from contnet.learning.examples import Examples
from contnet.learning.features import Basis
from contnet.learning.learn import Inputs, learn_prior
from contnet.learning.local import LocalFit, affordable, fit_locally
from contnet.learning.objective import Prior
from contnet.learning.settings import Settings
from contnet.models.fit.form import Form
from contnet.models.target.link import Link
from contnet.resources import Resources

Stepped = Callable[[float], None]
"""It is told of each further share of some work."""


def unwatched(share: float) -> None:
    """The `Stepped` that shows nothing."""


class Judged(NamedTuple):
    """The learned priors' held-out `outputs` for the scored rows, and which of those to trust.

    `places` index the scored rows. The claimed error rests on the first `claim_rows` of them.
    """

    outputs: Floats
    places: Indices
    claim_rows: int


@dataclass(frozen=True)
class Trial:
    """The `given` examples, which have no copies, with their `folds` and the target's `form`.

    Each prior is learnt without one fold. Its machine is fitted to all the rows, and a row's
    held-out score is that of the fit without the row, or without its group.
    """

    given: Examples
    basis: Basis
    inputs: Inputs
    folds: Indices
    settings: Settings
    seed: int
    form: Form

    def prepared(self) -> Self:
        """The trial with any features and settings that its way of holding rows out calls for."""
        priors = min(self.settings.priors, int(self.folds.max()) + 1)
        return replace(self, settings=replace(self.settings, priors=priors))

    @cached_property
    def examples(self) -> Examples:
        """The given examples, with their targets in the form that a machine is fitted to."""
        return self.form(self.given)

    @cached_property
    def scored(self) -> Indices:
        """The rows that get held-out scores."""
        return np.arange(len(self.given))

    def only(self, rows: Indices) -> Self:
        return replace(self, given=self.given[rows], folds=self.folds[rows])

    def on(self, given: Examples) -> Self:
        """The trial on a few other examples, of which none is held out."""
        basis, folds = Basis.of(given.values, self.inputs.kinds), np.full(len(given), -1)
        settings = self.settings.for_refit()
        return replace(self, given=given, basis=basis, folds=folds, settings=settings)

    def with_link(self, link: Link) -> Self:
        return replace(self, form=Form.of_number(link, self.given))

    def learn(self, index: int, resources: Resources, stepped: Stepped) -> Prior:
        """The prior that has not seen fold `index`."""
        seen = np.flatnonzero(self.folds != index)
        basis = self.inputs.basis_for(index, self.basis)
        return self._learn(basis, seen, self.seed + index, resources, stepped)

    def _learn(
        self, basis: Basis, seen: Indices, seed: int, resources: Resources, stepped: Stepped
    ) -> Prior:
        rows = np.random.default_rng(self.seed).permutation(seen)
        some = self.examples[rows[: self.settings.learning_rows]]
        with resources.serial_blas():  # Threads only cost time on matrices this small.
            return learn_prior(basis, self.inputs, some, resources, seed, stepped, self.settings)

    def fixed_prior(self) -> Prior:
        """The paper's prior, with a first guess at λ."""
        basis = self.inputs.basis_for(None, self.basis)
        mixture = Mixture((Embedding.fixed(basis, self.given.values),))
        return Prior(mixture, 0.1 * typical_distance(mixture(self.given.values)), 0.0)

    def solve(
        self, prior: Prior, index: int | None, resources: Resources, stepped: Stepped
    ) -> tuple[LocalFit, Floats]:
        """The machine on all the rows, and its held-out outputs for the `scored` rows.

        `index` is that of a learned prior, and None for the fixed one.
        """
        settings = affordable(self.settings, resources)
        # A neighbourhood's rows lie closer together than those that the prior was learnt on.
        search = index is None or settings.neighbourhood_rows < len(self.given)
        judged = self.folds == index
        return fit_locally(
            prior,
            self.examples,
            settings,
            resources,
            self.seed,
            stepped,
            search=search,
            judged=judged,
        )

    def scores_beside(self, prior: Prior, regional: Floats, resources: Resources) -> Floats:
        """The `scored` rows' held-out outputs, if the whole table's regions gave these."""
        return regional

    def judged(self, outputs: Floats) -> Judged:
        """From each prior's `outputs` (priors, scored rows, j), those of the one that judges."""
        priors = len(outputs)
        chosen = outputs[np.minimum(self.folds, priors - 1), np.arange(len(self.folds))]
        unseen = np.flatnonzero((self.folds < priors) & ~np.isnan(chosen[:, 0]))
        places = np.random.default_rng(self.seed).permutation(unseen)[: self.settings.judged_rows]
        return Judged(chosen, places, len(places))

    def calibrated_link(self, scores: Floats, rows: Indices) -> Link:
        """The link with the gain that these rows' held-out `scores` (n, 1) call for."""
        truth = self.given[rows]
        return self.form.link.calibrated(scores, truth.targets, truth.weights)

    def link_error(self, link: Link, scores: Floats, rows: Indices) -> float:
        """How far the `link` leaves these rows' held-out `scores` from their targets."""
        truth = self.given[rows]
        return root_mean_square(link.means(scores) - truth.targets, truth.weights)
