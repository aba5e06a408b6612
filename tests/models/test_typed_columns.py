"""Frames of every library, and files that declare their types, through every door."""

import datetime
import io
import json
import pickle
import re
import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.inspection import partial_dependence, permutation_importance

from contnet import InputError, LearnedPriorClassifier, LearnedPriorRegressor, load_model
from contnet.data import read_table
from contnet.data.frames import as_frame
from contnet.messages import Message, for_python
from contnet.models.columns.kinds.category import Category

from support import ROOT
from support.user_files import load, save

RELEASED = ROOT / "tests/fixtures/d267927/table-models"
STEPS = np.arange(12.0)
DAYS = pd.Timestamp("2024-01-01") + pd.to_timedelta(STEPS, "D")


def fitted(X, y=STEPS, **options):
    return LearnedPriorRegressor(**options).fit(X, y)


def about(*values):
    return pytest.approx(values, abs=0.02)


@pytest.mark.parametrize(
    "names", [[10, 20], [0, 1], [1, 0], pd.MultiIndex.from_tuples([("a", "x"), ("a", "y")])]
)
def test_names_that_are_not_text_are_matched(names):
    frame = pd.DataFrame(np.c_[STEPS / 2, STEPS * 7 % 12 / 2], columns=names)
    model = fitted(frame)
    assert model.predict(frame.iloc[:, ::-1]) == pytest.approx(STEPS, abs=0.2)
    assert_array_equal(model.predict(frame.to_numpy()), model.predict(frame))


def test_a_model_remembers_its_decimal_comma(contnet):
    prices = [f"{step:.0f},25" for step in STEPS]
    train = pd.DataFrame({"price": prices, "mass": STEPS % 2 / 2})
    train.assign(y=STEPS + 0.25).to_csv("t.csv", sep=";", decimal=",", index=False)
    contnet("fit", "t.csv", "-o", "m")
    new = pd.DataFrame({"price": ["1,500", "1,5"], "mass": [0.5, 0.5]})
    for model in (load_model("m"), fitted(train, STEPS + 0.25)):
        with pytest.warns(UserWarning, match="'1,500' as 1.5, .* pass `decimal`"):
            doubtful = model.predict(new[:1])
        assert doubtful == model.predict(new[1:]) == model.predict(new[1:].assign(price=1.5))
        assert model.predict(new[1:].assign(price=Decimal("1.500"))) == doubtful


def as_arff(frame):
    rows = frame.to_csv(index=False, header=False)
    return f"@relation r\n@attribute code string\n@attribute y real\n@data\n{rows}"


@pytest.mark.parametrize("codes", [["01", "1", "001"], ["1", "2", "x"], ["1.1", "1.10", "2"]])
def test_declared_text_keeps_its_codes_apart(codes, contnet):
    frame = pd.DataFrame({"code": codes * 4, "y": [0.0, 5, 10] * 4})
    with warnings.catch_warnings(action="error"):
        assert fitted(frame[["code"]], frame["y"]).predict({"code": codes}) == about(0, 5, 10)
    for content in (frame.to_parquet(), as_arff(frame)):
        contnet("fit", save(content), "--task", "regression", "-o", "m")
        assert load_model("m").predict({"code": codes}) == about(0, 5, 10)
        assert list(read_table("table")["code"][:3]) == codes


