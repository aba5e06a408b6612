"""A second file that holds the target: finding its columns, and joining them to the table."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import pandas as pd

from contnet.data.cells.values import clean_text, distinct_texts, is_number, parse_number
from contnet.data.formats.delimited import ONE_COLUMN
from contnet.data.formats.header import usual
from contnet.data.table import LABEL, Table, name_key, numbered_name
from contnet.errors import InputError, counted, listed, quoted

_PAIR = re.compile(r"\d+[, ]\d{3}(\.\d*)?")


def labels_separator(sample: list[str], wanted: Sequence[str], decimal_marks: str) -> str:
    """What parts the columns, if anything does: one label may hold a space or a comma."""
    if not sample or name_key(sample[0]) in map(name_key, wanted):
        return ONE_COLUMN
    for separator in "\t;|, ":
        lines = [line.strip() if separator == " " else line for line in sample]
        try:
            rows = list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
        except csv.Error:
            continue
        width = usual([len(row) for row in rows])
        split = [row for row in rows if len(row) == width]
        if width < 2:
            continue
        if wanted and set(map(name_key, wanted)) <= set(map(name_key, split[0])):
            return separator
        are_numbers = all(is_number(separator.join(row)) for row in split)
        if are_numbers and (len(rows[0]) == 1 or decimal_marks == ","):
            continue  # As 1,5 is below a single name, or beside a table with decimal commas.
        if separator == " ":
            keys, last = ({row[at] for row in split[1:]} for at in (0, -1))
            if len(last) > 1 and len(keys) == len(split) - 1 and all(map(is_number, keys)):
                return separator
        elif len(rows[0]) > 1 or len(split) > 0.9 * len(rows):
            return separator
    return ONE_COLUMN


def with_labels(table: Table, labels: Table, wanted: Sequence[str] = ()) -> Table:
    """The table, then the only column of `labels` or those of its columns that are `wanted`."""
    is_choice = len(labels.names) > 1
    asked: Sequence[str | None] = wanted or (None,)
    if not wanted and labels.has_header and labels.names[:-1] == (numbered_name(0),):
        asked = labels.names[1:]  # The other column holds the row numbers of pandas or R.
    chosen = [_position(labels, name) for name in asked] if is_choice else [0]
    if labels.decimal_marks == "," != table.decimal_marks:
        raise InputError(
            f"The labels in {labels.path} have decimal commas, unlike {table.path}. "
            "Use one decimal mark, or pass --decimal comma."
        )
    table.notes.warnings += labels.notes.warnings
    names, categorical = list(table.names), set(table.categorical)
    for at in chosen:
        name = labels.names[at] if labels.has_header or is_choice else LABEL
        while name in names:
            name += "'"
        names.append(name)
        if labels.names[at] in labels.categorical:
            categorical.add(name)
    return replace(
        table,
        names=tuple(names),
        blocks=_joined(table, labels, chosen),
        has_labels=True,
        labels_are_classes=labels.format == "IDX",
        chosen_labels=tuple(names[len(table.names) :]) * is_choice,
        categorical=frozenset(categorical),
    )


def _position(labels: Table, wanted: str | None) -> int:
    """By name, less the mark that set it apart from a feature's, and then by position."""
    names = labels.names
    if wanted is not None:
        if (wanted := clean_text(wanted)) in names:
            return names.index(wanted)
        key = name_key(wanted.rstrip("'"))
        if len(alike := [at for at, name in enumerate(names) if name_key(name) == key]) == 1:
            return alike[0]
        if wanted.isdecimal() and len(wanted) < 10 and 1 <= int(wanted) <= len(names):
            return int(wanted) - 1
    problem = f"The labels in {labels.path} have {len(names):,} columns: {listed(names, 20)}."
    if wanted is not None:
        raise InputError(f"{problem} None is the target, {quoted(wanted)}.")
    if labels.format.startswith(".npz"):
        raise InputError(f"{problem} Give one label or number for each row.")
    doubt = labels.format.startswith("comma") and not labels.has_header
    raise InputError(
        f"{problem} Name the target with --target."
        + " If a line is one label, put it in quotes; for decimal commas, pass --decimal comma."
        * doubt
    )


def _joined(table: Table, labels: Table, chosen: list[int]) -> Iterator[pd.DataFrame]:
    columns, rows = pd.concat(labels.blocks), 0
    if labels.format == "one column" and labels.has_header:
        _warn_of_pairs(table, labels, columns[0])
    keys = [
        at
        for at, name in enumerate(labels.names)
        if labels.has_header and table.has_header and at not in chosen
        if name in table.names and columns[at].is_unique
    ]
    for block in table.blocks:
        if (rows := rows + len(block)) <= len(columns):
            beside = columns.iloc[rows - len(block) : rows]
            for at in keys[:1]:
                _require_same_order(table, block, labels, beside[at], labels.names[at])
            for offset, at in enumerate(chosen):
                block[len(table.names) + offset] = beside[at].set_axis(block.index)
            yield block
    if rows != len(columns):
        raise InputError(
            f"{table.path} has {counted(rows, 'row')}, but {labels.path} has "
            f"{counted(len(columns), 'label')}. Give one label for each row."
        )


def _warn_of_pairs(table: Table, labels: Table, cells: pd.Series) -> None:
    """Each line may as well be an identifier and a label, below a header that lacks a name."""
    if all(map(_PAIR.fullmatch, cells)):
        table.notes.warnings.append(
            f"Read {quoted(cells.iloc[0])} in {labels.path} as one number with its thousands "
            "marked, since the header has one name. If it is two cells, name both. If the comma "
            "is a decimal mark, pass --decimal comma."
        )


def _require_same_order(
    table: Table, block: pd.DataFrame, labels: Table, keys: pd.Series, name: str
) -> None:
    """Rows are paired by position, so an identifier that both files have must agree."""
    at = table.names.index(name)
    (ours, our_rows), (theirs, their_rows) = distinct_texts(block[at]), distinct_texts(keys)
    for row, i, j in zip(block.index, our_rows, their_rows, strict=True):
        if ours[i] != theirs[j]:
            number = parse_number(ours[i], ".")
            if number is None or number != parse_number(theirs[j], "."):
                raise InputError(
                    f"{table.place(row, at)} is {quoted(ours[i])}, but {labels.path} has "
                    f"{quoted(theirs[j])} in that place. Put both files in the same order."
                )
