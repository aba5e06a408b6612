"""`results/README.md`: the stored tables and figures, and a ledger of the paper's claims."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from contnet.data.files import write_files
from contnet.errors import InputError
from contnet.reproducers.experiment import (
    Claim,
    Experiment,
    Verdict,
    escape_markdown,
    markdown_section,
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


@dataclass(frozen=True)
class _Stored:
    experiment: Experiment[Any]
    config: Any
    frames: Frames

    def claims(self) -> list[Claim]:
        return self.experiment.claims(self.config, self.frames)

    def text(self) -> str:
        if self.experiment.report:
            return self.experiment.report(self.config, self.frames)
        return "\n".join(map(markdown_section, self.experiment.summary(self.config, self.frames)))

    def section(self) -> str:
        name = self.experiment.name
        parts = [
            f"## {self.experiment.title}\n",
            f"From `contnet {name}`; the data is in [`{name}/`]({name}/).\n",
            self.text(),
        ]
        for figure, caption in self.experiment.captions(self.config, self.frames).items():
            parts.append(f"![{figure}]({name}/{figure}.png)\n")
            parts.append(f"*{escape_markdown(caption)}* ([PDF]({name}/{figure}.pdf))\n")
        return "\n".join(parts)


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
    found = {experiment: _load(experiment, results) for experiment in experiments()}
    stored = [one for one in found.values() if one]
    claims = [(claim, one.experiment.name) for one in stored for claim in one.claims()]
    counts = Counter(claim.verdict for claim, _ in claims)
    tally = "; ".join(f"**{verdict}**: {counts[verdict]}" for verdict in Verdict)
    contents = [f"- [{one.experiment.title}](#{_anchor(one.experiment.title)})\n" for one in stored]
    contents += [
        f"- {experiment.title}: not computed. `contnet {experiment.name}` does that.\n"
        for experiment, one in found.items()
        if not one
    ]
    parts = [
        _OPENING,
        f"The [ledger](#ledger-of-claims) judges {len(claims)} claims. {tally}.\n",
        "".join(contents),
        *(one.section() for one in stored),
        "## Ledger of claims\n",
        _ledger(claims),
    ]
    return "\n".join(parts)


def _load(experiment: Experiment[Any], results: Path) -> _Stored | None:
    """The stored results, if they are whole and come from the paper's own config."""
    folder, config = ResultFolder(results / experiment.name), experiment.config()
    record = folder.record_of(experiment.name)
    if not record or record.config != config.model_dump(mode="json"):
        return None
    files = folder.intact_files(record)
    return (
        _Stored(experiment, config, frames_in(files)) if len(files) == len(record.files) else None
    )


def _ledger(claims: list[tuple[Claim, str]]) -> str:
    rows = [
        [
            escape_markdown(_place(claim)),
            escape_markdown(claim.statement),
            escape_markdown(claim.evidence),
            f"`contnet {name}`",
            f"**{claim.verdict}**",
        ]
        for claim, name in sorted(claims, key=lambda pair: pair[0].section.split("."))
    ]
    return markdown_table(["Where", "Claim", "Evidence", "Command", "Verdict"], rows, align="---")


def _place(claim: Claim) -> str:
    return claim.place if claim.place.startswith("§") else f"§{claim.section}, {claim.place}"


def _anchor(title: str) -> str:
    """GitHub's name for a heading."""
    return "".join(c for c in title.lower() if c.isalnum() or c in " -").replace(" ", "-")
