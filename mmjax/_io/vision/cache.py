"""The disk cache of features, by an image's content and the settings that made them."""

import hashlib
from collections.abc import Callable
from pathlib import Path

from mmjax._errors import InputError
from mmjax._storage import cache
from mmjax._storage.container import Arrays

# Raise it when a feature's definition changes.
_VERSION = 1


def content_digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None


def cached(key: tuple[object, ...], compute: Callable[[], Arrays]) -> Arrays:
    """What `compute` returns. A missing or damaged entry is made again."""
    name = hashlib.sha256(repr((_VERSION, *key)).encode()).hexdigest()
    if (arrays := cache.fetch("features", name)) is None:
        cache.store("features", name, arrays := compute())
    return arrays
