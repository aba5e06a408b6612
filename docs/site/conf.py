"""Sphinx's settings for the manual's site, which `make docs` builds."""

import re
import shutil
import sys
from pathlib import Path

from docutils import nodes
from latex2mathml.converter import convert
from sphinx.application import Sphinx
from sphinx.writers.html5 import HTML5Translator

import contnet

sys.path.insert(0, str(Path(__file__).parent))
from pages import write_pages

project = html_title = "contnet"
release = contnet.__version__
root_doc = "README"
extensions = ["myst_parser"]
source_suffix = {".md": "markdown"}

# Read the Markdown as GitHub does.
myst_enable_extensions = ["deflist", "dollarmath"]
myst_fence_as_directive = ["math"]
myst_dmath_allow_digits = myst_dmath_allow_space = False
myst_heading_anchors = 6
smartquotes = False
highlight_language = "text"
suppress_warnings = ["misc.highlighting_failure"]

html_theme = "furo"
html_math_renderer = "mathml"
html_copy_source = html_show_copyright = html_show_sphinx = False
html_static_path = html_css_files = ["site.css"]
add_module_names = False
toc_object_entries_show_parents = "hide"
maximum_signature_line_length = 200


def _as_mathml(translator: HTML5Translator, node: nodes.Element) -> None:
    """Browsers draw MathML themselves, so the site needs no script and no network for it."""
    is_block = isinstance(node, nodes.math_block)
    formula = convert(node.astext(), display="block" if is_block else "inline")
    # Names such as ln and sin get the space around them that LaTeX gives.
    formula = re.sub(r"<m[io]>([a-z]{2,})</m[io]>", r'<mi class="name">\1</mi>', formula)
    translator.body.append(f'<div class="math">{formula}</div>' if is_block else formula)
    raise nodes.SkipNode


def _write_index(app: Sphinx, error: Exception | None) -> None:
    if error is None:
        shutil.copy(app.outdir / f"{root_doc}.html", app.outdir / "index.html")


def setup(app: Sphinx) -> None:
    app.add_html_math_renderer("mathml", (_as_mathml, None), (_as_mathml, None))
    app.connect("config-inited", lambda app, config: write_pages(Path(app.srcdir)))
    app.connect("build-finished", _write_index)
