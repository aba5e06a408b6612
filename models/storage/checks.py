"""Checks that the arrays of a loaded model suit each other. Each raises `ValueError` if not.

Checksums catch a damaged file, and the archive's reader catches a wrong type. These checks keep
any other fault from reaching the compiled loops, which trust their indices.
"""

from collections.abc import Iterator
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np

from contnet.learning.features import Basis, Shape
from contnet.learning.local import LocalFit
from contnet.models.columns.kinds.number import Number
from contnet.models.columns.kinds.text import TextEncoder
from contnet.models.columns.schema import Schema
from contnet.models.machines.fixed import FixedMachine
from contnet.models.machines.forecast import ForecastMachine
from contnet.models.machines.learned import LearnedMachine
from contnet.models.machines.network import NetworkMachine
from contnet.models.machines.regions import Region, Regions
from contnet.models.model import TableModel
from contnet.models.target.cutoffs import LEVELS
from contnet.models.target.errors import LOGITS
from contnet.models.target.model import TargetModel

_MAY_BE_MISSING = {"rows", "donors", "extremes", "quantiles", "fill"}
_MAY_BE_MISSING |= {"stand_in", "held_out", "predictions", "surprises"}
_MAY_BE_INFINITE = {"cells"}


def check_model(model: TableModel) -> None:
    if not model.per_target:
        raise ValueError("it has no target")
    if model.schema.targets != tuple(each.target for each in model.per_target):
        raise ValueError("its targets are not those of its schema")
    for target in model.per_target:
        _check_schema(model.schema, target)
        _check_finite(target)
        _check_machine(target)
        _check_rest(target)
        _try_one_row(model.schema, target)


def _shapes(record: object, **shapes: tuple[int, ...]) -> None:
    for name, shape in shapes.items():
        if (found := getattr(record, name).shape) != shape:
            raise ValueError(f"{name} has the shape {found}, not {shape}")


def _indices(record: object, **ends: int) -> None:
    for name, end in ends.items():
        indices = getattr(record, name)
        if indices.ndim != 1 or ((indices < 0) | (indices >= end)).any():
            raise ValueError(f"{name} refers to something that the model lacks")


def _records(value: object) -> Iterator[Any]:
    """The value, if it is a record, and every record within it that is held in memory."""
    if is_dataclass(value):
        yield value
        value = tuple(getattr(value, field.name) for field in fields(value))
    for item in value if isinstance(value, tuple) else ():
        yield from _records(item)


