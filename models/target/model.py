"""The fitted model of one target, from the inputs of a row to each kind of answer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import scipy
from numpy.typing import NDArray

from contnet.arrays import Floats, Indices, blocks
from contnet.errors import InputError
from contnet.messages import Message
from contnet.models.columns.column import Column
from contnet.models.columns.kinds.category import UNSEEN
from contnet.models.columns.preprocessing import Preprocessing
from contnet.models.machines.forecast import ForecastMachine
from contnet.models.machines.machine import Machine
from contnet.models.machines.network import NetworkMachine
from contnet.models.target.conformal import require_rows
from contnet.models.target.cutoffs import Cutoffs
from contnet.models.target.distribution import Distribution, Predictive
from contnet.models.target.held_out import HeldOut, class_surprises, number_surprises
from contnet.models.target.imputer import VERSIONS, Imputer
from contnet.models.target.link import Link
from contnet.models.target.novelty import Novelty
from contnet.models.target.provenance import Claim, Provenance
from contnet.models.target.recall import Recall
from contnet.models.target.subjects import Subjects
from contnet.models.target.trend import Trend
from contnet.resources import ONE_THREAD, Resources
from contnet.stored import stored

_LEAST_LEARNED_SHARE = 0.05


@stored("target-model")
@dataclass(frozen=True)
class TargetModel:
    """The model of one target. Its methods take the inputs that `preprocessing` makes of rows.

    The `imputer` mends a row, the `machine` scores it, any `trend` is added, and the `link` leads
    back to the target's units. The `recall` has the last word at rows that training saw often.
    """

    target: Column
    preprocessing: Preprocessing
    imputer: Imputer | None
    machine: Machine
    trend: Trend | None
    """Only a model from a file of format 2 or 3 has one."""
    link: Link
    recall: Recall
    distribution: Distribution | None
    """A target of classes has none, since its probabilities are its distribution."""
    cutoffs: Cutoffs | None
    """Only a target of classes has these."""
    held_out: HeldOut
    claim: Claim
    provenance: Provenance
    named_positive: int | None = None
    """This is the index of the class to find, if the user named one. See `positive_class`."""
    other_claims: tuple[Claim, ...] = ()
    """These are for new subjects or later rows, where the table hinted at such a question."""
    subjects: tuple[Subjects, ...] = ()
    """There is one for each kind of subject whose rows are harder if training lacked it."""

    @property
    def name(self) -> str:
        return self.target.name

    @property
    def classes(self) -> tuple[str, ...]:
        return self.target.categories

    @property
    def prior(self) -> Literal["learned", "fixed"]:
        """A model in which the learned priors got next to no share counts as fixed."""
        return "learned" if self.machine.learned_share >= _LEAST_LEARNED_SHARE else "fixed"

    @property
    def is_exported(self) -> bool:
        """Whether this is a finite network that imitates a full model, without its rows."""
        return isinstance(self.machine, NetworkMachine)

    @property
    def numeric_names(self) -> list[int]:
        """The features whose numbers only name a subject."""
        inputs = [each.inputs[0] for each in self.subjects if not np.isnan(each.stand_in)]
        return [int(self.preprocessing.sources[at]) for at in inputs]

    def require_rows(self, purpose: str | Message) -> None:
        """Refuse a `purpose` that needs the training rows, if this model was exported."""
        if self.is_exported:
            raise InputError(
                Message(
                    "{purpose} needs the training rows, and an exported model has none. Use the "
                    "full model.",
                    purpose=purpose,
                )
            )

    def complete_inputs(self) -> NDArray[np.bool_]:
        """Which inputs are known never to have been missing in training."""
        if isinstance(self.machine, NetworkMachine):
            return np.asarray(self.machine.complete > 0)
        if self.imputer is None:
            return np.zeros(len(self.preprocessing.sources), bool)
        return self.imputer.complete

    def scores(self, inputs: Floats, resources: Resources = ONE_THREAD) -> Floats:
        """Each row's predicted number (n, 1), or its logits (n, k)."""
        mended, doubtful, versions = self._versions(inputs)
        scores = self.link.means(self._linked(mended, resources))
        if len(doubtful):
            each = self.link.means(self._of_versions(versions, resources.quiet()))
            if self.classes:
                logs = scipy.special.log_softmax(each, axis=2)
                scores[doubtful] = scipy.special.logsumexp(logs, axis=1)
            else:
                scores[doubtful] = each.mean(axis=1)
        return self.recall(inputs, self.recalibrated(inputs, scores) if self.classes else scores)

    def recalibrated(self, inputs: Floats, logits: Floats) -> Floats:
        """In place: the `logits` (n, k) of rows that have a new subject become less sure."""
        for subjects, newness in self._newness(inputs):
            logits[newness > 0] = subjects.recalibrated(logits[newness > 0])
        return logits

    def _newness(self, inputs: Floats) -> Iterator[tuple[Subjects, Floats]]:
        """Each kind of subject of which some rows have a new one, and each row's share of doubt."""
        for subjects, known in zip(self.subjects, self._known_subjects, strict=True):
            if self.is_exported:
                newness = 1.0 * (inputs[:, subjects.inputs[0]] == UNSEEN)
            else:
                newness = subjects.newness(inputs, known)
            if newness.any():
                yield subjects, newness

    @cached_property
    def _known_subjects(self) -> list[NDArray[Any]]:
        return [each.known_in(self.machine.rows) for each in self.subjects]

    def _versions(self, inputs: Floats) -> tuple[Floats, Indices, Floats]:
        if self.numeric_names:
            inputs = inputs.copy()
            for subjects, newness in self._newness(inputs):
                if not np.isnan(subjects.stand_in):
                    inputs[newness > 0, subjects.inputs[0]] = subjects.stand_in
        if self.imputer is None:
            return inputs, np.empty(0, np.intp), np.empty(0)
        return self.imputer.versions(inputs)

    def _linked(self, inputs: Floats, resources: Resources) -> Floats:
        """The rows' scores on the scale of the link."""
        scores = self.machine.scores(inputs, resources)
        return scores + self.trend(inputs) if self.trend else scores

    def _of_versions(self, versions: Floats, resources: Resources) -> Floats:
        """Those scores (rows, `VERSIONS`, k) for each version of some doubtful rows."""
        scores = self._linked(versions.reshape(-1, versions.shape[2]), resources)
        return scores.reshape(len(versions), VERSIONS, -1)

    def predictive(
        self, inputs: Floats, predictions: Floats, features: Sequence[Column] = ()
    ) -> Predictive:
        """The distribution of a number at each row, whose prediction is in `predictions` (n, 1).

        Given the table's `features`, it is wider at a row that is unlike the training rows.
        """
        assert self.distribution is not None
        mended, doubtful, versions = self._versions(inputs)
        growth, doubts = self.machine.growth(inputs), self.machine.doubts(inputs)
        if len(doubtful):
            # So few versions show their scatter only roughly, which calls for a tenth more.
            doubts[doubtful] += 1.1 * self._of_versions(versions, ONE_THREAD).std(axis=1, ddof=1)
        if features:
            is_sound = ~np.isin(np.arange(len(inputs)), doubtful)
            unfamiliar = self._novelty(features).doubts(inputs, is_sound)
            for subjects, newness in self._newness(inputs):
                unfamiliar = np.maximum(unfamiliar, subjects.doubt * newness[:, None])
            doubts = np.hypot(doubts, unfamiliar)
        if self.trend:
            growth = self.trend.widening(inputs)
        rows, is_forecast = (mended, predictions), isinstance(self.machine, ForecastMachine)
        return Predictive(
            self.distribution, self.link, *rows, growth, doubts, is_forecast=is_forecast
        )

    def _novelty(self, features: Sequence[Column]) -> Novelty:
        """It is made once, since it remembers what it has measured."""
        if "novelty" not in vars(self):
            # The growth of a forecast's errors already counts whatever rises with the time.
            counted = set(self.provenance.clocks if self.claim.validation == "time" else ())
            # Nor is a subject any stranger for having a far number as its name.
            counted |= set(self.numeric_names)
            vars(self)["novelty"] = Novelty(
                self.machine.scores,
                self.machine.rows,
                self.provenance.counts,
                self.preprocessing,
                features,
                numbers=set(range(len(features))) - counted,
            )
        novelty: Novelty = vars(self)["novelty"]
        return novelty

    def label_sets(self, inputs: Floats, logits: Floats, level: float) -> NDArray[np.bool_]:
        """Which classes (n, k) to name, so that at least about `level` of rows get their own."""
        probabilities = scipy.special.softmax(logits, axis=1)
        sets = self.cutoffs_for("A set of labels").label_sets(probabilities, level)
        of_new = np.zeros_like(sets)
        for subjects, newness in self._newness(inputs):
            if subjects.cutoffs:
                of_new |= subjects.cutoffs.label_sets(probabilities, level) & (newness > 0)[:, None]
        return np.where(of_new.any(axis=1, keepdims=True), of_new, sets)

    def require_sets(self, level: float) -> None:
        """Refuse a level that sets of labels cannot keep."""
        require_rows(self.cutoffs_for("A set of labels").rows, level, "set of labels")
        # By Good and Turing's rule, new classes are about as common as those with a single row.
        single = int((np.bincount(self.held_out.targets) == 1).sum())
        if single - 1 > (1 - level) * len(self.held_out):
            raise InputError(
                f"No set of labels can hold {100 * level:g}% of new rows. {single:,} of the "
                f"{len(self.held_out):,} training rows are the only ones of their class, so about "
                "as many new rows will have a class that the model lacks. Ask for a lower level."
            )

    def cutoffs_for(self, purpose: str) -> Cutoffs:
        """The `cutoffs` or, if there are none, an error that says what needs them."""
        if self.cutoffs is None:
            raise InputError(
                f"{purpose} needs the held-out predictions, which this model did not keep. "
                "Fit it again."
            )
        return self.cutoffs

    def misses(self, inputs: Floats, held_out: Floats, targets: NDArray[Any]) -> Floats:
        """Some training rows' `Predictive.misses` (n, 2). They are NaN for classes."""
        misses = np.full((len(held_out), 2), np.nan)
        known = np.flatnonzero(~np.isnan(held_out[:, 0]))
        for part in () if self.classes else blocks(len(known), 8192):
            rows = known[part]
            misses[rows] = self.predictive(inputs[rows], held_out[rows]).misses(targets[rows, None])
        return misses

    def surprises(self, held_out: Floats, targets: NDArray[Any], misses: Floats) -> Floats:
        """How far each target surprises its `held_out` prediction, given all the rows' `misses`."""
        return class_surprises(held_out, targets) if self.classes else number_surprises(misses)
