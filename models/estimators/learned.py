"""The infinite network with a learned prior, as scikit-learn estimators that take any table."""

import copy
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from contnet.arrays import Floats, Progress, finite_array, no_progress
from contnet.data.arguments import as_list, in_python
from contnet.data.cells.dates import DateOrder
from contnet.data.cells.values import emptied
from contnet.data.frames import (
    Named,
    as_frame,
    frame_table,
    named_columns,
)
from contnet.data.privacy import OWNER_ONLY
from contnet.data.table import ReadOptions
from contnet.errors import InputError, require_switches
from contnet.models import validation
from contnet.models.estimators.table_arguments import (
    array_options,
    class_names,
    column_names,
    columns_about_rows,
    made_dense,
    required_targets,
    target_names,
    with_times_in_index,
)
from contnet.models.explain.held_out_rows import held_out_frame
from contnet.models.fit.options import FitOptions, Scale
from contnet.models.fit.recipe import fit_targets
from contnet.models.large.sampling import tables_to_fit
from contnet.models.large.work_folder import WorkFolder
from contnet.models.model import TableModel
from contnet.models.storage.old_pickles import with_one_model
from contnet.models.target.decisions import Rule, decided
from contnet.models.target.positive import positive_class, with_positive
from contnet.models.training.roles import DataOptions
from contnet.models.validation import all_or_nothing, as_input_error, checked_data

__all__ = ["LearnedPriorClassifier", "LearnedPriorRegressor"]


