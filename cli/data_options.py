"""The options with which commands read a user's file."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

import typer

from contnet.cli.console import show_note, show_warning
from contnet.errors import InputError

if TYPE_CHECKING:
    from contnet.data.table import Notes, ReadOptions
    from contnet.models.dataset import Dataset
    from contnet.models.schema import Task as TaskName

_COLUMNS, _FILE = "Columns", "Reading the file"
FORMATS = "CSV, TSV, space-separated, .xlsx, LIBSVM, .npz or IDX; it may be compressed."


class Task(StrEnum):
    CLASSIFICATION = "classification"
    REGRESSION = "regression"


class DecimalMark(StrEnum):
    POINT = "point"
    COMMA = "comma"


def option(flag: str, metavar: str | None, panel: str, text: str) -> object:
    return typer.Option(flag, metavar=metavar, rich_help_panel=panel, help=text, show_default=False)


ModelArgument = Annotated[
    Path, typer.Argument(metavar="MODEL", help="A file from `contnet fit`.", show_default=False)
]
DataArgument = Annotated[Path, typer.Argument(metavar="DATA", help=FORMATS, show_default=False)]
TargetOption = Annotated[
    str | None,
    option("--target", "COL", _COLUMNS, "A name, or a position from 1. Default: the last column."),
]
TaskOption = Annotated[
    Task | None,
    option(
        "--task",
        "TASK",
        _COLUMNS,
        "classification or regression. Default: classification for text, or for up to 20 "
        "distinct whole numbers that repeat.",
    ),
]
DropOption = Annotated[
    list[str] | None, option("--drop", "COL", _COLUMNS, "Leave out a column. May be repeated.")
]
CategoricalOption = Annotated[
    list[str] | None,
    option("--categorical", "COL", _COLUMNS, "Read a column as categories. May be repeated."),
]
NoStandardizeOption = Annotated[
    bool, option("--no-standardize", None, _COLUMNS, "Keep the scale of numbers, as for pixels.")
]
LabelsOption = Annotated[
    Path | None, option("--labels", "FILE", _FILE, "Take the target from a second file.")
]
HeaderOption = Annotated[
    bool | None, option("--header/--no-header", None, _FILE, "Whether a row names the columns.")
]
DecimalOption = Annotated[
    DecimalMark | None, option("--decimal", "MARK", _FILE, "The decimal mark: point or comma.")
]
SheetOption = Annotated[str | None, option("--sheet", "NAME", _FILE, "The sheet of a workbook.")]
EncodingOption = Annotated[
    str | None,
    option("--encoding", "NAME", _FILE, "Such as cp1251. Default: told from the file itself."),
]


def read_options(
    labels: Path | None,
    header: bool | None,
    decimal: DecimalMark | None,
    sheet: str | None,
    encoding: str | None,
) -> "ReadOptions":
    from contnet.data.table import ReadOptions

    mark = {DecimalMark.POINT: ".", DecimalMark.COMMA: ",", None: None}[decimal]
    return ReadOptions(labels, header, mark, sheet, encoding=encoding)


def load_dataset(
    path: Path,
    *,
    target: str | None,
    task: Task | None,
    drop: list[str] | None,
    categorical: list[str] | None,
    no_standardize: bool,
    reading: "ReadOptions",
) -> "Dataset":
    """Read a training file, and tell the user what was inferred."""
    from contnet.models.dataset import DataOptions, read_dataset

    task_name = cast("TaskName | None", task and task.value)
    options = DataOptions(
        target, task_name, drop or (), categorical or (), not no_standardize, reading
    )
    dataset = read_dataset(path, options)
    show_notes(dataset.notes)
    return dataset


def show_notes(notes: "Notes") -> None:
    for fact in notes.facts:
        show_note(fact)
    for warning in notes.warnings:
        show_warning(warning)


def require_output(path: Path, *inputs: Path | None) -> None:
    """Refuse, before any long work, a file that cannot be written or that is being read."""
    from contnet.data.files import require_writable_file

    require_writable_file(path)
    for source in filter(None, inputs):
        if path.is_file() and source.is_file() and path.samefile(source):
            raise InputError(f"Writing {path} would replace an input. Choose another name.")
