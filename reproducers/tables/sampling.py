"""How sure a table's numbers are: standard errors, and each row against the best one."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from contnet.arrays import Floats
from contnet.reproducers.intervals import Interval, Resampled, Side, resampled_mean

POINTS_THAT_MATTER = 0.3
"""The least difference between two error rates, in percent, that is worth a verdict."""
STANDARD_ERRORS = ["val_error_se", "test_error_se"]
DIFFERENCES = ["difference", "difference_low", "difference_high"]
MINUS_FIRST = ["minus_first", "minus_first_low", "minus_first_high"]
SPLITS = "corrected resampled t"
PAIRED_ROWS = f"{SPLITS} + paired test rows"
UNPAIRED_ROWS = f"{SPLITS} + unpaired test rows"
METHODS = {
    SPLITS: "Nadeau and Bengio's corrected resampled t, which allows for rows that runs share",
    PAIRED_ROWS: "Nadeau and Bengio's corrected resampled t, which allows for shared training "
    "rows, plus the sampling error of the one test set, paired row by row",
    UNPAIRED_ROWS: "Nadeau and Bengio's corrected resampled t, which allows for shared training "
    "rows, plus the sampling error of the one test set, unpaired and so on the wide side",
}


@dataclass(frozen=True)
class Overlap:
    """How far two runs' errors correlate, taken as the share of the rows that they have in common.

    `test_rows` is the size of a test set that all runs share, and 0 if each draws its own.
    `drawn` then has how many validation and test rows a run draws, from a pool of `pool` rows.
    """

    validation: float
    test: float
    test_rows: int = 0
    drawn: tuple[int, int] = (0, 0)
    pool: int = 0

    @classmethod
    def of_folds(cls, folds: int, test_rows: int) -> "Overlap":
        """On one test set only the training rows differ, and this is then the jackknife."""
        return cls(1 / folds, (folds - 2) / (folds - 1), test_rows)

    @classmethod
    def of_splits(cls, train: int, validation: int, test: int, pool: int) -> "Overlap":
        """Either the training or the scored rows may drive the error, so the larger part counts."""
        shares = max(train, validation) / pool, max(train, test) / pool
        return cls(*shares, drawn=(validation, test), pool=pool)


@dataclass(frozen=True)
class Errors:
    """A cell's errors in each run, and each shared test row's part in their mean, if known."""

    validation: Floats
    test: Floats
    by_test_row: Floats | None = None


def side_in_points(difference: Interval) -> Side:
    return difference.side(0, -POINTS_THAT_MATTER, POINTS_THAT_MATTER)


def error_on_test(overlap: Overlap, cell: Errors, less: Errors | None = None) -> Resampled:
    """The mean test error of `cell`, or its paired difference from that of `less`."""
    cells = [cell] if less is None else [cell, less]
    by_row = [one.by_test_row for one in cells if one.by_test_row is not None]
    common = 0.0
    if by_row:
        parts = np.subtract.reduce(by_row)
        common = float(parts.var(ddof=1)) / len(parts) if len(parts) > 1 else math.nan
    elif overlap.test_rows:  # runs.csv has only percentages. Pairing would narrow this.
        percents = [float(one.test.mean()) for one in cells]
        common = sum(percent * (100 - percent) for percent in percents) / overlap.test_rows
    return resampled_mean(np.subtract.reduce([one.test for one in cells]), overlap.test, common)


def standard_errors(overlap: Overlap, cell: Errors) -> tuple[float, float]:
    """Of a cell's mean validation and test errors.

    A few random splits can agree by chance, so neither may be less than a fixed classifier's.
    """
    validation = resampled_mean(cell.validation, overlap.validation).error
    test = error_on_test(overlap, cell).error
    if not overlap.pool or len(cell.test) < 2:
        return validation, test
    return (
        max(validation, _scoring_error(cell.validation, overlap.drawn[0], overlap.pool)),
        max(test, _scoring_error(cell.test, overlap.drawn[1], overlap.pool)),
    )


def _scoring_error(percents: Floats, drawn: int, pool: int) -> float:
    """The luck of the pool, which all runs share, and that of each run's draw from it."""
    percent = float(percents.mean())
    return math.sqrt(
        percent * (100 - percent) * (1 / pool + (1 / drawn - 1 / pool) / len(percents))
    )


def uncertainty(
    table: pd.DataFrame, errors: Mapping[Any, Errors], best: Any, overlap: Overlap
) -> pd.DataFrame:
    """The further columns of `table`. `errors` and `best` go by its index."""
    paired = UNPAIRED_ROWS if errors[best].by_test_row is None else PAIRED_ROWS
    rows = []
    for index, cell in errors.items():
        row: dict[str, Any] = {"best": index == best}
        row |= zip(STANDARD_ERRORS, standard_errors(overlap, cell), strict=True)
        if table["selected"][index] and index != best:
            row |= error_on_test(overlap, cell, errors[best]).interval().columns("difference")
            row["difference_method"] = paired if overlap.test_rows else SPLITS
        rows.append(row)
    columns = [*STANDARD_ERRORS, "best", *DIFFERENCES, "difference_method"]
    return pd.DataFrame(rows, index=list(errors), columns=columns)


def against_the_first(
    table: pd.DataFrame, errors: Mapping[Any, Errors], overlap: Overlap
) -> pd.DataFrame:
    """Each selected cell's paired difference from the first one, with its interval."""
    first, *others = table.index[table["selected"]]
    found = [error_on_test(overlap, errors[index], errors[first]).interval() for index in others]
    return pd.DataFrame(found, index=others, columns=MINUS_FIRST, dtype=float)
