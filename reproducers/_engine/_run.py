"""Running an experiment and storing what it gives."""

import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Generic

from contnet.data._files import require_writable_folder
from contnet.reproducers._engine._config import AnyConfig, differences, trial_name
from contnet.reproducers._engine._context import Context, RunOptions
from contnet.reproducers._engine._experiment import Experiment
from contnet.reproducers._engine._folder import ResultFolder, frames_in
from contnet.reproducers._engine._frames import Frames, disagreements, stored_form, to_csv
from contnet.reproducers._engine._provenance import environment

RESULTS = Path("results")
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
    return (
        RESULTS / "trials" / trial_name(experiment.name, changed)
        if changed
        else RESULTS / experiment.name
    )


def require_own_folder(experiment: Experiment[AnyConfig], out: Path) -> None:
    """Refuse, before any work, a folder that cannot be written or holds other results."""
    require_writable_folder(out)
    folder = ResultFolder(out)
    with folder.locked():
        folder.record_of(experiment.name)
        folder.require_own(f"{name}.csv" for name in experiment.layouts)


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
        disagreements(frame, stored[name], replace(experiment.layouts[name], tolerances={}))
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
    from contnet.reproducers._engine._style import figure_style, render

    with figure_style():
        for name, figure in experiment.figures(config, frames).items():
            files |= {f"{name}.{kind}": render(figure, kind) for kind in _FIGURE_FORMATS}
    return files
