import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from scipy.stats import entropy

from contnet import InputError
from contnet.models.fit.holdout import group_folds, latest_fold, stratified_folds
from contnet.models.fit.repeats import Shrinkage
from contnet.models.fit.softmax import fit_bend, fit_softmax, trusted_shares
from contnet.models.target.conformal import conformal_radius
from contnet.models.target.link import Link
from contnet.models.target.noise import Noise
from contnet.solvers.problem import MergedRows, Problem


def test_the_softmax_is_a_general_minimisers_optimum_shrunk_for_chance():
    random = np.random.default_rng(0)
    labels, weights = random.integers(0, 3, 200), random.uniform(0.5, 2, 200)
    truth, shares = np.eye(3)[labels], np.bincount(labels, weights) / weights.sum()
    scores = random.normal(size=(200, 3, 3)) + truth[:, :, None] * [1, 0.5, -1]
    slopes, offsets = fit_softmax(scores, labels, weights, shares, 200)

    def loss(point):
        logs = log_softmax(scores @ point[:3] + point[3:], axis=1)
        return -weights @ ((200 * truth + shares) / 201 * logs).sum(axis=1)

    best = minimize(loss, np.zeros(6), bounds=[(0, None)] * 3 + [(None, None)] * 3, tol=1e-13)
    deviance = 2 * 200 * (loss(np.r_[0, 0, 0, np.log(shares)]) - best.fun) / weights.sum()
    assert_allclose(slopes, (1 - 4 / deviance) * best.x[:3], atol=1e-4)
    assert slopes[2] == 0
    assert_allclose(weights @ softmax(scores @ slopes + offsets, axis=1) / weights.sum(), shares)


def test_no_mistakes_leave_the_softmax_short_of_certainty():
    labels = np.arange(50) % 2
    scores = np.eye(2)[labels][:, :, None]
    slopes, offsets = fit_softmax(scores, labels, np.ones(50), np.array([0.5, 0.5]), 50)
    deviance = 2 * 50 * (np.log(2) - entropy([101, 1]))  # Half an imagined row is a mistake.
    # So few rows have 8 in place of 4 put down to chance.
    assert slopes[0] == pytest.approx((1 - 8 / np.hypot(8, deviance)) * np.log(101), abs=1e-3)
    assert 0.98 < softmax(scores[0] @ slopes + offsets)[0] < 0.99


def test_scores_that_tell_nothing_mostly_get_no_slope():
    random, labels, halves = np.random.default_rng(0), np.arange(100) % 2, np.array([0.5, 0.5])
    fits = (
        fit_softmax(random.normal(size=(100, 2, 1)), labels, np.ones(100), halves, 100)
        for _ in range(20)
    )
    assert sum(slopes[0] > 0 for slopes, _ in fits) <= 2


def test_trusted_shares_are_nearer_the_truth_keep_their_order_and_fade():
    random, true = np.random.default_rng(0), np.array([0.4, 0.25, 0.2, 0.15])
    seen = random.multinomial(15, true, 300) / 15
    trusted = np.array([trusted_shares(shares, 15) for shares in seen])
    assert np.mean((trusted - true) ** 2) < 0.7 * np.mean((seen - true) ** 2)
    assert (trusted.argmax(axis=1) == seen.argmax(axis=1)).all()
    assert_allclose(trusted_shares(np.array([0.99, 0.01]), 5000), [0.99, 0.01], atol=2e-4)


@pytest.mark.parametrize(("bend", "luck"), [(0, 0), (3, 0), (3, 0.5)])
def test_the_bend_that_made_the_labels_is_found(bend, luck):
    random = np.random.default_rng(0)
    logits = 1.5 * random.normal(size=(4000, 6))
    link = Link(gain=0.4, bend=bend, luck=luck) if bend else Link()
    true = softmax(link.means(logits), axis=1)
    labels = (np.log(true) + random.gumbel(size=true.shape)).argmax(axis=1)
    found = softmax(fit_bend(logits, labels, np.ones(4000)).means(logits), axis=1)
    assert np.abs(found - true).mean() < 0.005
    assert (found.argsort(axis=1) == logits.argsort(axis=1)).all()


def test_the_radius_is_the_conformal_order_statistic():
    residuals = np.random.default_rng(0).permutation(np.arange(1.0, 20))[:, None]
    assert conformal_radius(-residuals, np.full(19, 7.0), 0.9) == 18
    with pytest.raises(InputError, match="at least 99 held-out rows"):
        conformal_radius(residuals, np.ones(19), 0.99)


@pytest.mark.parametrize("slope", [0, 1])
def test_the_noise_model_finds_how_the_size_of_errors_varies(slope):
    random = np.random.default_rng(0)
    x = random.uniform(-1, 1, (3000, 3))
    sizes = 5 * np.exp(slope * x[:, 0])
    noise, _ = Noise.fit(x, ["number"] * 3, sizes * random.laplace(size=3000))
    assert np.abs(np.log(noise(x) / sizes)).mean() < 0.06


def test_recall_without_a_row_is_the_mean_of_its_other_repeats():
    random = np.random.default_rng(0)
    x, weights = (np.arange(40.0) % 4)[:, None], random.uniform(1, 2, 40)
    y = 100 * x + random.normal(size=(40, 1))
    problem = Problem(MergedRows.of(x), y, weights)
    recall = Shrinkage.of(problem, np.arange(4), np.zeros((4, 1)))
    others = (x == x.T) & ~np.eye(40, dtype=bool)
    plain = [np.average(y[own], axis=0, weights=weights[own]) for own in others]
    assert_allclose(recall.left_out(problem, np.arange(40), np.zeros((40, 1))), plain, rtol=1e-4)


def test_folds_spread_classes_keep_groups_whole_and_hold_out_the_latest():
    keys = np.random.default_rng(0).integers(0, 5, 203)
    folds = stratified_folds(keys, 4, 0)
    assert all(np.ptp(np.bincount(folds[keys == key])) <= 1 for key in range(5))
    assert np.sum(stratified_folds(keys, 4, 0, most=50) >= 0) == 50
    assert len(set(zip(keys, group_folds(keys, 3, 0), strict=True))) == 5
    assert latest_fold(np.array([9.0, 1, 2, 3, 4, 9])).tolist() == [0, -1, -1, -1, -1, 0]
