"""The statistics and measures of `contnet claims`, each against an independent computation."""

import numpy as np
import pytest
from scipy import stats
from scipy.interpolate import RBFInterpolator
from scipy.spatial.distance import cdist

from contnet import RunError
from contnet.arrays import largest_norm
from contnet.kernels import GaussianKernel, SignKernel, sign_theta
from contnet.reproducers.cells import Context
from contnet.reproducers.claims import EXPERIMENT, PARTS
from contnet.reproducers.claims.paired_training import Trial, Watch, train_pairs
from contnet.reproducers.claims.sign_units import influence, spread_of_l2_weights
from contnet.reproducers.intervals import (
    geometric_interval,
    mean_interval,
    percent_change_interval,
    percent_interval,
)
from contnet.reproducers.workers import RunOptions
from contnet.solvers.direct import fit_ridge

pytestmark = pytest.mark.slow

UNCACHED = Context(RunOptions(cache=False, jobs=1))


def test_intervals_are_students_and_wilsons():
    sample = np.random.default_rng(0).normal(size=7)
    for comparisons, level in [(1, 0.95), (5, 0.99)]:
        expected = [sample.mean(), *stats.ttest_1samp(sample, 0).confidence_interval(level)]
        assert mean_interval(sample, comparisons) == pytest.approx(expected)
        assert geometric_interval(np.exp(sample), comparisons) == pytest.approx(np.exp(expected))
    for count in (0, 3, 20):
        expected = [count / 20, *stats.binomtest(count, 20).proportion_ci(method="wilson")]
        assert percent_interval(np.arange(20) < count) == pytest.approx(100 * np.array(expected))


@pytest.mark.parametrize("dimension", [1, 2])
def test_the_l2_weight_function_gives_the_targets_and_its_norm_matches_monte_carlo(dimension):
    rng = np.random.default_rng(1)
    points, targets = np.linspace(-1, 1, 6)[:, None] ** np.arange(1, dimension + 1), rng.random(6)
    delta = largest_norm(points)
    model = fit_ridge(SignKernel(sign_theta(dimension, delta)), points, targets[:, None], 0.0)
    directions = rng.normal(size=(400_000, dimension))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    units = np.sign(directions @ model.rows.T + rng.uniform(-delta, delta, (400_000, 1)))
    weights = units @ model.coefficients[:, 0]
    fitted = weights @ units / len(units) + model.bias
    np.testing.assert_allclose(fitted, model.predict(model.rows)[:, 0], atol=0.02)
    norm, active = spread_of_l2_weights(model.rows, model.coefficients[:, 0], delta)
    assert (norm, active) == pytest.approx((np.abs(weights).mean(), 1), rel=0.01)


def test_a_gap_between_equal_targets_counts_as_inactive():
    points, alpha = np.array([[0.0], [1.0], [4.0]]), np.array([1.0, -1.0, 0.0])
    assert spread_of_l2_weights(points, alpha, 4.0) == pytest.approx((0.25, 0.25))


def test_influence_matches_the_weights_of_scipys_interpolator():
    rows, queries = np.random.default_rng(2).normal(size=(2, 40, 3))
    oracle = RBFInterpolator(rows, np.eye(40), kernel="linear", degree=0, smoothing=0.05 / 0.2)
    sizes = np.abs(oracle(queries))
    ranks = stats.rankdata(cdist(queries, rows), axis=1)
    nearest = (cdist(rows, rows) + 99 * np.eye(40)).argmin(axis=1)
    expected = {
        "contrast_percent": np.mean(np.diag(oracle(rows) - oracle(rows[nearest]))),
        "near_percent": np.mean((sizes * (ranks <= 2)).sum(axis=1) / sizes.sum(axis=1)),
        "far_percent": np.mean((sizes * (ranks > 20)).sum(axis=1) / sizes.sum(axis=1)),
    }
    found = influence(SignKernel(0.2), rows, queries, 0.05)
    assert found == pytest.approx({name: 100 * value for name, value in expected.items()})


