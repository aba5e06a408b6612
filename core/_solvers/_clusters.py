"""Splitting rows into compact groups of equal size."""

import numpy as np

from contnet._types import Floats, Indices

_LEADING_DIRECTIONS = 48
_ROWS_FOR_DIRECTIONS = 2000


def leading_coordinates(rows: Floats) -> Floats:
    """The rows along their main directions, which is all that grouping them needs."""
    if rows.shape[1] <= _LEADING_DIRECTIONS:
        return rows
    some = rows[:: max(1, len(rows) // _ROWS_FOR_DIRECTIONS)]
    some = some - some.mean(axis=0)
    directions = np.random.default_rng(0).standard_normal((rows.shape[1], _LEADING_DIRECTIONS))
    for _ in range(3):
        directions = np.linalg.qr(some.T @ (some @ directions))[0]
    return rows @ directions


def compact_groups(coordinates: Floats, members: Indices, count: int) -> list[Indices]:
    """`members` in `count` groups, by cutting again and again across the longest direction."""
    if count <= 1:
        return [members]
    centred = coordinates[members] - coordinates[members].mean(axis=0)
    longest = np.linalg.eigh(centred.T @ centred)[1][:, -1]
    ordered = members[np.argsort(centred @ longest, kind="stable")]
    first = count // 2
    cut = len(members) * first // count
    return compact_groups(coordinates, ordered[:cut], first) + compact_groups(
        coordinates, ordered[cut:], count - first
    )
