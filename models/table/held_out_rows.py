"""A fit's held-out predictions beside the training table's own rows: their lines and targets."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from contnet.arrays import Floats
from contnet.models.fits.fixed import FixedFit
from contnet.models.fits.held_out import LOOKS_WRONG, HeldOut, class_surprises, number_surprises
from contnet.models.fits.learned import LearnedFit
from contnet.models.fits.protocol import Fit
from contnet.models.table.training_table import TrainingTable

_AnyFit = TypeVar("_AnyFit", FixedFit, LearnedFit)


def with_rows(fit: _AnyFit, training: TrainingTable, inputs: Floats) -> _AnyFit:
    """The fit with all of its `held_out` filled in. `inputs` is the matrix that it was given."""
    assert fit.held_out is not None
    targets, predictions = training.targets, fit.held_out.predictions
    weights = np.ones(len(targets)) if training.weights is None else training.weights
    if training.class_weights is not None:
        weights = weights / training.class_weights[targets]
    if training.classes:
        surprises = class_surprises(predictions, targets)
    else:
        targets = targets.astype(np.float64)
        surprises = _surprises(fit, predictions, targets, _sizes(fit, inputs, predictions))
    own = HeldOut(predictions, fit.held_out.judged, targets, weights, training.lines, surprises)
    return replace(fit, held_out=own)


def _sizes(fit: Fit, inputs: Floats, predictions: Floats) -> Floats:
    return fit.spread(inputs, np.nan_to_num(predictions))[:, 0]


def _surprises(fit: Fit, predictions: Floats, targets: Floats, sizes: Floats) -> Floats:
    return number_surprises(fit.scale.scores(targets) - fit.scale.centres(predictions[:, 0]), sizes)


def of_every_row(fit: Fit) -> HeldOut:
    """The fit's `held_out` or, if that is a sample's, one that is gathered from all its regions."""
    sample = fit.require_held_out("`held_out()`")
    if not (isinstance(fit, LearnedFit) and fit.regions):
        return sample
    parts, classify = [], len(fit.bias) > 1
    for region in fit.regions:
        predictions = fit.held_out_in(region)
        if fit.validation == "time":  # A row's neighbours in time would flatter it.
            predictions[:] = np.nan
        _, at, there = np.intersect1d(region.lines, sample.lines, True, return_indices=True)
        predictions[at] = sample.predictions[there]
        sizes = np.ones(len(predictions)) if classify else _sizes(fit, region.rows, predictions)
        parts.append((region.lines, predictions, region.targets.copy(), sizes))
    order = np.argsort(np.concatenate([part[0] for part in parts]))
    lines, predictions, targets, sizes = (
        np.concatenate(own)[order] for own in zip(*parts, strict=True)
    )
    if classify:
        targets = targets.astype(np.intp)
        surprises = class_surprises(predictions, targets)
    else:
        surprises = _surprises(fit, predictions, targets, sizes)
    judged = np.flatnonzero(np.isin(lines, sample.lines[sample.judged]))
    return HeldOut(predictions, judged, targets, lines=lines, surprises=surprises)


def held_out_frame(
    parts: dict[str, HeldOut], classes: Sequence[str], labels: NDArray[Any]
) -> pd.DataFrame:
    """A row for each line. Several targets' columns end in their names, as in `predict`."""
    frames = []
    for name, own in parts.items():
        known = ~np.isnan(own.predictions[:, 0])
        columns: dict[str, Any] = {"actual": own.targets, "prediction": own.predictions[:, 0]}
        if classes:
            chosen = pd.Series(labels[own.predictions.argmax(axis=1)]).where(known)
            columns = {"actual": labels[own.targets], "prediction": chosen.to_numpy()}
            names = (f"probability_{label}" for label in classes)
            columns |= dict(zip(names, own.predictions.T, strict=True))
        columns |= {"surprise": own.surprises, "looks_wrong": own.surprises >= LOOKS_WRONG}
        columns["judged"] = np.isin(np.arange(len(known)), own.judged)
        frame = pd.DataFrame(columns, pd.Index(own.lines, name="line"))
        frames.append(frame.add_suffix(f"_{name}") if len(parts) > 1 else frame)
    lines = frames[0].index.append([frame.index for frame in frames[1:]]).unique().sort_values()
    filled = [
        cells.reindex(lines, fill_value=False if cells.dtype == bool else np.nan)
        for frame in frames
        for _, cells in frame.items()
    ]
    return pd.concat(filled, axis=1).reset_index()
