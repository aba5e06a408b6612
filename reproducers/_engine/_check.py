"""Recomputing an experiment and comparing it with its stored results."""

from dataclasses import replace
from pathlib import Path

from contnet._errors import InputError, RunError
from contnet.reproducers._engine._config import AnyConfig
from contnet.reproducers._engine._context import Context, RunOptions
from contnet.reproducers._engine._experiment import Experiment
from contnet.reproducers._engine._frames import disagreements, from_csv
from contnet.reproducers._engine._run import compute_frames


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
        layout, path = experiment.layouts[name], folder / f"{name}.csv"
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
