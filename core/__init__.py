"""Continuous Neural Networks (Le Roux and Bengio, 2007).

The names in `__all__` are the whole public interface. Estimators load on first use, so that
importing the package, or asking the command line for help, loads no numerical library.
"""

from contnet._errors import InputError, RunError

__version__ = "0.1.0"
__all__ = ["InputError", "RunError", "__version__"]
