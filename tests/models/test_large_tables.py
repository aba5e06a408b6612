"""Tables that are too large to hold, with the limits lowered so that a few thousand rows are."""

import json
import os
import pickle
import sys
import zipfile
from pathlib import Path
from string import ascii_lowercase

import numpy as np
import pandas as pd
import pytest

from contnet import InputError, LearnedPriorClassifier, LearnedPriorRegressor, load_model
from contnet.models.large import regional_fit
from contnet.models.large.sorting import lots
from contnet.models.large.work_folder import WorkFolder

from support.tables import use_regions, use_settings

ROWS, NOISE = 2500, 0.3


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    use_regions(monkeypatch)


def drawn(rows=ROWS, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(rows, 2)), columns=["a", "b"])
    frame["kind"] = random.choice(["p", "q", "r"], rows)
    signal = np.sin(2 * frame["a"]) * frame["b"] + (frame["kind"] == "q")
    return frame.assign(y=signal + NOISE * random.normal(size=rows))


def unsampled(count):
    """The places of some rows that the sample lacks, as a frame or a Parquet file counts them."""
    return np.flatnonzero(lots(np.arange(1, ROWS + 1)) > 0.5)[:count]


def rmse(predictions, truth):
    return float(np.sqrt(np.mean((predictions - truth) ** 2)))


def fitted(contnet, frame, *flags):
    frame.to_parquet("t.parquet", row_group_size=300)
    outcome = contnet("fit", "t.parquet", "-o", "m.npz", "--json", *flags)
    assert outcome.status == 0, outcome.err
    return load_model("m.npz"), json.loads(outcome.out)


@pytest.mark.slow
def test_every_row_is_fitted_and_each_door_gives_the_same_model(contnet):
    frame, new = drawn(), drawn(seed=1)
    model, said = fitted(contnet, frame, "--held-out", "held.csv")
    assert (said["targets"][0]["rows"], len(model.per_target[0].machine.regions)) == (ROWS, 5)
    assert not list(Path().glob("*.unfinished"))
    error = rmse(predictions := model.predict(new), new["y"])
    assert error < 1.2 * NOISE
    assert error == pytest.approx(model.per_target[0].claim.error, rel=0.25)

    held = pd.read_csv("held.csv")
    assert held["line"].tolist() == list(range(1, ROWS + 1))
    assert held["actual"].to_numpy() == pytest.approx(frame["y"])
    assert rmse(held["prediction"], held["actual"]) == pytest.approx(error, rel=0.07)
    assert rmse(*held.query("judged == 1")[["prediction", "actual"]].T.values) == pytest.approx(
        model.per_target[0].claim.error
    )

    estimator = LearnedPriorRegressor().fit(frame.iloc[:, :-1], frame["y"])
    for other in (estimator, *pickle.loads(pickle.dumps([estimator, model]))):
        assert other.predict(new.iloc[:, :-1]) == pytest.approx(predictions, abs=1e-9)
    assert model.predict(new[:1]) == pytest.approx(predictions[:1], abs=1e-5)
    model.save("again.npz")
    assert Path("again.npz").read_bytes() == Path("m.npz").read_bytes()

    rows = unsampled(3)
    explained = model.explain(frame.iloc[rows], training_rows=5)
    assert (explained.filter(like="line_").to_numpy() == rows[:, None] + 1).any(axis=1).all()


def test_a_region_is_read_only_when_it_is_needed(contnet):
    model, _ = fitted(contnet, frame := drawn())
    regions = model.per_target[0].machine.regions.partition(model.per_target[0].machine.rows)
    other = next(at for at in range(5) if at != regions[0])
    with zipfile.ZipFile("m.npz") as archive:
        place = (
            archive.getinfo(
                f"targets.0.machine.regions.each.{other}.coefficients.npy"
            ).header_offset
            + 400
        )
    content = bytearray(Path("m.npz").read_bytes())
    content[place] ^= 1
    Path("damaged.npz").write_bytes(content)
    damaged = load_model("damaged.npz")
    with pytest.raises(InputError, match=r"damaged\.npz is damaged"):
        damaged.predict(frame)
    Path("m.npz").unlink()
    assert rmse(model.predict(frame), frame["y"]) < 1.2 * NOISE
    Path("damaged.npz").write_bytes(b"")
    with pytest.raises(InputError, match="overwritten while in use"):
        damaged.predict(frame)


