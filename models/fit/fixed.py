"""Fitting a table with the paper's fixed prior."""

from dataclasses import astuple, replace

import numpy as np
from scipy.special import softmax

from contnet.arrays import Floats, Progress, Scaling
from contnet.kernels.arguments import depends_on_origin
from contnet.learning.examples import Examples
from contnet.models.columns.preprocessing import NUMERIC, Preprocessing
from contnet.models.fit.fitted import Fitted, Validated
from contnet.models.fit.holdout import Holdout
from contnet.models.fit.kernel_machine import fit_kernel_machine
from contnet.models.fit.options import FitOptions
from contnet.models.machines.fixed import FixedMachine
from contnet.models.target.link import Link
from contnet.models.target.recall import Recall
from contnet.models.training.table import TrainingTable, matrix_size
from contnet.solvers.problem import MergedRows, Problem
from contnet.solvers.selection import DIRECT_ROWS, fit_kernel_ridge

_FOLDS = 10
"""Groups are dealt into so many folds. Single rows need none, as leaving one out is exact."""


def fit_fixed(
    table: TrainingTable, given: Examples, holdout: Holdout, options: FitOptions, progress: Progress
) -> Fitted:
    """One exact solve on the standardised, one-hot encoded rows of the `table`."""
    resources, targets, weights = options.resources(None), given.targets, given.weights
    preprocessing = table.preprocessing(
        slice(None), resources, centre=depends_on_origin(options.kernel)
    )
    if options.solver == "direct" or (options.solver == "auto" and len(given) <= DIRECT_ROWS):
        # Only the iterative solver counts the matrix itself.
        options = options.beside(matrix_size(len(given), len(preprocessing.sources), resources))
    if table.standardize and np.ptp(weights):
        preprocessing = _standardized_by_weight(preprocessing, table.values, weights)
    inputs, link = preprocessing(table.values), Link(floor=options.floor(given))
    folds = None if holdout.name == "rows" else holdout.folds(given, _FOLDS, options.seed())
    fit = fit_kernel_machine(
        options, inputs, targets, weights, progress, classify=given.has_classes, folds=folds
    )

    def predictions(scores: Floats) -> Floats:
        return softmax(fit.logits(scores), axis=1) if given.has_classes else link.means(scores)

    serial = replace(resources, threads=1)

    def refit(given: Examples, queries: Floats, turn: int, *, anew: bool) -> tuple[Floats, Floats]:
        problem = Problem(MergedRows.of(given.values), given.targets, given.weights)
        again = fit_kernel_ridge(fit.kernel, problem, fit.lam, "direct", serial, options.seed())
        return predictions(again.predict(queries)), predictions(given.targets - again.residuals)

    rows, held_out = fit.residual_rows, np.full(targets.shape, np.nan)
    held_out[rows] = predictions(targets[rows] - fit.residuals)
    recalled = fit.rows[fit.recalled_rows], link.means(fit.sharpness * fit.recalled_scores)
    has_repeats = len(fit.rows) < len(given)
    return Fitted(
        preprocessing=preprocessing,
        imputer=None,
        machine=FixedMachine.of(fit),
        link=link,
        recall=Recall.of([recalled], targets.shape[1]),
        inputs=inputs,
        kinds=[],
        distinct=MergedRows.of(inputs).group if has_repeats else np.arange(len(given)),
        held_out=held_out,
        validated=Validated(
            rows, held_out[rows], fit.residual_weights, len(rows), np.ones((len(rows), 1))
        ),
        refit=refit,
    )


def _standardized_by_weight(steps: Preprocessing, values: Floats, weights: Floats) -> Preprocessing:
    """So that a weight of 2 is the same as a row given twice."""
    rows, (mean, factor) = steps(values), astuple(steps.scaling)
    scaled = (steps.levels == NUMERIC) & (factor > 0)
    shifts = np.average(rows[:, scaled], axis=0, weights=weights)
    mean[scaled] += shifts / factor[scaled]
    factor[scaled] /= np.average((rows[:, scaled] - shifts) ** 2, axis=0, weights=weights) ** 0.5
    return replace(steps, scaling=Scaling(mean, factor))
