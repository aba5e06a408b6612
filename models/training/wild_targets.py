"""Targets that are plainly mistakes, such as −9999 or a price in cents, and would spoil a fit.

A heavy tail is no mistake. So a target is wild only if it is a far code for a missing value, or
lies beyond a gap that the tail below it would hardly leave, and no feature accounts for it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy
from numpy.typing import NDArray

from contnet.arrays import Floats, Indices
from contnet.data.cells.values import spell
from contnet.data.table import Table
from contnet.errors import counted, written_cell
from contnet.messages import Message
from contnet.models.columns.column import Column
from contnet.models.columns.kinds.date import Date
from contnet.models.columns.missing_codes import far_codes
from contnet.models.columns.schema import Rows
from contnet.series.timeline import YEAR

_GAP, _FARTHEST_GAP = 2, 5
"""The nearest and the farthest wild target are so many times as far out as any other."""
_MOST_SHARE = 0.05
"""More targets than this share, or than five, are a part of the data and no slip."""
_FEWEST_BELOW, _MOST_BELOW = 9, 60
"""So many targets below a gap show how heavy the tail is."""
_MOST_CHANCE, _CHANCE_TIMES_ROWS = 0.002, 0.1
"""A gap counts if a tail would leave it this seldom. More rows allow a stricter test."""
_LIGHTEST_TAIL = 0.1
"""Tied values must not make a tail seem lighter than this."""
_LIGHT_REACH, _GULF = 5, 30
"""If the others stay within so many median distances, a gap of the second factor needs no test."""
_CHANCE_OF_LIKENESS = 0.01
_CYCLES = (1, 0.05), (7, 0.05), (YEAR / 12, 3), (YEAR / 4, 3), (YEAR, 36)
"""The days after which a peak may return, and by how many it may move, as Easter does."""
_ROWS_NAMED = 10


@dataclass(frozen=True)
class WildTargets:
    """The `rows` with a wild target, and the `limits` that all the other targets lie within."""

    rows: Indices
    limits: tuple[float, float]

    @classmethod
    def of(cls, targets: Floats, features: Rows) -> Self:
        """Find them among the `targets` (n,), of which any may be NaN."""
        is_code, is_wild = np.isin(targets, far_codes(targets)), np.zeros(len(targets), bool)
        others = np.flatnonzero(~is_code & ~np.isnan(targets))
        for far in np.flatnonzero(is_code), others[_beyond_a_gap(targets[others])]:
            if len(far) and _accounted_for(far, features).mean() < 0.5:
                is_wild[far] = True
        # 999 may be the price of one kind of thing, but −999 is a code whichever rows have it.
        is_wild |= is_code & (targets <= -999)
        wild, rest = targets[is_wild], targets[~is_wild]
        low, high = np.nanmin(rest), np.nanmax(rest)
        limits = wild[wild < low].max(initial=-np.inf), wild[wild > high].min(initial=np.inf)
        return cls(np.flatnonzero(is_wild), limits)

    def may_return(self, clock: Column, times: Floats) -> bool:
        """Whether in a series with these `times` (n,) they may be a new level or a season's peak.

        They are slips only if the series went back to its level, and has no such peak a cycle away.
        """
        own = np.unique(times[self.rows])
        if not len(own) or own[-1] == times.max():
            return True
        if not isinstance(clock, Date):
            return len(own) > 1
        for days, leeway in _CYCLES:
            is_repeated = np.abs(own[:, None] - own - days) <= leeway
            is_untested = (own - days < times.min()) & (own + days > times.max())
            if is_repeated.any() or (is_untested.any() and np.ptp(times) > days):
                return True
        return False

    def report(
        self, table: Table, lines: pd.Index, column: Column, targets: Floats, *, left_out: bool
    ) -> None:
        """Name the rows, which have these `lines`, and say what became of them."""
        if not len(self.rows):
            return
        rest, values = np.delete(targets, self.rows), np.unique(targets[self.rows])
        named = [
            f"{table.row_word} {lines[row]} ({written_cell(targets[row])})"
            for row in self.rows[:_ROWS_NAMED]
        ]
        if len(self.rows) > _ROWS_NAMED:
            named.append(f"and {len(self.rows) - _ROWS_NAMED:,} more")
        remedy: str | Message = "They may spoil the fit. Correct or empty any that is a mistake."
        if left_out:
            remedy = Message("To keep such rows, use {--keep-outliers}.")
        elif len(values) == 1 and far_codes(targets):
            remedy = Message(
                "If that stands for a missing value, pass {--missing:{code}}.",
                code=spell(values[0]),
            )
        message = Message(
            "{verb} {rows} whose {name!r} lies far from the other targets, which run from {low} "
            "to {high}: {named}. {remedy}",
            verb="Left out" if left_out else "Kept",
            rows=counted(len(self.rows), "row"),
            name=column.name,
            low=written_cell(np.nanmin(rest)),
            high=written_cell(np.nanmax(rest)),
            named=", ".join(named),
            remedy=remedy,
        )
        table.notes.warn(message, column=column.name, row=lines[self.rows[0]])


def _beyond_a_gap(targets: Floats) -> Indices:
    """The places of the targets that are far larger than the tail of the others would have them.

    In a tail that falls as a power, the log of the ratio of the i-th largest distance to the next,
    times i, is exponential with the same mean for every i. That is the basis of Hill's estimator.
    """
    distances = np.abs(targets - np.median(targets))
    order = np.argsort(-distances)[: np.count_nonzero(distances)]
    if 2 * len(order) <= len(targets):  # Where most are 0, the few others are the point.
        return order[:0]
    distances = distances[order]
    spacings = -np.diff(np.log(distances)) * np.arange(1, len(order))
    most = min(max(5, int(_MOST_SHARE * len(targets))), len(order) - _FEWEST_BELOW - 1)
    most, rare = max(most, 0), min(_MOST_CHANCE, _CHANCE_TIMES_ROWS / len(targets))
    for count in np.flatnonzero(distances[:most] > _GAP * distances[1 : most + 1])[::-1] + 1:
        below = spacings[count:][: np.clip(len(order) // 5, _FEWEST_BELOW, _MOST_BELOW)]
        chance = (1 + spacings[count - 1] / max(below.sum(), _LIGHTEST_TAIL * len(below))) ** -len(
            below
        )
        is_light = distances[count] < _LIGHT_REACH * np.median(distances[count:])
        is_rare = chance < rare or (is_light and distances[count - 1] > _GULF * distances[count])
        sizes = np.abs(targets[order])
        # A day with no sales is far from the others too, but a slip adds digits.
        is_larger = sizes[:count].min() > _GAP * sizes[count:].max()
        if is_rare and is_larger and distances[0] > _FARTHEST_GAP * distances[count]:
            return order[:count]
    return order[:0]


def _accounted_for(far: Indices, features: Rows) -> NDArray[np.bool_]:
    """Which of the `far` rows stand out in some feature too, alone or together."""
    found = np.zeros(len(far), bool)
    traits = list(_traits(features))
    for cells, is_ordered in traits:
        own, count = cells[far], len(cells)
        if is_ordered and not np.isnan(others := np.delete(cells, far)).all():
            low, high = np.nanmin(others), np.nanmax(others)
            found |= (own < 2 * low - high) | (own > 2 * high - low)
        for value in np.unique(own)[:: 1 + len(far) // 20]:
            sets = [np.isnan(cells) if np.isnan(value) else cells == value]
            for alike in [*sets, cells <= value, cells >= value] if is_ordered else sets:
                size, shared = int(alike.sum()), int(alike[far].sum())
                if shared > 1:
                    # The first of the far rows only chose the set, so it is no evidence.
                    chance = scipy.stats.hypergeom.sf(shared - 2, count - 1, size - 1, len(far) - 1)
                    found |= alike[far] & (chance * len(traits) < _CHANCE_OF_LIKENESS)
    return found


def _traits(features: Rows) -> Iterator[tuple[NDArray[Any], bool]]:
    """Each feature, and each part of a date's calendar, with whether it has an order."""
    for column, cells in zip(features.features, features.values.T, strict=True):
        yield cells, column.is_ordered
        if isinstance(column, Date):
            days = np.floor(np.nan_to_num(cells)).astype(np.int64).astype("datetime64[D]")
            months = days.astype("datetime64[M]")
            to_next_month = (months + 1).astype("datetime64[D]") - days
            for part in (months.astype(int) % 12, days - months, to_next_month):
                yield part.astype(float), False
            yield np.floor(cells) % 7, False
            yield np.round(cells % 1 * 24), False
