from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from contnet import InputError, priors
from contnet.affine_unit import affine_unit
from contnet.kernels import (
    AffineKernel,
    ArcCosineKernel,
    SignKernel,
    TanhKernel,
    UniformReluKernel,
    sign_theta,
)
from contnet.networks import AffineNetwork
from contnet.priors import (
    UNITS,
    draw_affine_networks,
    draw_gaussian_process,
    draw_ordinary_networks,
    draw_sign_networks,
    gaussian_vectors,
    hidden_units,
    uniform_vectors,
)

GAUSSIAN, UNIFORM = partial(gaussian_vectors, 2.0, 0.7), partial(uniform_vectors, 1.5)
PRIORS = [(unit, GAUSSIAN) for unit in UNITS] + [("sign", UNIFORM), ("relu", UNIFORM)]


def covariance(unit, weights, x):
    if weights is GAUSSIAN:
        return UNITS[unit][1](2.0, 0.7)(x)
    return (SignKernel(sign_theta(x.shape[1], 1.5)) if unit == "sign" else UniformReluKernel(1.5))(
        x
    )


def points(dimension, count=4, seed=0):
    return np.random.default_rng(seed).uniform(-1.5, 1.5, (count, dimension)) / np.sqrt(dimension)


def assert_second_moments(samples, expected):
    products = samples[:, :, None] * samples[:, None, :]
    errors = products.std(axis=0) / np.sqrt(len(samples))
    assert (np.abs(products.mean(axis=0) - expected) <= 4.5 * errors + 1e-12).all()


@pytest.mark.parametrize("dimension", [1, 2, 7])
@pytest.mark.parametrize(("unit", "weights"), PRIORS)
@pytest.mark.slow
def test_each_kernel_is_the_mean_product_of_its_units(unit, weights, dimension):
    x = points(dimension)
    vectors = weights(200_000, dimension, np.random.default_rng(1))
    # Neighbouring affine units share a knot, so every second one is taken.
    assert_second_moments(hidden_units(unit, vectors, x)[::2], covariance(unit, weights, x))


@pytest.mark.parametrize("units", [2, 9])
@pytest.mark.parametrize("unit", ["erf", "affine"])
def test_networks_of_any_width_have_the_limiting_covariance(unit, units):
    x, sigmas = points(2), {"sigma_u": 2.0, "sigma_a": 0.7, "sigma_v": 1.7, "sigma_b": 0.6}
    draw = draw_affine_networks if unit == "affine" else partial(draw_ordinary_networks, unit=unit)
    expected = 0.6**2 + 1.7**2 * covariance(unit, GAUSSIAN, x)
    assert_second_moments(draw(units, x, 40_000, seed=2, **sigmas).T, expected)


def test_sign_networks_have_the_covariance_of_equation_17():
    x = np.array([-2.0, 0.0, 0.5])
    assert_second_moments(draw_sign_networks(3, x, 40_000).T, 1 - np.abs(x - x[:, None]) / 2)


def normal_grid(size):
    z = np.linspace(-7, 7, size)
    density = np.exp(-(z[:, None] ** 2 + z**2) / 2)
    return z[:, None], z, density / density.sum()


@pytest.mark.parametrize("sigma", [0.1, 1.0, 8.0])
def test_the_tanh_kernel_matches_a_fine_grid(sigma):
    u, a, density = normal_grid(1001)
    expected = (density * np.tanh(sigma * (0.3 * u + a)) * np.tanh(sigma * (a - u))).sum()
    found = TanhKernel(sigma, sigma)(np.array([[0.3]]), np.array([[-1.0]]))
    assert found.item() == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize(("sigma", "tolerance"), [(1, 1e-8), (10, 1e-5), (1000, 1e-3)])
@pytest.mark.slow
def test_the_affine_kernel_matches_a_fine_grid(sigma, tolerance):
    s, t, density = normal_grid(600)
    expected = (density * affine_unit(sigma * s, sigma * t) ** 2).sum()
    found = AffineKernel(1.0, sigma)(np.zeros((1, 1)), np.zeros((1, 1)))
    assert found.item() == pytest.approx(expected, abs=tolerance)


@given(st.sampled_from([p for p in PRIORS if p[0] != "affine"]), st.integers(1, 5), st.integers(0))
def test_kernel_matrices_are_covariances(prior, dimension, seed):
    x = points(dimension, 12, seed)
    matrix = covariance(*prior, x)
    np.testing.assert_allclose(matrix, matrix.T, atol=1e-12)
    assert np.linalg.eigvalsh(matrix)[0] > -1e-12


def test_the_gaussian_sign_kernel_keeps_its_digits_and_its_zeros():
    x = np.array([[0.0], [0.3], [-7.0]])
    found = ArcCosineKernel(3.0, 0.0)(x, x)
    np.testing.assert_allclose(found, np.sign(x) * np.sign(x.T), atol=1e-15)


def test_affine_units_are_those_of_the_affine_network():
    vectors, x = GAUSSIAN(5, 2, np.random.default_rng(0)), points(2)
    expected = AffineNetwork(vectors, np.ones(5)).hidden(x).T
    np.testing.assert_allclose(hidden_units("affine", vectors, x), expected, atol=1e-13)


def test_a_seed_fixes_the_weights_for_every_unit_and_grid():
    x = points(1, 3000)
    ordinary = draw_ordinary_networks(1, x, 9, sigma_b=1)
    affine = draw_affine_networks(1, x[:5], 9, sigma_b=1)
    np.testing.assert_allclose(affine, ordinary[:5], atol=1e-13)  # A loop of one knot is tanh.


DRAWS = [partial(f, 7) for f in (draw_ordinary_networks, draw_affine_networks, draw_sign_networks)]


@pytest.mark.parametrize("draw", [*DRAWS, partial(draw_gaussian_process, "sign")])
def test_all_four_take_the_same_arguments_and_give_a_column_for_each_draw(draw):
    draws = draw([0, 0.5, 1], 2, 5)
    assert (draws.shape, draw([0.5]).shape) == ((3, 2), (1, 1))
    np.testing.assert_array_equal(draw([[0], [0.5], [1]], 2, np.random.default_rng(5)), draws)
    assert not np.array_equal(draw([0, 0.5, 1], count=2, seed=6), draws)
    for name, bad in [("points", [np.nan]), ("points", []), ("count", 0), ("seed", "x")]:
        with pytest.raises(InputError, match=name):
            draw(**{"points": [0, 1], name: bad})


@pytest.mark.parametrize(
    ("draw", "options"),
    [
        *((priors.draw_ordinary_networks, {"unit": unit, "sigma_b": 1}) for unit in priors.UNITS),
        (priors.draw_affine_networks, {"sigma_u": 3}),
        (priors.draw_sign_networks, {"delta": 4}),
    ],
)
@pytest.mark.parametrize("units", [1, 7000])
def test_the_drawn_networks_give_the_drawn_values_at_other_points_too(draw, options, units):
    here, there = np.random.default_rng(0).normal(size=(2, 4, 2))
    values, networks = draw(units, here, 3, return_networks=True, **options)
    np.testing.assert_array_equal(values, draw(units, here, 3, **options))
    found = np.column_stack([network(there) for network in networks])
    np.testing.assert_allclose(found, draw(units, there, 3, **options), atol=1e-10)
