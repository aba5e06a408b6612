"""Parquet, ARFF, the kinds of workbook, archives, and files of labels with several columns."""

import datetime
import gc
import gzip
import io
import json
import sys
import tarfile
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xlsxwriter
import xlwt

from contnet import InputError
from contnet.data import files, read_table
from contnet.data.reading import open_table
from contnet.data.table import ReadOptions

from support.user_files import (
    HEADER,
    as_text,
    as_workbook,
    cells_of,
    load,
    said,
    sample_rows,
    save,
)

ROWS = sample_rows()
CSV = as_text([HEADER, *ROWS])
ARFF = (
    "% Insects\n\n@RELATION 'two kinds'\n@attribute site string\n@ATTRIBUTE\t'body mass'\tREAL\n"
    "@attribute depth numeric % in m\n@attribute kind{ant, 'bee'}\n@data\n% first\n" + as_text(ROWS)
)


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(files, "CELLS_PER_BLOCK", 50)


def as_zip(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


def as_xls(rows, formats=(), merge=None):
    book, content = xlwt.Workbook(), io.BytesIO()
    sheet = book.add_sheet("data")
    styles = {at: xlwt.easyxf(num_format_str=text) for at, text in enumerate(formats)}
    for number, row in enumerate(rows):
        for at, value in enumerate(row):
            sheet.write(number, at, value, styles.get(at, xlwt.Style.default_style))
    if merge:
        sheet.merged_ranges.append(merge)
    book.save(content)
    return content.getvalue()


def as_strict(book):
    with zipfile.ZipFile(io.BytesIO(book)) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    for kind in (b"spreadsheetml", b"officeDocument", b"drawingml"):
        old, new = b"schemas.openxmlformats.org/%s/2006/" % kind, b"purl.oclc.org/ooxml/%s/" % kind
        parts = {name: part.replace(old, new) for name, part in parts.items()}
    return as_zip(parts)


def as_feather(frame):
    frame.to_feather(content := io.BytesIO())
    return content.getvalue()


FORMS = {
    "csv": CSV.encode,
    "parquet": lambda: pd.DataFrame(ROWS, columns=HEADER, index=[7] * 30).to_parquet(),
    "feather": lambda: as_feather(pd.DataFrame(ROWS, columns=HEADER)),
    "arff": ARFF.encode,
    "xls": lambda: as_xls([["Insects"], HEADER, *ROWS]),
    "strict": lambda: as_strict(as_workbook(data=[HEADER, *ROWS])),
}
PACKINGS = {
    "plain": bytes,
    "gzip": gzip.compress,
    "zip": lambda content: as_zip(
        {"d/": "", "d/t": content, "__MACOSX/d/._t": "x", "d/.DS_Store": "x", "README.txt": "x"}
    ),
}


@pytest.mark.parametrize("packing", PACKINGS)
@pytest.mark.parametrize("form", FORMS)
def test_each_format_gives_the_table(form, packing):
    dataset = load(PACKINGS[packing](FORMS[form]()))
    assert (list(dataset.schema.names), cells_of(dataset)) == (HEADER, ROWS)


@pytest.mark.parametrize("form", ["parquet", "feather", "xls", "strict"])
def test_a_file_that_is_cut_short_is_refused(form):
    content = FORMS[form]()
    with pytest.raises(InputError, match="damaged"):
        load(content[: len(content) // 2])


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"train.csv": CSV, "test.csv": CSV}, "2 files: 'train.csv', 'test.csv'"),
        ({"folder/": ""}, "no file"),
        ({"inner.zip": as_zip({"t": CSV})}, "another archive"),
    ],
)
def test_an_archive_without_one_table(members, message):
    with pytest.raises(InputError, match=message):
        load(as_zip(members))


def test_an_array_zipped_by_macos():
    np.save(content := io.BytesIO(), [[1, 0.5], [2, 1.5]])
    archive = as_zip({"a.npy": content.getvalue(), "__MACOSX/._a.npy": "x"})
    assert cells_of(load(archive)) == [[1, 0.5], [2, 1.5]]


