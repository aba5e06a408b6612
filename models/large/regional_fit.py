"""Fitting a table that is too large to hold, with the prior that was learnt on a sample of it.

The sample divides the table into regions, and all the rows are sorted into them on disk. Each
region is then fitted as a smaller table would be. A cluster can share both steps. A finished
region is a file, so a fit that was interrupted goes on where it stopped.
"""

import json
import shutil
import warnings
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np

from contnet.arrays import Floats, Indices, target_matrix
from contnet.data.files import atomic_writer, reporting_damage
from contnet.data.pieces import CELLS_A_PIECE
from contnet.data.privacy import OWNER_ONLY, make_private_folder
from contnet.learning.examples import Distinct, Examples
from contnet.learning.local import BYTES_A_PAIR, LEAST_ROWS, fit_locally
from contnet.learning.objective import Prior
from contnet.learning.partition import Partition
from contnet.learning.patch import ALONE
from contnet.learning.settings import Settings
from contnet.models.checksums import code_checksum, data_checksum
from contnet.models.large.sorting import (
    BLOCK,
    INPUTS,
    LINE,
    TARGET,
    WEIGHT,
    Records,
    Sorted,
    Sorter,
    WholeTable,
    read_records,
    sort_into_regions,
)
from contnet.models.machines.regions import Region, Regions
from contnet.models.storage.archive import OnDemand, Reader, write_archive
from contnet.resources import ONE_THREAD, Resources

_FEWEST_REGION_ROWS = 2000
"""However little memory there is, a region gets this many rows."""
_MOST_EXCESS = 2
"""A region that cannot be cut, since its rows are equal, has parts of so many times the usual
rows, at most."""
_SHARE_FOR_CLASSES = 2 / 3
"""Classes take five solves where a number takes one, so their neighbourhoods are smaller."""
_JSON_NAME = "region.json"


@dataclass(frozen=True)
class RegionFit:
    """It fits one region with the `prior`, as the `settings` say.

    `form` gives the examples their targets, of so many `outputs`, as the sample's had them. The
    prior has not seen the rows at `judged_lines`, nor any others of their groups.
    """

    prior: Prior
    form: Callable[[Examples], Examples]
    outputs: int
    judged_lines: Indices
    seed: int
    settings: Settings

    def __call__(self, source: Records | Callable[[], Records]) -> Region:
        records = source() if callable(source) else source
        rows, targets, weights = records[:, INPUTS], records[:, TARGET], records[:, WEIGHT]
        lines, groups = records[:, LINE].astype(np.intp), records[:, BLOCK].astype(np.intp)
        given = Examples(rows, target_matrix(targets, self.outputs), weights, groups)
        distinct = Distinct.of(self.form(given))
        of_record = np.searchsorted(distinct.kept, distinct.problem.originals)
        is_judged = np.isin(lines, self.judged_lines)
        is_judged |= (groups != ALONE) & np.isin(groups, groups[is_judged])
        fit, held_out = fit_locally(
            self.prior,
            distinct.examples,
            self.settings,
            ONE_THREAD,
            self.seed,
            lambda _: None,
            search=True,
            judged=np.bincount(of_record, is_judged) > 0,
        )
        return Region(
            *(rows, targets, weights, lines, held_out[of_record]),
            *(fit.centres, fit.starts, distinct.kept[fit.members]),
            *(fit.coefficients.astype(np.float32), fit.bias.astype(np.float64)),
        )


@dataclass(frozen=True)
class _Plan:
    """The sizes of the steps. They are those of the settings, unless memory is short."""

    region_rows: int
    neighbourhood: int
    cells: int
    """So many cells are sorted at once."""
    task_bytes: float

    @classmethod
    def of(cls, inputs: int, job: RegionFit, settings: Settings, resources: Resources) -> Self:
        room = resources.memory / resources.threads
        room = min(room, resources.cluster.room()) if resources.cluster else room
        width = sum(embedding.width for embedding in job.prior.mixture.embeddings)
        row = _MOST_EXCESS * (40 * inputs + 600 + 250 * job.outputs)
        embedding = 40_000 * width  # A few copies of a thousand rows' points.
        most = settings.neighbourhood_rows * (_SHARE_FOR_CLASSES if job.outputs > 1 else 1)
        rows = int(
            min(max((0.6 * room - embedding) / row, _FEWEST_REGION_ROWS), settings.region_rows)
        )
        size = int(max(min((0.4 * room / BYTES_A_PAIR) ** 0.5, most), LEAST_ROWS))
        task = rows * row + BYTES_A_PAIR * size**2 + embedding
        return cls(rows, size, int(min(CELLS_A_PIECE, room / 40)), task)


