"""The options that the experiment commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

GRID, _RUNNING = "The grid", "Running"

ConfigFile = Annotated[
    Path | None,
    Option("--config", metavar="FILE", help="YAML settings that replace the defaults."),
]
Seed = Annotated[int | None, Option("--seed", metavar="N", help="The seed of the random draws.")]
Out = Annotated[
    Path | None,
    Option("--out", metavar="DIR", help="Write the files here, and not under results/."),
]
PrintConfig = Annotated[bool, Option("--print-config", help="Print the settings and stop.")]
Json = Annotated[bool, Option("--json", help="Print the results as JSON.")]

Lambdas = Annotated[
    list[float] | None,
    Option("--lambda", metavar="λ", help="A weight decay. Repeatable.", rich_help_panel=GRID),
]
Sigmas = Annotated[
    list[float] | None,
    Option("--sigma", metavar="σ", help="A Gaussian width. Repeatable.", rich_help_panel=GRID),
]
Kernels = Annotated[
    list[str] | None,
    Option("--kernel", metavar="NAME", help="sign or gaussian. Repeatable.", rich_help_panel=GRID),
]
Folds = Annotated[
    int | None, Option("--runs", metavar="N", help="The number of folds.", rich_help_panel=GRID)
]
Splits = Annotated[
    int | None,
    Option("--runs", metavar="N", help="The number of random splits.", rich_help_panel=GRID),
]

DataDir = Annotated[
    Path | None,
    Option(
        "--data-dir",
        metavar="DIR",
        help="A folder with usps/zip.train.gz and usps/zip.test.gz.",
        rich_help_panel=_RUNNING,
    ),
]
Offline = Annotated[
    bool, Option("--offline", help="Never download anything.", rich_help_panel=_RUNNING)
]
NoCache = Annotated[
    bool,
    Option("--no-cache", help="Neither read nor store finished cells.", rich_help_panel=_RUNNING),
]
Jobs = Annotated[
    int | None,
    Option(
        "--jobs",
        metavar="N",
        min=1,
        help="Cells to run at once. Default: what pays and fits.",
        rich_help_panel=_RUNNING,
    ),
]
Cluster = Annotated[
    str | None,
    Option(
        "--cluster",
        metavar="ADDRESS",
        help="Run the cells through this Dask scheduler.",
        rich_help_panel=_RUNNING,
    ),
]

Only = Annotated[
    list[str] | None,
    Argument(metavar="[EXPERIMENT]...", help="Only these, such as letters.", show_default=False),
]
