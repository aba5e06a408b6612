"""`results/README.md`: what was found, the stored tables and figures, and a ledger of claims."""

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
    as_markdown,
    escape_markdown,
    markdown_table,
)
from contnet.reproducers.runner import experiments
from contnet.reproducers.store import RECORD, Frames, ResultFolder, frames_in

_SIGNATURE = "`contnet reproduce` writes"
_OPENING = f"""\
# Results

*Continuous Neural Networks* (Le Roux and Bengio, 2007), recomputed. {_SIGNATURE} this
page from the CSV files beside it, verdicts included. Brackets hold 95% intervals.
"""
_FINDINGS = {
    "What holds": (Verdict.HOLDS, Verdict.SLIP),
    "What differs": (Verdict.DIFFERS, Verdict.NOT_SUPPORTED, Verdict.ASSUMPTION),
    "What the paper leaves open": (Verdict.OPEN, Verdict.UNDECIDED),
}
_LEDGER_LINK = "- [Ledger of claims](#ledger-of-claims)\n"
_KEY = f"""\
A **{Verdict.SLIP}** holds as it was meant. A claim with a **{Verdict.ASSUMPTION}** holds under a
condition that the paper does not state. Where a **{Verdict.DIFFERS}**, a number or a formula comes
out otherwise. A claim is **{Verdict.NOT_SUPPORTED}** if the paper asserts it and the measurement
does not bear it out. It is **{Verdict.UNDECIDED}** if its interval holds both no difference and one
that would matter. A question **{Verdict.OPEN}** is no fault of the paper's: the evidence gives
the answer found here.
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
            state = "not computed"
            if (results / name / RECORD).is_file():
                state = f"[`{name}/`]({name}/) has other settings than today's, or was edited"
            missing.append(f"- {title}: {state}. `contnet {name}` computes it.\n")
    opening = [_OPENING, *_findings([claim for claim, _ in claims])]
    opening += ["## Contents\n", "".join([*contents, *missing, _LEDGER_LINK])]
    return "\n".join([*opening, *sections, "## Ledger of claims\n", _KEY, _ledger(claims)])


def _findings(claims: list[Claim]) -> Iterator[str]:
    """The headlines: the leading ones, and then the others by the kind of their verdict."""
    headlined = [claim for claim in claims if claim.headline]
    for line in _joined([claim for claim in headlined if claim.leads]):
        first, stop, rest = escape_markdown(line).partition(". ")
        yield f"**{first}{stop.strip()}** {rest}".rstrip() + "\n"
    for title, verdicts in _FINDINGS.items():
        found = [claim for claim in headlined if claim.verdict in verdicts and not claim.leads]
        if found:
            yield f"**{title}**\n"
            yield "".join(f"- {escape_markdown(line)}\n" for line in _joined(found))
    yield f"The [ledger](#ledger-of-claims) judges {len(claims)} claims and questions.\n"


def _joined(claims: list[Claim]) -> list[str]:
    """Headlines that are the same up to a colon, as for two data sets, become one."""
    endings: dict[str, list[str]] = {}
    for claim in claims:
        start, colon, ending = claim.headline.removesuffix(".").partition(": ")
        endings.setdefault(start + colon, []).append(ending)
    return [f"{start}{'; '.join(ends)}." for start, ends in endings.items()]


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
        yield experiment.report(config, frames).removeprefix(f"**{experiment.title}**\n\n")
    else:
        yield from map(as_markdown, experiment.summary(config, frames))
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
