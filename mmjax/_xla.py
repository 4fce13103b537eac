"""The compiler's options and hints that suit mmjax's programs on a CPU."""

import math
import os
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from mmjax._cores import available_cores, cores_are_devices
from mmjax._data.arrays import is_traced


def under_trace() -> bool:
    """Whether a transformation is recording, which the arguments alone do not show."""
    return is_traced(jax.device_put(0))


# Waking another thread takes longer than a small step does. These cost the compiler a sixth more time. On one thread
# the steps may as well share their memory, and fresh pages from the system cost a tenth of a fit.
_ON_ONE_THREAD = {
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
    "xla_cpu_multi_thread_eigen": False,
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
}
# XLA makes a tree of kernels of each sum over more than 32 numbers, a quarter of all that it compiles. Along axes up to
# this long, one loop rounds little enough, as in NumPy's sums of columns.
_LONGEST_AXIS_OF_PLAIN_SUMS = 2**16
_TERMS_OF_A_PARTIAL_SUM = 256


def _cpu_options(is_many_small_steps: bool, is_brief: bool, longest_axis: float) -> dict[str, Any]:
    """They more than halve the compiler's time and speed up gathers. What the user has set stays."""
    # Programs compile side by side, and splitting one among more threads than it has cores is only more work.
    options: dict[str, Any] = {"xla_cpu_parallel_codegen_split_count": max(available_cores() // 2, 1)}
    skipped = ["tree_reduction_rewriter"] if longest_axis <= _LONGEST_AXIS_OF_PLAIN_SUMS and not is_brief else []
    if not jax.config.values.get("jax_disable_most_optimizations"):
        options["xla_backend_optimization_level"] = 0 if is_brief else 1
    if jax.__version_info__ < (0, 11):
        options["xla_cpu_use_fusion_emitters"] = False
    # XLA refuses an option that it does not know, and these come and go.
    if is_many_small_steps and cores_are_devices() and jax.__version_info__[:2] == (0, 10):
        options |= _ON_ONE_THREAD
        skipped.append("cpu-parallel-task-assigner")
    if skipped:
        options["xla_disable_hlo_passes"] = ",".join(skipped)
    return {name: value for name, value in options.items() if name not in os.environ.get("XLA_FLAGS", "")}


def jit(
    function: Callable[..., Any],
    outermost: bool = True,
    is_many_small_steps: bool = False,
    is_brief: bool = False,
    longest_axis: float = math.inf,
) -> Any:
    """Only an outermost program can have options, and a GPU does not support these.

    One that `is_brief` is not optimised: it compiles in a quarter of the time, and runs five times as long.
    """
    has_options = outermost and jax.default_backend() == "cpu"
    options = _cpu_options(is_many_small_steps, is_brief, longest_axis) if has_options else None
    return jax.jit(function, compiler_options=options)


def column_sums(values: Float[Array, "rows columns"]) -> Float[Array, "columns"]:
    """In two steps. Many equal terms, such as pseudo-counts, would round one loop's sum the same way each time."""
    terms = min(_TERMS_OF_A_PARTIAL_SUM, len(values))
    whole = len(values) - len(values) % terms
    partial = jax.lax.optimization_barrier(jnp.ones(terms, values.dtype) @ values[:whole].reshape(terms, -1))
    return partial.reshape(-1, values.shape[1]).sum(0) + values[whole:].sum(0)


def weighted_sums(
    values: Float[Array, "... columns"], weights: Float[Array, "... topics"]
) -> Float[Array, "columns topics"]:
    """valuesᵀ · weights. A CPU's fast products take no transposed factor, so the small one is transposed first."""
    by_topic = jax.lax.optimization_barrier(weights.reshape(-1, weights.shape[-1]).T)
    return jax.lax.optimization_barrier(by_topic @ values.reshape(-1, values.shape[-1])).T


def product(values: Float[Array, "rows columns"], weights: Float[Array, "columns outputs"]) -> Float[Array, "rows _"]:
    """values · weights, in the form whose gradient by the weights is `weighted_sums`."""
    if 1 in weights.shape:
        return values @ weights
    return jax.lax.optimization_barrier(jnp.einsum("oc,rc->or", jax.lax.optimization_barrier(weights.T), values)).T


def largest(values: Float[Array, "... size"]) -> Float[Array, "... 1"]:
    """The maximum, as a constant. A CPU vectorises that of whole numbers, which need no care for NaN."""

    def in_order(bits: Array) -> Array:
        return jnp.where(bits < 0, bits ^ jnp.iinfo(bits.dtype).max, bits)

    bits = jax.lax.stop_gradient(values).view(f"int{8 * values.dtype.itemsize}")
    return in_order(in_order(bits).max(-1, keepdims=True)).view(values.dtype)


def apart(values: Array) -> Array:
    """The same values, which a CPU then computes in a vectorised loop of their own.

    XLA would write them over their input, one number at a time, which another shape prevents. Or it would hand them
    with the next sum to a library that is slow at logarithms, which a selection prevents.
    """
    if jax.default_backend() != "cpu":
        return values
    flat = values.ravel()
    return jax.lax.optimization_barrier(jnp.where(jnp.isnan(flat), jnp.nan, flat)).reshape(values.shape)
