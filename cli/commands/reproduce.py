"""`contnet reproduce`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from contnet.cli import console
from contnet.cli import options as option
from contnet.errors import RunError

PANEL = console.PAPER


def command(
    only: option.Only = None,
    out: Annotated[
        Path, Option("--out", metavar="DIR", help="Each experiment gets a folder in here.")
    ] = Path("results"),
    data_dir: option.DataDir = None,
    offline: option.Offline = False,
    no_cache: option.NoCache = False,
    jobs: option.Jobs = None,
    cluster: option.Cluster = None,
) -> None:
    """Run every experiment, and write the report results/README.md.

    Without USPS it runs the rest, and leaves the stored Table 1 as it is.

    Example: contnet reproduce --offline
    """
    from contnet.cli.experiments import RunOptions, show_run, shown
    from contnet.data.datasets import DataUnavailableError
    from contnet.reproducers.report import write_report
    from contnet.reproducers.runner import experiments, require_own_folder, run_experiment

    options = RunOptions(data_dir, offline, cache=not no_cache, jobs=jobs, cluster=cluster)
    chosen = experiments(only)
    for experiment in chosen:
        require_own_folder(experiment, out / experiment.name)
    left_out: list[str] = []
    failures: list[str] = []
    for experiment in chosen:
        try:
            with shown(options) as watched:
                run = run_experiment(
                    experiment, experiment.config(), watched, out / experiment.name
                )
        except DataUnavailableError as error:
            table = experiment.title.partition(":")[0]
            left_out.append(
                f"{table} was not recomputed, and its stored files are unchanged.\n{error}"
            )
            options = replace(options, offline=True)  # One failed download is enough.
            continue
        show_run(run)
        console.show()
        left_out = run.context.omissions + left_out
        failures += experiment.failures(run.config, run.frames)
    console.show(f"The report is {write_report(out)}")
    for message in left_out:
        console.show_warning(message)
    if failures:
        raise RunError("\n".join(failures))
