"""A model of a user's table: its columns, their preprocessing and a fit."""

import csv
import io
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import softmax

from contnet.arrays import Floats, Progress, Scaling, no_progress, one_against_all
from contnet.data.reading import frame_table
from contnet.data.table import Table, column_phrase
from contnet.data.values import is_number
from contnet.errors import InputError, listed, quoted
from contnet.models.calibration import conformal_radius
from contnet.models.computer import local_resources
from contnet.models.dataset import Dataset
from contnet.models.fitting import FitSettings, fit_kernel_machine
from contnet.models.learned_fit import CannotLearnError, LearnedFit, fit_learned_prior
from contnet.models.preprocessing import NUMERIC, Preprocessing, read_batches
from contnet.models.schema import Schema
from contnet.solvers.fit import KernelFit
from contnet.solvers.learning import Examples
from contnet.solvers.patch import ALONE

__all__ = ["TableModel"]


@dataclass(frozen=True)
class TableModel:
    """What `contnet fit` writes and `contnet.load_model` reads.

    Its methods take a data frame with the training file's columns, in any order, as they are:
    text, dates and missing cells too. They give what `contnet predict` gives for the same rows.
    """

    schema: Schema
    preprocessing: Preprocessing
    fit: KernelFit | LearnedFit

    @property
    def classes(self) -> NDArray[Any]:
        """The labels, as numbers if all are written as numbers. Empty for a regression."""
        spelt = np.array(self.schema.target.categories, object)
        numbers = pd.to_numeric(spelt, errors="coerce")
        is_plain = np.isfinite(numbers).all() and len(set(numbers)) == len(spelt)
        has_codes = any(label[:1] == "0" and label[1:2].isdigit() for label in spelt)
        return np.asarray(numbers if is_plain and not has_codes else spelt)

    @property
    def importances(self) -> pd.Series:
        """Each column's share in the learned prior. The fixed prior weighs all columns alike."""
        used, shares = np.unique(self.preprocessing.sources), np.zeros(len(self.schema.features))
        shares[used] = self.fit.importances if isinstance(self.fit, LearnedFit) else 1 / len(used)
        return pd.Series(shares, [column.name for column in self.schema.features])

    def predict(self, frame: pd.DataFrame) -> NDArray[Any]:
        """A number or a label for each row."""
        scores = self._frame_scores(frame)
        return self.classes[scores.argmax(axis=1)] if len(self.classes) else scores[:, 0]

    def predict_proba(self, frame: pd.DataFrame) -> Floats:
        """Each row's probabilities (rows, classes), in the order of `classes`."""
        if not len(self.classes):
            raise InputError("This is a regression model. Use predict or predict_interval.")
        return np.asarray(softmax(self._frame_scores(frame), axis=1))

    def predict_interval(self, frame: pd.DataFrame, level: float = 0.9) -> tuple[Floats, Floats]:
        """Lower and upper bounds that hold about `level` of new rows like the training ones."""
        if len(self.classes):
            raise InputError("This model has classes. Use predict or predict_proba.")
        _, lower, upper = self._frame_scores(frame, level).T
        return lower, upper

    def _frame_scores(self, frame: pd.DataFrame, level: float | None = None) -> Floats:
        table = frame_table(pd.DataFrame(frame), self.schema.expected)
        parts = [scores for scores, _ in score_table(self, table, no_progress, level=level)]
        for warning in table.notes.warnings:
            warnings.warn(warning, stacklevel=3)
        return np.concatenate(parts)


def score_table(
    model: TableModel,
    table: Table,
    progress: Progress,
    *,
    level: float | None = None,
    with_targets: bool = False,
) -> Iterator[tuple[Floats, Any]]:
    """Batch after batch, the scores and, if asked for, the target's cells.

    The scores are logits (rows, classes), or predictions (rows, 1). With a `level`, the lower and
    the upper bound are two further columns.
    """
    fit, resources = model.fit, local_resources()
    radius = None if level is None else conformal_radius(fit.residuals, fit.residual_weights, level)
    for matrix, targets in read_batches(
        table, model.schema, model.preprocessing, progress, with_targets
    ):
        scores = (fit.logits if model.schema.target.categories else fit.predict)(matrix, resources)
        if radius is not None:
            reach = radius * (fit.spread(matrix, scores) if isinstance(fit, LearnedFit) else 1)
            scores = np.hstack([scores, scores - reach, scores + reach])
        yield scores, targets


