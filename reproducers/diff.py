"""Two result folders compared: their settings, their rows, and how far each number moved."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from contnet.data.files import path_text
from contnet.data.published import USPS_TRAINING_ROWS
from contnet.errors import InputError, counted
from contnet.reproducers.config import Config, leaves
from contnet.reproducers.experiment import Experiment, TextTable
from contnet.reproducers.runner import frame_rules_of, load_results
from contnet.reproducers.store import FrameRules, Frames, ResultFolder, row_labels
from contnet.reproducers.tables.paired_runs import Splits, paired_change
from contnet.reproducers.tables.summary import CELL, FRAME_RULES, cell_label, runs_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FAR = 2.0
"""Standard errors beyond which a change is marked."""
_MOST_SHOWN, _MOST_PANELS = 40, 3
_ERRORS = {"val_error": "val_error_se", "test_error": "test_error_se"}
_NUMBERS = ["table", "row", "measure", "a", "b", "change", "se", "standard_errors", "paired_runs"]


class DiffConfig(Config):
    a: str
    b: str
    row_a: str | None = None
    row_b: str | None = None


@dataclass(frozen=True)
class _Side:
    """What one folder holds. `settings` has dotted keys, and `swept` is one of them or none."""

    experiment: str
    settings: dict[str, Any]
    swept: list[str]
    checksums: dict[str, str]
    frames: dict[str, pd.DataFrame]

    @classmethod
    def read(cls, folder: Path) -> "_Side":
        frames, record = load_results(folder), ResultFolder(folder).record()
        assert record  # `load_results` refuses a folder without one.
        config, experiment, sweep = dict(record.config), record.experiment, {}
        if experiment.endswith("-sweep"):
            experiment, sweep = experiment.removesuffix("-sweep"), config.pop("sweep", {})
        settings = dict(leaves(config)) | sweep
        if experiment in ("usps", "usps-kernels"):  # They name a size only if it is not all rows.
            settings.setdefault("train_size", USPS_TRAINING_ROWS)
        return cls(experiment, settings, list(sweep), record.data_checksums, frames)

    @property
    def is_table(self) -> bool:
        return {"kernel", *_ERRORS} <= set(self.frames.get("table", ()))

    def runs_and_splits(self, cell: "pd.Series[Any]") -> tuple[pd.DataFrame, Splits | None]:
        """Those behind a row of the table."""
        if "runs" not in self.frames:
            return pd.DataFrame(), None
        point = {key: cell[key] for key in self.swept}
        runs = runs_of(self.frames["runs"], cell.to_dict()).reset_index()
        for key, value in point.items():
            runs = runs[runs[key] == value]
        return runs, Splits.of(self.experiment, self.settings | point, self.checksums)


def difference(
    a: Path, b: Path, row_a: str | None = None, row_b: str | None = None
) -> tuple[Experiment[DiffConfig], DiffConfig]:
    """The comparison as an experiment, so that it is shown and stored like any other.

    `row_a` and `row_b` name one row of each table. If only one is given, it stands for both.
    """
    first, second = _Side.read(a), _Side.read(b)
    if first.experiment != second.experiment and not (first.is_table and second.is_table):
        raise InputError(
            f"{a} holds {first.experiment} and {b} holds {second.experiment}, which have no "
            "numbers in common. Give two folders of the same experiment."
        )
    wanted = None
    if row_a is not None or row_b is not None:
        if not (first.is_table and second.is_table):
            raise InputError("--row-a and --row-b need two tables, such as results/letters.")
        wanted = row_a or row_b or "", row_b or row_a or ""
    paths = Path(path_text(a.resolve())), Path(path_text(b.resolve()))
    depth = 2 if paths[0].name == paths[1].name else 1
    names = "/".join(paths[0].parts[1:][-depth:]), "/".join(paths[1].parts[1:][-depth:])
    found = {"settings": _settings(first, second), **_compared(first, second, wanted)}
    in_percent = first.is_table and "compare" not in (first.experiment, second.experiment)
    experiment = Experiment(
        "diff",
        lambda *_: found,
        DiffConfig,
        summary=lambda *_: list(_summary(found, names, in_percent)),
        figures=lambda *_: _figures(found["numbers"], names, " (points)" * in_percent),
    )
    return experiment, DiffConfig(a=names[0], b=names[1], row_a=row_a, row_b=row_b)


def _settings(first: _Side, second: _Side) -> pd.DataFrame:
    a, b = (
        {"experiment": side.experiment, **side.settings}
        | {f"checksum of {name}": checksum[:12] for name, checksum in side.checksums.items()}
        for side in (first, second)
    )

    def text(settings: dict[str, Any], key: str) -> str:
        return json.dumps(settings[key], ensure_ascii=False) if key in settings else "not set"

    rows = [(key, text(a, key), text(b, key)) for key in a | b if a.get(key) != b.get(key)]
    return pd.DataFrame(rows, columns=["key", "a", "b"])


def _compared(
    first: _Side, second: _Side, wanted: tuple[str, str] | None
) -> dict[str, pd.DataFrame]:
    are_tables = first.is_table and second.is_table
    all_rules = FRAME_RULES if are_tables else frame_rules_of(first.experiment)
    swept = list(dict.fromkeys(first.swept + second.swept))
    numbers, unmatched = [], []
    for name in ["table"] if are_tables else first.frames | second.frames:
        if name not in first.frames or name not in second.frames:
            unmatched.append((name, "every row", "a" if name in first.frames else "b"))
            continue
        rules = all_rules.get(name, FrameRules())
        a, b = (_with_settings(side, name, swept) for side in (first, second))
        keys = [key for key in (*swept, *rules.keys) if key in a or key in b]
        if not rules.keys:
            keys += [key for key in _names_of_rows(a, b) if key not in keys]
        a, b = _by_label(a, keys), _by_label(b, keys)
        if wanted:
            labels = _named_row(a, wanted[0], "A"), _named_row(b, wanted[1], "B")
            both = [" → ".join(dict.fromkeys(labels))]
            a, b = a.loc[[labels[0]]].set_axis(both), b.loc[[labels[1]]].set_axis(both)
        unmatched += [(name, row, "a") for row in a.index.difference(b.index, sort=False)]
        unmatched += [(name, row, "b") for row in b.index.difference(a.index, sort=False)]
        shared = a.index.intersection(b.index, sort=False)
        measures = _ERRORS if are_tables else _measures(a, b, [*keys, *rules.noise])
        for measure, error in measures.items():
            x, y = (frame.reindex(index=shared, columns=[measure, error]) for frame in (a, b))
            piece = pd.DataFrame({"table": name, "row": shared, "measure": measure}, index=shared)
            piece = piece.assign(a=x[measure], b=y[measure], se=np.hypot(x[error], y[error]))
            piece = piece.reindex(columns=_NUMBERS)
            for row in shared if are_tables else ():
                ours, splits = first.runs_and_splits(a.loc[row])
                theirs, other_splits = second.runs_and_splits(b.loc[row])
                if splits and splits == other_splits:
                    for key, value in paired_change(ours, theirs, measure, splits.overlap).items():
                        piece.loc[row, key] = value
            change = piece["b"].astype(float) - piece["a"].astype(float)
            in_errors = change / piece["se"].replace(0, np.nan)
            numbers.append(piece.assign(change=change, standard_errors=in_errors))
    table = pd.concat(numbers, ignore_index=True) if numbers else pd.DataFrame(columns=_NUMBERS)
    return {
        "numbers": table.dropna(subset=["a", "b"], how="all"),
        "unmatched": pd.DataFrame(unmatched, columns=["table", "row", "only_in"]),
    }


def _words(text: str) -> set[str]:
    """Those of a row's label, however its letters and numbers are typed."""
    plain = re.sub(r"\s*=\s*", "=", text.lower().replace("σ", "sigma").replace("λ", "lambda"))
    words = set()
    for word in re.split(r"[\s,/]+", plain):
        key, sign, value = word.partition("=")
        with suppress(ValueError):
            value = repr(float(value))
        words.add(key + sign + value)
    return words - {"", "at"}


