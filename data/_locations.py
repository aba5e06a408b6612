"""Where contnet keeps things between runs."""

import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    """`$CONTNET_CACHE`, or the user's cache. It holds downloads and finished cells."""
    return Path(os.environ.get("CONTNET_CACHE") or platformdirs.user_cache_dir("contnet"))
