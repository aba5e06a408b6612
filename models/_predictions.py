"""Predictions as CSV."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence

from contnet._errors import InputError
from contnet._types import Floats, Progress
from contnet.data._readers._cells import is_number
from contnet.data._readers._table import Table, listed
from contnet.models._batches import read_batches
from contnet.models._model import Model


def prediction_csv(
    model: Model, table: Table, progress: Progress, *, proba: bool, interval: float | None
) -> Iterator[tuple[int, bytes]]:
    """Consecutive parts of the CSV file, each with its number of rows."""
    classes = model.schema.target.categories
    if proba and not classes:
        raise InputError("--proba is for classes, and this is a regression model. Try --interval.")
    if interval is not None and classes:
        raise InputError("--interval is for regression, and this model has classes. Try --proba.")
    labels = [as_spreadsheet_text(label) for label in classes]
    if changed := [label for label in classes if as_spreadsheet_text(label) != label]:
        table.notes.facts.append(
            f"Written after an apostrophe, so that no spreadsheet runs them: {listed(changed)}"
        )
    header = ["prediction"]
    header += [f"probability_{label}" for label in classes] if proba else []
    estimator, offsets = model.estimator, []
    if interval is not None:
        (radius,) = estimator._interval_radius(interval)
        header, offsets = [*header, "lower", "upper"], [-radius, radius]

    pending = _csv([header])  # Held back until the first rows prove readable.
    for batch in read_batches(table, model.schema, model.preprocessing, progress):
        if proba:
            shares = estimator.predict_proba(batch.matrix)
            predicted, extra = shares.argmax(axis=1), [_spelt(share, 6) for share in shares.T]
        else:
            predicted = estimator.predict(batch.matrix)
            extra = [_spelt(predicted + offset) for offset in offsets]
        columns = [[labels[index] for index in predicted] if classes else _spelt(predicted), *extra]
        yield len(predicted), pending + _csv(zip(*columns, strict=True))
        pending = b""


def as_spreadsheet_text(label: str) -> str:
    """The label, after an apostrophe if a spreadsheet would take it for a formula."""
    is_formula = label.startswith(tuple("=+-@")) and label not in ("+", "-")
    return f"'{label}" if is_formula and not is_number(label) else label


def _spelt(numbers: Floats, digits: int = 15) -> list[str]:
    return [f"{number:.{digits}g}" for number in numbers.tolist()]


def _csv(rows: Iterable[Sequence[str]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()
