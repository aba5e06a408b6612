import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from contnet import InputError
from contnet.affine_unit import affine_unit
from contnet.networks import AffineNetwork
from contnet.priors import GaussianWeights, NetworkPrior, UniformWeights, hidden_units

GAUSSIAN, UNIFORM = GaussianWeights(2.0, 0.7), UniformWeights(1.5)
PRIORS = [(unit, GAUSSIAN) for unit in ("tanh", "erf", "sign", "relu", "affine")]
PRIORS += [("sign", UNIFORM), ("relu", UNIFORM)]


def points(dimension, count=4, seed=0):
    return np.random.default_rng(seed).uniform(-1.5, 1.5, (count, dimension)) / np.sqrt(dimension)


def assert_second_moments(samples, expected):
    products = samples[:, :, None] * samples[:, None, :]
    errors = products.std(axis=0) / np.sqrt(len(samples))
    assert (np.abs(products.mean(axis=0) - expected) <= 4.5 * errors + 1e-12).all()


@pytest.mark.parametrize("dimension", [1, 2, 7])
@pytest.mark.parametrize(("unit", "weights"), PRIORS)
def test_each_kernel_is_the_mean_product_of_its_units(unit, weights, dimension):
    x = points(dimension)
    vectors = weights.draw(200_000, dimension, np.random.default_rng(1))
    # Neighbouring affine units share a knot, so every second one is taken.
    assert_second_moments(hidden_units(unit, vectors, x)[::2], weights.kernel(unit, x, x))


@pytest.mark.parametrize("units", [2, 9])
@pytest.mark.parametrize("unit", ["erf", "affine"])
def test_networks_of_any_width_have_the_limiting_covariance(unit, units):
    prior, x = NetworkPrior(unit, GAUSSIAN, omega=1.7, sigma_b=0.6), points(2)
    draws = prior.draw(x, units, 40_000, np.random.default_rng(2))
    assert_second_moments(draws, prior.covariance(x, x))


def normal_grid(size):
    z = np.linspace(-7, 7, size)
    density = np.exp(-(z[:, None] ** 2 + z**2) / 2)
    return z[:, None], z, density / density.sum()


@pytest.mark.parametrize("sigma", [0.1, 1.0, 8.0])
def test_the_tanh_kernel_matches_a_fine_grid(sigma):
    u, a, density = normal_grid(1001)
    expected = (density * np.tanh(sigma * (0.3 * u + a)) * np.tanh(sigma * (a - u))).sum()
    found = GaussianWeights(sigma, sigma).kernel("tanh", np.array([[0.3]]), np.array([[-1.0]]))
    assert found.item() == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize(("sigma", "tolerance"), [(1, 1e-8), (10, 1e-5), (1000, 1e-3)])
def test_the_affine_kernel_matches_a_fine_grid(sigma, tolerance):
    s, t, density = normal_grid(600)
    expected = (density * affine_unit(sigma * s, sigma * t) ** 2).sum()
    found = GaussianWeights(1.0, sigma).kernel("affine", np.zeros((1, 1)), np.zeros((1, 1)))
    assert found.item() == pytest.approx(expected, abs=tolerance)


@given(st.sampled_from([p for p in PRIORS if p[0] != "affine"]), st.integers(1, 5), st.integers(0))
def test_kernel_matrices_are_covariances(prior, dimension, seed):
    x = points(dimension, 12, seed)
    matrix = prior[1].kernel(prior[0], x, x)
    np.testing.assert_allclose(matrix, matrix.T, atol=1e-12)
    assert np.linalg.eigvalsh(matrix)[0] > -1e-12


def test_the_gaussian_sign_kernel_keeps_its_digits_and_its_zeros():
    x = np.array([[0.0], [0.3], [-7.0]])
    found = GaussianWeights(3.0, 0.0).kernel("sign", x, x)
    np.testing.assert_allclose(found, np.sign(x) * np.sign(x.T), atol=1e-15)


def test_affine_units_are_those_of_the_affine_network():
    vectors, x = GAUSSIAN.draw(5, 2, np.random.default_rng(0)), points(2)
    expected = AffineNetwork(vectors, np.ones(5)).hidden(x).T
    np.testing.assert_allclose(hidden_units("affine", vectors, x), expected, atol=1e-13)


def test_a_seed_fixes_the_weights_for_every_unit_and_grid():
    x = points(1, 3000)
    ordinary = NetworkPrior("tanh", GAUSSIAN, sigma_b=1).draw(x, 1, 9, np.random.default_rng(0))
    affine = NetworkPrior("affine", GAUSSIAN, sigma_b=1).draw(x[:5], 1, 9, np.random.default_rng(0))
    np.testing.assert_allclose(affine, ordinary[:, :5], atol=1e-13)  # A loop of one knot is tanh.


def test_the_uniform_kernels_refuse_what_they_do_not_cover():
    with pytest.raises(InputError, match="norm 2"):
        UNIFORM.kernel("sign", np.array([[2.0]]), np.array([[0.0]]))
    with pytest.raises(InputError, match="sign or relu"):
        UNIFORM.kernel("tanh", points(1), points(1))
