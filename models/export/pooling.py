"""What an exported model may keep of a column: only values that stand for several rows."""

import math
from dataclasses import replace

import numpy as np
import scipy

from contnet.arrays import Floats, Scaling
from contnet.models.columns.column import Column
from contnet.models.columns.kinds.category import Category

FEWEST_ROWS = 5
"""A category or a number is kept only if so many training rows have it."""
_MOST_CATEGORIES = 2000
"""Of a column's categories, at most so many of the commonest are kept."""
_MOST_CORRELATED = 300
"""Of more inputs than this, the rest are drawn independently."""


def pooled_column(column: Column, counts: Floats) -> Column:
    """The column with a round range or, given its categories' `counts`, with the common ones."""
    if isinstance(column, Category):
        ranked = np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES]
        kept = sorted(ranked[counts[ranked] >= FEWEST_ROWS])
        return replace(column, categories=tuple(column.categories[at] for at in kept))
    return with_round_span(column)


def with_round_span(column: Column) -> Column:
    """The column with a slightly wider range, since its ends are the cells of two rows."""
    return replace(column, span=round_span(*column.span)) if column.span else column


def round_span(low: float, high: float) -> tuple[float, float]:
    """Round ends just outside these. They move by less than a fifth of the width."""
    power = math.floor(math.log10(max((high - low) / 5, 1e-300)))
    unit = 10.0**power
    ends = math.floor(low / unit + 1e-9), math.ceil(high / unit - 1e-9)
    return float(f"{ends[0]}e{power}"), float(f"{ends[1]}e{power}")


def pooled_rows(rows: Floats, kinds: list[str]) -> Floats:
    """The rows, in which each rare number is replaced by the mean of several near ones."""
    pairs = zip(kinds, rows.T, strict=True)
    return np.column_stack([it if kind == "category" else _pooled(it) for kind, it in pairs])


def _pooled(cells: Floats) -> Floats:
    known = np.flatnonzero(~np.isnan(cells))
    _, which, counts = np.unique(cells[known], return_inverse=True, return_counts=True)
    rare, result = known[counts[which] < FEWEST_ROWS], cells.copy()
    if len(rare) >= FEWEST_ROWS:
        rare = rare[np.argsort(cells[rare], kind="stable")]
        groups = np.arange(len(rare)) * (len(rare) // FEWEST_ROWS) // len(rare)
        result[rare] = (np.bincount(groups, cells[rare]) / np.bincount(groups))[groups]
    elif 0 < len(known) < FEWEST_ROWS:  # Their mean would give them away, so one digit is kept.
        result[rare] = float(f"{cells[known].mean():.0e}")
    elif len(rare):
        result[rare] = cells[known].mean()
    return result


def lookalike_rows(rows: Floats, count: int, random: np.random.Generator) -> Floats:
    """Rows drawn from a Gaussian copula of `rows`.

    They share only each column's spread of values, and the correlations of the columns' ranks.
    """
    filled = np.where(np.isnan(rows), np.inf, rows)
    ranks = np.apply_along_axis(_ranks, 0, filled[:, :_MOST_CORRELATED])
    ranks = Scaling.standardizing(ranks)(ranks)
    sizes, axes = np.linalg.eigh(ranks.T @ ranks / len(ranks))
    draws = random.normal(size=(count, rows.shape[1]))
    # With a little of its own in each column, no draw retraces a row of a short, wide table.
    draws[:, :_MOST_CORRELATED] = draws[:, :_MOST_CORRELATED] * np.sqrt(sizes + 0.02) @ axes.T
    places = (draws.argsort(axis=0).argsort(axis=0) + 0.5) / count * len(rows)
    return np.take_along_axis(np.sort(rows, axis=0), places.astype(np.intp), axis=0)


def _ranks(cells: Floats) -> Floats:
    """The cells' normal scores, which equal cells share."""
    ordered = np.sort(cells)
    places = ordered.searchsorted(cells) + ordered.searchsorted(cells, "right")
    return np.asarray(scipy.special.ndtri(places / (2 * len(cells))))
