from itertools import product

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import MultiTaskLasso
from sklearn.utils.estimator_checks import check_estimator

from contnet import ConvexNetClassifier, ConvexNetRegressor, InputError, SignKernelClassifier
from contnet.data import load_letters
from contnet.solvers.l1 import distinct_sign_units, least_l1_network, sign_units
from contnet.solvers.unit_search import UnitSearch

GRID = np.array(list(product([0.0, 0.1, 0.2, 0.3], repeat=2)))


def objective(model, x, y):
    penalty = model.lambda_ * np.linalg.norm(model.coef_, axis=0).sum()
    return ((model.predict(x) - y) ** 2).sum() / 2 + penalty


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("dimension", [1, 2])
def test_a_vanishing_penalty_gives_the_linear_programs_norm(dimension, seed):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(20, dimension)), rng.normal(size=20)
    model, exact = ConvexNetRegressor(1e-5, tol=1e-4).fit(x, y), least_l1_network(x, y)
    assert np.abs(model.coef_).sum() == pytest.approx(np.abs(exact.output_weights).sum(), rel=2e-4)
    np.testing.assert_allclose(model.predict(x), y, atol=1e-4)
    assert (model.exact_, model.converged_, model.n_units_ < 20) == (True, True, True)


@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize("points", [GRID, GRID[:, :1], np.random.default_rng(0).random((14, 2))])
def test_it_reaches_the_objective_of_a_lasso_over_every_split(points, outputs):
    x = np.vstack([points, points[:4]])
    y = np.random.default_rng(1).normal(size=(len(x), outputs))
    signs = sign_units(distinct_sign_units(np.unique(x, axis=0)), x)
    lasso = MultiTaskLasso(0.7 / len(x), tol=1e-9, max_iter=10**5).fit(signs, y)
    least = ((lasso.predict(signs) - y) ** 2).sum() / 2
    least += 0.7 * np.linalg.norm(lasso.coef_, axis=0).sum()
    model = ConvexNetRegressor(0.7, tol=1e-5).fit(x, y)
    assert objective(model, x, y) == pytest.approx(least, rel=1e-6)


@pytest.mark.parametrize("seed", range(20))
def test_the_search_in_the_plane_finds_the_best_split_among_collinear_and_repeated_rows(seed):
    rng = np.random.default_rng(seed)
    x = rng.integers(0, 4 + 5 * seed, (70, 2)).astype(float)
    residuals = rng.normal(size=(70, 2))
    residuals -= residuals.mean(axis=0)
    found, every = UnitSearch(x, rng).thorough(residuals), distinct_sign_units(np.unique(x, axis=0))
    gains = [np.linalg.norm(sign_units(u, x).T @ residuals, axis=1).max() for u in (found, every)]
    assert gains[0] == pytest.approx(gains[1])


def test_in_five_dimensions_it_finds_a_planted_unit_whatever_the_features_units():
    x = np.random.default_rng(0).normal(size=(1400, 5))
    y = np.where(x @ [1, -2, 0, 0.5, 1] > 0.5, "yes", "no")
    x = np.column_stack([x * [1e-6, 1, 1e6, 1, 1] + 7, np.ones(1400)])
    model = ConvexNetClassifier(20.0).fit(x[:400], y[:400])
    assert model.score(x[400:], y[400:]) > 0.97
    assert (model.exact_, model.n_units_ < 15) == (False, True)


def test_the_chosen_penalty_leaves_fewer_units_for_noise_than_for_a_clean_curve():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (200, 1))
    clean, noise = (ConvexNetRegressor().fit(x, y) for y in (x[:, 0] ** 2, rng.normal(size=200)))
    assert noise.n_units_ < 10 < 50 < clean.n_units_
    assert clean.score(0.9 * x, (0.9 * x[:, 0]) ** 2) > 0.99


@pytest.mark.parametrize(
    ("x", "y", "lam"),
    [(GRID, np.full(16, 0.1), "auto"), (0 * GRID, GRID[:, 0], "auto"), (GRID, GRID[:, 0], 1e3)],
)
def test_a_network_may_have_no_unit(x, y, lam):
    model = ConvexNetRegressor(lam).fit(x, y)
    assert model.n_units_ == 0
    np.testing.assert_allclose(model.predict(x + 1), y.mean())


def test_a_full_network_says_so():
    with pytest.warns(ConvergenceWarning, match="Raise max_units") as caught:
        model = ConvexNetRegressor(1e-3, max_units=3).fit(GRID, np.sin(40 * GRID).sum(axis=1))
    assert (model.n_units_, model.converged_, caught[0].filename) == (3, False, __file__)


@pytest.mark.parametrize("bad", [{"lam": 0}, {"lam": "best"}, {"max_units": 0}, {"tol": 0}])
def test_bad_parameters_are_named(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        ConvexNetRegressor(**bad).fit(GRID, GRID[:, 0])


@pytest.mark.slow
def test_on_letters_it_is_near_the_sign_kernel():
    x, y = load_letters()
    convex, kernel = (
        model.fit(x[:600], y[:600]).score(x[600:4000], y[600:4000])
        for model in (ConvexNetClassifier(), SignKernelClassifier())
    )
    assert convex > kernel - 0.04


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("kind", [ConvexNetClassifier, ConvexNetRegressor])
def test_passes_the_checks_of_scikit_learn(kind):
    assert sum(result["status"] == "passed" for result in check_estimator(kind())) > 40
