"""Where the fit of a very large table keeps its files while it runs."""

import shutil
import tempfile
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path

from contnet.data.files import is_stream

SUFFIX = ".unfinished"


class WorkFolder(AbstractContextManager["WorkFolder"]):
    """A folder beside the `model` file, or a temporary one if there is no such file.

    On leaving, it is removed. But one beside a file is kept until `is_finished`, if it holds any
    finished regions, so that the same command can resume.
    """

    def __init__(self, model: Path | None = None) -> None:
        self._model = None if model is None or is_stream(model) else model
        self.is_finished = False

    @cached_property
    def path(self) -> Path:
        if self._model is None:
            return Path(tempfile.mkdtemp(prefix="contnet-"))
        return self._model.with_name(self._model.name + SUFFIX)

    def __exit__(self, *_: object) -> None:
        if "path" not in vars(self):  # The table was small.
            return
        if self._model is None or self.is_finished or not any(self.path.rglob("*.npz")):
            shutil.rmtree(self.path, ignore_errors=True)
