"""The distribution of a number at each row. Its ranges, chances and surprises are read from it."""

from dataclasses import dataclass

import numpy as np

from contnet.arrays import Floats, Indices
from contnet.models.target.atoms import Atoms
from contnet.models.target.conformal import require_rows
from contnet.models.target.errors import Errors, RowErrors
from contnet.models.target.link import Link
from contnet.models.target.noise import expected_sizes
from contnet.models.target.zeros import amounts
from contnet.stored import stored


@stored("distribution")
@dataclass(frozen=True)
class Distribution:
    """What so many held-out `rows` showed of how targets lie around their predictions.

    Any `atoms` give the chances of single values, and of each stretch between them. Within a
    stretch, the target is the row's score plus one of the `errors`, rounded if targets are `whole`.
    """

    rows: int
    errors: Errors
    atoms: Atoms | None
    whole: bool

    def require_level(self, level: float, what: str = "interval") -> None:
        """Refuse a level that is too high for so few held-out rows."""
        require_rows(self.rows, level, what)


class Predictive:
    """The `distribution` at the rows `inputs`, whose `predictions` are (q, 1).

    A row's errors are `growth` (q, 1) times the usual ones, as those of a forecast are. Its score
    may also be off by a normal error with the standard deviation `doubts` (q, 1). If it
    `is_forecast`, its errors are those of its amount above 0.
    """

    def __init__(
        self,
        distribution: Distribution,
        link: Link,
        inputs: Floats,
        predictions: Floats,
        growth: Floats,
        doubts: Floats,
        *,
        is_forecast: bool = False,
    ) -> None:
        centres, errors, atoms = link.centres(predictions), distribution.errors, distribution.atoms
        self._link, self._whole, self._predictions = link, distribution.whole, predictions
        self._cells, below = np.array([[-np.inf, np.inf]]), np.empty((len(inputs), 0))
        if atoms:
            self._cells, below = atoms.cells, atoms.levels(centres, growth, doubts)
        if is_forecast:
            below, centres, growth = amounts(below, centres, growth, link, whole=self._whole)
        sizes = growth * expected_sizes(errors.noise, inputs, centres)
        self._centres, self._errors = centres, RowErrors(errors, centres, sizes, doubts)
        self._below = np.pad(below, ((0, 0), (1, 1)), constant_values=(0, 1))
        """Each row's chances to lie below each cell, and then 1."""

    def _error_levels(self, values: Floats) -> Floats:
        """The chances (q, j) that the errors alone give a target no larger than the `values`."""
        if not np.isfinite(values).any():
            return (values > 0).astype(np.float64)
        levels = self._errors.levels(self._link.scores(values) - self._centres)
        return np.where(values < self._link.floor, 0, levels)

    def _cell(self, places: Indices) -> tuple[Floats, Floats, Floats, Floats]:
        """For a cell (q, j) of each row: the chances below and in it, and the errors' own."""
        start, end = (np.take_along_axis(self._below, places + on, axis=1) for on in (0, 1))
        margin = 0.5 * self._whole
        first = self._error_levels(self._cells[places, 0] - margin)
        last = self._error_levels(self._cells[places, 1] + margin)
        return start, end - start, first, last - first

    def quantiles(self, levels: Floats) -> Floats:
        """The least values (q, j) that the target stays at or below with these chances."""
        places = (self._below[:, None, 1:-1] < levels[..., None]).sum(axis=2)
        start, chance, first, width = self._cell(places)
        within = np.clip(first + width * (levels - start) / chance, 0, 1)
        values = self._link.targets(self._centres + self._errors.quantiles(within))
        values = np.round(values) if self._whole else values
        return np.clip(values, self._cells[places, 0], self._cells[places, 1]) + 0.0  # Never −0.

    def chances_above(self, values: Floats) -> Floats:
        """The chances (q, j) that the target exceeds the `values`, which are (j,) or (q, j)."""
        values = np.broadcast_to(values, (len(self._centres), values.shape[-1]))
        places = np.maximum(self._cells[:, 0].searchsorted(values, "right") - 1, 0)
        start, chance, first, width = self._cell(places)
        reached = self._error_levels(np.floor(values) + 0.5 if self._whole else values) - first
        # If no error reaches the cell, its chance lies at the end that is nearest to them.
        share = np.where(width > 0, reached / np.where(width > 0, width, 1), first > 0.5)
        share = np.where(values >= self._cells[places, 1], 1, share)
        share = np.where(values < self._cells[places, 0], 0, share)
        return np.asarray(np.clip(1 - start - chance * share, 0, 1))

    def bounds(self, level: float) -> Floats:
        """The ends (q, 2) of ranges that hold `level` of the targets, and each its prediction."""
        lower, upper = np.hsplit(self.quantiles(np.array([1 - level, 1 + level]) / 2), 2)
        return np.asarray(
            np.c_[np.minimum(lower, self._predictions), np.maximum(upper, self._predictions)]
        )

    def misses(self, targets: Floats) -> Floats:
        """How far each target (q, 1) lies from its median, and how far to expect, side by side.

        Nine in ten of the targets on that side of the median stay within the second distance.
        So one claim among many zeros is held against the other claims. The scale is the link's.
        """
        median = self.quantiles(np.array([0.5]))
        above, not_below = np.hsplit(
            self.chances_above(np.c_[median, np.nextafter(median, -np.inf)]), 2
        )
        levels = np.where(targets > median, 1 - above / 10, (1 - not_below) / 10)
        ends = np.c_[targets, self.quantiles(np.clip(levels, 1e-5, 1 - 1e-5))]
        return np.abs(self._link.scores(ends) - self._link.scores(median))
