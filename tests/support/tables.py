"""Small versions of the paper's tables."""

from pathlib import Path

import pandas as pd

SMALL_LETTERS = "train_size: 150\nvalidation_size: 100\ntest_size: 100\nruns: 2\nsigmas: [2, 4]\n"


def small_letters(extra="", name="small.yaml"):
    """Arguments for a LETTERS table that takes a fraction of a second."""
    Path(name).write_text(SMALL_LETTERS + extra)
    return "letters", "--config", name


def snapshot(folder):
    """Each file's content and time of change."""
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path): (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


def read_table(folder, name="table"):
    return pd.read_csv(Path(folder) / f"{name}.csv")


def use_local_fits(monkeypatch, size):
    """Makes a learned prior treat over 100 rows as a large table, in neighbourhoods of `size`."""
    for name in (
        "parts.ONE_FIT_ROWS",
        "ensemble.ONE_FIT_ROWS",
        "ensemble.MEDIUM_ROWS",
        "ensemble._ALL_FOLDS_ROWS",
    ):
        monkeypatch.setattr(f"contnet.models.fits.{name}", 100)
    monkeypatch.setattr("contnet.learned.local._SIZES", [(10**9, size)])


def use_regions(monkeypatch, sample=400, region=500, cells=10_000):
    """Makes a table of over 1,000 rows too large to hold. Its prior is learnt in a few steps."""
    for name, value in {
        "models.table.large_table.MOST_ROWS_HELD": 1000,
        "models.table.large_table.SAMPLE_ROWS": sample,
        "models.fits.regional_fit._REGION_ROWS": region,
        "models.fits.regional_fit._NEIGHBOURHOOD": 256,
        "models.fits.regional_fit._NEIGHBOURHOOD_OF_CLASSES": 256,
        "models.fits.regional_fit._COARSE_MEMBERS": 64,
        "data.pieces.CELLS_A_PIECE": cells,
        "data.files.CELLS_PER_BLOCK": cells // 2,
        "learned.learn._STEPS": dict.fromkeys(["quick", "small", "dense", "large"], 20),
    }.items():
        monkeypatch.setattr(f"contnet.{name}", value)
