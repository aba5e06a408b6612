"""`contnet prior-samples`."""

from typing import Annotated

from typer import Option

from contnet.cli import options as option
from contnet.cli.console import PAPER

PANEL = PAPER


def command(
    config: option.ConfigFile = None,
    sigma_u: Annotated[
        list[float] | None,
        Option("--sigma-u", metavar="σ", help="An input-weight scale for Figure 1. Repeatable."),
    ] = None,
    widths: Annotated[
        list[int] | None,
        Option("--width", metavar="N", help="A number of hidden units for Figure 1. Repeatable."),
    ] = None,
    samples: Annotated[
        int | None, Option("--samples", metavar="N", help="Random draws behind each estimate.")
    ] = None,
    seed: option.Seed = None,
    out: option.Out = None,
    print_config: option.PrintConfig = False,
    as_json: option.Json = False,
    no_cache: option.NoCache = False,
    jobs: option.Jobs = None,
    cluster: option.Cluster = None,
) -> None:
    """Figures 1 and 3: functions drawn from the priors, and Neal's limit.

    Each figure is written as PNG and PDF, with its data beside it as CSV.

    Example: contnet prior-samples --sigma-u 1 --sigma-u 50 --seed 3
    """
    from contnet.cli.experiments import RunOptions, run_command
    from contnet.reproducers.priors import EXPERIMENT

    flags = {"sigma_u": sigma_u, "widths": widths, "samples": samples, "seed": seed}
    settings = EXPERIMENT.config(config, flags)
    options = RunOptions(cache=not no_cache, jobs=jobs, cluster=cluster)
    run_command(EXPERIMENT, settings, options, out, print_config=print_config, as_json=as_json)
