"""Finding the experiments."""

from importlib import import_module, resources
from typing import Any

from contnet._errors import InputError, did_you_mean
from contnet.reproducers._engine._experiment import Experiment


def experiments(only: list[str] | None = None) -> list[Experiment[Any]]:
    """Every experiment that needs no file of the user's, in the report's order, or `only` some."""
    found: list[Experiment[Any]] = []
    for config in resources.files("contnet.reproducers").joinpath("configs").iterdir():
        if config.name.endswith(".yaml"):
            name = config.name.removesuffix(".yaml").replace("-", "_")
            module = import_module(f"contnet.reproducers._{name}")
            if hasattr(module, "EXPERIMENT"):
                found.append(module.EXPERIMENT)
    found.sort(key=lambda experiment: (experiment.report_position, experiment.name))
    names = [experiment.name for experiment in found]
    for name in only or ():
        if name not in names:
            raise InputError(f"There is no experiment {name!r}. {did_you_mean(name, names)}")
    return [experiment for experiment in found if not only or experiment.name in only]
