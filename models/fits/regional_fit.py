"""Fitting a table that is too large to hold, with the prior that was learnt on a sample of it.

1. The sample divides the table into regions, and all the rows are sorted into them on disk.
2. A coarse machine is fitted to some of the rows.
3. Each region is read, and its neighbourhoods are fitted to what the coarse machine leaves.

Steps 1 and 3 are tasks that a cluster can share. A finished region is a file, so a fit that was
interrupted goes on where it stopped.
"""

import shutil
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from contnet.arrays import Floats, Indices, Scaling, one_against_all
from contnet.data.files import atomic_writer, reporting_damage
from contnet.data.pieces import CELLS_A_PIECE
from contnet.learned.coarse import fit_coarse
from contnet.learned.examples import Examples
from contnet.learned.local import BYTES_A_PAIR, LEAST_ROWS, LocalFit, fit_locally
from contnet.learned.objective import Prior
from contnet.learned.partition import Partition
from contnet.learned.predictor import Predictor
from contnet.models.checksums import code_checksum, data_checksum
from contnet.models.fits.drift import Drift
from contnet.models.fits.learned import LearnedFit
from contnet.models.fits.parts import Trial, without_copies
from contnet.models.fits.protocol import Arrays
from contnet.models.fits.recall import recall_of
from contnet.models.fits.regions import OnDemand, Region, Regions
from contnet.models.fits.sorting import (
    BLOCK,
    INPUTS,
    LINE,
    TARGET,
    WEIGHT,
    Records,
    Sorted,
    Sorter,
    WholeTable,
    lots,
    read_records,
    sort_into_regions,
)
from contnet.models.fits.target_scale import TargetScale
from contnet.resources import ONE_THREAD, Resources
from contnet.solvers.problem import MergedRows, Problem

_REGION_ROWS, _FEWEST_REGION_ROWS = 55_000, 2000
_NEIGHBOURHOOD, _NEIGHBOURHOOD_OF_CLASSES = 720, 480
"""Beside a coarse fit, larger ones gain little. Classes take five solves, and a number one."""
_MOST_EXCESS = 2
"""A region that cannot be cut, since its rows are equal, keeps so many times the usual rows."""
_COARSE_ROWS, _COARSE_MEMBERS, _ROWS_A_MEMBER = 160_000, 1024, 20


def fit_regions(
    trial: Trial,
    prior: Prior,
    whole: WholeTable,
    sample: Floats,
    kept: Indices,
    resources: Resources,
) -> tuple[Regions, Floats]:
    """The regions, before their outputs are blended, and held-out outputs for the `trial`'s rows.

    Those are the rows `kept` of the `sample`, which are no copies.
    """
    lines, outputs = whole.sample_lines[kept], trial.given.targets.shape[1]
    plan = _Plan.of(sample.shape[1], outputs, prior, resources)
    size = plan.region_rows * len(sample) / whole.rows
    partition = Partition.of(prior.mixture, sample, size)
    shares = np.minimum(_MOST_EXCESS * size / np.bincount(partition(sample)), 1)
    form = _Form(outputs, trial.scale, trial.drift, trial.standard if trial.scale else None)
    folder = whole.folder.absolute() / "rows"
    try:
        with atomic_writer(marker := folder / "marker") as stream:
            stream.write(b"contnet")
        is_shared = resources.cluster is not None and resources.cluster.sees([marker])
        if whole.are_shared and not is_shared:
            warnings.warn(
                f"Not every worker can see {whole.folder.parent.name}, so the rows pass through "
                "this machine. To avoid that, write the model to a shared disk.",
                stacklevel=1,
            )
        # At most about half of the rows, so that the others can choose the regions' λ.
        drawn = min(_COARSE_ROWS * plan.coarse_share / whole.rows, 0.5)
        drawn = max(drawn, 1.1 * len(sample) / whole.rows)
        sorter = Sorter(partition, shares, drawn, plan.cells, folder)
        readers = resources.cluster if is_shared and whole.are_shared else None
        found = sort_into_regions(sorter, whole, replace(resources, cluster=readers))
        form = form.judging(lines[trial.folds == 0], found.drawn)
        members = np.random.default_rng(trial.seed).permutation(len(lines))
        coarse = _coarse(prior, form, found.drawn, trial.given.values, members, plan, resources)
        job = _Job(prior, coarse, trial.given.values[coarse.members], drawn, form, plan, trial.seed)
        files = _fitted(job, found, whole, resources, is_shared=is_shared)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    held_out, neighbourhoods = np.full((len(lines), coarse.bias.shape[1]), np.nan), 0
    for file in files:
        arrays = _read(file, ["lines", "held_out", "bias"])
        _, at, there = np.intersect1d(lines, arrays["lines"], True, return_indices=True)
        held_out[at] = arrays["held_out"][there]
        neighbourhoods += len(arrays["bias"])
    stored = OnDemand(lambda index: _read(files[index]), len(files))
    return Regions(partition, coarse, stored, neighbourhoods, found.extremes), held_out


