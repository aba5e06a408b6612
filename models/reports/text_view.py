"""A model's summary in words: the lines that `fit` and `inspect` print, and the page quotes."""

from contnet.arrays import root_mean_square
from contnet.errors import counted, listed, quoted, written
from contnet.models.reports.summary import FixedPrior, Summary

_HOW_HELD_OUT = {
    "rows": "each predicted from all the others",
    "groups": "each predicted without its group",
    "time": "the latest, predicted from the earlier ones",
}
_HOW_LAMBDA_WAS_CHOSEN = {
    "rows": "leave-one-out",
    "groups": "holding out groups",
    "time": "holding out later rows",
}
_OTHER_QUESTIONS = {"groups": ("new", "--group"), "time": ("later", "--time")}
_SCALES = {"log": "logarithm", "root": "square root"}
_COLUMNS_NAMED = 6
_SUSPECTS_NAMED = 5
_ALL_LEARNED = 0.995
"""From this share of learned priors on, the fixed prior's share would be printed as 0%."""


def fit_lines(summary: Summary, row_word: str) -> list[str]:
    """Give the lines that `fit` prints. The `row_word` is "line" for a text file, or else "row"."""
    lines = _positive_lines(summary, " (for the other, pass --positive)")
    lines += [*error_lines(summary), *other_error_lines(summary), *_importance_lines(summary)]
    if summary.suspect_lines:
        lines.append(_suspects_line(summary, summary.suspect_lines, row_word))
    if summary.fixed_prior:
        lines += _kernel_lines(summary, summary.fixed_prior)
    return lines


def brief_lines(summary: Summary) -> list[str]:
    """Say what a model predicts, how well, and from what, for a notebook."""
    return [*_opening_lines(summary), *_estimate_lines(summary), *_importance_lines(summary)]


def inspect_lines(summary: Summary, file_bytes: int | None) -> list[str]:
    """Give the lines that `inspect` prints above its table of columns."""
    schema = summary.schema
    rows = "no training rows" if summary.units else counted(summary.stored_rows, "distinct row")
    size = f", in {counted(file_bytes, 'byte')}" if file_bytes else ""
    lines = [
        *_opening_lines(summary),
        *_estimate_lines(summary),
        *method_lines(summary),
        f"Size: {rows}{size}",
    ]
    if summary.left_out:
        lines.append(f"Not features: {listed(summary.left_out)}")
    if schema.missing:
        lines.append(f"Also read as missing: {listed(schema.missing)}")
    if schema.decimal_mark == ",":
        lines.append("Decimal mark: comma")
    return lines


def method_lines(summary: Summary) -> list[str]:
    """Say how the model was fitted, for `inspect` and the page."""
    if summary.units:
        units = " and ".join(map(str, summary.units))
        lines = [f"Exported: a network of {units} relu units, which imitates the full model"]
    elif prior := summary.fixed_prior:
        lines = ["Prior: fixed", *_kernel_lines(summary, prior), _solve_line(summary, prior)]
    elif summary.prior == "fixed":
        lines = ["Prior: fixed, since a learned one did no better on held-out rows"]
    elif summary.learned_share < _ALL_LEARNED:
        lines = [f"Prior: learned, blended with {1 - summary.learned_share:.0%} of the fixed one"]
    else:
        lines = ["Prior: learned"]
    if summary.neighbourhoods > 1:
        where = f", in {counted(summary.regions, 'region')}" if summary.regions else ""
        fits = counted(summary.neighbourhoods, "overlapping neighbourhood")
        lines.append(f"Local fits: {fits}{where}")
    if summary.scale in _SCALES:
        lines.append(f"Target's scale: {_SCALES[summary.scale]}")
    if summary.merged_rows:
        lines.append(f"Merged: {counted(summary.merged_rows, 'row')} with another row's features")
    if summary.recalled_rows:
        lines.append(
            f"Duplicates: a new row that equals one of {counted(summary.recalled_rows, 'row')} "
            "is predicted from that row's own targets"
        )
    return lines


