"""A model of a user's table: the public face of the models of its targets."""

import html
import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pandas as pd
import scipy
from numpy.typing import NDArray

import contnet
from contnet.arrays import Floats, Progress, as_generator, no_progress
from contnet.data.arguments import as_list, in_python
from contnet.data.cells.dates import DURATION, SECONDS_A_DAY
from contnet.data.files import require_writable_file, seekable_writer, write_files
from contnet.data.frames import Named, frame_table, named_columns, with_index_as_column
from contnet.data.notes import Notes
from contnet.data.privacy import ANYONE, OWNER_ONLY
from contnet.data.table import ReadOptions, Table
from contnet.errors import InputError, counted, listed, visible
from contnet.models.columns.new_rows import NewRows
from contnet.models.columns.schema import Schema
from contnet.models.explain.explanations import Explainer, explain_table, explanation_columns
from contnet.models.explain.held_out_rows import held_out_frame
from contnet.models.explain.importance import measured_importances
from contnet.models.reports.summary import Summary
from contnet.models.reports.text_view import brief_lines
from contnet.models.scoring import score_targets
from contnet.models.storage.header import write_model
from contnet.models.target.conformal import check_level
from contnet.models.target.decisions import Rule, decided
from contnet.models.target.model import TargetModel
from contnet.models.target.positive import positive_class, with_positive
from contnet.stored import stored

__all__ = ["TableModel"]