def blended_regions(regions: Regions, slopes: Floats, exact: Floats, shift: Floats) -> Regions:
    """For classes: the regions whose outputs are mixed by the `slopes`, as `LocalFit.mixed` does.

    Held-out outputs are mixed by the `exact` slopes, and then shifted.
    """

    def read(index: int) -> Arrays:
        arrays = dict(regions.arrays[index])
        for name, own in (("coefficients", slopes), ("bias", slopes), ("held_out", exact)):
            mixing = np.kron(own[:, None], np.eye(len(shift)))
            mixed = arrays[name] @ mixing + (shift if name == "held_out" else 0)
            arrays[name] = mixed.astype(arrays[name].dtype)
        return arrays

    return replace(regions, arrays=OnDemand(read, len(regions)))


def with_recall(fit: LearnedFit) -> LearnedFit:
    """The fit whose regions recall their repeated rows, as a smaller table's fit does."""
    assert fit.regions
    regions, outputs = fit.regions, len(fit.bias)

    @cache
    def recalled(index: int) -> Arrays:
        region = regions[index]
        merged, targets = MergedRows.of(region.rows), region.targets[:, None]
        if outputs > 1:
            targets = one_against_all(region.targets.astype(np.intp), outputs)
        problem = Problem(merged, targets, region.weights)
        if not (recall := recall_of(problem, merged.group, fit.held_out_in(region))):
            return {}
        first = np.unique(merged.group, return_index=True)[1]
        return {"recalled_rows": first[recall.rows], "recalled_scores": recall.scores}

    arrays = OnDemand(lambda index: regions.arrays[index] | recalled(index), len(regions))
    return replace(fit, regions=replace(regions, arrays=arrays, recalls=True))


@dataclass(frozen=True)
class _Plan:
    """The sizes of the steps. They are the usual ones unless memory is short."""

    region_rows: int
    neighbourhood: int
    coarse_share: float
    cells: int
    """How many are sorted at once."""
    task_bytes: float

    @classmethod
    def of(cls, inputs: int, outputs: int, prior: Prior, resources: Resources) -> "_Plan":
        room = resources.memory / resources.threads
        room = min(room, resources.cluster.room()) if resources.cluster else room
        width = sum(embedding.width for embedding in prior.mixture.embeddings)
        row = _MOST_EXCESS * (40 * inputs + 600 + 250 * outputs)
        embedding = 40_000 * width  # A few copies of a thousand rows' points.
        most = _NEIGHBOURHOOD_OF_CLASSES if outputs > 1 else _NEIGHBOURHOOD
        rows = int(np.clip((0.6 * room - embedding) / row, _FEWEST_REGION_ROWS, _REGION_ROWS))
        size = int(np.clip((0.4 * room / BYTES_A_PAIR) ** 0.5, LEAST_ROWS, most))
        coarse = _COARSE_ROWS * (4 * _COARSE_MEMBERS + row)
        task = rows * row + BYTES_A_PAIR * size**2 + embedding
        cells = int(min(CELLS_A_PIECE, room / 40))
        return cls(rows, size, min(0.6 * resources.memory / coarse, 1), cells, task)


@dataclass(frozen=True)
class _Form:
    """How records become examples, as the sample's did, and which of them judge the fit."""

    outputs: int
    scale: TargetScale | None
    drift: Drift | None
    standard: Scaling | None
    column: int = LINE
    judged: Floats | None = None
    """The values in that column of the judged rows: their lines, or else their groups."""

    def judging(self, lines: Indices, records: Records) -> "_Form":
        """With the `records` at these `lines` as judges, and all the rows in their groups."""
        if (records[:, BLOCK] < 0).all():
            return replace(self, judged=lines.astype(np.float64))
        groups = np.unique(records[np.isin(records[:, LINE], lines), BLOCK])
        return replace(self, column=BLOCK, judged=groups)

    def __call__(self, records: Records) -> tuple[Examples, Indices, NDArray[np.bool_]]:
        """The examples with no copies, each record's example, and which examples are judged."""
        values, targets = records[:, INPUTS], records[:, [TARGET]]
        if self.scale and self.standard:
            trend = self.drift.trend(values) if self.drift else 0
            targets = self.standard(self.scale.scores(targets) - trend)
        else:
            targets = one_against_all(targets[:, 0].astype(np.intp), self.outputs)
        given = Examples(values, targets, records[:, WEIGHT], records[:, BLOCK].astype(np.intp))
        problem = Problem(MergedRows.of(values), targets, given.weights)
        examples, kept = without_copies(given, problem)
        of_record = np.searchsorted(kept, problem.originals)
        assert self.judged is not None
        judged = np.bincount(of_record, np.isin(records[:, self.column], self.judged)) > 0
        return examples, of_record, judged


