"""The compiler's options that suit mmjax's programs on a CPU."""

import functools
import math
import os
from collections.abc import Callable
from typing import Any

import jax

from mmjax._cores import available_cores, cores_are_devices
from mmjax._data.arrays import is_traced


@jax.jit
def _zero() -> int:
    return 0


def under_trace() -> bool:
    """Whether a transformation is recording, which the arguments alone do not show."""
    return is_traced(_zero())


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


_ALWAYS = {"xla_cpu_use_fusion_emitters": False}
_OTHERS = {"xla_cpu_parallel_codegen_split_count": 1, "xla_backend_optimization_level": 0, "xla_disable_hlo_passes": ""}


def _are_accepted(options: dict[str, Any]) -> bool:
    try:
        jax.jit(lambda: None, compiler_options=options).lower().compile()
    except jax.errors.JaxRuntimeError:
        return False
    return True


@functools.cache
def _known_options() -> set[str]:
    """XLA's options come and go, and it refuses one that it does not know."""
    options = _ALWAYS | _ON_ONE_THREAD | _OTHERS
    return (
        set(options) if _are_accepted(options) else {name for name in options if _are_accepted({name: options[name]})}
    )


def _cpu_options(is_many_small_steps: bool, skip_optimisation: bool, longest_axis: float) -> dict[str, Any]:
    """They more than halve the compiler's time and speed up gathers. What the user has set stays."""
    # Programs compile side by side, and splitting one among more threads than it has cores is only more work.
    options: dict[str, Any] = {"xla_cpu_parallel_codegen_split_count": max(available_cores() // 2, 1)}
    skipped = (
        ["tree_reduction_rewriter"] if longest_axis <= _LONGEST_AXIS_OF_PLAIN_SUMS and not skip_optimisation else []
    )
    if not jax.config.values.get("jax_disable_most_optimizations"):
        options["xla_backend_optimization_level"] = 0 if skip_optimisation else 1
    options |= _ALWAYS
    if is_many_small_steps and cores_are_devices():
        options |= _ON_ONE_THREAD
        skipped.append("cpu-parallel-task-assigner")
    if skipped:
        options["xla_disable_hlo_passes"] = ",".join(skipped)
    given = os.environ.get("XLA_FLAGS", "")
    return {name: value for name, value in options.items() if name not in given and name in _known_options()}


def jit(
    function: Callable[..., Any],
    outermost: bool = True,
    is_many_small_steps: bool = False,
    skip_optimisation: bool = False,
    longest_axis: float = math.inf,
) -> Any:
    """Only an outermost program can have options, and a GPU does not support these.

    One that `skip_optimisation` is not optimised: it compiles in a quarter of the time, and runs five times as long.
    """
    has_options = outermost and jax.default_backend() == "cpu"
    options = _cpu_options(is_many_small_steps, skip_optimisation, longest_axis) if has_options else None
    return jax.jit(function, compiler_options=options)
