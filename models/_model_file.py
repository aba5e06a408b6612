"""The model file: a ZIP archive of plain arrays and JSON. Nothing in it is ever run."""

import json
import math
import zipfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from contnet import __version__
from contnet._errors import InputError
from contnet._kernels import KERNELS_WITH_WIDTH, Kernel, KernelWithWidth, SignKernel
from contnet._scaling import Scaling
from contnet._solvers._expansion import Expansion
from contnet._solvers._fit import RidgeFit
from contnet._solvers._report import SolveReport
from contnet.data._files import atomic_writer
from contnet.data._readers._arrays import open_npy
from contnet.data._readers._limits import MAX_MODEL_JSON_BYTES, require_at_most
from contnet.data._readers._streams import open_archive, open_file, peek, reporting_damage
from contnet.models import _model_format as stored
from contnet.models._kernel_base import FittedState
from contnet.models._kernel_estimators import SignKernelClassifier, SignKernelRegressor
from contnet.models._model import Model
from contnet.models._preprocessing import Preprocessing
from contnet.models._schema import Column, Schema

_JSON, _KIND = "model.json", "a contnet model"
_Arrays = dict[str, NDArray[Any]]


def save_model(model: Model, path: Path) -> None:
    """Write the file whole or not at all. The same model gives the same bytes."""
    document = _document(model).model_dump_json(indent=1)
    with atomic_writer(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_JSON), document)
        for name, array in _arrays(model).items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, np.ascontiguousarray(array), allow_pickle=False)


def load_model(path: Path) -> Model:
    with ExitStack() as resources:
        file = open_file(path, resources)
        is_archive = peek(file, 2) == b"PK"
        archive = open_archive(file, path, _KIND) if is_archive else None
        if archive is None or _JSON not in archive.namelist():
            raise InputError(
                f"{path} is not {_KIND}. Name the file that `contnet fit` wrote, then the data."
            )
        with reporting_damage(path, _KIND):
            document = _read_document(archive, path)
            arrays = {name: _read_array(archive, name, path) for name in stored.ARRAYS}
            stored.check_arrays(document, arrays)
    return _model(document, arrays)


def _read_document(archive: zipfile.ZipFile, path: Path) -> stored.Document:
    size = archive.getinfo(_JSON).file_size
    require_at_most(MAX_MODEL_JSON_BYTES, size, "bytes of JSON", path, "Fit the model again.")
    text = archive.read(_JSON)
    content = json.loads(text)
    if content["format"] != stored.FORMAT or content["version"] < 1:
        raise ValueError("its format is unknown")
    if content["version"] > stored.VERSION:
        raise InputError(
            f"{path} has model format {content['version']}, and contnet {__version__} reads up to "
            f"format {stored.VERSION}. Upgrade contnet, or fit the model again."
        )
    try:
        return stored.Document.model_validate_json(text)
    except ValidationError as error:
        first = error.errors()[0]
        raise ValueError(f"{'.'.join(map(str, first['loc'])) or _JSON}: {first['msg']}") from error


def _read_array(archive: zipfile.ZipFile, name: str, path: Path) -> NDArray[Any]:
    with archive.open(f"{name}.npy") as member:
        array = open_npy(member, path)
        if array.dtype.hasobject or array.size_in_bytes > archive.getinfo(member.name).file_size:
            raise ValueError(f"{name} is not a whole array of numbers")
        values = np.frombuffer(member.read(), array.dtype)
    return values.reshape(array.shape, order="F" if array.by_columns else "C")


def _document(model: Model) -> stored.Document:
    schema, estimator = model.schema, model.estimator
    ridge, error = estimator._state.ridge, estimator.loo_error_

    def record(column: Column) -> stored.ColumnRecord:
        return stored.ColumnRecord(
            position=column.position, kind=column.kind, categories=column.categories
        )

    return stored.Document(
        format=stored.FORMAT,
        version=stored.VERSION,
        written_by=f"contnet {__version__}",
        names=schema.names,
        has_header=schema.has_header,
        first_libsvm_index=schema.first_libsvm_index,
        decimal_mark=schema.decimal_mark,
        target_in_features=schema.target_in_features,
        features=tuple(map(record, schema.features)),
        target=record(schema.target),
        kernel=_kernel_record(ridge.model.kernel),
        fit=stored.FitRecord(
            lam=ridge.lam,
            search_rows=ridge.search_rows,
            training_rows=estimator._state.training_rows,
            solver=ridge.solver,
            method=ridge.report.method,
            residual=ridge.report.residual,
            steps=ridge.report.steps,
            loo_error=error if math.isfinite(error) else None,
            sharpness=estimator._sharpness if schema.target.categories else None,
        ),
    )


