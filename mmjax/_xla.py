"""The compiler's options and hints that suit mmjax's programs on a CPU."""

import os
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from mmjax._cores import available_cores, cores_are_devices
from mmjax._data.arrays import is_traced


def under_trace() -> bool:
    """Whether a transformation is recording, which the arguments alone do not show."""
    return is_traced(jax.device_put(0))


# Waking another thread takes longer than a small step does. These cost the compiler a sixth more time.
_ON_ONE_THREAD = {
    "xla_cpu_multi_thread_eigen": False,
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
}


def _cpu_options(is_many_small_steps: bool, is_brief: bool) -> dict[str, Any]:
    """They nearly halve the compiler's time and speed up gathers. What the user has set stays."""
    # Programs compile side by side, and splitting one among more threads than it has cores is only more work.
    options: dict[str, Any] = {"xla_cpu_parallel_codegen_split_count": max(available_cores() // 2, 1)}
    if not jax.config.values.get("jax_disable_most_optimizations"):
        options["xla_backend_optimization_level"] = 0 if is_brief else 1
    if jax.__version_info__ < (0, 11):
        options["xla_cpu_use_fusion_emitters"] = False
    # XLA refuses an option that it does not know, and these come and go.
    if is_many_small_steps and cores_are_devices() and jax.__version_info__[:2] == (0, 10):
        options |= _ON_ONE_THREAD
    return {name: value for name, value in options.items() if name not in os.environ.get("XLA_FLAGS", "")}


def jit(
    function: Callable[..., Any],
    outermost: bool = True,
    is_many_small_steps: bool = False,
    is_brief: bool = False,
    **keywords: Any,
) -> Any:
    """Only an outermost program can have options, and a GPU does not support these.

    One that `is_brief` is not optimised: it compiles in a quarter of the time, and runs five times as long.
    """
    options = _cpu_options(is_many_small_steps, is_brief) if outermost and jax.default_backend() == "cpu" else None
    return jax.jit(function, compiler_options=options, **keywords)


def apart(values: Array) -> Array:
    """The same values, which a CPU then computes in a vectorised loop of their own.

    XLA would write them over their input, one number at a time, which another shape prevents. Or it would hand them
    with the next sum to a library that is slow at logarithms, which a selection prevents.
    """
    if jax.default_backend() != "cpu":
        return values
    flat = values.ravel()
    return jax.lax.optimization_barrier(jnp.where(jnp.isnan(flat), jnp.nan, flat)).reshape(values.shape)