def test_influence_refuses_a_singular_system():
    rows = np.linspace(0, 1, 30)[:, None]
    with pytest.raises(RunError, match=r"influence\.weight_decay"):
        influence(GaussianKernel(1.0), rows, rows, 0.0)


def test_the_two_networks_are_paired_and_a_run_does_not_depend_on_the_others():
    def runs(trials, tasks):
        training = {"runs": 2, "steps": 1, "optimizers": "adam", "learning_rate": 1e-6}
        config = EXPERIMENT.config(flags={"training": training | {"tasks": tasks}})
        frame = train_pairs("units", trials, [1], config.training, 0, UNCACHED)
        return frame.set_index(["task", "units", "run", "network"]).sort_index()

    many = runs([Trial(1, 1.0, 0.0), Trial(3, 1.0, 0.0)], ["wave", "letters"])
    # A loop of one knot is a tanh unit, so equal rows and an equal start give equal losses.
    losses = many.xs(1, level="units")["train_loss"].unstack()
    np.testing.assert_allclose(losses["affine"], losses["ordinary"], rtol=1e-5)
    assert losses["affine"].nunique() == 4
    assert set(many.loc["letters", 3]["parameters"]) == {3 * 17 + 3 * 26 + 26}
    alone = runs([Trial(3, 1.0, 0.0)], ["letters"])
    assert alone.equals(many.loc[alone.index])


def test_a_change_of_share_has_newcombes_interval():
    # Newcombe (1998), Statistics in Medicine 17, Table II, method 10: 56/70 against 48/80.
    found = percent_change_interval(np.arange(80) < 48, np.arange(70) < 56)
    assert found == pytest.approx((20, 5.24, 33.39), abs=0.01)


@pytest.mark.parametrize(
    ("curve", "outcome"),
    [
        ([9, *[1] * 21], "settled"),
        ([9, *[1] * 20], "moving"),
        ([9, 1, *np.linspace(5, 2, 30)], "moving"),  # It recovers from an overshoot.
        (np.linspace(1.1, 1, 30), "moving"),
        (np.linspace(1, 0.1, 30), "reached"),
    ],
)
def test_only_a_level_curve_has_settled(curve, outcome):
    watch = Watch(patience=20, tolerance=0.01, goal=0.5)
    assert (watch(None, list(curve)), watch.outcome) == (outcome != "moving", outcome)


def test_a_run_ends_once_it_has_fitted_its_target():
    config = EXPERIMENT.config(flags={"training": {"runs": 2, "tasks": "bump", "test_size": 50}})
    runs = train_pairs("", [Trial(8, 1.0, 0.0, floor=30)], [1000], config.training, 0, UNCACHED)
    assert set(runs["outcome"]) == {"reached"}
    assert runs["test_error"].max() <= 30
    assert runs["steps"].max() <= 200


@pytest.mark.parametrize("optimizer", ["lbfgs", "adam"])
def test_a_budget_along_a_run_gives_what_a_shorter_run_gives(optimizer):
    training = {"runs": 2, "tasks": "wave", "optimizers": optimizer, "test_size": 20}
    shared = EXPERIMENT.config(flags={"training": training}).training, 0, UNCACHED
    long, short = (train_pairs("", [Trial(2, 1.0, 0.0)], b, *shared) for b in ([12, 20], [12]))
    assert long.query("budget == 12").reset_index(drop=True).equals(short)
    assert long.query("budget == 20")["steps"].tolist() == [20] * 4


def test_the_goal_is_a_margin_above_the_median_from_the_smallest_scale():
    training = {"runs": 2, "tasks": "bump", "steps": 40, "test_size": 20}
    config = EXPERIMENT.config(flags={"training": training, "stuck": {"reference_steps": 15}})
    runs = PARTS["stuck"].compute(config, UNCACHED)["stuck_runs_lbfgs"]
    usual = train_pairs("", [Trial(8, 1.0, 0.0)], [15], config.training, 0, UNCACHED)
    assert runs["goal"].unique() == pytest.approx(usual["train_loss"].median() + 0.05)
    reached = runs["outcome"] == "reached"
    assert reached.equals(runs["train_loss"] <= runs["goal"])
    assert reached.nunique() == 2
