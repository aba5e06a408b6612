"""Every claim of a default model, held against fresh rows of generated tables.

Each fit gives some `Finding`s. They are pooled over the fits of one kind, and the gap between what
was said and what happened is held to a tolerance. A gap below 0 means that the claim was hopeful.

A claimed error is high or low by the luck of the training rows, such as how many rare events they
had. That luck is known here and is 0 on average, so it is taken out, and far fewer fits decide.
"""

import warnings
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import cycle, product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy
from numpy.typing import NDArray

from benchmarks.generated import CLASSES, COLUMNS, NEW_SUBJECTS, NUMBERS, Case
from benchmarks.measuring import show
from contnet import InputError, LearnedPriorClassifier, LearnedPriorRegressor, load_model
from contnet.arrays import Floats, blocks
from contnet.models.reports.ranking import Ranking
from contnet.models.reports.summary import Summary

_LEVELS = {0.5: 0.04, 0.9: 0.03, 0.99: 0.01}
"""Each level of a range or a set, with its tolerance."""
_ERROR_TOLERANCE = 0.07
_CHANCE_TOLERANCE = 0.03
_MOST_WRONG = 0.02
_MOST_WRONG_IN_A_CLASS = 0.1
_SMALL_TABLE = 100
"""With fewer rows than this, a claim may be as cautious as it likes."""
_SELDOM = 0.02
"""A tenth that has under this share of a kind's chances is shown apart from the others."""
_CONFIDENCE = 0.995
"""It is high because a run tries some hundreds of claims."""
_FRESH_ROWS = 1000
_FITS = {15: 20, 40: 20, 100: 15, 300: 15, 1000: 10, 3000: 5, 20_000: 2}
"""The full run fits so many tables of each size, for each kind of target."""
_NEW_SUBJECT_FITS = 8


class Finding(NamedTuple):
    """What one fit showed of a `claim`, or of one `part` of it, on some rows.

    The `gap` is what happened less what was said, and counts by its `weight`. If the claim is
    `one_sided`, the gap may lie above the `tolerance`.
    """

    claim: str
    part: str
    gap: float
    weight: float
    tolerance: float
    one_sided: bool = False


def findings_of(case: Case) -> list[Finding]:
    """Fit the default model to the case's table, and try each of its claims."""
    training, fresh = case.training(), case.fresh(_FRESH_ROWS)
    x, y, _ = training
    if len(np.unique(y)) < 2:  # There is nothing to fit.
        return []
    is_small, luck = case.rows < _SMALL_TABLE, case.luck(training) - case.luck(fresh)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        model = (LearnedPriorClassifier if case.target in CLASSES else LearnedPriorRegressor)()
        claimed = model.fit(x, y).held_out_error_
        if case.columns in NEW_SUBJECTS:
            claimed = model.new_subject_error_ or claimed
        if case.target in CLASSES:
            error = np.mean(model.predict(fresh.x) != fresh.y)
            found = [Finding("error", "", (claimed - luck) / error - 1, error, _ERROR_TOLERANCE)]
            found += _of_classes(model, fresh.x, fresh.y, is_small=is_small)
        else:
            # Squares are pooled, since the root of a few of them is too low on average.
            squares = np.mean((model.predict(fresh.x) - fresh.y) ** 2)
            gap = ((claimed**2 - luck) / squares - 1) / 2
            found = [Finding("error", "", gap, squares / fresh.y.var(), _ERROR_TOLERANCE)]
            # A user picks such values from the table. The true quantiles would tell on the model.
            values = np.quantile(y, [0.1, 0.3, 0.5, 0.7, 0.9], method="lower")
            found += _of_numbers(model, fresh.x, fresh.y, is_small=is_small)
            chances = model.predict_chance_above(fresh.x, values)
            found += _by_tenth(chances, fresh.y[:, None] > values, 0.5, is_small)
        found += _of_suspects(model.held_out(), by_class=case.target in CLASSES)
    return [each._replace(one_sided=each.one_sided or is_small) for each in found]


