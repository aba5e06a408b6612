"""A model of a user's table: its columns, their preprocessing and a fit."""

import csv
import io
import math
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import softmax

from contnet.arrays import Floats, Progress, no_progress, one_against_all
from contnet.data.reading import frame_table
from contnet.data.table import Table, column_phrase
from contnet.data.values import is_number
from contnet.errors import InputError, counted, listed, quoted
from contnet.kernels import KernelWithWidth
from contnet.models.calibration import conformal_radius
from contnet.models.computer import local_resources
from contnet.models.dataset import Dataset
from contnet.models.fitting import FitSettings, fit_kernel_machine
from contnet.models.preprocessing import Preprocessing, Schema, read_batches
from contnet.solvers.fit import KernelFit

__all__ = ["TableModel"]


@dataclass(frozen=True)
class TableModel:
    """What `contnet fit` writes and `contnet.load_model` reads.

    Its methods take a data frame with the training file's columns, in any order, as they are:
    text, dates and missing cells too. They give what `contnet predict` gives for the same rows.
    """

    schema: Schema
    preprocessing: Preprocessing
    fit: KernelFit

    @property
    def classes(self) -> NDArray[Any]:
        """The labels, as numbers if all are written as numbers. Empty for a regression."""
        spelt = np.array(self.schema.target.categories, object)
        numbers = pd.to_numeric(spelt, errors="coerce")
        is_plain = np.isfinite(numbers).all() and len(set(numbers)) == len(spelt)
        has_codes = any(label[:1] == "0" and label[1:2].isdigit() for label in spelt)
        return np.asarray(numbers if is_plain and not has_codes else spelt)

    def predict(self, frame: pd.DataFrame) -> NDArray[Any]:
        """A number or a label for each row."""
        scores = self._frame_scores(frame)
        return self.classes[scores.argmax(axis=1)] if len(self.classes) else scores[:, 0]

    def predict_proba(self, frame: pd.DataFrame) -> Floats:
        """Each row's probabilities (rows, classes), in the order of `classes`."""
        if not len(self.classes):
            raise InputError("This is a regression model. Use predict or predict_interval.")
        return np.asarray(softmax(self.fit.sharpness * self._frame_scores(frame), axis=1))

    def predict_interval(self, frame: pd.DataFrame, level: float = 0.9) -> tuple[Floats, Floats]:
        """Lower and upper bounds that hold about `level` of new rows like the training ones."""
        if len(self.classes):
            raise InputError("This model has classes. Use predict or predict_proba.")
        radius = conformal_radius(self.fit.residuals, self.fit.residual_weights, level)
        centre = self._frame_scores(frame)[:, 0]
        return centre - radius, centre + radius

    def _frame_scores(self, frame: pd.DataFrame) -> Floats:
        table = frame_table(pd.DataFrame(frame), self.schema.expected)
        parts = [scores for scores, _ in score_table(self, table, no_progress)]
        for warning in table.notes.warnings:
            warnings.warn(warning, stacklevel=3)
        return np.concatenate(parts)


def score_table(
    model: TableModel, table: Table, progress: Progress, *, with_targets: bool = False
) -> Iterator[tuple[Floats, Any]]:
    """Batch after batch, f (rows, outputs) and, if asked for, the target's cells."""
    resources = local_resources()
    batches = read_batches(table, model.schema, model.preprocessing, progress, with_targets)
    return ((model.fit.predict(matrix, resources), targets) for matrix, targets in batches)


def require_two_classes(dataset: Dataset) -> None:
    if len(dataset.classes) == 1:
        raise InputError(
            f"The target, {column_phrase(dataset.schema.target.name)}, is always "
            f"{quoted(dataset.classes[0])}. Add rows of another class, or name another --target."
        )


def fit_model(dataset: Dataset, progress: Progress, settings: FitSettings) -> TableModel:
    """Fit to every row."""
    require_two_classes(dataset)
    preprocessing, classes = dataset.preprocessing(), len(dataset.classes)
    targets = one_against_all(dataset.targets, classes) if classes else dataset.targets[:, None]
    rows, weights = preprocessing(dataset.values), np.ones(len(targets))
    fit = fit_kernel_machine(settings, rows, targets, weights, progress, classify=classes > 0)
    return TableModel(dataset.schema, preprocessing, fit)


