import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def sales():
    """Two shops, with a trend and a peak in December. The last four months are in later.csv."""
    steps = np.tile(np.arange(40), 2)
    months = pd.date_range("2020-09-01", periods=40, freq="MS")[steps]
    table = pd.DataFrame({"shop": np.repeat(["007", "=b"], 40), "month": months.strftime("%b %Y")})
    table["units"] = np.repeat([100, 500], 40) + 2 * steps + 50 * (months.month == 12)
    table["units"] += np.random.default_rng(0).normal(size=80)
    table[steps < 36].to_csv("sales.csv", index=False)
    table[steps >= 36].to_csv("later.csv", index=False)
    return table[steps >= 36]


def test_a_file_of_series_gives_a_file_of_forecasts(contnet, sales):
    flags = "--time month --series shop --horizon 4 --quantiles 0.1,0.9 -o next.csv --plot next.svg"
    outcome = contnet("forecast", "sales.csv", *flags.split())
    assert "(seasonal naive: 2" in outcome.out
    assert "lost" not in outcome.out
    made = pd.read_csv("next.csv", dtype={"shop": str})
    assert list(made) == ["shop", "month", "prediction", "quantile_0.1", "quantile_0.9"]
    assert made.iloc[[0, -1], :2].to_numpy().tolist() == [
        ["007", "2023-09-01"],
        ["'=b", "2023-12-01"],
    ]
    assert np.abs(made["prediction"] - sales["units"].to_numpy()).max() < 6
    assert "80% range" in Path("next.svg").read_text()


def test_a_forecasts_baseline_is_last_years_value(contnet, sales):
    flags = "--time month --test later.csv --json -o m.npz"
    (said,) = json.loads(contnet("fit", "sales.csv", *flags.split()).out)["targets"]
    last_year = pd.read_csv("sales.csv")["units"].to_numpy().reshape(2, 36)[:, 24:28].ravel()
    naive = np.sqrt(np.mean((sales["units"] - last_year) ** 2))
    assert said["test"]["baseline"]["rmse"] == pytest.approx(naive)
    assert said["baseline_error"] == pytest.approx(24, abs=1)


def test_it_says_when_the_seasonal_naive_forecast_won(contnet):
    pd.DataFrame({"year": range(2000, 2008), "y": [1, 2, 3, 4, 5, 6, 6, 6]}).to_csv("t.csv")
    outcome = contnet("forecast", "t.csv", "--time", "year", "--drop", "1", "--horizon", "1")
    assert outcome.out.startswith("year,prediction\n2008,")
    assert "lost to the seasonal naive" in outcome.err


@pytest.mark.parametrize(("noise", "peak"), [(0, 0), (3, 0), (3, 30)])
def test_only_a_season_that_is_there_is_named(contnet, noise, peak):
    months = pd.date_range("2020", periods=48, freq="MS")
    units = np.random.default_rng(0).normal(100, noise, 48) + peak * (months.month == 12)
    pd.DataFrame({"month": months, "units": units}).to_csv("t.csv", index=False)
    outcome = contnet("forecast", "t.csv", "--time", "month")
    assert ("Seasons: 12 months" in outcome.out + outcome.err) == bool(peak)


def test_parquet_keeps_the_times_as_dates(contnet, sales):
    contnet("forecast", "sales.csv", "--time", "month", "--horizon", "1", "-o", "next.parquet")
    assert pd.read_parquet("next.parquet")["month"].tolist() == [pd.Timestamp("2023-09-01")] * 2


def test_a_scaled_claim_names_the_error_of_its_own_rows(contnet):
    values = np.exp(np.arange(60) / 20 + np.random.default_rng(0).normal(0, 0.1, 60))
    pd.DataFrame({"step": np.arange(60), "value": values}).to_csv("grows.csv", index=False)
    flags = "--time step --held-out held.csv --json -o m.npz"
    (said,) = json.loads(contnet("fit", "grows.csv", *flags.split()).out)["targets"]
    rows = pd.read_csv("held.csv").query("judged == 1")
    own = np.sqrt(np.mean((rows["actual"] - rows["prediction"]) ** 2))
    assert said["error"] > 1.2 * own
    how = re.search(r"margin for chance. The RMSE .* is (\S+)\.", contnet("inspect", "m.npz").out)
    assert float(how[1]) == pytest.approx(own, rel=0.01)
