import bz2
import gzip
from random import Random

import numpy as np
import pytest

from contnet import InputError

from support.fuzzing import damaged, damaged_inside
from support.user_files import (
    HEADER,
    as_idx,
    as_npz,
    as_text,
    as_workbook,
    cells_of,
    load,
    sample_rows,
)

pytestmark = pytest.mark.slow

ROWS = sample_rows(12)
TEXT = as_text([HEADER, *ROWS])
PIXELS = np.random.default_rng(0).integers(0, 256, (12, 4), dtype=np.uint8)
NPZ = as_npz(X=PIXELS / 7, y=np.array(["ant", "bee"] * 6))
WORKBOOK = as_workbook(data=[HEADER, *ROWS])


def outcomes(content, damage, cases, **options):
    """The data sets that damaged copies give. Any error but an InputError fails the test."""
    refused = 0
    for seed in range(cases):
        try:
            dataset = load(damage(content, Random(seed)), **options)
            matrix = dataset.preprocessing()(dataset.values)
        except InputError as error:
            assert "\n" not in str(error), seed  # noqa: PT017
            refused += 1
            continue
        assert np.isfinite(matrix).all(), seed
        assert np.isfinite(dataset.targets).all(), seed
        assert len(matrix) == len(dataset.targets) > 0, seed
        yield dataset
    assert refused


CHECKSUMMED = {
    "gzip": gzip.compress(TEXT.encode(), mtime=0),
    "bzip2": bz2.compress(TEXT.encode()),
    "npz": NPZ,
    "xlsx": WORKBOOK,
}


@pytest.mark.parametrize("name", CHECKSUMMED)
def test_a_file_with_checksums_is_read_rightly_or_refused(name):
    right = cells_of(load(CHECKSUMMED[name]))
    for dataset in outcomes(CHECKSUMMED[name], damaged, 400):
        assert cells_of(dataset) == right


UNPROTECTED = {
    "csv": (TEXT.encode(), damaged, 600),
    "semicolons": (TEXT.replace(",", ";").replace(".", ",").encode("cp1252"), damaged, 400),
    "spaces": (as_text(PIXELS / 7, " ").encode(), damaged, 400),
    "utf-16": (TEXT.encode("utf-16"), damaged, 300),
    "dates": (b"day,y\n2024-01-31,1\n2024-02-01 10:00,2\n2024-03-01,3\n", damaged, 300),
    "libsvm": (b"+1 1:0.5 3:2\n-1 2:1e-3\n+1 1:7 2:1 4:1\n-1 4:2\n", damaged, 300),
    "idx": (as_idx(PIXELS.astype("float32")), damaged, 300),
    "inside npz": (NPZ, damaged_inside, 400),
    "inside xlsx": (WORKBOOK, damaged_inside, 200),
}


@pytest.mark.parametrize("name", UNPROTECTED)
def test_any_other_damage_gives_a_usable_table_or_one_error(name):
    labels = as_idx(PIXELS[:, 0] % 2) if name == "idx" else None
    assert list(outcomes(*UNPROTECTED[name], labels=labels))


def test_one_damaged_cell_changes_no_other():
    read = 0
    for seed in range(600):
        random = Random(seed)
        rows = [list(row) for row in ROWS]
        row, column = random.randrange(len(rows)), random.randrange(3)
        rows[row][column] = damaged(str(rows[row][column]).encode(), random).decode("latin-1")
        try:
            cells = cells_of(load(as_text([HEADER, *rows], random.choice(",;\t"))))
        except InputError:
            continue
        cells[row][column] = ROWS[row][column]
        assert cells == ROWS, seed
        read += 1
    assert read > 100
