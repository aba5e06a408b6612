"""A few whole numbers are a quantity if their order helps, and otherwise classes."""

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets

from contnet.models.training.roles import DataOptions
from contnet.models.training.table import read_training_table

QUANTITIES = {
    "rare counts": lambda s, random: random.poisson(0.07 * np.exp(0.5 * s)),
    "counts that no feature tells of": lambda s, random: random.poisson(2, len(s)),
    "ratings": lambda s, random: np.clip(np.round(4 + s + random.normal(size=len(s))), 1, 5),
    "equally common grades": lambda s, random: pd.qcut(s + random.normal(size=len(s)), 5, False),
}
CLASSES = {
    "two values": lambda s, random: s > 1.5,
    "random codes": lambda s, random: random.integers(0, 5, len(s)),
    "codes out of order": lambda s, random: np.array([2, 0, 3, 1])[
        np.digitize(s, [-1.5, 0.5, 1.5])
    ],
    "ever rarer codes": lambda s, random: np.select([s > 0.8, s < -1.3], [1, 2], 0),
}


def task_of(x, y, tmp_path, **options):
    pd.DataFrame(x).add_prefix("x").assign(y=np.asarray(y, int)).to_csv(
        tmp_path / "t.csv", index=False
    )
    return read_training_table(tmp_path / "t.csv", DataOptions(**options)).schema.task


@pytest.mark.parametrize("kind", QUANTITIES | CLASSES)
def test_the_data_decides_the_task(kind, tmp_path):
    random = np.random.default_rng(0)
    x = random.normal(size=(1500, 3))
    task = task_of(x, (QUANTITIES | CLASSES)[kind](x[:, 0], random), tmp_path)
    assert task == ("regression" if kind in QUANTITIES else "classification")


@pytest.mark.parametrize("name", ["digits", "iris", "wine"])
def test_the_usual_tables_of_classes_stay_so(name, tmp_path):
    x, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    assert task_of(x[:600], y[:600], tmp_path) == "classification"


@pytest.mark.parametrize(
    ("counts", "task"), [([20, 14, 6], "regression"), ([15, 14, 11], "classification")]
)
def test_three_values_in_a_few_rows_are_counts_if_they_fall_off_so(counts, task, tmp_path):
    assert task_of(np.sin(np.arange(40)), np.repeat([0, 1, 2], counts), tmp_path) == task


def test_weights_of_classes_ask_for_classes(tmp_path):
    counts = np.random.default_rng(0).poisson(1, 200)
    assert (
        task_of(np.sin(np.arange(200)), counts, tmp_path, balance_classes=True) == "classification"
    )