def require_two_classes(dataset: Dataset) -> None:
    if len(dataset.classes) == 1:
        raise InputError(
            f"The target, {column_phrase(dataset.schema.target.name)}, is always "
            f"{quoted(dataset.classes[0])}. Add rows of another class, or name another --target."
        )


def fit_model(dataset: Dataset, progress: Progress, settings: FitSettings) -> TableModel:
    """Fit to every row. If a prior cannot be learnt, the dataset's notes say why."""
    require_two_classes(dataset)
    classes = len(dataset.classes)
    targets = one_against_all(dataset.targets, classes) if classes else dataset.targets[:, None]
    weights = np.ones(len(targets)) if dataset.weights is None else dataset.weights
    if settings.prior == "learned":
        try:
            return _fit_learned(dataset, targets, weights, progress, settings)
        except CannotLearnError as reason:
            dataset.notes.facts.append(f"Prior: fixed, since {reason}")
    steps = dataset.preprocessing(slice(None) if weights.all() else np.flatnonzero(weights))
    if dataset.standardize and np.ptp(weights[weights > 0]):
        steps = _standardized_by_weight(steps, dataset.values, weights)
    judging: dict[str, Any] = {"groups": dataset.groups, "times": dataset.times}
    rows = steps(dataset.values)
    fit = fit_kernel_machine(
        settings, rows, targets, weights, progress, classify=classes > 0, **judging
    )
    return TableModel(dataset.schema, steps, fit)


def _standardized_by_weight(steps: Preprocessing, values: Floats, weights: Floats) -> Preprocessing:
    """So that a weight of 2 is the same as a row given twice."""
    rows, (mean, factor) = steps(values), astuple(steps.scaling)
    scaled = (steps.levels == NUMERIC) & (factor > 0)
    shifts = np.average(rows[:, scaled], axis=0, weights=weights)
    mean[scaled] += shifts / factor[scaled]
    factor[scaled] /= np.average((rows[:, scaled] - shifts) ** 2, axis=0, weights=weights) ** 0.5
    return replace(steps, scaling=Scaling(mean, factor))


def _fit_learned(
    dataset: Dataset, targets: Floats, weights: Floats, progress: Progress, settings: FitSettings
) -> TableModel:
    # A column that never varies is not asked of new files.
    values, missing = dataset.values, np.isnan(dataset.values)
    varies = np.fmax.reduce(values, axis=0) > np.fmin.reduce(values, axis=0)
    sources = np.flatnonzero(varies | (missing.any(axis=0) & ~missing.all(axis=0)))
    if not len(sources):
        raise CannotLearnError("no feature varies")
    steps = Preprocessing.unchanged(sources)
    blocks = np.full(len(targets), ALONE) if dataset.groups is None else dataset.groups
    examples = Examples(steps(values), targets, weights, blocks, dataset.times)
    examples = examples if weights.all() else examples[np.flatnonzero(weights)]
    kinds: list[str] = [dataset.schema.features[source].kind for source in sources]
    resources, classify = settings.resources(progress), bool(dataset.classes)
    fit = fit_learned_prior(examples, kinds, classify, resources, settings.seed())
    return TableModel(dataset.schema, steps, fit)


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
    header += ["lower", "upper"] if interval else []

    pending = _csv([header])  # Held back until the first rows prove readable.
    for scores, _ in score_table(model, table, progress, level=interval):
        predicted = scores.argmax(axis=1) if classes else scores[:, 0]
        extra = [_spelt(bound) for bound in scores.T[1:]] if interval else []
        if proba:
            extra = [_spelt(share, 6) for share in softmax(scores, axis=1).T]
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
