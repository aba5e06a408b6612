import numpy as np
import pytest

from contnet import InputError

from support.user_files import HEADER, as_text, cells_of, load, said, sample_rows

ROWS = sample_rows()
NUMBERS = np.random.default_rng(0).integers(0, 3000, (60, 4)).tolist()


@pytest.mark.parametrize(
    "rows",
    [
        [["country", 2019, 2020, 2021, 2022], *([f"c{row[0]}", *row] for row in NUMBERS)],
        [["country", 2022, 2021], *([f"c{row[0]}", *row[:2]] for row in NUMBERS[:4])],
        [[1, 2, 3, 4], *NUMBERS],
        [[400, 410, 420, "class"], *([*row[:3], f"c{row[3] % 40}"] for row in NUMBERS)],
    ],
)
def test_years_or_wavelengths_in_the_first_row_are_asked_about(rows):
    with pytest.raises(InputError, match="--header or --no-header"):
        load(rows)
    assert len(load(rows, header=True).values) == len(rows) - 1


@pytest.mark.parametrize(
    "rows",
    [
        [[1, 2, 3], [4, 1, 7], [2, 9, 5]],
        [[10, 20, 30], [15, 12, 70]],
        [[start, start + 1, start + 2] for start in range(500, 530)],
    ],
)
def test_an_even_first_row_like_the_others_is_data(rows):
    assert cells_of(load(rows, task="regression")) == rows


@pytest.mark.parametrize(
    ("data", "summaries"),
    [
        ([], ["Total", "Average"]),
        ([], ["Total (60)"]),
        ([], ["Mean", "SD"]),
        ([], ["Min", "Max", "Std. dev."]),
        (["Max"], ["Grand total:"]),
        (["SD"], []),
        (["Total Recall"], []),
        (["average", "north", "Average"], []),
    ],
)
def test_summaries_at_the_foot_are_skipped_and_named(data, summaries):
    dataset = load([HEADER, *ROWS, *([label, 1, 2, "ant"] for label in data + summaries)])
    assert len(dataset.values) == len(ROWS) + len(data)
    assert ("totals or statistics" in said(dataset)) == bool(summaries)
    assert all(repr(label) in said(dataset) for label in summaries)


@pytest.mark.parametrize("header", ["", "a b c d\n"])
def test_a_row_that_is_commented_out_is_skipped(header):
    dataset = load("# 99 99 99 9999\n" + header + as_text(NUMBERS, " "))
    assert cells_of(dataset) == NUMBERS
    assert "Skipped 1 line above the table" in said(dataset)
