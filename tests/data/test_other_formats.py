import datetime
import gzip
import io
import zipfile

import numpy as np
import openpyxl
import pytest
from sklearn.datasets import dump_svmlight_file

from contnet import InputError
from contnet.data import files

from support.user_files import (
    HEADER,
    as_idx,
    as_npz,
    as_workbook,
    cells_of,
    load,
    said,
    sample_rows,
)

ROWS = sample_rows()
IMAGES = np.random.default_rng(0).integers(0, 256, (12, 2, 3), dtype=np.uint8)
PIXELS = IMAGES.reshape(12, 6)
DIGITS = np.arange(12, dtype=np.uint8) % 3


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(files, "CELLS_PER_BLOCK", 50)


@pytest.mark.parametrize(
    "sheets",
    [
        {"data": [HEADER, *ROWS]},
        {"notes": [["Collected in spring"]], "data": [HEADER, *ROWS]},
        {"data": [[None, "Insects"], [], *([None, *row] for row in (HEADER, *ROWS))]},
        {"data": [HEADER, *([a, str(b).replace(".", ","), c, d] for a, b, c, d in ROWS)]},
    ],
)
def test_workbook(sheets):
    assert cells_of(load(as_workbook(**sheets))) == ROWS


def test_two_sheets_with_tables_need_a_choice():
    book = as_workbook(train=[HEADER, *ROWS], test=[HEADER, *ROWS[:8]])
    with pytest.raises(InputError, match="--sheet"):
        load(book)
    assert cells_of(load(book, sheet="Test")) == ROWS[:8]
    with pytest.raises(InputError, match="Did you mean 'train'"):
        load(book, sheet="trian")


def test_dates_errors_and_short_rows_in_a_workbook():
    day = datetime.date(1970, 1, 3)
    rows = [["y", "day", "x"], [0.5, day, 1], [1.5, day, "#DIV/0!"], [2.5, day]]
    assert cells_of(load(as_workbook(data=rows), target="y")) == [
        [2, 1, 0.5],
        [2, None, 1.5],
        [2, None, 2.5],
    ]


def test_a_formula_gives_its_saved_result_and_is_refused_without_one():
    book = as_workbook(data=[["x", "y"], [1, 0.5], ["=A2+1", 1.5], [3, 2.5]])
    with pytest.raises(InputError, match="cell A3 holds a formula"):
        load(book)
    computed = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(book)) as old, zipfile.ZipFile(computed, "w") as new:
        for name in old.namelist():
            content = old.read(name).replace(b"<v />", b"<v></v>").replace(b"<v/>", b"<v></v>")
            new.writestr(name, content.replace(b"<v></v>", b"<v>2</v>"))
    assert cells_of(load(computed.getvalue())) == [[1, 0.5], [2, 1.5], [3, 2.5]]


@pytest.mark.parametrize("zero_based", [False, True])
def test_libsvm_agrees_with_what_scikit_learn_wrote(zero_based):
    features, content = PIXELS * (PIXELS > 100), io.BytesIO()
    dump_svmlight_file(
        1.0 * features, 1.0 * DIGITS, content, zero_based=zero_based, comment="made: today"
    )
    dataset = load(content.getvalue())
    np.testing.assert_array_equal(dataset.values, features)
    np.testing.assert_array_equal(dataset.targets, DIGITS)


def test_libsvm_keeps_labels_as_spelt_and_rows_of_zeros():
    dataset = load("+1\n-1 2:5\n+1 1:3 # note\n-1 qid:4 1:1\n")
    assert cells_of(dataset) == [[0, 0, "+1"], [0, 5, "-1"], [3, 0, "+1"], [1, 0, "-1"]]


@pytest.mark.parametrize(
    ("line", "message"),
    [("1 2:1 1:1", "line 2"), ("1 1:x", "line 2"), ("1 999999999:1", "more columns")],
)
def test_bad_libsvm(line, message):
    with pytest.raises(InputError, match=message):
        load(f"1 1:2\n{line}\n")


