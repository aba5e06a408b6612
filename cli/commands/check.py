"""`contnet check`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from contnet.cli import console
from contnet.cli import options as option
from contnet.errors import RunError

PANEL = console.PAPER
_MOST_LINES = 40


def command(
    only: option.Only = None,
    results: Annotated[
        Path, Option("--results", metavar="DIR", help="The stored results to compare with.")
    ] = Path("results"),
    data_dir: option.DataDir = None,
    offline: option.Offline = False,
    jobs: option.Jobs = None,
    cluster: option.Cluster = None,
) -> None:
    """Recompute the results, without the cache, and compare them with the stored ones.

    Exits with 1 if data is missing, if a table's cell is over 0.1 points from the stored one or
    over 0.75 from the paper's, or if another experiment has moved. It writes nothing.

    Example: contnet check letters
    """
    from contnet.cli.experiments import RunOptions, shown
    from contnet.reproducers.runner import check_experiment, experiments

    failed = []
    for experiment in experiments(only):
        with shown(RunOptions(data_dir, offline, jobs=jobs, cluster=cluster)) as options:
            rows, faults = check_experiment(experiment, results, options)
        console.show(f"{experiment.name}: {'FAILED' if faults else f'ok, {rows:,} rows agree'}")
        for fault in faults[:_MOST_LINES]:
            console.show("  " + fault.replace("\n", "\n  "))
        if len(faults) > _MOST_LINES:
            console.show(f"  and {len(faults) - _MOST_LINES:,} more")
        if faults:
            failed.append(experiment.name)
    if failed:
        raise RunError(f"The check failed for {', '.join(failed)}.")
