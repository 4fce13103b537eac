"""Compiles the loop's pure functions, and splits their documents over devices."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh
from jax.sharding import PartitionSpec as P
from jaxtyping import Array, ArrayLike

from mmjax._data.corpus import Data
from mmjax.inference import _finish, _loop
from mmjax.inference._batch import Batch, arrange
from mmjax.inference._method import Method, Task
from mmjax.inference._predict import Result
from mmjax.inference._state import State
from mmjax.models import TopicModel

AXIS = "documents"
WHOLE: Any = P()
SPLIT: Any = P(AXIS)
TASK = Task(model=WHOLE, preparation=WHOLE, batch=SPLIT)
STATE = State(shared=WHOLE, local=SPLIT)

Devices = tuple[Any, ...] | None


def mesh_of(devices: tuple[Any, ...]) -> Mesh:
    return Mesh(np.array(devices), (AXIS,))


def _with_axis(tree: Any, axis: str | None) -> Any:
    def is_batch(node: Any) -> bool:
        return isinstance(node, Batch)

    return jax.tree.map(lambda x: dataclasses.replace(x, axis=axis) if is_batch(x) else x, tree, is_leaf=is_batch)


def on_devices(function: Callable[..., Any], devices: Devices, in_specs: Any, out_specs: Any) -> Callable[..., Any]:
    """Runs `function` on each device's shard, in which `Batch.total` sums over all shards."""

    def call(axis: str | None, *args: Any) -> Any:
        # GPUs and TPUs would otherwise round the factors of matrix products, which changes results.
        with jax.default_matmul_precision("highest"):
            return _with_axis(function(*_with_axis(args, axis)), None)

    if devices is None:
        return partial(call, None)
    mesh = mesh_of(devices)
    return jax.shard_map(partial(call, AXIS), mesh=mesh, in_specs=in_specs, out_specs=out_specs, check_vma=False)


@partial(jax.jit, static_argnames="devices")
def init(
    model: TopicModel,
    method: Method,
    data: Data | Batch,
    key: Array,
    devices: Devices = None,
    include: Any = None,
    earlier: _loop.Earlier | None = None,
) -> tuple[Task, State]:
    """`include` says which documents train. `earlier` continues from an earlier mini-batch."""

    def start(model: TopicModel, method: Method, batch: Batch, key: Array, earlier: Any) -> tuple[Task, State]:
        task = _loop.make_task(model, batch, earlier)
        return task, _loop.init(task, method, key, earlier)

    batch = data if isinstance(data, Batch) else arrange(data, include, len(devices or [None]))
    sharded = on_devices(start, devices, (WHOLE, WHOLE, SPLIT, WHOLE, WHOLE), (TASK, STATE))
    return sharded(model, method, batch, key, earlier)


@partial(jax.jit, static_argnames="devices")
def run(task: Task, method: Method, state: State, steps: ArrayLike, devices: Devices = None) -> State:
    return on_devices(_loop.run, devices, (TASK, WHOLE, STATE, WHOLE), STATE)(task, method, state, steps)


@partial(jax.jit, static_argnames="devices")
def finish(task: Task, method: Method, state: State, devices: Devices = None) -> tuple[Result, dict[str, Array]]:
    return on_devices(_finish.finish, devices, (TASK, WHOLE, STATE), (WHOLE, SPLIT))(task, method, state)


@partial(jax.jit, static_argnames="devices")
def remember(task: Task, state: State, devices: Devices = None) -> _loop.Earlier:
    return on_devices(_loop.remember, devices, (TASK, STATE), WHOLE)(task, state)
