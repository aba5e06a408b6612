"""`contnet usps`."""

from contnet.cli import options as option
from contnet.cli.console import PAPER

PANEL = PAPER


def command(
    config: option.ConfigFile = None,
    lambdas: option.Lambdas = None,
    sigmas: option.Sigmas = None,
    kernels: option.Kernels = None,
    runs: option.Folds = None,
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
    """Table 1: the sign and Gaussian kernels on the USPS digits.

    A grid flag replaces that axis of the paper's grid. USPS is downloaded once if it is not in
    --data-dir, $CONTNET_DATA or ./data.

    Example: contnet usps --lambda 1e-12
    """
    from contnet.cli.experiments import RunOptions, run_command
    from contnet.reproducers.tables import USPS

    flags = {"lambdas": lambdas, "sigmas": sigmas, "kernels": kernels, "runs": runs, "seed": seed}
    options = RunOptions(data_dir, offline, cache=not no_cache, jobs=jobs, cluster=cluster)
    settings = USPS.config(config, flags)
    run_command(USPS, settings, options, out, print_config=print_config, as_json=as_json)
