"""The model of time against the plain way, and its calendar against other libraries."""

import numpy as np
import pandas as pd
import pytest
from dateutil.easter import easter

from contnet.series import posterior
from contnet.series.holidays import Holidays
from contnet.series.panel import find_period, seasonal_naive, without_jump
from contnet.series.prior import draw_settings, variogram
from contnet.series.search import Sampler


@pytest.mark.parametrize("setting", range(4))
def test_one_factor_serves_short_series_and_gaps_exactly(setting):
    random = np.random.default_rng(setting)
    histories = random.normal(size=(4, 30)).cumsum(axis=1)
    histories[1, 17:] = histories[2, [3, 4, 11]] = histories[3, [1, 9, *range(20, 30)]] = np.nan
    scales = posterior._Scales.of(histories, may_curve=False)
    (group,) = posterior._groups(histories, scales, [4])
    curve = variogram(draw_settings([4], 4)[setting], [4], 40)
    logs = group.evidence(curve, 0.8)[0]
    for rows, means, variances in group.forecasts(curve, np.ones(4, bool), 5):
        for row, mean, variance in zip(rows, means[0], variances[0], strict=True):
            lags = np.flatnonzero(np.isfinite(histories[row]))[1:]
            changes = (histories[row, lags] - histories[row, 0]) / scales.sizes[row]
            at, count, g = np.r_[lags, -np.arange(1, 6)], len(lags), curve.whole
            kernel = g[abs(at)] + g[abs(at)][:, None] - g[abs(at - at[:, None])]
            past, cross = kernel[:count, :count], kernel[:count, count:]
            weights = np.linalg.solve(past, changes)
            plain = count * np.log(weights @ changes / count) + np.linalg.slogdet(past)[1]
            left = np.diag(kernel[count:, count:] - cross.T @ np.linalg.solve(past, cross))
            assert logs[row] == pytest.approx(-plain / 2, abs=1e-4)
            np.testing.assert_allclose(mean, weights @ cross, atol=1e-5)
            # The recent innovations' size gives way to that of all of them.
            overall, fading = weights @ changes / count, 1 + (np.arange(1, 6) / group.span) ** 2
            recent = overall + (variance / left - overall) * fading
            np.testing.assert_allclose(recent, recent[0], rtol=1e-4)


def test_holidays_that_move_are_found_and_noise_has_none():
    days = pd.date_range("2015", "2021-12-31")
    times = ((days - pd.Timestamp(0)).days).to_numpy(float)
    fridays = pd.to_datetime([easter(year) for year in range(2015, 2022)]) - pd.Timedelta(days=2)
    thursdays = (days.month == 11) & (days.day_of_week == 3) & (days.day > 21) & (days.day < 29)
    truth = 20.0 * thursdays - 10 * days.isin(fridays) + 5 * days.is_month_end
    truth -= 90 * (days.strftime("%m%d") == "1225")
    noise = np.random.default_rng(0).normal(size=len(days))
    holidays, _ = Holidays.find(times[:-365], (truth + noise)[:-365])
    assert np.abs(holidays(times) - truth)[-365:].max() < 1.5
    assert not len(Holidays.find(times, noise)[0].rules)


@pytest.mark.parametrize(("length", "cycle", "since"), [(400, 7, 20), (48, 12, 6), (40, 1, 10)])
def test_a_jump_is_found_beside_noise_and_an_outlier(length, cycle, since):
    random, lags = np.random.default_rng(0), np.arange(length)
    calm = random.normal(100, 4, (50, length)) + 20 * np.sin(2 * np.pi * lags / cycle) - lags / 4
    calm[:, 30] += 40
    jumped = calm - 60 * (lags >= since) + 50 * (lags >= 200)
    assert np.mean(np.abs(without_jump(jumped, cycle) - calm).max(axis=1) < 15) > 0.9
    for others in (calm, random.normal(size=calm.shape).cumsum(axis=1)):
        assert (without_jump(others, cycle) == others).all(axis=1).mean() > 0.95


def test_the_seasonal_naive_forecast_looks_past_gaps():
    histories = np.array([[9, 8, np.nan, 6, 5, 4], [3, 2, np.nan, np.nan, np.nan, np.nan]])
    assert seasonal_naive(histories, 3, 4).tolist() == [[4, 8, 9, 4], [3, 2, 3, 3]]


def test_a_period_is_found_in_numbered_times_only_if_there_is_one():
    noise = np.random.default_rng(0).normal(size=(1, 120))
    assert find_period(noise + 20 * np.sin(np.arange(120) * np.pi / 6)) == (12,)
    assert find_period(noise + 20 * (np.arange(120) % 7 == 0)) == (7,)
    assert find_period(noise) == find_period(noise.cumsum(axis=1)) == ()


def test_sampled_settings_give_the_posterior_and_not_a_sharper_one():
    def likelihoods(settings):
        return np.exp(-(((settings[:, :3] - 0.3) / 0.06) ** 2).sum(axis=1) / 2)

    settings = draw_settings([], 512)
    sampler = Sampler(settings)
    for _ in range(6):
        settings = np.r_[settings, sampler.extend(sampler.prior * likelihoods(settings), 256)]
    weights = sampler.prior * likelihoods(settings)
    means = np.average(settings, axis=0, weights=weights)
    deviations = np.average((settings - means) ** 2, axis=0, weights=weights) ** 0.5
    assert means == pytest.approx([0.3] * 3 + [0.5] * 4, abs=0.03)
    assert deviations == pytest.approx([0.06] * 3 + [12**-0.5] * 4, rel=0.1)