def how_judged(summary: Summary, noun: str = "training row") -> str:
    """Say, in a sentence or two, which rows the error was measured on."""
    estimate = summary.estimate
    rows = counted(estimate.rows, noun)
    if summary.units:
        return f"That is the full model's error on {rows} held out, plus what the export lost."
    margin = " With so few rows, it includes a margin for chance." * estimate.has_margin
    if reach := estimate.reach:
        now = ", at today's size of the series" * (summary.model.link.name != "plain")
        how = f"That is on {rows}, forecast from rolling origins up to {reach} ahead{now}.{margin}"
        if (now or margin) and (held_out := summary.model.held_out):
            errors = (held_out.predictions[:, 0] - held_out.targets)[held_out.judged]
            own = error_figure(root_mean_square(errors), summary)
            return f"{how} The RMSE of those rows themselves is {own}."
        return how
    unseen = "" if summary.fixed_prior else " that the prior had not seen"
    return f"That is on {rows}{unseen}, {_HOW_HELD_OUT[estimate.validation]}.{margin}"


def other_error_lines(summary: Summary) -> list[str]:
    """Give the errors for new subjects and for later rows, with the flags that fit for them."""
    measure, answer = ("Error", "most common class") if summary.classes else ("RMSE", "mean")
    lines = []
    for estimate in summary.other_estimates:
        if estimate.error is None or estimate.baseline_error is None or estimate.column is None:
            continue
        name, (kind, flag) = quoted(estimate.column), _OTHER_QUESTIONS[estimate.validation]
        remedy = f"pass {flag} {name}"
        if estimate.further_columns:
            name = f"subject, as told by {listed([estimate.column, *estimate.further_columns])}"
            remedy = f"add a column that names the subjects, and pass it as {flag}"
        lines.append(
            f"{measure} for a {kind} {name}: {error_figure(estimate.error, summary)} (always the "
            f"{answer}: {error_figure(estimate.baseline_error, summary)}). "
            f"To fit for that, {remedy}."
        )
    return lines


def error_figure(error: float, summary: Summary) -> str:
    """Write an error as a percentage of the rows or, for a number, in the target's units."""
    return f"{error:.2%}" if summary.classes else written(error)


def percent(share: float) -> str:
    """Write a share as a percentage, with digits enough for a very small one."""
    return f"{written(100 * share, 3)}%"


def on_one_line(text: str) -> str:
    """Give a name or a label as it is or, if it would break its line, with escapes."""
    return text if text.isprintable() else repr(text)


def _opening_lines(summary: Summary) -> list[str]:
    schema, classes = summary.schema, summary.classes
    kind = f", {counted(len(classes), 'class')}: {listed(classes)}" if classes else ""
    header = "with a header" if schema.has_header else "with no header"
    return [
        f"Target: {on_one_line(summary.target)} ({schema.task}{kind})",
        f"Trained on: {counted(summary.training_rows, 'row')} and "
        f"{counted(len(schema.features), 'feature')}, from a table {header}",
        *_positive_lines(summary),
    ]


def _positive_lines(summary: Summary, advice: str = "") -> list[str]:
    """Name the positive class, and say how well the held-out rows of that class are ranked.

    The `advice` is added if the user did not name the class.
    """
    if summary.positive is None:
        return []
    line = f"Positive class: {quoted(summary.positive)}"
    if shares := summary.model.target.means:
        line += f", in {percent(shares[summary.classes.index(summary.positive)])} of the rows"
    line += advice if summary.model.named_positive is None else ""
    if not (ranking := summary.ranking):
        return [line]
    return [
        line,
        f"Held-out AUC: {ranking.auc:.3f} (guessing: 0.5)",
        f"Held-out average precision: {written(ranking.average_precision, 3)} "
        f"(guessing: {written(ranking.share, 3)})",
    ]


