"""Python's arguments, which stand for the command's flags of the same names, also in messages."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from contnet.data.table import Notes
from contnet.errors import InputError

_QUOTED = r"""(?<!\w)(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")"""
_FLAG = re.compile(
    rf"{_QUOTED}|(?<!\S)--(?P<name>[a-z-]+)"
    rf"(?: (?P<value>{_QUOTED}|-?\d(?:[\d.e+]*\d)?|(?:dmy|mdy|ymd|point|comma)\b))?"
)
_NAMES = {"group": "groups", "time": "times", "weight": "sample_weight"}
_NAMES |= {"header": "header=True", "no-header": "header=False"}
_VALUES = {"point": "'.'", "comma": "','"} | {order: repr(order) for order in ("dmy", "mdy", "ymd")}


def as_list(given: Any) -> list[Any]:
    """An argument that takes one value or several, as a flag that may be repeated does."""
    return [] if given is None else [given] if np.isscalar(given) else list(given)


def with_arguments(message: str) -> str:
    """`--date-order dmy` becomes `date_order='dmy'`. Quoted text is the user's, and stays."""

    def argument(found: re.Match[str]) -> str:
        if not found["name"]:
            return found[0]
        name = _NAMES.get(found["name"], found["name"].replace("-", "_"))
        value = _VALUES.get(found["value"], found["value"])
        return f"`{name}={value}`" if value else f"`{name}`"

    return _FLAG.sub(argument, message)


@contextmanager
def in_python(stacklevel: int) -> Iterator[Notes]:
    """Rewords the errors raised inside, and at the end gives the notes' warnings as Python's."""
    notes = Notes()
    try:
        yield notes
    except InputError as error:
        error.args = (with_arguments(str(error)),)
        raise
    for warning in notes.warnings:
        warnings.warn(with_arguments(warning), stacklevel=stacklevel + 2)
