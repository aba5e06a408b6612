"""The options of the experiment commands. Each goes by the name that `contnet.run` has for it."""

from collections.abc import Callable
from inspect import Parameter, Signature
from pathlib import Path
from typing import Annotated, Any, TypeAlias, get_args

from typer import Option

Command: TypeAlias = Callable[..., None]


def option(kind: Any, flag: str, metavar: str | None, text: str, **more: Any) -> Any:
    """A switch, or an option that is None unless it is given."""
    kind = kind if kind is bool else kind | None
    return Annotated[kind, Option(flag, metavar=metavar, help=text, **more)]


def takes(**options: Any) -> Callable[[Command], Command]:
    """Add options to a command, which gets them as `**given`. Typer reads them off a signature."""

    def add(command: Command) -> Command:
        *own, _ = Signature.from_callable(command).parameters.values()
        for name, kind in options.items():
            default = False if get_args(kind)[0] is bool else None
            own.append(Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=kind))
        vars(command)["__signature__"] = Signature(own)
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in own}
        return command

    return add


def in_grid(kind: Any, flag: str, metavar: str, text: str) -> Any:
    return option(kind, flag, metavar, text, rich_help_panel="The grid")


def _running(kind: Any, flag: str, metavar: str | None, text: str, **more: Any) -> Any:
    return option(kind, flag, metavar, text, rich_help_panel="Running", **more)


_KERNELS = "sign, gaussian, laplace, erf, arc-cosine, relu, or your own as FILE.py:NAME."

SETTINGS = {
    "config": option(Path, "--config", "FILE", "YAML settings that replace the defaults."),
    "seed": option(int, "--seed", "N", "The seed of the random draws."),
    "out": option(Path, "--out", "DIR", "Write the files here, and not under results/."),
    "print_config": option(bool, "--print-config", None, "Print the settings and stop."),
    "as_json": option(bool, "--json", None, "Print the results as JSON."),
}
GRID = {
    "lambdas": in_grid(list[float], "--lambda", "λ", "A weight decay. Repeatable."),
    "sigmas": in_grid(list[float], "--sigma", "σ", "A Gaussian or Laplace width. Repeatable."),
    "kernels": in_grid(list[str], "--kernel", "NAME", f"{_KERNELS} Repeatable."),
}
FOLDS = in_grid(int, "--runs", "N", "The number of folds.")
OFFLINE = _running(bool, "--offline", None, "Never download anything.")
FINDING_USPS = {
    "data_dir": _running(
        Path, "--data-dir", "DIR", "A folder with usps/zip.train.gz and usps/zip.test.gz."
    ),
    "offline": OFFLINE,
}
WORKERS = {
    "jobs": _running(
        int, "--jobs", "N", "Cells to run at once. Default: what pays and fits.", min=1
    ),
    "cluster": _running(str, "--cluster", "ADDRESS", "Run the cells through this Dask scheduler."),
}
RUNNING = {
    "no_cache": _running(bool, "--no-cache", None, "Neither read nor store finished cells."),
    **WORKERS,
}
