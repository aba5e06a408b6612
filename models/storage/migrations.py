"""Model files of formats 1 to 3 become today's model here. No other code knows of those formats.

They have a JSON `document` and flat `arrays`. Each only added keys to the one before it,
so a missing key gets the value that the earlier format implied. In them, the targets after the
first have documents under "further", and arrays whose names start with "further.0." and so on.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy
from numpy.typing import NDArray

from contnet.arrays import Floats, Scaling, extremes_of
from contnet.data.frames import Named
from contnet.data.table import Table
from contnet.learning.centres import Centres
from contnet.learning.embedding import Embedding, Mixture
from contnet.learning.features import Basis
from contnet.learning.local import LocalFit
from contnet.learning.partition import Partition
from contnet.messages import Message
from contnet.models.columns.column import Column, Encoder
from contnet.models.columns.kinds.category import Category, LevelEncoder
from contnet.models.columns.kinds.date import Date
from contnet.models.columns.kinds.number import Number
from contnet.models.columns.kinds.text import Text, TextEncoder
from contnet.models.columns.preprocessing import NUMERIC, Preprocessing
from contnet.models.columns.schema import Schema
from contnet.models.columns.words import Vocabulary
from contnet.models.machines.fixed import FixedMachine, Solve
from contnet.models.machines.learned import LearnedMachine
from contnet.models.machines.regions import Region, Regions
from contnet.models.model import TableModel
from contnet.models.storage.archive import OnDemand
from contnet.models.storage.packing import unpacked
from contnet.models.target.atoms import Atoms, Support
from contnet.models.target.cutoffs import Cutoffs
from contnet.models.target.distribution import Distribution
from contnet.models.target.errors import Errors, coarsened
from contnet.models.target.held_out import HeldOut
from contnet.models.target.imputer import Imputer
from contnet.models.target.link import Link
from contnet.models.target.model import TargetModel
from contnet.models.target.noise import Noise
from contnet.models.target.provenance import Claim, Provenance
from contnet.models.target.recall import Recall
from contnet.models.target.trend import Trend
from contnet.stored import stored as stored_as

Document = dict[str, Any]
LAST_FLAT_FORMAT = 3


@dataclass(frozen=True)
class Arrays:
    """An old model's arrays whose `names` start with `prefix`. Each is `read` on demand."""

    names: frozenset[str]
    read: Callable[[str], NDArray[Any]]
    prefix: str = ""

    def under(self, prefix: str) -> Self:
        return replace(self, prefix=f"{self.prefix}{prefix}.")

    def __contains__(self, name: str) -> bool:
        return self.prefix + name in self.names

    def __getitem__(self, name: str) -> NDArray[Any]:
        """Whole numbers are indices and all else is float64. Bytes were floats, made small."""
        array = self.raw(name)
        if array.dtype.kind not in "iuf":
            raise ValueError(f"{name} has the type {array.dtype}")
        return array.astype(np.intp if array.dtype.kind == "i" else np.float64)

    def raw(self, name: str) -> NDArray[Any]:
        return self.read(self.prefix + name)

    def get(self, name: str, default: NDArray[Any]) -> NDArray[Any]:
        return self[name] if self.prefix + name in self.names else default

    def all(self, names: str) -> list[NDArray[Any]]:
        return [self[name] for name in names.split()]

    def rows(self) -> Floats:
        if "packed_rows" in self:
            return unpacked(self.raw("packed_rows"), self["packing"])
        return self["rows"].astype(np.float64)


@stored_as("printed-number")
@dataclass(frozen=True)
class PrintedNumber(Number):
    """Before format 3, a frame's float32 0.1 was read as the 0.1 that it prints as.

    That decides whether a row equals a training row, and so whether it is recalled.
    """

    def read(
        self, table: Table, cells: pd.Series, remedy: str | Message = "", *, lenient: bool = False
    ) -> Floats:
        if cells.dtype == np.float32:
            printed = cells.to_numpy().astype(str).astype(np.float64)
            cells = pd.Series(printed, cells.index, name=cells.name)
        return super().read(table, cells, remedy, lenient=lenient)

    @property
    def takes_plain_numbers(self) -> bool:
        return False


