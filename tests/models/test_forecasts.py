"""Series whose future is known, through `contnet.forecast` and the estimators' `times`."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest

from contnet import InputError, LearnedPriorClassifier, LearnedPriorRegressor, forecast
from contnet.series.posterior import _SETTINGS_IF_CHEAP
from contnet.series.timeline import Timeline


def noise(count, size=3.0, seed=0):
    return np.random.default_rng(seed).normal(0, size, count)


def rmse(made, truth):
    return np.sqrt(np.mean((np.asarray(made) - np.asarray(truth)) ** 2))


def months(count, freq="MS"):
    return pd.date_range("2015-01-01", periods=count, freq=freq)


def ahead(times, values, horizon, **wanted):
    """The forecast of the last `horizon` values from the others."""
    past = pd.DataFrame({"time": times, "y": values}).iloc[:-horizon]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "From rolling origins")
        return forecast(past, time="time", horizon=horizon, **wanted)


def fitted(times, values, **columns):
    return LearnedPriorRegressor().fit(
        pd.DataFrame({"time": times, **columns}), values, times=times
    )


@pytest.fixture(scope="module")
def shops():
    slopes = np.repeat([3, 2, 1, -1, -2, -3], 72)
    table = pd.DataFrame({"shop": slopes + 10, "month": np.tile(months(72), 6)})
    table["units"] = 300 + slopes * np.tile(np.arange(72), 6) + noise(432)
    return table[table["month"] < "2020"], table[table["month"] >= "2020"]


def test_each_shop_follows_its_own_slope_in_a_fit_as_in_a_forecast(shops):
    past, later = shops
    model = LearnedPriorRegressor().fit(past[["shop", "month"]], past["units"], times=past["month"])
    made = forecast(past, time="month", horizon=12)
    assert made[["shop", "month"]].equals(later[["shop", "month"]].reset_index(drop=True))
    assert rmse(made["prediction"], later["units"] - noise(432)[later.index]) < 2
    stored = pickle.loads(pickle.dumps(model))
    np.testing.assert_allclose(stored.predict(later[["shop", "month"]]), made["prediction"], 1e-4)
    assert made.attrs["rmse"] < made.attrs["seasonal_naive_rmse"] / 4

    with pytest.warns(UserWarning, match="far outside"):
        lower, upper = model.predict_interval(later[["shop", "month"]].assign(shop=900).head(1))
    assert lower[0] < later["units"].quantile(0.2) < later["units"].quantile(0.8) < upper[0]


@pytest.mark.parametrize("count", [24, 36, 72])
def test_a_few_years_show_a_trend_and_a_december_peak(count):
    steps = np.arange(count + 12)
    truth = 200 + 2 * steps + 60 * (steps % 12 == 11)
    made = ahead(months(count + 12), truth + noise(count + 12), 12, interval=0.9)
    assert rmse(made["prediction"], truth[-12:]) < (3 if count == 72 else 5)
    assert ((made["lower"] < truth[-12:]) & (truth[-12:] < made["upper"])).all()


def test_a_step_is_followed():
    values = np.where(np.arange(160) < 120, 100, 160) + noise(160)
    assert abs(ahead(months(160, "D"), values, 20)["prediction"].mean() - 160) < 5


@pytest.mark.slow
def test_the_range_of_a_random_walk_grows_as_its_errors_do(monkeypatch):
    monkeypatch.setattr("contnet.series.posterior._SETTINGS_IF_CHEAP", _SETTINGS_IF_CHEAP)
    days = months(340, "B")
    made = ahead(days, 100 + noise(340, 1).cumsum(), 40, interval=0.9)
    widths = (made["upper"] - made["lower"]).to_numpy()
    assert made["time"].tolist() == days[-40:].tolist()
    assert widths[[0, -1]] == pytest.approx(3.29 * np.sqrt([1, 40]), rel=0.3)


@pytest.mark.slow
def test_a_fixed_holiday_and_month_ends_are_found():
    days = months(1826, "D")
    truth = 100 - 90 * (days.strftime("%m%d") == "1225") + 60 * days.is_month_end
    assert np.abs(ahead(days, truth + noise(1826), 365)["prediction"] - truth[-365:]).max() < 6


@pytest.mark.parametrize("as_text", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.slow
def test_hours_follow_the_local_clock(as_text):
    hours = pd.date_range("2024-03-24", "2024-04-02", freq="h", tz="Europe/Paris")
    truth = 10.0 + 50 * (hours.hour == 9)
    stamps = pd.Series(hours.map(pd.Timestamp.isoformat) if as_text else hours)
    count = 7 * 24 + 12
    model = fitted(stamps[:count], (truth + noise(len(hours), 1))[:count])
    for later in (stamps, hours.tz_localize(None), hours.tz_convert("UTC")):
        assert rmse(model.predict(pd.DataFrame({"time": later[count:]})), truth[count:]) < 2


@pytest.mark.parametrize(("given", "asked"), [("MS", "ME"), ("ME", "MS"), ("QE", "QS")])
def test_any_day_of_a_month_is_that_month(given, asked):
    truth = 100.0 + 50 * (np.arange(48) % 4 == 3)
    model = fitted(months(36, given), truth[:36] + noise(36, 1))
    assert rmse(model.predict(pd.DataFrame({"time": months(48, asked)[36:]})), truth[36:]) < 2


@pytest.mark.parametrize("year", [1970, 2024])
def test_a_mistyped_date_is_named_and_does_no_harm(year):
    days, truth = pd.Series(months(90, "D")), 100 + np.arange(90) / 2
    days[50] = days[50].replace(year=year)
    with pytest.warns(UserWarning, match="row 51, column 'time'.* far from all the other times"):
        made = ahead(days, truth + noise(90, 2), 10)
    assert rmse(made["prediction"], truth[-10:]) < 2


def test_a_straight_trend_goes_on_far_beyond_the_table():
    model = fitted(np.arange(60), 100 + np.arange(60) + noise(60, 2))
    with pytest.warns(UserWarning, match="far outside"):
        lower, upper = model.predict_interval(pd.DataFrame({"time": [150, 297, 2000]}))
    assert (lower < [250, 397, 2100]).all()
    assert (upper > [250, 397, 2100]).all()


def test_periods_and_an_index_of_dates_are_dates():
    values, dates = 50 + 2 * np.arange(30) + noise(30, 1), months(33)
    plain = ahead(dates, np.r_[values, 0, 0, 0], 3)["prediction"]
    periods = ahead(dates.to_period(), np.r_[values, 0, 0, 0], 3)
    assert periods["time"].tolist() == dates.to_period()[30:].tolist()
    np.testing.assert_allclose(periods["prediction"], plain)
    model = fitted(dates.to_period()[:30], values)
    np.testing.assert_allclose(model.predict(periods[["time"]]), plain, rtol=0.01)
    rows = pd.DataFrame({"same": 1.0}, dates)
    model = LearnedPriorRegressor().fit(rows[:30], values, times=rows.index[:30])
    np.testing.assert_allclose(model.predict(rows[30:]), plain, rtol=0.01)


@pytest.mark.parametrize("freq", ["15min", "h", "D", "B", "W", "2W", "MS", "ME", "QS", "QE", "YS"])
def test_the_future_times_go_on_at_the_frequency(freq):
    days = ((months(16, freq) - pd.Timestamp(0)) / pd.Timedelta(days=1)).to_numpy()
    timeline = Timeline.of(np.delete(days[:12], 5), np.zeros(11, int), are_dates=True)
    assert timeline.steps(days).tolist() == list(range(-11, 5))
    np.testing.assert_allclose(timeline.times(np.arange(-11, 5)), days, 0, 1e-8)


def test_months_written_as_numbers_go_on_into_the_next_year():
    digits = months(26).strftime("%Y%m").astype(int)
    made = ahead(digits, np.arange(26.0), 4)
    assert made["time"].tolist() == [201611, 201612, 201701, 201702]
    assert made["prediction"].tolist() == pytest.approx([22, 23, 24, 25], abs=0.25)


def test_a_forecast_goes_on_past_the_last_year_of_nanoseconds():
    past = {"year": pd.date_range("2250", periods=10, freq="YS", unit="ns"), "y": range(10)}
    assert forecast(past, time="year", horizon=5)["year"].iloc[-1].year == 2264


def test_gaps_tiny_series_and_zeros_go_together():
    random, steps = np.random.default_rng(0), np.arange(60)
    truth = 1e6 + 1e5 * np.sin(steps * np.pi / 6)
    parts = {
        "gaps": pd.Series(truth + noise(60, 1e3), months(60))[:48][random.random(48) < 0.7],
        "three": pd.Series([5.0, 6.0, 5.5], months(48)[-3:]),
        "one": pd.Series([7.0], months(48)[-1:]),
        "zeros": pd.Series(random.poisson(3, 48) * (random.random(48) < 0.2), months(48)),
        "none": pd.Series(0.0, months(48)),
    }
    table = pd.concat(parts, names=["name", "month"]).to_frame("y")
    made = forecast(table, time="month", series="name", horizon=12, interval=0.8)
    each = dict(list(made.groupby("name")))
    assert (
        rmse(each["gaps"]["prediction"], truth[months(60).get_indexer(each["gaps"]["month"])]) < 5e3
    )
    assert each["three"]["prediction"].between(4.5, 7).all()
    assert (each["three"]["upper"] - each["three"]["lower"] > 0.5).all()
    assert each["one"]["prediction"].tolist() == pytest.approx([7] * 12)
    assert each["zeros"]["prediction"].between(0.1, 1.5).all()
    assert (each["zeros"]["lower"] == 0).all()
    assert each["none"]["upper"].max() < 1e-2


def panel(values):
    """A table of monthly series, from their `values` (series, months)."""
    index = pd.MultiIndex.from_product([range(len(values)), months(values.shape[1])])
    return pd.DataFrame({"y": values.ravel()}, index.set_names(["name", "time"])).reset_index()


def test_skewed_series_get_their_means_and_their_medians():
    sizes = np.geomspace(10, 100, 30)[:, None]
    table = panel(sizes * np.random.default_rng(0).lognormal(0, 0.8, (30, 48)))
    made = forecast(table, time="time", series="name", horizon=1, quantiles=0.5)
    shares = made[["prediction", "quantile_0.5"]].to_numpy() / sizes
    assert shares.mean(axis=0) == pytest.approx([np.exp(0.32), 1], rel=0.1)


def test_rare_counts_beside_large_ones_have_chances_that_fit_their_means():
    rates = np.r_[0, np.geomspace(0.03, 30, 19)]
    table = panel(np.random.default_rng(0).poisson(rates[:, None], (20, 60)))
    rows = table[["name", "time"]].astype({"name": str})
    model = LearnedPriorRegressor().fit(rows, table["y"], times=rows["time"])
    later = rows[::60].assign(time=months(61)[-1])
    means, chances = model.predict(later), model.predict_chance_above(later, 0).ravel()
    assert (chances <= means).all()
    assert np.abs(chances + np.expm1(-rates)).mean() < 0.05
    quantiles = model.predict_quantiles(later, (np.arange(200) + 0.5) / 200)
    assert quantiles.mean(axis=1) == pytest.approx(means, rel=0.2, abs=0.04)


def test_steady_growth_goes_on_and_its_error_is_claimed_at_todays_size():
    steps = np.arange(120)
    truth = 100 * np.exp(0.015 * steps + 0.2 * np.sin(steps * np.pi / 6))
    values = truth * np.random.default_rng(0).lognormal(0, 0.05, (8, 120))
    made = forecast(panel(values[:, :96]), time="time", series="name", horizon=24)
    assert made["prediction"].mean() == pytest.approx(truth[96:].mean(), rel=0.03)
    fresh = rmse(made["prediction"], values[:, 96:].ravel())
    assert made.attrs["rmse"] == pytest.approx(fresh, rel=0.2)


def test_a_single_series_of_three_points_has_a_range():
    made = ahead([1, 2, 3, 4], [5.0, 7.0, 6.0, 0], 1, interval=0.9).iloc[0]
    assert made["lower"] < 5 < made["prediction"] < 7 < made["upper"]


@pytest.mark.slow
def test_known_prices_count_and_unknown_ones_are_left_out(shops):
    table = pd.concat(shops).sort_values(["month", "shop"], ignore_index=True)
    table.insert(2, "price", np.random.default_rng(1).uniform(8, 12, len(table)))
    truth, is_later = table["units"] - 10 * table["price"] + 100, table["month"] >= "2020"
    table["units"] = truth.where(~is_later)
    assert rmse(forecast(table, time="month")["prediction"], truth[is_later]) < 5
    with pytest.warns(UserWarning, match="future is not given: 'price'"):
        blind = forecast(table[~is_later], time="month", series="shop", horizon=12)
    assert 8 < rmse(blind.sort_values(["month", "shop"])["prediction"], truth[is_later]) < 15


@pytest.mark.slow
def test_columns_that_wander_do_not_pass_for_causes_of_series_that_wander():
    errors = []
    for seed in range(4):
        values, *columns = np.random.default_rng(seed).normal(size=(3, 5, 60)).cumsum(axis=2)
        table = panel(values).assign(a=columns[0].ravel(), b=columns[1].ravel())
        is_later, given = table["time"] >= "2019", {"time": "time", "series": "name", "target": "y"}
        truth, table["y"] = table["y"][is_later], table["y"].mask(is_later)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "From rolling origins")
            made = [forecast(table, drop=dropped, **given) for dropped in ([], ["a", "b"])]
        errors.append([[rmse(each["prediction"], truth), each.attrs["rmse"]] for each in made])
    with_columns, without = np.mean(errors, axis=0)
    assert with_columns == pytest.approx(without, rel=0.04)


@pytest.mark.slow
def test_events_keep_their_columns_and_their_trend():
    random = np.random.default_rng(0)
    days, size = np.sort(random.uniform(0, 250, 400)), random.normal(size=400)
    values = 100 + days / 5 + 10 * size + noise(400, 1)
    times = pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")
    model = fitted(times[:320], values[:320], size=size[:320])
    later = pd.DataFrame({"time": times, "size": size})[320:]
    lower, upper = model.predict_interval(later)
    assert rmse(model.predict(later), values[320:]) < 2
    assert np.mean((lower < values[320:]) & (values[320:] < upper)) > 0.8


@pytest.mark.parametrize(
    ("changed", "said"),
    [
        ({"series": (), "drop": "shop"}, "rows 1 and 61 are both for the same time. Name the"),
        ({"horizon": 0}, "`horizon` must be a whole number"),
        ({"horizon": True}, "`horizon` must be a whole number"),
        ({"series": (), "target": ["shop", "units"]}, "one `target`"),
        ({"time": "day"}, "`time`: the data frame has no column 'day'"),
        ({"series": "month"}, "only once"),
        ({"quantiles": 90}, "between 0 and 1"),
    ],
)
def test_bad_input_is_named(shops, changed, said):
    with pytest.raises(InputError, match=said):
        forecast(shops[0], **{"time": "month", "series": "shop"} | changed)


def test_a_repeated_row_is_named_with_its_series(shops):
    with pytest.raises(InputError, match="rows 3 and 361 are both for the same time and '13'"):
        forecast(pd.concat([shops[0], shops[0][2:3]]), time="month")


@pytest.mark.slow
def test_classes_in_time_are_judged_on_the_latest_rows():
    rows = pd.DataFrame({"day": months(80, "D"), "size": noise(80)})
    model = LearnedPriorClassifier().fit(rows[:60], rows["size"][:60] > 0, times=rows["day"][:60])
    assert model.held_out()["judged"].tolist() == [False] * 48 + [True] * 12
    assert model.score(rows[60:], rows["size"][60:] > 0) > 0.85


def test_classes_need_no_column_but_their_time():
    x = pd.DataFrame({"month": months(48)})
    labels = np.where(x["month"].dt.month.between(4, 9), "warm", "cold")
    model = LearnedPriorClassifier().fit(x[:36], labels[:36], times=x["month"][:36])
    assert np.mean(model.predict(x[36:]) == labels[36:]) > 0.8
