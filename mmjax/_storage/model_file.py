"""The model file: a description, with its arrays set apart under their paths in it."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import equinox as eqx
import numpy as np

from mmjax._data.digests import Digests, distinct
from mmjax._errors import InputError
from mmjax._storage import cache, container
from mmjax._storage.migrations import VERSION, migrated
from mmjax._storage.schema import Description

_KIND, _TRAINED_ON = "model", "trained-on"
Restored = TypeVar("Restored")


def _packed(node: Any, path: str, arrays: container.Arrays) -> Any:
    if eqx.is_array(node):
        arrays[path] = np.asarray(node)
        return {"array": path}
    if isinstance(node, tuple | list):
        return [_packed(item, f"{path}/{index}", arrays) for index, item in enumerate(node)]
    if isinstance(node, dict):
        # The escape keeps the paths of a site "a/b" and of an entry "b" in a site "a" apart.
        paths = {key: f"{path}/{key.replace('%', '%25').replace('/', '%2F')}" for key in node}
        return {"mapping": {key: _packed(value, paths[key], arrays) for key, value in node.items()}}
    return node


def _unpacked(node: Any, arrays: container.Arrays) -> Any:
    if isinstance(node, list):
        return tuple(_unpacked(item, arrays) for item in node)
    if not isinstance(node, dict):
        return node
    if "array" in node:
        return arrays[node["array"]]
    # Version 1 has records too.
    entries = node["mapping"] if "mapping" in node else node.get("fields", node) | {"record": node.get("record")}
    return {key: _unpacked(value, arrays) for key, value in entries.items()}


def write(
    path: str | os.PathLike[str], description: Description, trained_on: Digests | None, opener: container.Opener
) -> None:
    """The digests would tell anyone whether a document was trained on, so they stay in the writer's cache folder."""
    arrays: container.Arrays = {}
    checksum = container.write(Path(path), _KIND, VERSION, _packed(description, "", arrays), arrays, opener)
    if trained_on is not None:
        cache.store(_TRAINED_ON, checksum, {"digests": np.asarray(distinct(trained_on))})


def read(path: str | os.PathLike[str], restore: Callable[[Description], Restored]) -> Restored:
    """The description has the training documents' digests if the cache does, or if the file is of version 3."""
    packed, arrays, version, checksum = container.read(Path(path), _KIND, VERSION)
    known = cache.fetch(_TRAINED_ON, checksum)
    try:
        description = migrated(_unpacked(packed, arrays), version)
        return restore(description | ({"trained_on": known["digests"]} if known else {}))
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise InputError(f"{path} does not describe a whole model ({error!r}). Fit and save it again.") from error
