"""New rows are never predicted much worse than by the mean, and the claimed error is true."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from contnet import InputError, LearnedPriorClassifier, LearnedPriorRegressor, load_model
from contnet.learning.embedding import Embedding, Mixture
from contnet.learning.examples import Examples
from contnet.learning.features import Basis
from contnet.learning.local import fit_locally
from contnet.learning.objective import Prior
from contnet.learning.patch import ALONE
from contnet.learning.settings import Settings
from contnet.resources import ONE_THREAD

from support.tables import use_settings


def bits(kind, rows, columns, seed):
    """Rows of 0/1 columns as they are, drawn from a few, or moved by next to nothing."""
    random = np.random.default_rng(seed)
    x = random.integers(0, 2, (rows, columns)).astype(float)
    if kind == "repeated":
        x = x[random.integers(0, 40, rows)]
    y = 2 * x[:, 0] + 2 * (x[:, 1] != x[:, 2]) + x[:, 3] * x[:, 4] + 0.3 * random.normal(size=rows)
    if kind == "nearly equal":
        x += 1e-9 * random.normal(size=x.shape)
    return x, y


def assert_honest(x, y, rows):
    model = LearnedPriorRegressor().fit(x[:rows], y[:rows])
    error = np.sqrt(np.mean((model.predict(x[rows:]) - y[rows:]) ** 2))
    lower, upper = model.predict_interval(x[rows:])
    assert error < 1.05 * y.std()
    assert model.held_out_error_ == pytest.approx(error, rel=0.1 + 3 / np.sqrt(rows))
    assert 0.82 < np.mean((lower <= y[rows:]) & (y[rows:] <= upper)) < 0.97


@pytest.mark.parametrize("kind", ["discrete", "repeated", "nearly equal"])
@pytest.mark.parametrize(("rows", "columns", "seed"), [(300, 6, 0), (6000, 16, 1), (6000, 16, 2)])
@pytest.mark.slow
def test_on_rows_of_few_values(kind, rows, columns, seed):
    assert_honest(*bits(kind, rows + 3000, columns, seed), rows)


def test_the_claim_counts_recall_where_the_prior_misses_what_repeats_show(monkeypatch):
    def blind(basis, *_, **__):
        weights = (basis.sources == 0).astype(float)
        return Prior(Mixture((Embedding(basis, weights, np.empty((len(basis), 0))),)), 1.0, 0.0)

    monkeypatch.setattr("contnet.models.fit.trial.learn_prior", blind)
    monkeypatch.setattr(Embedding, "fixed", lambda basis, _: blind(basis).mixture.embeddings[0])
    x, y = bits("discrete", 4000, 5, 0)
    assert_honest(x, y, 1000)
    assert LearnedPriorRegressor().fit(x[:1000], y[:1000]).held_out_error_ < 0.35


@pytest.mark.parametrize("jitter", [0, 1e-9])
def test_neighbourhoods_of_equal_rows_are_harmless_at_any_scale(jitter):
    random = np.random.default_rng(0)
    x = random.integers(0, 2, (1500, 2)) + jitter * random.normal(size=(1500, 2))
    y = x[:, :1] + random.normal(size=(1500, 1))
    plain = Embedding.fixed(Basis.of(x, ["number"] * 2), x)
    prior = Prior(
        Mixture((Embedding(plain.basis, 1e10 * plain.weights, plain.directions),)), 0.2, 0.0
    )
    examples = Examples(x, y, np.ones(1500), np.full(1500, ALONE))
    fit, _ = fit_locally(
        prior,
        examples,
        Settings(neighbourhood_rows=300),
        ONE_THREAD,
        0,
        lambda _: None,
        search=True,
    )
    assert np.abs(fit.predict(x, random.uniform(0, 1, (200, 2)), ONE_THREAD)).max() < 2


@pytest.mark.slow
def test_many_classes_with_few_rows_each():
    random = np.random.default_rng(0)
    centres, y = 1.5 * random.normal(size=(100, 10)), random.integers(0, 100, 6000)
    x = centres[y] + random.normal(size=(6000, 10))
    model = LearnedPriorClassifier().fit(x[:1000], y[:1000])
    error = np.mean(model.predict(x[1000:]) != y[1000:])
    margin = 2 * np.sqrt(error * (1 - error) * (1 / 1000 + 1 / 5000))
    assert model.held_out_error_ == pytest.approx(error, abs=margin)
    sure = model.predict_proba(x[1000:]).max(axis=1)
    assert sure.mean() == pytest.approx(1 - error, abs=0.05)


@pytest.mark.slow
def test_texts_with_labels_from_a_coin_claim_no_better_than_chance():
    errors = []
    for seed in range(12):
        random = np.random.default_rng(seed)
        words = ["".join(letters) for letters in random.choice(list("abcdefghij"), (30, 5))]
        texts = pd.DataFrame({"text": list(map(" ".join, random.choice(words, (100, 5))))})
        labels = random.integers(0, 2, 100)
        errors.append(LearnedPriorClassifier().fit(texts, labels).held_out_error_)
    # The mean has a standard error of 0.025.
    assert np.mean(errors) == pytest.approx(0.5, abs=0.05)


def test_the_baseline_is_judged_on_the_models_rows_with_their_weights(tmp_path):
    random = np.random.default_rng(0)
    x, y, weights = random.normal(size=(3, 120))
    model = LearnedPriorRegressor()
    with pytest.MonkeyPatch.context() as patch:
        use_settings(patch, priors=1, steps=2)
        model.fit(x[:, None], y, weights**2).save(tmp_path / "m.npz")
    (fitted,) = load_model(tmp_path / "m.npz").per_target
    rows, mean = fitted.held_out.judged, np.average(y, weights=weights**2)
    assert len(rows) == 30
    right = np.average((y[rows] - mean) ** 2, weights=weights[rows] ** 2) ** 0.5
    assert fitted.claim.baseline_error == pytest.approx(right)


def test_columns_that_tell_nothing_are_not_said_to_matter(contnet):
    x = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 4)), columns=[*"abcy"])
    x.to_csv("noise.csv", index=False)
    x.assign(y=x["y"] + x["b"] / 2).to_csv("signal.csv", index=False)
    said = [
        contnet("fit", name, "--prior", "fixed", "-o", "m.npz").out
        for name in ("noise.csv", "signal.csv")
    ]
    assert "Columns that matter: none" in said[0]
    assert "Columns that matter: 'b'" in said[1]


@pytest.mark.slow
def test_the_auc_of_a_weak_model_of_a_rare_class_is_that_on_fresh_rows(monkeypatch):
    use_settings(monkeypatch, steps=30)
    gaps = []
    for seed in range(12):
        random = np.random.default_rng(seed)
        x = random.normal(size=(4400, 4))
        y = random.logistic(size=4400) < x[:, 0] - 3.4
        model = LearnedPriorClassifier().fit(x[:400], y[:400])
        said = roc_auc_score(y[:400], model.held_out()["probability_True"])
        gaps.append(said - roc_auc_score(y[400:], model.predict_proba(x[400:])[:, 1]))
    # The mean has a standard error of 0.02.
    assert np.mean(gaps) == pytest.approx(0, abs=0.045)


def test_a_set_of_labels_is_refused_where_new_classes_are_common():
    x, y = np.linspace(0, 1, 20)[:, None], np.r_[np.repeat([0, 1], 7), np.arange(2, 8)]
    with pytest.warns(UserWarning, match="class"):
        model = LearnedPriorClassifier().fit(x, y)
    assert model.predict_label_set(x, 0.5).any(axis=1).all()
    with pytest.raises(InputError, match="6 of the 20 training rows are the only ones"):
        model.predict_label_set(x, 0.9)
