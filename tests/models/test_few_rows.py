"""The short cut for a few rows gives what the usual way gives: values, warnings and errors."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from contnet import InputError, LearnedPriorRegressor
from contnet.models.table.few_rows import FewRows

ROW = {"size": 0.25, "gaps": 0.5, "town": "Oslo", "code": 7, "sold": True}
PLAIN = [{}, {"size": 1}, {"gaps": None}, {"gaps": np.nan}, {"other": "x"}, {"code": "8"}]
ODD = [
    *({"size": cell} for cell in (None, 50.0, np.inf, 10**400, "0.25", "big", True, pd.NA)),
    *({"town": cell} for cell in ("oslo ", "Bern", "", None, 3.5)),
    {"code": 7.0},
    {"size": np.float32(0.1)},
]


@pytest.fixture(scope="module")
def estimator():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.random((40, 2)), columns=["size", "gaps"])
    X = X.assign(town=["Oslo", "Rome"] * 20, code=[7, 7, 8, 9] * 10, sold=X["gaps"] > 0.4)
    X.loc[:5, "gaps"] = np.nan
    y = X["size"] + X["code"] + X["sold"] + (X["town"] == "Oslo") + X["gaps"].fillna(2)
    return LearnedPriorRegressor(categorical="code").fit(X, y)


def outcome(estimator, rows):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            numbers = [estimator.predict(rows), *estimator.predict_interval(rows, 0.8)]
        except (InputError, OverflowError) as error:
            return [], [str(error)]
    return numbers, [str(warning.message) for warning in caught]


@pytest.mark.parametrize(
    "form", [dict, lambda row: [ROW, row], lambda row: pd.DataFrame([row], dtype=object)]
)
@pytest.mark.parametrize("change", PLAIN + ODD, ids=lambda change: str(change)[:24])
def test_both_ways_agree(estimator, monkeypatch, form, change):
    rows = form(dict(reversed((ROW | change).items())))
    if any(change is own for own in PLAIN):
        assert estimator._model._few_rows(rows)
    numbers, said = outcome(estimator, rows)
    monkeypatch.setattr(FewRows, "__call__", lambda *_: None)
    usual_numbers, usually_said = outcome(estimator, rows)
    assert said == usually_said
    assert_allclose(numbers, usual_numbers, rtol=1e-12)


def test_an_absent_or_repeated_column_is_still_refused(estimator):
    frame = pd.DataFrame([ROW])
    with pytest.raises(InputError, match="lacks 1 column"):
        estimator.predict({name: ROW[name] for name in list(ROW)[1:]})
    with pytest.raises(InputError, match="2 columns are named"):
        estimator.predict(pd.concat([frame, frame[["size"]]], axis=1))
