"""Running an experiment from a command, and showing how it went. Import it inside the command."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from contnet.cli import console
from contnet.errors import RunError
from contnet.reproducers.cells import RunOptions
from contnet.reproducers.config import AnyConfig, config_text
from contnet.reproducers.experiment import Experiment
from contnet.reproducers.runner import Run, default_folder, run_experiment
from contnet.reproducers.store import RESULTS_VERSION

__all__ = ["RunOptions", "run_command", "show_run", "shown"]


@contextmanager
def shown(options: RunOptions) -> Iterator[RunOptions]:
    """The options, with progress and warnings going to standard error."""
    with console.progress_display() as progress:
        yield replace(options, progress=progress, warn=console.show_warning)


def run_command(
    experiment: Experiment[AnyConfig],
    config: AnyConfig,
    options: RunOptions,
    out: Path | None,
    *,
    print_config: bool,
    as_json: bool,
) -> None:
    """The body of an experiment's command."""
    if print_config:
        console.show(config_text(config).rstrip())
        return
    with shown(options) as options:
        run = run_experiment(experiment, config, options, out or default_folder(experiment, config))
    show_run(run, as_json=as_json)
    for omission in run.context.omissions:
        console.show_warning(omission)
    if failures := experiment.failures(config, run.frames):
        raise RunError("\n".join(failures))


def show_run(run: Run[Any], *, as_json: bool = False) -> None:
    experiment, context = run.experiment, run.context
    if as_json:
        console.show_json(_document(run))
    else:
        for table in experiment.summary(run.config, run.frames):
            console.show_table(table.header, table.rows, table.title)
            for note in table.notes:
                console.show_paragraph(note)
            console.show()
    for warning in experiment.warnings(run.config, run.frames):
        console.show_warning(warning)
    where = f"Wrote {run.folder}" if run.rewritten else f"{run.folder} already holds these results"
    if context.cells_cached:
        total = context.cells_cached + context.cells_computed
        where += f" ({context.cells_cached} of {total} cells came from the cache)"
    (console.show_note if as_json else console.show)(where)


def _document(run: Run[Any]) -> dict[str, Any]:
    frames = {
        name: run.frames[name]
        .astype(object)
        .where(run.frames[name].notna(), None)
        .to_dict("records")
        for name in run.experiment.headline
        if name in run.frames
    }
    return {
        "format_version": RESULTS_VERSION,
        "experiment": run.experiment.name,
        "config": run.config.model_dump(mode="json"),
        "out": str(run.folder),
        # JSON has no infinity.
        **json.loads(json.dumps(frames), parse_constant=lambda _: None),
    }