def _kernel_lines(summary: Summary, prior: FixedPrior) -> list[str]:
    solve, kernel = prior.solve, prior.kernel
    if prior.sigma:
        kernel = f"{kernel.capitalize()}, σ = {written(prior.sigma)}"
    source = "as given"
    if solve.search_rows:
        way = _HOW_LAMBDA_WAS_CHOSEN[summary.estimate.validation]
        some = "" if solve.search_rows == summary.training_rows else "a subsample of "
        source = f"chosen by {way} on {some}{counted(solve.search_rows, 'row')}"
    return [
        f"Kernel: {kernel}, on {counted(prior.inputs, 'input')}",
        f"λ: {written(prior.lam, 3)}, {source}",
    ]


def _solve_line(summary: Summary, prior: FixedPrior) -> str:
    solve = prior.solve
    steps = f", {counted(solve.steps, 'step')}" if solve.solver == "iterative" else ""
    return (
        f"Solve: {solve.solver} ({solve.method}{steps}) on "
        f"{counted(summary.training_rows, 'row')}, relative residual {solve.residual:.1e}"
    )


def _importance_lines(summary: Summary) -> list[str]:
    columns = summary.used_columns
    if not any(each.importance for each in columns):
        return ["Columns that matter: none"]
    if not summary.beats_chance:
        return ["Columns that matter: none beyond chance"]
    named = [f"{quoted(each.name)} {each.importance:.0%}" for each in columns[:_COLUMNS_NAMED]]
    if rest := columns[_COLUMNS_NAMED:]:
        named.append(f"{len(rest):,} more {sum(each.importance for each in rest):.0%}")
    return [f"Columns that matter: {', '.join(named)}"]


def error_lines(summary: Summary) -> list[str]:
    estimate = summary.estimate
    is_leave_one_out = summary.fixed_prior is not None and estimate.validation == "rows"
    kind = "Leave-one-out" if is_leave_one_out else "Held-out"
    if estimate.error is None or estimate.baseline_error is None:
        return [f"{kind} error: unknown, with so few rows"]
    measure = "error" if summary.classes else "RMSE"
    error = error_figure(estimate.error, summary)
    baseline = error_figure(estimate.baseline_error, summary)
    lines = [f"{kind} {measure}: {error} ({summary.baseline}: {baseline})"]
    if estimate.log_loss is not None:
        lines.append(f"Held-out log loss: {written(estimate.log_loss)}")
    if not is_leave_one_out:
        lines.append(how_judged(summary, "row"))
        if estimate.reach and estimate.error > estimate.baseline_error:
            lines.append("Those forecasts lost to the seasonal naive one, which repeats the past.")
        if summary.regions and estimate.validation == "time":
            lines.append("Those forecasts were made from the sample alone.")
    elif estimate.rows < summary.training_rows:
        calibrated = "probabilities" if summary.classes else "intervals"
        rows = counted(estimate.rows, "row")
        lines.append(f"That error and the {calibrated} come from a subsample of {rows}.")
        lines.append("The model uses every row, so it is likely to do better.")
    if summary.recalled_rows:
        lines.append("The error is that on new rows, and not on copies of training rows.")
    return lines


def _suspects_line(summary: Summary, lines: list[int], row_word: str) -> str:
    title = f"Targets {'in the sample ' if summary.regions else ''}that look wrong"
    word = row_word if len(lines) == 1 else f"{row_word}s"
    where = f"{word} {', '.join(map(str, lines[:_SUSPECTS_NAMED]))}"
    if len(lines) <= _SUSPECTS_NAMED:
        return f"{title}: {where}"
    return f"{title}: {len(lines):,}, most of all at {where} (see --held-out)"


def _estimate_lines(summary: Summary) -> list[str]:
    error, log_loss = summary.estimate.error, summary.estimate.log_loss
    if error is None:
        return ["Estimated error: unknown, with so few rows"]
    line = f"Estimated {'error' if summary.classes else 'RMSE'}: {error_figure(error, summary)}"
    if (baseline := summary.estimate.baseline_error) is not None:
        line += f" ({summary.baseline}: {error_figure(baseline, summary)})"
    if log_loss:
        line += f", log loss {written(log_loss)}"
    return [line, how_judged(summary), *other_error_lines(summary)]