def _check_finite(whole: object) -> None:
    for record in _records(whole):
        for field in fields(record):
            if isinstance(array := getattr(record, field.name), np.ndarray):
                faults = np.isnan(array) & (field.name not in _MAY_BE_MISSING)
                faults |= np.isinf(array) & (field.name not in _MAY_BE_INFINITE)
                if faults.any():
                    raise ValueError(f"{field.name} is not finite")
        if isinstance(record, Basis):
            count = len(record)
            _shapes(record, shapes=(count,), origins=(count,), factors=(count,))
            _indices(record, sources=len(record.quantiles), shapes=len(Shape))
        if isinstance(record, TextEncoder):
            terms, keys = record.vocabulary.terms, record.keys
            _shapes(record.vocabulary, rarities=terms.shape)
            outputs = max(record.slopes.shape[-1], 1)
            views = max(record.effects.shape[-1] // outputs, 1)
            _shapes(record, effects=(*keys.shape, views * outputs))


def _check_schema(schema: Schema, target: TargetModel) -> None:
    steps = target.preprocessing
    positions = [column.position for column in (*schema.features, *schema.targets)]
    if len(set(positions)) < len(positions) or not {*positions, *schema.outcomes}.issubset(
        range(len(schema.names))
    ):
        raise ValueError("the columns' positions do not suit their names")
    if not isinstance(target.target, Number) and len(target.classes) < 2:
        raise ValueError("the target is neither a number nor classes")
    if target.named_positive not in (None, *range(len(target.classes))):
        raise ValueError("its positive class is not one of its classes")
    inputs = steps.sources.shape
    _shapes(steps, levels=inputs, fill=inputs)
    _shapes(steps.scaling, mean=inputs, factor=inputs)
    _indices(steps, sources=len(schema.features))
    counts = np.array([len(column.categories) for column in schema.features])
    if (steps.levels >= counts[steps.sources]).any():
        raise ValueError("an input has no category")


def _check_machine(target: TargetModel) -> None:
    machine, outputs = target.machine, len(target.classes) or 1
    count, inputs = max(len(machine.rows), 1), len(target.preprocessing.sources)
    _shapes(machine, rows=(count, inputs), bias=(outputs,))
    if isinstance(machine, FixedMachine):
        _shapes(machine, coefficients=(count, outputs))
    if isinstance(machine, NetworkMachine):
        _shapes(machine, complete=(inputs,), missing_gaps=(inputs,))
        if len(machine.layers) < 2 or machine.layers[-1].shape[1:] != (outputs,):
            raise ValueError("the last layer does not suit the target")
    if isinstance(machine, ForecastMachine):
        paths, series = machine.paths, len(machine.keys) + 1
        _shapes(machine, keys=(series - 1, len(machine.series)), sizes=(series,))
        _shapes(machine, naive=(series, machine.timeline.season))
        _shapes(paths, last=(series,), spreads=(series, max(paths.horizon, 1) + 1))
        _shapes(paths, centres=(series, max(paths.centres.shape[-1], paths.horizon + 1)))
        if effects := machine.effects:
            machine, (count, inputs) = effects, effects.rows.shape
    if isinstance(machine, LearnedMachine):
        for part in machine.parts:
            _check_local_fit(part, count, outputs)
            for embedding in part.mixture.embeddings:
                _shapes(embedding.basis, quantiles=(inputs, embedding.basis.quantiles.shape[-1]))
        if machine.regions:
            _check_cuts(machine.regions)


def _check_local_fit(fit: LocalFit | Region, rows: int, outputs: int) -> None:
    members, centres = fit.members.size, len(fit.centres)
    _shapes(fit, starts=(centres + 1,), coefficients=(members, outputs), bias=(centres, outputs))
    _shapes(fit.centres, points=(centres, fit.centres.axes.shape[-1]))
    _indices(fit, members=rows)
    if fit.starts[[0, -1]].tolist() != [0, members] or (np.diff(fit.starts) <= 0).any():
        raise ValueError("a neighbourhood has no rows")


def _check_cuts(regions: Regions) -> None:
    cuts, sides = min(len(regions), len(regions.each)) - 1, regions.partition.sides
    _shapes(regions.partition, thresholds=(cuts,), sides=(cuts, 2))
    is_later = (sides > np.arange(cuts)[:, None]) & (sides < cuts)
    if not (is_later | ((sides < 0) & (sides >= -1 - cuts))).all():
        raise ValueError("sides refers to something that the model lacks")


def check_region(region: Region, machine: LearnedMachine) -> None:
    """A region is checked when it is read."""
    count = len(region.lines)
    _shapes(region, rows=(count, machine.rows.shape[1]), held_out=(count, machine.outputs))
    _shapes(region, targets=(count,), weights=(count,))
    _check_local_fit(region, count, machine.outputs)
    _check_finite(region)


def _check_rest(target: TargetModel) -> None:
    (distinct, inputs), outputs = target.machine.rows.shape, target.machine.outputs
    _shapes(target.recall, keys=(len(target.recall),), scores=(len(target.recall), outputs))
    _shapes(target.provenance, counts=(distinct,), weights=(distinct,))
    if len(target.provenance.lines):
        _shapes(target.provenance, lines=(distinct,))
    held_out, count = target.held_out, len(target.held_out)
    _shapes(held_out, predictions=(count, outputs), judged=(target.claim.rows if count else 0,))
    _shapes(held_out, targets=(count,), weights=(count,), lines=(count,), surprises=(count,))
    _indices(held_out, judged=count, **({"targets": outputs} if target.classes else {}))
    if imputer := target.imputer:
        _shapes(imputer, donors=(max(len(imputer.donors), 1), inputs), extremes=(3, inputs))
        _shapes(imputer.basis, quantiles=(inputs, imputer.basis.quantiles.shape[-1]))
        _indices(imputer, numbers=inputs)
    if distribution := target.distribution:
        _shapes(distribution.errors, table=(len(distribution.errors.knots), len(LOGITS)))
        if atoms := distribution.atoms:
            cuts = len(atoms.cuts)
            _shapes(atoms, cells=(cuts + 1, 2), slopes=(cuts, 5))
            if np.isposinf(atoms.cells[:, 0]).any():
                raise ValueError("a cell holds no number")
    for subjects in target.subjects:
        _shapes(subjects, offsets=(outputs,))
        _indices(subjects, inputs=inputs)
    for cutoffs in filter(None, [target.cutoffs, *(each.cutoffs for each in target.subjects)]):
        _shapes(cutoffs, for_sets=LEVELS.shape, for_costs=LEVELS.shape if outputs == 2 else (0,))
    if (held_out.weights <= 0).any() or (target.provenance.counts <= 0).any():
        raise ValueError("a weight is not positive")


def _try_one_row(schema: Schema, target: TargetModel) -> None:
    """One prediction shows whether the encoders, the embeddings and the noise suit the rows."""
    machine, row = target.machine, target.machine.rows[:1]
    if isinstance(machine, LearnedMachine):  # No region is read before it is needed.
        target = replace(target, machine=replace(machine, regions=None))
    try:
        with np.errstate(all="ignore"):
            target.preprocessing(np.zeros((1, len(schema.features))), {0.0: "a trial"})
            scores = target.scores(row)
            if target.distribution:
                scores = scores + target.predictive(row, scores).quantiles(np.array([0.5]))
    except (AssertionError, IndexError, TypeError, ValueError) as error:
        raise ValueError("its arrays do not suit each other") from error
    if not np.isfinite(scores).all():
        raise ValueError("it gives no prediction")
