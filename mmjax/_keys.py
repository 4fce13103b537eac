"""Random keys: the user's, and those that a fit derives from it.

On a CPU, each call of Threefry compiles to a loop of its own, and a fit's start would spend a quarter of its compile
time on those. So keys and uniform numbers come from a hash that fuses into whatever reads it.
"""

import math
import zlib
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, UInt

from mmjax._data.arrays import is_traced
from mmjax._errors import InputError

_THREEFRY = "threefry2x32"
_KEY_KINDS: dict[tuple[int, ...], str] = {(2,): _THREEFRY, (4,): "rbg"}
# A float32 holds this many bits exactly.
_FRACTION_BITS = 24


def as_key(key: Any) -> jax.Array:
    """A Threefry key from None, a seed, a key of any kind, or the raw data of one."""
    key = 0 if key is None else key
    is_typed = isinstance(key, jax.Array) and jnp.issubdtype(key.dtype, jax.dtypes.prng_key)
    if not is_typed:
        dtype = getattr(key, "dtype", np.int32 if isinstance(key, int) else object)
        if not jnp.issubdtype(dtype, jnp.integer) or np.shape(key) not in ((), *_KEY_KINDS):
            raise InputError(f"key is {key!r}. Give one JAX key, or a whole number.")
        if not np.shape(key):
            return jax.random.key(key, impl=_THREEFRY)
        key = jax.random.wrap_key_data(key.astype(np.uint32), impl=_KEY_KINDS[key.shape])
    if key.shape:
        raise InputError(f"key has the shape {key.shape}. Give one key, or map over them with jax.vmap.")
    if jax.random.key_impl(key) == _THREEFRY:
        return key
    # Only Threefry gives a document the same numbers in any batch and on any device.
    return jax.random.wrap_key_data(jax.random.bits(key, (2,), jnp.uint32), impl=_THREEFRY)


def key_data(key: Any) -> Any:
    """The two raw numbers of what `as_key` takes; in NumPy, unless they are traced."""
    if key is None or (isinstance(key, int) and 0 <= key < 2**31):
        # The same as JAX's key has, with nothing to compile.
        return np.array([0, key or 0], np.uint32)
    data = jax.random.key_data(as_key(key))
    return data if is_traced(data) else np.asarray(data)


def _hashed(bits: UInt[Array, "..."]) -> UInt[Array, "..."]:
    """The finaliser of Austin Appleby's MurmurHash3, in which each input bit flips about half of the output bits."""
    bits = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)
    return bits ^ (bits >> 16)


def from_key_data(data: Any, purpose: str) -> jax.Array:
    """A key for one purpose. Compiled code and stored states hold the user's key as its two raw numbers."""
    first = _hashed(jnp.asarray(data[0]) ^ np.uint32(zlib.crc32(purpose.encode())))
    second = _hashed(data[1] ^ first)
    return jax.random.wrap_key_data(jnp.stack([first + second, second]), impl=_THREEFRY)


def derived(key: jax.Array, purpose: str) -> jax.Array:
    return from_key_data(jax.random.key_data(key), purpose)


def uniform_rows(key: jax.Array, rows: Int[Array, "rows"], shape: tuple[int, ...]) -> Float[Array, "rows ..."]:
    """Numbers from 0 to 1 in this shape for each row, which depend only on the key and the row's number."""
    first, second = jax.random.key_data(key)
    columns = jnp.arange(math.prod(shape), dtype=jnp.uint32)
    bits = _hashed(_hashed(rows.astype(jnp.uint32) ^ first)[:, None] + _hashed(columns ^ second))
    fractions = (bits >> (32 - _FRACTION_BITS)).astype(jnp.int32).astype(jnp.float32) / 2**_FRACTION_BITS
    return fractions.reshape(len(rows), *shape)
