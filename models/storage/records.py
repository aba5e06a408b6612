"""What a model file may hold: the records of its JSON, and the checks of its arrays."""

from collections.abc import Mapping
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from contnet.arrays import LARGEST_VALUE
from contnet.data.cells.dates import DateOrder
from contnet.data.files import MAX_COLUMNS
from contnet.kernels import KernelName
from contnet.learned.features import Shape
from contnet.models.fits.learned import LearnedFit
from contnet.models.fits.protocol import Arrays
from contnet.models.fits.target_scale import ScaleName
from contnet.models.table.preprocessing import NUMERIC, Preprocessing
from contnet.models.table.schema import DecimalMark
from contnet.solvers.fit import Validation

FORMAT, VERSION = "contnet-model", 3
ARRAYS = (
    *("sources", "levels", "fill", "mean", "factor"),
    *("rows", "coefficients", "bias", "row_weights", "residuals", "residual_rows"),
)
OPTIONAL_ARRAYS = ("recalled_rows", "recalled_scores", "offsets", "residual_weights")
"""Format 1 has none of these, and format 2 those that are not empty."""
_WHOLE_ARRAYS = ("sources", "levels", "residual_rows", "recalled_rows")

_Count = Annotated[int, Field(ge=0)]
_Size = Annotated[float, Field(ge=0)]


class _Record(BaseModel):
    model_config = ConfigDict(strict=True, allow_inf_nan=False, frozen=True, from_attributes=True)


class ColumnRecord(_Record):
    position: _Count
    kind: Literal["number", "date", "category", "text"]
    categories: tuple[str, ...] = ()
    span: tuple[float, float] | None = None
    unit: str = ""
    date_order: DateOrder | None = None
    means: tuple[float, ...] = ()

    @model_validator(mode="after")
    def _categories_suit_the_kind(self) -> Self:
        if len(set(self.categories)) != (len(self.categories) if self.kind == "category" else 0):
            raise ValueError("categories are repeated, or belong to a column of numbers")
        if len(self.means) not in (0, len(self.categories) or 1):
            raise ValueError("the means are not one for each class")
        return self


class KernelRecord(_Record):
    name: KernelName
    parameter: Annotated[float, Field(gt=0)]
    """The kernel's first field, such as θ or σ."""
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
    validation: Validation = "rows"


class DriftRecord(_Record):
    time: _Count
    last: float
    span: _Size
    slope: float
    doubling: Annotated[float, Field(gt=0)]
    horizon: _Size
    nearest: _Size = 0.0


class ScaleRecord(_Record):
    name: ScaleName = "plain"
    shift: _Size = 0.0
    gain: Annotated[float, Field(gt=0)] = 1.0
    never_negative: bool = False


class RegionsRecord(_Record):
    neighbourhoods: Annotated[int, Field(ge=1)]
    gain: float
    recalls: bool


class LearnedRecord(_Record):
    lams: tuple[_Size, ...]
    """One for each part."""
    learned_share: _Size
    training_rows: _Count
    validation: Validation
    judged_rows: _Count
    error: _Size
    log_loss: _Size | None
    softness: tuple[Annotated[tuple[_Size, ...], Field(min_length=1)], ...] = ()
    """For each part, that of each embedding. In format 2 a part has one, of sign units."""
    drift: DriftRecord | None = None
    numbers: tuple[_Count, ...] | None = None
    regions: RegionsRecord | None = None


class ProvenanceRecord(_Record):
    facts: tuple[str, ...]
    warnings: tuple[str, ...]
    baseline_error: _Size
    clocks: tuple[_Count, ...]


