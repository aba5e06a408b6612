"""What a result depends on: data, code, libraries and commit."""

import hashlib
import json
import platform
import subprocess
from collections.abc import Mapping
from functools import cache
from importlib import import_module, metadata
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_info

import contnet

_PACKAGES = ("contnet", "contnet.cli", "contnet.data", "contnet.models", "contnet.reproducers")
_LIBRARIES = ("numpy", "scipy", "pandas", "matplotlib", "scikit-learn")


def data_checksum(data: Mapping[str, NDArray[Any]]) -> str:
    digest = hashlib.sha256()
    for name, array in sorted(data.items()):
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


@cache
def code_checksum() -> str:
    """Covers the name and text of every source file, wherever the package is installed."""
    sources = {}
    for package in _PACKAGES:
        folder = Path(import_module(package).__path__[0])
        for path in folder.rglob("*.py"):
            sources[".".join([package, *path.relative_to(folder).parts])] = path
    digest = hashlib.sha256()
    for name, path in sorted(sources.items()):
        digest.update(name.encode() + path.read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()


@cache
def versions() -> dict[str, str]:
    libraries = {name: metadata.version(name) for name in _LIBRARIES}
    return {"contnet": contnet.__version__, "python": platform.python_version(), **libraries}


def environment() -> dict[str, Any]:
    """For `run.json`. It names no path and no host."""
    wanted = ("internal_api", "version", "architecture", "num_threads")
    blas = [
        {key: library.get(key) for key in wanted}
        for library in threadpool_info()
        if library["user_api"] == "blas"
    ]
    system = f"{platform.system()} {platform.machine()}"
    return {"versions": versions(), "blas": blas, "platform": system, "commit": _commit()}


def _commit() -> str | None:
    """The commit that is checked out or was installed from, if there is one."""
    checkout = Path(contnet.__file__).resolve().parents[1]
    if (checkout / ".git").exists() and (checkout / "core").is_dir():
        try:
            return subprocess.check_output(
                ["git", "rev-parse", "HEAD"], cwd=checkout, text=True, stderr=subprocess.DEVNULL
            ).strip()
        except (OSError, subprocess.CalledProcessError):
            return None
    origin = json.loads(metadata.distribution("contnet").read_text("direct_url.json") or "{}")
    commit: str | None = origin.get("vcs_info", {}).get("commit_id")
    return commit
