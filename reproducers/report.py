"""`results/README.md`: the stored tables and figures, and a ledger of the paper's claims."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from contnet.data.files import write_files
from contnet.errors import InputError
from contnet.reproducers.config import Config
from contnet.reproducers.experiment import (
    Claim,
    Experiment,
    Verdict,
    escape_markdown,
    markdown_table,
)
from contnet.reproducers.runner import experiments
from contnet.reproducers.store import Frames, ResultFolder, frames_in

_SIGNATURE = "`contnet reproduce` writes"
_OPENING = f"""\
# Results

*Continuous Neural Networks* (Le Roux and Bengio, 2007), recomputed. {_SIGNATURE} this
page from the CSV files beside it, verdicts included, and `contnet check` recomputes them. The paper
does not state the protocol of its two tables: the one used here is inferred.
"""


def write_report(results: Path) -> Path:
    """Bring the report up to date with what is stored, whichever run stored it."""
    path, content = results / "README.md", report_text(results).encode()
    old = path.read_bytes() if path.is_file() else b""
    if old and _SIGNATURE.encode() not in old:
        raise InputError(
            f"{path} was not written by contnet. Move it, and run again for the report."
        )
    if old != content:
        write_files({path: content})
    return path


def report_text(results: Path) -> str:
    claims: list[tuple[Claim, str]] = []
    sections: list[str] = []
    contents, missing = [], []
    for experiment in experiments():
        name, title, config = experiment.name, experiment.title, experiment.config()
        if frames := _stored(ResultFolder(results / name), name, config):
            claims += [(claim, name) for claim in experiment.claims(config, frames)]
            contents.append(f"- [{title}](#{_anchor(title)})\n")
            sections += _section(experiment, config, frames)
        else:
            missing.append(f"- {title}: not computed. `contnet {name}` does that.\n")
    counts = Counter(claim.verdict for claim, _ in claims)
    tally = "; ".join(f"**{verdict}**: {counts[verdict]}" for verdict in Verdict)
    judged = f"The [ledger](#ledger-of-claims) judges {len(claims)} claims. {tally}.\n"
    opening = [_OPENING, judged, "".join(contents + missing)]
    return "\n".join([*opening, *sections, "## Ledger of claims\n", _ledger(claims)])


def _stored(folder: ResultFolder, name: str, config: Config) -> Frames:
    """The stored frames, if they are whole and come from this config."""
    record = folder.record_of(name)
    if not record or record.config != config.model_dump(mode="json"):
        return {}
    files = folder.intact_files(record)
    return frames_in(files) if len(files) == len(record.files) else {}


def _section(experiment: Experiment[Any], config: Config, frames: Frames) -> Iterator[str]:
    name = experiment.name
    yield f"## {experiment.title}\n"
    yield f"From `contnet {name}`; the data is in [`{name}/`]({name}/).\n"
    if experiment.report:
        yield experiment.report(config, frames)
    else:
        for table in experiment.summary(config, frames):
            header, *rows = (list(map(escape_markdown, row)) for row in (table.header, *table.rows))
            notes = f"\n{escape_markdown(' '.join(table.notes))}\n" if table.notes else ""
            yield f"**{escape_markdown(table.title)}**\n\n{markdown_table(header, rows)}{notes}"
    for figure, caption in experiment.captions(config, frames).items():
        yield f"![{figure}]({name}/{figure}.png)\n"
        yield f"*{escape_markdown(caption)}* ([PDF]({name}/{figure}.pdf))\n"


def _ledger(claims: list[tuple[Claim, str]]) -> str:
    rows = []
    for claim, name in sorted(claims, key=lambda pair: pair[0].section.split(".")):
        place = claim.place if claim.place.startswith("§") else f"§{claim.section}, {claim.place}"
        texts = map(escape_markdown, (place, claim.statement, claim.evidence))
        rows.append([*texts, f"`contnet {name}`", f"**{claim.verdict}**"])
    return markdown_table(["Where", "Claim", "Evidence", "Command", "Verdict"], rows, align="---")


def _anchor(title: str) -> str:
    """GitHub's name for a heading."""
    return "".join(c for c in title.lower() if c.isalnum() or c in " -").replace(" ", "-")
