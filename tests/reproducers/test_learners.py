"""Rows beyond the paper's: other losses, networks and estimators, against plain refits."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from contnet import SignKernelClassifier, run
from contnet.data.published import Folds, load_letters
from contnet.reproducers.cells import Context
from contnet.reproducers.store import disagreements
from contnet.reproducers.tables import LETTERS, USPS, learners
from contnet.reproducers.tables.fitting import run_grid
from contnet.reproducers.tables.summary import FRAME_RULES, tabulate
from contnet.reproducers.tables.wide import LETTERS_WIDE, USPS_WIDE
from contnet.training import train_network

from support import ROOT
from support.tables import read_table, small_letters

ROWS, LABELS = load_letters()
X, Y = ROWS[LABELS < 3][:150], LABELS[LABELS < 3][:150]
SMALL = {"train_size": 100, "validation_size": 50, "test_size": 80, "runs": 2, "kernels": "none"}


def on_folds(**flags):
    config = USPS.config(flags={"runs": 3, "lambdas": 0.1} | flags)
    return config, run_grid("", config, [Folds(60, 3)], {"rows": X, "targets": Y}, Context())


@pytest.mark.parametrize(
    ("flags", "model"),
    [
        *(
            (
                {"kernels": "laplace", "sigmas": 9, "losses": loss},
                SignKernelClassifier(0.1, kernel="laplace", sigma=9, loss=loss),
            )
            for loss in ("logistic", "hinge")
        ),
        (
            {"kernels": "none", "learners": "sklearn.neighbors.KNeighborsClassifier(3, p=1)"},
            KNeighborsClassifier(3, p=1),
        ),
    ],
)
def test_a_row_equals_plain_refits_on_the_same_folds(flags, model):
    for found, held in zip(on_folds(**flags)[1], np.split(np.arange(60), 3), strict=True):
        kept = np.setdiff1d(np.arange(60), held)
        model.fit(X[kept], Y[kept])
        assert found["val_error"] == pytest.approx(100 - 100 * model.score(X[held], Y[held]))
        assert found["test_error"] == pytest.approx(100 - 100 * model.score(X[60:], Y[60:]))


def test_runs_that_agree_still_carry_the_error_of_their_one_test_set():
    constant = [DummyClassifier(strategy="constant", constant=label) for label in (0, 1)]
    table = tabulate(*on_folds(kernels="none", learners=constant))["table"]
    wrong = [100.0 * (Y[60:] != label) for label in (0, 1)]
    assert list(table["test_error_se"]) == pytest.approx([w.std(ddof=1) / 90**0.5 for w in wrong])
    (other,) = table[~table["best"]].itertuples()
    paired = (wrong[0] - wrong[1]).std(ddof=1) / 90**0.5
    assert other.difference_high - other.difference == pytest.approx(1.96 * paired, rel=1e-3)


def test_the_networks_have_equal_parameter_counts_and_learn_a_regression(monkeypatch):
    counts = set()

    def counted(*given, **named):
        trained = train_network(*given, **named)
        counts.add((given[0], len(trained.network.parameters())))
        return trained

    monkeypatch.setattr("contnet.training.train_network", counted)
    x = np.linspace(-2, 2, 50)
    pd.DataFrame({"x": x, "y": 500 + 100 * np.sin(x)}).to_csv("wave.csv", index=False)
    grid = {"kernels": "none", "learners": list(learners.LEARNERS)[:2], "units": 3, "decays": 0.1}
    table = run("compare", data="wave.csv", runs=2, **grid)["table"]
    assert counts == {("ordinary", 10), ("affine", 10)}
    assert table["test_error"].max() < 15  # A constant would be off by 77.


def test_an_estimator_is_seeded_and_cached_by_its_parameters():
    def errors(trees, **more):
        learner = make_pipeline(ExtraTreesClassifier(trees))
        return list(run("letters", learners=learner, **SMALL, **more)["runs"]["test_error"])

    assert errors(1) == errors(1, cache=False) != errors(4)


@pytest.mark.usefixtures("no_figures")
def test_one_command_gives_the_table_in_every_form_and_a_repeat_is_cached(contnet):
    words = *small_letters(), "--kernel", "sign", "--learner", "sklearn.naive_bayes.GaussianNB"
    first = contnet(*words, "--out", "o")
    assert list(read_table("o")["kernel"]) == ["sign", "sign", "GaussianNB()"]
    for text in (first.out, Path("o/table.md").read_text(), Path("o/table.tex").read_text()):
        assert "GaussianNB()" in text
        assert "corrected resampled t" in text
    assert "(6 of 6 cells came from the cache" in contnet(*words, "--out", "o").out


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--learner", "forest"], "must be ordinary-network, affine-network"),
        (["--learner", "sklearn.svm.SVX"], "cannot be imported"),
        (["--learner", "sklearn.svm.SVC(kernel=rbf)"], "quoted text"),
        (["--learner", "sklearn.svm.SVC(C=1)(2)"], "quoted text"),
        (["--learner", "sklearn.svm.SVC(c=1)"], "unexpected keyword argument 'c'"),
        (["--learner", "sklearn.svm.SVC(C=-1)"], "The learner SVC fails"),
        (["--learner", "sklearn.svm.SVR"], "use a classifier"),
        (["--learner", "os.mkdir('made')"], "a scikit-learn estimator"),
        (["--loss", "hinge", "--lambda", 0], "every λ above 0"),
        (["--kernel", "none"], "unless there are learners"),
    ],
)
def test_a_bad_row_gets_one_line(contnet, words, cause):
    outcome = contnet(*small_letters(), *words)
    assert outcome.status == 2
    assert cause in outcome.err.splitlines()[-1]
    assert [path.name for path in Path().iterdir()] == ["small.yaml"]


def test_a_config_file_imports_nothing(contnet, monkeypatch):
    Path("mine.py").write_text("open('ran', 'w').close()")
    monkeypatch.syspath_prepend(".")
    outcome = contnet(*small_letters("learners: [mine.Model]\n"))
    assert "a config file never runs code" in outcome.err
    assert not Path("ran").exists()


def test_a_released_table_passes_the_check_without_the_new_columns():
    released = ROOT / "tests/fixtures/6cff80c"
    table = run("letters", config=released / "letters.yaml")["table"]
    stored = read_table(released / "results")
    assert disagreements(table, stored, FRAME_RULES["table"]) == []
    assert disagreements(table, stored.assign(test_error_se=99), FRAME_RULES["table"])


def test_the_papers_configs_gain_no_key():
    assert not {"losses", "learners", "units", "decays"} & set(LETTERS.config().model_dump())


@pytest.mark.parametrize("wide", [USPS_WIDE, LETTERS_WIDE], ids=lambda wide: wide.name)
def test_a_wide_table_shows_each_learner_at_its_best_validated_cell(wide):
    table = read_table(ROOT / "results" / wide.name)
    chosen = table[table["selected"]].set_index("kernel")
    assert len(chosen.drop("learned-prior", errors="ignore")) == 11
    assert chosen["val_error"].equals(table.groupby("kernel", sort=False)["val_error"].min())
    gaps = chosen["test_error"] - chosen["test_error"]["sign"]
    assert list(chosen["minus_first"][1:]) == pytest.approx(list(gaps[1:]), abs=1e-3)
    config = wide.config()
    (figure,) = wide.figures(config, {"table": table}).values()
    assert list(figure.axes[0].lines[0].get_xdata()) == list(chosen["test_error"])
    assert {row.name for row in wide.check_config(config).rows()} < set(chosen.index)
