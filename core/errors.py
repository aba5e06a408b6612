"""The errors that contnet raises on purpose, their wording, and the checks of plain arguments.

Each message names the cause and the remedy.
"""

import difflib
import math
import re
from collections.abc import Collection, Hashable, Iterable, Sequence
from decimal import Decimal
from numbers import Integral, Real


class InputError(ValueError):
    """The data, a config or an argument cannot be used. The command line exits with 2.

    >>> from contnet.kernels import GaussianKernel
    >>> GaussianKernel(sigma=0)
    Traceback (most recent call last):
    contnet.errors.InputError: sigma must be a number > 0, got 0.
    """


class RunError(RuntimeError):
    """Valid input led to no trustworthy result. The command line exits with 1.

    >>> from contnet import SignKernelRegressor
    >>> SignKernelRegressor(0, kernel="gaussian", sigma=1e9).fit([[0], [1], [2]], [0, 1, 0])
    Traceback (most recent call last):
    contnet.errors.RunError: ...
    """


def did_you_mean(name: str, valid: Iterable[str]) -> str:
    """A sentence that offers the valid name nearest to `name`, or else lists some."""
    names = list(valid)
    nearest = difflib.get_close_matches(name, names, n=1, cutoff=0.5)
    if nearest:
        return f"Did you mean {nearest[0]!r}?"
    listed = ", ".join(names[:20])
    return f"Choose from: {listed}{', …' if len(names) > 20 else '.'}"


def require_counts(**named: object) -> None:
    for name, value in named.items():
        if not isinstance(value, Integral) or int(value) < 1:
            raise InputError(f"{name} must be a positive integer, got {value!r}.")


def require_numbers(*, zero: bool, **named: object) -> None:
    """Each must be finite and above 0. `zero` allows 0 as well."""
    for name, value in named.items():
        if not (isinstance(value, Real) and 0 <= float(value) < math.inf and (zero or value)):
            raise InputError(f"{name} must be a number {'≥' if zero else '>'} 0, got {value!r}.")


def require_switches(**named: object) -> None:
    for name, value in named.items():
        if not isinstance(value, Hashable) or value not in (True, False):
            raise InputError(f"{name} must be True or False, not {value!r}.")


def require_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, got {value!r}.")


def quoted(text: object) -> str:
    """A cell or a name, safe and short enough for a message."""
    text = str(text)
    return repr(text if len(text) <= 60 else f"{text[:59]}…")


def visible(text: str) -> str:
    """With each character that could steer a terminal spelt out, but for tabs and line feeds."""
    controls = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
    return re.sub(controls, lambda found: ascii(found[0])[1:-1], text)


def listed(texts: Sequence[str], most: int = 6) -> str:
    shown = ", ".join(map(quoted, texts[:most]))
    return shown if len(texts) <= most else f"{shown} and {len(texts) - most:,} more"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def written(value: float, digits: int = 4, *, commas_from: float = 1000) -> str:
    """A number as people write it, rounded to `digits`. Only an extreme one has an exponent.

    >>> written(116_923.4), written(0.00001234), written(2015, commas_from=math.inf)
    ('116,900', '0.00001234', '2015')
    """
    rounded = Decimal(short := f"{value + 0.0:.{digits}g}")
    if not (rounded.is_finite() and -8 < rounded.adjusted() < 15):
        return short
    return format(rounded, ",f" if abs(rounded) >= commas_from else "f")


def written_cell(value: float, digits: int = 7) -> str:
    """A column's value as people write it. It may be a year, so four digits get no comma."""
    return written(value, digits, commas_from=10_000)
