"""A folder of Parquet files is one table, and a table's pieces are its blocks over again."""

import pickle
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from contnet import InputError
from contnet.arrays import no_progress
from contnet.data import read_table
from contnet.data.pieces import with_pieces
from contnet.data.reading import open_table
from contnet.data.table import ReadOptions

FRAME = pd.DataFrame({"n": range(120), "town": ["Å b", "c/d", "e"] * 40, "y": np.arange(120) / 8})


def write_parts(frame=FRAME):
    Path("parts").mkdir()
    for at in range(12):
        frame[10 * at : 10 * at + 10].to_parquet(f"parts/part.{at}.parquet", row_group_size=4)


def test_the_files_come_in_order_and_without_the_litter():
    write_parts()
    for name in ("_SUCCESS", ".part.0.parquet.crc", "._part.1.parquet", "README.txt"):
        Path("parts", name).write_text("no table")
    FRAME[:0].to_parquet("parts/part.12.parquet")
    FRAME.to_parquet("whole.parquet")
    pd.testing.assert_frame_equal(read_table("parts"), read_table("whole.parquet"))


def test_a_column_that_folders_name_comes_first():
    FRAME.assign(year=2000 + FRAME["n"] % 2).to_parquet("parts", partition_cols=["town", "year"])
    found = read_table("parts").sort_values("n", ignore_index=True)
    assert list(found) == ["town", "year", "n", "y"]
    assert found[list(FRAME)].to_dict() == FRAME.to_dict()
    assert found["year"].tolist() == [2000, 2001] * 60


def test_files_may_differ_in_their_order_of_columns_and_kinds_of_numbers():
    Path("parts").mkdir()
    pd.DataFrame({"a": [1, 2], "b": [None, None]}).to_parquet("parts/1.parquet")
    pd.DataFrame({"b": ["x", "z"], "a": [0.5, 4]}).to_parquet("parts/2.parquet")
    found = read_table("parts")
    assert (found["a"].tolist(), found["b"].tolist()[2:]) == ([1, 2, 0.5, 4], ["x", "z"])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda file: file.write_bytes(b""), "part.5.parquet is damaged"),
        (FRAME.drop(columns="n").to_parquet, "part.5.parquet and .* only one has 'n'"),
        (FRAME.assign(n="one").to_parquet, "part.5.parquet has other types"),
    ],
)
def test_the_file_at_fault_is_named(spoil, message):
    write_parts()
    spoil(Path("parts/part.5.parquet"))
    with pytest.raises(InputError, match=message):
        read_table("parts")


@pytest.mark.parametrize("name", ["parts", "whole.parquet", "whole.csv"])
def test_the_pieces_are_the_blocks(name, monkeypatch):
    monkeypatch.setattr("contnet.data.pieces.CELLS_A_PIECE", 250)
    monkeypatch.setattr("contnet.data.files.CELLS_PER_BLOCK", 70)
    write_parts()
    FRAME.to_parquet("whole.parquet", row_group_size=9)
    FRAME.to_csv("whole.csv", index=False)
    options = ReadOptions(missing=("7", "e"))
    with open_table(Path(name), options) as table:
        expected = pd.concat(table.blocks)
    with open_table(Path(name), options) as table, ExitStack() as stack:
        table = with_pieces(table, stack, no_progress)
        pieces = pickle.loads(pickle.dumps(table.pieces)) if table.files else table.pieces
        found = [pd.concat(piece()) for piece in reversed(pieces)]
    assert (len(found) > 3, table.row_count, bool(table.files)) == (True, 120, name != "whole.csv")
    pd.testing.assert_frame_equal(pd.concat(found[::-1]), expected)


def test_linked_folders_and_files_of_any_name_are_parts_too():
    for folder in ("parts", "real"):
        Path(folder).mkdir()
    FRAME[:40].to_parquet("parts/000001_0")
    FRAME[40:80].to_parquet("parts/a.parquet.gzip")
    FRAME[80:].to_parquet("real/b.parquet")
    Path("parts/linked").symlink_to("../real", target_is_directory=True)
    Path("real/loop").symlink_to("../parts", target_is_directory=True)
    assert read_table("parts")["n"].tolist() == list(range(120))
    Path("parts/_delta_log").mkdir()
    with pytest.raises(InputError, match="Delta table"):
        read_table("parts")


def test_dates_may_be_absent_from_a_whole_file():
    days = pd.Series(pd.date_range("2024-01-01", periods=120).date, dtype="date32[pyarrow]")
    write_parts(FRAME.assign(day=days.where((FRAME["n"] >= 10) & (FRAME["n"] < 110))))
    found = read_table("parts")["day"]
    assert (found.isna().sum(), found[10]) == (20, pd.Timestamp("2024-01-11"))


def test_nothing_is_written_into_the_table(contnet):
    write_parts()
    outcome = contnet("fit", "parts", "-o", "m", "--held-out", "parts/part.0.parquet")
    assert (outcome.status, "would become part of the table" in outcome.err) == (2, True)
