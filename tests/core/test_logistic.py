import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from contnet import InputError
from contnet.solvers import logistic

from support.ridge import on_matrix

fit_logistic = on_matrix(logistic.fit_logistic)


def problem(rows=60, classes=3, seed=0):
    rng = np.random.default_rng(seed)
    labels = np.arange(rows) % classes
    return rng.normal(size=(rows, 3)) + labels[:, None], labels, rng.uniform(0.2, 3, rows)


def probabilities(gram, solution):
    assert solution.status.trusted
    return softmax(gram @ solution.coefficients + solution.bias, axis=1)


def test_a_linear_kernel_gives_scikit_learns_logistic_regression():
    x, labels, weights = problem()
    oracle = LogisticRegression(C=1 / 0.3, tol=1e-12, solver="newton-cg").fit(x, labels, weights)
    found = probabilities(x @ x.T, fit_logistic(x @ x.T, labels, 0.3, weights))
    np.testing.assert_allclose(found, oracle.predict_proba(x), atol=1e-6)


@given(st.integers(0, 999), st.integers(2, 5), st.integers(-12, 4), st.sampled_from([5, 40]))
def test_the_optimality_conditions_hold_on_an_indefinite_sign_kernel(seed, classes, power, rows):
    x, labels, weights = problem(rows, classes, seed)
    gram, lam = 1 - 5 * cdist(x, x), 10.0**power
    assert np.linalg.eigvalsh(gram)[0] < 0
    solution = fit_logistic(gram, labels, lam, weights)
    residuals = weights[:, None] * (np.eye(classes)[labels] - probabilities(gram, solution))
    slack = 1e-4 * np.abs(residuals).max() + 1e-14
    np.testing.assert_allclose(lam * solution.coefficients, residuals, atol=slack)


def test_more_rows_than_the_preconditioner_holds():
    x, labels, _ = problem(rows=500)
    gram = 1 - cdist(x, x)
    solution = fit_logistic(gram, labels, 0.01)
    residuals = np.eye(3)[labels] - probabilities(gram, solution)
    np.testing.assert_allclose(0.01 * solution.coefficients, residuals, atol=1e-5)
    np.testing.assert_array_equal(gram, 1 - cdist(x, x))


def test_a_weight_counts_as_that_many_copies():
    x, labels, _ = problem()
    counts = np.arange(60) // 3 % 4 + 1
    copies = np.repeat(np.arange(60), counts)
    gram = 1 - cdist(x, x)
    weighted = fit_logistic(gram, labels, 0.1, counts)
    repeated = fit_logistic(gram[np.ix_(copies, copies)], labels[copies], 0.1)
    np.testing.assert_allclose(
        probabilities(gram, weighted), probabilities(gram[:, copies], repeated), atol=1e-6
    )


def test_equal_rows_get_the_class_frequencies():
    gram = np.ones((4, 4))
    found = probabilities(gram, fit_logistic(gram, np.array([0, 1, 1, 1]), 1e-6))
    np.testing.assert_allclose(found, [[0.25, 0.75]] * 4)


def test_too_few_steps_are_reported():
    x, labels, _ = problem()
    solution = fit_logistic(1 - cdist(x, x), labels, 1e-6, max_steps=2)
    assert (solution.status.trusted, solution.status.steps) == (False, 2)


def test_a_problem_without_a_solution_is_refused():
    with pytest.raises(InputError, match="indefinite"):
        fit_logistic(-np.eye(3), np.array([0, 1, 1]), 1.0)
