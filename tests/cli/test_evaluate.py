"""The scores of `evaluate`, against scikit-learn's on what `predict` gives."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from contnet import load_model

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def table(rows, seed, classes=()):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 2)).round(1)
    y = 5 + x[:, 0] + 0.7 * random.normal(size=rows)
    if classes:
        y = np.array(classes)[np.digitize(y, [4.3, 4.9][: len(classes) - 1])]
    return pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "y": y})


@pytest.fixture
def scored(contnet):
    def run(train, test, prior, *options):
        train.to_csv("train.csv", index=False)
        test.to_csv("test.csv", index=False)
        assert contnet("fit", "train.csv", "--prior", prior, "-o", "model.npz").status == 0
        assert contnet("evaluate", "model.npz", "test.csv", *options).status == 0
        text = contnet("evaluate", "model.npz", "test.csv", "--json", *options).out
        return json.loads(text, parse_constant=pytest.fail), load_model("model.npz")

    return run


@pytest.mark.parametrize(
    ("prior", "classes", "renamed"),
    [
        ("fixed", "pq", {}),
        ("fixed", "pqr", {"q": "r"}),
        ("fixed", "pqr", {"q": "unseen"}),
        ("learned", "pqr", {}),
    ],
)
def test_classes(scored, prior, classes, renamed):
    train, test = table(60, 0, list(classes)), table(50, 1, list(classes)).replace(renamed)
    train = pd.concat([train, train[:7]])
    scores, model = scored(train, test, prior)
    assert scores["baseline"]["source"] == "training"
    shares = train.y.value_counts(normalize=True).sort_index()
    known = test.y.isin(list(classes)).to_numpy()
    for found, predicted, probabilities in [
        (scores, model.predict(test), model.predict_proba(test)),
        (scores["baseline"], [shares.idxmax()] * 50, np.tile(shares, (50, 1))),
    ]:
        actual, probabilities = test.y[known], probabilities[known]
        areas = [
            metrics.roc_auc_score(actual == label, probabilities[:, classes.index(label)])
            for label in set(actual)
        ]
        expected = {
            "error_percent": 100 * metrics.zero_one_loss(test.y, predicted),
            "balanced_accuracy": metrics.balanced_accuracy_score(test.y, predicted),
            "log_loss": metrics.log_loss(actual, probabilities, labels=list(classes)),
            "roc_auc": np.mean(areas),
        }
        assert {name: found[name] for name in expected} == pytest.approx(expected)
        each = metrics.precision_recall_fscore_support(
            test.y, predicted, labels=scores["classes"], zero_division=np.nan
        )
        np.testing.assert_allclose(np.array([found["precision"], found["recall"]], float), each[:2])


@pytest.mark.parametrize("label", ["p", "unseen"])
def test_a_file_of_one_class_has_no_roc_curve(scored, label):
    scores, _ = scored(table(30, 0, list("pq")), table(3, 1).assign(y=label), "fixed")
    assert scores["roc_auc"] is None
    assert (scores["log_loss"] is None) == (label == "unseen")


@pytest.mark.parametrize("prior", ["fixed", "learned"])
def test_numbers(scored, prior):
    train, test = table(60, 0), table(50, 1)
    scores, model = scored(train, test, prior, "--interval", 0.8)
    lower, upper = model.predict_interval(test, 0.8)
    assert scores["interval_coverage"] == test.y.between(lower, upper).mean()
    assert scores["interval_width"] == pytest.approx(np.mean(upper - lower))
    always = np.full(50, train.y.mean())
    assert scores["baseline"] == pytest.approx(
        {
            "source": "training",
            "prediction": always[0],
            "rmse": metrics.root_mean_squared_error(test.y, always),
            "mae": metrics.mean_absolute_error(test.y, always),
            "r2": metrics.r2_score(test.y, always),
            "interval_coverage": 0.8,
            "interval_width": 2 * sorted(abs(test.y - always))[39],
        }
    )


def test_a_model_too_small_for_intervals_is_still_scored(scored, contnet):
    scores, _ = scored(table(5, 0), table(1, 1), "fixed")
    assert (scores["interval_coverage"], scores["r2"]) == (None, None)
    assert "at least 9" in contnet("evaluate", "model.npz", "test.csv", "--interval", 0.9).err


def test_several_targets_are_judged_and_described_as_each_alone(contnet):
    frame = table(30, 0).assign(z=table(30, 1).y)
    frame.to_csv("train.csv", index=False)
    test = table(20, 2).assign(z=table(20, 3).y.where(lambda z: z > 4))
    test.to_csv("test.csv", index=False)

    def judged(*roles):
        assert contnet("fit", "train.csv", "--prior", "fixed", *roles, "-o", "m.npz").status == 0
        commands = ("evaluate", "m.npz", "test.csv"), ("inspect", "m.npz")
        return [json.loads(contnet(*words, "--json").out) for words in commands]

    scores, described = judged("--target", "y", "--target", "z")
    assert "== z ==" in contnet("evaluate", "m.npz", "test.csv").out
    for at, (target, other) in enumerate(["yz", "zy"]):
        own_scores, own = judged("--target", target, "--drop", other)
        assert own_scores["rows"] == test[target].count()
        assert scores["targets"][at] == own_scores
        assert described["targets"][at]["columns"] == own["columns"]
