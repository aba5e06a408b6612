"""What a fit says unasked of new subjects and of later rows, held against fresh ones."""

import json

import numpy as np
import onnxruntime
import pandas as pd
import pytest

from contnet import LearnedPriorClassifier, LearnedPriorRegressor, load_model

from support.tables import use_settings

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

PEOPLE = 400
NAMINGS = {
    "label": ["patient"],
    "count": ["serial"],
    "code": ["number"],
    "measurements": ["age", "height", "sex"],
}


def visits(who, columns, seed=0, draw=0):
    """Rows of these people, with a dose and a level of their own that no column foretells."""
    world, random = np.random.default_rng(seed), np.random.default_rng([seed, draw])
    numbers = world.permutation(9000)[:PEOPLE] + 1000
    people = pd.DataFrame(
        {
            "patient": [f"p{number}x" for number in numbers],
            "serial": np.arange(PEOPLE),
            "number": numbers,
            "age": world.integers(20, 80, PEOPLE),
            "height": world.integers(150, 195, PEOPLE),
            "sex": world.choice(["f", "m"], PEOPLE),
        }
    )
    who, levels = random.permutation(who), world.normal(size=PEOPLE)
    x = people.loc[who, columns].reset_index(drop=True).assign(dose=random.normal(size=len(who)))
    amount = 10 * levels[who] + 3 * x["dose"] + random.normal(size=len(who))
    return x, amount


KNOWN, NEW = np.repeat(np.arange(40), 4), np.arange(40, PEOPLE)


def rmse(model, x, y):
    return np.sqrt(np.mean((model.predict(x) - y) ** 2))


def covered(model, x, y):
    lower, upper = model.predict_interval(x, 0.9)
    return np.mean((lower <= y) & (y <= upper))


@pytest.mark.slow
@pytest.mark.parametrize("columns", NAMINGS.values(), ids=NAMINGS)
def test_the_error_and_the_ranges_hold_for_new_patients(columns):
    found = []
    for seed in range(3):
        model = LearnedPriorRegressor().fit(*visits(KNOWN, columns, seed))
        new, again = (visits(who, columns, seed, 1) for who in (NEW, KNOWN))
        widths = np.diff(model.predict_interval(again[0], 0.9), axis=0)
        assert model.later_error_ is None
        assert np.median(widths) < 5 * rmse(model, *again) < 15
        found.append([model.new_subject_error_ / rmse(model, *new), covered(model, *new)])
    # Three times forty levels show their spread to within about 7%.
    claimed, coverage = np.mean(found, axis=0)
    assert claimed == pytest.approx(1, abs=0.2)
    assert 0.83 < coverage < 0.97


@pytest.mark.slow
@pytest.mark.parametrize("columns", NAMINGS.values(), ids=NAMINGS)
def test_probabilities_and_sets_hold_for_new_patients_and_stay_sure_of_known_ones(columns):
    x, amount = visits(KNOWN, columns)
    model = LearnedPriorClassifier().fit(x, amount - 3 * x["dose"] > 5)
    x, amount = visits(NEW, columns, draw=1)
    y = (amount - 3 * x["dose"] > 5).to_numpy()
    sureness, error = model.predict_proba(x).max(axis=1).mean(), np.mean(model.predict(x) != y)
    assert sureness == pytest.approx(1 - error, abs=0.15)
    assert model.new_subject_error_ == pytest.approx(error, abs=0.15)
    assert model.predict_label_set(x, 0.9)[np.arange(len(y)), y.astype(int)].mean() > 0.8
    assert model.predict_proba(visits(KNOWN, columns, draw=1)[0]).max(axis=1).mean() > 0.88


@pytest.mark.parametrize("columns", NAMINGS.values(), ids=NAMINGS)
def test_the_fixed_prior_finds_subjects_and_none_that_do_not_matter(columns, contnet):
    def others(y):
        x.assign(y=y).to_csv("t.csv", index=False)
        said = contnet("fit", "t.csv", "--prior", "fixed", "--json", "-o", "m.npz").out
        return json.loads(said)["targets"][0]["other_errors"]

    x, amount = visits(np.repeat(np.arange(30), 12), columns)
    assert not others(x["dose"] + np.random.default_rng(1).normal(size=len(x)))
    (claim,) = others(amount)
    assert {claim["column"], *claim["further_columns"]} == set(columns)
    assert covered(load_model("m.npz"), *visits(NEW, columns, draw=1)) > 0.8


def test_a_measurement_is_no_subject(contnet):
    random = np.random.default_rng(0)
    hours = random.integers(0, 24, 400)
    y = 20 * np.sin(hours / 2) + random.normal(size=400)
    pd.DataFrame({"hour": hours, "x": random.normal(size=400), "y": y}).to_csv("t.csv", index=False)
    assert "--group" not in contnet("fit", "t.csv", "--prior", "fixed", "-o", "m.npz").out


