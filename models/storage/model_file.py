"""This module opens a model file, which is one .npz with no pickle. docs/files.md describes it."""

import io
import json
import mmap
import zipfile
from contextlib import ExitStack
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from contnet import __version__
from contnet.data import files
from contnet.errors import InputError
from contnet.models.columns.kinds import all_kinds
from contnet.models.computer import available_memory
from contnet.models.machines.learned import LearnedMachine
from contnet.models.machines.regions import Region
from contnet.models.model import TableModel
from contnet.models.storage.archive import OnDemand, Reader
from contnet.models.storage.checks import check_model, check_region
from contnet.models.storage.header import FORMAT, JSON_NAME, VERSION
from contnet.models.storage.migrations import LAST_FLAT_FORMAT, Arrays, migrated
from contnet.models.target.model import TargetModel
from contnet.resources import Resources

__all__ = ["load_model"]

all_kinds()  # A file may hold any kind of column, and importing a kind makes it known.

_KIND = "a contnet model"
_BYTES_WORTH_ASKING = 1e7
"""Finding out how much memory is free takes longer than reading a smaller array does."""


def load_model(path: str | PathLike[str]) -> TableModel:
    """Open a file from `contnet fit` or `save`. The model's `predict` takes a data frame.

    >>> import subprocess, sys, tempfile
    >>> import pandas as pd
    >>> table = pd.DataFrame({"x": range(30), "size": ["small"] * 15 + ["large"] * 15})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     table.to_csv(f"{folder}/train.csv", index=False)
    ...     command = [sys.executable, "-m", "contnet", "fit", "train.csv", "-o", "model.npz"]
    ...     _ = subprocess.run(command, cwd=folder, capture_output=True, check=True)
    ...     model = load_model(f"{folder}/model.npz")
    >>> model.predict(pd.DataFrame({"x": [3, 25]})).tolist()
    ['small', 'large']
    """
    path = Path(path).expanduser()
    with ExitStack() as stack:
        file = files.open_file(path, stack)
        if files.peek(file, 2) != b"PK":
            raise _not_a_model(path)
        mapped = _Mapped(file.fileno(), 0, access=mmap.ACCESS_READ)
        return _read_model(mapped, path, files.MAX_MODEL_JSON_BYTES)


def model_from_bytes(content: bytes) -> TableModel:
    """The model whose file has this `content`. A pickle is trusted, so its JSON has no limit."""
    return _read_model(io.BytesIO(content), Path("The pickled model"), len(content))


class _Mapped(mmap.mmap):
    """A file that stays readable once it is closed or replaced, and in a forked process too."""

    def seekable(self) -> bool:
        return True


def _not_a_model(path: Path) -> InputError:
    return InputError(
        f"{path} is not {_KIND}. Name the file that `contnet fit` wrote, then the data."
    )


def _read_model(file: Any, path: Path, most_json: int) -> TableModel:
    def require(size: float) -> None:
        files.require_unpackable(int(size), path)
        if size > _BYTES_WORTH_ASKING:
            free = Resources(memory=available_memory())
            free.require(size, "The model", "Use a larger computer.")

    with files.reporting_damage(path, _KIND):
        reader = Reader(zipfile.ZipFile(file), require)
        document = _read_document(reader, path, most_json)
        if document["version"] > LAST_FLAT_FORMAT:
            model = reader.record(document, TableModel)
        else:
            names = frozenset(name.removesuffix(".npy") for name in reader.archive.namelist())
            model = migrated(document, Arrays(names, reader.member))
        check_model(model)
    return TableModel(
        model.schema, tuple(_checking_regions(each, file, path) for each in model.per_target)
    )


def _read_document(reader: Reader, path: Path, most: int) -> dict[str, Any]:
    if JSON_NAME not in reader.archive.namelist():
        raise _not_a_model(path)
    size = reader.archive.getinfo(JSON_NAME).file_size
    files.require_at_most(most, size, "bytes of JSON", path, "Fit the model again.")
    document: dict[str, Any] = json.loads(reader.content(JSON_NAME))
    if document["format"] != FORMAT or document["version"] < 1:
        raise ValueError("its format is unknown")
    if document["version"] > VERSION:
        raise InputError(
            f"{path} has model format {document['version']}, and contnet {__version__} reads up to "
            f"format {VERSION}. Upgrade contnet, or fit the model again."
        )
    return document


def _checking_regions(target: TargetModel, file: Any, path: Path) -> TargetModel:
    """The model in which any region is checked whenever it is read from the `file`."""
    machine = target.machine
    if not (isinstance(machine, LearnedMachine) and (regions := machine.regions)):
        return target

    def read(index: int) -> Region:
        with files.reporting_damage(path, _KIND):
            if isinstance(file, _Mapped) and file.size() < len(file):
                raise ValueError("it was overwritten while in use")  # Reading it would kill us.
            check_region(region := regions.each[index], machine)
        return region

    checked = replace(regions, each=OnDemand(read, len(regions.each)))
    return replace(target, machine=replace(machine, regions=checked))