@stored_as("unsorted-schema")
@dataclass(frozen=True)
class UnsortedSchema(Schema):
    """Before format 3, a frame's columns 2, 0, 1 were taken as they stood, in training too."""

    def arranged(self, frame: Named) -> Named:
        return frame


def migrated(document: Document, arrays: Arrays) -> TableModel:
    """Today's model, from the content of a file of format 1, 2 or 3."""
    documents = [document, *document.get("further", ())]
    each = [arrays, *(arrays.under(f"further.{at}") for at in range(len(documents) - 1))]
    documents = list(map(_as_format_3, documents))
    targets = tuple(map(_target_model, documents, each))
    return TableModel(_schema(documents[0], tuple(model.target for model in targets)), targets)


def _as_format_3(document: Document) -> Document:
    """The document with every key of format 3."""
    implied: Document = {"decimal_mark": None, "target_in_features": False, "missing": ()}
    implied |= {"outcomes": (), "learned": None, "provenance": None, "frames_as_text": True}
    implied["scale"] = {"name": "plain", "shift": 0.0, "gain": 1.0, "never_negative": False}
    document = implied | document
    if learned := document["learned"]:
        sharp = [(0.0,)] * len(learned["lams"])  # A part of format 2 has sign units alone.
        learned = {"drift": None, "numbers": None, "regions": None} | learned
        return document | {"learned": learned | {"softness": learned.get("softness") or sharp}}
    if not (document["fit"] and document["kernel"]):
        raise ValueError("it holds no fit")
    return document | {"fit": {"validation": "rows"} | document["fit"]}


def _target_model(document: Document, arrays: Arrays) -> TargetModel:
    scale, learned = document["scale"], document["learned"]
    floor = 0.0 if scale["never_negative"] else -math.inf
    link = Link(scale["name"], scale["shift"], scale["gain"], floor)
    machine = (
        _learned_machine(learned, arrays, link) if learned else _fixed_machine(document, arrays)
    )
    held_out = HeldOut.of_no_rows(machine.outputs)
    if "held_out.lines" in arrays:
        names = "predictions judged targets weights lines surprises"
        held_out = HeldOut(*arrays.under("held_out").all(names))
    claim = _claim(document, arrays)
    return TargetModel(
        target=_column(document["target"], document),
        preprocessing=_encoding(len(document["features"]), arrays)
        if learned
        else _one_hot_encoding(arrays),
        imputer=_imputer(learned, arrays, machine),
        machine=machine,
        trend=Trend(**learned["drift"]) if learned and learned["drift"] else None,
        link=link,
        recall=_recall(arrays, machine, link),
        distribution=_distribution(arrays, link, held_out, claim) if machine.outputs < 2 else None,
        cutoffs=Cutoffs.of(held_out),
        held_out=replace(held_out, judged=held_out.judged[: claim.rows]),
        claim=claim,
        provenance=_provenance(document, arrays, len(machine.rows)),
    )


def _column(record: Document, document: Document) -> Column:
    """These formats had one record for every kind of column, with the fields of them all."""
    names = document["names"]
    if not 0 <= record["position"] < len(names):
        raise ValueError("the columns' positions do not suit their names")
    number = PrintedNumber if document["frames_as_text"] else Number
    kinds: dict[str, type[Column]] = {
        "number": number,
        "date": Date,
        "category": Category,
        "text": Text,
    }
    kind = kinds[record["kind"]]
    kept: Document = {"name": names[record["position"]]}
    for field in fields(kind):
        if (value := record.get(field.name)) is not None:
            kept.setdefault(field.name, tuple(value) if isinstance(value, list) else value)
    return kind(**kept)


def _schema(document: Document, targets: tuple[Column, ...]) -> Schema:
    schema = UnsortedSchema if document["frames_as_text"] else Schema
    return schema(
        tuple(document["names"]),
        document["has_header"],
        tuple(_column(record, document) for record in document["features"]),
        targets,
        document["first_libsvm_index"],
        document["decimal_mark"],
        document["target_in_features"],
        tuple(document["missing"]),
        tuple(document["outcomes"]),
    )


