import io
import json
import pickle
import re
import zipfile
from dataclasses import asdict
from pathlib import Path
from random import Random

import numpy as np
import pandas as pd
import pytest

from contnet import InputError
from contnet.arrays import no_progress
from contnet.kernels import KERNELS
from contnet.models.fit.options import FitOptions
from contnet.models.fit.recipe import fit_targets
from contnet.models.storage.model_file import load_model
from contnet.models.training.roles import DataOptions
from contnet.models.training.table import read_training_table
from contnet.stored import CLASSES, layout_of

from support import ROOT
from support.fuzzing import damaged, damaged_inside
from support.released import assert_same_answers
from support.user_files import HEADER, as_npz, load, sample_rows, save

FIXTURES = ROOT / "tests" / "fixtures"
CLASSIFIER = FIXTURES / "classifier-v1.npz"


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("target", ["kind", "depth"])
def test_a_model_comes_back_as_it_was(kernel, target):
    rows = sample_rows()
    dataset = load([HEADER, *rows, *rows[:3] * 5], target=target)
    model = fit_targets([dataset], no_progress, FitOptions(kernel=kernel))
    model.save(Path("first"))
    loaded = load_model("first")
    assert loaded.schema == model.schema
    assert len(model.per_target[0].recall) == 3
    np.testing.assert_equal(asdict(loaded), asdict(model))
    loaded.save(Path("second"))
    assert Path("second").read_bytes() == Path("first").read_bytes()


def test_a_path_may_begin_with_a_tilde(monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(FIXTURES))
    assert load_model(f"~/{CLASSIFIER.name}").schema == load_model(CLASSIFIER).schema


def test_numpy_reads_it_without_pickle_and_pixels_take_a_byte():
    pixels = np.random.default_rng(0).integers(0, 256, (9, 4))
    dataset = load(as_npz(X=pixels, y=np.arange(9)), standardize=False)
    fit_targets([dataset], no_progress, FitOptions()).save("model.npz")
    with np.load("model.npz", allow_pickle=False) as content:
        assert json.loads(content["model.json"])["version"] == 5
        assert content["targets.0.machine.rows"].dtype == np.uint8
        assert sorted(content["targets.0.machine.rows"].tolist()) == sorted(pixels.tolist())


@pytest.mark.parametrize(
    ("name", "options"), [("classifier", ["--proba"]), ("regressor", ["--interval", 0.8])]
)
def test_files_of_version_1_predict_as_they_did_when_written(contnet, name, options):
    """The fixtures were fitted to synthetic rows. Never write them again."""
    outcome = contnet("predict", FIXTURES / f"{name}-v1.npz", FIXTURES / "new-rows.csv", *options)
    expected = pd.read_csv(FIXTURES / f"{name}-v1.csv")
    assert_same_answers(pd.read_csv(io.StringIO(outcome.out)), expected, rtol=1e-5)


def altered(document=None, source=CLASSIFIER, **arrays):
    """The fixture with some of its JSON or arrays replaced. An array of `None` is left out."""
    with np.load(source) as content:
        members = dict(content) | arrays
    text = json.dumps(json.loads(members.pop("model.json")) | (document or {}))
    path = save(as_npz(**{name: array for name, array in members.items() if array is not None}))
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("model.json", text)
    return path


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"document": {"version": 6, "names": None}}, "model format 6.*Upgrade"),
        ({"document": {"format": "other"}}, "format is unknown"),
        ({"document": {"names": ["a"]}}, "positions"),
        ({"document": {"kernel": {"name": "sign", "parameter": -1}}}, "kernel.parameter"),
        ({"document": {"target": {"position": 3, "kind": "date"}}}, "target"),
        ({"bias": None}, "bias"),
        ({"bias": np.zeros(3)}, "bias has the shape"),
        ({"bias": np.array([0, np.nan])}, "bias is not finite"),
        ({"bias": np.array([{}, {}])}, "Object arrays cannot be loaded"),
        ({"sources": np.arange(5)}, "sources refers to"),
        ({"levels": np.arange(5)}, "no category"),
    ],
)
def test_a_newer_or_inconsistent_file_is_refused(changes, message):
    assert load_model(altered()).schema.classes == ("ant", "bee")
    with pytest.raises(InputError, match=message):
        load_model(altered(**changes))


