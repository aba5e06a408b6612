"""A model of a user's table: its columns, their preprocessing and a fit."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import softmax

from contnet.arrays import Floats, Progress, Scaling, blocks, no_progress, one_against_all
from contnet.data.reading import frame_table
from contnet.data.table import Notes, Table, column_phrase
from contnet.errors import InputError, quoted
from contnet.learned.embedding import Basis
from contnet.learned.learn import Examples
from contnet.learned.patch import ALONE
from contnet.models.computer import local_resources, parse_size
from contnet.models.fits.calibration import check_level, conformal_radius
from contnet.models.fits.fixed import FitSettings, fit_kernel_machine
from contnet.models.fits.learned import (
    MOST_COLUMNS,
    CannotLearnError,
    LearnedFit,
    fit_learned_prior,
)
from contnet.models.fits.learned_costs import reserve_memory
from contnet.models.table.preprocessing import NUMERIC, Preprocessing, read_batches
from contnet.models.table.schema import Schema
from contnet.models.table.training_table import Dataset, matrix_size
from contnet.resources import Resources
from contnet.solvers.fit import KernelFit
from contnet.solvers.selection import DIRECT_ROWS

__all__ = ["TableModel"]

_ROWS_HANDED_OVER = 2**15
"""At once, since their scores may be turned into text."""


@dataclass(frozen=True)
class TableModel:
    """What `contnet fit` writes and `contnet.load_model` reads.

    Its methods take a data frame with the training file's columns, in any order, as they are:
    text, dates and missing cells too. They give what `contnet predict` gives for the same rows.
    """

    schema: Schema
    preprocessing: Preprocessing
    fit: KernelFit | LearnedFit
    further: tuple["TableModel", ...] = ()
    """The models of the targets after the first, whose own are the fields above."""

    @property
    def per_target(self) -> tuple["TableModel", ...]:
        """A model of one target for each of `targets`."""
        return (replace(self, further=()), *self.further)

    @property
    def targets(self) -> tuple[str, ...]:
        """The names of the columns that it predicts, in the order of `--target`."""
        return tuple(model.schema.target.name for model in self.per_target)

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
        """Each column's share in the learned prior. The fixed prior weighs all columns alike.

        With several targets it is the mean of their shares.
        """
        if self.further:
            return pd.concat([model.importances for model in self.per_target], axis=1).mean(axis=1)
        used, shares = np.unique(self.preprocessing.sources), np.zeros(len(self.schema.features))
        shares[used] = self.fit.importances if isinstance(self.fit, LearnedFit) else 1 / len(used)
        return pd.Series(shares, [column.name for column in self.schema.features])

    def predict(self, frame: pd.DataFrame) -> NDArray[Any]:
        """A number or a label for each row; with several targets, (rows, targets)."""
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
        check_level(level)
        scores = self._frame_scores(frame, level)
        return scores[:, 1], scores[:, 2]

    def _frame_scores(self, frame: pd.DataFrame, level: float | None = None) -> Floats:
        """(rows, scores), with a last axis of targets if there are several."""
        table = frame_table(pd.DataFrame(frame), self.schema.expected)
        batches = score_targets(self, table, no_progress, level=level)
        scores = np.concatenate([np.dstack(batch.scores) for batch in batches])
        for warning in table.notes.warnings:
            warnings.warn(warning, stacklevel=3)
        return scores if self.further else scores[:, :, 0]


@dataclass(frozen=True)
class Batch:
    """Consecutive rows of a table. The lists have an entry for each target."""

    scores: list[Floats]
    """Logits (rows, classes) or predictions (rows, 1), then any lower and upper bound."""
    targets: list[pd.Series]
    """The targets' cells, if they were asked for."""
    cells: pd.DataFrame
    """Those, and any columns that the blocks hold beyond the table's own."""


def score_targets(
    model: TableModel,
    table: Table,
    progress: Progress,
    *,
    level: float | None = None,
    with_targets: bool = False,
) -> Iterator[Batch]:
    """Score every target in one pass over the table. A `level` adds the bounds of an interval."""
    models, computer = model.per_target, local_resources()
    radii = [
        None if level is None else conformal_radius(m.fit.residuals, m.fit.residual_weights, level)
        for m in models
    ]
    if with_targets and model.further and table.has_labels and not table.chosen_labels:
        raise InputError("This model has several targets. Give the labels a column for each.")
    targets_at = [_locate_target(each, table) for each in models] if with_targets else []
    # Local fits embed their training rows again for each batch, so they need as many new rows.
    fits = [each.fit for each in models if isinstance(each.fit, LearnedFit)]
    gathered = max((len(fit.rows) for fit in fits if fit.neighbourhoods > 1), default=0)

    def scored(
        stepped: Callable[[float], None], index: int, matrix: Floats, radius: Floats | None
    ) -> Floats:
        def advance(_: str, done: float, total: float) -> None:
            stepped((index + done / total) / len(models))

        fit = models[index].fit
        resources = replace(computer, progress=advance if gathered else no_progress)
        scores = fit.scores(matrix, resources)
        if radius is None:
            return scores
        reach = radius * (fit.spread(matrix, scores) if isinstance(fit, LearnedFit) else 1)
        return np.hstack([scores, scores - reach, scores + reach])

    steps = [each.preprocessing for each in models]
    batches = read_batches(table, model.schema, steps, progress, targets_at, gathered)
    for matrices, cells, stepped in batches:
        scores = list(map(partial(scored, stepped), range(len(models)), matrices, radii))
        for rows in blocks(len(cells), _ROWS_HANDED_OVER):
            some = cells.iloc[rows]
            yield Batch([own[rows] for own in scores], [some[at] for at in targets_at], some)


