"""Which devices and how much memory a fit uses by default, and what its threads inherit."""

import contextlib
import contextvars
import functools
import os
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import jax
import psutil

from mmjax._errors import warn

# Beyond this, the waits in every collective outweigh the further cores on corpora that fit one machine.
_MOST_CORES = 16
_OWN_CGROUPS, _CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# The file that holds the limit, by the controller's name, which version 2 of cgroups leaves empty.
_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}
_chosen_cores: int | None = None
_BLAS_LOCK = threading.Lock()
_blas_limits: list[Any] = []


@functools.cache
def _allowed_cores() -> int:
    """joblib reads a container's quota as well as the affinity."""
    import joblib

    return joblib.cpu_count()


def available_cores() -> int:
    return min(_allowed_cores(), _chosen_cores or _allowed_cores())


def _cgroup_limit_files() -> Iterator[Path]:
    """Those of this process's cgroup and of its parents. Containers, Slurm and systemd each set theirs somewhere."""
    with contextlib.suppress(OSError):
        for line in _OWN_CGROUPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            own = PurePosixPath(path.lstrip("/"))
            for controller in _LIMIT_FILES.keys() & controllers.split(","):
                yield from (_CGROUP_ROOT / controller / each / _LIMIT_FILES[controller] for each in (own, *own.parents))


@functools.cache
def memory_limit() -> int:
    """In bytes: the least of the machine's, the cgroups' and the accelerator's."""
    limits = [psutil.virtual_memory().total, (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")]
    for path in _cgroup_limit_files():
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(path.read_text()))
    return min(filter(None, limits))


def use_cpu_cores(count: int | None = None) -> int:
    """Makes each CPU core a JAX device, and fits spread over them. Call it before any JAX operation.

    XLA keeps only one core busy in the loop's scans. `count` defaults to the number of CPU devices that you have
    set in JAX, or else to the cores that this process may use, up to 16. Returns the number of CPU devices.
    """
    global _chosen_cores
    flag = re.search(r"xla_force_host_platform_device_count=(\d+)", os.environ.get("XLA_FLAGS", ""))
    own = max(jax.config.values["jax_num_cpu_devices"], 0) or (flag and int(flag[1]))
    devices = count or own or min(_allowed_cores(), _MOST_CORES)
    try:
        jax.config.update("jax_num_cpu_devices", devices)
    except RuntimeError:
        if jax.local_device_count("cpu") != devices:
            warn("use_cpu_cores came after JAX's first operation and changed nothing. Call it first.")
            return jax.local_device_count("cpu")
    _chosen_cores = count or _allowed_cores()
    if "NPROC" not in os.environ:
        # XLA's own pool of threads would follow the machine's cores, not the quota.
        os.environ.setdefault("PJRT_NPROC", str(_chosen_cores))
    return devices


def cores_are_devices() -> bool:
    return _chosen_cores is not None and jax.default_backend() == "cpu"


def resolve_devices(devices: Sequence[Any] | None, most: int | None = None) -> tuple[Any, ...] | None:
    """The devices to shard over, or None for no sharding. `most` limits the cores that are taken by default."""
    if devices is not None:
        return tuple(devices) or None
    if not cores_are_devices():
        return None
    chosen = tuple(jax.local_devices()[:most])
    return chosen if len(chosen) > 1 else None


@functools.cache
def _blas() -> Any:
    """NumPy's library and SciPy's, which JAX's factorisations call."""
    import scipy.linalg  # noqa: F401
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """For work that fills the cores itself. BLAS's threads spin long after each small call, and take its time."""
    with _BLAS_LOCK:
        _blas_limits.append(_blas().limit(limits=1))
    try:
        yield
    finally:
        # Threads leave in any order, and the last must restore what the first found.
        with _BLAS_LOCK:
            _blas_limits.pop().restore_original_limits()


def in_this_context(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """For another thread, which would see neither this one's `jax.enable_x64()` nor its silenced warnings."""
    is_wide, context = jax.dtypes.canonicalize_dtype(float).itemsize == 8, contextvars.copy_context()

    def call(argument: Any) -> Any:
        with jax.enable_x64(is_wide):
            return context.copy().run(function, argument)

    return call
