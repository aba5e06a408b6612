import numpy as np
import pandas as pd
import pytest
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from contnet import InputError

from support.user_files import HEADER, as_npz, cells_of, load, said, sample_rows

ROWS = sample_rows()


def with_targets(targets, **options):
    return load([["x", "y"], *([index / 7, y] for index, y in enumerate(targets))], **options)


def with_feature(cells, name="x", **options):
    return load([[name, "y"], *([x, index / 7] for index, x in enumerate(cells))], **options)


def matrix_of(dataset):
    return dataset.preprocessing()(dataset.values)


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["NA", "EU", "None", "null"], ("EU", "NA", "None", "null")),
        ([10, 2, 1], ("1", "2", "10")),
        (["+1", "-1"], ("-1", "+1")),
        (["1", "1", "1.0", "2"], ("1", "2")),
        (["a", "A"], ("A", "a")),
        (["+", "-"], ("+", "-")),
        (["<=50K", ">50K"], ("<=50K", ">50K")),
    ],
)
def test_labels_are_kept_as_spelt(labels, classes):
    assert with_targets(labels * 3).classes == classes


@pytest.mark.parametrize(
    ("targets", "task"),
    [
        (list(range(20)) * 2, "classification"),
        (list(range(21)) * 2, "regression"),
        (list(range(10)), "regression"),
        ([0.5, 1.5] * 9, "regression"),
        ([3] * 9, "regression"),
        (["yes", "no"], "classification"),
    ],
)
def test_the_task_is_inferred_and_said(targets, task):
    dataset = with_targets(targets)
    assert dataset.task == task
    assert f"Target: y ({task}" in said(dataset)


def test_a_stray_word_does_not_turn_a_numeric_target_into_classes():
    with pytest.raises(InputError, match=r"'other' is not a number.*--task classification"):
        with_targets([1, 2, 3, "other"])
    assert len(with_targets([1, 2, 3, "other"], task="classification").classes) == 4


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_rows_with_no_target_are_left_out(task):
    dataset = with_targets([1, "", 2, "NA"], task=task)
    assert dataset.values[:, 0].tolist() == [0, 2 / 7]
    assert "Left out 2 rows with no target, the first at line 3" in said(dataset)
    with pytest.raises(InputError, match="has no values"):
        with_targets(["", ""], task=task)


@pytest.mark.parametrize("target", ["body mass", " Body_Mass", "2"])
def test_a_column_is_found_by_name_or_position(target):
    dataset = load([HEADER, *ROWS], target=target, drop=["1"])
    assert cells_of(dataset) == [[depth, kind, mass] for _, mass, depth, kind in ROWS]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "dept"}, "Did you mean 'depth'"),
        ({"target": "0"}, "from 1 to 4"),
        ({"drop": ["kind"]}, "Cannot drop the target"),
        ({"drop": ["1", "2", "3"]}, "no column to learn from"),
        ({"task": "regression"}, "'ant' is not a number"),
    ],
)
def test_bad_choices_of_column(options, message):
    with pytest.raises(InputError, match=message):
        load([HEADER, *ROWS], **options)


def test_missing_numbers_are_imputed_and_counted():
    dataset = with_feature([1, "NA", "", 5, "?"], standardize=False)
    assert matrix_of(dataset)[:, 0].tolist() == [1, 3, 3, 5, 3]
    assert "Imputed: 3 missing cells in 'x'" in said(dataset)


def test_categorical_keeps_every_spelling():
    dataset = with_feature(["2", "3", "5more", "02"], categorical=["x"])
    assert dataset.schema.features[0].categories == ("02", "2", "3", "5more")


def test_a_constant_column_is_ignored_beside_a_tiny_one():
    dataset = load("a,b,y\n0.1,1e-12,1\n,2e-12,2\n0.1,3e-12,3\n")
    np.testing.assert_allclose(matrix_of(dataset), [[-(1.5**0.5)], [0], [1.5**0.5]], atol=1e-12)
    assert "ignored: 'a'" in said(dataset)


def test_compact_types_give_the_float64_matrix():
    pixels = np.random.default_rng(0).integers(0, 256, (20, 3), dtype=np.uint8)
    narrow, wide = (load(as_npz(X=x, y=np.arange(20))) for x in (pixels, pixels.astype(float)))
    np.testing.assert_array_equal(matrix_of(narrow), matrix_of(wide))


