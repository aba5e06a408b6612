"""Text, identifiers, many categories, odd cells, and the warnings about a target."""

import hashlib
import uuid

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from contnet import InputError, LearnedPriorRegressor, load_model
from contnet.data import read_table

from support.user_files import cells_of, load, said, save

ROWS = 200
X, NOISE = np.random.default_rng(0).normal(size=(2, ROWS))
Y = 2 + X + NOISE


def frame_of(cells, name="c", y=Y):
    rows = len(cells)
    return pd.DataFrame({name: cells, "x": np.resize(X, rows), "y": np.resize(y, rows)})


def table_of(cells, name="c", y=Y, **options):
    return load(frame_of(cells, name, y).to_csv(index=False), **options)


def kind_of(cells, name="c", y=Y, **options):
    first = table_of(list(cells), name, y, **options).schema.features[0]
    return first.kind if first.name == name else "ignored"


def phrases(words, gap=" ", rows=ROWS, length=3):
    return [gap.join(some) for some in np.random.default_rng(1).choice(words, (rows, length))]


ENGLISH = ["senior", "police", "bus", "officer", "clerk", "manager"]


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (phrases(ENGLISH), "text"),
        (phrases(ENGLISH, rows=20), "text"),
        (phrases(ENGLISH, rows=60) * 9, "text"),
        (phrases(ENGLISH, "|"), "text"),
        (phrases(["很好", "质量", "不错", "太差", "物流", "喜欢"], ""), "text"),
        (phrases(["とても", "良い", "サイズ", "悪い", "です"], "", 60) * 9, "text"),
        (phrases(["อาหาร", "อร่อย", "มาก", "แพง", "ดี"], "", 30), "text"),
        (phrases(["очень", "хорошо", "плохо", "товар", "цена"]), "text"),
        (phrases(["an", "na", "ma", "ri", "el", "jo", "ka"], ""), "text"),
        ([f"{at} {street} Road" for at, street in enumerate(ENGLISH * 20)], "text"),
        ([f"https://{ENGLISH[at % 6]}.example/{at}" for at in range(ROWS)], "text"),
        (["0"] * 300 + phrases(ENGLISH), "text"),
        (phrases(ENGLISH, rows=30) * 9, "category"),
        ([f"c{at * 37}" for at in range(90)] * 3, "category"),
        ([f"Store {at}" for at in range(90)] * 3, "category"),
        ([f"P-{at}" for at in range(ROWS)], "ignored"),
        ([f"Patient {at}" for at in range(30)], "ignored"),
        ([str(uuid.uuid5(uuid.NAMESPACE_OID, str(at))) for at in range(ROWS)], "ignored"),
        ([f"{name}@example.org" for name in phrases(ENGLISH, ".", length=8)], "ignored"),
        ([f"+1 555 {at:03} {at * 7:04}" for at in range(ROWS)], "ignored"),
    ],
)
def test_words_are_text_categories_or_identifiers(cells, kind):
    assert kind_of(cells) == kind
    assert kind_of(cells, for_fixed_prior=True) == "category"
    assert kind_of(cells, categorical=["c"]) == "category"
    assert kind_of(cells, text=["c"]) == "text"


def test_a_text_becomes_a_key_that_never_changes():
    dataset = table_of(["café", " cafe\u0301", "", "007"], text=["c"], time="x")
    key = int(hashlib.blake2b("café".encode(), digest_size=6).hexdigest(), 16)
    np.testing.assert_array_equal(dataset.values[:3, 0], [key, key, np.nan])
    assert dataset.texts == {key: "café", dataset.values[3, 0]: "007"}
    assert dataset.time_feature == 1
    assert table_of([1, 2, 3], time="x", drop=["x"]).time_feature is None


@pytest.mark.parametrize(
    ("name", "cells", "y", "kind"),
    [
        ("customerID", range(0, 3000, 100), Y, "ignored"),
        ("id", range(ROWS), np.sort(Y), "ignored"),
        ("S.No.", range(1, 31), Y, "ignored"),
        ("instant", range(1, ROWS + 1), Y, "ignored"),
        ("order number", range(7000, 9000, 10), Y, "ignored"),
        ("step", range(ROWS), np.sin(np.arange(ROWS) / 3), "number"),
        ("dose", range(ROWS), np.arange(ROWS) * NOISE, "number"),
        ("atomic number", range(1, 119), 2 * np.arange(ROWS) + NOISE, "number"),
        ("x", range(ROWS), np.arange(ROWS) ** 2 / 3, "number"),
        ("day", range(ROWS), np.sort(Y), "number"),
        ("case", range(500, 530), -np.sort(Y), "ignored"),
        ("case", range(ROWS), np.r_[np.sort(Y[:90]), np.sort(Y[90:])], "ignored"),
        ("case", range(60), np.repeat([1, 0, 2], 20), "ignored"),
        ("year", range(1820, 2020), Y, "number"),
        ("t", range(30), Y, "number"),
        ("paid", range(0, 3000, 100), Y, "number"),
        ("shop_id", [1, 2, 3] * 10, Y, "number"),
    ],
)
def test_whole_numbers_are_ignored_only_if_they_name_their_rows(name, cells, y, kind):
    assert kind_of(cells, name, y) == kind
    assert kind_of(cells, name, y, numeric=[name]) == kind_of(cells, name, y, time=name) == "number"


