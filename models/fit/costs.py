"""What a fit with a learned prior takes, in memory and in time, before it starts."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from contnet.errors import InputError
from contnet.learning.features import Basis
from contnet.learning.local import BYTES_A_PAIR, LEAST_ROWS, affordable
from contnet.learning.settings import Settings
from contnet.models.columns.words import bytes_to_learn
from contnet.models.fit.options import FitOptions
from contnet.models.target.noise import MOST_NOISE_FEATURES, NOT_FOR_NOISE
from contnet.models.training.table import TrainingTable
from contnet.resources import Resources

_USUAL_SAMPLE = 20_000
"""A prior learns from more rows than this only if they have few features."""
_MOST_CELLS = 6e7
_SURE_SHARE = 0.85
"""An estimate from a sample counts on only this share of the budget."""


def has_room(samples: Sequence[TrainingTable], rows: float, options: FitOptions) -> bool:
    """Whether the budget is likely to allow a learned prior on so many rows like the samples'."""
    sample, resources = samples[0], options.resources(None)
    kinds = [column.input_kind for column in sample.schema.features]
    topics = sum(column.likely_topics for column in sample.schema.features)
    some = sample.values[:: 1 + len(sample.values) // 5000]
    some = np.hstack([some, np.zeros((len(some), topics))])
    basis = Basis.of(some, kinds + ["topic"] * topics)
    held = rows * sum(own.size / len(own.values) for own in samples)
    left = replace(resources, memory=_SURE_SHARE * resources.memory - held)
    if bytes_to_learn(sample.texts.values()) * rows / len(sample.values) > left.memory:
        return False
    try:
        reserve_memory(int(rows), basis, len(sample.classes), options.settings(int(rows)), left)
    except InputError:
        return False
    return True


def reserve_memory(
    count: int, basis: Basis, classes: int, settings: Settings, resources: Resources
) -> tuple[Resources, int]:
    """What is left for the neighbourhoods, and the most rows from which to learn a prior.

    The `basis` may be that of a sample of the `count` rows.
    A tight budget gives up the larger samples, then threads, and then rows.
    If that is not enough, it is refused.
    """
    serial = replace(resources, threads=1)
    most = settings.learning_rows
    plans = [(resources, rows) for rows in (most, most // 2) if rows * len(basis) <= _MOST_CELLS]
    usual = min(most, _USUAL_SAMPLE)
    plans += [(resources, usual), *((serial, usual // 2**halvings) for halvings in range(4))]
    for offered, sample in plans:
        needed, left = _peak(count, min(count, sample), basis, classes, settings, offered)
        if needed <= resources.memory:
            break
    resources.require(
        needed,
        f"Learning a prior on {count:,} rows of {len(basis):,} features",
        "Use fewer rows or columns, or allow more memory.",
    )
    return left, sample


def _peak(
    count: int, sample: int, basis: Basis, classes: int, settings: Settings, resources: Resources
) -> tuple[float, Resources]:
    """The bytes needed, and what is left. The factors are checked against measured peaks."""
    outputs, columns = max(classes, 1), len(basis.quantiles)
    features, is_small = len(basis), count <= settings.neighbourhood_rows
    at_once = min(resources.threads, settings.priors + settings.blends_fixed)

    # A row in three forms, its places among the neighbourhoods, and its coefficients and scores.
    held = count * (24 * columns + 500 + (450 if is_small else 200) * outputs)
    batch = min(count // 2, settings.batch_rows)
    batches = at_once if is_small else min(resources.threads, settings.batches_at_once)
    learning = at_once * (
        (8 * features + 1000) * sample + 30 * min(features, settings.paired_features) ** 2
    )
    learning += batches * batch * (72 * features + 60 * batch)
    embedded = count * at_once if is_small else 1024 * resources.threads
    embedding = 44 * features * embedded
    held += 2000 * features  # Each prior's parameters.
    left = replace(resources, memory=max(resources.memory - held - embedding, 0))
    solving = resources.threads * BYTES_A_PAIR * min(count, LEAST_ROWS) ** 2
    if affordable(settings, left).neighbourhood_rows < count:
        solving = max(solving, 128 * features**2)  # The embedding's principal axes.
    unused = int(np.isin(basis.shapes, NOT_FOR_NOISE).sum())
    noise = min(features - unused, MOST_NOISE_FEATURES)
    judged = count if is_small else min(count // settings.folds, settings.judged_rows)
    judging = judged * 170 * classes if classes else 32 * noise * (judged + noise)
    return held + max(learning, embedding + solving, judging), left


def learning_seconds(count: int, features: int, settings: Settings, threads: int) -> float:
    """For one prior, as measured. Only its ratio to `solving_seconds` is used."""
    late_steps = settings.steps * (1 - settings.early_share * 2 / 3)  # An early one takes a third.
    a_step = (10 + features / 55) / 1000 * (min(count / 2, settings.batch_rows) / 500) ** 1.7
    shared = 0.2 + 0.8 / min(threads, settings.batches_at_once)
    return float(late_steps * a_step * shared)


def solving_seconds(count: int, size: int, classes: int) -> float:
    """For one fit with neighbourhoods of `size` rows. Classes get the logistic loss too."""
    squared = count**3 / 4e10 if size == count else count * size / 8e6
    return squared * (1.9 + classes / 25 if classes else 1)