def test_the_types_of_parquet():
    frame = pd.DataFrame(
        {
            "count": pd.array([1, 2, 3, 4, 5, None], "Int64"),
            "shop": pd.Categorical([10, 20] * 3),
            "day": pd.to_datetime(["1970-01-03", None] * 3),
            "y": np.float32([0.1] * 6),
        },
        index=pd.Index([5, 3, 9, 1, 2, 8], name="key"),
    )
    cells, tenth = cells_of(load(frame.to_parquet())), float(np.float32(0.1))
    assert (cells[0], cells[-1]) == ([5, 1, "10", 2, tenth], [8, None, "20", None, tenth])


def test_parquet_names_its_extra(monkeypatch):
    content = FORMS["parquet"]()
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(InputError, match=r"\.\[parquet\]"):
        load(content)
    assert load("PAR1,y\n1,0.5\n2,1.5\n").schema.names == ("PAR1", "y")


def test_the_types_of_arff():
    text = """@relation r
        @attribute "it's" {3, 1, 0}
        @attribute note string
        @attribute day date "dd/MM/yyyy 'at' HH"
        @attribute y real
        @data
        1, 'a, \\'b\\' 5%', "02/01/1970 at 12", 0.5 % a comment
        ?,?,?,1.234
        {1 c, 2 '03/01/1970 at 00'}
        {0 0, 1 c, 2 ?, 3 2}
    """
    assert cells_of(load(text)) == [
        ["1", "a, 'b' 5%", 1.5, 0.5],
        [None, None, None, 1.234],
        ["3", "c", 2, 0],
        ["0", "c", None, 2],
    ]
    assert read_table("table")["it's"][0] == "1"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("north,1,2", "3 values, not 4"),
        ("north,1,2,wasp", "'wasp' is not a declared value"),
        ("{9 1}", "index 9"),
        ("'north,1,2,ant", "quotes"),
    ],
)
def test_bad_arff(line, message):
    with pytest.raises(InputError, match=f"line 40 .*{message}"):
        load(ARFF + line)


def test_dates_and_merges_in_an_xls_file():
    rows = [["day", "y"], [datetime.date(1970, 1, 3), 0.5], ["", 1.5], [25572, 2.5]]
    book = as_xls(rows, ["d-mmm-yy"], merge=(1, 2, 0, 0))
    assert cells_of(load(book)) == [[2, 0.5], [2, 1.5], [3, 2.5]]


@pytest.mark.parametrize(
    "as_book", [lambda rows: as_workbook(a=rows), lambda r: as_xls(r, ["h:mm"])]
)
def test_times_in_a_sheet_are_those_of_a_text_file(as_book, contnet):
    def sheet(*hours):
        return as_book([["at", "y"], *([datetime.time(h, 30), 4 * (h == 10)] for h in hours)])

    def predicted(train, new):
        contnet("fit", save(train), "--task", "regression", "--lambda", 0, "-o", "model")
        return float(contnet("predict", "model", save(new)).out.split()[-1])

    assert read_table(save(sheet(8)), categorical="at")["at"][0] == "08:30"
    assert predicted(sheet(8, 10, 12), "at\n09:30\n") == pytest.approx(2)
    assert predicted("at,y\n08:30,0\n10:30,4\n12:30,0\n", sheet(9)) == pytest.approx(2)
    # A model of the first release knows such a column as plain numbers of days.
    in_days = [["at", "y"], [8.5 / 24, 0], [10.5 / 24, 4], [12.5 / 24, 0]]
    assert predicted(in_days, sheet(9)) == pytest.approx(2)


def as_xlsx(rows, formats):
    book = openpyxl.load_workbook(io.BytesIO(as_workbook(data=rows)))
    for cell in book["data"]["A"]:
        cell.number_format = formats[0]
    book.save(content := io.BytesIO())
    return content.getvalue()


