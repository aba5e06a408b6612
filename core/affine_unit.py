"""Eq. 7's unit, m(s, t) = (ln cosh t − ln cosh s)/(t − s): the mean of tanh from s to t.

As printed, it overflows past 710 and cancels when t is near s. Here ln cosh z is written as
|z| − ln(1 + |tanh z|), which cannot overflow and costs one tanh and one logarithm for each knot,
shared by the two pieces that meet there. Short pieces are integrated by a Gauss rule instead.
The value and both derivatives are within 1e-13 of the truth for all finite arguments.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from contnet.arrays import Floats, finite_array
from contnet.errors import InputError

# At this half-length the quotients lose 1e-16/0.1², and five Gauss nodes are exact to rounding.
_SHORT = 0.05
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(5)
_MEAN = _WEIGHTS / 2
_START_AND_END_SHARES = _MEAN * np.stack([1 - _NODES, 1 + _NODES]) / 2


class AffineUnits(NamedTuple):
    """m(s, t), ∂m/∂s and ∂m/∂t, in arrays of one shape."""

    value: Floats
    d_ds: Floats
    d_dt: Floats


def affine_unit(s: ArrayLike, t: ArrayLike) -> Floats:
    """The unit of eq. 7: the mean of tanh from s = V_{i−1}·x̃ to t = V_i·x̃. Arrays broadcast.

    >>> affine_unit([0, 1, -1000], 1).round(4).tolist()
    [0.4338, 0.7616, -0.9979]
    """
    s, t = finite_array(s, "s"), finite_array(t, "t")
    try:
        ends = np.array(np.broadcast_arrays(s, t))
    except ValueError as error:
        raise InputError(f"The shapes {s.shape} and {t.shape} do not broadcast.") from error
    return affine_chain(ends.reshape(2, -1)).value.reshape(ends.shape[1:])


def affine_chain(knots: Floats) -> AffineUnits:
    """The units between consecutive rows of `knots` (h + 1, n), each of shape (h, n)."""
    half = 0.5 * knots  # Differences of halves cannot overflow.
    radius = half[1:] - half[:-1]
    short = np.flatnonzero(np.abs(radius) < _SHORT)
    short_radius = radius.take(short)
    short_centre = half[:-1].take(short) + half[1:].take(short)
    radius.put(short, 1.0)
    inverse_length = np.divide(0.5, radius, out=radius)

    tanh = np.tanh(knots)
    size = np.abs(knots)
    curved = np.log(1.0 + np.abs(tanh))
    # The straight and curved parts are differenced apart, or a large size would swallow the rest.
    value = size[1:] - size[:-1]
    value -= curved[1:] - curved[:-1]
    value *= inverse_length
    d_ds = value - tanh[:-1]
    d_ds *= inverse_length
    d_dt = tanh[1:] - value
    d_dt *= inverse_length

    at_nodes = np.tanh(short_centre + _NODES[:, None] * short_radius)
    short_d_ds, short_d_dt = _START_AND_END_SHARES @ (1.0 - at_nodes**2)
    value.put(short, _MEAN @ at_nodes)
    d_ds.put(short, short_d_ds)
    d_dt.put(short, short_d_dt)
    return AffineUnits(value, d_ds, d_dt)
