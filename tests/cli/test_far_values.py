from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from contnet import load_model
from contnet.data import read_table
from contnet.models.training.roles import DataOptions
from contnet.models.training.table import read_training_table


def table(name="t.csv", **cells):
    a, b = np.random.default_rng(0).uniform(0, 10, (2, 60))
    frame = pd.DataFrame({"a": a, "b": b, "y": 3 * np.sin(a) + b / 5})
    for column, value in cells.items():
        frame.loc[5, column] = value
    frame.to_csv(name, index=False)
    return frame


def warnings_of(path="t.csv"):
    return read_training_table(Path(path), DataOptions(for_fixed_prior=True)).notes.warnings


CODES = ["-9999", "999", "-99.9", "8888", "-32768", "1e+30"]


@pytest.mark.parametrize("code", CODES)
def test_a_far_code_in_the_fixed_priors_target_is_named_with_the_flag(code):
    table(y=float(code))
    (warning,) = warnings_of()
    assert "line 7" in warning
    assert warning.endswith(f"--missing {code}.")


@pytest.mark.parametrize("code", CODES)
def test_a_far_code_in_a_feature_is_missing(code):
    table(a=float(code))
    found = read_training_table(Path("t.csv"), DataOptions())
    assert np.argwhere(np.isnan(found.values)).tolist() == [[5, 0]]
    assert f"In column 'a', read {code} as missing" in found.notes.warnings[0]
    kept = read_training_table(Path("t.csv"), DataOptions(numeric=["a"]))
    assert (kept.values[5, 0], kept.notes.warnings) == (float(code), ())


@pytest.mark.parametrize(
    ("cells", "code", "is_missing"),
    [
        ([1, 2, 3, 4, 5], 99, True),
        ([1, 2, 3], -9, True),
        (range(900, 90_000, 3000), -999, True),
        (range(-30, 40, 3), -99, True),
        ([9, 19, 29], 999, False),
        ([0] * 20 + [1], 99, False),
        ([-0.05, 0.01, 0.03], -1, False),
    ],
)
def test_a_code_that_may_be_a_real_value_stays(cells, code, is_missing):
    frame = table().assign(a=[*np.resize(list(cells), 59), code])
    frame.to_csv("t.csv", index=False)
    assert np.isnan(read_training_table(Path("t.csv"), DataOptions()).values[-1, 0]) == is_missing


@pytest.mark.filterwarnings("ignore:.*(as missing|have gaps|far outside)")
@pytest.mark.parametrize("trained", [5, 999])
def test_a_new_code_is_missing_unless_it_may_be_a_large_amount(contnet, trained):
    table(a=trained)[:25].to_csv("t.csv", index=False)
    contnet("fit", "t.csv", "-o", "m.npz")
    made = load_model("m.npz").predict({"a": [np.nan, -9999, 999, 998.5], "b": [5] * 4})
    assert made[1] == pytest.approx(made[0])
    assert made[2] == pytest.approx(made[0 if trained == 999 else 3])
    assert made[0] != pytest.approx(made[3])


@pytest.mark.parametrize("value", [-1, -9, 5123.4])
def test_a_near_code_or_an_ordinary_outlier_is_not(value):
    table(a=value)
    assert not warnings_of()


def test_a_model_remembers_what_is_missing(contnet):
    coded, empty = table("coded.csv", a=-9999), table("empty.csv", a=np.nan)
    fitted = contnet("fit", "coded.csv", "--missing", -9999, "--lambda", 0.1, "-o", "coded.npz")
    assert "far from" not in fitted.err
    contnet("fit", "empty.csv", "--lambda", 0.1, "-o", "empty.npz")
    for command in ("predict", "evaluate"):
        found = contnet(command, "coded.npz", "coded.csv")
        assert (found.status, found.out) == (0, contnet(command, "empty.npz", "empty.csv").out)
    expected = load_model("empty.npz").predict(empty)
    assert load_model("coded.npz").predict(coded) == pytest.approx(expected)


def test_compare_takes_missing_values(contnet, no_figures):
    table(y=-9999)
    outcome = contnet("compare", "t.csv", "--missing", -9999, "--kernel", "sign", "--runs", 2)
    assert "Left out 1 row with no target" in outcome.err


def test_read_table_empties_words_and_every_spelling_of_a_number():
    Path("t.csv").write_text("a;b;c\n1,5;1;x\n-9999,0;refused;refused\n2,5;-9999;y\n3;4;x\n")
    frame = read_table("t.csv", missing=[-9999, "refused"])
    assert frame.isna().sum().tolist() == [1, 2, 1]
    assert frame["b"].sum() == 5


def test_rows_far_outside_the_training_range_are_counted(contnet):
    Path("t.csv").write_text("x,y\n0,0\n1,4\n2,0\n")
    Path("new.csv").write_text("x\n3\n1000\n-50\n")
    contnet("fit", "t.csv", "--task", "regression", "--lambda", 0, "-o", "m.npz")
    said = " ".join(contnet("predict", "m.npz", "new.csv").err.split())
    assert "2 rows far outside the training range, the first at line 3" in said
    assert "far outside" not in contnet("predict", "m.npz", "t.csv").err
