"""What a model is, from its file alone: its columns, its error, and what moves its predictions."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from contnet.arrays import Floats, Indices
from contnet.data.cells.dates import HOURS, MINUTES, SECONDS_A_DAY
from contnet.kernels import KernelWithWidth
from contnet.models.computer import local_resources
from contnet.models.fits.learned import LearnedFit
from contnet.models.reports.summary import judged_rows
from contnet.models.table.model import TableModel
from contnet.models.table.preprocessing import NUMERIC
from contnet.models.table.schema import Column

_FEWEST_ROWS, _MOST_ROWS = 8, 150
_PRODUCTS = 2e10
"""Roughly what one measurement may cost: a larger model is measured on fewer rows."""
_CELLS_AT_ONCE = 2**24
_EFFECTS, _POINTS, _CATEGORIES = 6, 20, 12


@dataclass(frozen=True)
class Effect:
    """The mean `predictions` (g, k) with a column set to each of `values` (g,) in turn.

    The values are numbers, days or category codes. For classes the predictions are probabilities.
    """

    column: Column
    values: Floats
    predictions: Floats


@dataclass(frozen=True)
class Inspection:
    """Of a model with one target. Whatever is measured is measured on the rows that it stores."""

    model: TableModel

    @property
    def is_measured(self) -> bool:
        """Whether `importances` are measured, for want of a learned prior that gives them."""
        return not (isinstance(self.model.fit, LearnedFit) and self.model.fit.helped)

    @cached_property
    def _used(self) -> Indices:
        steps = self.model.preprocessing
        return np.unique(steps.sources[steps.scaling.factor != 0])

    @cached_property
    def importances(self) -> Floats:
        """Each feature's share. They sum to 1, unless nothing moves the predictions."""
        if not self.is_measured:
            return np.asarray(self.model.importances.to_numpy())
        moves = np.zeros(len(self.model.schema.features))
        if len(self._used):
            # Both of a pair borrow the column from another row. At a training row itself the fit
            # may follow the noise, and then a change in any column would seem to matter.
            sample, rows = self._sample(2 * len(self._used)), self.model.fit.rows
            donors = rows[np.random.default_rng(1).integers(len(rows), size=(2, len(sample)))]
            changes = ((at, donor) for at in self._used for donor in donors)
            made = self._predict_changed(sample, changes)
            moves[self._used] = np.sqrt(((made[::2] - made[1::2]) ** 2).mean(axis=(1, 2)))
            moves[moves < 1e-12 * np.abs(made).max()] = 0
        return moves / (moves.sum() or 1)

    @property
    def ranked(self) -> Indices:
        """The features in use, the most important first."""
        return self._used[np.argsort(-self.importances[self._used], kind="stable")]

    def effects(self) -> list[Effect]:
        """The partial dependence on each of the most important features."""
        features = self.model.schema.features
        grids = {at: grid for at in self.ranked[:_EFFECTS] if len(grid := self._grid(at))}
        if not grids:
            return []
        changes = []
        for at, grid in grids.items():
            values = np.full((len(grid), len(features)), np.nan)
            values[:, at] = grid
            changes += [(at, row) for row in self.model.preprocessing(values)]
        means = self._predict_changed(self._sample(len(changes)), changes).mean(axis=1)
        parts = np.split(means, np.cumsum(list(map(len, grids.values())))[:-1])
        return [Effect(features[at], grids[at], own) for at, own in zip(grids, parts, strict=True)]

    def _stored(self, feature: int) -> Floats:
        """The feature's numbers, days or codes in the stored rows that have any."""
        steps = self.model.preprocessing
        own = np.flatnonzero(steps.sources == feature)
        cells = self.model.fit.rows[:, own] / steps.scaling.factor[own] + steps.scaling.mean[own]
        if steps.levels[own[0]] == NUMERIC:
            return np.asarray(cells[~np.isnan(cells)])
        return steps.levels[own][np.nonzero(cells > 0.5)[1]].astype(np.float64)

    def _grid(self, feature: int) -> Floats:
        values = self._stored(feature)
        distinct, counts = np.unique(values, return_counts=True)
        if self.model.schema.features[feature].kind == "category":
            return np.sort(distinct[np.argsort(-counts, kind="stable")[:_CATEGORIES]])
        if len(distinct) <= _POINTS:
            return distinct
        levels = np.linspace(0.02, 0.98, _POINTS)
        grid = np.unique(np.quantile(values, levels, method="nearest"))
        return grid if len(grid) > 2 else np.quantile(distinct, levels, method="nearest")

    def _sample(self, changes: int) -> Floats:
        fit = self.model.fit
        cost = len(fit.rows) * (fit.rows.shape[1] + 30)
        if isinstance(fit, LearnedFit):  # A query meets only the rows of a few neighbourhoods.
            cost = cost * len(fit.parts) * min(fit.neighbourhoods, 10) // fit.neighbourhoods
        count = int(np.clip(_PRODUCTS / cost / changes, _FEWEST_ROWS, _MOST_ROWS))
        return fit.rows[np.random.default_rng(0).permutation(len(fit.rows))[:count]]

    def _predict_changed(self, sample: Floats, changes: Iterable[tuple[int, Floats]]) -> Floats:
        """(changes, rows, k): for the sample with one feature taken from some other rows.

        A call to `predict` has a cost in the stored rows, so it gets all that memory allows.
        """
        fit, classes = self.model.fit, self.model.schema.target.categories
        sources, resources = self.model.preprocessing.sources, local_resources()

        def batches() -> Iterator[Floats]:
            waiting: list[Floats] = []
            for feature, others in changes:
                if len(waiting) * sample.size > _CELLS_AT_ONCE:
                    yield np.vstack(waiting)
                    waiting = []
                waiting.append(np.where(sources == feature, others, sample))
            yield np.vstack(waiting)

        scores = np.vstack([fit.scores(queries, resources) for queries in batches()])
        made = softmax(scores, axis=1) if classes else scores
        return np.asarray(made.reshape(-1, len(sample), made.shape[1]))

    def summary(self) -> dict[str, Any]:
        schema, fit = self.model.schema, self.model.fit
        taken = {column.position for column in (*schema.features, schema.target)}
        return {
            "task": schema.task,
            "target": schema.target.name,
            "classes": list(schema.target.categories),
            "training_rows": fit.training_rows,
            "stored_rows": len(fit.rows),
            **self._prior(),
            "estimate": self._estimate(),
            "importance_from": "predictions" if self.is_measured else "prior",
            "columns": list(map(self._column, range(len(schema.features)))),
            "left_out": [name for at, name in enumerate(schema.names) if at not in taken],
            "has_header": schema.has_header,
            "decimal_mark": schema.decimal_mark,
            "missing": list(schema.missing),
        }

    def _prior(self) -> dict[str, Any]:
        fit = self.model.fit
        if isinstance(fit, LearnedFit):
            prior = "learned" if fit.helped else "fixed"
            return {"prior": prior, "kernel": "sign", "learned_share": fit.learned_share}
        width = {"sigma": fit.kernel.sigma} if isinstance(fit.kernel, KernelWithWidth) else {}
        return {"prior": "fixed", "kernel": fit.kernel.name, **width, "lambda": fit.lam}

    def _estimate(self) -> dict[str, Any]:
        fit, has_classes = self.model.fit, bool(self.model.schema.target.categories)
        figures = {"error_percent": 100 * fit.error} if has_classes else {"rmse": fit.error}
        if isinstance(fit, LearnedFit) and has_classes:
            figures["log_loss"] = fit.log_loss
        return {
            name: value if math.isfinite(value) else None for name, value in figures.items()
        } | {
            "held_out": fit.validation,
            "rows": judged_rows(fit),
        }

    def _column(self, feature: int) -> dict[str, Any]:
        column, is_used = self.model.schema.features[feature], feature in self._used
        span: Any = column.span
        if span is None and is_used and column.kind != "category":  # Format 1 holds no spans.
            values = self._stored(feature)
            span = [float(f"{end:.12g}") for end in (values.min(), values.max())]
        if span and column.kind == "date":
            span = [str(moment).removesuffix("T00:00:00") for moment in as_dates(np.array(span))]
        elif span and holds_times(column):
            span = list(map(as_clock, span))
        return {
            "name": column.name,
            "kind": column.kind,
            "unit": column.unit,
            "date_order": column.date_order,
            "categories": list(column.categories),
            "range": span and list(span),
            "used": is_used,
            "importance": float(self.importances[feature]),
        }


def holds_times(column: Column) -> bool:
    return column.kind == "number" and column.unit in (HOURS, MINUTES)


def as_clock(days: float) -> str:
    """A time of day or a duration, as h:mm:ss."""
    minutes, seconds = divmod(round(abs(days) * SECONDS_A_DAY), 60)
    return f"{'-' * bool(days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"


def as_dates(days: Floats) -> NDArray[np.datetime64]:
    """From days since 1970, to the second."""
    return np.round(days * SECONDS_A_DAY).astype("datetime64[s]")