def _one_hot_encoding(arrays: Arrays) -> Preprocessing:
    sources, levels, fill = arrays.all("sources levels fill")
    return Preprocessing(sources, levels, fill, Scaling(*arrays.all("mean factor")))


def _encoding(features: int, arrays: Arrays) -> Preprocessing:
    encoders: dict[int, Encoder] = {}
    for feature in range(features):
        stored = arrays.under(f"encoders.{feature}")
        if "terms" in stored:
            encoders[feature] = TextEncoder(
                Vocabulary(*stored.all("terms rarities")),
                stored["keys"],
                LevelEncoder(stored["counts"]),
                *stored.all("effects slopes topic_terms topics"),
            )
        elif "counts" in stored:
            encoders[feature] = LevelEncoder(stored["counts"])
    return Preprocessing.unchanged(np.unique(arrays["sources"]), encoders)


def _fixed_machine(document: Document, arrays: Arrays) -> FixedMachine:
    fit, kernel, rows = document["fit"], document["kernel"], arrays.rows()
    if "codes" in arrays:  # Then the rows hold only the numbers, and the categories are codes.
        (sources, levels, codes), numbers = arrays.all("sources levels codes"), rows
        is_number = levels == NUMERIC
        columns = np.unique(sources[~is_number], return_inverse=True)[1]
        rows = np.empty((len(numbers), len(levels)))
        rows[:, is_number], rows[:, ~is_number] = numbers, codes[:, columns] == levels[~is_number]
    if not kernel["parameter"] > 0:
        raise ValueError("kernel.parameter is not positive")
    constant = [kernel.get("constant", 0.0)] if kernel["name"] == "sign" else []
    return FixedMachine(
        kernel_name=kernel["name"],
        kernel_parameters=(kernel["parameter"], *constant),
        rows=rows,
        coefficients=arrays["coefficients"],
        bias=arrays["bias"],
        lam=fit["lam"],
        inverse_temperature=fit["sharpness"] or 1.0,
        offsets=arrays.get("offsets", np.empty(0)),
        solve=Solve(
            *(fit[key] for key in ("solver", "method", "residual", "steps", "search_rows"))
        ),
    )


def _basis(arrays: Arrays) -> Basis:
    return Basis(*arrays.under("basis").all("sources shapes origins factors quantiles"))


def _local_fit(arrays: Arrays, lam: float, softness: list[float]) -> LocalFit:
    embeddings = []
    for at, width in enumerate(softness):
        stored = arrays.under(f"embedding.{at}" if at else "embedding")
        embeddings.append(Embedding(_basis(stored), stored["weights"], stored["directions"], width))
    centres = Centres(*arrays.all("atlas.axes atlas.centres"))
    solved = arrays.all("starts members coefficients bias")
    return LocalFit(Mixture(tuple(embeddings)), centres, lam, *solved)


def _learned_machine(learned: Document, arrays: Arrays, link: Link) -> LearnedMachine:
    priors = enumerate(zip(learned["lams"], learned["softness"], strict=True))
    parts = tuple(_local_fit(arrays.under(f"parts.{at}"), *prior) for at, prior in priors)
    machine = LearnedMachine(arrays.rows(), parts, arrays["bias"], learned["learned_share"])
    if not learned["regions"]:
        return machine

    def region(index: int) -> Region:
        """Format 3 left the gain out of a region's fit, and the bias out of its held-out scores."""
        stored, gain = arrays.under(f"regions.{index}"), learned["regions"]["gain"]
        table, scores = stored.rows(), gain * stored["held_out"] + machine.bias
        return Region(
            *(table[:, :-2], table[:, -2], table[:, -1], stored["lines"].astype(np.intp)),
            scipy.special.softmax(scores, axis=1) if machine.outputs > 1 else link.means(scores),
            Centres(*stored.all("axes centres")),
            *(stored["starts"], stored["members"].astype(np.intp)),
            *(gain * stored["coefficients"], gain * stored["bias"]),
        )

    cuts = Partition(parts[0].mixture, *arrays.under("cuts").all("axes normals thresholds sides"))
    sizes = learned["training_rows"], learned["regions"]["neighbourhoods"]
    return replace(
        machine, regions=Regions(cuts, parts[0].lam, OnDemand(region, len(cuts)), *sizes)
    )


