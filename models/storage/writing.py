"""Writing the model file: one .npz with no pickle. docs/files.md describes it."""

import zipfile
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from contnet import __version__
from contnet.arrays import Indices
from contnet.data import files
from contnet.models.fits.packing import packed
from contnet.models.fits.protocol import Arrays, Fit
from contnet.models.storage.records import (
    FORMAT,
    VERSION,
    ColumnRecord,
    Document,
    ProvenanceRecord,
    ScaleRecord,
)
from contnet.models.table.preprocessing import NUMERIC, Preprocessing
from contnet.models.table.provenance import Provenance
from contnet.models.table.schema import Schema

JSON_NAME = "model.json"
_ROWS_WORTH_PACKING = 10_000
_Part = tuple[Schema, Preprocessing, Fit, Provenance | None]
"""The model of one target."""


def write_model(parts: Sequence[_Part], path: Path) -> None:
    """Write the file whole or not at all. The same model gives the same bytes."""
    document, arrays = _stored(*parts)
    prefixes = ["", *(f"further.{index}." for index in range(len(parts) - 1))]
    apart = (
        (prefix + name, array)
        for prefix, (_, _, fit, _) in zip(prefixes, parts, strict=True)
        for name, array in fit.stored_apart()
    )
    with (
        files.seekable_writer(path) as stream,
        zipfile.ZipFile(stream, "w", compresslevel=1) as archive,
    ):
        archive.writestr(zipfile.ZipInfo(JSON_NAME), document.model_dump_json(indent=1))
        for name, array in chain(arrays.items(), apart):
            # The bytes of packed rows are seldom all in use.
            is_packed = name.endswith("packed_rows")
            archive.compression = zipfile.ZIP_DEFLATED if is_packed else zipfile.ZIP_STORED
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, np.ascontiguousarray(array), allow_pickle=False)


def _stored(first: _Part, *others: _Part) -> tuple[Document, Arrays]:
    schema, steps, fit, provenance = first
    records, arrays = fit.stored()
    arrays |= fit.held_out.arrays() if fit.held_out else {}
    arrays, further = _compact(arrays | (provenance.arrays() if provenance else {}), steps), []
    if "learned" in records and len(fit.rows) >= _ROWS_WORTH_PACKING:
        planes, packing = packed(fit.rows)
        if planes.nbytes < arrays["rows"].nbytes:
            del arrays["rows"]
            arrays |= {"packed_rows": planes, "packing": packing}
    for index, (other, own) in enumerate(map(_stored, others)):
        further.append(other)
        arrays |= {f"further.{index}.{name}": array for name, array in own.items()}
    document = Document(
        format=FORMAT,
        version=VERSION,
        written_by=f"contnet {__version__}",
        names=schema.names,
        has_header=schema.has_header,
        first_libsvm_index=schema.first_libsvm_index,
        decimal_mark=schema.decimal_mark,
        target_in_features=schema.target_in_features,
        missing=schema.missing,
        outcomes=schema.outcomes,
        frames_as_text=schema.frames_as_text,
        further=tuple(further),
        scale=ScaleRecord(
            name=fit.scale.name,
            shift=fit.scale.shift,
            gain=fit.scale.gain,
            never_negative=fit.scale.floor == 0,
        ),
        features=tuple(map(ColumnRecord.model_validate, schema.features)),
        target=ColumnRecord.model_validate(schema.target),
        provenance=ProvenanceRecord.model_validate(provenance) if provenance else None,
        **records,
    )
    return document, arrays


def _compact(arrays: Arrays, steps: Preprocessing) -> Arrays:
    """A fit's arrays with those of its preprocessing, in types and forms that take little room."""
    rows, arrays = arrays["rows"], arrays | {"sources": steps.sources}
    if not np.isnan(steps.fill).all():  # Otherwise the fit takes the values as they are.
        arrays |= {"levels": steps.levels, "fill": steps.fill}
        arrays |= {"mean": steps.scaling.mean, "factor": steps.scaling.factor}
    for start, encoder in steps.encoders:
        arrays |= {
            f"encoders.{steps.sources[start]}.{name}": own for name, own in encoder.arrays().items()
        }
    if one_hot := one_hot_inputs(steps.sources, steps.levels):
        arrays["codes"] = np.full((len(rows), len(one_hot)), -1)
        for column, inputs in zip(arrays["codes"].T, one_hot, strict=True):
            for at in inputs:
                column[rows[:, at] == 1] = steps.levels[at]
        rows = rows[:, steps.levels == NUMERIC]
    whole = {
        name: a.astype(np.int32)
        for name, a in arrays.items()
        if a.dtype.kind == "i" and a.max(initial=0) < 2**31
    }
    return arrays | whole | {"rows": _narrowest(rows)}


def one_hot_inputs(sources: Indices, levels: Indices) -> list[Indices]:
    """The inputs of each column of categories."""
    return [np.flatnonzero(sources == source) for source in np.unique(sources[levels != NUMERIC])]


def _narrowest(values: NDArray[Any]) -> NDArray[Any]:
    """The same values in the smallest type that holds them exactly: pixels take a byte each."""
    for dtype in (np.uint8, np.float32):
        with np.errstate(all="ignore"):
            narrow: NDArray[Any] = values.astype(dtype)
        if np.array_equal(narrow, values, equal_nan=True):
            return narrow
    return values
