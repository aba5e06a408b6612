"""The module paths of earlier releases, so that their pickles open and their imports work."""

import sys
from importlib import import_module
from types import ModuleType, SimpleNamespace
from typing import Any

_MOVED = {
    # At 6cff80c:
    "contnet._kernels": "contnet.kernels",
    "contnet.models._affine_estimators": "contnet.models.estimators.network",
    "contnet.models._kernel_estimators": "contnet.models.estimators.kernel",
    # At d267927:
    "contnet.data.datasets": "contnet.data.published",
    "contnet.embedding": "contnet.learned.embedding",
    "contnet.models.calibration": "contnet.models.fits.calibration",
    "contnet.models.kernel_estimators": "contnet.models.estimators.kernel",
    "contnet.models.learned_estimators": "contnet.models.estimators.learned",
    "contnet.models.learned_fit": "contnet.models.fits.learned",
    "contnet.models.model_file": "contnet.models.storage.model_file",
    "contnet.models.network_estimators": "contnet.models.estimators.network",
    "contnet.models.preprocessing": "contnet.models.table.preprocessing",
    "contnet.models.schema": "contnet.models.table.schema",
    "contnet.models.sklearn_kernel": "contnet.models.estimators.sklearn_kernel",
    "contnet.models.table_model": "contnet.models.table.model",
    "contnet.solvers.local": "contnet.learned.local",
}
_OF_RECORDS = ["contnet.models._kernel_base", "contnet._solvers"]
_OF_RECORDS += [f"contnet._solvers._{name}" for name in ("expansion", "fit", "report")]


class _OldModule(ModuleType):
    """Finds a class where it now is. A record that is gone becomes a plain bag of its fields."""

    def __getattr__(self, name: str) -> object:
        if name.startswith("_"):
            raise AttributeError(name)
        moved = _MOVED.get(self.__name__)
        return getattr(import_module(moved), name) if moved else SimpleNamespace


sys.modules.update({name: _OldModule(name) for name in (*_MOVED, *_OF_RECORDS)})


def upgraded(attributes: dict[str, Any]) -> dict[str, Any]:
    """A kernel estimator's attributes, with the old nest of records as one `KernelFit`."""
    if "_state" not in attributes:
        return attributes
    from contnet.solvers.fit import KernelFit, Status

    attributes = dict(attributes)
    fields = dict(vars(attributes.pop("_state")))
    fields |= vars(fields.pop("ridge"))
    fields |= vars(fields.pop("model"))
    fields["status"] = Status(**vars(fields.pop("report")))
    if "_sharpness" in attributes:
        fields |= {"sharpness": attributes.pop("_sharpness"), "error": attributes.pop("loo_error_")}
    else:
        weights, squares = fields["residual_weights"], (fields["residuals"] ** 2).mean(axis=1)
        fields["error"] = float(weights @ squares / weights.sum()) ** 0.5
    return attributes | {"_fit": KernelFit(**fields)}