@pytest.fixture(scope="module", params=["classes", "numbers"])
def learned(request, tmp_path_factory):
    """A model with a learned prior, missing cells and recalled rows; its file; some new rows."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"x": random.normal(size=70), "town": random.choice(["a", "b"], 70)})
    frame.loc[3, "x"] = np.nan
    y = frame["x"].fillna(0) + 0.5 * random.normal(size=70)
    frame, rows = frame.assign(y=y > 0 if request.param == "classes" else y), np.r_[:50, [0] * 6]
    folder = tmp_path_factory.mktemp("learned")
    frame.iloc[rows].to_csv(folder / "train.csv", index=False)
    dataset = read_training_table(folder / "train.csv", DataOptions())
    model = fit_targets([dataset], no_progress, FitOptions(prior="learned"))
    model.save(folder / "model.npz")
    return model, folder / "model.npz", frame.drop(columns="y")


def test_a_learned_model_comes_back_as_it_was(learned):
    model, path, frame = learned
    loaded = load_model(path)
    method = "predict_proba" if len(model.classes) else "predict_interval"
    np.testing.assert_array_equal(*(getattr(each, method)(frame) for each in (model, loaded)))
    pd.testing.assert_series_equal(loaded.importances, model.importances)
    assert len(loaded.per_target[0].recall) == 1
    loaded.save(Path("second"))
    assert Path("second").read_bytes() == path.read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "still_valid"),
    [
        (lambda _: None, []),
        # No other array has an entry for each of these, so a shorter list is a model too.
        (lambda array: array[:-1], ["targets.0.imputer.donors", "targets.0.imputer.numbers"]),
        (lambda array: np.full(array.shape, np.inf), []),
        (np.atleast_3d, []),
    ],
    ids=["absent", "short", "infinite", "axes"],
)
def test_no_array_of_a_learned_model_can_be_wrong_unnoticed(learned, change, still_valid):
    _, path, _ = learned
    with np.load(path) as content:
        arrays = {name: content[name] for name in content if name != "model.json"}
    assert load_model(altered(source=path)).per_target[0].machine.parts
    accepted = []
    for name, array in arrays.items():
        if array.size and not re.match(r".*parts\.[1-9]", name):  # The first part stands for all.
            try:
                load_model(altered(source=path, **{name: change(array)}))
                accepted.append(name)
            except InputError:
                pass
    assert accepted == still_valid


def test_a_learned_model_needs_its_record_and_its_own_rows(learned):
    _, path, _ = learned
    with pytest.raises(InputError, match="does not belong"):
        load_model(altered({"targets": [{"type": "link"}]}, path))
    with pytest.raises(InputError, match="judged refers to something"):
        load_model(altered(source=path, **{"targets.0.held_out.judged": np.full(50, 99)}))


@pytest.mark.parametrize("content", [b"", b"x,y\n", as_npz(X=np.eye(2))], ids=range(3))
def test_other_files_are_not_models(content):
    with pytest.raises(InputError, match="not a contnet model"):
        load_model(save(content))


@pytest.mark.slow
@pytest.mark.parametrize("damage", [damaged, damaged_inside])
def test_fuzzing(contnet, damage):
    """Checksums catch damage. Where they were made to match, the output is at least usable."""
    rows = FIXTURES / "new-rows.csv"
    right = contnet("predict", CLASSIFIER, rows, "--proba").out
    statuses = set()
    for seed in range(300):
        path = save(damage(CLASSIFIER.read_bytes(), Random(seed)))
        outcome = contnet("predict", path, rows, "--proba")
        statuses.add(outcome.status)
        if outcome.status:
            assert (outcome.out, outcome.err.count("Error: ")) == ("", 1), seed
        elif damage is damaged:
            assert outcome.out == right, seed
        else:
            shares = pd.read_csv(io.StringIO(outcome.out)).iloc[:, 1:]
            np.testing.assert_allclose(shares.sum(axis=1), 1, atol=1e-5, err_msg=str(seed))
    assert statuses == {0, 2}


def test_an_array_whose_header_claims_too_many_rows_is_damage(contnet):
    Path("t.csv").write_text("x,y\n0,0.5\n1,1.5\n2,0.5\n")
    contnet("fit", "t.csv", "-o", "model")
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**12, 1)}
    np.lib.format.write_array_header_1_0(claim := io.BytesIO(), header)
    with zipfile.ZipFile("model") as whole, zipfile.ZipFile("damaged", "w") as damaged:
        for name in whole.namelist():
            damaged.writestr(
                name, claim.getvalue() if name.endswith("machine.rows.npy") else whole.read(name)
            )
    with pytest.raises(InputError, match="damaged"):
        load_model("damaged")


def test_no_stored_name_changes():
    """To rename a field, give `@stored` its former name. A new field needs a new format."""
    released = json.loads((FIXTURES / "format-5.json").read_text())
    assert {name: sorted(layout_of(CLASSES[name])[1].values()) for name in released} == released


def test_a_pickle_holds_the_model_file_and_names_no_class_of_the_model(learned):
    model, path, frame = learned
    content = pickle.dumps(model)
    assert path.read_bytes() in content
    assert b"contnet.models" not in content
    np.testing.assert_array_equal(pickle.loads(content).predict(frame), model.predict(frame))


def test_a_module_that_is_gone_gives_only_what_a_pickle_can_hold():
    with pytest.raises(ImportError):
        from contnet.models.model_file import load_model  # noqa: F401
    with pytest.raises(ImportError):
        from contnet.models.table_model import score_targets  # noqa: F401


def test_the_limit_on_a_files_json_does_not_lock_a_pickle(monkeypatch):
    model = load_model(CLASSIFIER)
    monkeypatch.setattr("contnet.data.files.MAX_MODEL_JSON_BYTES", 100)
    with pytest.raises(InputError, match="more bytes of JSON than the limit"):
        load_model(CLASSIFIER)
    assert pickle.loads(pickle.dumps(model)).schema == model.schema


def test_a_kind_of_column_that_this_contnet_lacks_is_named(monkeypatch):
    load_model(CLASSIFIER).save("model.npz")
    monkeypatch.delitem(CLASSES, "category")
    with pytest.raises(InputError, match="this contnet has no 'category'"):
        load_model("model.npz")