@pytest.mark.slow
def test_an_interrupted_fit_resumes_unless_the_table_has_changed(contnet, monkeypatch):
    (frame := drawn()).to_csv("t.csv", index=False)
    assert contnet("fit", "t.csv", "-o", "whole.npz").status == 0
    fit_region, calls = regional_fit.RegionFit.__call__, []

    def interrupted_once(job, source):
        calls.append(None)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return fit_region(job, source)

    monkeypatch.setattr(regional_fit.RegionFit, "__call__", interrupted_once)
    assert contnet("fit", "t.csv", "-o", "m.npz").status == 130
    assert [file.suffix for file in Path("m.npz.unfinished").rglob("*.*")] == [".npz"] * 2
    work = Path("m.npz.unfinished")
    assert os.name != "posix" or not any(p.stat().st_mode & 0o77 for p in (work, *work.rglob("*")))
    assert "Resumed: 2 of 5 regions" in contnet("fit", "t.csv", "-o", "m.npz").out
    assert (len(calls), Path("m.npz.unfinished").exists()) == (6, False)
    assert Path("m.npz").read_bytes() == Path("whole.npz").read_bytes()

    calls.clear()
    assert contnet("fit", "t.csv", "-o", "m.npz").status == 130
    frame.loc[np.flatnonzero(lots(np.arange(2, ROWS + 2)) > 0.5)[0], "y"] += 1e-6
    frame.to_csv("t.csv", index=False)
    assert "Resumed" not in contnet("fit", "t.csv", "-o", "m.npz").out
    assert len(calls) == 8


def test_a_class_that_the_sample_lacks_is_learnt_and_chances_are_calibrated():
    frame, new = drawn(), drawn(seed=1)
    labels = np.where(frame.pop("y") > 0.3, "high", "low").astype(object)
    labels[unsampled(3)] = "rare"
    model = LearnedPriorClassifier().fit(frame, labels)
    truth, chances = new.pop("y") > 0.3, model.predict_proba(new)
    assert model.classes_.tolist() == ["high", "low", "rare"]
    assert np.mean((chances[:, 0] > 0.5) != truth) < 0.17
    assert np.mean(chances.max(axis=1)) == pytest.approx(
        np.mean((chances[:, 0] > 0.5) == truth), abs=0.05
    )
    held = model.held_out()
    assert held["actual"].tolist() == labels.tolist()
    assert np.mean(held["prediction"] != labels) == pytest.approx(0.14, abs=0.04)


@pytest.mark.slow
def test_what_only_the_other_rows_hold_is_noticed(contnet):
    frame, rows = drawn(), unsampled(12)
    frame["y"] = np.exp(frame["y"])
    frame["c"] = frame.pop("b").astype(str)
    frame.loc[rows[:3], "y"], frame.loc[rows[3:5], "y"] = 0, np.nan
    frame.loc[rows[5], "a"], frame.loc[rows[6:9], "kind"] = 40, "s"
    frame.loc[rows[9], "c"], frame.loc[rows[10], "a"] = "oops", -9999
    frame["case"], frame["pair"] = np.arange(ROWS), [f"p{at % 2450}" for at in range(ROWS)]
    model, said = fitted(contnet, frame, "--target", "y", "--scale", "log")
    assert (said["targets"][0]["rows"], model.schema.features[0].span[1]) == (ROWS - 2, 40)
    assert "Categories that the sample lacks, taken as one: 3 cells in 'kind'" in said["notes"]
    assert [f"row {rows[9] + 1}, column 'c'" in own for own in said["warnings"]].count(True) == 1
    assert model.schema.features[0].span[0] > -5
    assert [column.name for column in model.schema.features] == ["a", "kind", "c"]
    assert any("Hardly repeats in the sample, ignored: 'pair'" in own for own in said["notes"])
    assert model.per_target[0].link.shift > 0
    assert rmse(model.predict(frame[100:]), frame["y"][100:]) < 0.7 * frame["y"].std()