def describe_fit(model: TableModel, dataset: Dataset) -> list[str]:
    """How the model was fitted and how good it is, and which figures come from a subsample."""
    fit, rows = model.fit, len(dataset.targets)
    name: str = fit.kernel.name
    if isinstance(fit.kernel, KernelWithWidth):
        name = f"{name.capitalize()}, σ = {fit.kernel.sigma:.4g}"
    lines = [f"Kernel: {name}, on {counted(len(model.preprocessing.sources), 'input')}"]
    if merged := rows - len(fit.rows):
        lines.append(f"Merged: {counted(merged, 'row')} with another row's features")
    if len(fit.recalled_rows):
        lines.append(
            f"Recalled: the mean target of {counted(len(fit.recalled_rows), 'distinct row')} "
            "seen five times or more"
        )

    source = "as given"
    if fit.search_rows:
        searched = "" if fit.search_rows == rows else "a subsample of "
        source = f"chosen by leave-one-out on {searched}{counted(fit.search_rows, 'row')}"
    lines.append(f"λ: {fit.lam:.3g}, {source}")
    steps = f", {counted(fit.status.steps, 'step')}" if fit.solver == "iterative" else ""
    lines.append(
        f"Solve: {fit.solver} ({fit.status.method}{steps}) on {counted(rows, 'row')}, "
        f"relative residual {fit.status.residual:.1e}"
    )
    lines += _describe_error(model, dataset)
    if len(fit.recalled_rows) and math.isfinite(fit.error):
        lines.append(
            "That error leaves a row's copies out with it, so it is for rows not yet seen."
        )
    return lines


def _describe_error(model: TableModel, dataset: Dataset) -> list[str]:
    error, used = model.fit.error, len(model.fit.residual_rows)
    if not math.isfinite(error):
        return ["Leave-one-out error: unknown, with so few rows"]
    if dataset.classes:
        naive = 1 - np.bincount(dataset.targets).max() / len(dataset.targets)
        line = f"Leave-one-out error: {error:.2%} (always the most common class: {naive:.2%})"
    else:
        naive = np.std(dataset.targets - dataset.targets[0])
        line = f"Leave-one-out RMSE: {error:.4g} (always the mean: {naive:.4g})"
    if used == len(dataset.targets):
        return [line]
    calibrated = "probabilities" if dataset.classes else "intervals"
    return [
        line,
        f"That error and the {calibrated} come from a subsample of {counted(used, 'row')}.",
        "The model uses every row, so it is likely to do better.",
    ]


def prediction_csv(
    model: TableModel, table: Table, progress: Progress, *, proba: bool, interval: float | None
) -> Iterator[tuple[int, bytes]]:
    """Consecutive parts of the CSV file, each with its number of rows."""
    classes = model.schema.target.categories
    if proba and not classes:
        raise InputError("--proba is for classes, and this is a regression model. Try --interval.")
    if interval is not None and classes:
        raise InputError("--interval is for regression, and this model has classes. Try --proba.")
    labels = [as_spreadsheet_text(label) for label in classes]
    if changed := [label for label in classes if as_spreadsheet_text(label) != label]:
        table.notes.facts.append(
            f"Written after an apostrophe, so that no spreadsheet runs them: {listed(changed)}"
        )
    header = ["prediction"]
    header += [f"probability_{label}" for label in classes] if proba else []
    offsets = []
    if interval is not None:
        (radius,) = conformal_radius(model.fit.residuals, model.fit.residual_weights, interval)
        header, offsets = [*header, "lower", "upper"], [-radius, radius]

    pending = _csv([header])  # Held back until the first rows prove readable.
    for scores, _ in score_table(model, table, progress):
        predicted = scores.argmax(axis=1) if classes else scores[:, 0]
        extra = [_spelt(predicted + offset) for offset in offsets]
        if proba:
            extra = [_spelt(share, 6) for share in softmax(model.fit.sharpness * scores, axis=1).T]
        columns = [[labels[index] for index in predicted] if classes else _spelt(predicted), *extra]
        yield len(predicted), pending + _csv(zip(*columns, strict=True))
        pending = b""


def as_spreadsheet_text(label: str) -> str:
    """The label, after an apostrophe if a spreadsheet would take it for a formula."""
    is_formula = label.startswith(tuple("=+-@")) and label not in ("+", "-")
    return f"'{label}" if is_formula and not is_number(label) else label


def _spelt(numbers: Floats, digits: int = 15) -> list[str]:
    return [f"{number:.{digits}g}" for number in numbers.tolist()]


def _csv(rows: Iterable[Sequence[str]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()