class _LearnedPriorEstimator(BaseEstimator):  # type: ignore[misc]
    _model: TableModel

    def __init__(
        self,
        *,
        memory: str | float | None = None,
        random_state: Any = 0,
        categorical: Any = None,
        drop: Any = None,
        missing: Any = None,
        decimal: str | None = None,
        date_order: DateOrder | None = None,
        text: Any = None,
        numeric: Any = None,
    ) -> None:
        self.memory = memory
        self.random_state = random_state
        self.categorical = categorical
        self.drop = drop
        self.missing = missing
        self.decimal = decimal
        self.date_order = date_order
        self.text = text
        self.numeric = numeric

    @property
    def feature_importances_(self) -> Floats:
        check_is_fitted(self)
        names = self._model.schema.names[: self.n_features_in_]
        return self._model.importances.reindex(names, fill_value=0.0).to_numpy()

    @property
    def prior_(self) -> str:
        check_is_fitted(self)
        return (
            "learned"
            if any(each.prior == "learned" for each in self._model.per_target)
            else "fixed"
        )

    @property
    def new_subject_error_(self) -> Any:
        return self._other_error("groups")

    @property
    def later_error_(self) -> Any:
        return self._other_error("time")

    def _other_error(self, kind: str) -> Any:
        check_is_fitted(self)
        errors = [
            next((claim.error for claim in model.other_claims if claim.validation == kind), None)
            for model in self._model.per_target
        ]
        return errors[0] if getattr(self, "_flat_targets", True) else errors

    def explain(
        self, X: Any, *, label: Any = None, positive: Any = None, training_rows: int = 0
    ) -> pd.DataFrame:
        """Each row's prediction as a baseline plus contributions: see `TableModel.explain`."""
        rows = self._new_rows(X)
        made = self._model.explain(
            label=label, positive=positive, training_rows=training_rows, **rows
        )
        if hasattr(self, "classes_"):  # As y had them, and not as a file spells them.
            for name in ("prediction", "label"):
                made[name] = self.classes_[pd.Index(self._model.classes).get_indexer(made[name])]
        return made

    def save(self, path: str | PathLike[str], *, mode: int = OWNER_ONLY) -> None:
        """Write a model file that only you can read, or with this `mode`: see `TableModel.save`."""
        check_is_fitted(self)
        self._model.save(path, mode=mode)

    def export(
        self, path: str | PathLike[str] | None = None, *, random_state: int = 0
    ) -> TableModel:
        """A small, quick network that holds no training row: see `TableModel.export`."""
        check_is_fitted(self)
        return self._model.export(path, random_state=random_state)

    def held_out(self) -> pd.DataFrame:
        """Each training row's prediction without its own target, and whether that `looks_wrong`.

        `line` is the row's place in X, from 1.
        """
        check_is_fitted(self)
        return held_out_frame(self._model.per_target, getattr(self, "classes_", np.empty(0)))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = with_one_model(state, class_names(state.get("classes_", ())))
        # A parameter that is newer than the pickle has its default.
        own = LearnedPriorRegressor if isinstance(self, RegressorMixin) else LearnedPriorClassifier
        super().__setstate__(vars(own()) | state)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _checked_array(self, X: Any, *, reset: bool) -> pd.DataFrame:
        X = made_dense(X, self.memory if reset else None) if issparse(X) else X
        return pd.DataFrame(checked_data(self, X, reset=reset, **array_options(X))).infer_objects()

    def _new_rows(self, X: Any) -> dict[str, Any]:
        """X and how to read it, as the model's keywords. Columns go by name if they had names."""
        check_is_fitted(self)
        schema = self._model.schema
        frame: Any = X if isinstance(X, pd.DataFrame) else named_columns(X)
        if frame is None:
            frame = self._checked_array(X, reset=False)
            if schema.has_header:
                frame = frame.set_axis(schema.names[: frame.shape[1]], axis=1)
        elif not schema.has_header:
            checked_data(self, frame := as_frame(frame), reset=False, skip_check_array=True)
            if not Named.of(frame).has_default_names:
                frame = frame.set_axis(range(frame.shape[1]), axis=1)
        return {"frame": frame, "decimal": self.decimal, "date_order": self.date_order}

    def _fit(
        self,
        X: Any,
        targets: list[pd.Series],
        classes: tuple[str, ...],
        about_rows: dict[str, Any],
        progress: Progress | None,
        class_weight: tuple[float, ...] | str = (),
        *,
        keep_outliers: bool = False,
        **about_target: Any,
    ) -> None:
        """Fit as the command would to a file of X, the targets and the columns `about_rows`."""
        settings = FitOptions(
            memory=self.memory, random_state=self.random_state, prior="learned", **about_target
        )
        if (frame := as_frame(X)) is None:
            frame = self._checked_array(X, reset=True)
        else:
            checked_data(self, frame, reset=True, skip_check_array=True)
        if about_rows.get("times") is not None:
            frame = with_times_in_index(frame, about_rows["times"])
        if len(targets[0]) != len(frame):
            raise InputError(f"X has {len(frame):,} rows, and y has {len(targets[0]):,}.")
        others = columns_about_rows(about_rows, len(frame))
        counts = (
            others["sample_weight"].to_numpy() > 0 if "sample_weight" in others else slice(None)
        )
        if classes and targets[0][counts].nunique() < 2:
            raise InputError("Classification needs at least two classes, and y has only one class.")
        start, stop = frame.shape[1], frame.shape[1] + len(targets)
        with in_python(stacklevel=4) as notes, ExitStack() as stack:
            reading = ReadOptions(decimal=self.decimal, date_order=self.date_order)
            reading = replace(reading, missing=tuple(map(str, as_list(self.missing))))
            table = frame_table(frame, None, reading, [*targets, *others.values()])
            names = dict(zip(others, table.names[stop:], strict=True))
            named = partial(column_names, list(frame), table.names)
            options = DataOptions(
                targets=table.names[start:stop],
                task="classification" if classes else "regression",
                drop=[*named("drop", self.drop), *names.values()],
                categorical=named("categorical", self.categorical),
                reading=reading,
                group=names.get("groups"),
                time=names.get("times"),
                weight=names.get("sample_weight"),
                balance_classes=isinstance(class_weight, str),
                class_weights=() if isinstance(class_weight, str) else class_weight,
                classes=classes,
                keep_outliers=keep_outliers,
                text=named("text", self.text),
                numeric=named("numeric", self.numeric),
            )
            progress, work = progress or no_progress, stack.enter_context(WorkFolder())
            tables = tables_to_fit(table, options, settings, progress, stack, work)
            notes += tables[0].notes
            # New rows come without the weights, groups and times.
            layout: Any = {"names": table.names[:stop], "outcomes": tuple(range(start, stop))}
            tables = [replace(each, schema=replace(each.schema, **layout)) for each in tables]
            model = fit_targets(tables, progress, settings)
            # A copy holds its regions itself, and no longer needs their files.
            self._model = copy.deepcopy(model) if tables[0].whole else model


