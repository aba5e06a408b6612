"""Running an experiment and storing what it gives."""

import time
from dataclasses import dataclass, replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Generic

from contnet.data.files import require_writable_folder
from contnet.errors import InputError, RunError, did_you_mean
from contnet.reproducers.cells import Context, RunOptions
from contnet.reproducers.config import AnyConfig, differences, trial_name
from contnet.reproducers.experiment import Experiment
from contnet.reproducers.provenance import environment
from contnet.reproducers.store import (
    Frames,
    ResultFolder,
    disagreements,
    frames_in,
    from_csv,
    stored_form,
    to_csv,
)

RESULTS = Path("results")
_PAPER = {
    "usps": "tables:USPS",
    "letters": "tables:LETTERS",
    "prior-samples": "priors:EXPERIMENT",
    "bound-check": "bounds:EXPERIMENT",
    "claims": "claims:EXPERIMENT",
}
"""Where each of the paper's experiments is. Only the one that runs is imported."""
_FIGURE_FORMATS = ("png", "pdf")


@dataclass(frozen=True)
class Run(Generic[AnyConfig]):
    experiment: Experiment[AnyConfig]
    config: AnyConfig
    frames: Frames
    context: Context
    folder: Path
    rewritten: bool


def default_folder(experiment: Experiment[AnyConfig], config: AnyConfig) -> Path:
    """Only the paper's own config may replace a committed result."""
    changed = differences(config, experiment.config())
    if not changed and is_the_papers(experiment):
        return RESULTS / experiment.name
    prefix = "_".join(filter(None, [experiment.name, experiment.variant]))
    return RESULTS / "trials" / trial_name(prefix, changed)


def require_own_folder(experiment: Experiment[AnyConfig], out: Path) -> None:
    """Refuse, before any work, a folder that cannot be written or holds other results."""
    require_writable_folder(out)
    folder = ResultFolder(out)
    with folder.locked():
        folder.record_of(experiment.name)
        folder.require_own(f"{name}.csv" for name in experiment.frame_rules)


def compute_frames(
    experiment: Experiment[AnyConfig], config: AnyConfig, context: Context
) -> Frames:
    return {name: stored_form(frame) for name, frame in experiment.compute(config, context).items()}


def run_experiment(
    experiment: Experiment[AnyConfig], config: AnyConfig, options: RunOptions, out: Path
) -> Run[AnyConfig]:
    """Compute the frames and bring `out` up to date. The same numbers again rewrite nothing."""
    started = time.perf_counter()
    folder, context = ResultFolder(out), Context(options)
    require_own_folder(experiment, out)
    frames = compute_frames(experiment, config, context)
    settings, checksums = config.model_dump(mode="json"), context.checksums
    with folder.locked():
        record = folder.record_of(experiment.name)
        old = folder.intact_files(record) if record else {}
        files: dict[str, bytes] = {}
        if (
            record
            and record.config == settings
            and checksums.items() <= record.data_checksums.items()
        ):
            stored = frames_in(old)
            if context.omissions:
                frames, checksums = {**stored, **frames}, record.data_checksums
            if _same_numbers(experiment, frames, stored):
                frames, files = stored, dict(old)
        files = _contents(experiment, config, frames, files)
        rewritten = files != old
        if rewritten:
            folder.replace(
                files,
                old,
                experiment=experiment.name,
                config=settings,
                seed=config.seed,
                data_checksums=checksums,
                **environment(),
                seconds=round(time.perf_counter() - started, 1),
                cells={"computed": context.cells_computed, "cached": context.cells_cached},
            )
    return Run(experiment, config, frames, context, out, rewritten)


def _same_numbers(experiment: Experiment[AnyConfig], frames: Frames, stored: Frames) -> bool:
    return frames.keys() == stored.keys() and not any(
        disagreements(frame, stored[name], replace(experiment.frame_rules[name], tolerances={}))
        for name, frame in frames.items()
    )


def _contents(
    experiment: Experiment[AnyConfig], config: AnyConfig, frames: Frames, kept: dict[str, bytes]
) -> dict[str, bytes]:
    """Every file of the folder. Tables and figures in `kept` show these numbers already."""
    files = {f"{name}.csv": kept.get(f"{name}.csv") or to_csv(frames[name]) for name in frames}
    files |= {name: text.encode() for name, text in experiment.documents(config, frames).items()}
    names = [
        f"{name}.{kind}" for name in experiment.captions(config, frames) for kind in _FIGURE_FORMATS
    ]
    if all(name in kept for name in names):
        return files | {name: kept[name] for name in names}
    return files | _draw(experiment, config, frames)


def _draw(experiment: Experiment[AnyConfig], config: AnyConfig, frames: Frames) -> dict[str, bytes]:
    from contnet.reproducers.style import figure_style, render

    files = {}
    with figure_style():
        for name, figure in experiment.figures(config, frames).items():
            files |= {f"{name}.{kind}": render(figure, kind) for kind in _FIGURE_FORMATS}
    return files


def check_experiment(
    experiment: Experiment[AnyConfig], results: Path, options: RunOptions
) -> tuple[int, list[str]]:
    """The number of rows compared, and a line for each fault. No cached cell is used."""
    folder = results / experiment.name
    if not folder.is_dir():
        return 0, [f"{folder} is missing. `contnet reproduce` writes it."]
    full = experiment.config()
    config, context = experiment.check_config(full), Context(replace(options, cache=False))
    try:
        frames = compute_frames(experiment, config, context)
    except (InputError, RunError) as error:
        return 0, [str(error)]
    faults = [*context.omissions, *experiment.failures(config, frames)]
    faults += experiment.departures(config, frames)
    rows = 0
    for name, frame in frames.items():
        layout, path = experiment.frame_rules[name], folder / f"{name}.csv"
        if not layout.checked:
            continue
        try:
            stored = from_csv(path.read_bytes())
        except (OSError, ValueError) as error:
            faults.append(f"{path} cannot be read: {error}")
            continue
        rows += len(frame)
        found = disagreements(frame, stored, layout, subset=config != full)
        faults += [f"{path.name}: {line}" for line in found]
    return rows, faults


def experiments(only: list[str] | None = None) -> list[Experiment[Any]]:
    """The paper's experiments, in the report's order, or `only` some of them."""
    for name in only or ():
        if name not in _PAPER:
            raise InputError(f"There is no experiment {name!r}. {did_you_mean(name, list(_PAPER))}")
    wanted = (name for name in _PAPER if not only or name in only)
    return [resolve_name(f"contnet.reproducers.{_PAPER[name]}") for name in wanted]


def is_the_papers(experiment: Experiment[Any]) -> bool:
    return experiment.name in _PAPER and experiments([experiment.name]) == [experiment]
