"""The forecast of a target that is sometimes 0, as a chance to be above 0 and an amount if it is.

The model of time gives the mean and the spread of the two together. The amount gets what the
chance leaves of those, so the whole distribution has the predicted mean.
"""

from typing import NamedTuple

import numpy as np

from contnet.arrays import Floats
from contnet.models.target.link import Link

_LEAST_SPREAD = 0.3
"""An amount keeps at least this share of the spread, however much of it the zeros explain."""


class Amounts(NamedTuple):
    """The chances (q, cuts) to lie `below` each cut, and the amounts' `centres` and `spreads`."""

    below: Floats
    centres: Floats
    spreads: Floats


def amounts(below: Floats, centres: Floats, spreads: Floats, link: Link, *, whole: bool) -> Amounts:
    """Split forecasts (q, 1) on the `link`'s scale, of which the last cut is that above 0."""
    if not below.shape[1]:
        return Amounts(below, centres, spreads)
    means, chances = np.maximum(link.targets(centres), 0), 1 - below[:, -1:]
    # A count above 0 is at least 1, and seldom always 1.
    chances = np.minimum(chances, 0.99 * means if whole else means > 0)
    below, chances = np.c_[below[:, :-1], 1 - chances], np.maximum(chances, 1e-9)
    amount, variances = means / chances, (link.targets(centres + spreads) - means) ** 2
    left = (variances + means**2) / chances - amount**2
    most = amount * (amount - whole)  # That of a geometric count, or of an exponential amount.
    left = np.maximum(np.minimum(left, most), _LEAST_SPREAD**2 * variances)
    centres = link.scores(amount)
    spreads = np.maximum(link.scores(amount + np.sqrt(left)) - centres, 1e-3 * spreads)
    return Amounts(below, centres, spreads)