def _locate_target(model: TableModel, table: Table) -> int:
    schema, used = model.schema, np.unique(model.preprocessing.sources)
    schema = replace(schema, features=tuple(schema.features[index] for index in used))
    _, position = schema.locate(replace(table, notes=Notes()))  # The batches give its warnings.
    if position is None:
        raise InputError(
            f"{table.path} lacks the target, {column_phrase(schema.target.name)}. "
            "Add it, or pass --labels FILE."
        )
    return position


def require_two_classes(dataset: Dataset) -> None:
    if len(dataset.classes) == 1:
        raise InputError(
            f"The target, {column_phrase(dataset.schema.target.name)}, is always "
            f"{quoted(dataset.classes[0])}. Add rows of another class, or name another --target."
        )


def fit_targets(
    datasets: Sequence[Dataset], progress: Progress, settings: FitSettings
) -> TableModel:
    """One model of them all, in which each target has a fit of its own."""

    def fitted(dataset: Dataset) -> TableModel:
        name = f"{quoted(dataset.schema.target.name)}: " * (len(datasets) > 1)
        left = _beside(settings, sum(other.size for other in datasets if _is_apart(other, dataset)))
        return fit_model(dataset, lambda stage, *work: progress(name + stage, *work), left)

    first, *further = map(fitted, datasets)
    return replace(first, further=tuple(further))


def _is_apart(first: Dataset, second: Dataset) -> bool:
    return not np.may_share_memory(first.values, second.values)


def _beside(settings: FitSettings, held: int) -> FitSettings:
    """With a budget less the bytes that are held. One taken from the free memory lacks them."""
    if settings.memory is None:
        return settings
    budget = Resources(memory=parse_size(settings.memory))
    budget.require(held + 1, "The table", "Use fewer rows or columns, or allow more memory.")
    return replace(settings, memory=budget.memory - held)


def fit_model(dataset: Dataset, progress: Progress, settings: FitSettings) -> TableModel:
    """Fit to every row. If a prior cannot be learnt, the dataset's notes say why."""
    require_two_classes(dataset)
    weights = np.ones(len(dataset.targets)) if dataset.weights is None else dataset.weights
    settings = _beside(settings, dataset.size)
    if settings.prior == "learned":
        try:
            return _fit_learned(dataset, weights, progress, settings)
        except CannotLearnError as reason:
            dataset.notes.facts.append(f"Prior: fixed, since {reason}")
    targets, classify = _target_matrix(dataset), bool(dataset.classes)
    weighted = slice(None) if weights.all() else np.flatnonzero(weights)
    resources = settings.resources(None)
    steps = dataset.preprocessing(weighted, resources)
    if settings.solver == "direct" or (settings.solver == "auto" and len(targets) <= DIRECT_ROWS):
        # Only the iterative solver counts the matrix itself.
        settings = _beside(settings, matrix_size(len(targets), len(steps.sources), resources))
    if dataset.standardize and np.ptp(weights[weights > 0]):
        steps = _standardized_by_weight(steps, dataset.values, weights)
    judging: dict[str, Any] = {"groups": dataset.groups, "times": dataset.times}
    rows = steps(dataset.values)
    fit = fit_kernel_machine(
        settings, rows, targets, weights, progress, classify=classify, **judging
    )
    return TableModel(dataset.schema, steps, fit)


def _target_matrix(dataset: Dataset) -> Floats:
    classes = len(dataset.classes)
    return one_against_all(dataset.targets, classes) if classes else dataset.targets[:, None]


def _standardized_by_weight(steps: Preprocessing, values: Floats, weights: Floats) -> Preprocessing:
    """So that a weight of 2 is the same as a row given twice."""
    rows, (mean, factor) = steps(values), astuple(steps.scaling)
    scaled = (steps.levels == NUMERIC) & (factor > 0)
    shifts = np.average(rows[:, scaled], axis=0, weights=weights)
    mean[scaled] += shifts / factor[scaled]
    factor[scaled] /= np.average((rows[:, scaled] - shifts) ** 2, axis=0, weights=weights) ** 0.5
    return replace(steps, scaling=Scaling(mean, factor))


def _fit_learned(
    dataset: Dataset, weights: Floats, progress: Progress, settings: FitSettings
) -> TableModel:
    # A column that never varies is not asked of new files.
    values, classes = dataset.values, len(dataset.classes)
    low, high = np.fmin.reduce(values, axis=0), np.fmax.reduce(values, axis=0)
    sources = np.flatnonzero((high > low) | (np.isnan(values.max(axis=0)) & ~np.isnan(high)))
    if not len(sources):
        raise CannotLearnError("no feature varies")
    if len(sources) > MOST_COLUMNS:
        raise CannotLearnError(f"a prior is learnt on at most {MOST_COLUMNS:,} columns")
    kinds: list[str] = [dataset.schema.features[source].kind for source in sources]
    some = values[:: 1 + len(values) // 5000, sources]
    resources = reserve_memory(
        len(values), Basis.of(some, kinds), classes, settings.resources(progress)
    )
    steps, targets = Preprocessing.unchanged(sources), _target_matrix(dataset)
    groups = np.full(len(targets), ALONE) if dataset.groups is None else dataset.groups
    examples = Examples(steps(values), targets, weights, groups, dataset.times)
    examples = examples if weights.all() else examples[np.flatnonzero(weights)]
    fit = fit_learned_prior(examples, kinds, classes > 0, resources, settings.seed())
    return TableModel(dataset.schema, steps, fit)
