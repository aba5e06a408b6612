"""An exported model as an ONNX graph, which ONNX Runtime runs with no contnet and no Python.

Cells are read and features are made in float64, as contnet does, since a date or a large number
would lose its detail in float32. The layers are in float32.
"""

import json
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from contnet import __version__
from contnet.arrays import Floats
from contnet.data.cells.values import missing_numbers
from contnet.data.table import listed_columns
from contnet.errors import InputError
from contnet.learning.features import Basis, Shape
from contnet.models.columns.column import Column
from contnet.models.columns.kinds.category import UNSEEN, Category
from contnet.models.columns.kinds.date import Date
from contnet.models.columns.kinds.number import Number
from contnet.models.columns.missing_codes import CODES, HUGE
from contnet.models.columns.new_rows import NewRows
from contnet.models.columns.schema import Schema
from contnet.models.export.teacher import EffectEncoder
from contnet.models.machines.network import NetworkMachine
from contnet.models.target.link import BEND_CHANCE, Link
from contnet.models.target.model import TargetModel
from contnet.models.target.subjects import Subjects

_OPSET, _ML_OPSET, _IR_VERSION = 17, 3, 8
"""These date from 2022, so that older runtimes open the file."""
_PADDINGS = ("{}", " {}", "{} ", " {} ")
_FLOAT, _INT64, _STRING, _DOUBLE = 1, 7, 8, 11
"""These are ONNX's codes for the types of a tensor."""
_KINDS = Number.kind, Date.kind, Category.kind


def require_onnx(schema: Schema, models: Sequence[TargetModel]) -> None:
    """Refuse a model that ONNX cannot take, or a computer that cannot write it."""
    columns = [schema.features[at] for at in _used(models)]
    if unfit := [each for each in columns if each.kind not in _KINDS]:
        kind = unfit[0].kind
        names = listed_columns([each.name for each in unfit if each.kind == kind])
        raise InputError(
            f"ONNX cannot take {kind}, which the model reads in {names}. Export to a .npz file, "
            "or drop that from the fit."
        )
    if find_spec("onnx") is None:
        raise InputError("Writing ONNX needs the package onnx. In a clone, pip install '.[onnx]'.")


def onnx_bytes(schema: Schema, models: Sequence[TargetModel], reader: NewRows) -> bytes:
    """The file of exported `models`, with an input (rows,) for each column of their `reader`."""
    require_onnx(schema, models)
    graph = _Graph({column.name for column in schema.features})
    values = {
        at: _values(graph, schema.features[at], schema.missing, limits)
        for at, limits in zip(reader.used.tolist(), reader.code_limits.T, strict=True)
    }
    for model in models:
        machine = model.machine
        assert isinstance(machine, NetworkMachine)
        features = _features(graph, machine.basis, _inputs(graph, model, values))
        scores = _scores(graph, machine, features)
        if model.classes:
            logits = _bent(graph, model.link, scores, len(model.classes))
            for subjects in model.subjects:
                codes = values[model.preprocessing.sources[subjects.inputs[0]]]
                logits = _for_new_subjects(graph, subjects, codes, logits)
            likeliest = graph.node("ArgMax", logits, axis=1, keepdims=0)
            labels = graph.node("Gather", np.array(model.classes, object), likeliest)
            graph.output("prediction", labels, _STRING)
            probabilities = graph.node("Softmax", logits, axis=1)
            graph.output("probabilities", probabilities, _DOUBLE, len(model.classes))
            graph.notes["classes"] = model.classes
        else:
            means = graph.node("Reshape", _means(graph, model.link, scores), [-1])
            graph.output(f"prediction_{model.name}" if models[1:] else "prediction", means, _DOUBLE)
    return graph.serialized()


def _used(models: Sequence[TargetModel]) -> list[int]:
    return sorted({at for model in models for at in model.preprocessing.sources.tolist()})