def _of_numbers(model: Any, x: pd.DataFrame, y: Floats, *, is_small: bool) -> Iterator[Finding]:
    places, has_atoms = _transformed(model, x, y), len(np.unique(y)) < len(y)
    for level, tolerance in _LEVELS.items():
        with suppress(InputError):  # A level that is refused claims nothing.
            lower, upper = model.predict_interval(x, level)
            gap = np.mean((lower <= y) & (y <= upper)) - level
            yield Finding(f"{level:.0%}", "range", gap, 1, tolerance, has_atoms)
            gap = np.mean(np.abs(places - 0.5) <= level / 2) - level
            yield Finding(f"{level:.0%}", "transform", gap, 1, tolerance)
    for tenth in () if is_small else range(1, 10):
        gap = np.mean(places <= tenth / 10) - tenth / 10
        yield Finding("transform", f"up to 0.{tenth}", gap, 1, _CHANCE_TOLERANCE)


def _transformed(model: Any, x: pd.DataFrame, y: Floats) -> Floats:
    """Each target's place in its distribution, which is uniform if the distributions are right.

    The place of an atom is drawn from the span that it covers.
    """
    ends = []
    for part in blocks(len(y), 100):
        values = np.r_[y[part], np.nextafter(y[part].astype(float), -np.inf)]
        above = model.predict_chance_above(x[part], values)
        ends.append([np.diag(half) for half in np.hsplit(1 - above, 2)])
    high, low = np.hstack(ends)
    return np.asarray(
        low + np.random.default_rng(zlib.crc32(y.tobytes())).random(len(y)) * (high - low)
    )


def _of_classes(
    model: Any, x: pd.DataFrame, y: NDArray[Any], *, is_small: bool
) -> Iterator[Finding]:
    error, is_own = np.mean(model.predict(x) != y), y[:, None] == model.classes_
    probabilities = model.predict_proba(x)
    if len(model.classes_) == 2 and model.new_subject_error_ is None:
        yield from _of_ranking(model, is_own[:, 1], probabilities[:, 1])
    # Rows with equal probabilities get equal sets, so the share covered can only jump.
    has_ties = len(np.unique(probabilities.round(9), axis=0)) < len(y) / 10
    for level, tolerance in _LEVELS.items():
        with suppress(InputError):
            covered = (model.predict_label_set(x, level) & is_own).any(axis=1).mean()
            # The likeliest class is in every set, and that alone may cover more than the level.
            gap = covered - level if covered < level else max(covered - max(level, 1 - error), 0)
            yield Finding(f"{level:.0%}", "set", min(gap, 0) if has_ties else gap, 1, tolerance)
    yield from _by_tenth(probabilities, is_own, 1 / len(model.classes_), is_small)


def _of_ranking(model: Any, is_second: NDArray[np.bool_], chances: Floats) -> Iterator[Finding]:
    with TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model.npz"))
        saved = load_model(path)
    said = Summary.of(saved.schema, saved.per_target[0]).ranking
    if said and 0 < is_second.mean() < 1:
        gap = Ranking.of(is_second, chances).auc - said.auc
        yield Finding("AUC", "", gap, 1, _CHANCE_TOLERANCE)


def _by_tenth(
    said: Floats, happened: NDArray[np.bool_], even: float, is_small: bool
) -> Iterator[Finding]:
    """Of a small table, a chance is hopeful if it is further from `even` odds than it should be."""
    gaps = happened - said
    if is_small:
        gaps *= np.sign(said - even)
    tenths = np.minimum(10 * said, 9).astype(int)
    for tenth in np.unique(tenths):
        own = gaps[tenths == tenth]
        yield Finding("chances", f"from 0.{tenth}", own.mean(), len(own), _CHANCE_TOLERANCE)


