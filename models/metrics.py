"""How well a model predicts a file whose targets are known."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from contnet.arrays import Floats, Indices, Progress
from contnet.data.files import MAX_CLASSES, require_at_most
from contnet.data.table import Table
from contnet.data.values import distinct_texts, is_missing, is_number
from contnet.errors import InputError, counted, listed
from contnet.models.schema import UNSEEN
from contnet.models.table_model import TableModel, score_table


@dataclass(frozen=True)
class ClassScores:
    """`confusion[i, j]` counts the rows of class i that were predicted as class j."""

    target: str
    classes: tuple[str, ...]
    confusion: Indices
    task: Literal["classification"] = "classification"

    def summary(self) -> dict[str, Any]:
        rows = int(self.confusion.sum())
        errors = rows - int(np.trace(self.confusion))
        return {
            "task": self.task,
            "rows": rows,
            "errors": errors,
            "error_percent": 100 * errors / rows,
            "classes": list(self.classes),
            "confusion": self.confusion.tolist(),
        }


@dataclass(frozen=True)
class RegressionScores:
    target: str
    actual: Floats
    predicted: Floats
    task: Literal["regression"] = "regression"

    def summary(self) -> dict[str, Any]:
        errors = self.predicted - self.actual
        squared = float(np.mean(errors**2))
        variance = float(np.var(self.actual - self.actual[0]))
        return {
            "task": self.task,
            "rows": len(errors),
            "rmse": squared**0.5,
            "mae": float(np.mean(np.abs(errors))),
            "r2": 1 - squared / variance if variance > squared * 1e-300 else None,
        }


_Pairs = Iterator[tuple[pd.Series, NDArray[Any]]]


def score_model(
    model: TableModel, table: Table, progress: Progress
) -> ClassScores | RegressionScores:
    batches = score_table(model, table, progress, with_targets=True)
    if model.schema.task == "classification":
        return _score_classes(model, table, ((cells, f.argmax(axis=1)) for f, cells in batches))
    return _score_numbers(model, table, ((cells, f[:, 0]) for f, cells in batches))


def _score_numbers(model: TableModel, table: Table, pairs: _Pairs) -> RegressionScores:
    target = model.schema.target
    actual, predicted = np.hstack([(target.read(table, cells), made) for cells, made in pairs])
    known = ~np.isnan(actual)
    _report_unscored(table, int(np.sum(~known)), len(known))
    return RegressionScores(target.name, actual[known], predicted[known])


def _score_classes(model: TableModel, table: Table, pairs: _Pairs) -> ClassScores:
    target = model.schema.target
    are_numbers = all(map(is_number, target.categories))
    codes = {label: code for code, label in enumerate(target.categories)}

    def code(text: str) -> int | None:
        """A label that the model does not know becomes a further class."""
        found = target.code(text, table.decimal_marks[0])
        if not text or (are_numbers and is_missing(text)):
            return None
        if found != UNSEEN:
            return int(found)
        remedy = "Check that it has the columns of the training file."
        require_at_most(2 * MAX_CLASSES, len(codes) + 1, "classes", table.path, remedy)
        return codes.setdefault(text, len(codes))

    counts: Counter[tuple[int | None, int]] = Counter()
    for cells, predicted in pairs:
        texts, rows = distinct_texts(cells)
        coded = list(map(code, texts))
        counts.update(zip((coded[row] for row in rows), predicted.tolist(), strict=True))
    confusion = np.zeros((len(codes), len(codes)), np.intp)
    for (actual, guess), count in counts.items():
        if actual is not None:
            confusion[actual, guess] = count
    _report_unscored(table, counts.total() - int(confusion.sum()), counts.total())
    if unknown := list(codes)[len(target.categories) :]:
        table.notes.warnings.append(
            f"Rows of classes that were not seen in training count as errors: {listed(unknown)}."
        )
    return ClassScores(target.name, tuple(codes), confusion)


def _report_unscored(table: Table, unscored: int, rows: int) -> None:
    if unscored == rows:
        raise InputError(f"No row of {table.path} has a target. Use `contnet predict` for it.")
    if unscored:
        table.notes.warnings.append(f"Left out {counted(unscored, 'row')} with no target.")