class _Graph:
    """An ONNX graph that is being built. Its own names avoid those that are `taken`."""

    def __init__(self, taken: set[str]) -> None:
        import onnx

        self._onnx, self._taken = onnx, taken
        self._parts: dict[str, list[Any]] = {
            key: [] for key in ("nodes", "inputs", "outputs", "initializer")
        }
        self.notes: dict[str, Any] = {}

    def _new_name(self, name: str) -> str:
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def input(self, name: str, kind: int) -> str:
        self._parts["inputs"].append(self._onnx.helper.make_tensor_value_info(name, kind, ["rows"]))
        return name

    def output(self, name: str, value: str, kind: int, *widths: int) -> None:
        helper, name = self._onnx.helper, self._new_name(name)
        self._parts["nodes"].append(helper.make_node("Identity", [value], [name]))
        self._parts["outputs"].append(helper.make_tensor_value_info(name, kind, ["rows", *widths]))

    def node(self, operator: str, *inputs: ArrayLike, **attributes: Any) -> str:
        """Add a node, and give the name of its result. Inputs that are no names are constants."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        name = self._new_name(f"{operator}{len(self._taken)}")
        self._parts["nodes"].append(
            self._onnx.helper.make_node(operator, names, [name], **attributes)
        )
        return name

    def _constant(self, values: ArrayLike) -> str:
        name = self._new_name(f"constant{len(self._taken)}")
        tensor = self._onnx.numpy_helper.from_array(np.asarray(values), name)
        self._parts["initializer"].append(tensor)
        return name

    def serialized(self) -> bytes:
        helper = self._onnx.helper
        model = helper.make_model(
            helper.make_graph(name="contnet", **self._parts),
            opset_imports=[
                helper.make_opsetid("", _OPSET),
                helper.make_opsetid("ai.onnx.ml", _ML_OPSET),
            ],
            ir_version=_IR_VERSION,
            producer_name="contnet",
            producer_version=__version__,
        )
        helper.set_model_props(model, {key: json.dumps(it) for key, it in self.notes.items()})
        return bytes(model.SerializeToString())


def _values(graph: _Graph, column: Column, missing: Sequence[str], limits: Floats) -> str:
    """The column's values (rows, 1).

    An empty string, a NaN, the `missing` codes and any code beyond the `limits` give NaN.
    """
    if isinstance(column, Category):
        known = {label: float(code) for code, label in enumerate(column.categories)}
        known |= dict.fromkeys(["", *missing], np.nan)
        # contnet trims a cell, and ONNX cannot. Files often have a space on one side.
        known = {form.format(it): code for it, code in known.items() for form in _PADDINGS}
        codes = graph.node(
            "LabelEncoder",
            graph.input(column.name, _STRING),
            domain="ai.onnx.ml",
            keys_strings=list(known),
            values_floats=list(known.values()),
            default_float=UNSEEN,
        )
        values = graph.node("Cast", codes, to=_DOUBLE)
    else:
        values = graph.input(column.name, _DOUBLE)
        for number in missing_numbers(missing) if column.takes_plain_numbers else ():
            values = graph.node("Where", graph.node("Equal", values, number), np.nan, values)
    values = graph.node("Reshape", values, [-1, 1])
    return _without_codes(graph, values, *limits) if np.isfinite(limits).any() else values


def _without_codes(graph: _Graph, values: str, low: float, high: float) -> str:
    gaps = graph.node("Abs", graph.node("Sub", values, CODES))
    is_listed = graph.node("Equal", graph.node("ReduceMin", gaps, axes=[1]), 0.0)
    is_huge = graph.node("GreaterOrEqual", graph.node("Abs", values), HUGE)
    is_far = graph.node("Or", graph.node("Less", values, low), graph.node("Greater", values, high))
    is_code = graph.node("And", is_far, graph.node("Or", is_listed, is_huge))
    return graph.node("Where", is_code, np.nan, values)


def _inputs(graph: _Graph, model: TargetModel, values: dict[int, str]) -> str:
    """What `Preprocessing` makes of the `values` of each feature."""
    sources, encoders, parts = model.preprocessing.sources, dict(model.preprocessing.encoders), []
    for feature, start in zip(*np.unique(sources, return_index=True), strict=True):
        parts.append(codes := values[feature])
        if encoder := encoders.get(start):
            assert isinstance(encoder, EffectEncoder)
            known = graph.node("Where", graph.node("IsNaN", codes), UNSEEN, codes)
            places = graph.node("Reshape", graph.node("Cast", known, to=_INT64), [-1])
            parts.append(graph.node("Gather", encoder.effects, places))
    return graph.node("Concat", *parts, axis=1)


def _features(graph: _Graph, basis: Basis, inputs: str) -> str:
    """What the `basis` makes of the `inputs`, in float32."""
    is_missing = graph.node("IsNaN", inputs)
    filled = graph.node("Where", is_missing, basis.quantiles[:, 0], inputs)
    parts = []
    for shape in np.unique(basis.shapes):
        own = basis.only(basis.shapes == shape)
        if shape == Shape.MISSING:
            made = graph.node("Gather", is_missing, own.sources, axis=1)
        else:
            cells = graph.node("Gather", filled, own.sources, axis=1)
            made = graph.node("Mul", graph.node("Sub", cells, own.origins), own.factors)
        if shape == Shape.LEVEL:
            made = graph.node("Equal", made, 0.0)
        elif shape == Shape.CYCLE:
            made = graph.node("Sin", made)
        elif shape == Shape.RAMP:
            made = graph.node("Clip", made, 0.0, 1.0)
        parts.append(graph.node("Cast", made, to=_FLOAT))
    if not parts:  # The model is a constant.
        return graph.node("Cast", graph.node("Slice", is_missing, [0], [0], [1]), to=_FLOAT)
    return graph.node("Concat", *parts, axis=1)


def _scores(graph: _Graph, machine: NetworkMachine, values: str) -> str:
    for layer in machine.layers:
        values = graph.node("MatMul", values, layer[:-1].astype(np.float32))
        values = graph.node("Add", values, layer[-1].astype(np.float32))
        if layer is not machine.layers[-1]:
            values = graph.node("Relu", values)
    scaled = graph.node("Mul", graph.node("Cast", values, to=_DOUBLE), float(machine.scale))
    return graph.node("Add", scaled, machine.bias)


def _bent(graph: _Graph, link: Link, scores: str, classes: int) -> str:
    """The logits that the `link` makes of the classes' `scores`."""
    if not link.bend:
        return scores
    shares = graph.node("Max", graph.node("Softmax", scores, axis=1), 1e-300)
    logs = graph.node("Log", shares)
    level = graph.node(
        "Sub", logs, graph.node("Log", graph.node("Add", shares, BEND_CHANCE / classes))
    )
    terms = graph.node("Mul", logs, float(link.gain)), graph.node("Mul", level, float(link.bend))
    logits = graph.node("Add", *terms)
    # The highest logit is swapped for the lowest, which leaves the runner-up on top.
    likeliest = graph.node("ArgMax", logits, axis=1)
    lowest = graph.node("ReduceMin", logits, axes=[1])
    others = graph.node("ScatterElements", logits, likeliest, lowest, axis=1)
    leads = graph.node("Sub", logits, graph.node("ReduceMax", others, axes=[1]))
    lucky = graph.node("Mul", graph.node("Max", leads, 0.0), float(link.luck))
    return graph.node("Sub", logits, lucky)


def _for_new_subjects(graph: _Graph, subjects: Subjects, codes: str, logits: str) -> str:
    """The `logits`, recalibrated where the subject's code is unseen."""
    logs = graph.node("Log", graph.node("Max", graph.node("Softmax", logits, axis=1), 1e-300))
    changed = graph.node("Add", graph.node("Mul", logs, float(subjects.slope)), subjects.offsets)
    return graph.node("Where", graph.node("Equal", codes, UNSEEN), changed, logits)


def _means(graph: _Graph, link: Link, scores: str) -> str:
    """What `Link.means` makes of the `scores`."""
    if link.name == "log":
        scores = graph.node("Sub", graph.node("Exp", scores), float(link.shift))
    elif link.name == "root":
        roots = graph.node("Max", scores, 0.0)
        scores = graph.node("Mul", roots, roots)
    return graph.node("Mul", graph.node("Max", scores, float(link.floor)), float(link.gain))
