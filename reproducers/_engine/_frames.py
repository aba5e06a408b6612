"""Result frames: their stored form, and when two of them agree."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
import pandas as pd

from contnet.reproducers._engine._tasks import Rows

Frames: TypeAlias = Mapping[str, pd.DataFrame]


@dataclass(frozen=True)
class Tolerance:
    absolute: float = 0.0
    relative: float = 0.0


ROUNDING = Tolerance(absolute=1e-10, relative=2e-5)
"""A change in the last of the six stored digits."""


@dataclass(frozen=True)
class Layout:
    """How to compare two versions of a frame.

    `keys` identify a row; with none, its position does. `tolerances` are for `check`, and a
    column without one must agree to `ROUNDING`. `noise` columns, such as a residual, differ
    between machines and are never compared. `check` passes over a frame that is not `checked`.
    """

    keys: Sequence[str] = ()
    tolerances: Mapping[str, Tolerance] = field(default_factory=dict)
    noise: Sequence[str] = ()
    checked: bool = True


def to_csv(frame: pd.DataFrame) -> bytes:
    return frame.to_csv(index=False, float_format=_rounded, lineterminator="\n").encode()


def from_csv(content: bytes) -> pd.DataFrame:
    frame = pd.read_csv(io.BytesIO(content), keep_default_na=False, na_values=[""])
    for name in frame.select_dtypes(float):  # Older pandas can parse 1e-12 a last bit off.
        frame[name] = [float(_rounded(value)) for value in frame[name].tolist()]
    return frame


def stored_form(frame: pd.DataFrame) -> pd.DataFrame:
    return from_csv(to_csv(frame))


def as_cell(frames: Frames, *, trusted: bool = True) -> Rows:
    """Whole frames as the result of one cell, for work that is not worth dividing."""
    return [
        {"name": name, "csv": to_csv(frame).decode(), "trusted": trusted}
        for name, frame in frames.items()
    ]


def from_cell(rows: Rows) -> Frames:
    return {row["name"]: from_csv(row["csv"].encode()) for row in rows}


def _rounded(value: object) -> str:
    return repr(float(f"{value:.6g}") + 0.0)


def disagreements(
    new: pd.DataFrame, stored: pd.DataFrame, layout: Layout, *, subset: bool = False
) -> list[str]:
    """A line for each value of `new` that `stored` does not bear out, and each unmatched row."""
    if absent := [name for name in new.columns if name not in stored.columns]:
        return [f"the stored file has no column {', '.join(absent)}"]
    new, stored = _labelled(new, layout), _labelled(stored, layout)
    if stored.index.has_duplicates:
        return [
            f"{label}: stored more than once" for label in stored.index[stored.index.duplicated()]
        ]
    found = [f"{label}: not in the stored file" for label in new.index.difference(stored.index)]
    if not subset:
        found += [
            f"{label}: stored, but not computed" for label in stored.index.difference(new.index)
        ]
    new = new[new.index.isin(stored.index)]
    for name in new.columns.difference([*layout.keys, *layout.noise], sort=False):
        ours, theirs = new[name], stored[name].loc[new.index]
        for label in new.index[~_agree(ours, theirs, layout.tolerances.get(name, ROUNDING))]:
            found.append(f"{label}: {name} is {ours[label]}, stored as {theirs[label]}")
    return found


def _labelled(frame: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    if not layout.keys:
        return frame.set_axis([f"row {number + 1}" for number in range(len(frame))])
    labels = [
        " ".join(
            f"{key}={value:g}" if isinstance(value, int | float) else f"{key}={value}"
            for key, value in zip(layout.keys, row, strict=True)
            if not pd.isna(value)
        )
        for row in frame[list(layout.keys)].itertuples(index=False)
    ]
    return frame.set_axis(labels)


def _agree(ours: pd.Series, theirs: pd.Series, tolerance: Tolerance) -> np.ndarray:
    if not pd.api.types.is_numeric_dtype(ours):
        return np.asarray((ours == theirs) | (ours.isna() & theirs.isna()), bool)
    numbers = pd.to_numeric(theirs, errors="coerce").to_numpy(float)
    return np.isclose(
        ours.to_numpy(float), numbers, tolerance.relative, tolerance.absolute, equal_nan=True
    )
