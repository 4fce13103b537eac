"""Checkpoints of the loop's state, named after all that decides the result."""

from pathlib import Path
from typing import Any

import jax
import numpy as np

from mmjax._errors import InputError, warn
from mmjax._storage import container

_KIND, _VERSION = "checkpoint", 1


def _arrays(tree: Any) -> container.Arrays:
    """This process's part of each leaf."""

    def local(leaf: Any) -> np.ndarray:
        if not isinstance(leaf, jax.Array) or leaf.is_fully_addressable or leaf.is_fully_replicated:
            return np.asarray(leaf)
        return np.concatenate([shard.data for shard in sorted(leaf.addressable_shards, key=lambda s: s.index[0].start)])

    return {jax.tree_util.keystr(path): local(leaf) for path, leaf in jax.tree.leaves_with_path(tree)}


class Checkpoint:
    """A fit with other data, settings or key has another file, so it can neither resume from this nor harm it."""

    def __init__(self, folder: Path, inputs: Any, settings: str) -> None:
        identity = _arrays(inputs) | {"settings": np.frombuffer(settings.encode(), np.uint8)}
        self.path = folder / f"{container.digest(identity)[:24]}.checkpoint"

    def save(self, state: Any) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        container.write(self.path, _KIND, _VERSION, None, _arrays(state))

    def restore(self, start: Any) -> Any:
        """The saved state, placed on devices like `start`; or `start` if there is none."""
        if not self.path.exists():
            return start
        try:
            arrays = container.read(self.path, _KIND, _VERSION)[1]
        except InputError as error:
            warn(f"Starting from the beginning. {error}")
            return start

        def place(path: Any, leaf: jax.Array) -> jax.Array:
            return jax.make_array_from_process_local_data(leaf.sharding, arrays[jax.tree_util.keystr(path)], leaf.shape)

        return jax.tree.map_with_path(place, start)

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)
