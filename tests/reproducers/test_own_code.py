"""`run` and `load_results`, and a user's own kernels and experiments."""

import importlib
import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

from contnet import InputError, RunError, load_results, run
from contnet.kernels import KERNELS, GaussianKernel, LaplaceKernel
from contnet.reproducers import Experiment
from contnet.reproducers.workers import fingerprint

from support import ROOT
from support.own_code import EXPERIMENT, write_own_code
from support.tables import read_table, small_letters, snapshot

SMALL = {"train_size": 100, "validation_size": 80, "test_size": 80, "runs": 2, "lambdas": 0.01}


@pytest.fixture(autouse=True)
def own_imports(monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield
    sys.modules.pop("beside", None)


def errors(kernels, **settings):
    return list(run("letters", kernels=kernels, **SMALL | settings)["table"]["val_error"])


def laplace(X, Y, sigma=2.0):
    return np.exp(-cdist(X, Y) / sigma)


@pytest.mark.usefixtures("no_figures")
def test_run_gives_what_the_command_writes_and_leaves_no_trace(contnet, capsys):
    words = small_letters()
    tables = run("letters", config="small.yaml", lambdas=np.array([1, 0.1]), sigmas=range(2, 4))
    assert capsys.readouterr() == ("", "")
    assert [path.name for path in Path().iterdir()] == ["small.yaml"]
    contnet(*words, *["--lambda", 1, "--lambda", 0.1, "--sigma", 2, "--sigma", 3], "--out", "o")
    loaded = load_results("o")
    assert list(loaded) == list(tables) == ["runs", "table"]
    assert all(loaded[name].equals(tables[name]) for name in tables)
    before = snapshot("o")
    run("letters", config="small.yaml", lambdas=[1, 0.1], sigmas=[2, 3], out="o")
    assert snapshot("o") == before


def test_a_released_folder_loads():
    folder = ROOT / "tests/fixtures/6cff80c/results"
    for name in ("table", "runs"):
        pd.testing.assert_frame_equal(load_results(folder)[name], read_table(folder, name))
    with pytest.raises(InputError, match="folder of one experiment"):
        load_results(ROOT / "results")


@pytest.mark.usefixtures("no_figures")
def test_compare_runs_from_python(contnet):
    Path("t.csv").write_text("x,y\n" + "".join(f"{x % 9 / 2},{x * x / 7}\n" for x in range(30)))
    contnet("compare", "t.csv", "--kernel", "relu", "--runs", 3, "--out", "o")
    table = run("compare", data="t.csv", kernels="relu", runs=3)["table"]
    assert table.equals(load_results("o")["table"])


def test_warnings_and_failures_reach_the_caller():
    with pytest.warns(UserWarning, match="Do not trust"):
        errors("gaussian", sigmas=1e4, lambdas=0)
    with pytest.raises(RunError, match="wrong"):
        run(Experiment("x", lambda *_: {}, failures=lambda *_: ["wrong"]))


@pytest.mark.slow
def test_every_named_kernel_is_a_row_and_own_ones_give_the_same_numbers():
    own = [laplace, LaplaceKernel(2), lambda X, Y: laplace(X, Y), lambda X, Y: laplace(X, Y, 9)]
    table = run("letters", kernels=[*KERNELS, *own], sigmas=2, out="o", **SMALL)["table"]
    labels = ["laplace", "own laplace", "LaplaceKernel(sigma=2)", "lambda #1", "lambda #2"]
    assert list(table["kernel"]) == [*KERNELS, *labels[1:]]
    assert list(table.dropna(subset="sigma")["kernel"]) == ["gaussian", "laplace"]
    *same, other = table.set_index("kernel")["val_error"][labels]
    assert len(set(same)) == 1
    assert other not in same


def test_the_cache_never_serves_another_kernels_numbers():
    @dataclass
    class Wide:
        sigma: float

        def __call__(self, X, Y):
            return laplace(X, Y, self.sigma)

    def closure(sigma):
        return lambda X, Y: laplace(X, Y, sigma)

    expected = errors("laplace", sigmas=[0.05, 9])
    assert expected[0] != expected[1]
    for make in (Wide, closure, lambda sigma: partial(laplace, sigma=sigma)):
        assert [errors(make(sigma))[0] for sigma in (0.05, 9)] == expected
    assert fingerprint(GaussianKernel(2)) != fingerprint(LaplaceKernel(2))


@pytest.mark.parametrize("name", ["function", "instance", "late", "cached"])
@pytest.mark.usefixtures("no_figures")
@pytest.mark.slow
def test_an_edit_to_a_kernels_file_or_to_one_that_it_imports_is_seen(contnet, name):
    def computed(**edit):
        write_own_code(**edit)
        sys.modules.pop("beside", None)
        outcome = contnet(*small_letters(), "--kernel", f"mine/kernel.py:{name}", "--out", "o")
        assert f"kernel.py:{name}" in outcome.out, outcome.err
        return "came from the cache" not in outcome.out

    edits = [{}, {}, {"width": 3}, {"power": 2}, {}]
    assert [computed(**edit) for edit in edits] == [True, False, True, True, False]
    assert "mine" not in Path("o/run.json").read_text()


@pytest.mark.parametrize("line", ["from pack import part", "from . import part"])
def test_a_submodule_that_is_imported_late_counts(line, monkeypatch):
    Path("pack").mkdir()
    Path("pack/__init__.py").write_text(f"def value():\n    {line}\n    return part.VALUE\n")
    monkeypatch.syspath_prepend(Path.cwd())
    keys = set()
    for value in (1, 222):
        Path("pack/part.py").write_text(f"VALUE = {value}\n")
        importlib.invalidate_caches()
        keys.add(fingerprint(importlib.import_module("pack").value))
        del sys.modules["pack"], sys.modules["pack.part"]
    assert len(keys) == 2


def test_a_config_file_never_runs_code(contnet):
    Path("k.py").write_text("open('ran', 'w')")
    outcome = contnet(*small_letters("kernels: [sign, k.py:k]"))
    assert outcome.status == 2
    assert "never runs code" in outcome.err
    with pytest.raises(InputError, match="never runs code"):
        run("letters", config="small.yaml")
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (None, "no file k.py"),
        ("def cubik(X, Y): pass", "Did you mean 'cubik'"),
        ("x = 1\ny = z", "k.py, line 2: NameError"),
        ("def cubic(:", "SyntaxError"),
        ("class cubic: pass", "not its class"),
        ("def cubic(X): pass", "fails as k(X, Y). TypeError"),
        ("def cubic(X, Y): return X", "must give the shape"),
    ],
)
def test_a_faulty_kernel_gets_one_line_before_any_work(contnet, source, cause):
    if source:
        Path("k.py").write_text(source)
    outcome = contnet("letters", "--kernel", "sign", "--kernel", "k.py:cubic")
    assert (outcome.status, outcome.err.count("\n")) == (2, 1)
    assert cause in outcome.err