def _kernel_record(kernel: Kernel) -> stored.KernelRecord:
    if isinstance(kernel, SignKernel):
        return stored.KernelRecord(name="sign", parameter=kernel.theta, constant=kernel.constant)
    assert isinstance(kernel, KernelWithWidth)
    return stored.KernelRecord(name=kernel.name, parameter=kernel.sigma)


def _arrays(model: Model) -> _Arrays:
    steps, state = model.preprocessing, model.estimator._state
    expansion = state.ridge.model
    return {
        "sources": steps.sources,
        "levels": steps.levels,
        "fill": steps.fill,
        "mean": steps.scaling.mean,
        "factor": steps.scaling.factor,
        "rows": _narrowest(expansion.rows),
        "coefficients": expansion.coefficients,
        "bias": expansion.bias,
        "row_weights": state.row_weights,
        "residuals": state.ridge.residuals,
        "residual_rows": state.ridge.residual_rows,
    }


def _narrowest(values: NDArray[Any]) -> NDArray[Any]:
    """The same values in the smallest type that holds them exactly: pixels take a byte each."""
    for dtype in (np.uint8, np.float32):
        with np.errstate(all="ignore"):
            narrow: NDArray[Any] = values.astype(dtype)
        if np.array_equal(narrow, values):
            return narrow
    return values


def _model(document: stored.Document, arrays: _Arrays) -> Model:
    arrays = {
        name: array.astype(np.intp if array.dtype.kind == "i" else np.float64, copy=False)
        for name, array in arrays.items()
    }

    def column(record: stored.ColumnRecord) -> Column:
        name = document.names[record.position]
        return Column(name, record.position, record.kind, record.categories)

    schema = Schema(
        document.names,
        document.has_header,
        tuple(map(column, document.features)),
        column(document.target),
        document.first_libsvm_index,
        document.decimal_mark,
        document.target_in_features,
    )
    scaling = Scaling(arrays["mean"], arrays["factor"])
    preprocessing = Preprocessing(arrays["sources"], arrays["levels"], arrays["fill"], scaling)
    return Model(schema, preprocessing, _estimator(document, arrays))


def _estimator(
    document: stored.Document, arrays: _Arrays
) -> SignKernelClassifier | SignKernelRegressor:
    fit, record = document.fit, document.kernel
    sigma = None if record.name == "sign" else record.parameter
    kernel = (
        KERNELS_WITH_WIDTH[record.name](sigma)
        if sigma
        else SignKernel(record.parameter, record.constant)
    )
    ridge = RidgeFit(
        model=Expansion(kernel, arrays["rows"], arrays["coefficients"], arrays["bias"]),
        lam=fit.lam,
        solver=fit.solver,
        report=SolveReport(fit.method, fit.residual, fit.steps, trusted=True),
        search_rows=fit.search_rows,
        residual_rows=arrays["residual_rows"],
        residuals=arrays["residuals"],
    )
    estimator: SignKernelClassifier | SignKernelRegressor
    if document.target.categories and fit.sharpness:
        estimator = SignKernelClassifier(fit.lam, kernel=record.name, sigma=sigma)
        estimator.classes_ = np.arange(len(document.target.categories))
        estimator.loo_error_ = math.nan if fit.loo_error is None else fit.loo_error
        estimator._sharpness = fit.sharpness
    else:
        estimator = SignKernelRegressor(fit.lam, kernel=record.name, sigma=sigma)
        estimator._flat_targets = True
    estimator.n_features_in_ = arrays["rows"].shape[1]
    unweighted = np.ones(len(ridge.residuals))
    estimator._state = FittedState(ridge, fit.training_rows, arrays["row_weights"], unweighted)
    return estimator