@pytest.mark.parametrize(
    "arrays",
    [
        {"X": PIXELS, "y": DIGITS},
        {"y": DIGITS[:, None], "X": IMAGES, "names": np.array(["a"])},
        {"arr_0": DIGITS.astype(float), "arr_1": PIXELS.astype(">f4")},
        {"data": np.asfortranarray(IMAGES), "target": DIGITS.astype(str)},
        {"images": PIXELS.astype(np.float16), "labels": DIGITS.astype(bytes)},
        {"table": np.column_stack([PIXELS, DIGITS])},
    ],
)
def test_npz(arrays):
    dataset = load(as_npz(**arrays))
    np.testing.assert_array_equal(dataset.values, PIXELS)
    np.testing.assert_array_equal(dataset.targets, DIGITS)
    assert dataset.classes == ("0", "1", "2")


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"X": PIXELS, "y": DIGITS.astype(object)}, "pickle.*numpy.savez"),
        ({"X": PIXELS.astype(complex), "y": DIGITS}, "complex"),
        ({"X": PIXELS, "y": DIGITS[1:]}, "12 rows, but .* 11 labels"),
        ({"X": PIXELS[1:], "y": DIGITS}, "11 rows, but .* 12 labels"),
        ({"X": PIXELS, "y": PIXELS}, "6 columns"),
        ({"X": PIXELS}, "--labels"),
        ({"a": DIGITS, "b": DIGITS}, "unclear"),
        ({"x_train": PIXELS, "y_train": DIGITS, "x_test": PIXELS}, "unclear"),
        ({"X": PIXELS[:0], "y": DIGITS[:0]}, "no rows"),
        ({"X": np.full((12, 2), 1e101), "y": DIGITS}, "row 1, column 1.*beyond the limit"),
    ],
)
def test_bad_npz(arrays, message):
    with pytest.raises(InputError, match=message):
        load(as_npz(**arrays))


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32"])
@pytest.mark.parametrize("labels", [as_idx(DIGITS), "0\n1\n2\n" * 4, "digit\n" + "0\n1\n2\n" * 4])
def test_idx_keeps_its_compact_type(dtype, labels):
    dataset = load(gzip.compress(as_idx(IMAGES.astype(dtype))), labels=labels)
    np.testing.assert_array_equal(dataset.values, PIXELS)
    np.testing.assert_array_equal(dataset.targets, DIGITS)
    assert dataset.values.dtype == dtype
    assert "IDX" in said(dataset)


def test_labels_in_a_text_file_may_hold_spaces():
    dataset = load(as_idx(IMAGES), labels="ankle boot\nsun hat\n" * 6)
    assert dataset.classes == ("ankle boot", "sun hat")


@pytest.mark.parametrize(
    ("content", "labels", "message"),
    [
        (as_idx(IMAGES), None, "--labels"),
        (as_idx(IMAGES)[:-1], as_idx(DIGITS), "ends early"),
        (as_idx(IMAGES) + b"\0", as_idx(DIGITS), "longer than its header"),
        (as_idx(DIGITS), as_idx(IMAGES), "6 columns"),
        (b"\0\0\x08\x02\xff\xff\xff\xff\0\0\1\0", as_idx(DIGITS), "damaged"),
    ],
    ids=range(5),
)
def test_bad_idx(content, labels, message):
    with pytest.raises(InputError, match=message):
        load(content, labels=labels)


def test_times_and_durations_in_a_workbook_are_days():
    rows = [
        ["start", "length", "y"],
        [datetime.time(6), datetime.timedelta(hours=36), 0.5],
        [datetime.time(18), datetime.timedelta(hours=3), 1.5],
    ]
    assert cells_of(load(as_workbook(data=rows))) == [[0.25, 1.5, 0.5], [0.75, 0.125, 1.5]]


def test_a_cell_merged_down_gives_its_value_to_each_row():
    rows = sorted(ROWS)
    book = openpyxl.load_workbook(io.BytesIO(as_workbook(data=[HEADER, [], *rows])))
    for cells in ("A1:A2", "B1:B2", "A3:A12", "A13:A22", "A23:A32"):
        book["data"].merge_cells(cells)
    book.save(content := io.BytesIO())
    assert cells_of(load(content.getvalue())) == rows
