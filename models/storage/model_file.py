"""Reading the model file: one .npz with no pickle. docs/files.md describes it."""

import io
import json
import math
import mmap
import re
import zipfile
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from contnet import __version__
from contnet.arrays import Floats, Scaling
from contnet.data import files
from contnet.data.files import MAX_MODEL_JSON_BYTES
from contnet.errors import InputError
from contnet.kernels import KERNELS
from contnet.models.computer import available_memory, local_resources
from contnet.models.fits.fixed import FixedFit
from contnet.models.fits.held_out import HeldOut
from contnet.models.fits.learned import LearnedFit
from contnet.models.fits.packing import unpacked
from contnet.models.fits.protocol import Arrays
from contnet.models.fits.regions import OnDemand
from contnet.models.fits.target_scale import TargetScale
from contnet.models.storage.records import (
    ARRAYS,
    FORMAT,
    OPTIONAL_ARRAYS,
    VERSION,
    ColumnRecord,
    Document,
    check_fixed,
    check_learned,
    check_region,
)
from contnet.models.storage.writing import JSON_NAME, one_hot_inputs
from contnet.models.table.encoders import restored_encoder
from contnet.models.table.model import TableModel
from contnet.models.table.preprocessing import NUMERIC, Preprocessing
from contnet.models.table.provenance import Provenance
from contnet.models.table.schema import Column, Schema
from contnet.resources import Resources
from contnet.solvers.fit import Status

__all__ = ["load_model"]

_KIND = "a contnet model"
_Apart = Callable[[int, int, int], Sequence[Arrays]]
"""Gives a target's regions, which must have so many inputs, outputs and coordinates of a point."""
_OF_A_REGION = re.compile(r"((?:further\.\d+\.)?)regions\.(\d+)\.\w+")


def load_model(path: str | PathLike[str]) -> TableModel:
    """Open a file from `contnet fit` or `save`. The model's `predict` takes a data frame.

    >>> import subprocess, sys, tempfile
    >>> import pandas as pd
    >>> table = pd.DataFrame({"x": range(30), "size": ["small"] * 15 + ["large"] * 15})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     table.to_csv(f"{folder}/train.csv", index=False)
    ...     command = [sys.executable, "-m", "contnet", "fit", "train.csv", "-o", "model.npz"]
    ...     _ = subprocess.run(command, cwd=folder, capture_output=True, check=True)
    ...     model = load_model(f"{folder}/model.npz")
    >>> model.predict(pd.DataFrame({"x": [3, 25]})).tolist()
    ['small', 'large']
    """
    path = Path(path).expanduser()
    with ExitStack() as stack:
        file = files.open_file(path, stack)
        with files.reporting_damage(path, _KIND):
            archive = zipfile.ZipFile(file) if files.peek(file, 2) == b"PK" else None
        if archive is None or JSON_NAME not in archive.namelist():
            raise InputError(
                f"{path} is not {_KIND}. Name the file that `contnet fit` wrote, then the data."
            )
        with files.reporting_damage(path, _KIND):
            document = _read_document(archive, path)
            names = [name.removesuffix(".npy") for name in archive.namelist() if name != JSON_NAME]
            at_once = [name for name in names if not _OF_A_REGION.fullmatch(name)]
            arrays, regions = _read_arrays(archive, at_once, path), {}
            if len(at_once) < len(names):
                regions = _regions(_Mapped(file.fileno(), 0, access=mmap.ACCESS_READ), names, path)
            return _whole_model(document, arrays, regions)


class _Mapped(mmap.mmap):
    """A file that stays readable once it is closed or replaced, and in a forked process too."""

    def seekable(self) -> bool:
        return True


