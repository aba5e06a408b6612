"""A training table's targets: whether each is a quantity or classes, and their values."""

from collections.abc import Callable, Collection

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from contnet.arrays import Floats
from contnet.data.cells.amounts import YES_OR_NO, infer_unit, read_numbers
from contnet.data.cells.columns import FEW_VALUES
from contnet.data.cells.values import (
    Shown,
    are_truths,
    filled_counts,
    is_missing,
    is_number,
    may_be_dates,
    parse_number,
)
from contnet.data.files import MAX_CLASSES, require_at_most
from contnet.data.table import Table, column_phrase
from contnet.errors import InputError, counted, listed, quoted
from contnet.messages import Message
from contnet.models.columns.column import Candidate, Column
from contnet.models.columns.kinds.category import Category, in_order, merged_spellings
from contnet.models.columns.kinds.date import Date
from contnet.models.columns.kinds.number import Number
from contnet.models.columns.missing_codes import far_codes
from contnet.models.columns.schema import Task
from contnet.models.training.order import is_quantity
from contnet.models.training.roles import DataOptions, Roles

_FEWEST_ROWS_TO_JUDGE = 10
"""In a smaller table it is no surprise if a class has only one row."""
_MEANINGFUL = {"none", "-", "--"}
"""These stand for a missing number, but may well name a class."""


def infer_targets(
    table: Table, frame: pd.DataFrame, roles: Roles, options: DataOptions
) -> tuple[tuple[Column, ...], Floats]:
    """The targets, and their values (rows, targets), with NaN where one is missing."""
    columns, values, are_several = [], [], len(roles.targets) > 1

    def is_ordered(cells: Floats) -> bool:
        """Whether a few whole numbers are a quantity. Only classes can be weighed."""
        cells = np.where(np.isin(cells, far_codes(cells)), np.nan, cells)  # −9999 is in no order.
        return not options.balance_classes and is_quantity(cells, frame, roles.features)

    for at in roles.targets:
        candidate = Candidate(table, frame[at])
        target = _infer_target(candidate, options, is_ordered, as_spelt=at in roles.kinds)
        if are_several and isinstance(target, Category):
            raise InputError(
                Message(
                    "Several targets must all be numbers, and {column} was read as classes. Fit it "
                    "alone or, if it is a quantity, pass {--task:regression}.",
                    column=column_phrase(target.name),
                )
            )
        cells = target.read(table, frame[at])
        known = are_known(target, cells)
        if not known.all():
            _report_missing(table, frame.index[~known], target, bool(known.any()), are_several)
        columns.append(target)
        values.append(np.where(known, cells, np.nan))
    return tuple(columns), np.array(values).T


def are_known(target: Column, values: Floats) -> NDArray[np.bool_]:
    """Which of a target's values are neither missing nor an unknown class."""
    return ~np.isnan(values) if target.is_ordered else values >= 0


def as_numbers(table: Table, target: Column, values: Floats) -> Floats:
    """A target's values as numbers. A class is the number that it spells, or else NaN."""
    if not target.categories:
        return values
    spelt = [parse_number(label, table.decimal_marks[0]) for label in target.categories]
    return np.array(spelt, np.float64)[values.astype(np.intp)]


def _infer_target(
    candidate: Candidate,
    options: DataOptions,
    is_ordered: Callable[[Floats], bool],
    *,
    as_spelt: bool,
) -> Column:
    """The target, with its classes if it has any. A note says which task was chosen."""
    table, cells, task = candidate.table, candidate.cells, options.task
    hint: str | Message = ""
    if task is None:
        task, hint = ("classification", "") if as_spelt else _infer_task(candidate, is_ordered)
    column: Column
    if task == "classification":
        column = _classes(candidate, options.classes, as_spelt=as_spelt)
    elif _holds_only_words(candidate):
        raise InputError(
            Message(
                "The target, {column} of {file}, holds only words: {example} is not a number. "
                "Fit it as classes, or name another column with {--target}.",
                column=column_phrase(candidate.name),
                file=table.path,
                example=quoted(next(iter(filled_counts(cells)))),
            )
        )
    elif cells.dtype == object and Shown in map(type, cells):
        # Predictions go back into the sheet, where a percentage is stored as a fraction.
        column = Number(candidate.name, candidate.position)
    else:
        column = Number.infer(candidate)
    classes = "" if task == "regression" else f", {counted(len(column.categories), 'class')}"
    table.notes.fact(f"Target: {column.name} ({task}{classes}" + hint + ")", column=column.name)
    return column


