"""The infinite network with a learned prior, as scikit-learn estimators that take any table."""

import math
from dataclasses import replace
from datetime import date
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
from contnet.data.reading import frame_table
from contnet.errors import InputError
from contnet.models import validation
from contnet.models.fits.fixed import FitSettings
from contnet.models.table.fit_table import fit_model
from contnet.models.table.model import TableModel
from contnet.models.table.schema import Column, Schema
from contnet.models.table.training_table import Dataset, read_features
from contnet.models.validation import all_or_nothing, as_input_error, checked_data

__all__ = ["LearnedPriorClassifier", "LearnedPriorRegressor"]


class _LearnedPriorEstimator(BaseEstimator):  # type: ignore[misc]
    _models: list[TableModel]
    """One for each target."""

    def __init__(self, *, memory: str | float | None = None, random_state: Any = 0) -> None:
        self.memory = memory
        self.random_state = random_state

    @property
    def feature_importances_(self) -> Floats:
        check_is_fitted(self)
        return np.asarray(np.mean([model.importances for model in self._models], axis=0))

    @property
    def prior_(self) -> str:
        check_is_fitted(self)
        priors = [model.fit.summary().prior for model in self._models]
        return "learned" if "learned" in priors else "fixed"

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_models")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _frame(self, X: Any, *, reset: bool) -> pd.DataFrame:
        """A frame's columns are found by name. An array's are those of training, in order."""
        if not reset:
            check_is_fitted(self)
        if isinstance(X, pd.DataFrame):
            if reset or not hasattr(self, "feature_names_in_"):
                checked_data(self, X, reset=reset, skip_check_array=True)
        else:
            X = _dense(X, self.memory if reset else None) if issparse(X) else X
            options = _array_options(X)
            X = pd.DataFrame(checked_data(self, X, reset=reset, **options)).infer_objects()
            X.columns = getattr(self, "feature_names_in_", X.columns)
        frame: pd.DataFrame = X
        is_named = hasattr(self, "feature_names_in_")
        return frame if is_named else frame.set_axis(range(frame.shape[1]), axis=1)

    def _fit(
        self,
        X: Any,
        targets: NDArray[Any],
        classes: int,
        sample_weight: ArrayLike | None,
        groups: ArrayLike | None,
        times: ArrayLike | None,
        progress: Progress | None,
    ) -> None:
        settings = FitSettings(memory=self.memory, random_state=self.random_state, prior="learned")
        frame = self._frame(X, reset=True)
        if len(targets) != len(frame):
            raise InputError(f"X has {len(frame):,} rows, and y has {len(targets):,}.")
        weights = validation.checked_weights(sample_weight, len(frame))
        if classes and len(np.unique(targets[weights > 0])) < 2:
            raise InputError("Classification needs at least two classes, and y has only one class.")
        table, width = frame_table(frame), frame.shape[1]
        declared = {at for at, kind in enumerate(frame.dtypes) if kind == "category"}
        features, values = read_features(table, table.read_whole(), range(width), declared)
        labels = tuple(map(str, range(classes)))
        target = Column("", width, "category" if classes else "number", labels)
        schema = Schema((*table.names, ""), table.has_header, features, target)
        dataset = Dataset(schema, values, targets, True, table.notes, weights)
        dataset = replace(dataset, **_judging(groups, times, weights > 0))
        self._models = [
            fit_model(replace(dataset, targets=column), progress or no_progress, settings)
            for column in targets.T
        ]


def _dense(sparse: Any, memory: str | float | None) -> Any:
    size = 2 * 8 * math.prod(sparse.shape)  # The array, and the frame that copies it.
    budget = FitSettings(memory=memory).resources(None)
    budget.require(size, "The sparse matrix, made dense,", "Use fewer rows or columns.")
    return sparse.toarray()


def _array_options(X: Any) -> dict[str, Any]:
    """How scikit-learn is to check X: as numbers, unless it holds text, dates or pandas' NA."""
    cells = np.asarray(X, object) if isinstance(X, list | tuple) else X
    cells = np.asarray(X) if hasattr(X, "columns") else cells  # Another library's data frame.
    kind = cells.dtype.kind if isinstance(cells, np.ndarray) else "f"
    if kind == "M":
        return {"dtype": None, "ensure_all_finite": False}
    if kind in "OU" and any(isinstance(cell, str | date) or cell is pd.NA for cell in cells.flat):
        return {"dtype": object, "ensure_all_finite": False}
    return {"dtype": np.float64, "ensure_all_finite": "allow-nan"}


