import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad

from contnet import InputError, RunError
from contnet.networks import (
    AffineNetwork,
    ContinuousNetwork,
    OrdinaryNetwork,
    affine_as_continuous,
    ordinary_as_affine,
    ordinary_as_continuous,
)

cases = given(st.integers(0, 10**6), st.integers(1, 9), st.sampled_from([0.01, 1.0, 30.0, 2000.0]))
POINTS = np.random.default_rng(0).normal(size=(7, 2))
EXTENDED = np.column_stack([POINTS, np.ones(7)])


def test_ordinary_network_is_equation_1_across_blocks():
    rng = np.random.default_rng(1)
    x, v, a, beta = (rng.normal(size=shape) for shape in [(900, 2), (50, 3), (50, 4), 4])
    hidden = np.tanh(x @ v[:, :2].T + v[:, 2])
    network = OrdinaryNetwork(v, a, beta)
    np.testing.assert_allclose(network.hidden(x), hidden, atol=1e-13)
    np.testing.assert_allclose(network(x), beta + hidden @ a, atol=1e-12)


@pytest.mark.parametrize("closed", [True, False])
def test_affine_network_is_equation_8(closed):
    rng = np.random.default_rng(2)
    v, a = rng.normal(size=(5, 3)), rng.normal(size=(4 + closed, 3))
    s = EXTENDED @ v.T
    t = np.roll(s, -1, axis=1)
    expected = (np.log(np.cosh(t) / np.cosh(s)) / (t - s))[:, : len(a)] @ a + 2
    np.testing.assert_allclose(AffineNetwork(v, a, 2.0, closed)(POINTS), expected, atol=1e-11)


def test_a_loop_of_one_knot_is_a_tanh_unit():
    v, a = np.array([[1.0, -2.0, 0.5]]), np.array([3.0])
    np.testing.assert_allclose(AffineNetwork(v, a)(POINTS), 3 * np.tanh(EXTENDED @ v[0]))


@cases
def test_an_ordinary_network_converts_to_both_other_kinds(seed, units, scale):
    rng = np.random.default_rng(seed)
    weights = rng.normal(size=units) * (rng.random(units) < 0.8)
    network = OrdinaryNetwork(scale * rng.normal(size=(units, 3)), weights, 0.3)
    affine = ordinary_as_affine(network)
    assert affine.units == 2 * units
    np.testing.assert_allclose(affine(POINTS), network(POINTS), atol=1e-11)
    np.testing.assert_allclose(ordinary_as_continuous(network)(POINTS), network(POINTS), atol=1e-11)


@pytest.mark.parametrize("closed", [True, False])
@cases
def test_equation_7_is_the_integral_of_its_weight_function(closed, seed, units, scale):
    rng = np.random.default_rng(seed)
    knots = scale * rng.normal(size=(units + (not closed), 3))
    network = AffineNetwork(knots, rng.normal(size=units), -1.0, closed)
    np.testing.assert_allclose(affine_as_continuous(network)(POINTS), network(POINTS), atol=1e-11)


@pytest.mark.parametrize("listed", [True, False])
@pytest.mark.parametrize("jump", [0.3, 0.9999])
def test_quadrature_agrees_with_quadpack_on_a_curve_with_a_jump(jump, listed):
    def curve(z):
        return np.column_stack([5 * np.sin(9 * z), z**2, 3.0 * (z > jump)])

    def oracle(x):
        return quad(lambda z: np.tanh(curve(np.array([z]))[0] @ x), 0, 1, points=[jump], **tight)[0]

    tight = {"epsabs": 1e-13, "epsrel": 1e-13, "limit": 200}
    found = ContinuousNetwork(curve, -2.0, 1.0, [jump] if listed else [])(POINTS)
    np.testing.assert_allclose(found, [1 - 2 * oracle(x) for x in EXTENDED], rtol=0, atol=1e-12)


def test_quadrature_refuses_what_it_cannot_integrate():
    rng = np.random.default_rng(0)
    with pytest.raises(RunError, match="did not settle"):
        ContinuousNetwork(lambda z: rng.normal(size=(len(z), 3)))(POINTS[:1])
    with pytest.raises(InputError, match="not finite"):
        ContinuousNetwork(lambda z: np.full((len(z), 3), np.nan))(POINTS)
    with pytest.raises(InputError, match=r"lie in \[0, 1\]"):
        ContinuousNetwork(lambda z: np.ones((len(z), 3)), breakpoints=[2.0])(POINTS)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: OrdinaryNetwork(np.ones(3), np.ones(3)), r"input weights .* got \(3,\)"),
        (lambda: AffineNetwork(np.ones((3, 2)), np.ones(3), closed=False), r"\(2,\) .* got \(3,\)"),
        (lambda: OrdinaryNetwork(np.ones((3, 2)), np.ones(3), np.ones(2)), "bias of shape"),
        (lambda: OrdinaryNetwork(np.ones((3, 2)), np.ones(3))(POINTS), r"\(n, 1\), got \(7, 2\)"),
        (
            lambda: ordinary_as_continuous(OrdinaryNetwork(np.ones((3, 2)), np.ones((3, 2)))),
            "one output",
        ),
    ],
)
def test_wrong_shapes_are_named(build, message):
    with pytest.raises(InputError, match=message):
        build()
