from pathlib import Path

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from contnet.affine_unit import affine_chain, affine_unit

REFERENCE = Path(__file__).parents[1] / "reference" / "affine_unit.csv"
finite = st.floats(allow_nan=False, allow_infinity=False)


def affine_unit_with_derivatives(s, t):
    return np.array(affine_chain(np.vstack([s, t]))).squeeze()


def test_matches_the_reference_values():
    s, t, *expected = np.loadtxt(REFERENCE, delimiter=",", skiprows=1, unpack=True)
    np.testing.assert_allclose(affine_unit_with_derivatives(s, t), expected, rtol=0, atol=1e-13)


@pytest.mark.parametrize("length", [1e-9, 1e-3, 0.0999, 0.1001, -0.0999, -0.1001, 0.3, 7.0])
def test_matches_the_printed_formula_in_high_precision_around_the_switch(length):
    starts = np.random.default_rng(0).normal(size=60) * np.geomspace(0.05, 40, 60)
    expected = []
    with mpmath.workdps(60):
        for s, t in zip(map(mpmath.mpf, starts), map(mpmath.mpf, starts + length), strict=True):
            m = mpmath.log(mpmath.cosh(t) / mpmath.cosh(s)) / (t - s)
            expected.append([m, (m - mpmath.tanh(s)) / (t - s), (mpmath.tanh(t) - m) / (t - s)])
    found = affine_unit_with_derivatives(starts, starts + length)
    np.testing.assert_allclose(found, np.array(expected, dtype=float).T, rtol=0, atol=1e-13)


@given(finite, finite)
def test_is_a_symmetric_odd_mean_of_tanh(s, t):
    value, d_ds, d_dt = affine_unit_with_derivatives(s, t)
    assert np.tanh(min(s, t)) - 1e-13 <= value <= np.tanh(max(s, t)) + 1e-13
    assert -1e-13 <= d_ds <= 0.5 + 1e-13
    np.testing.assert_allclose(affine_unit_with_derivatives(t, s), [value, d_dt, d_ds], atol=1e-15)
    np.testing.assert_allclose(affine_unit(-s, -t), -value, atol=1e-15)


def test_the_largest_floats_do_not_overflow():
    top = np.finfo(float).max
    found = affine_unit([-top, top, -top / 3, 0.0], top)
    np.testing.assert_allclose(found, [0.0, 1.0, 0.5, 1.0], atol=1e-13)


def test_arguments_broadcast_whatever_their_layout():
    s, t = np.asfortranarray(np.arange(6.0).reshape(2, 3) / 20), np.array([0, 0, 1])
    expected = [[affine_unit(a, b) for a, b in zip(row, t, strict=True)] for row in s]
    np.testing.assert_allclose(affine_unit(s, t), expected, atol=1e-15)
