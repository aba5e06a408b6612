"""A sweep: one experiment, run for each value of one setting, as one table and one figure."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd
from pydantic import model_serializer

from contnet.errors import InputError, did_you_mean
from contnet.reproducers.cells import Context
from contnet.reproducers.config import (
    Config,
    Settings,
    as_meant,
    leaves,
    merged,
    nested,
    plain,
    read_layers,
    validated,
)
from contnet.reproducers.experiment import Experiment, TextTable, compute_frames, with_short_labels
from contnet.reproducers.store import Frames
from contnet.reproducers.tables.grid import GridConfig
from contnet.reproducers.tables.learners import row_label
from contnet.reproducers.tables.rendering import unnumbered
from contnet.reproducers.tables.summary import lambda_text, ranked

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SUFFIX = "-sweep"
_EXAMPLE = "such as `--sweep seed=1,2,3`, or `sweep: {seed: [1, 2, 3]}` in a config"
_A_LIST = "takes a list already. Give its values without a sweep, as in --set KEY=1,2."
_SIZES = ("size", "rows", "samples", "units", "cases")

AnyExperiment: TypeAlias = Experiment[Any]


class SweptConfig(Config):
    """A config for each value of `key`. It prints as the settings that they share, and `sweep`."""

    key: str
    points: tuple[Any, ...]
    values: tuple[Any, ...]

    @model_serializer
    def _as_written(self) -> dict[str, Any]:
        shared = {key: v for key, v in _settings(self.points[0]).items() if key != self.key}
        return nested(shared) | {"sweep": {self.key: list(self.values)}}


def _settings(config: Config) -> dict[str, Any]:
    return dict(leaves(config.model_dump(mode="json")))


def resolve(experiment: AnyExperiment, file: Path | None, flags: Mapping[str, Any]) -> Config:
    """The experiment's config, or a `SweptConfig`, all of whose values are valid."""
    layers = read_layers(experiment.defaults, file, flags)
    asking = [layer for layer in layers if "sweep" in layer.values]
    if not asking or "sweep" in experiment.config_type.model_fields:
        return experiment.config(file, flags)  # type: ignore[no-any-return]
    source, wanted = asking[-1].source, asking[-1].values["sweep"]
    for layer in asking:
        del layer.values["sweep"]
    swept = dict(leaves(wanted)) if isinstance(wanted, dict) else {}
    if len(swept) != 1:
        raise InputError(f"{source}: a sweep takes one key and its values, {_EXAMPLE}.")
    ((key, values),) = swept.items()
    _require_sweepable(experiment, key, layers, source)
    if not isinstance(values := plain(values), list | tuple) or not values:
        raise InputError(f"{source}: the sweep of {key} needs a list of values, {_EXAMPLE}.")
    points: dict[Any, Config] = {}
    for value in values:
        layer = Settings(nested({key: plain(value)}), f"{source}, in the sweep")
        point = validated(experiment.config_type, [*layers[:-1], layer, layers[-1]])
        if isinstance(found := _settings(point).get(key, as_meant(plain(value))), list):
            raise InputError(f"{source}: {key} {_A_LIST}")
        if not isinstance(found, str | int | float):
            raise InputError(f"{source}: cannot sweep {key}, which must hold a single value.")
        points.setdefault(found, point)
    configs = tuple(points.values())
    return SweptConfig(seed=configs[0].seed, key=key, points=configs, values=tuple(points))


def _require_sweepable(
    experiment: AnyExperiment, key: str, layers: Sequence[Settings], source: str
) -> None:
    given = dict(leaves(merged(layers)))
    if key == "version" or key.partition(".")[0] not in experiment.config_type.model_fields:
        known = {*experiment.config_type.model_fields, *given} - {"version"}
        raise InputError(f"{source}: cannot sweep {key!r}. {did_you_mean(key, sorted(known))}")
    if isinstance(given.get(key), list):
        raise InputError(f"{source}: {key} {_A_LIST}")
    if key in dict(leaves(layers[-1].values)):
        raise InputError(f"{key} is both swept and set by an option. Leave out one of the two.")


def swept(experiments: Sequence[AnyExperiment], config: SweptConfig) -> Experiment[SweptConfig]:
    """The sweep as an experiment of its own. Each of `experiments` goes with one of the points."""
    first, key = experiments[0], config.key
    runs = list(zip(experiments, config.points, config.values, strict=True))
    is_table = isinstance(config.points[0], GridConfig)
    parts: list[Frames] = []

    def compute(_: SweptConfig, context: Context) -> Frames:
        # Only a table is rehearsed: a user's `compute` is never called twice.
        rehearsed = [partial(one.compute, point) for one, point, _ in runs if is_table]
        parts.clear()
        with context.announcing(rehearsed):
            for one, point, value in runs:
                with context.labelled(f"{key}={value}"):
                    parts.append(compute_frames(one, point, context))
        names = dict.fromkeys(name for frames in parts for name in frames)
        return {name: _stacked(name, parts, config) for name in names}

    def from_each(view: str) -> Callable[[SweptConfig, Frames], list[str]]:
        return lambda *_: [
            f"With {key}={value}: {line}"
            for (one, point, value), frames in zip(runs, parts, strict=True)
            for line in getattr(one, view)(point, frames)
        ]

    sweep = Experiment(
        first.name + SUFFIX,
        compute,
        SweptConfig,
        figures=lambda _, frames: _plain_figures(frames, key),
        warnings=from_each("warnings"),
        failures=from_each("failures"),
        headline=first.headline,
        variant=first.variant,
    )
    if not is_table:
        return sweep
    row = [name for name in first.frame_rules["table"].keys if name != "lambda"]
    return replace(
        sweep,
        summary=lambda _, frames: _summary(frames["table"], key, row, first),
        figures=lambda _, frames: {"sweep": _table_figure(frames["table"], key, row, first)},
    )


