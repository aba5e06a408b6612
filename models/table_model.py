"""A model of a user's table: its columns, their preprocessing and a fitted estimator."""

import csv
import io
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from contnet.arrays import Floats, Progress
from contnet.data.table import Table, column_phrase, counted, listed, quoted
from contnet.data.values import is_number
from contnet.errors import InputError
from contnet.kernels import KernelWithWidth
from contnet.models.dataset import Dataset
from contnet.models.kernel_estimators import SignKernelClassifier, SignKernelRegressor
from contnet.models.preprocessing import Preprocessing, read_batches
from contnet.models.schema import Schema


@dataclass(frozen=True)
class Model:
    """A classifier predicts indices into the categories of `schema.target`."""

    schema: Schema
    preprocessing: Preprocessing
    estimator: SignKernelClassifier | SignKernelRegressor


def require_two_classes(dataset: Dataset) -> None:
    if len(dataset.classes) == 1:
        raise InputError(
            f"The target, {column_phrase(dataset.schema.target.name)}, is always "
            f"{quoted(dataset.classes[0])}. Add rows of another class, or name another --target."
        )


def fit_model(dataset: Dataset, progress: Progress, **parameters: Any) -> Model:
    """Fit to every row. `parameters` are the estimator's."""
    require_two_classes(dataset)
    preprocessing = dataset.preprocessing()
    estimator = (SignKernelClassifier if dataset.classes else SignKernelRegressor)(**parameters)
    estimator.fit(preprocessing(dataset.values), dataset.targets, progress=progress)
    return Model(dataset.schema, preprocessing, estimator)


def describe_fit(model: Model, dataset: Dataset) -> list[str]:
    """How the model was fitted and how good it is, and which figures come from a subsample."""
    estimator, rows = model.estimator, len(dataset.targets)
    ridge = estimator._state.ridge
    kernel = ridge.model.kernel
    name: str = kernel.name
    if isinstance(kernel, KernelWithWidth):
        name = f"{name.capitalize()}, σ = {kernel.sigma:.4g}"
    lines = [f"Kernel: {name}, on {counted(len(model.preprocessing.sources), 'input')}"]
    if estimator.n_merged_:
        lines.append(f"Merged: {counted(estimator.n_merged_, 'row')} with another row's features")

    source = "as given"
    if ridge.search_rows:
        searched = "" if ridge.search_rows == rows else "a subsample of "
        source = f"chosen by leave-one-out on {searched}{counted(ridge.search_rows, 'row')}"
    lines.append(f"λ: {ridge.lam:.3g}, {source}")
    steps = f", {counted(ridge.report.steps, 'step')}" if ridge.solver == "iterative" else ""
    lines.append(
        f"Solve: {ridge.solver} ({ridge.report.method}{steps}) on {counted(rows, 'row')}, "
        f"relative residual {ridge.report.residual:.1e}"
    )
    return lines + _describe_error(model, dataset)


def _describe_error(model: Model, dataset: Dataset) -> list[str]:
    error, used = model.estimator.loo_error_, model.estimator.n_loo_samples_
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
    model: Model, table: Table, progress: Progress, *, proba: bool, interval: float | None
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
    estimator, offsets = model.estimator, []
    if interval is not None:
        (radius,) = estimator._interval_radius(interval)
        header, offsets = [*header, "lower", "upper"], [-radius, radius]

    pending = _csv([header])  # Held back until the first rows prove readable.
    for batch in read_batches(table, model.schema, model.preprocessing, progress):
        if proba:
            shares = estimator.predict_proba(batch.matrix)
            predicted, extra = shares.argmax(axis=1), [_spelt(share, 6) for share in shares.T]
        else:
            predicted = estimator.predict(batch.matrix)
            extra = [_spelt(predicted + offset) for offset in offsets]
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
