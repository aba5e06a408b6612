"""From a full model to an exported one. Start reading at `exported_target`."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import scipy

from contnet.arrays import Floats, Progress, root_mean_square
from contnet.errors import InputError
from contnet.models.columns.kinds.category import Category
from contnet.models.columns.schema import Schema
from contnet.models.computer import local_resources
from contnet.models.export.pooling import pooled_column, pooled_rows, with_round_span
from contnet.models.export.teacher import Teacher, Translation
from contnet.models.export.teaching import Effort, teach
from contnet.models.target.cutoffs import Cutoffs
from contnet.models.target.distribution import Distribution
from contnet.models.target.held_out import HeldOut
from contnet.models.target.model import TargetModel
from contnet.models.target.noise import Noise, expected_sizes
from contnet.models.target.provenance import Claim, Provenance
from contnet.models.target.recall import Recall
from contnet.models.target.subjects import Subjects
from contnet.resources import Resources


def exported_targets(
    schema: Schema,
    models: Sequence[TargetModel],
    random: np.random.Generator,
    progress: Progress,
) -> tuple[Schema, tuple[TargetModel, ...]]:
    """The schema without its rare categories, and a finite network for each of the models."""
    if any(model.claim.validation == "time" for model in models):
        raise InputError(
            "A forecast cannot be exported. The network learns the model's answers only among the "
            "training rows, and a forecast is asked about later ones. Hand over the full model, or "
            "its predictions."
        )
    teachers = [Teacher.of(schema, model) for model in models]
    features = tuple(
        pooled_column(column, np.max([each.category_counts(at) for each in teachers], axis=0))
        for at, column in enumerate(schema.features)
    )
    schema = replace(schema, features=features, targets=tuple(map(with_round_span, schema.targets)))

    def exported(index: int) -> TargetModel:
        def advance(stage: str, done: float, total: float) -> None:
            progress(stage, index + done / total, len(models))

        teacher = teachers[index]
        effort = Effort.for_table(teacher.model.provenance.rows)
        return exported_target(teacher, schema, effort, random, local_resources(None, advance))

    return schema, tuple(map(exported, range(len(models))))


def exported_target(
    teacher: Teacher,
    schema: Schema,
    effort: Effort,
    random: np.random.Generator,
    resources: Resources,
) -> TargetModel:
    """Teach a network, and restate for it what the full model's held-out rows have shown.

    Each field is named here, so that a new one cannot carry rows into the file unnoticed.
    """
    full, translate = teacher.model, Translation.of(teacher, schema, resources.quiet())
    machine, trial = teach(teacher, translate, effort, random, resources)
    ones = np.ones(len(machine.rows), np.intp)
    provenance = Provenance(
        rows=full.provenance.rows,
        lines=np.empty(0, np.intp),
        counts=ones,
        weights=ones.astype(np.float64),
        clocks=(),
        facts=(),
        warnings=(),
        full_claim=full.claim,
    )
    answers = full.link.means(trial)
    if full.classes:
        answers = scipy.special.softmax(answers, axis=2)
    return TargetModel(
        target=with_round_span(full.target),
        preprocessing=translate.steps,
        imputer=None,
        machine=machine,
        trend=None,
        link=full.link,
        recall=Recall.of((), machine.outputs),
        distribution=full.distribution and _distribution(teacher, translate, trial[0]),
        cutoffs=full.cutoffs and _cutoffs(full.cutoffs, *answers),
        held_out=HeldOut.of_no_rows(machine.outputs),
        claim=_claim(full.claim, *answers),
        provenance=provenance,
        named_positive=full.named_positive,
        other_claims=tuple(_claim(each, *answers) for each in full.other_claims),
        subjects=tuple(_subjects(full, translate)),
    )


def _subjects(full: TargetModel, translate: Translation) -> Iterator[Subjects]:
    """Without the training rows, a new subject shows only if it is a category of one column."""
    for subjects in full.subjects:
        feature, *further = np.unique(full.preprocessing.sources[subjects.inputs]).tolist()
        if not further and isinstance(translate.schema.features[feature], Category):
            yield replace(subjects, inputs=translate.steps.telling_apart([feature]))


def _claim(claim: Claim, full: Floats, small: Floats) -> Claim:
    """The full model's claim, plus what it expects to lose by giving the network's answers (n, k).

    Every target has taught the network, so its errors on them would flatter it. But if the full
    model is right on average, mean squares add up, and so do log loss and the divergence of the
    probabilities.
    """
    if full.shape[1] == 1:
        return replace(claim, error=math.hypot(claim.error, root_mean_square(full - small)))
    wrong = full.max(axis=1) - full[np.arange(len(full)), small.argmax(axis=1)]
    divergence = scipy.special.rel_entr(full, np.maximum(small, 1e-300)).sum(axis=1)
    error, log_loss = claim.error + float(wrong.mean()), claim.log_loss + float(divergence.mean())
    return replace(claim, error=min(error, 1), log_loss=log_loss)


def _cutoffs(cutoffs: Cutoffs, full: Floats, small: Floats) -> Cutoffs:
    """The cutoffs at which the network's sets hold as much as the full model's do, or more.

    Both are judged by the `full` model's probabilities (n, k) of some rows.
    """

    def left_out(probabilities: Floats) -> tuple[Floats, Floats]:
        """The cutoffs that matter, in rising order, and the chance that each leaves out."""
        is_optional = probabilities < probabilities.max(axis=1, keepdims=True)
        order = np.argsort(probabilities[is_optional])
        chances = np.cumsum(full[is_optional][order])
        return np.r_[probabilities[is_optional][order], 1], np.r_[0, chances]

    (old, old_chances), (new, new_chances) = left_out(full), left_out(small)
    allowed = old_chances[old.searchsorted(cutoffs.for_sets)]
    matched = new[new_chances.searchsorted(allowed, "right") - 1]
    return replace(cutoffs, for_sets=np.minimum(cutoffs.for_sets, matched))


def _distribution(teacher: Teacher, translate: Translation, scores: Floats) -> Distribution:
    """The full model's distribution, with noise that takes the network's inputs.

    The first half of the `scores` are those of the teacher's first rows. The machine's `doubts`
    add what the network has lost.
    """
    centres = scores[: len(scores) // 2]
    distribution, rows = teacher.model.distribution, teacher.rows[: len(centres)]
    assert distribution is not None
    if (errors := distribution.errors).noise is None:
        return distribution
    kinds = [*translate.kinds, "number"]
    shown = pooled_rows(np.c_[translate(rows), centres], kinds)
    sizes = expected_sizes(errors.noise, teacher.inputs(rows), centres)[:, 0]
    return replace(distribution, errors=replace(errors, noise=Noise.fit(shown, kinds, sizes)[0]))
