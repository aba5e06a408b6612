import shutil
import subprocess
import sys

import pytest

from support import ROOT

SCRIPT = """
from pathlib import Path
from contnet.models.checksums import code_checksum

seen = {code_checksum()}
files = list(Path("contnet").rglob("*.py"))
for path in files:
    path.write_bytes(path.read_bytes() + b"#")
    seen.add(code_checksum.__wrapped__())
print(len(files) + 1 - len(seen))
"""


@pytest.mark.slow
def test_an_edit_to_any_source_file_changes_the_cache_key(tmp_path):
    shutil.copytree(ROOT / "core", tmp_path / "contnet")
    for layer in ("cli", "data", "models", "reproducers"):
        shutil.copytree(ROOT / layer, tmp_path / "contnet" / layer)
    assert subprocess.check_output([sys.executable, "-c", SCRIPT], text=True).strip() == "0"