@pytest.mark.parametrize(
    ("form", "between"),
    [
        ("{}", "2.5"),
        ("{} kg", "2.5 kg"),
        ("{},000.0", "2,500"),
        ("2024-01-{:02}", "2024-01-02 12:00"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*(identifier|decimal mark)")
def test_declared_text_that_is_all_amounts_or_dates_is_read_so(form, between):
    model = fitted({"x": [form.format(step) for step in range(1, 13)]}, STEPS + 1)
    assert model.predict({"x": between}) == about(2.5)


def test_declared_numbers_are_not_taken_for_dates():
    frame = pd.DataFrame({"code": [20240113, 20240215, 20240301], "y": [0.5, 1.5, 2.5]})
    assert load(frame.to_csv(index=False)).schema.features[0].kind == "date"
    assert load(frame.to_parquet()).schema.features[0].kind == "number"


TYPED = pd.DataFrame(
    {
        "day": DAYS,
        "wait": pd.to_timedelta(STEPS % 5, "h"),
        "size": np.float32(STEPS % 3 / 10),
        "count": pd.array([1, None, 3, 4] * 3, "Int64"),
        "ok": pd.array([True, False, None] * 4, "boolean"),
        "town": ["Oslo", None, "Rome", "Rome"] * 3,
        "grade": pd.Categorical(["1", "2", None, "3"] * 3),
    }
)
FORMS = {
    "pandas": lambda frame: frame,
    "milliseconds": lambda frame: frame.astype({"day": "M8[ms]", "wait": "m8[s]"}),
    "zoned": lambda frame: frame.assign(day=DAYS.tz_localize("UTC").tz_convert("Asia/Tokyo")),
    "dates": lambda frame: frame.assign(day=DAYS.date),
    "backed by arrow": lambda frame: pa.table(frame).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.from_pandas,
    "polars days": lambda frame: pl.from_pandas(frame).cast({"day": pl.Date}).lazy(),
    "arrow": pa.table,
    "records": lambda frame: pa.table(frame).to_pylist(),
    "columns": lambda frame: pa.table(frame).to_pydict(),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_kind_of_frame_gives_one_answer(form):
    model, other = fitted(TYPED), FORMS[form]
    right = model.predict(TYPED)
    assert_allclose(model.predict(other(TYPED.iloc[:, ::-1])), right, atol=1e-9)
    assert_allclose(fitted(other(TYPED), categorical="grade").predict(TYPED), right, atol=1e-9)


def test_float32_is_its_own_value_but_a_released_model_reads_it_as_it_did():
    single = pd.DataFrame({"x": np.float32(STEPS / 10)})
    model = fitted(single)
    assert_array_equal(model.predict(single), fitted(single.astype(float)).predict(single))

    released = load_model(RELEASED / "numbers.npz")
    rows = pd.read_csv(RELEASED / "new-rows.csv").round(3)
    with warnings.catch_warnings(action="ignore"):
        narrow = released.predict(rows.astype({"size": np.float32}))
        assert_array_equal(narrow, released.predict(rows))


def test_durations_and_periods():
    spans = pd.to_timedelta(STEPS, "D")
    assert fitted({"wait": spans}).predict({"wait": datetime.timedelta(hours=36)}) == about(1.5)
    assert fitted({"wait": spans}).predict({"wait": "36:00:00"}) == about(1.5)
    as_released = fitted({"wait": spans.astype(str)})
    assert as_released.predict({"wait": pd.Timedelta(hours=36)}) == about(1.5)
    weekly = fitted({"week": pd.period_range("2024-01-01", periods=12, freq="W")})
    assert weekly.predict({"week": pd.Timestamp("2024-01-11 12:00")}) == about(1.5)


def test_a_duration_as_the_target():
    x, y = {"x": STEPS / 2}, pd.Series(pd.to_timedelta(STEPS, "h"))
    model = fitted(x, y)
    model.save("m")
    for door in (model, load_model("m")):
        assert door.predict({"x": 0.75}) / np.timedelta64(1, "m") == pytest.approx([90], abs=1)
        lower, upper = door.predict_interval(x, 0.5)
        assert (lower.dtype.kind, (lower <= upper).all()) == ("m", True)
        assert door.score(x, y) > 0.999


@pytest.mark.parametrize("classify", [False, True])
def test_three_doors_give_the_same_numbers_and_warnings(classify, contnet):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "name": ["COX", "Cox", "cox", "Cox", "Lee"] * 6,
            "remark": [f"seen by {'abcdef'[at % 6] * (at // 6 + 3)}" for at in range(30)],
            "x": np.r_[random.normal(size=29).round(3), -9999],
        }
    )
    y = pd.Series(np.where(frame["x"] > 0, "b", "a") if classify else frame["x"] % 1, name="y")
    weights = np.arange(30.0) % 4
    frame.assign(y=y, w=weights).to_csv("t.csv", index=False)
    said = json.loads(
        contnet(*["fit", "t.csv", "--target", "y", "--weight", "w", "-o", "m", "--json"]).out
    )
    with pytest.warns(UserWarning, match="`") as caught:
        model = (LearnedPriorClassifier if classify else LearnedPriorRegressor)().fit(
            frame, y, weights
        )
    assert {warning.filename for warning in caught} == {__file__}
    in_file = [
        text.replace("t.csv, line 31", "the data frame, row 30") for text in said["warnings"]
    ]
    assert [str(warning.message) for warning in caught] == [
        re.sub(r"--(\w+) (\S+)\.$", r"`\1=\2`.", text) for text in in_file
    ]
    assert len(caught) == 2

    model.save("saved")
    flags = ["--proba"] if classify else []
    first, second = (contnet("predict", file, "t.csv", *flags).out for file in ("m", "saved"))
    pd.testing.assert_frame_equal(*(pd.read_csv(io.StringIO(out)) for out in (first, second)))
    with warnings.catch_warnings(action="ignore"):
        assert_array_equal(load_model("saved").predict(frame), model.predict(frame))
    assert_allclose(load_model("m").importances, model.feature_importances_)


def test_the_remedies_are_arguments():
    frame = pd.DataFrame({"day": [f"{day:02}/01/2024" for day in range(1, 13)], "id": STEPS})
    with pytest.raises(InputError, match="Pass `date_order='dmy'` or `date_order='mdy'`"):
        fitted(frame)
    with pytest.raises(InputError, match="`date_order='dmy'`"):
        read_table(save(frame.to_csv(index=False)))
    with warnings.catch_warnings(action="error"):
        model = fitted(frame, date_order="dmy", drop=1)
    assert list(model.feature_importances_) == [1, 0]
    with pytest.raises(InputError, match="drop: X has no column 2"):
        fitted(frame, drop=2)
    assert model.predict({"day": "03/01/2024"}) == about(2)
    fitted({"day": DAYS}).save("m")
    assert load_model("m").predict({"day": "03/01/2024"}, date_order="dmy") == about(2)

    labels = LearnedPriorClassifier(missing=-1).fit({"x": STEPS / 2}, [0, 1, -1] * 4)
    assert labels.predict_proba({"x": -1}).shape == (1, len(labels.classes_)) == (1, 2)
    assert (
        for_python(Message("{name} isn't it: {--drop:{name}}.", name="'a --b'"))
        == "'a --b' isn't it: `drop='a --b'`."
    )


@pytest.mark.parametrize("classify", [False, True])
@pytest.mark.filterwarnings("ignore:.*matched by position")
def test_a_loaded_model_works_with_inspection_tools(classify, contnet):
    X = pd.DataFrame({"x": np.arange(24) / 2, "town": ["Oslo", "Rome"] * 12})
    y = X["x"] > 6 if classify else X["x"]
    X.assign(y=y, note="n").iloc[:, ::-1].to_csv("t.csv", index=False)
    contnet("fit", "t.csv", "--target", "y", "--drop", "note", "-o", "m")
    model = load_model("m")
    shuffled = permutation_importance(model, X, y, n_repeats=2, random_state=0).importances_mean
    assert shuffled[0] > 0.2 > shuffled[1]
    curve = partial_dependence(model, X, ["x"], grid_resolution=3)["average"][0]
    assert curve[-1] - curve[0] > 0.5
    # shap passes the cells as one array of objects.
    assert_array_equal(model.predict(X[["town", "x"]].to_numpy()), model.predict(X))


@pytest.mark.parametrize("name", ["classifier", "two-outputs"])
@pytest.mark.filterwarnings("ignore")
def test_a_released_pickle_can_be_saved(name):
    opened = pickle.loads((RELEASED / f"{name}.pickle").read_bytes())
    rows = pd.read_csv(RELEASED / "new-rows.csv")
    rows = rows[["size", "rooms"]].to_numpy() if name == "two-outputs" else rows
    opened.save("m")
    assert_array_equal(load_model("m").predict(rows), opened.predict(rows))
    assert load_model("m").schema == opened._model.schema
    assert opened.get_params()["drop"] is None


def test_a_lone_surrogate_in_a_label_loses_no_row():
    labels = np.array(["u\ud800", "v"] * 6, object)
    model = LearnedPriorClassifier().fit(np.c_[np.arange(12) % 2], labels)
    assert model.predict([[0], [1]]).tolist() == ["u\ud800", "v"]


def test_a_stream_of_arrow_batches_is_a_table():
    stream = pa.table({"b": [1.5], "a": ["x"]}).to_reader()
    assert as_frame(stream).to_dict("list") == {"b": [1.5], "a": ["x"]}


def test_spacing_makes_no_new_category():
    assert Category("job", 0, ("Lead VP", "cook")).code("Lead  VP", ".") == 0