def _named_row(table: pd.DataFrame, text: str, side: str) -> str:
    """The label of the one row that has the words of `text`. Validation chooses among its λ."""
    words = {label: _words(label) for label in table.index}
    spelt = {label: _words(kernel) for label, kernel in table["kernel"].items()}
    found = table.loc[[label for label in words if _words(text) <= words[label] | spelt[label]]]
    if (named := found.index.map(lambda label: spelt[label] <= _words(text))).any():
        found = found[named]  # So `sign` is not also the sign kernel under another loss.
    if len(found) > 1 and found["selected"].any():
        found = found[found["selected"]]
    if len(found) != 1:
        problem = "Several rows" if len(found) else "No row"
        choices = found.index if len(found) else table.index[table["selected"]]
        raise InputError(
            f"{problem} of {side} can be {text!r}. Name one, such as: {'; '.join(choices[:12])}."
        )
    return str(found.index[0])


def _with_settings(side: _Side, name: str, swept: Sequence[str]) -> pd.DataFrame:
    """The frame, with a column for what the other folder swept, and a table's standard errors."""
    frame = side.frames[name].copy()
    if side.is_table and "val_error_se" not in frame:
        frame["val_error_se"] = frame.get("val_se", np.nan)
    if side.is_table and "test_error_se" not in frame and "runs" in side.frames:
        runs = side.frames["runs"]
        cell = [key for key in (*side.swept, *CELL) if key in runs]
        errors = runs.groupby(cell, dropna=False)["test_error"].sem().rename("test_error_se")
        frame = frame.merge(errors.reset_index(), how="left", on=cell)
    return frame.assign(**{key: side.settings.get(key) for key in swept if key not in frame})