@pytest.mark.parametrize("as_book", [as_xlsx, as_xls])
def test_percentages_in_a_sheet_are_those_of_its_export(as_book):
    rows = [["rate", "y"], [0.07, 0.5], [0.125, 1.5], [1, 2.5]]
    book = as_book(rows, ["0.0%"])
    assert cells_of(load(book)) == cells_of(load("rate,y\n7%,0.5\n12.5%,1.5\n100%,2.5\n"))
    assert cells_of(load(as_book(rows, ['0.0"%"']))) == rows[1:]
    # A model of the first release knows such a column by the stored numbers.
    for older in (load(rows), load(rows, categorical=["rate"])):
        with open_table(save(book), ReadOptions(), older.schema.expected) as table:
            read = older.schema.features[0].read(table, table.read_whole()[0])
        np.testing.assert_array_equal(read, older.values[:, 0])


def test_a_target_keeps_the_numbers_that_the_first_release_read():
    book = as_xlsx([["rate", "x"], [0.07, 1], [0.125, 2], [1, 3]], ["0.0%"])
    dataset = load(book, target="rate")
    assert dataset.targets.tolist() == [0.07, 0.125, 1]
    assert "'7%' as 0.07" in said(dataset)
    assert load("x,y\n1,20240113\n2,20240115\n").targets.tolist() == [20240113, 20240115]


def test_durations_in_a_sheet_keep_their_seconds_and_sign():
    seconds = [90.5, 10, -1800, 129_600, 3600]
    rows = [["span", "y"], *([datetime.timedelta(seconds=s), 0.5] for s in seconds)]
    np.testing.assert_allclose(load(as_workbook(a=rows)).values[:, 0] * 86_400, seconds)


def test_an_escaped_line_end_in_a_cell():
    book = as_workbook(data=[["the_x000D_\nsite", "y"], ["a_x000D_\nb", 0.5], ["c_x000D_", 1.5]])
    dataset = load(book)
    assert dataset.schema.names == ("the site", "y")
    assert cells_of(dataset) == [["a\nb", 0.5], ["c", 1.5]]


FEATURES, PRICES = "id,x\n101,0\n102,1\n103,2\n", [[101, 858], [102, 412], [103, 500]]


@pytest.mark.parametrize("separator", ",;\t| ")
@pytest.mark.parametrize(("header", "target"), [([["id", "price"]], "price"), ([], "2")])
def test_target_picks_a_column_of_the_labels(separator, header, target):
    labels = as_text(header + PRICES, separator)
    assert list(load(FEATURES, labels=labels, target=target).targets) == [858, 412, 500]
    with pytest.raises(InputError, match=r"2 columns: '(id|column 1)', '.*--target"):
        load(FEATURES, labels=labels)


def test_several_targets_from_the_labels(contnet):
    data, labels = save(FEATURES), save("b,id,a\n1.5,101,7.5\n2.5,102,9.5\n0.5,103,8.5\n", "labels")
    flags = ["--labels", labels, "--target", "a", "--target", "b", "--lambda", 0]
    assert contnet("fit", data, *flags, "-o", "model").status == 0
    predicted = pd.read_csv(io.StringIO(contnet("predict", "model", data).out))
    np.testing.assert_allclose(predicted, [[7.5, 1.5], [9.5, 2.5], [8.5, 0.5]])
    scores = json.loads(contnet("evaluate", "model", data, "--labels", labels, "--json").out)
    assert [each["rmse"] for each in scores["targets"]] == pytest.approx([0, 0], abs=1e-6)
    assert (
        "a column for each"
        in contnet("evaluate", "model", data, "--labels", save("a\n1\n2\n3\n", "one")).err
    )
    whole = pd.read_csv(io.StringIO(contnet("predict", "model", data, "--keep", "all").out))
    pd.testing.assert_frame_equal(whole, pd.read_csv(data).join(predicted))


def test_one_column_of_labels_may_hold_commas():
    assert list(load("x;z\n0,5;1\n1,5;2\n", labels="1,5\n2,25\n").targets) == [1.5, 2.25]
    assert load(FEATURES, labels='kind\n"a, b"\nc\n"a, b"\n').classes == ("a, b", "c")
    priced = "id price\n101 $1,000\n102 $2,000\n103 $3,000\n"
    assert list(load(FEATURES, labels=priced, target="price").targets) == [1000, 2000, 3000]


