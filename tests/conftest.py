import math
import os
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")

SHARED_DATA = Path(os.environ["CONTNET_DATA"]).resolve() if os.environ.get("CONTNET_DATA") else None


@pytest.fixture(autouse=True, scope="session")
def one_blas_thread():
    """Test processes run side by side on small problems, where BLAS threads only compete."""
    import scipy.linalg  # noqa: F401 - only a loaded BLAS can be limited

    with threadpool_limits(1):
        yield


@pytest.fixture(autouse=True)
def sandbox(tmp_path, tmp_path_factory, monkeypatch):
    """Every test runs in an empty folder, with an empty cache and no way to download USPS."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))  # Running a user's file adds its folder.
    monkeypatch.setenv("CONTNET_CACHE", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.setenv("CONTNET_OFFLINE", "1")


@pytest.fixture(autouse=True)
def no_word_of_time(monkeypatch):
    """What a command prints must not depend on the speed of the machine that tests it."""
    monkeypatch.setattr("contnet.cli.console._SECONDS_BETWEEN_LINES", math.inf)
    monkeypatch.setattr("contnet.reproducers.costs._rates", lambda: (1e11, 1e8))


@pytest.fixture(autouse=True)
def few_settings(monkeypatch):
    """To save time, a short series is forecast in the same way, but from far fewer settings."""
    monkeypatch.setattr("contnet.series.posterior._SETTINGS_IF_CHEAP", 288)


@pytest.fixture(scope="session")
def data_file():
    """Finds a file under $CONTNET_DATA; skips without it, or fails if data is required."""

    def find(name):
        if SHARED_DATA and (SHARED_DATA / name).exists():
            return SHARED_DATA / name
        stop = pytest.fail if os.environ.get("CONTNET_REQUIRE_DATA") else pytest.skip
        return stop(f"{name} is not under $CONTNET_DATA")

    return find


@dataclass
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def contnet(capsys):
    """Runs the command line in this process: `contnet("letters", "--runs", 1)`."""
    from contnet.cli.main import main

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        return Outcome(stopped.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def no_figures(monkeypatch):
    """Drawing takes most of a small table's time, so tests of other things leave it out."""
    monkeypatch.setattr("contnet.reproducers.runner._draw", lambda *_: {})


@pytest.fixture
def no_usps(monkeypatch):
    monkeypatch.delenv("CONTNET_DATA", raising=False)
