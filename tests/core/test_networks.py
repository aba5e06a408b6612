import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad

from contnet import InputError, RunError
from contnet.networks import (
    AffineNetwork,
    ContinuousNetwork,
    ErfNetwork,
    OrdinaryNetwork,
    ReluNetwork,
    SignNetwork,
    affine_unit,
    as_continuous,
    ordinary_as_affine,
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
    np.testing.assert_allclose(as_continuous(network)(POINTS), network(POINTS), atol=1e-11)


@pytest.mark.parametrize("closed", [True, False])
@cases
def test_equation_7_is_the_integral_of_its_weight_function(closed, seed, units, scale):
    rng = np.random.default_rng(seed)
    knots = scale * rng.normal(size=(units + (not closed), 3))
    network = AffineNetwork(knots, rng.normal(size=units), -1.0, closed)
    np.testing.assert_allclose(as_continuous(network)(POINTS), network(POINTS), atol=1e-11)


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


@pytest.mark.parametrize("size", [1e-9, 1.0, 1e9])
def test_any_output_weight_function_agrees_with_quadpack(size):
    def curve(z):
        return np.column_stack([3 * np.cos(5 * z), z, 1 - z**2])

    def weight(z):
        return np.sin(7 * z) + (z > 0.4)

    def oracle(x):
        return quad(lambda z: weight(z) * np.tanh(curve(z)[0] @ x), 0, 1, points=[0.4])[0]

    found = ContinuousNetwork(curve, lambda z: size * weight(z))(POINTS.tolist())
    np.testing.assert_allclose(found / size, [oracle(x) for x in EXTENDED], rtol=0, atol=1e-10)


def test_a_straight_v_with_steps_in_a_is_equation_7_on_a_line():
    x, knots = np.linspace(-2, 2, 9), np.array([[-3.0, 1.0], [0.5, 0.0], [4.0, -1.0]])
    network = ContinuousNetwork(
        lambda z: knots[0] + np.outer(z, knots[2] - knots[0]), lambda z: np.where(z < 0.5, 4, -6), 1
    )
    np.testing.assert_allclose(network(x), AffineNetwork(knots, [2, -3], 1, False)(x), atol=1e-11)


def test_quadrature_refuses_what_it_cannot_integrate():
    rng = np.random.default_rng(0)
    with pytest.raises(RunError, match="did not settle"):
        ContinuousNetwork(lambda z: rng.normal(size=(len(z), 3)))(POINTS[:1])
    with pytest.raises(InputError, match="NaN or infinity"):
        ContinuousNetwork(lambda z: np.full((len(z), 3), np.nan))(POINTS)
    with pytest.raises(InputError, match=r"lie in \[0, 1\]"):
        ContinuousNetwork(lambda z: np.ones((len(z), 3)), breakpoints=[2.0])(POINTS)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: affine_unit([1, 2], [1, 2, 3]), "do not broadcast"),
        (lambda: affine_unit(np.inf, 0), "s holds NaN"),
        (lambda: AffineNetwork([[1, 2]], ["a"]), "output_weights must be an array of numbers"),
        (lambda: AffineNetwork([[1, 2]], [1])([np.nan]), "inputs holds NaN"),
        (lambda: ContinuousNetwork(lambda z: [z, z])([0.5]), r"d \+ 1\).* got \(2, 67\)"),
        (lambda: ContinuousNetwork([[1, 2]])([0.5]), "a function V"),
        (lambda: OrdinaryNetwork(np.ones(3), np.ones(3)), r"input weights .* got \(3,\)"),
        (lambda: AffineNetwork(np.ones((3, 2)), np.ones(3), closed=False), r"\(2,\) .* got \(3,\)"),
        (lambda: OrdinaryNetwork(np.ones((3, 2)), np.ones(3), np.ones(2)), "bias of shape"),
        (lambda: OrdinaryNetwork(np.ones((3, 2)), np.ones(3))(POINTS), r"\(n, 1\), got \(7, 2\)"),
        (
            lambda: as_continuous(OrdinaryNetwork(np.ones((3, 2)), np.ones((3, 2)))),
            "one output",
        ),
    ],
)
def test_wrong_shapes_are_named(build, message):
    with pytest.raises(InputError, match=message):
        build()


@pytest.mark.parametrize("kind", [ErfNetwork, ReluNetwork, SignNetwork])
def test_the_chain_rule_of_other_units_is_their_slope(kind):
    activate, products = kind([[1, 0]], [1]).activate, np.array([[-1.3, -0.2, 0.4, 2.0]])
    slope = (activate(products + 1e-6)[0] - activate(products - 1e-6)[0]) / 2e-6
    np.testing.assert_allclose(activate(products)[1](np.full((1, 4), 3.0)), 3 * slope, atol=1e-8)