def _stacked(name: str, parts: Sequence[Frames], config: SweptConfig) -> pd.DataFrame:
    pieces, key = [], config.key
    for value, frames in zip(config.values, parts, strict=True):
        if name in frames:
            piece = frames[name].rename(columns={key: f"{key}_own"})
            piece.insert(0, key, value)
            pieces.append(piece)
    frame = pd.concat(pieces, ignore_index=True)
    repeated = f"{key}_own" in frame and frame[f"{key}_own"].eq(frame[key]).all()
    return frame.drop(columns=f"{key}_own") if repeated else frame


def is_a_size(key: str, values: pd.Series) -> bool:
    """Whether errors should fall as a power of it: a count of what is learnt from."""
    counts = pd.api.types.is_integer_dtype(values) and values.min() > 0
    return bool(counts and key.endswith(_SIZES) and not key.startswith(("test_", "validation_")))


def slope(sizes: Iterable[float], errors: Iterable[float]) -> float:
    """The least-squares slope of log error against log size, or NaN if there is none."""
    x, y = np.array(list(sizes), float), np.array(list(errors), float)
    if len(set(x)) < 2 or not np.all(y > 0):
        return np.nan
    return float(np.polyfit(np.log(x), np.log(y), 1)[0])


def curves(table: pd.DataFrame, key: str, row: Sequence[str]) -> dict[str, pd.DataFrame]:
    """Each row of the table at its best λ, along the sweep.

    The widths of `compare` can change with the value. Then each kernel stands at its best width.
    """
    chosen = table[table["selected"]]
    if (chosen.groupby(list(row), dropna=False).size() < table[key].nunique()).any():
        row = [name for name in row if name != "sigma"]
        chosen = ranked(chosen).drop_duplicates([key, *row]).sort_index()
    groups = chosen.groupby(list(row), sort=False, dropna=False)
    return {row_label(*names): cells for names, cells in groups}  # type: ignore[arg-type]


def _summary(
    table: pd.DataFrame, key: str, row: Sequence[str], experiment: AnyExperiment
) -> list[TextTable]:
    def shown(cell: Mapping[Any, Any], name: str, error: str) -> str:
        form = ".2f" if "%" in experiment.metric else ".4g"
        spread = f" ± {cell[error]:{form}}" if cell.get(error, np.nan) >= 0 else ""
        return f"{cell[name]:{form}}{'' if cell['trusted'] else '†'}{spread}"

    found = curves(table, key, row)
    rows = [
        [
            "" if at else label,
            str(cell[key]),
            "" if pd.isna(cell["lambda"]) else lambda_text(cell["lambda"]),
            shown(cell, "val_error", "val_error_se"),
            shown(cell, "test_error", "test_error_se"),
        ]
        for label, cells in found.items()
        for at, cell in enumerate(cells.to_dict("records"))
    ]
    notes = [f"The {experiment.metric} ± its standard error, at the λ that validates best."]
    if is_a_size(key, table[key]):
        slopes = {name: slope(cells[key], cells["test_error"]) for name, cells in found.items()}
        notes += [
            f"{name}: test error against {key} has slope {value:.2f} on log axes."
            for name, value in slopes.items()
            if not np.isnan(value)
        ]
    title = f"{unnumbered(experiment.title)}, for each {key}"
    header = ["Learner", key, "λ", "Validation", "Test"]
    return [with_short_labels(TextTable(title, header, rows, notes))]


def _table_figure(
    table: pd.DataFrame, key: str, row: Sequence[str], experiment: AnyExperiment
) -> "Figure":
    series = {
        label: cells.reindex(columns=[key, "test_error", "test_error_se"])
        for label, cells in curves(table, key, row).items()
    }
    title = unnumbered(experiment.title)
    return _figure({f"test {experiment.metric}": series}, key, table[key], title)


def _plain_figures(frames: Frames, key: str) -> dict[str, "Figure"]:
    """Of any other experiment, only a frame with one row for each value has a plain meaning."""
    figures = {}
    for name, frame in frames.items():
        measures = frame.drop(columns=key).select_dtypes("number").columns
        if frame[key].is_unique and len(measures):
            panels = {m: {name: frame[[key, m]].assign(**{"±": np.nan})} for m in measures}
            figures[name] = _figure(panels, key, frame[key], name)
    return figures


def _figure(
    panels: Mapping[str, Mapping[str, pd.DataFrame]], key: str, values: pd.Series, title: str
) -> "Figure":
    from contnet.reproducers.what_if_figures import sweep_figure

    return sweep_figure(panels, values, title, slope if is_a_size(key, values) else None)
