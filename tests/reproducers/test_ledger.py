"""Each question about the tables has its own rule, and the report opens with the headlines."""

import numpy as np
import pandas as pd
import pytest

from contnet.kernels import SignKernel
from contnet.reproducers import load_results
from contnet.reproducers.experiment import Claim, Verdict
from contnet.reproducers.report import _findings
from contnet.reproducers.store import stored_form
from contnet.reproducers.tables import LETTERS
from contnet.reproducers.tables.learners import AT_STEP_LIMIT
from contnet.reproducers.tables.sampling import DIFFERENCES, MINUS_FIRST
from contnet.reproducers.tables.summary import tabulate
from contnet.reproducers.tables.wide import LETTERS_KERNELS, LETTERS_WIDE
from contnet.solvers.direct import fit_ridge

from support import ROOT


@pytest.fixture
def frames():
    """The paper's own Table 2, from runs that do not vary."""
    found = load_results(ROOT / "results/letters")
    table = found["table"]
    table["val_error"], table["val_se"] = table["paper_val_error"], 0.12
    table["test_error"] = table["paper_test_error"].fillna(table["test_error"])
    found["runs"][["val_error", "test_error"]] = 5.0
    return found


def verdicts(frames):
    return [claim.verdict for claim in LETTERS.claims(LETTERS.config(), frames)]


@pytest.mark.parametrize(
    ("question", "row", "column", "limit", "verdict"),
    [
        (0, 1, "val_error", 2.935 * 0.15, Verdict.DIFFERS),  # 0.15 = hypot(0.09, 0.12)
        (0, 8, "test_error", 2.935 * 0.2897, Verdict.DIFFERS),  # 9.25% of 10,000 rows
        (2, 0, "val_error", 1.96 * 0.1697 - 0.14, Verdict.NOT_SUPPORTED),  # 5.36% against 5.22%
    ],
)
def test_a_verdict_turns_at_its_own_limit(frames, question, row, column, limit, verdict):
    frames["table"].loc[row, column] += limit - 0.005
    assert verdicts(frames)[question] == Verdict.HOLDS
    frames["table"].loc[row, column] += 0.01
    assert verdicts(frames)[question] == verdict


@pytest.mark.parametrize("sign_is_best", [False, True])
@pytest.mark.parametrize(
    ("gap", "verdict"),
    [
        ((0.0, -0.9, 0.29), Verdict.HOLDS),
        ((0.0, -0.9, 0.31), Verdict.UNDECIDED),
        ((0.5, 0.29, 0.9), Verdict.UNDECIDED),
        ((0.5, 0.31, 0.9), Verdict.NOT_SUPPORTED),
    ],
)
def test_comparable_needs_an_interval_without_a_gap_that_matters(
    frames, gap, verdict, sign_is_best
):
    table = frames["table"]
    table["best"] = (table["kernel"] == "sign") == sign_is_best
    middle, low, high = gap
    table[DIFFERENCES] = [-middle, -high, -low] if sign_is_best else gap
    assert verdicts(frames)[1] == verdict


@pytest.mark.parametrize(
    ("harm", "verdict"),
    [(-0.5, Verdict.HOLDS), (0.0, Verdict.UNDECIDED), (1.1, Verdict.NOT_SUPPORTED)],
)
def test_weight_decay_is_judged_by_its_paired_interval(frames, harm, verdict):
    runs = frames["runs"]
    runs["val_error"] += (runs["lambda"] < 1e-3) * (harm + (-1) ** runs["run"])  # ± 0.754
    assert verdicts(frames)[3] == verdict


def wide_evidence(gap, method="lbfgs"):
    frames = load_results(ROOT / "results/letters-wide")
    frames["table"][MINUS_FIRST] = gap
    frames["runs"].loc[frames["runs"]["run"] == 0, "method"] = method
    return LETTERS_WIDE.claims(LETTERS_WIDE.config(), frames)[2].evidence


@pytest.mark.parametrize(
    ("gap", "words"),
    [
        ((0.1, -0.2, 0.3), "Level: Ordinary network, 48 units +0.10 (−0.20 to +0.30)"),
        ((0.1, -0.2, 0.4), "Not decided: Ordinary network, 48 units +0.10 (−0.20 to +0.40)"),
        ((-2.0, -3.0, -1.0), "Better: Ordinary"),
        ((2.0, 1.0, 3.0), "Worse: Ordinary"),
    ],
)
def test_a_wider_table_says_only_what_its_intervals_do(gap, words):
    assert words in wide_evidence(gap)


def test_a_row_with_a_run_that_had_not_settled_gets_no_verdict():
    evidence = wide_evidence((2.0, 1.0, 3.0), AT_STEP_LIMIT)
    assert "Worse" not in evidence
    assert "where 1 of" in evidence


@pytest.mark.parametrize(
    ("gap", "words"),
    [
        ((-2.0, -3.0, -1.0), "other kernels beat"),
        ((0.0, -1.0, 1.0), "too few to decide"),
        ((0.0, -0.1, 0.1), "no other kernel beats"),
    ],
)
def test_the_kernels_headline_follows_the_intervals(gap, words):
    frames = load_results(ROOT / "results/letters-kernels")
    frames["table"][MINUS_FIRST] = gap
    assert words in LETTERS_KERNELS.claims(LETTERS_KERNELS.config(), frames)[0].headline


def test_the_table_that_check_passes_over_follows_from_the_runs_that_it_samples():
    frames = load_results(ROOT / "results/letters-kernels")
    runs = frames["runs"].astype(object)
    rows = runs.where(runs.notna(), None).to_dict("records")
    table = stored_form(tabulate(LETTERS_KERNELS.config(), rows, minus_first=True)["table"])
    pd.testing.assert_frame_equal(table, frames["table"], atol=1e-4)


def test_a_smaller_theta_is_a_larger_lambda():
    rows, targets, queries = np.random.default_rng(0).normal(size=(3, 30, 4))
    smaller = fit_ridge(SignKernel(0.1 / 16), rows, targets, 1e-3).predict(queries)
    larger = fit_ridge(SignKernel(0.1), rows, targets, 16e-3).predict(queries)
    np.testing.assert_allclose(smaller, larger, atol=1e-6)


def test_the_opening_sorts_headlines_by_verdict_under_the_leading_one():
    def claim(verdict, headline="", leads=False):
        return Claim("1", "§1", "Statement.", "Evidence.", verdict, headline=headline, leads=leads)

    *opening, tally = _findings(
        [
            claim(Verdict.OPEN, "New: 1 here."),
            claim(Verdict.OPEN, "New: 2 there."),
            claim(Verdict.HOLDS),
            claim(Verdict.DIFFERS, "V* is off."),
            claim(Verdict.ASSUMPTION, "First. Why.", leads=True),
        ]
    )
    assert "".join(opening).splitlines() == [
        "**First.** Why.",
        "**What differs**",
        r"- V\* is off.",
        "**What the paper leaves open**",
        "- New: 1 here; 2 there.",
    ]
    assert "5 claims" in tally


def test_the_committed_opening_is_half_a_page():
    opening = (ROOT / "results/README.md").read_text("utf-8").partition("## Contents")[0]
    assert opening.count("\n- ") <= 10
    assert len(opening.split()) <= 350
