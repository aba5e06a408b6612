import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from contnet.reproducers.experiment import Verdict
from contnet.reproducers.priors import EXPERIMENT, compute, posteriors

STORED = Path(__file__).parents[2] / "results" / "prior-samples"


def config(**flags):
    return EXPERIMENT.config(flags={"samples": 5000} | flags)


def rng():
    return np.random.default_rng(7)


def test_figure_1_gives_both_networks_and_all_scales_the_same_weights():
    table = compute.draw_table(config(widths=[1], sigma_u=[1e5, 1e6]), rng())
    np.testing.assert_allclose(table["affine"], table["ordinary"], atol=1e-12)
    low, high = (rows["ordinary"].to_numpy() for _, rows in table.groupby("sigma_u"))
    np.testing.assert_allclose(low, high, atol=1e-3)
    assert np.ptp(low) > 0.1


def test_the_share_of_saturated_tanh_units_is_a_normal_tail():
    table = compute.saturation_table(config(sigma_u=[7], bias_ratio=2), rng())
    deviations = 7 * np.hypot(np.linspace(-0.95, 0.95, 20), 2)
    expected = np.mean(2 * stats.norm.sf(np.arctanh(0.99) / deviations))
    assert table.query("in_figure1")["ordinary"].item() == pytest.approx(expected, abs=0.015)
    assert table["affine"].iloc[-1] == pytest.approx(0.5, abs=0.03)


def test_the_kurtosis_of_sign_networks_has_its_exact_value():
    settings = config(limit_units=["sign"], limit_widths=[8], samples=40_000)
    covariances, kurtoses = compute.limit_tables(settings, rng(), lambda *_: None)
    crossing = (np.arctan(compute.NEIGHBOUR) - np.arctan(compute.ANCHOR)) / np.pi
    assert kurtoses["theory"].item() == pytest.approx(3 * (1 / crossing - 1) / 8, rel=0.02)
    assert compute.largest_score(kurtoses, "excess_kurtosis") < 4
    assert compute.largest_score(covariances, "covariance") < 4


def test_increments_have_the_brownian_variance():
    table = compute.increment_table(config(), rng())
    theta = table["domain"].map({"line": 1, "disc": 2 / np.pi})
    np.testing.assert_allclose(table["variance"], 2 * theta * table["distance"], rtol=0.1)


def test_networks_drawn_from_the_machine_have_the_predicted_error():
    table = pd.read_csv(STORED / "finite_machine_error.csv")
    assert compute.largest_score(table, "squared_error") < 4


def test_the_posteriors_draws_pass_through_the_points():
    frames = posteriors.posterior_frames(rng())
    seen = frames["posterior"].round({"x": 6}).merge(frames["posterior_points"])
    assert len(seen) == 10
    np.testing.assert_allclose(seen[posteriors.DRAWS].sub(seen["y"], axis=0), 0, atol=1e-5)


def test_the_kurtosis_and_its_error_match_repeated_sampling():
    estimates = [compute.excess_kurtosis(row) for row in rng().normal(size=(200, 4000))]
    values, errors = np.transpose(estimates)
    assert values.mean() == pytest.approx(0, abs=0.02)
    assert errors.mean() == pytest.approx(values.std(), rel=0.2)
    assert compute.excess_kurtosis(np.array([-2.0, 2.0]))[0] == -2


@pytest.mark.parametrize("shift", [-0.5, 0.5])
def test_the_distance_from_the_normal_law_is_scipys(shift):
    samples = rng().normal(shift, size=300).round(1)
    expected = stats.kstest(samples, "norm").statistic
    assert compute.distance_from_normal(samples) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("row", "frame", "column", "spoil"),
    [
        (0, "variance_scaling", "variance", lambda values: values * np.arange(len(values))),
        (1, "saturation", "affine", lambda values: 1.9 * values),
        (2, "neal_limit_covariance", "covariance", lambda values: 1.1 * values),
        (2, "neal_limit_kurtosis", "excess_kurtosis", lambda values: values + 1),
        (3, "figure3_increments", "variance", lambda values: 1.1 * values),
        (3, "sign_networks_convergence", "ks_distance", lambda values: values + 0.2),
    ],
)
def test_verdicts_follow_the_results(row, frame, column, spoil):
    frames = {name: pd.read_csv(STORED / f"{name}.csv") for name in EXPERIMENT.frame_rules}
    expected = [Verdict.SLIP, Verdict.HOLDS, Verdict.HOLDS, Verdict.HOLDS]
    assert [claim.verdict for claim in EXPERIMENT.claims(config(), frames)] == expected
    frames[frame][column] = spoil(frames[frame][column])
    expected[row] = Verdict.NOT_SUPPORTED
    assert [claim.verdict for claim in EXPERIMENT.claims(config(), frames)] == expected


@pytest.mark.parametrize(
    ("flag", "value", "key"),
    [("--sigma-u", 0, "sigma_u"), ("--width", 10**9, "widths"), ("--samples", 3, "samples")],
)
def test_unusable_flags_are_refused(contnet, flag, value, key):
    outcome = contnet("prior-samples", flag, value)
    assert outcome.status == 2
    assert key in outcome.err


@pytest.mark.slow
def test_the_smallest_config_writes_every_figure_with_its_data(contnet, tmp_path):
    (tmp_path / "one.yaml").write_text("{sign_widths: 3, limit_units: relu, limit_widths: 3}")
    flags = ["--sigma-u", 1.2345678, "--width", 1, "--samples", 1000, "--out", "out", "--json"]
    outcome = contnet("prior-samples", "--config", "one.yaml", *flags)
    assert outcome.status == 0
    assert json.loads(outcome.out)["neal_limit_kurtosis"][0]["unit"] == "relu"
    figures = list(tmp_path.glob("out/*.png"))
    assert len(figures) == 8
    for figure in figures:
        assert figure.with_suffix(".pdf").exists()
        assert list(tmp_path.glob(f"out/{figure.stem}*.csv"))
