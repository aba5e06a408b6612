"""The errors that a fit gives unasked: for new subjects, and for later rows."""

import json

import numpy as np
import pandas as pd
import pytest

from contnet import LearnedPriorClassifier, LearnedPriorRegressor


def visits(patients, seed, each=4, spread=10):
    random = np.random.default_rng(seed)
    who = np.repeat(np.arange(patients), each)
    dose, noise = random.normal(size=(2, len(who)))
    level = spread * random.normal(size=patients)[who]
    names = [f"p{seed}x{at}" for at in who]
    return pd.DataFrame({"patient": names, "dose": dose}), level + 3 * dose + noise


def rmse(model, x, y):
    return np.sqrt(np.mean((model.predict(x) - y) ** 2))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("patients", [40, 80])
def test_the_error_for_new_patients_is_that_on_fresh_ones(patients):
    model = LearnedPriorRegressor().fit(*visits(patients, 0))
    assert model.held_out_error_ < 2
    assert model.new_subject_error_ == pytest.approx(rmse(model, *visits(300, 1)), rel=0.25)
    assert model.later_error_ is None


@pytest.mark.slow
def test_numbered_patients_count_but_not_those_who_are_alike():
    x, y = visits(30, 0)
    numbered = x.assign(patient=pd.factorize(x["patient"])[0] * 7 + 100)
    model = LearnedPriorClassifier().fit(numbered, y > 0)
    assert model.new_subject_error_ > 1.5 * model.held_out_error_
    assert LearnedPriorRegressor().fit(*visits(30, 0, spread=0)).new_subject_error_ is None


def test_the_command_gives_both_errors_and_names_the_flags(contnet):
    x, y = visits(10, 0, each=2)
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


@pytest.mark.filterwarnings("ignore:.*identifier")
def test_a_row_counter_that_the_target_follows_gets_the_error_for_later_rows():
    random = np.random.default_rng(0)
    x = pd.DataFrame({"case": np.arange(30), "a": random.normal(size=30)})
    model = LearnedPriorRegressor().fit(x, x["case"] + random.normal(size=30))
    assert model.later_error_ > 1.5 * model.held_out_error_
