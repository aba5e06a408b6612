"""The distribution of a forecast, from its errors at the rolling origins."""

from dataclasses import replace

import numpy as np
import scipy

from contnet.arrays import Floats
from contnet.models.fit.fitted import Fitted
from contnet.models.target.atoms import Atoms, Support
from contnet.models.target.distribution import Distribution
from contnet.models.target.errors import Errors
from contnet.models.target.noise import Noise
from contnet.models.target.zeros import amounts

_IMAGINED_ERRORS, _IMAGINED_WEIGHT = 200, 0.2
"""The model of time expects some errors of its own. Each counts as so much of a real one."""
_MOST_CAUTION, _FEW_ROWS = 0.35, 50
"""Those are larger for few rows, in which a level that wanders often seems to stay or to drift."""
_LEAST_EVIDENCE = 1e-6


def forecast_distribution(fitted: Fitted, support: Support, targets: Floats) -> Distribution:
    """The chance of any zeros, and the errors beside them. `targets` are the validated rows'."""
    validated, link = fitted.validated, fitted.link
    assert validated.evidence is not None
    centres, growth = link.centres(validated.predictions), validated.growth
    atoms, rest = None, validated.evidence > _LEAST_EVIDENCE
    if support.has_atoms:
        told = rest if rest.any() else ~rest
        held_out = targets[told], centres[told, 0], growth[told, 0], validated.weights[told]
        atoms = Atoms.fit(support.cells, link, held_out)
        below = atoms.levels(centres, growth, np.zeros_like(growth))
        _, centres, growth = amounts(below, centres, growth, link, whole=support.whole)
        rest &= targets != 0
    errors = ((link.scores(targets[:, None]) - centres) / growth)[rest, 0]

    noise, sizes = None, np.ones(1)
    if fitted.kinds and len(errors) > 1:
        inputs = np.c_[fitted.inputs[validated.rows[rest]], centres[rest]]
        noise, sizes = Noise.fit(inputs, [*fitted.kinds, "number"], errors)
    levels = (np.arange(_IMAGINED_ERRORS) + 0.5) / _IMAGINED_ERRORS
    caution = _MOST_CAUTION / (1 + len(fitted.inputs) / _FEW_ROWS)
    imagined = (0.9 + caution) * scipy.special.stdtrit(6, levels)
    weights = np.r_[validated.evidence[rest], np.full(len(imagined), _IMAGINED_WEIGHT)]
    usual, lift = np.median(sizes), validated.lift
    # That past forecasts were mostly too low, or too high, says little of the next ones.
    table = Errors.of(np.r_[(errors + lift) / sizes, imagined / usual], weights, None, noise)
    table = replace(table, table=table.table - lift / usual)
    return Distribution(len(targets) + len(imagined), table, atoms, support.whole)