class Document(_Record):
    format: str
    version: int
    written_by: str
    names: Annotated[tuple[str, ...], Field(max_length=MAX_COLUMNS + 1)]
    has_header: bool
    first_libsvm_index: Annotated[int, Field(ge=0, le=1)] | None
    decimal_mark: DecimalMark | None = None
    target_in_features: bool = False
    missing: tuple[str, ...] = ()
    features: Annotated[tuple[ColumnRecord, ...], Field(min_length=1)]
    target: ColumnRecord
    kernel: KernelRecord | None = None
    fit: FitRecord | None = None
    learned: LearnedRecord | None = None
    """In place of `kernel` and `fit`."""
    scale: ScaleRecord = ScaleRecord()
    provenance: ProvenanceRecord | None = None
    outcomes: tuple[_Count, ...] = ()
    frames_as_text: bool = True
    further: tuple["Document", ...] = ()
    """One for each target after the first."""

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        positions = [column.position for column in (*self.features, self.target)]
        if len(set(positions)) < len(positions) or max(positions) >= len(self.names):
            raise ValueError("the columns' positions do not suit their names")
        if set(self.outcomes) & set(positions[:-1]) or max((0, *self.outcomes)) >= len(self.names):
            raise ValueError("the positions of the targets and weights do not suit the columns")
        for other in self.further:
            if (other.names, other.features, other.further) != (self.names, self.features, ()):
                raise ValueError("its targets do not share their columns")
            if other.target.kind != "number" or self.target.kind != "number":
                raise ValueError("one of several targets is not a number")
        if not (self.learned or (self.kernel and self.fit)):
            raise ValueError("it holds no fit")
        has_classes = len(self.target.categories) > 1 and not (self.fit and not self.fit.sharpness)
        if self.target.kind != "number" and not has_classes:
            raise ValueError("the target is neither a number nor calibrated classes")
        return self


