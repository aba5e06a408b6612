"""Each question about the tables has its own rule, and the report opens with the headlines."""

import numpy as np
import pytest

from contnet.kernels import SignKernel
from contnet.reproducers import load_results
from contnet.reproducers.experiment import Claim, Verdict
from contnet.reproducers.report import _findings
from contnet.reproducers.tables import LETTERS
from contnet.reproducers.tables.sampling import MINUS_FIRST
from contnet.reproducers.tables.wide import LETTERS_WIDE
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
        (1, 1, "test_error", 1.96 * 0.2240 - 0.2, Verdict.NOT_SUPPORTED),  # 5.5% against 5.3%
        (2, 0, "val_error", 1.96 * 0.1697 - 0.14, Verdict.NOT_SUPPORTED),  # 5.36% against 5.22%
    ],
)
def test_a_verdict_turns_at_its_own_limit(frames, question, row, column, limit, verdict):
    frames["table"].loc[row, column] += limit - 0.005
    assert verdicts(frames)[question] == Verdict.HOLDS
    frames["table"].loc[row, column] += 0.01
    assert verdicts(frames)[question] == verdict


@pytest.mark.parametrize(("harm", "verdict"), [(0.7, Verdict.HOLDS), (0.8, Verdict.NOT_SUPPORTED)])
def test_weight_decay_is_needed_if_its_paired_interval_excludes_zero(frames, harm, verdict):
    runs = frames["runs"]
    runs["val_error"] += (runs["lambda"] < 1e-3) * (harm + (-1) ** runs["run"])  # ± 0.754
    assert verdicts(frames)[3] == verdict


@pytest.mark.parametrize(
    ("gaps", "outcome"),
    [
        ((0.5, -0.5), "no clear difference"),
        ((2, 3), "both are clearly worse"),
        ((-2, 3), "1 of 2 is clearly better, and 1 of 2 is clearly worse"),
    ],
)
def test_a_wider_table_calls_clear_only_what_its_intervals_do(gaps, outcome):
    table = load_results(ROOT / "results/letters-wide")["table"]
    networks = table["selected"] & table["kernel"].str.contains("network")
    table.loc[networks, MINUS_FIRST] = np.add.outer(gaps, [0.0, -1, 1])
    claim = LETTERS_WIDE.claims(LETTERS_WIDE.config(), {"table": table})[2]
    assert f": {outcome} on LETTERS" in claim.headline
    assert f": {outcome}. " in claim.evidence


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
        "**What was not known before**",
        "- New: 1 here; 2 there.",
    ]
    assert "5 rows (holds: 1; slip of notation: 0;" in tally


def test_the_committed_opening_is_half_a_page():
    opening = (ROOT / "results/README.md").read_text("utf-8").partition("## Contents")[0]
    assert opening.count("\n- ") <= 10
    assert len(opening.split()) <= 350
