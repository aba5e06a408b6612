from functools import partial

import numpy as np
import pytest
from scipy.special import log_softmax

from contnet import InputError, RunError
from contnet.networks import AffineNetwork, OrdinaryNetwork
from contnet.training import (
    Objective,
    cross_entropy_loss,
    parameters_of,
    random_weights,
    squared_loss,
    train_adam,
    train_lbfgs,
    with_parameters,
)

KINDS = {
    "ordinary": OrdinaryNetwork,
    "loop": AffineNetwork,
    "chain": lambda knots, weights: AffineNetwork(knots, weights[1:], closed=False),
    "loop of one": lambda knots, weights: AffineNetwork(knots[:1], weights[:1]),
}


def adam(start, objective, seed=0, **settings):
    defaults = {"max_steps": 400, "tolerance": 1e-4, "learning_rate": 0.03, "batch_size": 40}
    return train_adam(start, objective, rng=np.random.default_rng(seed), **defaults | settings)


def problem(kind, rows=60, outputs=3, scale=1.0):
    rng = np.random.default_rng(0)
    network = KINDS[kind](*random_weights(rng, 2, 4, outputs, scale))
    return network, rng.normal(size=(rows, 2)), np.eye(outputs)[rng.integers(outputs, size=rows)]


@pytest.mark.parametrize("scale", [0.05, 1.0, 20.0])
@pytest.mark.parametrize("loss", [squared_loss, cross_entropy_loss])
@pytest.mark.parametrize("kind", KINDS)
def test_gradient_matches_central_differences(kind, loss, scale):
    network, x, y = problem(kind, scale=scale)
    objective, at = Objective(x, y, loss, 0.7), parameters_of(network)

    def value(step):
        return objective(with_parameters(network, at + step))[0]

    expected = [(value(step) - value(-step)) / 2e-5 for step in 1e-5 * np.eye(len(at))]
    np.testing.assert_allclose(objective(network)[1], expected, rtol=0, atol=1e-8)


def test_value_is_the_penalised_mean_loss_and_batches_average_to_it():
    network, x, y = problem("loop", rows=8000)
    network = AffineNetwork(network.input_weights, network.output_weights, np.array([900.0, 0, 1]))
    penalty = 2.5 * ((network.input_weights**2).sum() + (network.output_weights**2).sum())
    totals = {
        squared_loss: ((network(x) - y) ** 2).sum() / 2,
        cross_entropy_loss: -(y * log_softmax(network(x), axis=1)).sum(),
    }
    for loss, total in totals.items():
        objective = Objective(x, y, loss, 5.0)
        value, gradient = objective(network)
        assert value == pytest.approx((total + penalty) / 8000, rel=1e-12)
        batches = [objective(network, rows)[1] for rows in np.arange(8000).reshape(8, -1)]
        np.testing.assert_allclose(np.mean(batches, axis=0), gradient, atol=1e-10)


@pytest.mark.parametrize("train", [partial(train_lbfgs, max_steps=500, tolerance=1e-4), adam])
@pytest.mark.parametrize("kind", ["ordinary", "loop", "chain"])
def test_training_fits_a_smooth_target_and_leaves_the_start_alone(kind, train):
    start, x, _ = problem(kind, outputs=1)
    y, before = np.tanh(x[:, :1] - x[:, 1:]) + 2, parameters_of(start)
    trained = train(start, Objective(x, y, weight_decay=0.01))
    assert np.abs(trained.network(x) - y).mean() < 0.03
    np.testing.assert_array_equal(parameters_of(start), before)


def test_lbfgs_ends_at_a_stationary_point_or_says_that_it_did_not():
    start, x, y = problem("loop")
    objective = Objective(x, y, cross_entropy_loss, 0.1)
    finished = train_lbfgs(start, objective, max_steps=5000, tolerance=1e-9)
    value, gradient = objective(finished.network)
    assert finished.converged
    assert np.abs(gradient).max() < 1e-5
    assert finished.curve[-1] == value
    cut_short = train_lbfgs(start, objective, max_steps=5, tolerance=1e-9)
    assert (cut_short.converged, cut_short.steps) == (False, 5)


def test_adam_is_seeded_and_its_first_step_has_the_size_of_the_learning_rate():
    start, x, y = problem("loop")
    objective = Objective(x, y)
    first, again, other = (adam(start, objective, seed, max_steps=3).curve for seed in (1, 1, 2))
    assert list(first) == list(again) != list(other)
    moved = parameters_of(adam(start, objective, max_steps=1, batch_size=60).network)
    expected = parameters_of(start) - 0.03 * np.sign(objective(start)[1])
    np.testing.assert_allclose(moved, expected, atol=1e-5)


def test_unusable_targets_are_refused():
    start, x, y = problem("loop")
    with pytest.raises(InputError, match=r"\(60, 3\), got \(60,\)"):
        Objective(x, y[:, 0])(start)
    with pytest.raises(RunError, match="not finite"):
        train_lbfgs(start, Objective(x, y * np.nan), max_steps=5, tolerance=0)
