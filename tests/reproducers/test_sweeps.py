import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from contnet import InputError
from contnet.reproducers import Config, Experiment, costs, load_results, run
from contnet.reproducers.costs import _rates as measured_rates
from contnet.reproducers.sweeps import is_a_size, slope
from contnet.reproducers.what_if_figures import sweep_figure

pytestmark = pytest.mark.slow

SMALL = {"kernels": "sign", "lambdas": 0.001, "runs": 2, "validation_size": 50, "test_size": 50}
FLAGS = ["letters", *(f"--set={key}={value}" for key, value in SMALL.items())]


def test_a_sweep_is_its_runs_stacked_and_shares_their_cache(contnet):
    alone = run("letters", train_size=60, **SMALL)
    outcome = contnet(*FLAGS, "--sweep", "train_size=30,60,30")
    assert "2 of 4 cells came from the cache" in outcome.out
    (folder,) = Path("results/trials").iterdir()
    assert (folder / "sweep.png").exists()
    frames = load_results(folder)
    for name, frame in frames.items():
        part = frame.query("train_size == 60").drop(columns="train_size").reset_index(drop=True)
        pd.testing.assert_frame_equal(part, alone[name])
    small, large = frames["table"]["test_error"]
    assert f"slope {np.log2(large / small):.2f}" in outcome.out


@pytest.mark.parametrize(
    ("command", "sweep"),
    [("letters", "bias=true,no"), ("usps", "train_size=7291,500"), ("prior-samples", "seed=1,2")],
)
def test_the_printed_config_gives_itself_back(contnet, command, sweep):
    printed = contnet(command, "--sweep", sweep, "--print-config").out
    Path("again.yaml").write_text(printed)
    assert contnet(command, "--config", "again.yaml", "--print-config").out == printed
    settings, key = yaml.safe_load(printed), sweep.partition("=")[0]
    assert key not in settings
    assert len(settings["sweep"][key]) == 2


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--sweep train_size=50,19999", "add up to"),
        ("--sweep train_size=50,many", "in the sweep: train_size"),
        ("--sweep trainsize=50", "train_size"),
        ("--sweep sigmas=1,2", "takes a list already"),
        ("--sweep units=2,4", "takes a list already"),
        ("--sweep train_size=500,1,000", "write 1,000 as 1000"),
        ("--set decay=1", "Did you mean 'decays'"),
        ("--sweep train_size", "takes a key, = and values"),
        ("--sweep runs=2,3", "both swept and set"),
        ("--sweep seed=1 --sweep bias=no", "once"),
        ("--runs 3", "runs twice"),
        ("--set biass=no", "bias"),
    ],
)
def test_a_bad_sweep_is_refused_before_any_work(contnet, monkeypatch, words, cause):
    monkeypatch.setattr("contnet.reproducers.cells.run_tasks", None)
    outcome = contnet(*FLAGS, *words.split())
    assert outcome.status == 2
    assert cause in outcome.err


@pytest.mark.parametrize("size", ["--set=train_size=60", "--sweep=train_size=60,70"])
def test_long_labels_fit_80_columns_and_are_given_in_full(contnet, no_figures, size):
    names = [f"DecisionTreeClassifier(max_depth=3, min_samples_leaf={leaf})" for leaf in (2, 3)]
    lines = contnet(*FLAGS, size, *(f"--learner=sklearn.tree.{n}" for n in names)).out.splitlines()
    for number, name in enumerate(names, 1):
        (row,) = (line for line in lines if f"…[{number}]" in line)
        assert len(row) == 80
        assert f"[{number}] {name}" in lines


def test_a_sweep_never_replaces_an_ordinary_result(no_figures):
    run("letters", train_size=30, out="kept", **SMALL)
    with pytest.raises(InputError, match="holds the results"):
        run("letters", sweep={"train_size": [30]}, out="kept", **SMALL)


def test_compare_reads_its_data_anew_for_each_value(no_figures):
    x = np.random.default_rng(0).normal(size=(40, 2)) * [1, 100]
    pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "y": x[:, 0] > 0}).to_csv("own.csv", index=False)
    given = {"data": "own.csv", "runs": 2, "lambdas": 0.1}
    table = run("compare", sweep={"standardize": [True, False]}, out="both", **given)["table"]
    alone = run("compare", standardize=False, **given)["table"]
    assert list(table.query("not standardize")["val_error"]) == list(alone["val_error"])


def test_a_users_experiment_is_computed_once_for_each_value():
    calls = []

    def compute(config, context):
        calls.append(config.seed)
        return {"powers": pd.DataFrame({"seed": [config.seed], "square": [config.seed**2]})}

    frames = run(Experiment("own", compute, Config), sweep={"seed": range(2, 4)}, out="own")
    assert frames["powers"].to_dict("list") == {"seed": [2, 3], "square": [4, 9]}
    assert calls == [2, 3]
    assert "powers.png" in json.loads(Path("own/run.json").read_text())["files"]


@pytest.mark.parametrize(
    ("key", "values", "scale", "bars"),
    [
        ("train_size", [10, 40], "log", 0),
        ("bias", [True, False], "linear", 2),
        ("seed", [1, 2], "linear", 0),
    ],
)
def test_the_figure_suits_the_axis(key, values, scale, bars):
    frame = pd.DataFrame({key: values, "error": [8.0, 4.0], "se": 0.1})
    fit = slope if is_a_size(key, frame[key]) else None
    (axes,) = sweep_figure({"error": {"Sign": frame}}, frame[key], "", fit).axes
    assert (axes.get_xscale(), axes.get_yscale(), len(axes.patches)) == (scale, scale, bars)
    assert ("slope -0.50" in axes.figure.legends[0].get_texts()[0].get_text()) == (scale == "log")


def test_a_long_sweep_gives_one_estimate_of_its_uncached_cells(contnet, monkeypatch, no_figures):
    monkeypatch.setattr(costs, "_SLOWEST_FLOPS_PER_SECOND", 1)
    one_run = costs.ridge_work(30, 100, 16, 26, 1).flops
    monkeypatch.setattr(costs, "_rates", lambda: (one_run / 240, np.inf))  # 4 minutes a run.
    words = [*FLAGS, "--set", "train_size=30"]
    assert contnet(*words).err == ""
    assert contnet(*words, "--sweep", "seed=0,1,2").err.count("about 16 minutes") == 1
    assert contnet(*words, "--sweep", "seed=0,1,2").err == ""


def test_a_long_run_warns_before_it_starts(monkeypatch):
    monkeypatch.setattr(costs, "_rates", lambda: (1e6, 1e6))
    monkeypatch.setattr("contnet.reproducers.cells.run_tasks", None)
    with pytest.warns(UserWarning, match="hours"), pytest.raises(TypeError, match="not callable"):
        run("letters")


def test_a_passing_load_does_not_change_the_measured_speed(monkeypatch):
    def rates(seconds):
        monkeypatch.setattr(costs.timeit, "repeat", lambda *_, **__: seconds)
        return measured_rates.__wrapped__()

    assert rates([0.5, 0.01, 0.3]) == rates([0.01]) == pytest.approx(2 * np.array(rates([0.02])))


def test_usps_can_train_on_fewer_rows(data_file):
    given = {"kernels": "sign", "lambdas": 0.001, "runs": 2, "data_dir": data_file("usps").parent}
    runs = run("usps", sweep={"train_size": [40, 400]}, **given)["runs"]
    mistakes = runs["test_error"] * 2007 / 100
    np.testing.assert_allclose(mistakes, mistakes.round(), atol=0.01)
    assert mistakes[:2].min() > mistakes[2:].max()
