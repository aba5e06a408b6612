import gzip
import io
from pathlib import Path
from random import Random

import pytest

from contnet import InputError
from contnet.data import read_table
from contnet.data.files import TextFile
from contnet.data.notes import Notes

from support.user_files import load, save

pytestmark = pytest.mark.filterwarnings("ignore:.*Windows-125")

WESTERN = ["Isère", "Zürich", "São Paulo", "größe", "°C", "µg", "£", "l’eau", "m²", "à", "Ñandú"]
OTHERS = ["город", "北京", "Łódź", "😀", "ελλάς"]
FILLER = "north,1.5\n" * 30_000  # It is longer than what chardet reads unless told otherwise.
SAMPLE_BYTES = 2**24


@pytest.mark.parametrize(
    "encoding", ["cp1252", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
)
def test_words_read_back(encoding):
    random = Random(0)
    for word in WESTERN + OTHERS * (encoding != "cp1252"):
        words = [word, *random.choices([word, "north", "b"], k=random.choice([1, 40]))]
        text = "site,y\n" + "".join(f"{cell},{at}\n" for at, cell in enumerate(words))
        assert list(read_table(save(text.encode(encoding)))["site"]) == words


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("cells", [["+", "-"], ["1\xa0000", "2\xa0000"], ["1.5", "2.5"]])
def test_a_file_without_letters(encoding, cells):
    path = save("\n".join(cells * 9).encode(encoding))
    frame = read_table(path, header=False, categorical="column 1")
    assert list(frame["column 1"]) == [cell.replace("\xa0", " ") for cell in cells * 9]


@pytest.mark.parametrize("text", ["-3\n−2\n", "°C\n1.5\n", "?\n5 €\n?\n?\n", "NA,1.5\n×,1.5\n"])
def test_valid_utf_8_is_never_taken_for_windows_1252(text):
    lines = TextFile(io.BytesIO(text.encode()), Path("file"), Notes(), None).lines()
    assert "".join(lines) == text


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16-le"])
def test_one_accent_far_down(encoding):
    frame = read_table(save(f"site,y\n{FILLER}Isère,2\n".encode(encoding)))
    assert frame["site"].iloc[-1] == "Isère"


def last_line(content):
    *_, last = TextFile(io.BytesIO(content), Path("file"), Notes(), None).lines()
    return last


@pytest.mark.parametrize("shift", range(3))
def test_a_character_at_the_end_of_the_sample_is_not_cut(shift):
    line = "北" * 9999 + "\n"
    assert last_line(("s" * shift + line * (SAMPLE_BYTES // 29_000)).encode()) == line


def test_an_accent_beyond_the_sample_is_utf_8_or_is_refused():
    text = ("n" * 1023 + "\n") * (SAMPLE_BYTES // 1024) + "Isère"
    assert last_line(text.encode()) == "Isère"
    with pytest.raises(InputError, match=r"not valid UTF-8.*--encoding"):
        last_line(text.encode("cp1252"))


def test_text_that_is_not_unicode_gets_a_warning_that_names_the_option():
    with pytest.warns(UserWarning, match=r"read as Windows-1252.*encoding"):
        read_table(save("größe,y\n".encode() + "Isère,2\n".encode("cp1252")))


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1251", ["Москва", "Казань"]),
        ("cp1253", ["Αθήνα", "Πάτρα"]),
        ("gbk", ["北京", "上海"]),
        ("shift_jis", ["東京", "大阪"]),
        ("euc_kr", ["서울", "부산"]),
    ],
)
def test_another_alphabet_is_refused_and_never_garbled(encoding, words):
    path = save("".join(f"{word},1.5\n" for word in ["town", *words * 9]).encode(encoding))
    with pytest.raises(InputError, match=r"does not look like Windows-1252.*encoding"):
        read_table(path, header=True)
    assert list(read_table(path, header=True, encoding=encoding)["town"]) == words * 9


def test_another_alphabet_needs_its_encoding_named():
    content, labels = "город,x\na,1\nb,2\n".encode("cp1251"), "вид\nда\nнет\n".encode("cp1251")
    with pytest.raises(InputError, match=r"not valid UTF-8.*--encoding"):
        load(content, encoding="utf-8")
    assert load(content, labels=labels, encoding="cp1251").schema.names == ("город", "x", "вид")


def test_padding_with_nul_bytes_is_dropped():
    top, padding = "x,y\n12\0\0,3\n", "\0" * 9
    assert list(read_table(save(top + "4,5\n" * 60 + padding))["x"]) == [12] + [4] * 60
    mostly_padding = save(top + "4,5\n" + padding)
    with pytest.raises(InputError, match="Pass `encoding`"):
        read_table(mostly_padding)
    assert list(read_table(mostly_padding, encoding="utf-8")["x"]) == [12, 4]


def test_the_name_does_not_decide_on_compression():
    assert list(read_table(save("x\n1\n2\n", "a.csv.gz"))["x"]) == [1, 2]
    assert list(read_table(save(gzip.compress(b"x\n1\n2\n"), "a.xz"))["x"]) == [1, 2]
