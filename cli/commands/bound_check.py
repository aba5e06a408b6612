"""`contnet bound-check`."""

from typing import Annotated

from typer import Option

from contnet.cli import options as option
from contnet.cli.console import PAPER

PANEL = PAPER


def command(
    config: option.ConfigFile = None,
    cases: Annotated[
        int | None, Option("--cases", metavar="N", help="Random cases for Theorem 1.")
    ] = None,
    dimensions: Annotated[
        list[int] | None,
        Option("--dimension", metavar="N", help="An input dimension for Theorem 3. Repeatable."),
    ] = None,
    seed: option.Seed = None,
    out: option.Out = None,
    print_config: option.PrintConfig = False,
    as_json: option.Json = False,
    no_cache: option.NoCache = False,
    jobs: option.Jobs = None,
    cluster: option.Cluster = None,
) -> None:
    """Check the paper's lemma, corollary, theorems and bounds numerically.

    Exits with 1 if a true statement fails. Readings that need a correction are listed apart.

    Example: contnet bound-check --cases 50000 --seed 1
    """
    from contnet.cli.experiments import RunOptions, run_command
    from contnet.reproducers.bounds import EXPERIMENT

    settings = EXPERIMENT.config(config, {"cases": cases, "dimensions": dimensions, "seed": seed})
    options = RunOptions(cache=not no_cache, jobs=jobs, cluster=cluster)
    run_command(EXPERIMENT, settings, options, out, print_config=print_config, as_json=as_json)
