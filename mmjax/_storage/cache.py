"""Arrays in the cache folder. It may be missing, damaged or read-only, and none of that is an error."""

import contextlib
import functools
from pathlib import Path

from mmjax._errors import InputError
from mmjax._paths import cache_folder
from mmjax._storage import container
from mmjax._storage.atomic import replacing
from mmjax._storage.container import Arrays

_KIND, _VERSION = "cache entry", 1


def _path(section: str, digest: str) -> Path | None:
    folder = cache_folder(section)
    return folder and folder / digest[:2] / digest[2:40]


def fetch(section: str, digest: str) -> Arrays | None:
    if path := _path(section, digest):
        with contextlib.suppress(InputError, OSError):
            return container.read(path, _KIND, _VERSION).arrays
    return None


def make_section(folder: Path) -> None:
    """Entries tell of the user's documents, so a new section is for the user alone."""
    folder.mkdir(0o700, parents=True, exist_ok=True)


def store(section: str, digest: str, arrays: Arrays) -> None:
    if path := _path(section, digest):
        with contextlib.suppress(OSError):
            make_section(path.parents[1])
            path.parent.mkdir(exist_ok=True)
            container.write(path, _KIND, _VERSION, None, arrays, functools.partial(replacing, durable=False))