def check_fixed(document: Document, arrays: Arrays) -> None:
    """Raise `ValueError` unless the arrays of a fixed prior suit the document and each other."""
    if arrays["rows"].ndim != 2 or not arrays["rows"].size or not arrays["residual_rows"].size:
        raise ValueError("it holds no training rows")
    (rows, inputs), scored = arrays["rows"].shape, arrays["residual_rows"].size
    outputs = len(document.target.categories) or 1
    recalled = arrays.get("recalled_rows", np.empty(0)).ravel()
    if ((recalled < 0) | (recalled >= rows)).any():
        raise ValueError("a recalled row is not among the rows")
    if ("recalled_rows" in arrays) != ("recalled_scores" in arrays):
        raise ValueError("its recalled rows and their scores do not come together")
    shapes = dict.fromkeys(("sources", "levels", "fill", "mean", "factor"), (inputs,)) | {
        "rows": (rows, inputs),
        "coefficients": (rows, outputs),
        "bias": (outputs,),
        "row_weights": (rows,),
        "residuals": (scored, outputs),
        "residual_rows": (scored,),
        "recalled_rows": (len(recalled),),
        "recalled_scores": (len(recalled), outputs),
        "offsets": (outputs,),
        "residual_weights": (scored,),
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


def check_learned(
    fit: LearnedFit, steps: Preprocessing, arrays: Arrays, features: int, outputs: int
) -> None:
    """Raise `ValueError` unless the arrays of a learned prior suit each other."""
    for name, array in arrays.items():
        may_lack = name in ("rows", "extremes") or name.endswith("quantiles")
        if (np.isinf(array) if may_lack else ~np.isfinite(array)).any():
            raise ValueError(f"{name} is not finite")
    count, columns = len(fit.rows), arrays["sources"].size
    shapes = {
        "sources": (columns,),
        "rows": (max(count, 1), columns),
        "bias": (outputs,),
        "residuals": (fit.residual_weights.size, 1),
        "residual_weights": (fit.residual_weights.size,),
        "recalled_rows": (fit.recalled_rows.size,),
        "recalled_scores": (fit.recalled_rows.size, outputs) if fit.recalled_rows.size else (0,),
    }
    ends = {"sources": features, "recalled_rows": count}
    for index, part in enumerate(fit.parts):
        prefix, members, centres = f"parts.{index}.", part.members.size, len(part.atlas)
        shapes[f"{prefix}starts"] = (centres + 1,)
        quantiles = f"{prefix}embedding.basis.quantiles"
        shapes[quantiles] = (columns, arrays[quantiles].shape[-1])
        shapes[f"{prefix}coefficients"] = (members, outputs)
        shapes[f"{prefix}bias"] = (centres, outputs)
        ends |= {f"{prefix}members": count, f"{prefix}starts": members + 1}
        ends[f"{prefix}embedding.basis.shapes"] = len(Shape)
    if fit.regions:
        cuts = len(fit.regions.arrays) - 1
        shapes |= {"cuts.thresholds": (cuts,), "cuts.sides": (cuts, 2), "extremes": (3, columns)}
    _check_shapes(arrays, shapes, ends)
    if fit.regions:
        sides = arrays["cuts.sides"]
        is_later = (sides > np.arange(cuts)[:, None]) & (sides < cuts)
        if sides.dtype.kind != "i" or not (is_later | ((sides < 0) & (sides >= -1 - cuts))).all():
            raise ValueError("cuts.sides refers to something that the model lacks")
    if fit.held_out and outputs > 1 and len(fit.held_out.judged) != fit.judged_rows:
        raise ValueError("held_out.judged does not hold the judged rows")
    if any((np.diff(part.starts) <= 0).any() for part in fit.parts):
        raise ValueError("a neighbourhood has no rows")
    if (fit.residual_weights <= 0).any() or (fit.noise and not fit.residual_weights.size):
        raise ValueError("residual_weights is not positive")
    # One prediction shows whether the embeddings and the noise suit the rows.
    try:
        with np.errstate(all="ignore"):
            steps(np.zeros((1, features)), {0.0: "a trial"})
            trial = fit.scores(fit.rows[:1])
            trial = trial + fit.spread(fit.rows[:1], trial) if fit.noise else trial
    except (IndexError, TypeError, ValueError) as error:
        raise ValueError("its arrays do not suit each other") from error
    if not np.isfinite(trial).all():
        raise ValueError("it gives no prediction")


def check_region(arrays: Arrays, inputs: int, outputs: int, width: int) -> None:
    """Raise `ValueError` unless a region's arrays suit each other. A point has this `width`."""
    rows, members = arrays["lines"].size, arrays["members"].size
    (centres, axes), packing = arrays["centres"].shape, arrays["packing"]
    shapes = {
        "packed_rows": (packing[:, 2].sum(), rows),
        "packing": (inputs + 2, 3),
        "held_out": (rows, outputs),
        "axes": (width, axes),
        "starts": (centres + 1,),
        "members": (members,),
        "coefficients": (members, outputs),
        "bias": (centres, outputs),
    }
    ends = {"members": rows, "starts": members + 1}
    if arrays.keys() & {"recalled_rows", "recalled_scores"}:
        recalled = arrays["recalled_rows"].size
        shapes |= {"recalled_rows": (recalled,), "recalled_scores": (recalled, outputs)}
        ends["recalled_rows"] = rows
    _check_shapes(arrays, shapes, ends)
    if arrays["starts"][[0, -1]].tolist() != [0, members] or (np.diff(arrays["starts"]) <= 0).any():
        raise ValueError("a neighbourhood has no rows")
    if not all(np.isfinite(array).all() for name, array in arrays.items() if name != "held_out"):
        raise ValueError("a region is not finite")


def _check_shapes(
    arrays: Arrays, shapes: Mapping[str, tuple[int, ...]], ends: dict[str, int]
) -> None:
    """Those of the arrays that have `ends` must be indices below them."""
    for name, shape in shapes.items():
        if arrays[name].shape != shape:
            raise ValueError(f"{name} has the shape {arrays[name].shape}, not {shape}")
    for name, end in ends.items():
        own = arrays[name]
        if own.dtype.kind not in "iu" or ((own < 0) | (own >= end)).any():
            raise ValueError(f"{name} refers to something that the model lacks")
