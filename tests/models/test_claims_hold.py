"""A small run of the benchmark that holds every claim against fresh rows."""

import importlib
from dataclasses import replace

import pytest

from contnet import LearnedPriorRegressor

from support import ROOT
from support.tables import use_settings

pytestmark = pytest.mark.slow


@pytest.fixture
def calibration(monkeypatch):
    """Its priors are learnt in few steps. A claim must hold however good the model is."""
    monkeypatch.syspath_prepend(ROOT)
    use_settings(monkeypatch, steps=20, link_steps=5, batch_rows=128, early_batch_rows=128)
    module = importlib.import_module("benchmarks.calibration")
    monkeypatch.setattr(module, "_FRESH_ROWS", 600)
    return module


def failures(calibration, cases, kind):
    table = calibration.pooled(calibration.measured(cases), kind)
    return table[table["fails"]]


def test_no_claim_fails_for_any_kind_of_target(calibration):
    failed = failures(calibration, calibration.cases({200: 4}), ["target"])
    # The likeliest of many classes is too sure on a few hundred rows: see docs/performance.md.
    is_known = (failed["target"] == "ten classes") & (failed["part"] >= "from 0.3")
    is_known &= (failed["claim"] == "chances") & (failed["gap"] > -0.15)
    assert is_known.all(), failed.to_string()


def test_a_tiny_table_is_not_hopeful(calibration):
    cases = calibration.cases({15: 5}, ["smooth", "counts", "two classes"])
    failed = failures(calibration, cases, ["target"])
    assert failed.empty, failed.to_string()


def test_ranges_that_are_too_narrow_are_found(calibration, monkeypatch):
    usual = LearnedPriorRegressor.predict_interval
    monkeypatch.setattr(
        LearnedPriorRegressor, "predict_interval", lambda self, x, level: usual(self, x, level / 2)
    )
    cases = (replace(case, columns="numbers") for case in calibration.cases({100: 3}, ["smooth"]))
    assert {"50%", "90%"} <= set(failures(calibration, cases, ["target"])["claim"])
