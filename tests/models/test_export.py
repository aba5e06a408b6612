"""An exported model answers as the full one does, says what it lost, and holds no training row."""

import io
import json
import pickle
import zipfile
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from scipy.special import log_softmax

from contnet import InputError, LearnedPriorClassifier, LearnedPriorRegressor, load_model
from contnet.learning.perceptron import activations, gradients
from contnet.models.columns.kinds.text import text_key
from contnet.models.export.pooling import pooled_rows
from contnet.models.export.teaching import Effort
from contnet.models.reports.effects import main_effects
from contnet.models.reports.summary import Summary
from contnet.models.target.link import Link

from support import ROOT
from support.tables import use_regions, use_settings

WORDS = ["good", "bad", "late", "cheap", "quick", "the", "box", "was", "very", "item"]


def table(count, seed=0):
    """Rows with a target `y`, which each of the columns but `day` moves."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "size": random.normal(1e6, 3, count),
            "gappy": np.where(random.random(count) < 0.2, np.nan, random.random(count)),
            "town": random.choice(["Oslo", "Rome", "Åre", None], count),
            "day": pd.Timestamp("2020-01-01")
            + pd.to_timedelta(random.integers(0, 900, count), "D"),
        }
    )
    signal = (
        np.sin((frame["size"] - 1e6) / 3) + frame["gappy"].fillna(1) + (frame["town"] == "Oslo")
    )
    return frame.assign(y=signal + random.normal(0, 0.3, count))


def hurry(patch, units=24, rows=3000, steps=120):
    use_settings(patch, steps=25, link_steps=5, priors=1)
    patch.setattr(Effort, "for_table", lambda _: Effort((units, units), rows, steps))


@pytest.fixture
def quick(monkeypatch):
    hurry(monkeypatch)


@cache
def pair(task):
    """A full model of 200 rows, and its export."""
    frame = table(200)
    frame.loc[:2, "town"] = "Secretville"
    with pytest.MonkeyPatch.context() as patch:
        hurry(patch)
        X, y = frame.drop(columns="y"), frame["y"]
        if task == "number":
            full = LearnedPriorRegressor().fit(X, y)
        else:
            full = LearnedPriorClassifier().fit(X, np.where(y > 1, "no", "yes"))
        return frame, full, full.export()


def contents(path):
    """All the numbers in a model file, and its JSON."""
    with zipfile.ZipFile(path) as archive:
        arrays = [np.load(io.BytesIO(archive.read(it))) for it in archive.namelist() if "npy" in it]
        text = archive.read("model.json").decode()
    numbers = []
    json.loads(text, parse_float=lambda number: numbers.append(float(number)))
    return np.concatenate([numbers, *(array.ravel() for array in arrays)]), text


def by_onnx(path, frame):
    session, given = onnxruntime.InferenceSession(path), {}
    for each in session.get_inputs():
        cells = frame[each.name]
        if cells.dtype.kind == "M":
            cells = (cells - pd.Timestamp("1970-01-01")) / pd.Timedelta(days=1)
        is_text = each.type == "tensor(string)"
        given[each.name] = cells.fillna("").to_numpy(object) if is_text else cells.to_numpy(float)
    return session.run(None, given)


def rmse(predictions, frame):
    return np.sqrt(np.mean((predictions - frame["y"]) ** 2))


@pytest.mark.parametrize("outputs", [1, 3])
def test_the_gradient_is_that_of_the_loss(outputs):
    random = np.random.default_rng(0)
    layers = [random.normal(size=shape) for shape in ((4, 5), (6, 4), (5, outputs))]
    rows, targets = random.normal(size=(7, 3)), random.dirichlet(np.ones(outputs), 7)
    weights = random.random((7, 1))

    def loss():
        made = activations(layers, rows)[-1]
        each = (made - targets) ** 2 / 2 if outputs == 1 else -targets * log_softmax(made, axis=1)
        return (weights * each).sum() / 7

    for layer, gradient in zip(layers, gradients(layers, rows, targets, weights), strict=True):
        before, step = loss(), 1e-7 * random.normal(size=layer.shape)
        layer += step
        assert loss() - before == pytest.approx((gradient * step).sum(), rel=1e-4)


def test_a_number_keeps_its_accuracy_and_its_ranges():
    (_, full, small), new = pair("number"), table(3000, seed=1)
    error, full_error = rmse(small.predict(new), new), rmse(full.predict(new), new)
    assert error < 1.1 * full_error
    claimed = small.per_target[0].claim.error / full.held_out_error_
    assert 1 < claimed == pytest.approx(error / full_error, abs=0.05)
    held = [new["y"].between(*model.predict_interval(new)).mean() for model in (full, small)]
    assert held[1] == pytest.approx(held[0], abs=0.03)


def test_a_poor_network_says_so_and_widens_its_ranges(monkeypatch):
    (_, full, _), new = pair("number"), table(3000, seed=1)
    hurry(monkeypatch, steps=3, rows=200)
    poor = full.export()
    error = rmse(poor.predict(new), new)
    assert error > 1.5 * rmse(full.predict(new), new)
    assert poor.per_target[0].claim.error == pytest.approx(error, rel=0.12)
    assert new["y"].between(*poor.predict_interval(new)).mean() > 0.85


def test_a_cell_that_was_never_missing_is_done_without():
    (_, full, small), new = pair("number"), table(1000, seed=1).assign(size=np.nan)
    with pytest.warns(UserWarning, match="never missing"):
        assert rmse(small.predict(new), new) < 1.15 * rmse(full.predict(new), new)
    with pytest.warns(UserWarning, match="never missing"):
        assert new["y"].between(*small.predict_interval(new)).mean() > 0.85


@pytest.mark.slow
def test_classes_keep_their_probabilities_sets_and_thresholds(monkeypatch):
    (_, full, small), new = pair("classes"), table(3000, seed=1)
    assert np.abs(small.predict_proba(new) - full.predict_proba(new)).mean() < 0.04
    assert small.best_threshold(miss_cost=4) == full.best_threshold(miss_cost=4)
    hurry(monkeypatch, steps=3, rows=200)
    rows, labels = np.arange(len(new)), (new["y"] <= 1).astype(int)
    models = full, small, full.export()
    held = [model.predict_label_set(new, 0.95)[rows, labels].mean() for model in models]
    assert min(held[1:]) > held[0] - 0.02


@pytest.mark.parametrize("task", ["number", "classes"])
def test_the_file_holds_no_cell_target_or_rare_category(task):
    frame, full, small = pair(task)
    cells = frame[["size", "gappy", "y"]].to_numpy().ravel()
    for model, holds in ((full, True), (small, False)):
        model.save("model.npz")
        numbers, text = contents("model.npz")
        assert np.isin(cells, numbers).any() == holds
        assert ("Secretville" in text) == holds
    assert "Oslo" in text
    new = table(20, seed=1)
    for copy in (load_model("model.npz"), pickle.loads(pickle.dumps(small))):
        assert (copy.predict(new) == small.predict(new)).all()
    with pytest.warns(UserWarning, match="rare or not seen in training"):
        small.predict(frame[:1])


def test_the_only_cell_of_a_column_is_not_kept():
    pooled = pooled_rows(np.array([[4321.9], *[[np.nan]] * 9]), ["number"])
    np.testing.assert_array_equal(pooled[:2, 0], [4000, np.nan])


@pytest.mark.parametrize("task", ["number", "classes"])
@pytest.mark.slow
def test_onnx_gives_what_contnet_does(task):
    (_, _, small), new = pair(task), table(200, seed=1)
    new.loc[:3, ["size", "town"]] = [[np.nan, "Paris"], [1e9, ""], [-5.0, "Oslo "], [1e6, None]]
    new.loc[4:7, ["size", "gappy"]] = [[-9999, 999], [9999999, -99.9], [1e6, 1e30], [1e6, 50]]
    assert small.export("small.onnx") is small
    with pytest.warns(UserWarning, match="not seen|far outside|as missing"):
        expected = small.predict(new), task == "classes" and small.predict_proba(new)
    found = by_onnx("small.onnx", new)
    if task == "classes":
        assert (found[0] == expected[0]).all()
    np.testing.assert_allclose(found[-1], expected[task == "classes"], atol=1e-5)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_onnx_takes_the_numbers_of_a_first_model_file(quick):
    folder = ROOT / "tests/fixtures/6cff80c"
    small = load_model(folder / "numbers.npz").export("old.onnx")
    new = pd.read_csv(folder / "new-rows.csv", parse_dates=["day"])
    np.testing.assert_allclose(by_onnx("old.onnx", new)[0], small.predict(new), atol=1e-4)


def test_the_page_draws_no_effect_for_the_categories_that_were_left_out(quick):
    towns = pd.DataFrame({"town": ["Oslo"] * 8 + ["Rome"] * 8 + ["Bern", "Lima"] * 3})
    full = LearnedPriorRegressor().fit(towns, towns["town"].map(lambda town: ord(town[0])))
    small = full.export()
    (effect,) = main_effects(Summary.of(small.schema, small.per_target[0]))
    assert effect.column.categories == ("Oslo", "Rome")
    assert effect.values.tolist() == [0, 1]


def test_onnx_bends_the_probabilities_as_contnet_does():
    small, new = pair("classes")[2], table(50, seed=1)
    link = Link(gain=0.3, bend=2, luck=0.4)
    bent = replace(small, per_target=(replace(small.per_target[0], link=link),))
    bent.export("bent.onnx")
    assert np.abs(bent.predict_proba(new) - small.predict_proba(new)).max() > 0.01
    np.testing.assert_allclose(by_onnx("bent.onnx", new)[-1], bent.predict_proba(new), atol=1e-5)


@pytest.mark.parametrize("task", ["number", "classes"])
def test_explaining_through_the_first_layer_equals_the_plain_way(task, monkeypatch):
    (_, _, small), new = pair(task), table(8, seed=1)
    quick = small.explain(new).filter(like="contribution_")
    monkeypatch.setattr("contnet.models.explain.shapley.NetworkMachine", type(None))
    np.testing.assert_allclose(quick, small.explain(new)[quick.columns], atol=1e-5)
    assert quick.abs().to_numpy().max() > 0.1


@pytest.mark.slow
def test_the_commands_take_an_exported_model(contnet, quick):
    frame, full, _ = pair("number")
    full.save("model.npz")
    frame[5:25].to_csv("new.csv", index=False)
    said = contnet("export", "model.npz", "-o", "small.npz").out
    assert f"(full model: {full.held_out_error_:.4g}," in said
    assert "1 rare category of 'town'" in said
    assert "no formal guarantee of privacy" in said
    assert "quantile_0.1" in contnet("predict", "small.npz", "new.csv", "--quantiles", 0.1).out
    assert "rmse" in contnet("evaluate", "small.npz", "new.csv", "--json").out
    assert "Size: no training rows" in contnet("inspect", "small.npz").out
    reasons = pd.read_csv(io.StringIO(contnet("explain", "small.npz", "new.csv").out))
    total = reasons["baseline"] + reasons.filter(like="contribution_").sum(axis=1)
    np.testing.assert_allclose(total, reasons["prediction"], atol=1e-5)
    refused = contnet("explain", "small.npz", "new.csv", "--training-rows", 2)
    assert (refused.status, "exported" in refused.err) == (2, True)
    with pytest.raises(InputError, match="exported"):
        load_model("small.npz").held_out()


@pytest.mark.slow
def test_a_forecast_is_refused(quick):
    frame = table(60)
    full = LearnedPriorRegressor().fit(frame[["size", "day"]], frame["y"], times=frame["day"])
    with pytest.raises(InputError, match=r"forecast cannot be exported.* later"):
        full.export("small.npz")
    assert not Path("small.npz").exists()


@pytest.mark.slow
def test_the_fixed_prior_with_several_targets_and_a_code_for_missing(contnet, quick):
    frame, new = (it.assign(z=np.exp(it["y"])) for it in (table(150), table(200, seed=1)))
    frame.fillna({"gappy": -99}).to_csv("train.csv", index=False)
    flags = ["--prior", "fixed", "--target", "y", "--target", "z", "--missing", "-99"]
    assert contnet("fit", "train.csv", *flags, "-o", "model.npz").status == 0
    full, new = load_model("model.npz"), new.fillna({"gappy": -99})
    small = full.export("small.onnx")
    gaps = small.predict(new) - full.predict(new)
    assert (gaps.std(axis=0) < 0.2 * new[["y", "z"]].std()).all()
    np.testing.assert_allclose(np.transpose(by_onnx("small.onnx", new)), small.predict(new), 1e-4)


@pytest.mark.slow
def test_many_categories_keep_their_effects(monkeypatch):
    hurry(monkeypatch, rows=6000, steps=200)
    random = np.random.default_rng(0)
    shops, effects = random.integers(90, size=1400), random.normal(size=90)
    frame = pd.DataFrame({"shop": [f"shop {chr(65 + at % 26) * (1 + at // 26)}" for at in shops]})
    frame = frame.assign(x=random.normal(size=1400), y=np.exp(effects[shops] / 2))
    X, new = frame[["shop", "x"]][:1200], frame[1200:]
    full = LearnedPriorRegressor(scale="log", categorical="shop").fit(X, frame["y"][:1200])
    small = full.export("small.onnx")
    assert len(small.schema.features[0].categories) > 80
    assert rmse(small.predict(new), new) < rmse(full.predict(new), new) + 0.1 * new["y"].std()
    new.loc[1200, "shop"] = None
    np.testing.assert_allclose(by_onnx("small.onnx", new)[0], small.predict(new), 1e-4)


@pytest.mark.slow
def test_text_is_exported_without_its_texts_and_refused_by_onnx(monkeypatch):
    hurry(monkeypatch, rows=6000, steps=200)
    random = np.random.default_rng(0)
    notes = pd.Series([" ".join(random.choice(WORDS, 6)) for _ in range(500)])
    notes[:120] = notes[120:160].tolist() * 3
    frame = pd.DataFrame({"note": notes, "y": notes.str.count("good") + random.normal(0, 0.3, 500)})
    full, new = LearnedPriorRegressor().fit(frame[["note"]][:300], frame["y"][:300]), frame[300:]
    with pytest.raises(InputError, match=r"ONNX cannot take text.*'note'"):
        full.export("small.onnx")
    small = full.export("small.npz")
    assert rmse(small.predict(new), new) < 1.15 * rmse(full.predict(new), new)
    full.save("model.npz")
    keys = notes.map(text_key)
    assert np.isin(keys, contents("model.npz")[0]).any()
    assert not np.isin(keys, contents("small.npz")[0]).any()
    assert "good (+" in " ".join(small.explain(new[:9])["words_note"])


@pytest.mark.slow
def test_the_size_does_not_grow_with_the_rows_even_of_a_very_large_table(monkeypatch):
    hurry(monkeypatch, rows=4000, steps=150)
    use_regions(monkeypatch, sample=900, region=1000)
    sizes, new = [], table(1000, seed=1)
    for count in (900, 4000):
        frame = table(count)
        full = LearnedPriorRegressor().fit(frame.drop(columns="y"), frame["y"])
        assert rmse(full.export("small.npz").predict(new), new) < 1.1 * rmse(full.predict(new), new)
        sizes.append(Path("small.npz").stat().st_size)
    assert full._model.per_target[0].machine.regions
    assert sizes[1] < 1.05 * sizes[0]


@pytest.mark.slow
def test_every_released_model_is_exported_or_is_a_forecast(monkeypatch):
    hurry(monkeypatch, rows=200, steps=3)
    paths = [it for it in (ROOT / "tests/fixtures").rglob("*.npz") if "model.json" in np.load(it)]
    assert len(paths) > 10
    for full in map(load_model, sorted(paths)[::3]):
        if full.per_target[0].claim.validation != "time":
            full.export("small.npz")
            assert load_model("small.npz").targets == full.targets
