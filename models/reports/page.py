"""`inspect --html`: one page about a model, which needs no network and runs no script."""

import base64
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from typing import Any

from contnet import __version__
from contnet.errors import counted, listed, visible, written
from contnet.models.reports.figures import effect_pictures, held_out_pictures
from contnet.models.reports.inspection import Inspection, how_read
from contnet.models.reports.metrics import ClassScores, RegressionScores

_COLUMNS_LISTED = 100
_NEEDS_A_FIT = "The release that fitted this model did not keep {}. Fit it again to see this."
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1d2329; background: white;
  max-width: 62rem; margin: auto; padding: 1rem; overflow-wrap: anywhere }
h1 { line-height: 1.2; margin: 2rem 0 .5rem }
h2 { font-size: 1.2rem; margin: 2rem 0 .5rem; border-bottom: 1px solid #ddd; break-after: avoid }
p, li { max-width: 46rem }
ul { padding-left: 1.2rem }
table { border-collapse: collapse }
th, td { text-align: left; vertical-align: top; padding: .3rem .8rem .3rem 0;
  border-bottom: 1px solid #eee; font-variant-numeric: tabular-nums }
th { overflow-wrap: normal }
td:first-child { min-width: 6rem }
.bar { display: block; height: .4rem; background: #0072b2 }
.warnings li::marker { color: #d55e00 }
.pictures { display: grid; gap: 1rem; align-items: start;
  grid-template-columns: repeat(auto-fill, minmax(min(17rem, 100%), 1fr)) }
.pictures.large { grid-template-columns: repeat(auto-fill, minmax(min(22rem, 100%), 1fr)) }
img { width: 100%; break-inside: avoid }
footer { margin-top: 2rem; color: #555; font-size: .85rem }
"""


class _Markup(str):
    """Text that is HTML already. Any other text is escaped wherever it goes."""

    __slots__ = ()


def _tag(name: str, /, *content: str, **attributes: str) -> _Markup:
    def safe(text: str) -> str:
        return text if isinstance(text, _Markup) else escape(visible(text))

    named = "".join(f' {key.rstrip("_")}="{safe(value)}"' for key, value in attributes.items())
    closing = "" if name in ("img", "meta") else f"</{name}>"
    return _Markup(f"<{name}{named}>{''.join(map(safe, content))}{closing}\n")


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> _Markup:
    body = (_tag("tr", *(_tag("td", cell) for cell in row)) for row in rows)
    return _tag("table", _tag("tr", *(_tag("th", name) for name in header)), *body)


def _list(items: Iterable[str], **attributes: str) -> _Markup:
    return _tag("ul", *(_tag("li", item) for item in items), **attributes)


def _pictures(drawn: dict[str, bytes], style: str = "pictures") -> _Markup:
    images = (
        _tag("img", alt=name, src=f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}")
        for name, svg in drawn.items()
    )
    return _tag("div", *images, class_=style)


def model_page(targets: Sequence[Inspection]) -> bytes:
    """The page, with a part for each target."""
    names = ", ".join(target.model.schema.target.name for target in targets)
    head = _tag(
        "head",
        _tag("meta", charset="utf-8"),
        _tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        _tag("meta", **{"http-equiv": "Content-Security-Policy", "content": _POLICY}),
        _tag("title", f"A model of {names}"),
        _tag("style", _Markup(_STYLE)),
    )
    parts = (part for target in targets for part in _about(target))
    body = _tag("body", *parts, _tag("footer", f"Written by contnet {__version__}."))
    return f"<!doctype html>\n{_tag('html', head, body, lang='en')}".encode()


def _about(inspection: Inspection) -> Iterator[_Markup]:
    summary, known = inspection.summary(), inspection.model.provenance
    classes = summary["classes"]
    what = f"one of {counted(len(classes), 'class')} ({listed(classes)})" if classes else "a number"
    yield _tag("h1", f"A model of {summary['target']}")
    yield _tag(
        "p",
        f"It predicts {what} from {counted(len(inspection.ranked), 'column')}, and was fitted to "
        f"{counted(summary['training_rows'], 'row')}.",
    )
    yield _tag("h2", "Warnings")
    if known and known.warnings:
        yield _list(known.warnings, class_="warnings")
    else:
        yield _tag("p", "There were none." if known else _NEEDS_A_FIT.format("them"))
    scores = inspection.held_out_scores()
    yield from _errors(summary, scores)
    if summary["estimate"].get("rmse", 0) is not None:
        yield from _calibration(scores)
    yield from _columns(summary)
    if effects := effect_pictures(inspection):
        yield _tag("h2", "What the main columns do")
        yield _tag(
            "p",
            "Each picture shows the mean prediction as one column is changed in a sample of the "
            "training rows. It describes the model, and not causes in the world.",
        )
        yield _pictures(effects)
    yield _tag("h2", "What was read, and what was ignored")
    unused = [column["name"] for column in summary["columns"] if not column["used"]]
    ignored = {"Not features": summary["left_out"], "Of no use to the model": unused}
    lines = [f"{why}: {listed(names, _COLUMNS_LISTED)}" for why, names in ignored.items() if names]
    yield _list([*(known.facts if known else ()), *lines, *inspection.model.fit.summary().lines])


def _errors(
    summary: dict[str, Any], scores: ClassScores | RegressionScores | None
) -> Iterator[_Markup]:
    estimate, has_classes = summary["estimate"], bool(summary["classes"])
    yield _tag("h2", "The error to expect")
    name = "error_percent" if has_classes else "rmse"
    if estimate[name] is None:
        yield _tag("p", "It is unknown, with so few rows.")
        return

    def spelt(error: float | None) -> str:
        return "not kept" if error is None else f"{error:.2f}%" if has_classes else written(error)

    measure = "Rows given the wrong class" if has_classes else "Root-mean-square error"
    rows = [[measure, spelt(estimate[name]), spelt(estimate[f"baseline_{name}"])]]
    if scores and has_classes:
        own = scores.summary()
        rows += [
            [title, written(value, 3), written(own["baseline"][key], 3)]
            for key, title in {
                "log_loss": "Log loss (lower is better)",
                "roc_auc": "ROC AUC",
            }.items()
            if (value := estimate.get(key, own[key])) is not None
        ]
    plain = "Always the most common class" if has_classes else "Always the mean"
    yield _table(["", "This model", plain], rows)
    yield _tag("p", estimate["method"])


def _calibration(scores: ClassScores | RegressionScores | None) -> Iterator[_Markup]:
    yield _tag("h2", "Calibration")
    if scores is None:
        yield _tag("p", _NEEDS_A_FIT.format("its held-out predictions"))
        return
    yield _tag(
        "p",
        "Each row was predicted without its own target. If the model is honest, the points of the "
        "first picture lie along its diagonal. The model was calibrated on these same rows, so new "
        "rows are a harder test.",
    )
    yield _pictures(held_out_pictures(scores), "pictures large")


def _columns(summary: dict[str, Any]) -> Iterator[_Markup]:
    used = (column for column in summary["columns"] if column["used"])
    columns = sorted(used, key=lambda column: -column["importance"])
    largest = max((column["importance"] for column in columns), default=0) or 1

    def share(size: float) -> _Markup:
        bar = _tag("span", class_="bar", style=f"width: {100 * size / largest:.1f}%")
        return _tag("div", f"{size:.1%}", bar)

    yield _tag("h2", "The columns that matter")
    yield _tag(
        "p",
        "Importance is a column's share in how far the predictions move when it is shuffled. "
        "Columns that say the same thing share theirs.",
    )
    yield _table(
        ["Column", "Importance", "Read as"],
        (
            [own["name"], share(own["importance"]), how_read(own)]
            for own in columns[:_COLUMNS_LISTED]
        ),
    )
    if rest := columns[_COLUMNS_LISTED:]:
        total = sum(column["importance"] for column in rest)
        yield _tag("p", f"And {counted(len(rest), 'more column')}, with {total:.1%}.")