def fit_regions(
    job: RegionFit, whole: WholeTable, sample: Floats, lines: Indices, resources: Resources
) -> tuple[Regions, Floats, Floats]:
    """The regions, the extremes of all their rows, and the held-out outputs at the `lines`.

    No output is blended yet. Those of a line that no region has are NaN.
    """
    settings = job.settings
    plan = _Plan.of(sample.shape[1], job, settings, resources)
    size = plan.region_rows * len(sample) / whole.rows
    partition = Partition.of(job.prior.mixture, sample, size, settings)
    parts = np.ceil(np.bincount(partition(sample)) / (_MOST_EXCESS * size)).astype(np.intp)
    folder = whole.folder.absolute() / "rows"
    try:
        make_private_folder(folder)
        with atomic_writer(marker := folder / "marker", mode=OWNER_ONLY) as stream:
            stream.write(b"contnet")
        is_shared = resources.cluster is not None and resources.cluster.sees([marker])
        if whole.are_shared and not is_shared:
            warnings.warn(
                f"Not every worker can see {whole.folder.parent.name}, so the rows pass through "
                "this machine. To avoid that, write the model to a shared disk.",
                stacklevel=1,
            )
        readers = resources.cluster if is_shared and whole.are_shared else None
        sorter = Sorter(partition, parts, whole.rare_lines, plan.cells, folder)
        found = sort_into_regions(sorter, whole, replace(resources, cluster=readers))
        job = replace(job, settings=replace(settings, neighbourhood_rows=plan.neighbourhood))
        files = _fitted(job, found, whole, resources, plan.task_bytes, is_shared=is_shared)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    each = OnDemand(lambda index: _read(files[index]), len(files))
    neighbourhoods, outputs = 0, np.full((len(lines), each[0].held_out.shape[1]), np.nan)
    for index, region in enumerate(each):
        neighbourhoods += len(region.bias) if index < len(partition) else 0
        _, at, there = np.intersect1d(lines, region.lines, True, return_indices=True)
        outputs[at] = region.held_out[there]
    regions = Regions(partition, job.prior.lam, each, whole.rows, neighbourhoods)
    return regions, found.extremes, outputs


def _fitted(
    job: RegionFit,
    found: Sorted,
    whole: WholeTable,
    resources: Resources,
    task_bytes: float,
    *,
    is_shared: bool,
) -> list[Path]:
    """A file for each region. Those of an earlier fit of just the same table and prior are kept."""
    facts = found.checksum, code_checksum(), job.settings, job.seed, job.prior.lam, job.form
    sizes = np.sum([np.diff(starts) for _, starts in found.files], axis=0)
    same = {str(facts): sizes, "prior": job.prior.mixture.embeddings[0].weights}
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

    def receive(region: Region) -> None:
        nonlocal written
        with atomic_writer(files[wanted[written]], mode=OWNER_ONLY) as stream:
            write_archive(stream, _JSON_NAME, {}, region, compress=False)
        resources.progress("Fitting", float(work[written]), float(work[-1]))
        written += 1

    resources.progress("Fitting", 0, float(sizes[wanted].sum()))
    with resources.serial_blas():
        resources.distribute(job, source, wanted, receive, task_bytes)
    return files


def _read(file: Path) -> Region:
    with reporting_damage(file, "a fitted region"), zipfile.ZipFile(file) as archive:
        return Reader(archive).record(json.loads(archive.read(_JSON_NAME)), Region)