def _holds_only_words(candidate: Candidate) -> bool:
    if candidate.guess != "category":
        return False
    texts = filled_counts(candidate.cells)
    return bool(texts) and not (are_truths(texts) or any(map(str.isdigit, "".join(texts))))


def _infer_task(
    candidate: Candidate, is_ordered: Callable[[Floats], bool]
) -> tuple[Task, str | Message]:
    """The task, and a hint at the other one if that is possible too."""
    table, cells = candidate.table, candidate.cells
    holds_dates = Date.recognises(candidate)
    if table.labels_are_classes or not (holds_dates or Number.recognises(candidate)):
        return "classification", ""
    if holds_dates and not may_be_dates(cells.to_numpy()):
        raise InputError(
            Message(
                "The target, {column} of {file}, holds dates. Name another column with {--target}, "
                "or pass {--task:classification}.",
                column=column_phrase(candidate.name),
                file=table.path,
            )
        )
    unit = infer_unit(table, cells)
    values = read_numbers(table, cells, unit, Message(", or pass {--task:classification}"))
    distinct = np.unique(known := values[~np.isnan(values)])
    if unit not in ("", YES_OR_NO) or not (distinct == np.round(distinct)).all():
        return "regression", ""
    if 2 <= len(distinct) <= min(FEW_VALUES, len(known) / 2) and not is_ordered(values):
        return "classification", Message("; for a quantity, pass {--task:regression}")
    return "regression", Message("; for classes, pass {--task:classification}")


def _classes(candidate: Candidate, given: tuple[str, ...], *, as_spelt: bool) -> Category:
    """The target with the classes that are `given`, or else with those that its cells hold."""
    table = candidate.table
    counts = candidate.counts if given else _class_counts(candidate, as_spelt=as_spelt)
    lone = [label for label, count in counts.items() if count == 1]
    if lone and len(candidate.cells) >= _FEWEST_ROWS_TO_JUDGE:
        table.notes.warn(
            f"Only one row has the class{'es' if lone[1:] else ''} {listed(lone)}. "
            "Check the spelling, and that the target and the task are right.",
            column=candidate.name,
        )
    return Category.of(candidate, given or in_order(counts, table.decimal_marks[0]))


def _class_counts(candidate: Candidate, *, as_spelt: bool) -> dict[str, int]:
    """The counts of those of the target's texts that are classes."""
    table, counts = candidate.table, candidate.counts
    words = [text for text in counts if not is_number(text)]
    are_numbers = len(words) < len(counts) and all(map(is_missing, words))
    absent = words if are_numbers else [] if as_spelt else _absent_labels(counts)
    counts = {text: count for text, count in counts.items() if text not in absent}
    if doubtful := list(filter(is_missing, counts)):
        table.notes.warn(
            f"The target has classes named {listed(doubtful)}. If they stand for missing labels, "
            "empty those cells.",
            column=candidate.name,
        )
    require_at_most(
        MAX_CLASSES,
        len(counts),
        "classes",
        f"The target, {column_phrase(candidate.name)} of {table.path},",
        Message("Name another column with {--target}, or pass {--task:regression}."),
    )
    remedy = Message("correct those cells, or name them with {--missing}")
    return counts if as_spelt else merged_spellings(candidate, counts, remedy)


def _absent_labels(labels: Collection[str]) -> list[str]:
    """Any label that stands for a missing one, such as the `NA` that R writes beside `yes`.

    A program has one such mark, so several are taken at their word.
    """
    marks = list(filter(is_missing, labels))
    others = [label for label in labels if label not in marks]
    if len(marks) != 1 or len(others) < 2 or marks[0].lower() in _MEANINGFUL:
        return []
    are_regions = all(len(label) == 2 and label.isupper() for label in (*marks, *others))
    return [] if are_regions else marks


def _report_missing(
    table: Table, lines: pd.Index, target: Column, has_any: bool, is_one_of_many: bool
) -> None:
    """Warn of the rows at these `lines`, which lack the target. It is an error if all rows do."""
    if not has_any:
        raise InputError(
            Message(
                "The target, {column} of {file}, has no values. Name another column with "
                "{--target}.",
                column=column_phrase(target.name),
                file=table.path,
            )
        )
    lack = "with no target"
    if is_one_of_many:
        lack = f"for lack of {quoted(target.name)}, from that target's model"
    table.notes.warn(
        f"Left out {counted(len(lines), 'row')} {lack}, the first at {table.row_word} {lines[0]}.",
        column=target.name,
        row=lines[0],
    )
