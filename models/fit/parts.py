"""Fitting the parts of a machine: one for each learned prior, and one for the fixed prior."""

import threading
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from contnet.arrays import Floats, Indices, extremes_of
from contnet.learning.local import LocalFit, affordable
from contnet.learning.objective import Prior
from contnet.models.fit.costs import learning_seconds, solving_seconds
from contnet.models.fit.trial import Trial
from contnet.models.large.regional_fit import RegionFit, fit_regions
from contnet.models.large.sorting import WholeTable
from contnet.models.machines.regions import Regions
from contnet.resources import Resources


@dataclass(frozen=True)
class Parts:
    """The `priors`, learned and then any fixed one, with their `fits` or one prior's `regions`.

    `learned` (priors, scored rows, outputs) and `fixed` (scored rows, outputs) are their held-out
    outputs. `extremes` are those of all the rows that they were fitted to.
    """

    priors: list[Prior]
    fits: list[LocalFit]
    learned: Floats
    fixed: list[Floats]
    extremes: Floats
    regions: Regions | None = None


def fit_parts(trial: Trial, resources: Resources) -> Parts:
    """Learn each prior, and fit its machine to all the trial's rows."""
    (count, outputs), settings = trial.given.targets.shape, trial.settings
    priors, size = settings.priors, min(count, affordable(settings, resources).neighbourhood_rows)
    # Priors run side by side, unless there are cores to spare or a cluster to share each one.
    inner, outer = resources, replace(resources, threads=1)
    if settings.blends_fixed or (priors >= resources.threads and not resources.cluster):
        inner, outer = replace(outer, memory=resources.memory / resources.threads), resources
    learning = learning_seconds(count, len(trial.basis), settings, inner.threads)
    plain = solving_seconds(count, size, 0)
    solving = solving_seconds(count, size, outputs if outputs > 1 else 0) / inner.threads
    total = priors * (learning + solving) + settings.blends_fixed * plain
    done, lock = 0.0, threading.Lock()

    def advance(seconds: float, share: float) -> None:
        nonlocal done
        with lock:
            done += seconds * share
            resources.progress("Fitting", min(done / total, 0.999), 1)

    def fit_part(index: int) -> tuple[Prior, LocalFit, Floats]:
        if index == priors:
            prior = trial.fixed_prior()
            fit, held_out = trial.solve(prior, None, inner, partial(advance, plain))
        else:
            prior = trial.learn(index, inner, partial(advance, learning))
            fit, held_out = trial.solve(prior, index, inner, partial(advance, solving))
        return prior._replace(lam=fit.lam), fit, held_out

    parts = outer.map(fit_part, range(priors + settings.blends_fixed))
    each, fits, held_out = zip(*parts, strict=True)
    resources.progress("Fitting", 1, 1)
    learned, fixed = np.stack(held_out[:priors]), list(held_out[priors:])
    return Parts(list(each), list(fits), learned, fixed, extremes_of(trial.given.values))


def fit_whole_table(
    trial: Trial, whole: WholeTable, sample: Floats, kept: Indices, resources: Resources
) -> Parts:
    """Learn one prior on the trial, whose rows are those `kept` of a `sample` of the `whole`.

    Its machine is then fitted to each region of the whole table.
    """
    done = 0.0

    def advance(share: float) -> None:
        nonlocal done
        resources.progress("Learning the prior", done := min(done + share, 0.999), 1)

    prior, lines = trial.learn(0, resources, advance), whole.sample_lines[kept]
    width, judged_lines = trial.given.targets.shape[1], lines[trial.folds == 0]
    job = RegionFit(prior, trial.form, width, judged_lines, trial.seed, trial.settings)
    regions, extremes, outputs = fit_regions(job, whole, sample, lines, resources)
    return Parts(
        [prior], [], trial.scores_beside(prior, outputs, resources)[None], [], extremes, regions
    )
