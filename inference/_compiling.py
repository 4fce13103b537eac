"""Compiles pure functions over one shard, splits their documents over devices, and forgets old programs."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jax.sharding import PartitionSpec as P

from mmjax.inference._batch import Batch
from mmjax.inference._updates.tracing import LOCK

AXIS = "documents"
WHOLE: Any = P()
SPLIT: Any = P(AXIS)
# JAX keeps every program for good, and a fit's take about 40 MB and 1,100 of the 65,530 memory mappings that Linux
# allows. This is enough for the fits and predictions of about ten shapes.
_PROGRAMS_KEPT = 64

Devices = tuple[Any, ...] | None


def mesh_of(devices: tuple[Any, ...]) -> Mesh:
    return Mesh(np.array(devices), (AXIS,))


def _with_axis(tree: Any, axis: str | None) -> Any:
    def is_batch(node: Any) -> bool:
        return isinstance(node, Batch)

    return jax.tree.map(lambda x: dataclasses.replace(x, axis=axis) if is_batch(x) else x, tree, is_leaf=is_batch)


def _in_working_precision(leaf: Any) -> Any:
    """Corpora and files hold float32, and with x64 enabled everything is computed in float64.

    Vectors of 16 bits are widened a block at a time.
    """
    return leaf.astype(float) if jnp.issubdtype(leaf.dtype, jnp.floating) and leaf.dtype.itemsize > 2 else leaf


@dataclasses.dataclass(frozen=True, eq=False)
class Stage:
    """A function that is compiled for each shape of its arguments. Its keywords are static.

    With `devices`, it runs on each device's shard, in which `Batch.total` sums over all shards.
    """

    function: Callable[..., Any]
    in_specs: Any = None
    out_specs: Any = None

    def __call__(self, *args: Any, devices: Devices = None, **static: Any) -> Any:
        return self.jitted(*args, devices=devices, **static)(*args)

    def jitted(self, *args: Any, devices: Devices = None, **static: Any) -> Any:
        leaves, structure = jax.tree.flatten(args)
        return _jitted(
            self, devices, tuple(static.items()), (structure, *(getattr(leaf, "shape", ()) for leaf in leaves))
        )


@functools.lru_cache(maxsize=_PROGRAMS_KEPT)
def _jitted(stage: Stage, devices: Devices, static: tuple[tuple[str, Any], ...], _: Any) -> Any:
    """JAX's caches hold a function weakly, so its programs go when this entry does."""

    def call(*args: Any) -> Any:
        args = _with_axis(jax.tree.map(_in_working_precision, args), AXIS if devices else None)
        # GPUs and TPUs would otherwise round the factors of matrix products, which changes results.
        with LOCK, jax.default_matmul_precision("highest"):
            return _with_axis(stage.function(*args, **dict(static)), None)

    call.__name__ = call.__qualname__ = stage.function.__name__
    if devices is None:
        return jax.jit(call)
    specs = {"in_specs": stage.in_specs, "out_specs": stage.out_specs}
    return jax.jit(jax.shard_map(call, mesh=mesh_of(devices), check_vma=False, **specs))
