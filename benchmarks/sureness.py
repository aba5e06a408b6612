"""Quantiles beside CatBoost's, and the search for wrong labels beside cleanlab's."""

from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, f1_score
from sklearn.model_selection import StratifiedKFold

from benchmarks.measuring import data_file, show
from benchmarks.suite import command, geometric_mean, log_loss, read, split
from contnet import LearnedPriorClassifier, RunError, load_model

_REFERENCE = Path(__file__).with_name("sureness_reference.csv")
"""What `peers` printed: it takes many minutes."""
_LEVELS = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
_FLIPPED_TABLES = ("diabetes", "phoneme", "vehicle", "biodeg")


def _tables(task: str) -> Iterator[tuple[dict[Any, Any], Path, Path]]:
    for suite in ("suite", "wider"):
        index = pd.read_csv(data_file(f"{suite}/index.csv"), keep_default_na=False)
        for entry in index.to_dict("records"):
            if entry["task"] == task and (task == "regression" or entry["name"] in _FLIPPED_TABLES):
                with split(suite, entry) as (train, test):
                    yield entry, train, test


def _reference() -> pd.DataFrame:
    return pd.read_csv(_REFERENCE).pivot_table("value", "name", "measure")


def _pinball(values: Any, truth: pd.Series) -> float:
    gaps = truth.to_numpy(float)[:, None] - values
    return float(np.maximum(_LEVELS * gaps, (_LEVELS - 1) * gaps).mean())


def quantiles() -> None:
    peer, rows, ratios = _reference()["pinball"], [], []
    for entry, train, test in _tables("regression"):
        file, new = train.with_name("model.npz"), read(test)
        flags = ["--time", entry["time"]] if entry.get("time") else []
        command("fit", train, "--task", "regression", *flags, "-o", file)
        model, truth = load_model(file), new.iloc[:, -1]
        loss = _pinball(model.predict_quantiles(new, _LEVELS), truth)
        ratios.append(loss / peer.get(entry["name"], np.nan))
        lower, upper = model.predict_interval(new, 0.9)
        covered = np.asarray((lower <= truth) & (truth <= upper))
        fifths = np.array_split(covered[np.argsort(model.predict(new), kind="stable")], 5)
        shares = (f"{share:.1%}" for share in (covered.mean(), min(map(np.mean, fifths))))
        rows.append([entry["name"], f"{loss:.4g}", f"{ratios[-1]:.2f}", *shares])
    rows.append(["Geometric mean", "", geometric_mean(pd.Series(ratios)), "", ""])
    show(["Table", "Pinball loss", "÷ CatBoost", "Covered", "In the worst fifth"], rows)


def _flipped(table: pd.DataFrame) -> tuple[Any, Any]:
    """The classes' indices with 5% of them changed to another at random, and which those are."""
    classes, labels = np.unique(table.iloc[:, -1], return_inverse=True)
    random = np.random.default_rng(0)
    is_wrong = random.permutation(len(labels)) < round(0.05 * len(labels))
    steps = is_wrong * random.integers(1, len(classes), len(labels))
    return (labels + steps) % len(classes), is_wrong


def wrong_labels() -> None:
    peer, rows = _reference(), []
    for entry, train, test in _tables("classification"):
        table, new, own = read(train), read(test), peer.loc[entry["name"]]
        labels, is_wrong = _flipped(table)
        found = LearnedPriorClassifier().fit(table.iloc[:, :-1], labels).held_out()
        figures = [average_precision_score(is_wrong, found["surprise"]), own["average_precision"]]
        figures += [f1_score(is_wrong, found["looks_wrong"]), own["f1"]]
        model = LearnedPriorClassifier().fit(table.iloc[:, :-1], table.iloc[:, -1])
        x, truth, held = new.iloc[:, :-1], new.iloc[:, -1], model.held_out()
        claimed = log_loss(held.filter(like="probability_"), model.classes_, held["actual"])
        figures.append(claimed / log_loss(model.predict_proba(x), model.classes_, truth))
        is_own = truth.to_numpy()[:, None] == model.classes_
        figures.append((model.predict_label_set(x, 0.95) & is_own).any(axis=1).mean())
        rows.append([entry["name"], *(f"{figure:.3f}" for figure in figures)])
    header = ["Table", "Average precision", "cleanlab's", "F1", "cleanlab's"]
    show([*header, "Held-out ÷ test log loss", "95% sets cover"], rows)


def _catboost_pinball(train: pd.DataFrame, test: pd.DataFrame, time: str) -> float:
    """With its defaults, words as categories, and a date as its days and the calendar's parts."""
    import catboost

    both, y = pd.concat([train, test], ignore_index=True).iloc[:, :-1], train.iloc[:, -1]
    if time and not pd.api.types.is_numeric_dtype(both[time]):
        when = pd.to_datetime(both[time])
        both[time] = (when - pd.Timestamp(0)).dt.days
        for part in ("month", "day_of_week", "day_of_year", "hour"):
            both[f"_{part}"] = getattr(when.dt, part)
    words = list(both.select_dtypes(exclude=["number", "bool"]))
    both, loss = both.fillna(dict.fromkeys(words, "")), ",".join(map(str, _LEVELS))
    model = catboost.CatBoostRegressor(
        loss_function=f"MultiQuantile:alpha={loss}", verbose=False, allow_writing_files=False
    )
    model.fit(both[: len(y)], y, cat_features=words)
    return _pinball(model.predict(both[len(y) :]), test.iloc[:, -1])


def _cleanlab_scores(table: pd.DataFrame) -> dict[str, float]:
    """With its defaults, on default CatBoost's probabilities from five folds."""
    import catboost
    from cleanlab.filter import find_label_issues
    from cleanlab.rank import get_label_quality_scores

    x, (labels, is_wrong) = table.iloc[:, :-1], _flipped(table)
    chances = np.empty((len(labels), labels.max() + 1))
    for kept, fold in StratifiedKFold(5, shuffle=True, random_state=0).split(x, labels):
        model = catboost.CatBoostClassifier(verbose=False, allow_writing_files=False)
        chances[fold] = model.fit(x.iloc[kept], labels[kept]).predict_proba(x.iloc[fold])
    doubts = -get_label_quality_scores(labels, chances)
    return {
        "average_precision": average_precision_score(is_wrong, doubts),
        "f1": f1_score(is_wrong, find_label_issues(labels, chances, n_jobs=1)),
    }


def peers() -> None:
    """Print the rows of the reference file afresh."""
    if not (find_spec("catboost") and find_spec("cleanlab")):
        raise RunError("The peers are not installed: pip install catboost cleanlab.")
    for entry, train, _ in _tables("classification"):
        for measure, value in _cleanlab_scores(read(train)).items():
            print(f"{entry['name']},{measure},{value:.5g}", flush=True)
    for entry, train, test in _tables("regression"):
        loss = _catboost_pinball(read(train), read(test), entry.get("time", ""))
        print(f"{entry['name']},pinball,{loss:.5g}", flush=True)
