"""Checks of the arguments that users give to models, methods and readers."""

import numbers
import zlib
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mmjax._data.arrays import is_traced
from mmjax._data.labels import Label, canonical
from mmjax._errors import InputError

Features = str | Sequence[str] | None
SeedWords = tuple[tuple[Label, tuple[str, ...]], ...]
THREEFRY = "threefry2x32"
_KEY_KINDS: dict[tuple[int, ...], str] = {(2,): THREEFRY, (4,): "rbg"}
_MAY_BE_ZERO = ("tau", "cost", "epsilon", "softness", "shrinkage", "tolerance", "gap", "dropout")


def hyperparameter(name: str, value: Any, *, ndim: int = 0, signed: bool = False) -> Any:
    """An array of JAX's floats, so that a new value never recompiles. None stays None."""
    if value is None:
        return None
    if is_traced(value):
        return jnp.asarray(value, float)
    try:
        with np.errstate(over="ignore"):
            array = np.asarray(value, jax.dtypes.canonicalize_dtype(float))
    except (TypeError, ValueError):
        raise InputError(f"{name} is {value!r}. Give a number.") from None
    if array.ndim != ndim:
        raise InputError(f"{name} has {array.ndim} axes and must have {ndim}. To try several values, use sweep.")
    may_be_zero = name in _MAY_BE_ZERO
    if signed and np.isnan(array).any():
        raise InputError(f"{name} is {value!r}. Give a number.")
    if not signed and not np.all(np.isfinite(array) & ((array >= 0) if may_be_zero else (array > 0))):
        raise InputError(f"{name} is {value!r}. It must be finite and {'≥ 0' if may_be_zero else '> 0'}.")
    return array


def positive_integer(name: str, value: Any) -> int:
    if not isinstance(value, numbers.Integral) or isinstance(value, bool) or int(value) < 1:
        raise InputError(f"{name} is {value!r}. Give a whole number of at least 1, fixed outside jit and vmap.")
    return int(value)


def step_count(name: str, value: Any) -> Any:
    """A count that only bounds a loop, so that it may be traced."""
    return value if is_traced(value) else positive_integer(name, value)


def as_key(key: Any) -> jax.Array:
    """A Threefry key from None, a seed, a key of any kind, or the raw data of one."""
    key = 0 if key is None else key
    is_typed = isinstance(key, jax.Array) and jnp.issubdtype(key.dtype, jax.dtypes.prng_key)
    if not is_typed:
        dtype = getattr(key, "dtype", np.int32 if isinstance(key, int) else object)
        if not jnp.issubdtype(dtype, jnp.integer) or np.shape(key) not in ((), *_KEY_KINDS):
            raise InputError(f"key is {key!r}. Give one JAX key, or a whole number.")
        if not np.shape(key):
            return jax.random.key(key, impl=THREEFRY)
        key = jax.random.wrap_key_data(key.astype(np.uint32), impl=_KEY_KINDS[key.shape])
    if key.shape:
        raise InputError(f"key has the shape {key.shape}. Give one key, or map over them with jax.vmap.")
    if jax.random.key_impl(key) == THREEFRY:
        return key
    # Only Threefry gives a document the same numbers in any batch and on any device.
    return jax.random.wrap_key_data(jax.random.bits(key, (2,), jnp.uint32), impl=THREEFRY)


def from_key_data(data: Any, purpose: str) -> jax.Array:
    """A key for one purpose. Compiled code and stored states hold the user's key as its two raw numbers."""
    return jax.random.fold_in(jax.random.wrap_key_data(data, impl=THREEFRY), zlib.crc32(purpose.encode()) >> 1)


def key_data(key: Any) -> Any:
    """The two raw numbers of what `as_key` takes; in NumPy, unless they are traced."""
    if key is None or (isinstance(key, int) and 0 <= key < 2**31):
        # The same as JAX's key has, with nothing to compile.
        return np.array([0, key or 0], np.uint32)
    data = jax.random.key_data(as_key(key))
    return data if is_traced(data) else np.asarray(data)


def feature_names(features: str | Sequence[str]) -> tuple[str, ...]:
    names = features.split(",") if isinstance(features, str) else features
    return tuple(sorted({name.strip() for name in names} - {"none", ""}))


def checked_seed_words(given: Any) -> SeedWords:
    """From a mapping, or its pairs. A bare string is one word or phrase."""
    try:
        pairs = [
            (canonical(name), (words,) if isinstance(words, str) else tuple(words))
            for name, words in dict(() if given is None else given).items()
        ]
    except (TypeError, ValueError):
        raise InputError(f"seed_words is {given!r:.80}. Give a dict such as {{'sport': ['hockey']}}.") from None
    found: dict[Label, tuple[str, ...]] = {}
    for name, words in pairs:
        if name is None or not words or not all(isinstance(word, str) and word.strip() for word in words):
            raise InputError(f"seed_words has {name!r}: {list(words)!r:.80}. Give a name and at least one word.")
        found[name] = found.get(name, ()) + tuple(str(word).strip() for word in words)
    return tuple(found.items())
