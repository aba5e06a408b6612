"""Code that several test files share."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
REFERENCE = ROOT / "tests" / "reference"

needs_posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX's links, pipes or modes")
