"""The module paths in estimators that the release 6cff80c pickled."""

import sys
from importlib import import_module
from types import ModuleType

_MOVED = {
    "contnet._kernels": "contnet.kernels",
    "contnet._solvers": "contnet.solvers",
    "contnet._solvers._expansion": "contnet.solvers.fit",
    "contnet._solvers._fit": "contnet.solvers.selection",
    "contnet._solvers._report": "contnet.solvers.fit",
    "contnet.models._affine_estimators": "contnet.models.network_estimators",
    "contnet.models._kernel_base": "contnet.models.kernel_estimators",
    "contnet.models._kernel_estimators": "contnet.models.kernel_estimators",
}


class _MovedModule(ModuleType):
    def __getattr__(self, name: str) -> object:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(import_module(_MOVED[self.__name__]), name)


sys.modules.update({name: _MovedModule(name) for name in _MOVED})
