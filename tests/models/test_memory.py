"""What reading, fitting and predicting hold, and that they refuse before they allocate."""

import re
import tracemalloc
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from contnet import InputError
from contnet.arrays import no_progress
from contnet.data import files
from contnet.data.frames import frame_table
from contnet.data.reading import open_table
from contnet.data.table import ReadOptions
from contnet.learning.features import Basis
from contnet.learning.settings import Settings
from contnet.models import scoring
from contnet.models.fit.costs import reserve_memory
from contnet.models.fit.options import FitOptions
from contnet.models.fit.recipe import fit_targets
from contnet.models.machines.learned import LearnedMachine
from contnet.models.scoring import score_targets
from contnet.models.storage.model_file import load_model
from contnet.models.training.roles import DataOptions
from contnet.models.training.table import read_training_table, read_training_tables
from contnet.resources import Resources

from support.tables import use_settings

PATH = Path("t.csv")


@contextmanager
def peak_below(size):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < size
    finally:
        tracemalloc.stop()


def numbers(rows, columns):
    values = np.random.default_rng(0).normal(size=(rows, columns)).round(5)
    frame = pd.DataFrame(values).add_prefix("x")
    frame.to_csv(PATH, index=False)
    return frame


def categories(rows, columns):
    codes = np.random.default_rng(0).integers(0, rows // 2, (rows, columns))
    frame = pd.DataFrame(codes).add_prefix("c").map(lambda code: f"kind {code}" if code else "")
    frame.assign(y=np.sin(np.arange(rows))).to_csv(PATH, index=False)
    return read_training_table(PATH, DataOptions())


def test_numbers_are_not_held_as_strings_and_reading_stops_at_the_budget(monkeypatch):
    monkeypatch.setattr(files, "CELLS_PER_BLOCK", 2000)
    frame = numbers(5000, 10)
    with open_table(PATH, ReadOptions()) as table, peak_below(35 * frame.size):
        held = table.read_whole(numbers=range(10))
    np.testing.assert_array_equal(held, frame)
    with pytest.raises(InputError, match=r"first [\d,]+ rows of t.csv needs .* 300.0 kB is avail"):
        read_training_tables(PATH, DataOptions(), "300kB")


@pytest.mark.parametrize("last", ["word", "1e200", "1_0"])
def test_a_late_cell_that_is_no_plain_number_brings_the_spellings_back(monkeypatch, last):
    monkeypatch.setattr(files, "CELLS_PER_BLOCK", 30)
    cells = [*["01", "1.50", "NA", "", "+2e0"] * 3, last]
    PATH.write_text("x,y\n" + "".join(f"{cell},1.0\n" for cell in cells))
    with open_table(PATH, ReadOptions()) as table:
        held = table.read_whole(numbers=[0, 1])
    assert held.to_dict("list") == {0: cells, 1: [1] * 16}
    assert list(held.index) == list(range(2, 18))


def test_a_one_hot_matrix_is_refused_before_it_is_made():
    dataset = categories(1000, 5)  # Its matrix takes 17 MB.
    message = r"one-hot encoded, needs .* MB is available to it. Pass --drop 'c\d'"
    with peak_below(2e6), pytest.raises(InputError, match=message):
        fit_targets([dataset], no_progress, FitOptions(memory="20MB"))


def test_a_wide_fit_stays_within_a_budget_that_it_nearly_needs():
    dataset = categories(200, 10)
    with pytest.raises(InputError, match="one-hot"):
        fit_targets([dataset], no_progress, FitOptions(memory="8MB"))
    with peak_below(10e6):
        fit_targets([dataset], no_progress, FitOptions(memory="10MB"))


def test_the_table_and_the_learning_sample_count_against_the_budget():
    numbers(500, 10)
    dataset = read_training_table(PATH, DataOptions())
    assert dataset.size == 44_000  # Ten numbers and a line number for each row.
    with pytest.raises(InputError, match=r"The table needs 44.0 kB"):
        fit_targets([dataset], no_progress, FitOptions(memory="30kB"))
    with pytest.raises(InputError, match=r"Learning a prior .* 56.0 kB is available"):
        fit_targets([dataset], no_progress, FitOptions(memory="100kB", prior="learned"))


@pytest.mark.parametrize(
    ("rows", "columns", "classes"),
    [
        (200, 10, 0),
        *(pytest.param(*c, marks=pytest.mark.slow) for c in [(8000, 3, 0), (400, 3, 30)]),
    ],
)
def test_a_learned_fit_stays_within_the_budget_that_it_asks_for(
    rows, columns, classes, monkeypatch
):
    use_settings(monkeypatch, steps=4, link_steps=4)
    frame = numbers(rows, columns)
    if classes:
        frame.assign(y=pd.qcut(frame["x0"], classes, labels=False).map("c{}".format)).to_csv(
            PATH, index=False
        )
    dataset = read_training_table(PATH, DataOptions())
    with pytest.raises(InputError, match="Learning a prior") as refusal, peak_below(2e6):
        fit_targets([dataset], no_progress, FitOptions(memory=dataset.size + 10, prior="learned"))
    budget = 1e6 * (float(re.search(r"needs ([\d.]+) MB", str(refusal.value))[1]) + 0.1)
    with peak_below(budget):
        fit_targets(
            [dataset], no_progress, FitOptions(memory=dataset.size + budget, prior="learned")
        )


def test_a_tight_budget_gives_up_threads_and_then_rows():
    basis = Basis.of(np.random.default_rng(0).random((500, 10)), ["number"] * 10)

    def plan(memory):
        left, sample = reserve_memory(
            30_000, basis, 0, Settings.for_table(30_000), Resources(threads=2, memory=memory)
        )
        return left.threads, sample

    assert list(map(plan, (1e9, 150e6, 95e6))) == [(2, 100_000), (1, 20_000), (1, 5000)]
    with pytest.raises(InputError, match="Learning a prior on 30,000 rows"):
        plan(40e6)


def test_a_model_file_holds_one_hot_rows_in_few_bytes():
    model = fit_targets([categories(200, 4)], no_progress, FitOptions())
    model.save(Path("m.npz"))
    assert Path("m.npz").stat().st_size < model.per_target[0].machine.rows.size
    np.testing.assert_equal(
        *(asdict(each.per_target[0].machine) for each in (load_model("m.npz"), model))
    )


def test_local_fits_get_batches_as_large_as_their_training_rows(monkeypatch):
    frame = numbers(150, 3)
    model = fit_targets(
        [read_training_table(PATH, DataOptions())], no_progress, FitOptions(prior="learned")
    )
    new, sizes, shares, predict = pd.concat([frame] * 3)[:400], [], [], LearnedMachine.scores
    expected = model.predict(new)

    def counting(fit, queries, resources):
        sizes.append(len(queries))
        resources.progress("Predicting", 1, 2)
        return predict(fit, queries)

    monkeypatch.setattr("contnet.models.columns.new_rows._ROWS_A_BATCH", 50)
    monkeypatch.setattr(scoring, "_ROWS_HANDED_OVER", 70)
    monkeypatch.setattr(LearnedMachine, "scores", counting)
    model.predict(new)
    assert sizes == [50] * 8
    monkeypatch.setattr(LearnedMachine, "neighbourhoods", 2)
    table = frame_table(new, model.schema.expected)
    batches = list(
        score_targets(
            model.new_rows,
            model.per_target,
            table,
            lambda *at: shares.append(at[1]),
            with_targets=True,
        )
    )
    assert sizes[8:] == [150, 150, 100]
    assert len(shares) == 8 + 3
    assert {tuple(batch.cells.arrays) for batch in batches} == {(2,)}
    np.testing.assert_array_equal(pd.concat(batch.targets[0] for batch in batches), new["x2"])
    scores = np.vstack([batch.scores[0] for batch in batches])
    np.testing.assert_allclose(scores[:, 0], expected, atol=1e-9)


def test_text_that_would_pass_the_budget_is_refused_before_the_work(contnet, monkeypatch):
    monkeypatch.delattr("contnet.models.columns.words._counts")
    texts = [f"review {at} " + "of a rather long kind " * 200 for at in range(100)]
    pd.DataFrame({"text": texts, "y": np.arange(100) / 3}).to_parquet("t.parquet")
    outcome = contnet("fit", "t.parquet", "-o", "m", "--memory", "20MB")
    assert (outcome.status, "Learning from 100 texts needs" in outcome.err) == (2, True)