def _judging(groups: Any, times: Any, used: NDArray[np.bool_]) -> dict[str, Any]:
    if groups is not None and times is not None:
        raise InputError("Give groups or times, not both.")
    name, given = ("groups", groups) if times is None else ("times", times)
    if given is None:
        return {}
    if np.shape(given) != used.shape:
        raise InputError(f"{name} must have the shape {used.shape}, not {np.shape(given)}.")
    if name == "times" and any(isinstance(time, str) for time in given):
        raise InputError("times must be numbers or dates, not text. Try pandas.to_datetime.")
    codes = pd.factorize(pd.Series(given), sort=name == "times")[0]
    if codes.min() < 0 or not np.ptp(codes[used]):
        raise InputError(f"{name} must have two or more different values, and none missing.")
    return {name: codes}


def _targets(y: Any) -> NDArray[Any]:
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    return np.asarray(y)


class LearnedPriorRegressor(MultiOutputMixin, RegressorMixin, _LearnedPriorEstimator):  # type: ignore[misc]
    """The infinite network of sign units (Theorem 3), with a prior that is learnt from the table.

    It is the model of `contnet fit`. X is an array or a data frame as it is: numbers of any scale,
    text, categories, dates and missing cells. A sparse matrix is made dense. Each column of a 2-D
    y gets a model of its own.

    Parameters
    ----------
    memory : str or float, optional
        The fit's budget, as "4GB" or in bytes. By default, just under half of what is free.
    random_state : int, RandomState or None, default=0
        Draws the folds and the batches. The same seed gives the same model.

    Attributes
    ----------
    feature_importances_ : ndarray of shape (columns,)
        How far each column moves the learned embedding, as shares of 1.
    prior_ : {"learned", "fixed"}
        "fixed" if the table is too small to learn from, or learning did not help.
    held_out_error_ : float, or ndarray for a 2-D y
        The RMSE to expect on new rows, from rows that the prior had not seen.

    Examples
    --------
    >>> X = np.random.default_rng(0).uniform(-3, 3, (100, 4))
    >>> model = LearnedPriorRegressor().fit(X, np.sin(X[:, 2]))
    >>> int(model.feature_importances_.argmax()), model.held_out_error_ < 0.05
    (2, True)
    """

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
        if np.iscomplexobj(values := _targets(y)):
            raise InputError("Complex data not supported.")
        targets = finite_array(values, "y")
        if targets.ndim not in (1, 2):
            raise InputError(f"y must have the shape (n,) or (n, outputs), not {targets.shape}.")
        self._flat_targets = targets.ndim == 1
        targets = targets[:, None] if self._flat_targets else targets
        if targets.size:
            validation.check_magnitude(targets, "y")
        self._fit(X, targets, 0, sample_weight, groups, times, progress)
        return self

    @property
    def held_out_error_(self) -> Any:
        check_is_fitted(self)
        errors = [model.fit.error for model in self._models]
        return errors[0] if self._flat_targets else np.array(errors)

    def predict(self, X: Any) -> Floats:
        """The predictions, in the shape of y."""
        frame = self._frame(X, reset=False)
        return self._shaped([model.predict(frame) for model in self._models])

    def predict_interval(self, X: Any, level: float = 0.9) -> tuple[Floats, Floats]:
        """Bounds that hold about `level` of new rows. They are wider where the noise is."""
        frame = self._frame(X, reset=False)
        lower, upper = zip(*(m.predict_interval(frame, level) for m in self._models), strict=True)
        return self._shaped(lower), self._shaped(upper)

    def _shaped(self, columns: Any) -> Floats:
        return np.asarray(columns[0] if self._flat_targets else np.column_stack(columns))


class LearnedPriorClassifier(ClassifierMixin, _LearnedPriorEstimator):  # type: ignore[misc]
    """The infinite network of sign units (Theorem 3) for classes, with a learned prior.

    It takes the tables and the parameters of `LearnedPriorRegressor`, and has its attributes and
    `classes_`. Here `held_out_error_` is the share of new rows that it expects to misclassify.

    Examples
    --------
    >>> X = pd.DataFrame({"size": range(60), "town": ["Oslo", "Rome", None] * 20})
    >>> model = LearnedPriorClassifier().fit(X, np.where(X["town"] == "Oslo", "cold", "warm"))
    >>> model.predict(pd.DataFrame({"town": ["Oslo", "Rome"], "size": [7, None]})).tolist()
    ['cold', 'warm']
    """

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
            given = column_or_1d(_targets(y), warn=True)
            if pd.isna(given).any() or (given.dtype.kind == "f" and np.isinf(given).any()):
                raise InputError("y holds NaN or infinity. Leave out the rows that have no label.")
            check_classification_targets(given)
        self.classes_, labels = np.unique(given, return_inverse=True)
        self._fit(X, labels[:, None], len(self.classes_), sample_weight, groups, times, progress)
        return self

    @property
    def held_out_error_(self) -> float:
        check_is_fitted(self)
        return self._models[0].fit.error

    def predict(self, X: Any) -> NDArray[Any]:
        """The likeliest class."""
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def predict_proba(self, X: Any) -> Floats:
        """Probabilities (n, classes), calibrated on rows that the prior had not seen."""
        frame = self._frame(X, reset=False)
        return self._models[0].predict_proba(frame)