def _of_suspects(rows: pd.DataFrame, *, by_class: bool) -> Iterator[Finding]:
    """No target of a generated table is wrong."""
    yield Finding("looks wrong", "rows", -rows["looks_wrong"].mean(), len(rows), _MOST_WRONG, True)
    for label, own in rows.groupby("actual")["looks_wrong"] if by_class else ():
        yield Finding(
            "looks wrong", f"class {label}", -own.mean(), len(own), _MOST_WRONG_IN_A_CLASS, True
        )


def measured(cases: Iterable[Case]) -> pd.DataFrame:
    """A row for each finding, with the case that it is about."""
    return pd.DataFrame(
        vars(case) | finding._asdict() for case in cases for finding in findings_of(case)
    )


def pooled(findings: pd.DataFrame, kind: list[str]) -> pd.DataFrame:
    """The `gap` of each claim's parts for each `kind`, and its `excess` over the tolerance.

    A claim `fails` if the excess is beyond the `margin` that the scatter between fits leaves.
    """

    def pool(own: pd.DataFrame) -> pd.Series:
        shares = own["weight"] / own["weight"].sum()
        gap, count = shares @ own["gap"], 1 / (shares @ shares)
        margin = np.inf
        if count >= 2:
            variance = shares @ (own["gap"] - gap) ** 2 / (count - 1)
            margin = scipy.stats.t.ppf(_CONFIDENCE, count - 1) * np.sqrt(variance)
        excess = (-gap if own["one_sided"].any() else abs(gap)) - own["tolerance"].max()
        weight = own["weight"].sum()
        return pd.Series({"gap": gap, "margin": margin, "excess": excess, "weight": weight})

    columns = ["gap", "weight", "tolerance", "one_sided"]
    table = findings.groupby([*kind, "claim", "part"], sort=False)[columns].apply(pool)
    return table.assign(fails=table["excess"] > table["margin"] + 1e-9).reset_index()


def show_pooled(findings: pd.DataFrame, kind: list[str]) -> None:
    """Each claim's worst gap in points. ✗ marks one that fails, and ? one that is not decided."""
    table = pooled(findings, kind).sort_values(["fails", "excess"])
    shares = table["weight"] / table.groupby([*kind, "claim"])["weight"].transform("sum")
    table.loc[(table["claim"] == "chances") & (shares < _SELDOM), "claim"] = "seldom said"
    worst = table.drop_duplicates([*kind, "claim"], keep="last").sort_index()
    marks = np.select([worst["fails"], worst["excess"] > 0], [" ✗", " ?"], "")
    worst["cell"] = (100 * worst["gap"]).map("{:+.1f}".format) + marks
    cells = worst.pivot_table("cell", kind, "claim", "first", "", sort=False).reset_index()
    show(list(map(str, cells)), cells.astype(str).to_numpy().tolist())
    print()


def cases(fits: dict[int, int], targets: Iterable[str] = (*NUMBERS, *CLASSES)) -> Iterator[Case]:
    """So many `fits` of each size for each kind of target. The kinds of column take turns."""
    columns = cycle(COLUMNS)
    for (rows, count), target in product(fits.items(), targets):
        yield from (Case(target, next(columns), rows, seed) for seed in range(count))


def new_subject_cases() -> Iterator[Case]:
    kinds = product(["smooth", "two classes"], NEW_SUBJECTS, range(_NEW_SUBJECT_FITS))
    return (Case(target, columns, 400, seed) for target, columns, seed in kinds)


def report(findings: pd.DataFrame) -> None:
    is_small = findings["rows"] < _SMALL_TABLE
    findings = findings.assign(
        size=np.where(is_small, f"under {_SMALL_TABLE}", f"{_SMALL_TABLE} or more"),
        task=np.where(findings["target"].isin(CLASSES), "classes", "numbers"),
    )
    for kind in (["size", "target"], ["size", "task", "columns"], ["task", "rows"]):
        show_pooled(findings, kind)


def run() -> None:
    report(measured(cases(_FITS)))
    show_pooled(measured(new_subject_cases()), ["target", "columns"])
