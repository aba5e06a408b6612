"""Which runs of two stored tables had the same rows, and the change between them, run by run."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import pandas as pd

from contnet.data.published import LETTERS_ROWS
from contnet.reproducers.intervals import resampled_mean
from contnet.reproducers.tables.sampling import Overlap

_SIZES = ("train_size", "validation_size", "test_size")


class Splits(NamedTuple):
    """Runs of the same number had the same rows if their tables have equal `Splits`."""

    identity: tuple[Any, ...]
    overlap: Overlap

    @classmethod
    def of(cls, experiment: str, settings: Mapping[str, Any], data: Any) -> "Splits | None":
        """From a stored config and the checksums of its `data`. None for a user's experiment."""
        if experiment in ("letters", "letters-kernels", "letters-wide"):
            train, validation, test = (int(settings[key]) for key in _SIZES)
            overlap = Overlap.of_splits(train, validation, test, LETTERS_ROWS)
            return cls((data, settings["seed"], train, validation, test), overlap)
        if experiment in ("usps", "usps-kernels"):
            order = settings["seed"] if settings["shuffle_folds"] else None
            identity: tuple[Any, ...] = ("first rows", settings["train_size"], order)
        elif experiment == "usps-wide":
            identity = ("sampled rows", settings["train_size"], settings["seed"])
        elif experiment == "compare":
            keys = "seed", "test_share", "max_rows", "group", "time"
            identity = tuple(settings.get(key) for key in keys)
        else:
            return None
        return cls((data, *identity), Overlap.of_folds(int(settings["runs"]), test_rows=1))


def paired_change(
    a: pd.DataFrame, b: pd.DataFrame, measure: str, overlap: Overlap
) -> dict[str, float]:
    """The standard error of B − A over the runs that two cells share, if those are two or more.

    Where one cell has further runs, `a` and `b` give the two means without them.
    """
    both = a[["run", measure]].merge(b[["run", measure]], on="run")
    if len(both) < 2:
        return {}
    x, y = both[f"{measure}_x"], both[f"{measure}_y"]
    shared = overlap.test if measure == "test_error" else overlap.validation
    found = {"se": resampled_mean(y - x, shared).error, "paired_runs": len(both)}
    if len(a) != len(b):
        found |= {"a": round(x.mean(), 6), "b": round(y.mean(), 6)}
    return found