def test_a_faulty_target_outside_the_sample_stops_the_fit_before_the_prior(contnet, monkeypatch):
    monkeypatch.delattr("contnet.models.fit.recipe.fit_learned")
    frame, (row,) = drawn().astype({"y": str}), unsampled(1)
    frame.loc[row, "y"] = "1.2.3"
    frame.to_parquet("t.parquet")
    outcome = contnet("fit", "t.parquet", "-o", "m.npz")
    assert outcome.status == 2
    assert f"row {row + 1}, column 'y': '1.2.3' is not a number" in outcome.err
    assert [file.name for file in Path().iterdir()] == ["t.parquet"]


@pytest.mark.slow
def test_groups_are_held_out_whole_in_every_region(contnet):
    random = np.random.default_rng(0)
    subjects = random.integers(100, size=ROWS)
    frame = pd.DataFrame(random.normal(size=(100, 2))[subjects], columns=["a", "b"])
    frame += 1e-3 * random.normal(size=frame.shape)
    frame = frame.assign(subject=subjects, y=random.normal(size=100)[subjects])
    model, _ = fitted(
        contnet, frame, "--group", "subject", "--drop", "subject", "--task", "regression"
    )
    held = model.held_out().query("judged")
    assert model.per_target[0].claim.error > 0.8 * held["actual"].std()


@pytest.mark.slow
def test_several_targets_weights_and_times(contnet):
    frame, new = drawn(), drawn(500, 1).assign(t=ROWS + 10)
    frame = frame.assign(t=np.arange(ROWS), z=frame["y"] + np.arange(ROWS) / 100, w=1.0)
    frame.loc[::5, ["y", "w"]] = 50, 0
    frame.loc[1::10, ["y", "w"]] = 5, 1e-6
    flags = "--target", "y", "--target", "z", "--weight", "w", "--time", "t"
    model, said = fitted(contnet, frame, *flags)
    assert [own["rows"] for own in said["targets"]] == [0.8 * ROWS] * 2
    predictions = model.predict(new)
    assert rmse(predictions[:, 0], new["y"]) < 2 * NOISE
    assert rmse(predictions[:, 1], new["y"] + 25.1) < 2 * NOISE
    held = model.held_out()
    assert held["prediction_z"].notna().any()
    assert held["prediction_z"][:500].isna().all()


@pytest.mark.slow
def test_a_table_of_few_distinct_rows_gives_their_means(contnet):
    random = np.random.default_rng(0)
    frame = pd.DataFrame((random.random((6000, 2)) < 0.1).astype(int), columns=["a", "b"])
    frame["y"] = 2 * (frame["a"] ^ frame["b"]) + NOISE * random.normal(size=6000)
    model, _ = fitted(contnet, frame)
    assert max(len(region.rows) for region in model.per_target[0].machine.regions.each) < 1200
    means = frame.groupby(["a", "b"], as_index=False).mean()
    assert model.predict(means) == pytest.approx(means["y"], abs=0.1)


def test_repeated_rows_are_recalled(contnet):
    random = np.random.default_rng(0)
    distinct = pd.DataFrame(random.normal(size=(250, 2))).add_prefix("x")
    distinct["y"] = random.choice(["no", "yes"], 250)
    model, _ = fitted(
        contnet, distinct.sample(ROWS, replace=True, random_state=0, ignore_index=True)
    )
    assert model.per_target[0].claim.error > 0.35  # On new rows it can only guess.
    assert np.mean(model.predict(distinct) == distinct["y"]) > 0.98


@pytest.mark.slow
@pytest.mark.parametrize("labelled", [3, 150, 1200])
def test_rows_without_a_target_do_not_thin_the_sample(contnet, labelled):
    frame = drawn()
    frame.loc[np.argsort(lots(np.arange(1, ROWS + 1)))[:-labelled], "y"] = np.nan
    frame["y"] = (
        frame["y"].to_numpy() if labelled < 1000 else drawn()["y"].where(frame.index < 1200)
    )
    model, said = fitted(contnet, frame)
    assert model.per_target[0].provenance.rows == labelled
    assert len(model.per_target[0].machine.rows) == pytest.approx(min(labelled, 400), rel=0.15)
    assert f"left out {ROWS - labelled:,} rows" in said["warnings"][-1]