def _imputer(learned: Document | None, arrays: Arrays, machine: object) -> Imputer | None:
    if not (learned and isinstance(machine, LearnedMachine)) or learned["numbers"] is None:
        return None
    extremes = arrays.get("extremes", extremes_of(machine.rows))
    return Imputer.of(machine.rows, machine.basis, np.array(learned["numbers"], np.intp), extremes)


def _recall(arrays: Arrays, machine: FixedMachine | LearnedMachine, link: Link) -> Recall:
    recalled = []
    if "recalled_rows" in arrays:
        rows, scores = arrays.all("recalled_rows recalled_scores")
        if isinstance(machine, FixedMachine):
            scores = link.means(machine.inverse_temperature * scores)
        recalled.append((machine.rows[rows], scores))
    count = len(machine.regions or ()) if isinstance(machine, LearnedMachine) else 0
    for stored in (arrays.under(f"regions.{index}") for index in range(count)):
        if "recalled_rows" in stored:
            recalled.append(
                (stored.rows()[stored["recalled_rows"], :-2], stored["recalled_scores"])
            )
    return Recall.of(recalled, machine.outputs)


def _claim(document: Document, arrays: Arrays) -> Claim:
    def known(figure: float | None) -> float:
        return math.nan if figure is None else figure

    baseline = known((document["provenance"] or {}).get("baseline_error"))
    if learned := document["learned"]:
        errors = learned["error"], baseline, known(learned["log_loss"])
        return Claim(learned["validation"], learned["judged_rows"], *errors)
    fit, rows = document["fit"], len(arrays["residual_rows"])
    return Claim(fit["validation"], rows, known(fit["loo_error"]), baseline, math.nan)


def _distribution(arrays: Arrays, link: Link, held_out: HeldOut, claim: Claim) -> Distribution:
    """These formats kept each error over the size to expect of it, and format 3 its target too."""
    residuals, noise = arrays["residuals"][:, 0], None
    if "noise.parameters" in arrays:
        noise = Noise(_basis(arrays.under("noise")), arrays["noise.parameters"])
    weights = arrays.get("residual_weights", np.ones(len(residuals)))
    rows = int(np.isfinite(residuals).sum())
    if not held_out or claim.validation == "time":
        return Distribution(rows, Errors.of(residuals, weights, None, noise), None, whole=False)
    targets = held_out.targets[held_out.judged]
    centres = np.nan_to_num(link.centres(held_out.predictions[held_out.judged, 0]))
    centres = coarsened(centres, link.scores(targets) - centres)
    support = Support.of(held_out.targets, link.floor, is_forecast=False)
    rest, atoms = support.beside_spikes(targets), None
    if support.has_atoms:
        judged = targets, centres, np.ones(len(targets)), weights
        atoms = Atoms.fit(support.cells, link, judged)
    errors = Errors.of(residuals[rest], weights[rest], centres[rest], noise)
    return Distribution(rows, errors, atoms, support.whole)


def _provenance(document: Document, arrays: Arrays, distinct: int) -> Provenance:
    rows = (document["learned"] or document["fit"])["training_rows"]
    if known := document["provenance"]:
        lines, counts, weights = arrays.under("provenance").all("lines counts weights")
        clocks, facts, warnings = (tuple(known[key]) for key in ("clocks", "facts", "warnings"))
        return Provenance(rows, lines, counts, weights, clocks, facts, warnings)
    weights = arrays.get("row_weights", np.ones(distinct))
    counts = np.maximum(np.round(weights * rows / weights.sum()), 1).astype(np.intp)
    # Any feature may have risen with the time, so none is watched for a shift in a forecast.
    clocks = tuple(range(len(document["features"])))
    return Provenance(rows, np.empty(0, np.intp), counts, weights, clocks, (), ())
