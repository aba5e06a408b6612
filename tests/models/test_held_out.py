"""Each training row's held-out prediction, and the rows whose targets look wrong."""

from contnet.models.table.roles import DataOptions
from contnet.models.table.training_table import read_training_tables


def test_each_targets_rows_keep_their_lines(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("x,a,b\n1,1.5,\n\n2,,2.5\n3,3.5,3.5\n4,4.5,4.5\n")
    first, second = read_training_tables(path, DataOptions(targets=["a", "b"]))
    assert (first.row_word, first.lines.tolist()) == ("line", [2, 5, 6])
    assert second.lines.tolist() == [4, 5, 6]