@pytest.mark.slow
def test_an_export_and_its_onnx_are_as_unsure_of_new_patients(monkeypatch, tmp_path):
    use_settings(monkeypatch, steps=40)
    x, amount = visits(np.repeat(np.arange(30), 6), ["patient"])
    model = LearnedPriorClassifier().fit(x, amount - 3 * x["dose"] > 0)
    small = model.export()
    small.export(tmp_path / "m.onnx")
    rows = pd.concat([x[:50], visits(NEW, ["patient"])[0][:50]])
    probabilities = small.predict_proba(rows)
    assert probabilities[50:].max(axis=1).mean() < 0.65 < 0.85 < probabilities[:50].max(1).mean()
    inputs = {"patient": rows["patient"].to_numpy(object), "dose": rows["dose"].to_numpy()}
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    np.testing.assert_allclose(session.run(["probabilities"], inputs)[0], probabilities, atol=1e-4)


def test_the_command_gives_both_errors_and_names_the_flags(contnet):
    x, y = visits(np.repeat(np.arange(10), 2), ["patient"])
    x.assign(day=pd.date_range("2024-01-01", periods=20), y=y).to_csv("t.csv", index=False)
    said = contnet("fit", "t.csv", "-o", "m.npz").out
    for text in (said, contnet("inspect", "m.npz").out):
        assert "--group 'patient'" in text
        assert "--time 'day'" in text
    others = json.loads(contnet("inspect", "m.npz", "--json").out)["estimate"]["others"]
    assert [(each["validation"], each["column"]) for each in others] == [
        ("groups", "patient"),
        ("time", "day"),
    ]


def test_a_row_counter_that_the_target_follows_gets_the_error_for_later_rows():
    random = np.random.default_rng(0)
    x = pd.DataFrame({"case": np.arange(30), "a": random.normal(size=30)})
    model = LearnedPriorRegressor().fit(x, x["case"] + random.normal(size=30))
    assert model.later_error_ > 1.5 * model.held_out_error_


@pytest.mark.slow
def test_probabilities_and_sets_hold_at_a_seventh_shop():
    def sales(shops):
        x = random.normal(size=len(shops))
        frame = pd.DataFrame({"shop": [f"s{shop}x" for shop in shops], "x": x})
        return frame, random.logistic(size=len(x)) < levels[shops] + 2 * x

    random, levels = np.random.default_rng(0), np.r_[-3, -2, -1, 1, 2, 3, np.linspace(-4, 4, 100)]
    model = LearnedPriorClassifier().fit(*sales(random.integers(0, 6, 600)))
    x, y = sales(random.integers(6, 106, 2000))
    right = np.mean(model.predict(x) == y)
    assert model.predict_proba(x).max(axis=1).mean() == pytest.approx(right, abs=0.05)
    assert model.predict_label_set(x, 0.9)[np.arange(len(y)), y.astype(int)].mean() > 0.86


@pytest.mark.slow
def test_a_new_number_for_a_subject_is_an_average_one_and_not_far(contnet):
    x, y = visits(np.repeat(np.arange(20), 4), ["serial"])
    x.assign(y=y).to_csv("t.csv", index=False)
    pd.DataFrame({"serial": [20, 500], "dose": 0.0}).to_csv("new.csv", index=False)
    contnet("fit", "t.csv", "-o", "m.npz")
    assert "far outside" not in contnet("predict", "m.npz", "new.csv", "-o", "p.csv").err
    assert pd.read_csv("p.csv")["prediction"].tolist() == pytest.approx([y.mean()] * 2, abs=2.5)


@pytest.mark.slow
def test_subjects_are_found_beside_groups(contnet):
    x, y = visits(np.repeat(np.arange(20), 4), ["number"])
    x.assign(batch=np.arange(len(x)) % 6, y=y).to_csv("t.csv", index=False)
    said = contnet("fit", "t.csv", "--group", "batch", "-o", "m.npz").out
    assert "for a new 'number'" in said


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_earlier_rows_of_next_to_no_weight_do_no_harm():
    x, y = visits(np.repeat(np.arange(10), 3), ["patient"])
    x["day"] = pd.date_range("2024-01-01", periods=30)
    model = LearnedPriorRegressor().fit(x, y, sample_weight=np.repeat([1e-12, 1], [20, 10]))
    assert 0 < model.later_error_ < 5 * y.std()


@pytest.mark.slow
def test_probabilities_and_sets_hold_after_the_last_date():
    found = []
    for seed in range(6):
        random = np.random.default_rng(seed)
        x = pd.DataFrame({"day": pd.date_range("2020", periods=500), "a": random.normal(size=500)})
        level = np.convolve(random.normal(size=514), np.ones(15), "valid") / 15**0.5
        y = (x["a"] + 2 * level > 0).to_numpy()
        model = LearnedPriorClassifier().fit(x[:300], y[:300])
        later, truth = x[300:], y[300:]
        sureness = model.predict_proba(later).max(axis=1).mean()
        is_in = model.predict_label_set(later, 0.9)[np.arange(200), truth.astype(int)]
        found.append([sureness - np.mean(model.predict(later) == truth), is_in.mean() - 0.9])
    too_sure, cover = np.mean(found, axis=0)
    assert too_sure < 0.15  # It is twice that with no correction.
    assert abs(cover) < 0.08
