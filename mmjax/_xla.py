"""The compiler's options and hints that suit mmjax's programs on a CPU."""

import os
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from mmjax._cores import available_cores
from mmjax._data.arrays import is_traced


def under_trace() -> bool:
    """Whether a transformation is recording, which the arguments alone do not show."""
    return is_traced(jax.device_put(0))


def _cpu_options() -> dict[str, Any]:
    """They nearly halve the compiler's time and speed up gathers. What the user has set stays."""
    # Programs compile side by side, and splitting one among more threads than it has cores is only more work.
    options: dict[str, Any] = {"xla_cpu_parallel_codegen_split_count": max(available_cores() // 2, 1)}
    if not jax.config.values.get("jax_disable_most_optimizations"):
        options["xla_backend_optimization_level"] = 1
    if jax.__version_info__ < (0, 11):
        options["xla_cpu_use_fusion_emitters"] = False
    return {name: value for name, value in options.items() if name not in os.environ.get("XLA_FLAGS", "")}


def jit(function: Callable[..., Any], outermost: bool = True, **keywords: Any) -> Any:
    """Only an outermost program can have options, and a GPU does not support these."""
    options = _cpu_options() if outermost and jax.default_backend() == "cpu" else None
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