def test_labels_below_one_name():
    dataset = load(FEATURES, labels=as_text([["price"], *PRICES]))
    assert dataset.targets[0] == 101_858
    assert "'101,858' in labels as one number" in said(dataset)
    assert load(FEATURES, labels=pd.Series([8, 4, 5], name="price").to_csv()).targets[0] == 8


def test_labels_in_another_order_are_refused():
    with pytest.raises(InputError, match=r"line 2.*'101'.*'103'.*same order"):
        load(FEATURES, labels=as_text([["id", "price"], *PRICES[::-1]]), target="price")


def test_evaluate_picks_the_models_target_from_the_labels(contnet):
    data, labels = save(FEATURES), save([["id", "price"], *PRICES], "labels")
    contnet("fit", data, "--labels", labels, "--target", "price", "--lambda", 0, "-o", "model")
    save([["Price", "id"], *(row[::-1] for row in PRICES)], "labels")
    scores = json.loads(contnet("evaluate", "model", data, "--labels", labels, "--json").out)
    assert scores["rmse"] == pytest.approx(0, abs=1e-6)
    save([["id", "cost"], *PRICES], "labels")
    assert (
        "None is the target, 'price'" in contnet("evaluate", "model", data, "--labels", labels).err
    )


def test_the_index_of_a_parquet_file():
    frame = pd.DataFrame({"x": np.arange(12) / 2}, pd.RangeIndex(101, 113, name="id"))
    assert read_table(save(frame.to_parquet())).equals(frame.reset_index())
    dask = frame.set_axis(pd.Index([3, 1, 2] * 4, name="__null_dask_index__"))
    assert list(read_table(save(dask.to_parquet()))) == ["x"]


def test_a_tar_archive_is_named():
    with tarfile.open("t.tar.gz", "w:gz") as archive:
        archive.add(save(CSV))
    with pytest.raises(InputError, match="is a tar archive"):
        read_table("t.tar.gz")


def test_tabs_short_years_and_omitted_dates_in_arff():
    top = "@relation r\n@attribute day date yy-MM-dd\n@attribute y real\n@data\n"
    days = read_table(save(f"{top}55-01-02\t1\n49-01-02 ,\t2\n{{1 3}}\n"))["day"]
    assert list(days.dt.year) == [1955, 2049, 1970]
    with pytest.raises(InputError, match=r"line 5 .* over 131,072 characters"):
        load(f"{top}?,{'1' * 200_000}\n")


def test_formulas_that_were_never_computed():
    def written(*results):
        with xlsxwriter.Workbook("book") as book:
            sheet = book.add_worksheet()
            sheet.write_column("A1", ["x", 1, 2])
            sheet.write("B1", "y")
            for row, result in enumerate(results, 2):
                sheet.write_formula(f"B{row}", f"=A{row}-1", value=result)
        return "book"

    assert list(read_table(written(0, 1))["y"]) == [0, 1]
    old = as_xls([["x", "y"], [1, xlwt.Formula("A2-1")], [2, ""]])
    for path in (written(0, 0), save(old)):
        with pytest.raises(InputError, match="cell B2 holds a formula that was never computed"):
            read_table(path)


@pytest.mark.parametrize("as_book", [as_xlsx, as_xls])
def test_a_date_out_of_range_is_missing(as_book):
    book = as_book([["day", "y"], [25571, 0.5], [1e10, 1.5], [25572, 2.5]], ["d-mmm-yy"])
    assert cells_of(load(book)) == [[2, 0.5], [None, 1.5], [3, 2.5]]


def test_a_row_far_below_a_sheet_is_refused_without_walking_to_it(monkeypatch):
    with zipfile.ZipFile(io.BytesIO(as_workbook(data=[["x", "y"], [1, 2]]))) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    far = {name: part.replace(b'row r="2"', b'row r="2000000000"') for name, part in parts.items()}
    monkeypatch.setattr("contnet.data.formats.workbook.lay_out", None)
    with pytest.raises(InputError, match="more rows in a sheet"):
        load(as_zip(far))


@pytest.mark.filterwarnings("error")
def test_a_text_file_is_closed():
    read_table(save(CSV))
    gc.collect()