@stored("table-model", per_target="targets")
@dataclass(frozen=True, repr=False)
class TableModel:
    """What `contnet fit` writes and `contnet.load_model` reads.

    Its methods take a data frame with the training file's columns, in any order, as they are:
    text, dates and missing cells too. They give what `contnet predict` gives for the same rows.
    The keywords `decimal` and `date_order` are that command's flags, for cells that are text.
    """

    schema: Schema
    per_target: tuple[TargetModel, ...]

    def __repr__(self) -> str:
        features = counted(len(self.schema.features), "feature")
        rows = counted(max(each.provenance.rows for each in self.per_target), "row")
        targets = listed(self.targets, 2)
        return f"<TableModel: {self.schema.task} of {targets}, from {features} and {rows}>"

    def _repr_html_(self) -> str:
        """Give the short summary that a notebook shows."""
        parts = ("\n".join(brief_lines(Summary.of(self.schema, each))) for each in self.per_target)
        style = "white-space: pre-wrap"
        return "".join(f'<pre style="{style}">{html.escape(visible(part))}</pre>' for part in parts)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the model file, so it depends on no class's name or place."""
        write_model(self, content := io.BytesIO())
        return contnet._unpickled_model, (content.getvalue(),)

    @property
    def targets(self) -> tuple[str, ...]:
        """The names of the columns that it predicts, in the order of `--target`."""
        return tuple(model.name for model in self.per_target)

    @property
    def classes(self) -> NDArray[Any]:
        """The labels, as numbers if all are written as numbers. Empty for a regression."""
        return self._classes.copy()

    @cached_property
    def _classes(self) -> NDArray[Any]:
        spelt = np.array(self.schema.classes, object)
        numbers = pd.to_numeric(spelt, errors="coerce")
        is_plain = np.isfinite(numbers).all() and len(set(numbers)) == len(spelt)
        has_codes = any(label[:1] == "0" and label[1:2].isdigit() for label in spelt)
        return np.asarray(numbers if is_plain and not has_codes else spelt)

    @property
    def positive(self) -> Any:
        """The class to find, which thresholds, costs and explanations are about, or else None.

        Unless the fit named one, of two classes it is yes, true or 1, or else the rarer.
        """
        index = positive_class(self.per_target[0])
        return None if index is None else self._classes[index]

    @property
    def importances(self) -> pd.Series:
        """Each column's share in what the model uses. With several targets it is their mean.

        It is the share in how far the predictions move when the column is shuffled.
        """
        shares = np.mean(self._importances, axis=0)
        return pd.Series(shares, [column.name for column in self.schema.features])

    @cached_property
    def _importances(self) -> list[Floats]:
        return [measured_importances(self.schema, each) for each in self.per_target]

    def predict(
        self, frame: Any, *, threshold: float | None = None, positive: Any = None, **reading: Any
    ) -> NDArray[Any]:
        """A number or a label for each row; with several targets, (rows, targets).

        Of two classes, a `threshold` gives the `positive` one where its probability reaches that.
        """
        with in_python(stacklevel=2):
            first = with_positive(self.per_target[0], positive)
            Rule(threshold).threshold_for(first, Notes())
        scores = self._frame_scores(frame, **reading)
        if not len(self.classes):
            return self._typed(scores[:, 0])
        return self.classes[decided(first, scipy.special.softmax(scores, axis=1), threshold)]

    def predict_proba(self, frame: Any, **reading: Any) -> Floats:
        """Each row's probabilities (rows, classes), in the order of `classes`."""
        if not len(self.classes):
            raise InputError("This is a regression model. Use predict or predict_interval.")
        return np.asarray(scipy.special.softmax(self._frame_scores(frame, **reading), axis=1))

    def predict_interval(
        self, frame: Any, level: float = 0.9, **reading: Any
    ) -> tuple[Floats, Floats]:
        """Lower and upper bounds that hold about `level` of new rows like the training ones."""
        if len(self.classes):
            raise InputError("This model has classes. Use predict or predict_proba.")
        check_level(level)
        scores = self._frame_scores(frame, level, **reading)
        return self._typed(scores[:, 1]), self._typed(scores[:, 2])

    def predict_quantiles(self, frame: Any, quantiles: Any, **reading: Any) -> NDArray[Any]:
        """The values (rows, quantiles) that the target stays below with these chances.

        With several targets they are (rows, quantiles, targets). They never cross.
        """
        levels = _one_or_more("quantiles", quantiles)
        return self._typed(self._frame_scores(frame, quantiles=levels, **reading)[:, 1:])

    def predict_chance_above(self, frame: Any, values: Any, **reading: Any) -> Floats:
        """The chances (rows, values) that the target exceeds each, shaped as the quantiles."""
        return self._frame_scores(frame, above=_one_or_more("values", values), **reading)[:, 1:]

    def predict_label_set(
        self, frame: Any, level: float = 0.9, **reading: Any
    ) -> NDArray[np.bool_]:
        """Which classes (rows, k) are in sets that hold `level` of the labels, or more."""
        if not len(self.classes):
            raise InputError("This is a regression model. Use predict or predict_interval.")
        check_level(level)
        return self._frame_scores(frame, level, **reading)[:, len(self.classes) :] > 0

    def best_threshold(
        self, *, miss_cost: float = 1, false_alarm_cost: float = 1, positive: Any = None
    ) -> float:
        """The `threshold` for `predict` at which the held-out rows' mistakes cost least.

        A miss is a row of the `positive` one of two classes that is given the other.
        """
        with in_python(stacklevel=2):
            rule = Rule(None, miss_cost, false_alarm_cost)
            threshold = rule.threshold_for(with_positive(self.per_target[0], positive), Notes())
        assert threshold is not None
        return threshold

    def held_out(self) -> pd.DataFrame:
        """Each training row's prediction without its own target, and whether that `looks_wrong`.

        `line` is the row's line in the training file or, after a fit in Python, its place from 1.
        """
        return held_out_frame(self.per_target, self.classes)

    def score(self, frame: Any, y: Any, sample_weight: Any = None, **reading: Any) -> float:
        """The share of the labels y that it gets right or, for a regression, R²."""
        from sklearn.metrics import accuracy_score, r2_score

        scores, given = self._frame_scores(frame, **reading), np.asarray(y)
        if not len(self.classes):
            truth = given / np.timedelta64(1, "D") if given.dtype.kind == "m" else given
            return float(r2_score(truth, scores[:, 0], sample_weight=sample_weight))
        table = frame_table(pd.DataFrame(given))
        truth = self.schema.targets[0].read(table, table.read_whole()[0])
        return float(accuracy_score(truth, scores.argmax(axis=1), sample_weight=sample_weight))

    def explain(
        self,
        frame: Any,
        *,
        label: Any = None,
        positive: Any = None,
        training_rows: int = 0,
        **reading: Any,
    ) -> pd.DataFrame:
        """Each row's prediction as a `baseline` plus a contribution for each column.

        The columns and the keywords are those of `contnet explain`. For classes it is a probability
        that is explained: that of `label`, or of the `positive` class, or else of the likeliest.
        """
        with in_python(stacklevel=2) as notes:
            explainers = [
                Explainer(self.schema, with_positive(each, positive), label, training_rows)
                for each in self.per_target
            ]
            table = self._table(frame, **reading)
            batches = explain_table(self.new_rows, explainers, table, no_progress)
            parts = [explanation_columns(explainers, rows, self.classes) for rows in batches]
            notes += table.notes
        made = pd.concat(map(pd.DataFrame, parts), ignore_index=True)
        return made.set_axis(frame.index) if isinstance(frame, pd.DataFrame) else made

    def save(self, path: str | PathLike[str], *, mode: int = OWNER_ONLY) -> None:
        """Write a model file, which `contnet predict` and `contnet.load_model` open.

        It holds the training rows, so only you can read it, unless a `mode` such as 0o644 is given.
        """
        with seekable_writer(Path(path).expanduser(), mode=mode) as stream:
            write_model(self, stream)

    def export(
        self,
        path: str | PathLike[str] | None = None,
        *,
        random_state: int = 0,
        progress: Progress | None = None,
    ) -> "TableModel":
        """A small, quick network that imitates this model, and holds none of its training rows.

        It is written to any `path`: as a model file or, if that ends in .onnx, for ONNX Runtime.
        A model that was exported already is kept as it is. `progress` gets (stage, done, total).
        """
        from contnet.models.export.model import exported_targets
        from contnet.models.export.onnx_file import onnx_bytes, require_onnx

        file, small = None if path is None else Path(path).expanduser(), self
        is_onnx = file is not None and file.suffix.lower() == ".onnx"
        if file:
            require_writable_file(file)
        if is_onnx:
            require_onnx(self.schema, self.per_target)
        if not self.per_target[0].is_exported:
            random, shown = as_generator(random_state), progress or no_progress
            small = TableModel(*exported_targets(self.schema, self.per_target, random, shown))
        if file and is_onnx:
            write_files({file: onnx_bytes(small.schema, small.per_target, small.new_rows)})
        elif file:
            small.save(file, mode=ANYONE)
        return small

    def fit(self, *arguments: object, **named: object) -> NoReturn:
        """It only raises an error. scikit-learn's tools accept no model that lacks this method."""
        raise InputError(
            "A loaded model is fitted already. To fit again, use LearnedPriorRegressor or "
            "LearnedPriorClassifier."
        )

    @property
    def classes_(self) -> NDArray[Any]:
        """`classes`, by the name that scikit-learn's tools look for."""
        return self.classes

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Any:
        from sklearn.dummy import DummyClassifier, DummyRegressor  # These take any X too.

        return (DummyClassifier() if len(self.classes) else DummyRegressor()).__sklearn_tags__()

    def _typed(self, predictions: Floats) -> NDArray[Any]:
        """The numbers or, if every target was a column of durations, durations."""
        if any(target.unit != DURATION for target in self.schema.targets):
            return predictions
        return np.round(predictions * SECONDS_A_DAY * 1e6).astype("timedelta64[us]")

    def _array_frame(self, rows: Any) -> pd.DataFrame:
        """An array as a frame. If it holds the features alone, the other columns are put back."""
        frame, width = pd.DataFrame(rows), len(self.schema.names)
        positions = [column.position for column in self.schema.features]
        if frame.shape[1] == len(positions) < width - 1:
            return frame.set_axis(positions, axis=1).reindex(columns=range(width))
        return frame

    def _table(self, rows: Any, decimal: str | None = None, date_order: Any = None) -> Table:
        if isinstance(rows, pd.DataFrame):
            rows = with_index_as_column(rows, self.schema.names)
        frame = named_columns(rows) or Named.of(self._array_frame(rows))
        options = ReadOptions(decimal=decimal, date_order=date_order)
        return frame_table(self.schema.arranged(frame), self.schema.expected, options)

    @cached_property
    def new_rows(self) -> NewRows:
        """The reader that turns a new table into the inputs of each target's model."""
        steps = [each.preprocessing for each in self.per_target]
        first = self.per_target[0]
        overruled = first.imputer.overruled if first.imputer else None
        known = first.complete_inputs(), overruled, first.provenance.clocks, first.numeric_names
        return NewRows.of(self.schema, steps, *known, is_exported=first.is_exported)

    def _frame_scores(
        self,
        rows: Any,
        level: float | None = None,
        *,
        quantiles: Sequence[float] = (),
        above: Sequence[float] = (),
        decimal: str | None = None,
        date_order: Any = None,
    ) -> Floats:
        """(rows, scores), with a last axis of targets if there are several."""
        with in_python(stacklevel=3) as notes:
            table = self._table(rows, decimal, date_order)
            batches = score_targets(
                self.new_rows,
                self.per_target,
                table,
                no_progress,
                level=level,
                quantiles=quantiles,
                above=above,
            )
            scores = np.concatenate([batch.scores for batch in batches], axis=1)
            notes += table.notes
        return np.moveaxis(scores, 0, 2) if len(self.per_target) > 1 else scores[0]


def finding(model: TableModel, positive: object) -> TableModel:
    """Give the model with `positive` as the class to find, or as it is if that is None."""
    return TableModel(model.schema, tuple(with_positive(own, positive) for own in model.per_target))


def _one_or_more(name: str, given: Any) -> list[Any]:
    if numbers := as_list(given):
        return numbers
    raise InputError(f"`{name}` needs at least one number.")
