"""What every estimator does about bad input: one kind of error, and no half-finished fit.

The commands use these checks too, so scikit-learn, which is slow to load, is imported late.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from numbers import Real
from typing import Any, ParamSpec, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from contnet.arrays import LARGEST_VALUE, Floats
from contnet.errors import InputError

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


@contextmanager
def as_input_error() -> Iterator[None]:
    """Around scikit-learn's checks, which raise a plain `ValueError`."""
    from sklearn.exceptions import NotFittedError

    try:
        yield
    except (InputError, NotFittedError):
        raise
    except ValueError as error:
        raise InputError(str(error)) from error


def checked_data(estimator: Any, X: Any, y: Any = "no_validation", **options: Any) -> Any:
    """scikit-learn's `validate_data`, raising `InputError`."""
    from sklearn.utils.validation import validate_data

    with as_input_error(), np.errstate(invalid="ignore"):  # It sums infinities to find them.
        try:
            return validate_data(estimator, X, y, **options)
        except TypeError as error:  # It takes pandas' NA for a value of the wrong type.
            for name, values in (("X", X), ("y", y)):
                if np.any(pd.isna(np.asarray(values, object))):
                    raise InputError(f"{name} has missing values. Drop or fill them.") from error
            raise


def checked_weights(sample_weight: ArrayLike | None, rows: int) -> Floats:
    from sklearn.utils.validation import check_array

    if sample_weight is None:
        return np.ones(rows)
    if isinstance(sample_weight, Real):
        sample_weight = np.full(rows, sample_weight)
    with as_input_error():
        weights: Floats = check_array(
            sample_weight, ensure_2d=False, dtype=np.float64, copy=True, input_name="sample_weight"
        )
    if weights.shape != (rows,):
        raise InputError(f"sample_weight must have the shape {(rows,)}, not {weights.shape}.")
    if weights.min() < 0 or not weights.any():
        raise InputError("sample_weight must have no negative weight, and not all weights zero.")
    return weights


def check_magnitude(values: Floats, name: str) -> None:
    if not -LARGEST_VALUE <= values.min() <= values.max() <= LARGEST_VALUE:
        raise InputError(f"{name} has NaN, or values beyond {LARGEST_VALUE:.0e}. Rescale them.")


def is_finite_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def all_or_nothing(fit: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Makes a `fit` that fails, or is interrupted, leave its estimator as it was."""

    @wraps(fit)
    def guarded(*arguments: _Arguments.args, **named: _Arguments.kwargs) -> _Result:
        attributes = vars(arguments[0])
        before = dict(attributes)
        try:
            return fit(*arguments, **named)
        except BaseException:
            attributes.clear()
            attributes.update(before)
            raise

    return guarded


def checked_class_weight(given: Any, classes: Any) -> tuple[float, ...] | str:
    """The word "balanced", or a weight for each of the classes, or none if nothing is given."""
    if given is None or (isinstance(given, str) and given == "balanced"):
        return given or ()
    if not isinstance(given, dict):
        raise InputError(f'class_weight must be "balanced" or a dict, not {given!r}.')
    labels = classes.tolist()
    # As in scikit-learn, a fold may lack a class, so long as all of its own are named.
    if (unknown := set(given) - set(labels)) and set(labels) - set(given):
        raise InputError(f"class_weight: y has no class {min(unknown, key=str)!r}.")
    if not all(is_finite_number(weight) and weight > 0 for weight in given.values()):
        raise InputError(f"class_weight must give numbers above 0, not {given!r}.")
    return tuple(float(given.get(label, 1)) for label in labels)
