"""What a fit with a learned prior takes, in memory and in time, before it starts."""

from dataclasses import replace

import numpy as np

from contnet.learned.features import Basis
from contnet.learned.learn import DENSE_BATCHES_AT_ONCE
from contnet.learned.local import (
    BYTES_A_PAIR,
    LEAST_ROWS,
    MEDIUM_ROWS,
    ONE_FIT_ROWS,
    neighbourhood_size,
)
from contnet.models.fits.calibration import MOST_NOISE_FEATURES, NOT_FOR_NOISE
from contnet.resources import Resources

MOST_ROWS_USED = 20_000
"""To learn a prior, and to judge it."""
_MOST_PARTS = 5


def reserve_memory(count: int, basis: Basis, classes: int, resources: Resources) -> Resources:
    """What is left for the neighbourhoods. A table that would pass the budget is refused.

    The `basis` may be that of a sample of the `count` rows, and `classes` is 0 for a regression.
    The factors are bytes, checked against measured peaks.
    """
    sample, outputs, columns = min(count, MOST_ROWS_USED), max(classes, 1), len(basis.quantiles)
    features, is_small = len(basis), count <= ONE_FIT_ROWS
    at_once = min(resources.threads, _MOST_PARTS if is_small else 2 if count <= MEDIUM_ROWS else 1)

    # A row in three forms, its places among the neighbourhoods, and its coefficients and scores.
    held = count * (24 * columns + 500 + (450 if is_small else 200) * outputs)
    batch = min(count // 2, 512)
    batches = at_once if is_small else min(resources.threads, DENSE_BATCHES_AT_ONCE)
    learning = at_once * ((8 * features + 1000) * sample + 30 * min(features, 600) ** 2)
    learning += batches * batch * (72 * features + 60 * batch)
    embedded = count * at_once if is_small else max(4000, 1024 * resources.threads)
    embedding = 44 * features * embedded
    held += 2000 * features  # Each prior's parameters.
    left = replace(resources, memory=max(resources.memory - held - embedding, 0))
    solving = resources.threads * BYTES_A_PAIR * min(count, LEAST_ROWS) ** 2
    if neighbourhood_size(count, left) < count:
        solving = max(solving, 128 * features**2)  # The embedding's principal axes.
    unused = int(np.isin(basis.shapes, NOT_FOR_NOISE).sum())
    noise = min(features - unused, MOST_NOISE_FEATURES)
    judged = count if is_small else min(count // 4, MOST_ROWS_USED)
    judging = judged * 170 * classes if classes else 32 * noise * (judged + noise)

    resources.require(
        held + max(learning, embedding + solving, judging),
        f"Learning a prior on {count:,} rows of {features:,} features",
        "Use fewer rows or columns, or allow more memory.",
    )
    return left


def learning_seconds(count: int, features: int, threads: int) -> float:
    """For one prior, as measured. Only its ratio to `solving_seconds` is used."""
    dense = 6 + features * (1 / 110 + min(count, MOST_ROWS_USED) / 3e6)
    if count <= ONE_FIT_ROWS:
        return 0.3 * dense * min(count / 768, 1)
    return dense * (0.2 + 0.8 / min(threads, DENSE_BATCHES_AT_ONCE))


def solving_seconds(count: int, size: int, classes: int) -> float:
    """For one fit with neighbourhoods of `size` rows. Classes get the logistic loss too."""
    squared = count**3 / 4e10 if size == count else count * size / 4.5e6
    return squared * (3.2 + classes / 25 if classes else 1)
