"""Caching cells, and running them in several processes."""

import os
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from contnet import InputError
from contnet.data.files import cache_folder
from contnet.models.computer import cpu_count
from contnet.reproducers import cells as _cache
from contnet.reproducers import workers as _backends
from contnet.reproducers.cells import Context
from contnet.reproducers.tables import LETTERS, fitting
from contnet.reproducers.workers import RunOptions

SMALL = {"train_size": 100, "validation_size": 50, "test_size": 50, "runs": 2, "sigmas": [2]}


def square(cell, data, resources):
    if cell == 3 and Path("stop").exists():
        raise KeyboardInterrupt
    return [{"square": np.int64(cell) ** 2, "trusted": cell >= 0}]


def run(cells, data=None, **options):
    context = Context(RunOptions(**options))
    rows = context.run_cells("", square, cells, data)
    assert [row["square"] for row in rows] == [cell**2 for cell in cells]
    return context.cells_computed


def entries():
    return sorted((cache_folder() / "cells").glob("*.json"))


def test_a_repeat_computes_nothing_and_a_new_lambda_only_its_column():
    computed = []
    for lambdas in ([0.1], [0.1], [1, 0.1]):
        context = Context()
        frames = LETTERS.compute(LETTERS.config(flags=SMALL | {"lambdas": lambdas}), context)
        computed.append(context.cells_computed)
    assert computed == [4, 0, 4]
    config = LETTERS.config(flags=SMALL | {"lambdas": [1, 0.1]})
    assert LETTERS.compute(config, Context(RunOptions(cache=False)))["table"].equals(
        frames["table"]
    )


def test_an_interrupted_run_goes_on_where_it_stopped():
    Path("stop").touch()
    with pytest.raises(KeyboardInterrupt):
        run([1, 2, 3, 4])
    Path("stop").unlink()
    assert run([1, 2, 3, 4]) == 2


def test_other_data_or_code_is_another_cell(monkeypatch):
    assert [run([1], {"x": np.array([value])}) for value in (1, 1, 2)] == [1, 0, 1]
    monkeypatch.setattr(_cache, "code_checksum", lambda: "edited")
    assert run([1], {"x": np.array([1])}) == 1


def test_a_failed_solve_is_not_cached():
    assert [run([-1, 1]), run([-1, 1])] == [2, 1]


@pytest.mark.parametrize(
    "damage", [lambda text: text[:30], lambda text: text.replace("49", "48"), lambda _: "[]"]
)
def test_a_damaged_entry_is_recomputed(damage):
    run([7])
    (entry,) = entries()
    entry.write_text(damage(entry.read_text()))
    assert [run([7]), run([7])] == [1, 0]


def test_no_cache_neither_reads_nor_writes():
    run([1])
    assert run([1, 2], cache=False) == 2
    assert len(entries()) == 1


def test_a_cache_that_cannot_be_written_costs_one_warning():
    (cache_folder() / "cells").touch()
    warnings = []
    assert run([1, 2], warn=warnings.append) == 2
    assert len(warnings) == 1


def test_jobs_are_limited_by_cpus_and_memory(monkeypatch):
    monkeypatch.setattr(_backends, "cpu_count", lambda: 8)
    monkeypatch.setattr(_backends, "available_memory", lambda: 7e9)
    assert [_backends.affordable_jobs(99, size) for size in (0, 2e9, 9e9)] == [8, 3, 1]
    assert [_backends._automatic_jobs(tasks, 0) for tasks in (8, 120)] == [1, 8]
    assert _backends._automatic_jobs(8, 0, slow=True) == 8


def test_a_cell_larger_than_memory_is_refused_before_it_starts():
    with pytest.raises(InputError, match=r"needs 1000000\.0 GB .* is available"):
        Context().run_cells("", square, [1], memory=1e15)


@pytest.mark.slow
@pytest.mark.skipif(cpu_count() < 2, reason="needs two CPUs")
def test_jobs_share_the_cpus_and_give_the_same_numbers():
    def threads(cell, data, resources):
        return [{"threads": resources.threads, "process": os.getpid()}]

    one, two = (Context(RunOptions(cache=False, jobs=jobs)) for jobs in (1, 2))
    for row in two.run_cells("", threads, [1, 2, 3]):
        assert 2 * row["threads"] <= cpu_count()
        assert row["process"] != os.getpid()
    config = LETTERS.config(flags=SMALL)
    assert LETTERS.compute(config, one)["table"].equals(LETTERS.compute(config, two)["table"])


@pytest.mark.slow
@pytest.mark.skipif(cpu_count() < 2, reason="needs two CPUs")
def test_a_spare_cpu_is_offered_once_and_only_by_workers():
    offers = []
    for jobs in (1, 2):
        run([1, 2, 4], cache=False, jobs=jobs, on_spare_cpu=partial(offers.append, jobs))
    assert offers == [2]


def test_batches_that_hand_on_their_memory_give_the_same_table_and_keep_none(monkeypatch):
    config, options = LETTERS.config(flags=SMALL), RunOptions(cache=False, jobs=1)
    plain = LETTERS.compute(config, Context(options))["table"]
    monkeypatch.setattr(fitting, "_SLOW_FROM_ROWS", 0)
    assert LETTERS.compute(config, Context(options))["table"].equals(plain)
    assert not fitting._spare
