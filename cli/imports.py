"""A quicker way for a command to import the numerical libraries."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def lasting_imports() -> Iterator[None]:
    """Keep what is imported from the garbage collector, which would search it over and over."""
    if "pandas" in sys.modules or not gc.isenabled():  # Another program has called the command.
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