@pytest.mark.slow
@pytest.mark.parametrize("flags", [(), ("--class-weight=balanced", "--task=classification")])
def test_a_rare_class_has_its_share_of_the_whole_table(contnet, flags):
    frame = drawn().assign(y=0)
    frame.loc[unsampled(30), "y"] = 1
    model, said = fitted(contnet, frame, *flags)
    assert model.classes.tolist() == [0, 1]
    share = 0.5 if flags else 30 / ROWS
    # The baseline is measured on the judged rows, each class of which has the whole table's weight.
    held_out = model.per_target[0].held_out
    is_rare = held_out.targets[held_out.judged] == 1
    by_class = np.where(is_rare, share / 30, (1 - share) / (ROWS - 30))
    judged_share = np.average(is_rare, weights=by_class * held_out.weights[held_out.judged])
    assert said["targets"][0]["baseline_error"] == pytest.approx(judged_share)
    assert judged_share == pytest.approx(share, rel=1 / 30)
    assert model.per_target[0].claim.error > 0.3 * share  # The class is noise.
    targets, weights = np.hstack(
        [(own.targets, own.weights) for own in model.per_target[0].machine.regions.each]
    )
    assert np.average(targets, weights=weights) == pytest.approx(share)


def test_a_wild_target_and_a_missing_time_outside_the_sample_are_named(contnet, monkeypatch):
    monkeypatch.setattr("contnet.models.fit.recipe.fit_targets", lambda *_: sys.exit(7))
    frame, (row,) = drawn().assign(t=np.arange(ROWS) * 1.0), unsampled(1)
    frame.loc[row, "y"] = 99999
    frame.to_parquet("t.parquet")
    assert f"row {row + 1} (99,999)" in contnet("fit", "t.parquet", "--target", "y", "-o", "m").err
    frame.loc[row, "t"] = np.nan
    frame.to_parquet("t.parquet")
    outcome = contnet("fit", "t.parquet", "--target", "y", "--time", "t", "-o", "m")
    assert f"row {row + 1}, column 't': the time is missing" in outcome.err


@pytest.mark.slow
def test_no_budget_is_refused_that_is_larger_than_one_that_is_accepted(contnet, monkeypatch):
    use_settings(monkeypatch, most_rows_held=500_000, sample_rows=100_000)
    monkeypatch.setattr("contnet.data.files.CELLS_PER_BLOCK", 250_000)
    monkeypatch.setattr("contnet.models.fit.trial.Trial.learn", lambda *_: sys.exit(7))
    frame = drawn(100_000)
    frame.assign(y=pd.qcut(frame["y"], 26, [*ascii_lowercase])).to_parquet("t.parquet")
    for budget in (130, 200, 300, 450, 600, 700, 800):
        assert contnet("fit", "t.parquet", "-o", "m", "--memory", f"{budget}MB").status == 7


def test_the_work_folder_has_one_user_and_loses_nothing_else():
    Path("m.unfinished").mkdir()
    Path("m.unfinished/notes.txt").write_text("mine")
    with WorkFolder(Path("m")) as first, WorkFolder(Path("m")) as second:
        assert first.of_target(0).is_dir()
        with pytest.raises(InputError, match="Another fit is writing m"):
            second.of_target(0)
    assert [file.name for file in Path("m.unfinished").iterdir()] == ["notes.txt"]


@pytest.mark.slow
@pytest.mark.parametrize("values", [(0, 1), ("", "set")])
def test_rows_that_are_alike_are_all_kept_and_a_flag_outside_the_sample_is_found(contnet, values):
    frame, flagged = drawn(), unsampled(8)
    is_alike = np.arange(ROWS) % 10 < 9
    frame.loc[is_alike, ["a", "b", "kind"]] = 0, 0, "p"
    frame.loc[is_alike, "y"] = NOISE * np.random.default_rng(1).normal(size=is_alike.sum())
    frame.insert(0, "flag", np.where(np.isin(np.arange(ROWS), flagged), *values[::-1]))
    frame.loc[flagged, "y"] += 30
    model, _ = fitted(contnet, frame, "--held-out", "held.csv")
    held = pd.read_csv("held.csv")
    assert held["line"].tolist() == list(range(1, ROWS + 1))
    assert rmse(held["prediction"].drop(flagged), frame["y"].drop(flagged)) < 2 * NOISE
    new = frame.iloc[[0, 0]].assign(flag=values)
    assert model.predict(new) == pytest.approx([0, 30], abs=3)
