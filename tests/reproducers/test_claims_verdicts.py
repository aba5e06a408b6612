"""Every verdict follows from the numbers, and the committed summaries from the committed runs."""

from pathlib import Path

import pytest

from contnet.reproducers.claims import EXPERIMENT, PARTS
from contnet.reproducers.claims.trained_networks import summarise_stuck, summarise_units
from contnet.reproducers.experiment import Verdict
from contnet.reproducers.store import disagreements, from_csv, stored_form

RESULTS = Path(__file__).parents[2] / "results"
CONFIG = EXPERIMENT.config()
HOLDS, ASSUMPTION, NOT_SUPPORTED = Verdict.HOLDS, Verdict.ASSUMPTION, Verdict.NOT_SUPPORTED


@pytest.fixture
def frames():
    return {
        name: from_csv((RESULTS / "claims" / f"{name}.csv").read_bytes())
        for name in EXPERIMENT.frame_rules
        if not name.endswith("adam")
    }


def verdicts(part, frames):
    return [claim.verdict for claim in PARTS[part].claims(CONFIG, frames)]


@pytest.mark.slow
def test_the_committed_summaries_follow_from_the_committed_runs(frames):
    summaries = summarise_units(CONFIG, frames["units_progress"]) | summarise_stuck(CONFIG, frames)
    assert len(summaries) == 6
    for name, frame in summaries.items():
        assert disagreements(stored_form(frame), frames[name], EXPERIMENT.frame_rules[name]) == []


@pytest.mark.parametrize(
    ("usually", "on_wave", "expected"),
    [(0.5, 0.5, "Yes"), (0.5, 2, "In part"), (1, 1, "No"), (2, 0.5, "In part")],
)
def test_fewer_units_is_an_open_question_answered_at_the_cap(frames, usually, on_wave, expected):
    runs = frames["units_progress"].query("budget in (30, 3000)")
    changed = (runs["network"] == "affine") & (runs["budget"] == 3000)
    ratios = runs["task"].map({"wave": on_wave}).fillna(usually).where(changed, 1)
    summaries = summarise_units(CONFIG, runs.assign(test_error=ratios * (1 + runs["run"])))
    (claim,) = PARTS["units"].claims(CONFIG, summaries)
    assert (claim.verdict, claim.evidence.split(".")[0]) == (Verdict.OPEN, expected)
    assert ("same at every budget" in claim.evidence) == (expected == "No")
    assert summaries["units"].query("task == 'bump'")["error_ratio"].item() == usually


def stuck_summaries(frames, ordinary, affine):
    """As if every run from a large scale ended after 500 steps, in these ways."""
    runs = frames["stuck_runs_lbfgs"]
    outcomes = runs["network"].map({"ordinary": ordinary, "affine": affine})
    runs = runs.assign(outcome=outcomes.where(runs["init_scale"] > 1, "reached"), steps=500)
    return summarise_stuck(CONFIG, {"stuck_runs_lbfgs": runs})


@pytest.mark.parametrize(
    ("ordinary", "affine", "expected"),
    [
        ("settled", "reached", HOLDS),
        ("settled", "moving", NOT_SUPPORTED),
        ("moving", "reached", NOT_SUPPORTED),
    ],
)
@pytest.mark.slow
def test_stuck_less_counts_neither_networks_slow_runs_as_a_gain(frames, ordinary, affine, expected):
    assert verdicts("stuck", stuck_summaries(frames, ordinary, affine)) == [expected]


def test_a_run_is_slow_until_it_settles_or_reaches_its_goal(frames):
    shares = stuck_summaries(frames, "settled", "reached")["stuck_budgets"]
    largest = shares[shares["init_scale"] == 100]
    assert largest["ordinary_stuck_percent"].tolist() == [0, 0, 0, 100, 100]
    assert largest["affine_slow_percent"].tolist() == [100, 100, 100, 0, 0]
    assert shares.filter(like="percent").stack().between(0, 100).all()
    assert shares.filter(like="change").stack().between(-100, 100).all()


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"norm_ratio_high": 1.2}, HOLDS),
        ({"norm_ratio_high": 1.0}, ASSUMPTION),
        ({"violation": 1e-3}, NOT_SUPPORTED),
        ({"l1_units": 500}, NOT_SUPPORTED),
    ],
)
def test_finitely_many(frames, changes, expected):
    assert verdicts("l1", {"l1": frames["l1"].assign(**changes)}) == [expected]


@pytest.mark.parametrize("measure", ["contrast", "near", "far"])
@pytest.mark.parametrize(
    ("doing_both", "expected"),
    [
        ("kernel == 'sign'", ["Yes", "Yes"]),
        ("kernel == 'sign' or dimension > 8", ["Yes", "In part"]),
        ("dimension > 8", ["In part", "No"]),
        ("dimension < 0", ["No", "No"]),
    ],
)
def test_the_conjecture(frames, measure, doing_both, expected):
    results = frames["influence"].assign(
        contrast_percent_low=60, near_percent_low=60, far_percent_low=60
    )
    results[f"{measure}_percent_low"] *= results.eval(doing_both)
    claims = PARTS["influence"].claims(CONFIG, {"influence": results})
    assert [claim.evidence.split(".")[0] for claim in claims] == expected
    assert {claim.verdict for claim in claims} == {Verdict.OPEN}


@pytest.mark.parametrize(
    ("change", "reach", "expected"),
    [(5, 1, ASSUMPTION), (5, 9, HOLDS), (0.15, 0.1, HOLDS), (0.3, 0.1, ASSUMPTION)],
)
def test_a_choice_matters_if_its_effect_is_clear_and_large(frames, change, reach, expected):
    results = frames["protocol_letters"].assign(
        change=-change, change_low=-change - reach, change_high=reach - change
    )
    assert verdicts("protocol", {"protocol_letters": results}) == [expected]


def test_the_ablation_starts_from_the_independent_reference(frames):
    reference = from_csv((Path(__file__).parents[1] / "reference" / "usps.csv").read_bytes())
    both = frames["protocol_usps"].merge(reference, on=["kernel", "sigma", "lambda"])
    assert len(both) == 6
    assert both["val_error_x"].tolist() == pytest.approx(both["val_error_y"].tolist(), abs=0.02)


def test_a_choice_leads_the_report_only_if_it_handicaps_the_gaussian(frames):
    def headline(results):
        return PARTS["protocol"].claims(CONFIG, {"protocol_usps": results})[0].headline

    results = frames["protocol_usps"]
    assert "Without the bias, USPS σ=1 λ=1e-3 goes from 57.9% to 2.2%" in headline(results)
    assert headline(results.query("switch == 'blur'")) == ""


@pytest.mark.parametrize(("paper_gap", "answer"), [(0.4, "It fits"), (0.7, "It does not fit")])
def test_the_smaller_theta_fits_if_the_papers_gap_is_in_our_interval(frames, paper_gap, answer):
    results = frames["theta_usps"].assign(gap_low=0.3, gap_high=0.6, paper_gap=paper_gap)
    (claim,) = PARTS["theta"].claims(CONFIG, {"theta_usps": results})
    assert claim.evidence.startswith(answer)