def test_preprocessing_learnt_on_some_rows_agrees_with_scikit_learn():
    frame = pd.DataFrame(ROWS, columns=HEADER)
    frame.loc[[2, 25], "depth"] = np.nan
    frame.loc[27, "site"] = "only held out"
    dataset, train = load(frame.to_csv(index=False)), np.arange(20)
    text, numbers = frame[["site"]], frame[["body mass", "depth"]]
    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False).fit(text[:20])
    scaler = make_pipeline(SimpleImputer(), StandardScaler()).fit(numbers[:20])
    expected = np.hstack([one_hot.transform(text), scaler.transform(numbers)])
    np.testing.assert_allclose(dataset.preprocessing(train)(dataset.values), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("name", "cells", "warned"),
    [
        ("x", range(30), True),
        ("x", [f"P-{index}" for index in range(30)], True),
        ("patient_id", range(0, 3000, 100), True),
        ("price", range(0, 3000, 100), False),
        ("id", [1, 2, 3] * 10, False),
        ("x", ["a", "b"] * 15, False),
    ],
)
def test_identifiers_are_warned_about(name, cells, warned):
    assert (f"--drop '{name}'" in said(with_feature(cells, name))) == warned


def test_totals_with_no_word_are_left_out():
    rows = [[index, index**2 / 2] for index in range(1, 9)]
    assert "totals" not in said(load(rows))
    with_totals = load([*rows, np.sum(rows, axis=0).tolist()])
    assert "totals" in said(with_totals)
    assert with_totals.targets.tolist() == [row[1] for row in rows]


@pytest.mark.parametrize("grand_total", [[], [["All", 27, 270.5]]])
def test_subtotals_with_no_word_are_left_out(grand_total):
    north = [["N", 2, 20.5], ["N", 4, 40], ["N", 5, 50], ["", 11, 110.5]]
    south = [["S", 7, 70], ["S", 9, 90], ["", 16, 160]]
    dataset = load([["region", "units", "sales"], *north, *south, *grand_total])
    assert dataset.targets.tolist() == [20.5, 40, 50, 70, 90]
    assert len(load([[visit, 10.5 * visit] for visit in [1, 2, 3] * 5]).targets) == 15


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["no", "yes", "NA"], ("no", "yes")),
        (["cat", "dog", "?"], ("cat", "dog")),
        (["AS", "EU", "NA"], ("AS", "EU", "NA")),
        (["High", "Low", "None"], ("High", "Low", "None")),
        (["+", "-", "0"], ("0", "+", "-")),
        (["alternative", "null"], ("alternative", "null")),
    ],
)
def test_a_label_that_stands_for_none_is_no_class(labels, classes):
    dataset = load([["x", "y"], *([at / 7, label] for at, label in enumerate(labels * 4))])
    assert (dataset.classes, len(dataset.targets)) == (classes, 4 * len(classes))


def test_a_regression_on_words_is_refused_as_such():
    with pytest.raises(InputError, match="holds only words: 'a' is not a number"):
        load("x,y\n1,a\n2,b\n3,a\n", task="regression")


@pytest.mark.parametrize("top", ["Report\n\n", "# Source: a\n# Exported: b\n", ""])
@pytest.mark.parametrize("labels", [["1.5", "2.5"], ["a", "b"]])
def test_labels_may_have_a_title(top, labels):
    dataset = load("x\n" + "1\n2\n" * 4, labels=top + "\n".join(["y", *labels * 4]))
    assert (dataset.target.name, len(dataset.targets)) == ("y", 8)


def test_too_many_classes():
    words = [f"w{index}" for index in range(2001)]
    with pytest.raises(InputError, match="more classes than the limit of 1,000"):
        with_targets(words)


def test_categorical_keeps_every_spelling_of_a_label():
    labels = ["1.1", "1.10", "1.2"] * 3
    assert "pass --categorical 'y'" in said(with_targets(labels, task="classification"))
    dataset = with_targets(labels, categorical=["y"])
    assert [row[-1] for row in cells_of(dataset)] == labels


@pytest.mark.parametrize("form", ["'{}", "~{}"])
def test_marked_numbers_are_not_taken_for_categories(form):
    dataset = with_feature(map(form.format, range(10, 40)))
    assert dataset.values[:, 0].tolist() == list(range(10, 40))
    assert "line 2, column 'x': among numbers" in said(dataset)


@pytest.mark.parametrize(
    ("form", "warned"), [("{} of them all", True), ("about {}.5", True), ("P-{}", False)]
)
def test_numbers_among_other_words_are_warned_about(form, warned):
    cells = list(map(form.format, range(30))) * 2
    assert ("look like quantities" in said(with_feature(cells))) == warned
    assert "quantities" not in said(with_feature(cells, categorical=["x"]))
    assert "quantities" not in said(with_feature(cells[:3] * 9))
