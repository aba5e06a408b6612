import numpy as np
import pandas as pd
import pytest

from contnet import InputError
from contnet.data import files
from contnet.data.cells.values import spelt
from contnet.data.frames import frame_table
from contnet.data.reading import open_table
from contnet.data.table import Expected, ReadOptions

from support.user_files import save

MIXED = pd.DataFrame(
    {
        " body  mass": [0.1 + 0.2, np.nan, 1e-7],
        2024: np.array([0.1, 0.2, 0.3], np.float32),
        "count": pd.array([1, None, 3], "Int64"),
        "site": ["NA", None, 'a "b", c'],
        "kind": pd.Categorical(["ant", "bee", None]),
        "grade": pd.Categorical([1, 2, None]),
        "ok": [True, False, True],
        "day": pd.to_datetime(["2024-01-31", None, "2024-02-02"]),
        "moment": pd.to_datetime(["2024-01-31 10:00+01:00"] * 3),
        "anything": [1, "two", 3.5],
    },
    index=[7, 7, 2],
)


def test_a_frame_has_the_cells_of_its_csv_file():
    table = frame_table(MIXED)
    with open_table(save(MIXED.to_csv(index=False)), ReadOptions(header=True)) as saved:
        assert table.names == saved.names
        cells = [spelt(column).tolist() for _, column in table.read_whole().items()]
        assert cells == saved.read_whole().values.T.tolist()


def test_a_frame_keeps_every_row(monkeypatch):
    monkeypatch.setattr(files, "CELLS_PER_BLOCK", 20)
    frame = pd.DataFrame({"site": ["a", "b", None, "Total", None]})
    cells = frame_table(frame).read_whole()[0]
    assert cells.to_dict() == {1: "a", 2: "b", 3: "", 4: "Total", 5: ""}


def test_default_column_names_are_a_header_only_if_training_had_them():
    frame = pd.DataFrame(np.eye(2))
    assert not frame_table(frame).has_header
    assert not frame_table(frame, Expected(("a", "b", "y"))).has_header
    assert frame_table(frame, Expected(("y", "0", "1"))).names == ("0", "1")


def test_columns_keep_their_types():
    kinds = [dtype.kind for dtype in frame_table(MIXED).read_whole().dtypes]
    assert "".join(kinds) == "ffiOOOOMMO"


@pytest.mark.parametrize(
    ("frame", "message"),
    [(MIXED[:0], "no rows"), (pd.DataFrame([[1, 2]], columns=[5, "5"]), "named '5'")],
)
def test_a_bad_frame(frame, message):
    with pytest.raises(InputError, match=message):
        frame_table(frame)


@pytest.mark.parametrize("name", ["klingon", "hex", ""])
def test_an_unknown_encoding(name):
    with pytest.raises(InputError, match="--encoding"):
        ReadOptions(encoding=name)