def _coarse(
    prior: Prior,
    form: _Form,
    drawn: Records,
    values: Floats,
    members: Indices,
    plan: _Plan,
    resources: Resources,
) -> LocalFit:
    """Fitted to the `drawn` rows that are no judges. The first `members` of `values` carry it."""
    resources.progress("Fitting the coarse shape", 0, 1)
    examples, _, judged = form(drawn)
    examples = examples[np.flatnonzero(~judged)]
    affordable = plan.coarse_share * _COARSE_ROWS * _COARSE_MEMBERS / len(examples)
    count = int(min(_COARSE_MEMBERS, len(examples) / _ROWS_A_MEMBER, affordable))
    members = np.sort(members[: max(count, 1)])
    return replace(fit_coarse(prior, values[members], examples, resources), members=members)


@dataclass(frozen=True)
class _Job:
    """Fits one region. The `coarse` fit has these `rows`, and saw the lots below `drawn`."""

    prior: Prior
    coarse: LocalFit
    rows: Floats
    drawn: float
    form: _Form
    plan: _Plan
    seed: int

    def __call__(self, source: Records | Callable[[], Records]) -> Arrays:
        records = source() if callable(source) else source
        examples, of_record, judged = self.form(records)
        coarse = replace(self.coarse, members=np.arange(len(self.rows)))
        offsets = Predictor([coarse], self.rows)(examples.values, ONE_THREAD)
        is_drawn = np.bincount(of_record, lots(records[:, LINE]) < self.drawn) > 0
        fit, held_out = fit_locally(
            self.prior,
            replace(examples, offsets=offsets, unseen=judged | ~is_drawn),
            min(self.plan.neighbourhood, len(examples)),
            ONE_THREAD,
            self.seed,
            lambda _: None,
            search=True,
            judged=judged,
        )
        first = np.unique(of_record, return_index=True)[1]
        fit, lines = replace(fit, members=first[fit.members]), records[:, LINE].astype(np.intp)
        columns = records[:, INPUTS], records[:, TARGET], records[:, WEIGHT], lines
        return Region(*columns, held_out[of_record], fit).arrays()


def _fitted(
    job: _Job, found: Sorted, whole: WholeTable, resources: Resources, *, is_shared: bool
) -> list[Path]:
    """A file for each region. Those of an earlier fit of just the same table and prior are kept."""
    settings = found.checksum, code_checksum(), job.plan.neighbourhood, job.seed, job.prior.lam
    sizes = np.sum([np.diff(starts) for _, starts in found.files], axis=0)
    same = {str(settings): sizes, "coarse": job.coarse.coefficients}
    files = [whole.folder / f"{data_checksum(same)[:16]}-{at}.npz" for at in range(len(sizes))]
    for stale in set(whole.folder.glob("*.npz")) - set(files):
        stale.unlink()
    wanted = [at for at, file in enumerate(files) if not file.exists()]
    if finished := len(files) - len(wanted):
        whole.about_run.append(f"Resumed: {finished:,} of {len(files):,} regions were fitted")
    work, written = np.cumsum(sizes[wanted]), 0

    def source(region: int) -> Records | Callable[[], Records]:
        parts = [(file, starts[region], starts[region + 1]) for file, starts in found.files]
        return partial(read_records, parts) if is_shared else read_records(parts)

    def receive(arrays: Arrays) -> None:
        nonlocal written
        with atomic_writer(files[wanted[written]]) as stream:
            np.savez(stream, **cast(Any, arrays))
        resources.progress("Fitting", float(work[written]), float(work[-1]))
        written += 1

    resources.progress("Fitting", 0, float(sizes[wanted].sum()))
    with resources.serial_blas():
        resources.distribute(job, source, wanted, receive, job.plan.task_bytes)
    return files


def _read(file: Path, names: Sequence[str] = ()) -> Arrays:
    with reporting_damage(file, "a fitted region"), np.load(file) as arrays:
        return {name: arrays[name] for name in names or arrays}
