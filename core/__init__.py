"""Continuous Neural Networks (Le Roux and Bengio, 2007).

The names in `__all__` are the whole public interface. Estimators load on first use, so that
importing the package, or asking the command line for help, loads no numerical library.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from contnet import old_pickles  # noqa: F401 - it registers the old module paths
from contnet.errors import InputError, RunError

if TYPE_CHECKING:
    from contnet.models.kernel_estimators import SignKernelClassifier, SignKernelRegressor
    from contnet.models.network_estimators import AffineNetClassifier, AffineNetRegressor

__version__ = "0.1.0"
__all__ = [
    "AffineNetClassifier",
    "AffineNetRegressor",
    "InputError",
    "RunError",
    "SignKernelClassifier",
    "SignKernelRegressor",
    "__version__",
]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    family = "network" if name.startswith("Affine") else "kernel"
    return getattr(import_module(f"contnet.models.{family}_estimators"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