def _regions(file: Any, names: Sequence[str], path: Path) -> dict[str, _Apart]:
    """The regions of each target that has any, by the prefix of that target's arrays."""
    archive = zipfile.ZipFile(file)
    found: dict[str, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
    for match in filter(None, map(_OF_A_REGION.fullmatch, names)):
        found[match[1]][int(match[2])].append(match[0])

    def read(prefix: str, sizes: tuple[int, int, int], index: int) -> Arrays:
        with files.reporting_damage(path, _KIND):
            if file.size() < len(file):  # Reading past its end would kill the process.
                raise ValueError("it was overwritten while in use")
            arrays = _read_arrays(archive, found[prefix][index], path)
            arrays = {name.rpartition(".")[2]: array for name, array in arrays.items()}
            check_region(arrays, *sizes)
        return arrays

    def apart(prefix: str, *sizes: Any) -> OnDemand:
        return OnDemand(partial(read, prefix, sizes), len(found[prefix]))

    return {prefix: partial(apart, prefix) for prefix in found}


def _read_document(archive: zipfile.ZipFile, path: Path) -> Document:
    size = archive.getinfo(JSON_NAME).file_size
    files.require_at_most(MAX_MODEL_JSON_BYTES, size, "bytes of JSON", path, "Fit the model again.")
    text = archive.read(JSON_NAME)
    content = json.loads(text)
    if content["format"] != FORMAT or content["version"] < 1:
        raise ValueError("its format is unknown")
    if content["version"] > VERSION:
        raise InputError(
            f"{path} has model format {content['version']}, and contnet {__version__} reads up to "
            f"format {VERSION}. Upgrade contnet, or fit the model again."
        )
    try:
        return Document.model_validate_json(text)
    except ValidationError as error:
        first = error.errors()[0]
        raise ValueError(
            f"{'.'.join(map(str, first['loc'])) or JSON_NAME}: {first['msg']}"
        ) from error


def _read_arrays(archive: zipfile.ZipFile, names: Sequence[str], path: Path) -> Arrays:
    files.require_unpackable(sum(archive.getinfo(f"{own}.npy").file_size for own in names), path)
    return {name: _read_array(archive, name) for name in names}


def _read_array(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    content = archive.read(f"{name}.npy")
    try:
        return np.asarray(np.load(io.BytesIO(content), allow_pickle=False))
    except MemoryError:  # NumPy makes room for what the header claims, before it reads.
        local_resources().require(len(content), "The model", "Use a larger computer.")
        raise ValueError(f"{name} is smaller than its header says") from None


def _one_hot_rows(arrays: Arrays) -> Floats:
    """The rows with all their inputs, from their numbers and their `codes`."""
    numbers, codes, levels = arrays["rows"], arrays["codes"], arrays["levels"]
    one_hot, count = one_hot_inputs(arrays["sources"], levels), len(arrays["row_weights"])
    if codes.shape != (count, len(one_hot)) or numbers.shape != (count, np.sum(levels == NUMERIC)):
        raise ValueError("its rows and codes do not suit its inputs")
    if codes.dtype.kind != "i" or numbers.dtype.kind not in "uf":
        raise ValueError(f"its rows and codes have the types {numbers.dtype} and {codes.dtype}")
    local_resources().require(8 * count * len(levels), "The model", "Use a larger computer.")
    rows = np.empty((count, len(levels)))
    rows[:, levels == NUMERIC] = numbers
    for column, inputs in zip(codes.T, one_hot, strict=True):
        if not np.isin(column, [-1, *levels[inputs]]).all():
            raise ValueError("a code has no input")
        rows[:, inputs] = column[:, None] == levels[inputs]
    return rows


def _whole_model(document: Document, arrays: Arrays, regions: dict[str, _Apart]) -> TableModel:
    further = []
    for index, other in enumerate(document.further):
        prefix = f"further.{index}."
        names = [name for name in arrays if name.startswith(prefix)]
        own = {name[len(prefix) :]: arrays.pop(name) for name in names}
        further.append(_with_provenance(other, own, regions.get(prefix)))
    return replace(_with_provenance(document, arrays, regions.get("")), further=tuple(further))


def _with_provenance(document: Document, arrays: Arrays, apart: _Apart | None) -> TableModel:
    model, record = _model(document, arrays, apart), document.provenance
    known = Provenance.restored(dict(record), arrays, len(model.fit.rows)) if record else None
    return replace(model, provenance=known)


def _model(document: Document, arrays: Arrays, apart: _Apart | None) -> TableModel:
    held_out = HeldOut.taken_from(arrays, len(document.target.categories))
    if (
        held_out
        and document.target.kind == "number"
        and len(held_out.judged) != len(arrays["residuals"])
    ):
        raise ValueError("its judged rows and its residuals do not come together")
    if "packed_rows" in arrays:
        planes, packing = arrays.pop("packed_rows"), arrays.pop("packing")
        size = 8 * math.prod(planes.shape[1:] + packing.shape[:1])
        Resources(memory=available_memory()).require(size, "The model", "Use a larger computer.")
        arrays["rows"] = unpacked(planes, packing)
    if not document.learned:
        if "codes" in arrays:
            arrays = arrays | {"rows": _one_hot_rows(arrays)}
        arrays = {name: arrays[name] for name in (*ARRAYS, *arrays.keys() & OPTIONAL_ARRAYS)}
        check_fixed(document, arrays)
    if odd := [name for name, array in arrays.items() if array.dtype.kind not in "iuf"]:
        raise ValueError(f"{odd[0]} has the type {arrays[odd[0]].dtype}")
    arrays = {
        name: array.astype(np.intp if array.dtype.kind == "i" else np.float64, copy=False)
        for name, array in arrays.items()
    }

    def column(record: ColumnRecord) -> Column:
        name = document.names[record.position]
        return Column(name, **dict(record))

    schema = Schema(
        document.names,
        document.has_header,
        tuple(map(column, document.features)),
        column(document.target),
        document.first_libsvm_index,
        document.decimal_mark,
        document.target_in_features,
        document.missing,
        outcomes=document.outcomes,
        frames_as_text=document.frames_as_text,
    )
    kept = document.scale
    scale = TargetScale(kept.name, kept.shift, kept.gain, 0.0 if kept.never_negative else -math.inf)
    if document.learned:
        steps, outputs = _encoding(arrays), len(document.target.categories) or 1
        regions = apart(len(steps.sources), outputs, len(arrays["cuts.axes"])) if apart else ()
        fit = LearnedFit.restored(document.learned.model_dump(), arrays, scale, regions)
        fit = replace(fit, held_out=held_out)
        check_learned(fit, steps, arrays, len(document.features), outputs)
        return TableModel(schema, steps, fit)
    scaling = Scaling(arrays["mean"], arrays["factor"])
    steps = Preprocessing(arrays["sources"], arrays["levels"], arrays["fill"], scaling)
    return TableModel(
        schema, steps, replace(_fixed_fit(document, arrays), scale=scale, held_out=held_out)
    )


def _encoding(arrays: Arrays) -> Preprocessing:
    """The preprocessing of a learned prior, with its encoders."""
    by_feature: dict[int, Arrays] = {}
    for name, array in arrays.items():
        if name.startswith("encoders."):
            _, feature, own = name.split(".")
            by_feature.setdefault(int(feature), {})[own] = array
    encoders = {feature: restored_encoder(own) for feature, own in by_feature.items()}
    steps = Preprocessing.unchanged(np.unique(arrays["sources"]), encoders)
    if not np.array_equal(steps.sources, arrays["sources"]):
        raise ValueError("sources does not suit the encoders")
    return steps


def _fixed_fit(document: Document, arrays: Arrays) -> FixedFit:
    fit, record = document.fit, document.kernel
    assert fit is not None
    assert record is not None
    constant = [record.constant] if record.name == "sign" else []
    return FixedFit(
        kernel=KERNELS[record.name](record.parameter, *constant),
        lam=fit.lam,
        status=Status(fit.method, fit.residual, fit.steps, trusted=True),
        solver=fit.solver,
        training_rows=fit.training_rows,
        search_rows=fit.search_rows,
        validation=fit.validation,
        error=math.nan if fit.loo_error is None else fit.loo_error,
        sharpness=fit.sharpness or 1.0,
        rows=arrays["rows"],
        coefficients=arrays["coefficients"],
        bias=arrays["bias"],
        row_weights=arrays["row_weights"],
        residuals=arrays["residuals"],
        residual_rows=arrays["residual_rows"],
        residual_weights=arrays.get("residual_weights", np.ones(len(arrays["residuals"]))),
        recalled_rows=arrays.get("recalled_rows", np.empty(0, np.intp)),
        recalled_scores=arrays.get("recalled_scores", np.empty(0)),
        offsets=arrays.get("offsets", np.empty(0)),
    )
