"""Which column of a table plays which role, from the names and positions that the user gave."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from contnet.data.cells.values import clean_text
from contnet.data.table import ReadOptions, Table, column_phrase, name_key
from contnet.errors import InputError, did_you_mean, quoted
from contnet.models.table.schema import Task


@dataclass(frozen=True)
class DataOptions:
    """What the user said about the columns. Each is given by its name or 1-based position."""

    target: str | None = None
    task: Task | None = None
    drop: Sequence[str] = ()
    categorical: Sequence[str] = ()
    standardize: bool = True
    reading: ReadOptions = field(default_factory=ReadOptions)
    group: str | None = None
    time: str | None = None
    further_targets: Sequence[str] = ()
    weight: str | None = None
    balance_classes: bool = False

    def __post_init__(self) -> None:
        if self.group is not None and self.time is not None:
            raise InputError("Give --group or --time, not both.")


def find_roles(table: Table, options: DataOptions) -> tuple[list[int], list[int], set[int]]:
    """The positions of the targets, the features, and the columns declared to be categories."""
    last = len(table.names) - 1
    dropped = {find_column(table, name, "--drop") for name in options.drop}
    if options.target is not None:
        target = find_column(table, options.target, "--target")
    elif table.holds_only_features and not table.has_labels:
        raise InputError(
            f"{table.path} holds features but no labels. Pass --labels FILE, or --target COL."
        )
    else:
        target = last
    targets = [target, *(find_column(table, name, "--target") for name in options.further_targets)]
    for target in targets:
        column = column_phrase(table.names[target])
        if table.has_labels and target != last and table.names[target] not in table.chosen_labels:
            raise InputError(f"The labels are the target of {table.path}. Leave out --target.")
        if target in dropped:
            raise InputError(
                f"Cannot drop the target, {column}. Name another target with --target."
            )
        if targets.count(target) > 1:
            raise InputError(f"--target names {column} twice. Name each target once.")
    for flag, name in (("--group", options.group), ("--weight", options.weight)):
        if name is not None:
            dropped.add(find_column(table, name, flag))
    features = sorted(set(range(last + 1)) - dropped - set(targets))
    if not features:
        raise InputError(
            f"{table.path} has no column to learn from besides the target. Separate its columns "
            "with commas, semicolons, tabs or spaces, and keep at least one."
        )
    categorical = {find_column(table, name, "--categorical") for name in options.categorical}
    return targets, features, categorical


def find_other_column(
    table: Table, wanted: str | None, flag: str, targets: list[int]
) -> int | None:
    position = None if wanted is None else find_column(table, wanted, flag)
    if position is not None and position in targets:
        raise InputError(
            f"{flag} names the target, {column_phrase(table.names[position])}. "
            "Name another column, or another target with --target."
        )
    return position


def find_column(table: Table, wanted: str, flag: str) -> int:
    """By exact name, then by a name that differs in case or spacing, then by position."""
    wanted = clean_text(wanted)
    if wanted in table.names:
        return table.names.index(wanted)
    alike = [at for at, name in enumerate(table.names) if name_key(name) == name_key(wanted)]
    if len(alike) == 1:
        return alike[0]
    if wanted.isdecimal() and len(wanted) < 10 and 1 <= int(wanted) <= len(table.names):
        return int(wanted) - 1
    hint = f"Give a position from 1 to {len(table.names)}."
    if table.has_header and not wanted.lstrip("-").isdecimal():
        hint = did_you_mean(wanted, table.names)
    raise InputError(f"{flag}: {table.path} has no column {quoted(wanted)}. {hint}")
