"""A model's summary as JSON, for `fit --json` and `inspect --json`. Programs rely on these keys."""

from dataclasses import asdict
from typing import Any

from contnet.data.files import MAX_CATEGORIES
from contnet.models.reports.column_summary import ColumnSummary
from contnet.models.reports.summary import FixedPrior, Summary
from contnet.models.reports.text_view import how_judged

_CATEGORIES_LISTED = 12
"""So many are listed of a column that has more than `MAX_CATEGORIES`."""


def fit_json(summary: Summary) -> dict[str, Any]:
    """Give what `fit --json` says of one target. A value that does not apply is None.

    The command prints one object, with the `model` file's name, the table's `notes` and `warnings`,
    and a list of these in `targets`. It adds each one's own `notes` and, with `--test`, `test`.

    - `merged_rows` have another row's features. A new row that equals one of the `recalled_rows` is
      predicted from that row's own targets.
    - `learned_share` is the learned prior's part in the blend, and `neighbourhoods` counts the
      local fits. `fixed_prior` describes the solve of a fit with the paper's prior.
    - `error` is the RMSE or the share of wrong classes, and `baseline_error` the baseline's. They
      rest on `judged_rows` rows. `validation` says what was held out: rows, groups or time.
    - `roc_auc`, `average_precision` and `gains` are those of the positive class.
    - `other_errors` are those for new subjects or later rows, each with its `column`.
    - `look_wrong` lists the lines whose targets look wrong.
    """
    estimate = summary.estimate
    return {
        "target": summary.target,
        "task": summary.schema.task,
        "classes": summary.classes,
        "positive": summary.positive,
        "rows": summary.training_rows,
        "merged_rows": summary.merged_rows,
        "recalled_rows": summary.recalled_rows,
        "prior": summary.prior,
        "learned_share": summary.learned_share,
        "neighbourhoods": summary.neighbourhoods,
        "importances": {column.name: column.importance for column in summary.columns},
        "error": estimate.error,
        "baseline_error": estimate.baseline_error,
        "log_loss": estimate.log_loss,
        **_ranking(summary),
        "validation": estimate.validation,
        "judged_rows": estimate.rows,
        "horizon": estimate.horizon,
        "other_errors": _other_errors(summary),
        "scale": None if summary.classes else summary.scale,
        "fixed_prior": _fixed_prior(summary.fixed_prior) if summary.fixed_prior else None,
        "look_wrong": summary.suspect_lines,
    }


def inspect_json(summary: Summary, file_bytes: int | None) -> dict[str, Any]:
    """Give what `inspect --json` says of one target."""
    schema = summary.schema
    settings: dict[str, float | None] = {"learned_share": summary.learned_share}
    if summary.fixed_prior:
        settings = {"sigma": summary.fixed_prior.sigma, "lambda": summary.fixed_prior.lam}
    return {
        "task": schema.task,
        "target": summary.target,
        "classes": summary.classes,
        "positive": summary.positive,
        "training_rows": summary.training_rows,
        "stored_rows": summary.stored_rows,
        "exported": summary.model.is_exported,
        "prior": summary.prior,
        "kernel": summary.kernel,
        **{name: value for name, value in settings.items() if value is not None},
        "estimate": _estimate(summary),
        "importance_from": "predictions",
        "columns": [_column(column) for column in summary.columns],
        "left_out": summary.left_out,
        "has_header": schema.has_header,
        "decimal_mark": schema.decimal_mark,
        "missing": schema.missing,
        "file_bytes": file_bytes,
    }


def _fixed_prior(prior: FixedPrior) -> dict[str, Any]:
    return {
        "kernel": prior.kernel,
        "sigma": prior.sigma,
        "inputs": prior.inputs,
        "lambda": prior.lam,
        **asdict(prior.solve),
    }


def _estimate(summary: Summary) -> dict[str, Any]:
    estimate = summary.estimate
    error, baseline = estimate.error, estimate.baseline_error
    figures = {"rmse": error, "baseline_rmse": baseline}
    if summary.classes:
        figures = {"error_percent": _percent(error), "baseline_error_percent": _percent(baseline)}
    if estimate.log_loss is not None:
        figures["log_loss"] = estimate.log_loss
    if summary.classes:
        figures |= _ranking(summary)
    return {
        **figures,
        "held_out": estimate.validation,
        "rows": estimate.rows,
        "method": how_judged(summary),
        "others": _other_errors(summary),
    }


def _ranking(summary: Summary) -> dict[str, Any]:
    ranking = summary.ranking
    return {
        "roc_auc": ranking.auc if ranking else None,
        "average_precision": ranking.average_precision if ranking else None,
        "gains": list(map(asdict, ranking.gains)) if ranking else None,
    }


def _other_errors(summary: Summary) -> list[dict[str, Any]]:
    keys = "validation", "column", "further_columns", "rows", "error", "baseline_error", "log_loss"
    return [{key: getattr(each, key) for key in keys} for each in summary.other_estimates]


def _percent(share: float | None) -> float | None:
    return None if share is None else 100 * share


def _column(column: ColumnSummary) -> dict[str, Any]:
    count = len(column.categories)
    return {
        "name": column.name,
        "kind": column.kind,
        "unit": column.unit,
        "date_order": column.date_order,
        "categories": column.categories[: count if count <= MAX_CATEGORIES else _CATEGORIES_LISTED],
        "category_count": count,
        "range": column.ends,
        "used": column.used,
        "importance": column.importance,
    }
