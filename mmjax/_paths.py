"""Where mmjax keeps its caches."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder(name: str) -> Path | None:
    """A folder under $MMJAX_CACHE or the user's cache folder; None if MMJAX_CACHE is "off"."""
    root = os.environ.get("MMJAX_CACHE")
    return None if root == "off" else (Path(root) if root else user_cache_path("mmjax")) / name
