"""Compiles pure functions over one shard, splits their documents over devices, and forgets old programs."""

import contextlib
import contextvars
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

from mmjax import _xla
from mmjax._collector import age_objects, collector_paused
from mmjax._cores import available_cores, in_this_context
from mmjax._data.arrays import is_traced
from mmjax.inference._batch import Batch
from mmjax.inference._tracing import LOCK

_AXIS = "documents"
WHOLE: Any = P()
SPLIT: Any = P(_AXIS)
# JAX keeps every program for good, and a fit's take about 40 MB and 1,100 of the 65,530 memory mappings that Linux
# allows. This is enough for the fits and predictions of about ten shapes.
_PROGRAMS_KEPT = 64

Devices = tuple[Any, ...] | None
_compilers: contextvars.ContextVar[ThreadPoolExecutor | None] = contextvars.ContextVar("compilers", default=None)


def mesh_of(devices: tuple[Any, ...]) -> Mesh:
    return Mesh(np.array(devices), (_AXIS,))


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
    `skip_optimisation` says whether it runs too briefly on these arguments to be worth optimising.
    """

    function: Callable[..., Any]
    in_specs: Any = None
    out_specs: Any = None
    is_many_small_steps: bool = False
    skip_optimisation: Callable[..., bool] | None = None

    def __call__(self, *args: Any, devices: Devices = None, **static: Any) -> Any:
        executable = self.executable(*args, devices=devices, **static)
        if compilers := _compilers.get():
            return executable.planned(args, compilers)
        executable.wait()
        return executable.jitted(*args)

    def executable(self, *args: Any, devices: Devices = None, **static: Any) -> "_Executable":
        leaves, structure = jax.tree.flatten(args)
        shapes = tuple(getattr(leaf, "shape", ()) for leaf in leaves)
        types = structure, jax.dtypes.canonicalize_dtype(float)
        outermost = not (is_traced(leaves) or _xla.under_trace())
        skip_optimisation = self.skip_optimisation is not None and self.skip_optimisation(*args)
        return _executable(self, devices, tuple(static.items()), outermost, skip_optimisation, shapes, types)


@dataclasses.dataclass(eq=False)
class _Executable:
    jitted: Any
    shardings: Any = None
    outputs: Any = None
    compiling: tuple[Future[Any], ...] = ()

    def wait(self) -> None:
        wait(self.compiling)

    def planned(self, args: tuple[Any, ...], compilers: ThreadPoolExecutor) -> Any:
        """Starts to compile into JAX's cache, and gives the shapes that a call would."""

        def placed(sharding: Any, tree: Any) -> Any:
            return jax.tree.map(
                lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding, weak_type=x.weak_type), tree
            )

        if not self.compiling:
            traced = self.jitted.trace(*args)
            self.outputs = jax.tree.map(placed, self.shardings, traced.out_info, is_leaf=lambda node: node is None)
            self.compiling = (compilers.submit(in_this_context(jax.stages.Lowered.compile), traced.lower()),)
        return self.outputs


def is_planning() -> bool:
    return _compilers.get() is not None


def on_host(array: Any) -> Any:
    """In NumPy, unless it is traced or only a planned shape."""
    return jax.device_get(array) if isinstance(array, jax.Array) and not is_traced(array) else array


@contextlib.contextmanager
def planning() -> Iterator[None]:
    """Within it, stages give only shapes, and compile side by side: XLA keeps about one core busy with each."""
    compilers = ThreadPoolExecutor(available_cores())
    token, programs = _compilers.set(compilers), _executable.cache_info().currsize
    try:
        with collector_paused():
            yield
            # What tracing makes lasts as long as its program. Once the cache is full, new programs push old ones out,
            # and ageing their objects would put off the full collection that frees them.
            if _executable.cache_info().currsize > programs:
                age_objects()
    finally:
        _compilers.reset(token)
        compilers.shutdown(wait=False)


@functools.lru_cache(maxsize=_PROGRAMS_KEPT)
def _executable(
    stage: Stage,
    devices: Devices,
    static: tuple[tuple[str, Any], ...],
    outermost: bool,
    skip_optimisation: bool,
    shapes: tuple[tuple[int, ...], ...],
    _: Any,
) -> _Executable:
    """JAX's caches hold a function weakly, so its programs go when this entry does."""

    def call(*args: Any) -> Any:
        args = _with_axis(jax.tree.map(_in_working_precision, args), _AXIS if devices else None)
        # GPUs and TPUs would otherwise round the factors of matrix products, which changes results.
        with LOCK, jax.default_matmul_precision("highest"):
            return _with_axis(stage.function(*args, **dict(static)), None)

    call.__name__ = call.__qualname__ = stage.function.__name__
    hints = outermost, stage.is_many_small_steps, skip_optimisation, max(itertools.chain(*shapes), default=0)
    if devices is None:
        return _Executable(_xla.jit(call, *hints))
    mesh = mesh_of(devices)
    sharded = jax.shard_map(call, mesh=mesh, in_specs=stage.in_specs, out_specs=stage.out_specs, check_vma=False)
    return _Executable(_xla.jit(sharded, *hints), jax.tree.map(functools.partial(NamedSharding, mesh), stage.out_specs))
