"""What marks an archive as a model file of today's format."""

from typing import IO

from contnet import __version__
from contnet.models.storage.archive import write_archive

JSON_NAME = "model.json"
FORMAT = "contnet-model"
VERSION = 5


def write_model(model: object, stream: IO[bytes]) -> None:
    """Write the model file of a `TableModel` to a stream that can seek."""
    header = {"format": FORMAT, "version": VERSION, "written_by": f"contnet {__version__}"}
    write_archive(stream, JSON_NAME, header, model)