def _names_of_rows(a: pd.DataFrame, b: pd.DataFrame) -> list[str]:
    """Without rules, the columns of text name a row."""
    return [name for name in a.select_dtypes(exclude=["number", "bool"]) if name in b]  # type: ignore[misc]


def _by_label(frame: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Rows that the keys do not tell apart are matched in their order."""
    named = frame.reindex(columns=keys)
    labels = pd.Series(row_labels(named, keys), dtype=str)
    if keys[-len(CELL) :] == CELL:
        labels = pd.Series([cell_label(*cell) for cell in named[CELL].to_numpy()], dtype=str)
        if swept := keys[: -len(CELL)]:
            labels = labels + ", " + row_labels(named, swept)
    position = labels.groupby(labels).cumcount() + 1
    return frame.set_axis(
        [f"{label} #{at}" if at > 1 else label for label, at in zip(labels, position, strict=True)]
    )


def _measures(a: pd.DataFrame, b: pd.DataFrame, others: Sequence[str]) -> dict[str, str]:
    """Each shared column of numbers, and the column that would hold its standard error."""
    x, y = (frame.select_dtypes(["number", "bool"]).columns for frame in (a, b))
    shared = [name for name in x if name in y and name not in others]
    return {
        name: f"{name}_se" for name in shared if name.removesuffix("_se") not in {*shared} - {name}
    }


def _moved(numbers: pd.DataFrame) -> pd.DataFrame:
    return numbers[numbers["change"] != 0]


def _largest(numbers: pd.DataFrame) -> pd.DataFrame:
    """As many as can be shown, in their own order: by standard errors, then by relative change."""
    relative = numbers["change"] / np.hypot(numbers["a"].astype(float), numbers["b"].astype(float))
    sizes = pd.DataFrame({"errors": numbers["standard_errors"], "relative": relative}).abs()
    order = sizes.sort_values(["errors", "relative"], ascending=False)
    return numbers.loc[order.index[:_MOST_SHOWN]].sort_index()


def _summary(frames: Frames, names: tuple[str, str], in_percent: bool) -> Iterator[TextTable]:
    settings, unmatched, numbers = frames["settings"], frames["unmatched"], frames["numbers"]
    legend = [f"A is {names[0]}, and B is {names[1]}."]
    if len(settings):
        yield TextTable("Settings", ["Key", "A", "B"], settings.to_numpy().tolist(), legend)
    else:
        yield TextTable("The settings are the same.", [], [], legend)
    several = len({*numbers["table"], *unmatched["table"]}) > 1

    def label(row: dict[Any, Any]) -> str:
        return f"{row['table']}: " * several + str(row["row"])

    if len(unmatched):
        shown = unmatched.head(_MOST_SHOWN).to_dict("records")
        rows = [[label(row), row["only_in"].upper()] for row in shown]
        more = [f"unmatched.csv has all {len(unmatched):,}."] * (len(unmatched) > len(rows))
        yield TextTable("Rows in only one folder", ["Row", "In"], rows, more)
    if not len(moved := _moved(numbers)):
        same = f"None of the {counted(len(numbers), 'number')} in both folders moved."
        yield TextTable(same if len(numbers) else "The folders have no row in common.", [], [])
        return
    far = int((moved["standard_errors"].abs() > FAR).sum())
    notes = [f"{len(moved):,} of {counted(len(numbers), 'number')} moved."]
    if moved["standard_errors"].notna().any():
        notes[0] += f" The star marks the {far:,} that moved by over {FAR:g} standard errors."
    notes += _pairing_notes(moved["paired_runs"])
    if moved["standard_errors"].isna().any():
        notes.append("A dash means no standard error: a single run, or the same change in each.")
    if len(moved) > _MOST_SHOWN:
        notes.append(f"These are the {_MOST_SHOWN} largest moves. numbers.csv has them all.")
    groups = list(_largest(moved).groupby("measure", sort=False))
    form, change = (".2f", "+z.2f") if in_percent else (".4g", "+.3g")
    for at, (measure, cells) in enumerate(groups, 1):
        rows = [
            [
                label(row),
                f"{row['a']:{form}}",
                f"{row['b']:{form}}",
                f"{row['change']:{change}}",
                _errors(row),
            ]
            for row in cells.to_dict("records")
        ]
        header = ["Row", "A", "B", "B − A", "in s.e."]
        yield TextTable(str(measure), header, rows, notes if at == len(groups) else ())


def _pairing_notes(paired_runs: "pd.Series[float]") -> list[str]:
    if not len(counts := paired_runs.dropna().astype(int)):
        return []
    runs = " or ".join(map(str, sorted(set(counts))))
    which = "The changes" if len(counts) == len(paired_runs) else f"{len(counts)} of the changes"
    return [
        f"{which} are paired: A and B are means over the {runs} runs that had the same rows in "
        "both folders."
    ]


def _errors(row: dict[Any, Any]) -> str:
    count = row["standard_errors"]
    return "–" if pd.isna(count) else f"{'*' * (abs(count) > FAR)}{count:+.1f}"


def _figures(numbers: pd.DataFrame, names: tuple[str, str], unit: str) -> dict[str, "Figure"]:
    from contnet.reproducers.what_if_figures import diff_figure

    if not len(shown := _largest(numbers.dropna(subset="change"))):
        return {}
    if shown["table"].nunique() > 1:
        shown = shown.assign(measure=shown["table"] + ": " + shown["measure"])
    panels = shown["measure"].value_counts().index[:_MOST_PANELS]
    return {"diff": diff_figure(shown[shown["measure"].isin(panels)], names, FAR, unit)}
