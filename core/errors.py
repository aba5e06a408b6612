"""The errors that contnet raises on purpose. Each message names the cause and the remedy."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """The data, a config or an argument cannot be used. The command line exits with 2."""


class RunError(RuntimeError):
    """Valid input led to no trustworthy result. The command line exits with 1."""


def did_you_mean(name: str, valid: Iterable[str]) -> str:
    """A sentence that offers the valid name nearest to `name`, or else lists some."""
    names = list(valid)
    nearest = difflib.get_close_matches(name, names, n=1, cutoff=0.5)
    if nearest:
        return f"Did you mean {nearest[0]!r}?"
    listed = ", ".join(names[:20])
    return f"Choose from: {listed}{', …' if len(names) > 20 else '.'}"
