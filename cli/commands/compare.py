"""`contnet compare`."""

from typing import Annotated

from contnet.cli import data_options
from contnet.cli import options as option
from contnet.cli.console import OWN_DATA, show

PANEL = OWN_DATA


def command(
    data: data_options.DataArgument,
    target: data_options.TargetOption = None,
    task: data_options.TaskOption = None,
    drop: data_options.DropOption = None,
    categorical: data_options.CategoricalOption = None,
    no_standardize: data_options.NoStandardizeOption = False,
    config: option.ConfigFile = None,
    lambdas: option.Lambdas = None,
    sigmas: option.Sigmas = None,
    kernels: option.Kernels = None,
    runs: option.Folds = None,
    max_rows: Annotated[
        int | None,
        data_options.option("--max-rows", "N", option.GRID, "Subsample a larger table to this."),
    ] = None,
    seed: option.Seed = None,
    out: option.Out = None,
    print_config: option.PrintConfig = False,
    as_json: option.Json = False,
    labels: data_options.LabelsOption = None,
    header: data_options.HeaderOption = None,
    decimal: data_options.DecimalOption = None,
    sheet: data_options.SheetOption = None,
    encoding: data_options.EncodingOption = None,
    no_cache: option.NoCache = False,
    jobs: option.Jobs = None,
    cluster: option.Cluster = None,
) -> None:
    """The paper's table and figure for your data: sign against Gaussian, over λ and σ.

    A fifth of the rows test, and the rest are cut into folds. The σ grid is scaled to the data.

    Example: contnet compare wine.csv --target quality --task regression
    """
    from contnet.cli.experiments import RunOptions, run_command
    from contnet.reproducers.config import config_text
    from contnet.reproducers.tables import compare_config, comparison

    grid = {"lambdas": lambdas, "sigmas": sigmas, "kernels": kernels, "runs": runs, "seed": seed}
    columns = {"target": target, "task": task, "drop": drop, "categorical": categorical}
    rows = {"max_rows": max_rows, "standardize": False if no_standardize else None}
    settings = compare_config(config, grid | columns | rows)
    if print_config:
        show(config_text(settings).rstrip())
        return
    dataset = data_options.load_dataset(
        data,
        target=settings.target,
        task=data_options.Task(settings.task) if settings.task else None,
        drop=list(settings.drop),
        categorical=list(settings.categorical),
        no_standardize=not settings.standardize,
        reading=data_options.read_options(labels, header, decimal, sheet, encoding),
    )
    experiment = comparison(data, dataset, settings)
    options = RunOptions(cache=not no_cache, jobs=jobs, cluster=cluster)
    run_command(experiment, settings, options, out, print_config=False, as_json=as_json)