def test_an_identifier_is_not_asked_of_a_new_file_unless_it_is_the_only_feature(contnet):
    frame = frame_of([f"k{at}" for at in range(12)])
    fit = contnet("fit", save(frame.to_csv(index=False)), "-o", "m")
    assert "ignored: 'c'. To use it, pass --text 'c'" in fit.err
    assert len(load_model("m").predict({"x": [0.5]})) == 1
    assert kind_of(frame["c"], drop=["x"]) == "category"


def test_the_fixed_prior_takes_the_commonest_of_very_many_categories():
    cells = [f"c{at}" for at in range(2100)] + ["c2099"] * 500 + [""]
    assert [row[0] or "" for row in cells_of(table_of(cells))] == cells
    dataset = table_of(cells, for_fixed_prior=True)
    assert len(dataset.schema.features[0].categories) == 100
    assert cells_of(dataset)[2099][0] == "c2099"
    assert (dataset.values[:, 0] == -1).sum() == 2000
    assert "only the 100 commonest" in said(dataset)


@pytest.mark.parametrize(
    ("unit", "cell", "number"),
    [
        *[("", "<18", 18), ("", "65+", 65), ("", "about 2", 2), ("", "50 or more", 50)],
        *[("", "18-25", 21.5), ("", "1.5k", 1500), ("", "11 kg", 11), (" kg", "7", 7)],
        *[(" kg", "500 g", 0.5), (" kg", "1 to 2 t", 1500), (" kmpl", "26.2 km/kg", None)],
        *[(" years", "6 months", 0.5), (" years", "10+ years", 10), (" MB", "2 GB", 2000)],
        *[("", text, None) for text in ("unknown", "see note 3", "1_2", "inf", "2024-01-31")],
    ],
)
def test_an_odd_cell_is_read_as_well_as_it_can_be(unit, cell, number):
    cells = [*(f"{at}{unit}" for at in range(2, 30)), cell]
    dataset = table_of(cells)
    assert cells_of(dataset)[-1][0] == pytest.approx(number)
    (warning,) = (text for text in dataset.notes.warnings if "among" in text)
    assert all(part in warning for part in ("line 30, column 'c'", repr(cell), "--categorical"))
    assert "among" not in said(table_of(cells, numeric=["c"]))
    with pytest.warns(UserWarning, match="among"):
        assert pd.isna(read_table("table")["c"].iloc[-1]) == (number is None)
    with pytest.raises(InputError, match="line 30"):
        table_of(cells, target="c", task="regression")


def test_odd_cells_in_frames_and_new_rows():
    frame = pd.DataFrame({"age": [*map(str, range(18, 65)), "65+", "unknown"]})
    with pytest.warns(UserWarning, match=r"row 48.*'65\+' as 65.*`numeric='age'`"):
        model = LearnedPriorRegressor().fit(frame, np.r_[18:66, 40] / 2)
    with pytest.warns(UserWarning, match="row 1.*'<30' as 30, 'n.k.' as missing"):
        odd = model.predict({"age": ["<30", "n.k.", "50"]})
    np.testing.assert_allclose(odd, model.predict({"age": [30, None, 50]}))


@pytest.mark.parametrize(
    ("cells", "y", "warned"),
    [
        (3 * Y + 1, Y, True),
        (np.exp(-Y).round(5), Y, True),
        (np.where(Y > 2, "sent", "kept"), Y > 2, True),
        (Y.round() + 7, Y.round(), True),
        (Y + 0.1 * NOISE[::-1], Y, False),
        (np.where(Y > 2.2, "sent", "kept"), Y > 2, False),
        (phrases(ENGLISH, length=6), Y > 2, False),
    ],
)
def test_a_column_that_gives_the_target_is_named(cells, y, warned):
    assert ("column 'c' all but gives the target" in said(table_of(cells, y=y))) == warned
    assert "all but" not in said(table_of(cells, y=y, drop=["x"]))


def test_the_warnings_about_a_target_reach_python():
    y = np.r_[Y[:24], 1e9]
    with pytest.warns(UserWarning, match="target") as caught:
        LearnedPriorRegressor().fit({"c": 3 * Y[:25] + 1, "x": X[:25]}, y)
    wild, leak = (str(warning.message) for warning in caught)
    assert "row 25" in wild
    assert "`drop='c'`" in leak


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--text c --prior fixed", "--text is for the learned prior"),
        ("--scale log --lambda 1", "--scale is for the learned prior"),
        ("--allow-negative --target c", "--allow-negative is for a target of numbers"),
        ("--text y", "--text names the target"),
        ("--text c --numeric 1", "only one of"),
    ],
)
def test_flags_that_do_not_apply_are_refused(flags, message, contnet):
    path = save(frame_of(["ant", "bee"] * 9).to_csv(index=False))
    outcome = contnet("fit", path, "-o", "m", *flags.split())
    assert (outcome.status, message in outcome.err) == (2, True)


def test_the_new_parameters_are_checked_and_default_in_an_older_pickle():
    for name in ("scale", "allow_negative", "keep_outliers"):
        with pytest.raises(InputError, match=f"{name} must be"):
            LearnedPriorRegressor(**{name: "ln"}).fit(X[:, None], Y)
    old = LearnedPriorRegressor.__new__(LearnedPriorRegressor)
    old.__setstate__({"memory": None, "random_state": 3})
    assert clone(old).get_params() == LearnedPriorRegressor(random_state=3).get_params()
