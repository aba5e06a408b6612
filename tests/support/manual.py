"""The examples in the manual."""

import re

from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    """Each fenced block's language and text, and the file that its first line names, if any."""
    fenced = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    for language, text in fenced:
        named = re.match(r"# (\S+\.(?:py|yaml))\n", text)
        yield language, text, named and named[1]
