"""Version 1 of the model file's JSON, and the arrays beside it. docs/files.md describes both."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, model_validator

from contnet._kernels import KernelName
from contnet._tolerances import LARGEST_VALUE
from contnet.data._readers._limits import MAX_CATEGORIES, MAX_COLUMNS
from contnet.models._preprocessing import NUMERIC
from contnet.models._schema import DecimalMark

FORMAT, VERSION = "contnet-model", 1
ARRAYS = (
    *("sources", "levels", "fill", "mean", "factor"),
    *("rows", "coefficients", "bias", "row_weights", "residuals", "residual_rows"),
)
_WHOLE_ARRAYS = ("sources", "levels", "residual_rows")

_Count = Annotated[int, Field(ge=0)]
_Size = Annotated[float, Field(ge=0)]


class _Record(BaseModel):
    model_config = ConfigDict(strict=True, allow_inf_nan=False, frozen=True)


class ColumnRecord(_Record):
    position: _Count
    kind: Literal["number", "date", "category"]
    categories: Annotated[tuple[str, ...], Field(max_length=MAX_CATEGORIES)] = ()

    @model_validator(mode="after")
    def _categories_suit_the_kind(self) -> Self:
        if len(set(self.categories)) != len(self.categories) * (self.kind == "category"):
            raise ValueError("categories are repeated, or belong to a column of numbers")
        return self


class KernelRecord(_Record):
    name: KernelName
    parameter: Annotated[float, Field(gt=0)]
    """θ or σ."""
    constant: float = 0.0


class FitRecord(_Record):
    lam: _Size
    search_rows: _Count
    training_rows: _Count
    solver: Literal["direct", "iterative"]
    method: str
    residual: _Size
    steps: _Count
    loo_error: _Size | None
    sharpness: Annotated[float, Field(gt=0, le=1e6)] | None


class Document(_Record):
    format: str
    version: int
    written_by: str
    names: Annotated[tuple[str, ...], Field(max_length=MAX_COLUMNS + 1)]
    has_header: bool
    first_libsvm_index: Annotated[int, Field(ge=0, le=1)] | None
    decimal_mark: DecimalMark | None = None
    target_in_features: bool = False
    features: Annotated[tuple[ColumnRecord, ...], Field(min_length=1)]
    target: ColumnRecord
    kernel: KernelRecord
    fit: FitRecord

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        positions = [column.position for column in (*self.features, self.target)]
        if len(set(positions)) < len(positions) or max(positions) >= len(self.names):
            raise ValueError("the columns' positions do not suit their names")
        has_classes = len(self.target.categories) > 1 and self.fit.sharpness is not None
        if self.target.kind != "number" and not has_classes:
            raise ValueError("the target is neither a number nor calibrated classes")
        return self


def check_arrays(document: Document, arrays: dict[str, NDArray[Any]]) -> None:
    """Raise `ValueError` unless the arrays suit the document and each other."""
    if arrays["rows"].ndim != 2 or not arrays["rows"].size or not arrays["residual_rows"].size:
        raise ValueError("it holds no training rows")
    (rows, inputs), scored = arrays["rows"].shape, arrays["residual_rows"].size
    outputs = len(document.target.categories) or 1
    shapes = dict.fromkeys(("sources", "levels", "fill", "mean", "factor"), (inputs,)) | {
        "rows": (rows, inputs),
        "coefficients": (rows, outputs),
        "bias": (outputs,),
        "row_weights": (rows,),
        "residuals": (scored, outputs),
        "residual_rows": (scored,),
    }
    for name, array in arrays.items():
        if array.shape != shapes[name]:
            raise ValueError(f"{name} has the shape {array.shape}, not {shapes[name]}")
        if array.dtype.kind not in ("i" if name in _WHOLE_ARRAYS else "uf"):
            raise ValueError(f"{name} has the type {array.dtype}")
        # One training row has no leave-one-out residual.
        largest = LARGEST_VALUE if name == "rows" else np.inf
        if (
            name != "residuals"
            and not -largest < array.min().item() <= array.max().item() < largest
        ):
            raise ValueError(f"{name} is not finite")

    sources, levels = arrays["sources"], arrays["levels"]
    if sources.min() < 0 or sources.max() >= len(document.features):
        raise ValueError("an input has no feature")
    counts = np.array([len(column.categories) for column in document.features])
    if ((levels < NUMERIC) | (levels >= counts[sources])).any():
        raise ValueError("an input has no category")
