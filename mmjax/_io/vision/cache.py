"""The disk cache of features, by an image's content and the settings that made them."""

import hashlib
from collections.abc import Callable

from mmjax._storage import cache
from mmjax._storage.container import Arrays

# Raise it when a feature's definition changes.
_VERSION = 1


def cached(key: tuple[object, ...], compute: Callable[[], Arrays]) -> Arrays:
    """What `compute` returns. A missing or damaged entry is made again."""
    name = hashlib.sha256(repr((_VERSION, *key)).encode()).hexdigest()
    if (arrays := cache.fetch("features", name)) is None:
        cache.store("features", name, arrays := compute())
    return arrays