class LearnedPriorRegressor(MultiOutputMixin, RegressorMixin, _LearnedPriorEstimator):  # type: ignore[misc]
    """The infinite network of sign units (Theorem 3), with a prior that is learnt from the table.

    It is the model of `contnet fit`. X is an array or a data frame as it is: numbers of any scale,
    text, categories, dates and missing cells. A sparse matrix is made dense. Each column of a 2-D
    y gets a model of its own. If y holds durations, so do the predictions.

    Parameters
    ----------
    memory : str or float, optional
        The fit's budget, as "4GB" or in bytes. By default, just under half of what is free.
    random_state : int, RandomState or None, default=0
        Draws the folds and the batches. The same seed gives the same model.
    categorical, text, numeric, drop : column or list of columns, optional
        Those to read as categories, as text or as numbers where the guess is wrong, and those to
        leave out: names, or positions from 0.
    missing : value or list of values, optional
        Words or numbers, such as -9999, that stand for an empty cell.
    decimal : {".", ","}, optional
        The decimal mark of numbers that are text, if they leave it in doubt.
    date_order : {"dmy", "mdy", "ymd"}, optional
        The order of dates that are text, such as 01/02/24, if they leave it in doubt.
    scale : {"auto", "plain", "root", "log"}, default="auto"
        The scale on which y is fitted. By default it is chosen from the data.
    allow_negative : bool, default=False
        Whether predictions and bounds may be negative, though no y in training is.
    keep_outliers : bool, default=False
        Whether to keep the rows whose y is wild, such as -9999. By default they are left out.

    Attributes
    ----------
    feature_importances_ : ndarray of shape (columns,)
        How far the predictions move when each column is shuffled, as shares of 1.
    prior_ : {"learned", "fixed"}
        "fixed" if learning did not help.
    held_out_error_ : float, or ndarray for a 2-D y
        The RMSE to expect on new rows, from rows that the prior had not seen.
    new_subject_error_ : float or None, or a list of those for a 2-D y
        The same for new subjects, if a column repeats as a subject does and matters. To fit for
        them, pass that column as `groups`.
    later_error_ : float or None, or a list of those for a 2-D y
        The same for later rows, if the rows run in order of a time. To fit for them, pass `times`.

    Examples
    --------
    >>> X = np.random.default_rng(0).uniform(-3, 3, (100, 4))
    >>> model = LearnedPriorRegressor().fit(X, np.sin(X[:, 2]))
    >>> int(model.feature_importances_.argmax()), model.held_out_error_ < 0.05
    (2, True)
    """

    def __init__(
        self,
        *,
        memory: str | float | None = None,
        random_state: Any = 0,
        categorical: Any = None,
        drop: Any = None,
        missing: Any = None,
        decimal: str | None = None,
        date_order: DateOrder | None = None,
        text: Any = None,
        numeric: Any = None,
        scale: Scale = "auto",
        allow_negative: bool = False,
        keep_outliers: bool = False,
    ) -> None:
        super().__init__(
            memory=memory,
            random_state=random_state,
            categorical=categorical,
            drop=drop,
            missing=missing,
            decimal=decimal,
            date_order=date_order,
            text=text,
            numeric=numeric,
        )
        self.scale = scale
        self.allow_negative = allow_negative
        self.keep_outliers = keep_outliers

    @all_or_nothing
    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        times: ArrayLike | None = None,
        progress: Progress | None = None,
    ) -> Self:
        """Fit to X (n, columns) and y, (n,) or (n, outputs). `progress` gets (stage, done, total).

        With `groups` (n,), such as subjects, a group's rows are held out together. With `times`
        (n,), the fit is tuned and judged on later rows.
        """
        require_switches(keep_outliers=self.keep_outliers)
        if np.iscomplexobj(values := required_targets(y)):
            raise InputError("Complex data not supported.")
        targets = finite_array(values, "y")
        if targets.ndim not in (1, 2) or 0 in targets.shape[1:]:
            raise InputError(f"y must have the shape (n,) or (n, outputs), not {targets.shape}.")
        self._flat_targets = targets.ndim == 1
        targets = targets[:, None] if self._flat_targets else targets
        if targets.size:
            validation.check_magnitude(targets, "y")
        targets = values.reshape(targets.shape) if values.dtype.kind == "m" else targets
        names = target_names(y, targets.shape[1])
        columns = [pd.Series(own, name=name) for name, own in zip(names, targets.T, strict=True)]
        about_rows = {"sample_weight": sample_weight, "groups": groups, "times": times}
        about_target: dict[str, Any] = {"scale": self.scale, "allow_negative": self.allow_negative}
        self._fit(
            X, columns, (), about_rows, progress, keep_outliers=self.keep_outliers, **about_target
        )
        return self

    @property
    def held_out_error_(self) -> Any:
        check_is_fitted(self)
        errors = [model.claim.error for model in self._model.per_target]
        return errors[0] if self._flat_targets else np.array(errors)

    def predict(self, X: Any) -> Floats:
        """The predictions, in the shape of y."""
        rows = self._new_rows(X)
        return self._shaped(self._model.predict(**rows))

    def predict_interval(self, X: Any, level: float = 0.9) -> tuple[Floats, Floats]:
        """Bounds that hold about `level` of new rows. They are wider where the noise is."""
        rows = self._new_rows(X)
        lower, upper = self._model.predict_interval(level=level, **rows)
        return self._shaped(lower), self._shaped(upper)

    def predict_quantiles(self, X: Any, quantiles: ArrayLike) -> Floats:
        """The values (n, quantiles) that y stays below with these chances. They never cross.

        For a 2-D y they are (n, quantiles, outputs).
        """
        rows = self._new_rows(X)
        values = self._model.predict_quantiles(quantiles=quantiles, **rows)
        return values if self._flat_targets else np.atleast_3d(values)

    def predict_chance_above(self, X: Any, values: ArrayLike) -> Floats:
        """The chances (n, values) that y exceeds each value, shaped as the quantiles are."""
        rows = self._new_rows(X)
        chances = self._model.predict_chance_above(values=values, **rows)
        return chances if self._flat_targets else np.atleast_3d(chances)

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """R², the share of the variance of y that the predictions explain."""
        rows = self._new_rows(X)
        return self._model.score(y=y, sample_weight=sample_weight, **rows)

    def _shaped(self, values: Floats) -> Floats:
        return values if self._flat_targets else values.reshape(len(values), -1)


