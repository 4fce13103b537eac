"""Which devices a fit uses by default, and what its threads inherit."""

import os
from collections.abc import Callable, Sequence
from typing import Any

import jax

from mmjax._errors import warn

# Beyond this, the waits in every collective outweigh the further cores on corpora that fit one machine.
_MOST_CORES = 16
_use_all_cores = False


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def use_cpu_cores(count: int | None = None) -> int:
    """Makes each CPU core a JAX device, and fits spread over them. Call it before any JAX operation.

    XLA keeps only one core busy in the loop's scans. `count` defaults to the cores that this process may use,
    up to 16. Returns the number of CPU devices.
    """
    global _use_all_cores
    count = count or min(available_cores(), _MOST_CORES)
    try:
        jax.config.update("jax_num_cpu_devices", count)
    except RuntimeError:
        if jax.local_device_count("cpu") != count:
            warn("use_cpu_cores came after JAX's first operation and changed nothing. Call it first.")
            return jax.local_device_count("cpu")
    _use_all_cores = True
    return count


def resolve_devices(devices: Sequence[Any] | None, num_blocks: int | None = None) -> tuple[Any, ...] | None:
    """The devices to shard over, or None for no sharding."""
    if devices is not None:
        return tuple(devices) or None
    if not _use_all_cores or jax.default_backend() != "cpu":
        return None
    # A device without a block of documents would only make the others wait.
    chosen = tuple(jax.local_devices()[:num_blocks])
    return chosen if len(chosen) > 1 else None


def in_this_precision(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """For another thread, which would not see a `with jax.enable_x64()` of this one."""
    is_wide = jax.dtypes.canonicalize_dtype(float).itemsize == 8

    def call(argument: Any) -> Any:
        with jax.enable_x64(is_wide):
            return function(argument)

    return call
