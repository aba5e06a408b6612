import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from contnet.reproducers import Experiment, load_results, run

from support import ROOT

pytestmark = pytest.mark.slow

SMALL = {"lambdas": 0.001, "runs": 3, "train_size": 40, "validation_size": 50, "test_size": 50}


def test_it_gives_the_settings_the_rows_and_the_moves(contnet):
    a = run("letters", kernels="sign", seed=1, out="a", **SMALL)["table"]
    b = run("letters", sigmas=4, standardize=False, out="b", **SMALL)["table"]
    found = json.loads(contnet("diff", "a", "b", "--json").out)
    assert {row["key"] for row in found["settings"]} == {"kernels", "seed", "sigmas", "standardize"}
    ((_, row, side),) = (row.values() for row in found["unmatched"])
    assert (row, side) == ("Gaussian σ=4 at λ=1e-3", "b")
    x, y = a.iloc[0], b.iloc[0]
    expected = (y["val_error"] - x["val_error"]) / np.hypot(x["val_error_se"], y["val_error_se"])
    assert found["numbers"][0]["standard_errors"] == pytest.approx(expected, rel=1e-4)
    assert Path(found["out"], "diff.png").exists()
    shown = contnet("diff", "a", "b").out.split()
    assert {f"{x['test_error']:.2f}", f"{y['test_error']:.2f}"} <= set(shown)


@pytest.mark.parametrize("more", [{}, {"runs": 5}, {"sweep": {"seed": [0, 1]}}])
def test_runs_on_the_same_splits_are_paired(contnet, no_figures, more):
    x = run("letters", kernels="sign", out="a", **SMALL)["runs"]["test_error"]
    y = run("letters", kernels="sign", standardize=False, out="b", **SMALL | more)["runs"]
    assert "paired" in contnet("diff", "a", "b", "--out", "c").out
    found = load_results("c")["numbers"].set_index("measure").loc["test_error"]
    gaps, shared = y["test_error"][:3] - x, 50 / 20_000
    se = gaps.std() * np.sqrt(1 / 3 + shared / (1 - shared))
    assert list(found[["change", "se", "paired_runs"]]) == pytest.approx(
        [gaps.mean(), se, 3], rel=1e-4, abs=1e-5
    )


@pytest.mark.parametrize("words", ["gaussian sigma=4", "Gaussian σ=4 at λ=1e-3", "sigma = 4.0"])
def test_two_rows_of_one_table_differ_as_the_table_says(contnet, no_figures, words):
    table = ROOT / "results/letters"
    contnet("diff", table, table, "--row-a", words, "--row-b", "sign", "--out", "c")
    found = load_results("c")["numbers"].set_index("measure").loc["test_error"]
    sign = load_results(table)["table"].query("selected").iloc[0]
    assert found["row"] == "Gaussian σ=4 at λ=1e-3 → Sign at λ=1e-9"
    ends = found["change"], found["change"] + 2.262 * found["se"]  # Student's t for ten runs.
    assert ends == pytest.approx((sign["difference"], sign["difference_high"]), abs=1e-3)


@pytest.mark.parametrize(
    ("a", "b", "paired"), [("usps", "usps-kernels", True), ("usps", "usps-wide", False)]
)
def test_folds_are_paired_across_experiments_if_they_are_the_same(
    contnet, no_figures, a, b, paired
):
    folders = ROOT / "results" / a, ROOT / "results" / b
    assert ("paired" in contnet("diff", *folders, "--row-a", "sign").out) == paired


def test_a_sweep_meets_an_ordinary_run_at_its_value(contnet, no_figures):
    run("letters", kernels="sign", seed=1, out="a", **SMALL)
    run("letters", kernels="sign", sweep={"seed": [0, 1]}, out="b", **SMALL)
    assert "None of the 2 numbers" in contnet("diff", "a", "b", "--out", "c").out
    assert list(load_results("c")["unmatched"]["row"]) == ["Sign at λ=1e-3, seed=0"]


def test_a_missing_standard_error_comes_from_the_runs_or_is_said_to_be_missing(contnet, no_figures):
    runs = run("letters", kernels="sign", out="a", **SMALL)["runs"]
    table = pd.read_csv("a/table.csv").drop(columns="test_error_se", errors="ignore")
    table.to_csv("a/table.csv", index=False)
    other = run("letters", kernels="sign", seed=1, out="other", **SMALL)["table"]
    contnet("diff", "a", "other", "--out", "c")
    se = load_results("c")["numbers"].set_index("measure")["se"]["test_error"]
    expected = np.hypot(runs["test_error"].sem(), other["test_error_se"].item())
    assert se == pytest.approx(expected, rel=1e-4)
    run("letters", kernels="sign", out="b", **SMALL | {"runs": 1})
    assert "no standard error" in contnet("diff", "a", "b").out


def test_a_users_rows_are_matched_by_their_text(contnet, no_figures):
    for out, names, x in (("a", ["p", "q"], [1, 2]), ("b", ["q", "p"], [2, 11])):
        frame = pd.DataFrame({"name": names, "x": x, "x_se": 3 if out == "a" else 4})
        run(Experiment("own", lambda *_, frame=frame: {"found": frame}), out=out)
    assert contnet("diff", "a", "b", "--out", "c").status == 0
    assert list(load_results("c")["numbers"]["standard_errors"]) == [2, 0]


@pytest.mark.parametrize("name", ["usps", "bound-check"])
def test_a_folder_does_not_differ_from_itself(contnet, no_figures, name):
    shown = contnet("diff", ROOT / "results" / name, ROOT / "results" / name).out
    assert "The settings are the same." in shown
    assert "None of the" in shown


def test_bad_folders_are_named(contnet):
    shutil.copytree(ROOT / "results/letters", "a")
    for words, cause in (
        (["nowhere"], "nowhere has no readable run.json"),
        ([ROOT / "results/bound-check"], "same experiment"),
        (["a", "--row-a", "gaussian"], "Several rows of A can be 'gaussian'"),
        (["a", "--row-a", "sign", "--row-b", "relu"], "No row of B"),
        (["a", "--out", "a"], "holds the results"),
    ):
        outcome = contnet("diff", "a", *words)
        assert (outcome.status, cause in outcome.err) == (2, True)
