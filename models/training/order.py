"""Whether a target of a few whole numbers is a quantity, such as a count, or the codes of classes.

The features decide where they can: a quantity's neighbouring values have like rows, which the
digits 0 to 9 have not. Where they cannot, the frequencies of the values do.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy
from numpy.typing import NDArray

from contnet.arrays import Floats, Indices

_MOST_ROWS = 3000
_MOST_FEATURES = 100
_MOST_LEVELS = 8
"""A column of words is seen through so many of its commonest ones."""
_SIGNIFICANT = 4.0
"""Evidence counts from so many standard deviations above what chance gives."""
_MOST_BESIDE_ORDER = 0.4
"""Of what the features tell about a quantity, at most this share is not about its size."""
_POISSON_LEAD = 1.0
"""In log likelihood, a Poisson distribution must beat equally common classes by this."""
_POISSON_MISFIT = 4.0
"""It may fall so far short of the values' own frequencies."""


def is_quantity(values: Floats, frame: pd.DataFrame, features: Sequence[int]) -> bool:
    """For the whole numbers `values` (n,), or NaN, beside the `features` among the `frame`'s."""
    known, random = np.flatnonzero(~np.isnan(values)), np.random.default_rng(0)
    distinct, counts = np.unique(values[known], return_counts=True)
    if len(distinct) < 3:
        return False
    some = random.permutation(known)[:_MOST_ROWS]
    columns = random.permutation(features)[: 3 * _MOST_FEATURES]
    along, beside = _evidence(values[some], _directions(frame.iloc[some][columns]))
    if beside > _MOST_BESIDE_ORDER * (along + beside):
        return False
    # Three classes lie in a line too often by chance, as the three kinds of iris do.
    return (
        (along > 0 and len(distinct) > 3)
        or _has_one_peak(distinct, counts)
        or _are_poisson(distinct, counts)
    )


def _directions(cells: pd.DataFrame) -> Floats:
    """An orthonormal basis (n, d) of the main ways in which the rows differ."""
    columns: list[NDArray[Any]] = [np.zeros(len(cells))]
    for _, column in cells.astype(object).items():
        ranks = pd.to_numeric(column, errors="coerce").rank(pct=True)
        if ranks.notna().mean() > 0.5:
            columns.append(ranks.fillna(0.5).to_numpy(np.float64))
        else:
            codes = pd.factorize(column)[0] + 1
            columns += [codes == code for code in np.argsort(-np.bincount(codes))[:_MOST_LEVELS]]
    matrix = np.array(columns, np.float64).T
    basis, sizes, _ = np.linalg.svd(matrix - matrix.mean(axis=0), full_matrices=False)
    return np.asarray(basis[:, sizes > 1e-8][:, : min(_MOST_FEATURES, len(cells) // 10 + 1)])


def _evidence(values: Floats, directions: Floats) -> tuple[float, float]:
    """What the `directions` tell of the values' size, and what else of which value a row has.

    Each is a χ² statistic less what chance gives it, or 0 if it is not significant.
    """
    is_value, centred = values[:, None] == np.unique(values), values - values.mean()
    in_all = ((directions.T @ is_value) ** 2 / is_value.mean(axis=0)).sum()
    along = ((centred @ directions) ** 2).sum() / (centred.var() or 1)
    freedoms = directions.shape[1] * np.array([1, max(is_value.shape[1] - 2, 0)])
    excess = np.array([along, in_all - along]) - freedoms
    is_significant = excess > _SIGNIFICANT * np.sqrt(2 * freedoms + 8)
    return float(excess[0] * is_significant[0]), float(excess[1] * is_significant[1])


def _has_one_peak(distinct: Floats, counts: Indices) -> bool:
    """Whether the values lie close together, and grow plainly rarer away from the commonest."""
    if np.ptp(distinct) > 3 * len(distinct) or counts.max() < 4 * counts.min():
        return False
    # The root of a count has a standard deviation of a half.
    roots, peak = np.sqrt(counts), int(counts.argmax())
    sides = roots[peak:], roots[peak::-1]
    return all((side - np.minimum.accumulate(side)).max() < 2 for side in sides)


def _are_poisson(distinct: Floats, counts: Indices) -> bool:
    """Whether the values run from 0 and are as common as a Poisson distribution would have them."""
    if (distinct != np.arange(len(distinct))).any():
        return False
    shares = counts / counts.sum()
    poisson = counts @ scipy.stats.poisson.logpmf(distinct, shares @ distinct)
    equal, own = -counts.sum() * np.log(len(counts)), counts @ np.log(shares)
    return bool(poisson > max(equal + _POISSON_LEAD, own - _POISSON_MISFIT))
