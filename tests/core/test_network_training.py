import numpy as np
import pytest
from scipy.special import log_softmax

from contnet import InputError, RunError
from contnet.networks import AffineNetwork, OrdinaryNetwork, train_network
from contnet.training import Objective, random_weights

KINDS = {
    "ordinary": OrdinaryNetwork,
    "loop": AffineNetwork,
    "chain": lambda knots, weights: AffineNetwork(knots, weights[1:], closed=False),
    "loop of one": lambda knots, weights: AffineNetwork(knots[:1], weights[:1]),
}


ADAM = {"optimizer": "adam", "max_steps": 400, "learning_rate": 0.03, "batch_size": 40}


def problem(kind, rows=60, outputs=3, scale=1.0):
    rng = np.random.default_rng(0)
    network = KINDS[kind](*random_weights(rng, 2, 4, [outputs], scale))
    return network, rng.normal(size=(rows, 2)), np.eye(outputs)[rng.integers(outputs, size=rows)]


@pytest.mark.parametrize("scale", [0.05, 1.0, 20.0])
@pytest.mark.parametrize("loss", ["squared", "cross_entropy"])
@pytest.mark.parametrize("kind", KINDS)
def test_gradient_matches_central_differences(kind, loss, scale):
    network, x, y = problem(kind, scale=scale)
    objective, at = Objective(x, y, loss, 0.7), network.parameters()

    def value(step):
        return objective(network.with_parameters(at + step))[0]

    expected = [(value(step) - value(-step)) / 2e-5 for step in 1e-5 * np.eye(len(at))]
    np.testing.assert_allclose(objective(network)[1], expected, rtol=0, atol=1e-8)


def test_value_is_the_penalised_mean_loss_and_batches_average_to_it():
    network, x, y = problem("loop", rows=8000)
    network = AffineNetwork(network.input_weights, network.output_weights, np.array([900.0, 0, 1]))
    penalty = 2.5 * ((network.input_weights**2).sum() + (network.output_weights**2).sum())
    totals = {
        "squared": ((network(x) - y) ** 2).sum() / 2,
        "cross_entropy": -(y * log_softmax(network(x), axis=1)).sum(),
    }
    for loss, total in totals.items():
        objective = Objective(x, y, loss, 5.0)
        value, gradient = objective(network)
        assert value == pytest.approx((total + penalty) / 8000, rel=1e-12)
        batches = [objective(network, rows)[1] for rows in np.arange(8000).reshape(8, -1)]
        np.testing.assert_allclose(np.mean(batches, axis=0), gradient, atol=1e-10)


@pytest.mark.parametrize("settings", [{"max_steps": 500}, ADAM])
@pytest.mark.parametrize("kind", ["ordinary", "loop", "chain"])
def test_training_fits_a_smooth_target_and_leaves_the_start_alone(kind, settings):
    start, x, _ = problem(kind, outputs=1)
    y, before = np.tanh(x[:, :1] - x[:, 1:]) + 2, start.parameters()
    trained = train_network(start, x, y, weight_decay=0.01, tolerance=1e-4, **settings)
    assert np.abs(trained.network(x) - y).mean() < 0.03
    np.testing.assert_array_equal(start.parameters(), before)


@pytest.mark.parametrize(
    "settings", [{"max_steps": 100}, ADAM | {"tolerance": 0, "max_steps": 600}]
)
@pytest.mark.parametrize("kind", ["ordinary", "affine"])
def test_one_call_trains_on_plain_lists(kind, settings):
    x = np.linspace(-1, 1, 30)
    network = train_network(kind, list(x), list(np.tanh(2 * x) + 3), units=5, **settings).network
    assert (type(network).__name__.lower(), network.units) == (f"{kind}network", 5)
    np.testing.assert_allclose(network(x), np.tanh(2 * x) + 3, atol=0.15)


def test_lbfgs_ends_at_a_stationary_point_or_says_that_it_did_not():
    start, x, y = problem("loop")
    settings = {"loss": "cross_entropy", "weight_decay": 0.1}
    finished = train_network(start, x, y, max_steps=5000, tolerance=1e-9, **settings)
    value, gradient = Objective(x, y, **settings)(finished.network)
    assert finished.converged
    assert np.abs(gradient).max() < 1e-5
    assert finished.curve[-1] == value
    cut_short = train_network(start, x, y, max_steps=5, **settings)
    assert (cut_short.converged, cut_short.steps) == (False, 5)


def test_adam_is_seeded_and_its_first_step_has_the_size_of_the_learning_rate():
    start, x, y = problem("loop")

    def adam(**settings):
        return train_network(start, x, y, **ADAM | settings)

    first, again, other = (adam(seed=seed, max_steps=3).curve for seed in (1, 1, 2))
    assert list(first) == list(again) != list(other)
    expected = start.parameters() - 0.03 * np.sign(Objective(x, y)(start)[1])
    moved = adam(max_steps=1, batch_size=60).network.parameters()
    np.testing.assert_allclose(moved, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"targets": [1, 2]}, r"\(3,\), got \(2,\)"),
        ({"targets": [1, 2, np.nan]}, "targets holds NaN"),
        ({"inputs": []}, "inputs of shape"),
        ({"loss": "cross_entropy"}, "one-hot"),
        ({"network": "deep"}, "one of ordinary, affine"),
        ({"units": 0}, "units must be"),
        ({"seed": -1}, "seed must be"),
    ],
)
def test_bad_arguments_are_named(change, message):
    with pytest.raises(InputError, match=message):
        train_network(**{"network": "affine", "inputs": [0, 1, 2], "targets": [0, 1, 0]} | change)


def test_a_loss_that_overflows_is_refused():
    with pytest.raises(RunError, match="not finite"), np.errstate(all="ignore"):
        train_network("affine", [0, 1], [0, 1e200])
