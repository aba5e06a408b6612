"""Scoring a model on a file whose targets are known, for `evaluate` and `fit --test`."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import scipy

from contnet.arrays import Floats, Progress
from contnet.data.cells.values import distinct_texts, is_missing
from contnet.data.files import MAX_CLASSES, require_at_most
from contnet.data.table import Table, column_phrase
from contnet.errors import InputError, counted, listed, quoted
from contnet.models.columns.kinds.category import UNSEEN, Category
from contnet.models.columns.matching import feature_positions, target_position
from contnet.models.machines.forecast import ForecastMachine
from contnet.models.model import TableModel
from contnet.models.reports.metrics import DEFAULT_LEVEL, ClassScores, RegressionScores, Scores
from contnet.models.scoring import score_targets
from contnet.models.target.decisions import Rule, decided
from contnet.models.target.positive import positive_class
from contnet.models.training.table import TrainingTable


def require_scorable(trainings: Sequence[TrainingTable], table: Table) -> None:
    """Refuse, before a fit, a test table that lacks a target or a column that varies."""
    for training in trainings:
        schema, values = training.schema, training.values
        varies = np.fmax.reduce(values, axis=0) > np.fmin.reduce(values, axis=0)
        feature_positions(schema.with_features(np.flatnonzero(varies)), table)
        if target_position(schema, table, training.target) is None:
            raise InputError(
                f"--test: {table.path} lacks the target, {column_phrase(training.target.name)}. "
                "Add it, or use `contnet predict` for that file."
            )


def score_model(
    model: TableModel,
    table: Table,
    progress: Progress,
    level: float | None = None,
    rule: Rule | None = None,
) -> Sequence[Scores]:
    """Give the scores of each target.

    Intervals are at `level`, or else at the default level if the model has the rows for it.
    """
    rule = rule or Rule()
    threshold = rule.threshold_for(model.per_target[0], table.notes)
    if model.schema.task == "regression":
        return _score_numbers(model, table, progress, level)
    if level is not None:
        raise InputError("--interval is for regression, and this model has classes. Leave it out.")
    scores = _score_classes(model, table, progress)
    predicted = decided(model.per_target[0], scores.probabilities, threshold)
    return [replace(scores, predicted=predicted, threshold=threshold, costs=rule.costs)]


def _score_numbers(
    model: TableModel, table: Table, progress: Progress, level: float | None
) -> list[RegressionScores]:
    models = model.per_target
    if level is None:
        with suppress(InputError):
            for each in models:
                assert each.distribution is not None
                each.distribution.require_level(DEFAULT_LEVEL)
            level = DEFAULT_LEVEL
    parts: list[list[Floats]] = [[] for _ in models]
    for batch in score_targets(
        model.new_rows,
        model.per_target,
        table,
        progress,
        level=level,
        with_targets=True,
        with_baselines=True,
    ):
        for each, own, cells, made in zip(models, parts, batch.targets, batch.scores, strict=True):
            own.append(np.column_stack([each.target.read(table, cells), made]))
    scores = []
    for each, name, rows in zip(models, model.targets, map(np.vstack, parts), strict=True):
        known = ~np.isnan(rows[:, 0])
        what = f"value of {quoted(name)}" if len(models) > 1 else "target"
        _report_unscored(table, int(np.sum(~known)), len(known), what)
        columns, mean = rows[known].T, next(iter(each.target.means), None)
        intervals = level or DEFAULT_LEVEL, columns[2:4] if level else None
        naive = columns[-1] if isinstance(each.machine, ForecastMachine) else None
        scores.append(RegressionScores(name, columns[0], columns[1], *intervals, mean, naive))
    return scores


def _score_classes(model: TableModel, table: Table, progress: Progress) -> ClassScores:
    target = model.schema.targets[0]
    assert isinstance(target, Category)
    codes = {label: code for code, label in enumerate(target.categories)}

    def code(text: str) -> int:
        """A label that the model does not know becomes a further class. No label is −1."""
        found = target.code(text, table.decimal_marks[0])
        if not text or (found == UNSEEN and is_missing(text)):
            return -1
        if found != UNSEEN:
            return int(found)
        remedy = "Check that it has the columns of the training file."
        require_at_most(2 * MAX_CLASSES, len(codes) + 1, "classes", table.path, remedy)
        return codes.setdefault(text, len(codes))

    labels, scores = [], []
    for batch in score_targets(
        model.new_rows, model.per_target, table, progress, with_targets=True
    ):
        texts, rows = distinct_texts(batch.targets[0])
        labels.append(np.array(list(map(code, texts)), np.intp)[rows])
        scores.append(batch.scores[0][labels[-1] >= 0])
    actual, logits = np.concatenate(labels), np.concatenate(scores)
    _report_unscored(table, len(actual) - len(logits), len(actual), "target")
    if unknown := list(codes)[len(target.categories) :]:
        table.notes.warn(
            f"Rows of classes that were not seen in training count as errors: {listed(unknown)}. "
            "The log loss and the ROC AUC leave them out."
        )
    shares = np.array(target.means) if target.means else None
    answers = logits.argmax(axis=1), scipy.special.softmax(logits, axis=1)
    positive = positive_class(model.per_target[0])
    return ClassScores(target.name, tuple(codes), actual[actual >= 0], *answers, shares, positive)


def _report_unscored(table: Table, unscored: int, rows: int, what: str) -> None:
    if unscored == rows:
        raise InputError(f"No row of {table.path} has a {what}. Use `contnet predict` for it.")
    if unscored:
        table.notes.warn(f"Left out {counted(unscored, 'row')} with no {what}.")
