"""The disk cache of features, by an image's content and the settings that made them."""

import contextlib
import hashlib
from collections.abc import Callable
from pathlib import Path

from mmjax._errors import InputError
from mmjax._paths import cache_folder
from mmjax._storage import container
from mmjax._storage.container import Arrays

# Raise it when a feature's definition changes.
_VERSION = 1
_KIND = "cache entry"


def content_digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None


def cached(key: tuple[object, ...], compute: Callable[[], Arrays]) -> Arrays:
    """What `compute` returns. A missing or damaged entry is made again. A cache need not be writable."""
    folder = cache_folder("features")
    if folder is None:
        return compute()
    name = hashlib.sha256(repr((_VERSION, *key)).encode()).hexdigest()
    path = folder / name[:2] / name[2:40]
    with contextlib.suppress(InputError):
        return container.read(path, _KIND, _VERSION)[1]
    arrays = compute()
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        container.write(path, _KIND, _VERSION, None, arrays, durable=False)
    return arrays
