"""What the other columns add to series, as a learned prior finds it.

The prior is fitted to the target less its series' level. It is not told which rows are the later
ones, so all that lasts or drifts is left to the model of time.
"""

from dataclasses import dataclass, replace

import numpy as np

from contnet.arrays import Floats, Indices, Scaling
from contnet.learning.examples import Examples
from contnet.learning.features import Basis, Shape
from contnet.learning.learn import Inputs
from contnet.learning.patch import ALONE
from contnet.models.fit.holdout import holdout_for
from contnet.models.fit.learned import learn, of_given_rows
from contnet.models.fit.options import FitOptions
from contnet.models.machines.forecast import Calendar
from contnet.models.machines.learned import LearnedMachine
from contnet.resources import Resources
from contnet.series.panel import Panel, smoothed

_MOST_ROWS = 20_000
"""The prior is fitted to as many whole series as have about so many rows."""
_MOST_ROWS_OF_ONE = 200_000
"""Of a longer series, or of more events, it takes a sample."""
_FEWEST_PERIODS, _MOST_PERIODS = 6, 40
"""The rows are held out in periods, since neighbours in time give each other away."""
_PERIODS_IN_REACH = 1.5
"""What a level leaves is alike over much of its reach, so a period is nearly as long as that."""
_LONG_STEPS = 1000
"""The learned prior gives a single series of more steps its seasons too, from all its past."""
_MOST_LEVELS = 100
_RIDGE = 2.0


@dataclass(frozen=True)
class Explained:
    """Rows of series: their `inputs`, and `targets` in units of their series' sizes.

    The `cycle` is that of the series' seasons. The `holidays` are effects that are found already.
    """

    panel: Panel
    inputs: Floats
    described: Inputs
    targets: Floats
    times: Floats
    calendar: Calendar
    holidays: Floats
    cycle: int

    def learn(
        self, columns: Indices, options: FitOptions, resources: Resources
    ) -> tuple[LearnedMachine, Floats] | None:
        """The machine for the inputs `columns`, and each row's effect without its period."""
        panel, described, calendar, seed = self.panel, self.described, self.calendar, options.seed()
        random = np.random.default_rng(seed)
        order = random.permutation(panel.shape[0])
        count = 1 + np.cumsum(np.bincount(panel.series)[order]).searchsorted(_MOST_ROWS)
        is_fitted = np.isin(panel.series, order[:count])
        is_fitted &= random.random(len(is_fitted)) * is_fitted.sum() < _MOST_ROWS_OF_ONE
        rows = np.flatnonzero(is_fitted)
        targets = self._without_levels(rows, columns)[:, None]
        if not Scaling.standardizing(targets).factor.any():
            return None

        values = np.hstack([self.inputs, calendar(self.times, self.holidays)])
        added = described.columns.max() + np.ones(len(calendar.kinds), np.intp)
        inputs = Inputs([*described.kinds, *calendar.kinds], np.r_[described.columns, added], [])
        steps, weights = panel.steps[rows] - panel.steps[rows].min(), panel.weights[rows]
        wanted = round(_PERIODS_IN_REACH * steps.max() / self._reach(steps.max() + 1))
        periods = steps * np.clip(wanted, _FEWEST_PERIODS, _MOST_PERIODS) // (steps.max() + 1)
        are_few = len(np.unique(periods)) < _FEWEST_PERIODS
        blocks = np.full(len(rows), ALONE) if are_few else periods
        examples = Examples(values[rows], targets, weights / weights.mean(), blocks)
        holdout = holdout_for(examples)
        folds = holdout.folds(examples, options.settings(len(rows)).folds, seed)
        plain = replace(options, scale="plain", allow_negative=True)
        if not (learned := learn(examples, folds, inputs, holdout, plain, resources, seed)):
            return None
        distinct, _, blend, machine, resources = learned

        effects, held_out = np.empty(len(values)), blend.held_out()
        held_out = of_given_rows(held_out, blend.trial, distinct)[:, 0]
        effects[rows] = np.nan_to_num(held_out, nan=machine.bias[0])
        if not is_fitted.all():
            effects[~is_fitted] = machine.scores(values[~is_fitted], resources)[:, 0]
        return machine, effects

    def _reach(self, length: int) -> int:
        """The level of a series of this `length` is drawn through the points so many steps away."""
        return max(3 * self.cycle, 8, length // 30)

    def _without_levels(self, rows: Indices, columns: Indices) -> Floats:
        """These rows' targets, less their series' levels and perhaps their seasons.

        A level would swallow the effect of a column that moves slowly, such as the temperature. So
        it is that of what a regression on the columns leaves, as in Speckman (1988).
        """
        whole, targets = self.panel, self.targets[rows] - self.holidays[rows]
        series = np.unique(whole.series[rows], return_inverse=True)[1]
        panel = Panel(series, whole.steps[rows], whole.weights[rows])
        reach = self._reach(panel.shape[1])

        def smooth(values: Floats) -> list[Floats]:
            return list(map(panel.at_rows, smoothed(panel.matrix(values), self.cycle, reach)))

        cells = self.inputs[np.ix_(rows, columns)]
        basis = Basis.of(cells, [self.described.kinds[at] for at in columns])
        numbers = basis.only(basis.shapes == Shape.CLIPPED)(cells)
        levels = basis.only(basis.shapes == Shape.LEVEL)(cells)[:, :_MOST_LEVELS]
        design = np.hstack(
            [numbers, numbers**2 / 2, levels, self.calendar.yearly_waves(self.times[rows])]
        )
        quick = np.column_stack([each - sum(smooth(each)) for each in (*design.T, targets)])
        products = quick[:, :-1].T @ quick
        ridge = _RIDGE * np.eye(design.shape[1])
        level, pattern = smooth(
            targets - design @ np.linalg.solve(products[:, :-1] + ridge, products[:, -1])
        )
        keeps_seasons = whole.shape[0] == 1 and (len(rows) > min(_LONG_STEPS, 2 * panel.shape[1]))
        return targets - level - (0 if keeps_seasons else pattern)
