"""`contnet letters`."""

from contnet.cli import options as option
from contnet.cli.console import PAPER

PANEL = PAPER


def command(
    config: option.ConfigFile = None,
    lambdas: option.Lambdas = None,
    sigmas: option.Sigmas = None,
    kernels: option.Kernels = None,
    runs: option.Splits = None,
    seed: option.Seed = None,
    out: option.Out = None,
    print_config: option.PrintConfig = False,
    as_json: option.Json = False,
    offline: option.Offline = False,
    no_cache: option.NoCache = False,
    jobs: option.Jobs = None,
    cluster: option.Cluster = None,
) -> None:
    """Table 2: the sign and Gaussian kernels on LETTERS.

    A grid flag replaces that axis of the paper's grid. The data ships with contnet.

    Example: contnet letters --kernel sign --runs 3
    """
    from contnet.cli.experiments import RunOptions, run_command
    from contnet.reproducers.tables import LETTERS

    flags = {"lambdas": lambdas, "sigmas": sigmas, "kernels": kernels, "runs": runs, "seed": seed}
    options = RunOptions(offline=offline, cache=not no_cache, jobs=jobs, cluster=cluster)
    settings = LETTERS.config(config, flags)
    run_command(LETTERS, settings, options, out, print_config=print_config, as_json=as_json)
