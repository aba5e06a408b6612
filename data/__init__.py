"""The paper's data sets and splits, and a reader of your own files. Each loads on first use."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from contnet.data.published import Split, letters_splits, load_letters, load_usps, usps_splits
    from contnet.data.reading import read_table

__all__ = ["Split", "letters_splits", "load_letters", "load_usps", "read_table", "usps_splits"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = "reading" if name == "read_table" else "published"
    return getattr(import_module(f"{__name__}.{home}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