class LearnedPriorClassifier(ClassifierMixin, _LearnedPriorEstimator):  # type: ignore[misc]
    """The infinite network of sign units (Theorem 3) for classes, with a learned prior.

    It takes the tables and the parameters of `LearnedPriorRegressor`, but for `scale`,
    `allow_negative` and `keep_outliers`, and has its attributes, `classes_` and `positive_`. Here
    an error is the share of new rows that it expects to misclassify.

    Parameters
    ----------
    class_weight : "balanced" or dict, optional
        Makes every class count alike, or gives labels their weights, which are otherwise 1. The
        probabilities and the error are then those of a table with the classes in such shares.
    positive : label, optional
        The class to find, which thresholds, costs and explanations are about. By default, of two
        classes it is yes, true or 1, or else the rarer.

    Examples
    --------
    >>> X = pd.DataFrame({"town": ["Oslo", "Rome", "Bern"] * 20, "sun": [1, 4, None, 7, 9] * 12})
    >>> y = np.where((X["town"] == "Rome") | (X["sun"] > 5), "warm", "cold")
    >>> model = LearnedPriorClassifier().fit(X, y)
    >>> model.predict(pd.DataFrame({"town": ["Oslo", "Rome"], "sun": [1, None]})).tolist()
    ['cold', 'warm']
    """

    def __init__(
        self,
        *,
        memory: str | float | None = None,
        random_state: Any = 0,
        categorical: Any = None,
        drop: Any = None,
        missing: Any = None,
        decimal: str | None = None,
        date_order: DateOrder | None = None,
        text: Any = None,
        numeric: Any = None,
        class_weight: Any = None,
        positive: Any = None,
    ) -> None:
        super().__init__(
            memory=memory,
            random_state=random_state,
            categorical=categorical,
            drop=drop,
            missing=missing,
            decimal=decimal,
            date_order=date_order,
            text=text,
            numeric=numeric,
        )
        self.class_weight = class_weight
        self.positive = positive

    @all_or_nothing
    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        times: ArrayLike | None = None,
        progress: Progress | None = None,
    ) -> Self:
        """Fit to X (n, columns) and labels y (n,). The rest is as in `LearnedPriorRegressor`."""
        with as_input_error():
            given = column_or_1d(required_targets(y), warn=True)
            if pd.isna(given).any() or (given.dtype.kind == "f" and np.isinf(given).any()):
                raise InputError("y holds NaN or infinity. Leave out the rows that have no label.")
            check_classification_targets(given)
        classes, codes = np.unique(given, return_inverse=True)
        names = pd.Series(class_names(classes), dtype=object)
        is_class = (emptied(names, list(map(str, as_list(self.missing))), ".") != "").to_numpy()
        self.classes_ = classes[is_class]
        labels = pd.Series(pd.Categorical.from_codes(codes, pd.Index(names)))
        about_rows = {"sample_weight": sample_weight, "groups": groups, "times": times}
        targets = [labels.rename(target_names(y, 1)[0])]
        weights = validation.checked_class_weight(self.class_weight, self.classes_)
        labelled = tuple(names[is_class])
        self._fit(X, targets, labelled, about_rows, progress, weights, positive=self.positive)
        return self

    @property
    def held_out_error_(self) -> float:
        check_is_fitted(self)
        return self._model.per_target[0].claim.error

    @property
    def positive_(self) -> Any:
        check_is_fitted(self)
        index = positive_class(self._model.per_target[0])
        return None if index is None else self.classes_[index]

    def predict(
        self, X: Any, *, threshold: float | None = None, positive: Any = None
    ) -> NDArray[Any]:
        """The likeliest class or, of two, the `positive` one where it reaches the `threshold`."""
        check_is_fitted(self)
        with in_python(stacklevel=2) as notes:
            model = with_positive(self._model.per_target[0], positive)
            Rule(threshold).threshold_for(model, notes)
        return np.asarray(self.classes_[decided(model, self.predict_proba(X), threshold)])

    def best_threshold(
        self, *, miss_cost: float = 1, false_alarm_cost: float = 1, positive: Any = None
    ) -> float:
        """The `threshold` for `predict` at which the held-out rows' mistakes cost least.

        A miss is a row of the `positive` one of two classes that is given the other.
        """
        check_is_fitted(self)
        return self._model.best_threshold(
            miss_cost=miss_cost, false_alarm_cost=false_alarm_cost, positive=positive
        )

    def predict_label_set(self, X: Any, level: float = 0.9) -> NDArray[np.bool_]:
        """Which `classes_` (n, k) are in sets that hold `level` of the labels, or more."""
        rows = self._new_rows(X)
        return self._model.predict_label_set(level=level, **rows)

    def predict_proba(self, X: Any) -> Floats:
        """Probabilities (n, classes), calibrated on rows that the prior had not seen."""
        rows = self._new_rows(X)
        return self._model.predict_proba(**rows)
