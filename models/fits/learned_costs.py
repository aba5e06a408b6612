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
"""To judge a prior and, unless it has few features, to learn it."""
_LARGER_SAMPLES, _MOST_CELLS = (100_000, 50_000), 6e7
"""The denser the rows, the finer the detail that a prior learns."""
_SAMPLES = MOST_ROWS_USED, 10_000, 5000, 2500
_MOST_PARTS = 5


def reserve_memory(
    count: int, basis: Basis, classes: int, resources: Resources
) -> tuple[Resources, int]:
    """What is left for the neighbourhoods, and the most rows from which to learn a prior.

    The `basis` may be that of a sample of the `count` rows, and `classes` is 0 for a regression.
    A tight budget gives up the larger samples, then threads, and then rows.
    If that is not enough, it is refused.
    """
    serial = replace(resources, threads=1)
    plans = [(resources, rows) for rows in _LARGER_SAMPLES if rows * len(basis) <= _MOST_CELLS]
    plans += [(resources, MOST_ROWS_USED), *((serial, rows) for rows in _SAMPLES)]
    for offered, sample in plans:
        needed, left = _peak(count, min(count, sample), basis, classes, offered)
        if needed <= resources.memory:
            break
    resources.require(
        needed,
        f"Learning a prior on {count:,} rows of {len(basis):,} features",
        "Use fewer rows or columns, or allow more memory.",
    )
    return left, sample


def _peak(
    count: int, sample: int, basis: Basis, classes: int, resources: Resources
) -> tuple[float, Resources]:
    """The bytes needed, and what is left. The factors are checked against measured peaks."""
    outputs, columns = max(classes, 1), len(basis.quantiles)
    features, is_small = len(basis), count <= ONE_FIT_ROWS
    at_once = min(resources.threads, _MOST_PARTS if is_small else 2 if count <= MEDIUM_ROWS else 1)

    # A row in three forms, its places among the neighbourhoods, and its coefficients and scores.
    held = count * (24 * columns + 500 + (450 if is_small else 200) * outputs)
    batch = min(count // 2, 512)
    batches = at_once if is_small else min(resources.threads, DENSE_BATCHES_AT_ONCE)
    learning = at_once * ((8 * features + 1000) * sample + 30 * min(features, 600) ** 2)
    learning += batches * batch * (72 * features + 60 * batch)
    embedded = count * at_once if is_small else 1024 * resources.threads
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
    return held + max(learning, embedding + solving, judging), left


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
