"""Checkpoints of the loop's state, named after all that decides the result."""

import functools
import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

from mmjax._data.arrays import local_part
from mmjax._errors import InputError, warn
from mmjax._storage import container

_KIND, _VERSION = "checkpoint", 2


def _arrays(tree: Any) -> container.Arrays:
    return {jax.tree_util.keystr(path): local_part(leaf) for path, leaf in jax.tree.leaves_with_path(tree)}


@functools.cache
def _library() -> str:
    """A digest of the source that decides a state and its file's name."""
    root = Path(__file__).parents[1]
    paths = sorted(
        path for folder in ("_data", "_training", "inference", "models") for path in (root / folder).rglob("*.py")
    )
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths) + jax.__version__.encode()).hexdigest()


def _set_aside(path: Path) -> None:
    aside = path.with_name(f"{path.name}.old")
    path.replace(aside)
    warn(f"The checkpoint {path.name} was written by other code, so no fit resumes from it. It is now {aside}.")


class Checkpoint:
    """A fit with other data, settings or key has another file, so it can neither resume from this nor harm it.

    `code` gives the text of the compiled step. It changes with mmjax, JAX and the user's own parts alike.
    """

    def __init__(self, folder: Path, inputs: Any, settings: str, code: Callable[[], str]) -> None:
        identity = _arrays(inputs) | {"settings": np.frombuffer(settings.encode(), np.uint8)}
        self.path = folder / f"{container.digest(identity)[:24]}.checkpoint"
        self._code = functools.cache(lambda: hashlib.sha256(code().encode()).hexdigest())

    def save(self, state: Any) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        container.write(self.path, _KIND, _VERSION, {"library": _library(), "code": self._code()}, _arrays(state))

    def _saved(self) -> container.Arrays | None:
        """Other code may also name a file otherwise, so every checkpoint in the folder is looked at."""
        found = None
        for path in sorted(self.path.parent.glob("*.checkpoint")):
            try:
                stamp, arrays, *_ = container.read(path, _KIND, sys.maxsize)
            except InputError as error:
                if path == self.path:
                    warn(f"Starting from the beginning. {error}")
                continue
            if (stamp or {}).get("library") != _library() or (path == self.path and stamp["code"] != self._code()):
                _set_aside(path)
            elif path == self.path:
                found = arrays
        return found

    def restore(self, start: Any) -> Any:
        """The saved state, placed on devices like `start`; or `start` if there is none."""
        arrays = self._saved()
        if arrays is None:
            return start

        def place(path: Any, leaf: jax.Array) -> jax.Array:
            saved, fresh = arrays[jax.tree_util.keystr(path)], local_part(leaf)
            if saved.shape != fresh.shape:
                # Another number of devices adds or drops empty blocks at the end.
                saved = np.concatenate([saved[: len(fresh)], fresh[len(saved) :]])
            return jax.make_array_from_process_local_data(leaf.sharding, saved, leaf.shape)

        return jax.tree.map_with_path(place, start)

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)
