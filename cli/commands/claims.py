"""`contnet claims`."""

from typing import Annotated

from typer import Option

from contnet.cli import options as option
from contnet.cli.console import PAPER

PANEL = PAPER

Parts = Annotated[
    list[str] | None,
    Option("--part", metavar="NAME", help="units, stuck, l1, influence or protocol. Repeatable."),
]
Runs = Annotated[
    int | None,
    Option("--runs", metavar="N", min=2, help="The number of seeds, in every part but protocol."),
]


def command(
    config: option.ConfigFile = None,
    parts: Parts = None,
    runs: Runs = None,
    seed: option.Seed = None,
    out: option.Out = None,
    print_config: option.PrintConfig = False,
    as_json: option.Json = False,
    data_dir: option.DataDir = None,
    offline: option.Offline = False,
    no_cache: option.NoCache = False,
    jobs: option.Jobs = None,
    cluster: option.Cluster = None,
) -> None:
    """Run the experiments that the paper argues for and does not run.

    Do affine networks need fewer **units**, and get **stuck** less? Does an **l1** penalty leave
    finitely many units? How much **influence** have near and far examples? Which choices in the
    tables' **protocol** matter? All five take a few minutes. Without USPS, only its rows of the
    last part are left out.

    Example: contnet claims --part l1 --part influence
    """
    from contnet.cli.experiments import RunOptions, run_command
    from contnet.reproducers.claims import EXPERIMENT

    options = RunOptions(data_dir, offline, cache=not no_cache, jobs=jobs, cluster=cluster)
    seeds = {section: {"runs": runs} for section in ("training", "l1", "influence") if runs}
    settings = EXPERIMENT.config(config, {"parts": parts, "seed": seed, **seeds})
    run_command(EXPERIMENT, settings, options, out, print_config=print_config, as_json=as_json)
