"""Every verdict follows from the numbers, and the committed summaries from the committed runs."""

from pathlib import Path

import pytest

from contnet.reproducers.claims import EXPERIMENT, PARTS
from contnet.reproducers.claims.trained_networks import summarise_stuck, summarise_units
from contnet.reproducers.experiment import Verdict
from contnet.reproducers.runner import check_experiment
from contnet.reproducers.store import disagreements, from_csv, stored_form
from contnet.reproducers.workers import RunOptions

RESULTS = Path(__file__).parents[2] / "results"
CONFIG = EXPERIMENT.config()
HOLDS, ASSUMPTION, NOT_SUPPORTED = Verdict.HOLDS, Verdict.ASSUMPTION, Verdict.NOT_SUPPORTED
SUMMARISE = {"units": summarise_units, "stuck": summarise_stuck}


@pytest.fixture
def frames():
    return {
        name: from_csv((RESULTS / "claims" / f"{name}.csv").read_bytes())
        for name in EXPERIMENT.frame_rules
    }


def verdicts(part, frames):
    return [claim.verdict for claim in PARTS[part].claims(CONFIG, frames)]


def with_affine(part, column, frames, change):
    """Summaries of runs in which the affine network's `column` is `change` of the other's."""
    for optimizer in ("lbfgs", "adam"):
        runs = frames[f"{part}_runs_{optimizer}"]
        ordinary = runs[runs["network"] == "ordinary"].assign(optimizer=optimizer)
        runs.loc[runs["network"] == "affine", column] = change(ordinary).to_numpy()
    return SUMMARISE[part](CONFIG, frames)


@pytest.mark.parametrize("part", ["units", "stuck"])
def test_the_committed_summaries_follow_from_the_committed_runs(part, frames):
    summaries = SUMMARISE[part](CONFIG, frames)
    assert len(summaries) == 2
    for name, frame in summaries.items():
        assert disagreements(stored_form(frame), frames[name], EXPERIMENT.frame_rules[name]) == []


@pytest.mark.parametrize(
    ("usually", "on_wave", "expected"),
    [(0.5, 0.5, HOLDS), (0.5, 2, ASSUMPTION), (1, 1, NOT_SUPPORTED), (2, 0.5, NOT_SUPPORTED)],
)
def test_fewer_units(frames, usually, on_wave, expected):
    def change(runs):
        return runs["test_error"] * [on_wave if task == "wave" else usually for task in runs.task]

    summaries = with_affine("units", "test_error", frames, change)
    assert verdicts("units", summaries) == [expected]
    assert summaries["units"].query("task == 'bump'")["error_ratio"].tolist() == pytest.approx(
        [usually] * 2
    )


@pytest.mark.parametrize(
    ("helped", "expected"),
    [(["lbfgs", "adam"], HOLDS), (["lbfgs"], ASSUMPTION), ([], NOT_SUPPORTED)],
)
def test_stuck_less(frames, helped, expected):
    def change(runs):
        free = runs["optimizer"].isin(helped) & (runs["init_scale"] > 1)
        return runs["train_loss"].mask(free, 0.0)

    assert verdicts("stuck", with_affine("stuck", "train_loss", frames, change)) == [expected]


def test_stuck_means_a_margin_above_the_tasks_median_from_the_smallest_scale(frames):
    for name in ("stuck_runs_lbfgs", "stuck_runs_adam"):
        runs = frames[name]
        excess = runs["network"].map({"ordinary": 0.051, "affine": 0.049}) * (runs.init_scale > 3)
        runs["train_loss"] = 0.3 * (runs["task"] == "letters") + excess
    shares = summarise_stuck(CONFIG, frames)["stuck"]
    assert shares["ordinary_percent"].tolist() == [0, 0, 100, 100, 100] * 2
    assert not shares["affine_percent"].any()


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


@pytest.mark.slow
def test_the_quick_subset_agrees_with_the_committed_results(data_file):
    options = RunOptions(data_dir=data_file("usps").parent)
    rows, faults = check_experiment(EXPERIMENT, RESULTS, options)
    assert faults == []
    assert rows > 250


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
