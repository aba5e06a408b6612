from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog

from contnet import InputError
from contnet.solvers import l1 as _l1
from contnet.solvers.l1 import distinct_sign_units, least_l1_network, sign_units

cases = given(st.integers(0, 10**6), st.integers(2, 14))


@cases
def test_points_in_general_position_have_as_many_splits_as_cover_counted(seed, count):
    points = np.random.default_rng(seed).normal(size=(count, 2))
    assert len(distinct_sign_units(points)) == count * (count - 1) // 2
    assert len(distinct_sign_units(points[:, :1])) == count - 1


def test_a_grid_has_exactly_the_splits_that_are_linearly_separable():
    points = np.array(list(product([0.0, 0.1, 0.2], repeat=2)))
    extended = np.column_stack([points, np.ones(9)])
    separable = {
        signs
        for signs in product([1], *[[1, -1]] * 8)
        if -1 in signs
        and linprog([0] * 3, -np.c_[list(signs)] * extended, [-1] * 9, bounds=(None, None)).success
    }
    patterns = sign_units(distinct_sign_units(points), points)
    assert sorted(map(tuple, (patterns * patterns[0]).T)) == sorted(separable)


@cases
def test_on_a_line_the_norm_is_half_the_total_variation(seed, count):
    x, y = np.random.default_rng(seed).normal(size=(2, count))
    network = least_l1_network(x[:, None], 1e-8 * y)
    variation = 1e-8 * np.abs(np.diff(y[np.argsort(x)])).sum()
    np.testing.assert_allclose(np.abs(network.output_weights).sum(), variation / 2, rtol=1e-7)


@cases
def test_in_the_plane_it_interpolates_and_no_unit_of_the_continuum_would_help(seed, count):
    rng = np.random.default_rng(seed)
    points, targets = rng.normal(size=(count, 2)), 5 + rng.normal(size=count)
    network = least_l1_network(points, targets)
    np.testing.assert_allclose(network(points), targets, atol=1e-7)
    assert len(network.output_weights) < count
    proof = network.certificate
    assert np.abs(proof @ sign_units(rng.normal(size=(5000, 3)), points)).max() < 1 + 1e-7
    assert proof.sum() == pytest.approx(0, abs=1e-9)
    assert proof @ targets == pytest.approx(np.abs(network.output_weights).sum())


def test_the_choice_among_minimisers_does_not_depend_on_the_solver(monkeypatch):
    rng = np.random.default_rng(0)
    points, targets, queries = rng.normal(size=(24, 2)), rng.random(24), rng.normal(size=(200, 2))
    by_simplex = least_l1_network(points, targets)(queries)
    monkeypatch.setattr(_l1, "linprog", lambda c, **k: linprog(c, **k | {"method": "highs-ipm"}))
    np.testing.assert_allclose(least_l1_network(points, targets)(queries), by_simplex, atol=1e-7)


def test_a_constant_target_needs_no_unit():
    network = least_l1_network(np.eye(3)[:, :2], np.full(3, 4.0))
    assert (len(network.output_weights), network.bias) == (0, 4.0)


@pytest.mark.parametrize("points", [np.eye(3), np.zeros((3, 2)), np.ones((1, 1))])
def test_points_that_it_cannot_solve_are_refused(points):
    with pytest.raises(InputError, match="distinct points, and d ≤ 2"):
        least_l1_network(points, np.arange(float(len(points))))
