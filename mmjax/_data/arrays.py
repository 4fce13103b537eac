"""Array helpers that keep concrete arrays in NumPy, where nothing is compiled, and the standard sizes."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


def is_traced(tree: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def module_for(*values: Any) -> Any:
    return jnp if is_traced(values) else np


def local_part(array: Any) -> np.ndarray:
    """This process's part of an array that may be spread over several."""
    if not isinstance(array, jax.Array) or array.is_fully_addressable or array.is_fully_replicated:
        return np.asarray(array)
    return np.concatenate([shard.data for shard in sorted(array.addressable_shards, key=lambda s: s.index[0].start)])


def take(array: Any, rows: Any, axis: int = 0) -> Any:
    return module_for(array, rows).asarray(array)[(slice(None),) * axis + (rows,)]


def pad_axis(array: Any, size: int, axis: int = 0, fill: float = 0, before: int = 0) -> Any:
    """Lengthens one axis to `size`, with `before` of the new entries in front."""
    if array.shape[axis] == size:
        return array
    widths = [(0, 0)] * array.ndim
    widths[axis] = (before, size - before - array.shape[axis])
    return module_for(array).pad(array, widths, constant_values=fill)


def ranks(sizes: np.ndarray) -> np.ndarray:
    """[2, 3] gives [0, 1, 0, 1, 2]."""
    return np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def power_of_two(value: int) -> int:
    return 1 << max(int(value) - 1, 0).bit_length()


def standard_size(size: int) -> int:
    """Rounds up to one of eight sizes in each doubling. They lie 6 to 12 % apart, and each is compiled once."""
    return round_up(size, max(power_of_two(size) // 16, 1))
