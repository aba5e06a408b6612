"""What `contnet export` prints: what was lost, and what the file still holds."""

import math

from contnet.data.table import listed_columns
from contnet.errors import quoted, written
from contnet.models.columns.kinds.text import Text
from contnet.models.export.pooling import FEWEST_ROWS
from contnet.models.model import TableModel
from contnet.models.target.model import TargetModel


def export_lines(full: TableModel, small: TableModel) -> list[str]:
    """Give the lines about the model `small`, which was exported from `full`."""
    lines = []
    for model in small.per_target:
        name = f" of {quoted(model.name)}" if len(small.per_target) > 1 else ""
        lines += _loss_lines(model, name)
    for before, after in zip(full.per_target, small.per_target, strict=True):
        if len(after.subjects) < len(before.subjects):
            lines.append(
                "Without the training rows it cannot tell a new subject or a later time, so its "
                "intervals and probabilities are too sure of those. Use the full model for them."
            )
            break
    if any(each.recall for each in full.per_target):
        lines.append(
            "A copy of a training row may lose more, since only the full model has its targets."
        )
    return [*lines, *_left_out_lines(full, small), *_contents_lines(small)]


def _loss_lines(model: TargetModel, name: str) -> list[str]:
    claim, full = model.claim, model.provenance.full_claim
    assert full is not None
    if math.isnan(claim.error):
        return [f"Error{name} on new rows: unknown, with so few rows"]

    def beside_full(measure: str, own: float, before: float) -> str:
        more = f", so {own / before - 1:.1%} more" if before > 0 else ""
        return f"{measure} on new rows: {written(own)} (full model: {written(before)}{more})"

    if not model.classes:
        return [beside_full(f"RMSE{name}", claim.error, full.error)]
    lines = [f"Error on new rows: {claim.error:.2%} (full model: {full.error:.2%})"]
    if not math.isnan(claim.log_loss):
        lines.append(beside_full("Log loss", claim.log_loss, full.log_loss))
    return lines


def _left_out_lines(full: TableModel, small: TableModel) -> list[str]:
    pairs = zip(full.schema.features, small.schema.features, strict=True)
    lost = {old.name: len(old.categories) - len(new.categories) for old, new in pairs}
    if not (total := sum(lost.values())):
        return []
    rare = "1 rare category" if total == 1 else f"{total:,} rare categories"
    names = listed_columns([name for name, count in lost.items() if count])
    return [f"Left out, and read as missing from now on: {rare} of {names}"]


def _contents_lines(model: TableModel) -> list[str]:
    features = model.schema.features
    held = ["the network's weights", "the columns' names, ranges, spreads and correlations"]
    if model.schema.classes:
        held.append("the names of the classes")
    if any(column.categories for column in features):
        held.append(f"the names of categories that {FEWEST_ROWS} rows or more have")
    if texts := [column.name for column in features if isinstance(column, Text)]:
        held.append(f"hashes of the words that several texts of {listed_columns(texts)} share")
    return [
        f"The file holds no training row, target or text. It does hold {'; '.join(held)}.",
        "That is no formal guarantee of privacy: the network predicts a training row better than "
        "a new one.",
    ]
