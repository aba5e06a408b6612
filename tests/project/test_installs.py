"""Every way to install gives a program that runs outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

from support import ROOT
from support.manual import blocks
from support.tables import read_table, small_letters

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout"),
]


def call(*words, **options):
    return subprocess.check_output([str(word) for word in words], text=True, **options)


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """The working tree as a git repository, an sdist, and a wheel built from that sdist."""
    copy = tmp_path_factory.mktemp("source")
    listed = call("git", "ls-files", "-zco", "--exclude-standard", cwd=ROOT).split("\0")
    for name in filter(lambda name: (ROOT / name).is_file(), listed):
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, copy / name)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for words in (["init", "-q"], ["add", "-A"], [*identity, "commit", "-qm", "Copy"]):
        call("git", *words, cwd=copy)
    call(sys.executable, "-m", "build", copy)
    wheel, sdist = (next(copy.glob(f"dist/*.{suffix}")) for suffix in ("whl", "tar.gz"))
    return {"wheel": wheel, "sdist": sdist, "git": f"git+{copy.as_uri()}"}


def test_every_kind_of_install_runs_letters(sources, tmp_path, monkeypatch):
    with zipfile.ZipFile(sources["wheel"]) as wheel:
        names = wheel.namelist()
    assert {name.split("/")[0].split("-")[0] for name in names} == {"contnet"}
    assert {"contnet/py.typed", "contnet/data/LETTERS.md"} <= set(names)

    for kind, source in sources.items():
        home = tmp_path / kind
        call(sys.executable, "-m", "venv", "--without-pip", home)
        call(sys.executable, "-m", "pip", "--python", home, "install", "-q", "--no-deps", source)
        # This borrows the dependencies, but not the editable contnet, which is in a .pth file.
        site = next(home.glob("lib/*/site-packages"))
        (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
        (home / "mes données").mkdir()
        monkeypatch.chdir(home / "mes données")
        environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
        where = call(
            home / "bin/python", "-c", "import contnet as c; print(*c.__path__)", env=environment
        )
        assert Path(where.strip()) == site / "contnet"
        output = call(
            home / "bin/contnet", *small_letters(), "--out", "o", "--no-cache", env=environment
        )
        assert "Table 2: LETTERS" in output
        assert len(read_table("o")) == 6
        if kind == "wheel":
            page = blocks(ROOT / "docs/library.md")
            script = next(text for _, text, file in page if file == "tour.py")
            assert len(script.splitlines()) < 30
            output = call(home / "bin/python", "-c", script, env=environment)
            errors = [float(error) for error in re.findall(r"(\S+)% test error", output)]
            assert errors == pytest.approx([20, 20], abs=5)
            assert "gaussian" in output
            assert Path("brownian.png").exists()