def test_a_kernel_that_cannot_be_pickled_runs_as_the_message_says():
    lock = threading.Lock()

    def locked(X, Y):
        with lock:
            return laplace(X, Y)

    with pytest.raises(InputError, match="--no-cache"):
        errors(locked)
    assert errors(locked, cache=False, jobs=1) == errors(laplace)


def test_an_own_experiment_has_settings_a_cache_and_a_folder(contnet):
    write_own_code()
    first = contnet("run", "mine/experiment.py", "--json")
    assert json.loads(first.out)["powers"] == [{"n": 2, "value": 2}, {"n": 3, "value": 3}]
    assert "2 of 2 cells came from the cache" in contnet("run", "mine/experiment.py").out
    assert load_results("results/trials/letters")["powers"]["value"].tolist() == [2, 3]
    assert run(Path("mine/experiment.py"), sizes=[5])["powers"]["value"].tolist() == [5]
    Path("mine/experiment.py").write_text(EXPERIMENT.replace("first draft", "second draft"))
    assert "2 of 2 cells" in contnet("run", "mine/experiment.py").out
    assert Path("results/trials/letters/note.md").read_text() == "second draft"


@pytest.mark.parametrize(
    ("experiment", "settings", "cause"),
    [
        ("leters", {}, "Did you mean 'letters'"),
        ("letters", {"lamdas": 1}, "Did you mean 'lambdas'"),
        ("letters", {"kernels": []}, "at least one"),
        ("letters", {"jobs": 0}, "jobs must"),
        ("compare", {}, "needs a table"),
        ("compare", {"data": [[1, 2]]}, "path of a table"),
        ("compare", {"data": "k.py", "encoding": "klingon"}, "klingon"),
        ("k.py:WIDTH", {}, "where an Experiment is needed"),
        (Experiment("x", lambda *_: pd.DataFrame({"a": [1]})), {}, "dict of data frames"),
        (Experiment("x", lambda _, c: c.run_cells("", lambda *_: {}, [1])), {}, "list of dicts"),
        (Experiment("x", lambda *_: {"a/b": pd.DataFrame({"a": [1]})}), {"out": "o"}, "plain name"),
    ],
)
def test_bad_arguments_are_named(experiment, settings, cause):
    Path("k.py").write_text("WIDTH = 2")
    with pytest.raises(InputError, match=cause):
        run(experiment, **settings)


@pytest.mark.slow
def test_own_code_runs_in_workers_and_is_cached_from_one_process_to_the_next():
    def command(*words):
        return subprocess.check_output([sys.executable, "-m", "contnet", *words], text=True)

    write_own_code()
    names = [f"mine/kernel.py:{name}" for name in ("function", "instance", "late", "cached")]
    table = (*small_letters(), *(word for name in names for word in ("--kernel", name)))
    command(*table, "--jobs", "2", "--out", "o")
    assert "16 of 16 cells came from the cache" in command(*table, "--out", "o")
    command("run", "mine/experiment.py", "--jobs", "2")
    assert "2 of 2 cells came from the cache" in command("run", "mine/experiment.py")
    for jobs in (1, 2):
        with ThreadPoolExecutor() as pool:
            settings = {"config": "small.yaml", "kernels": names[:2], "cache": False, "jobs": jobs}
            fresh = pool.submit(run, "letters", **settings).result()["table"]
        assert list(fresh["val_error"]) == list(read_table("o")["val_error"][:4])
