"""Plain operations, written in the forms that XLA runs fast and precisely on a CPU."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

_TERMS_OF_A_PARTIAL_SUM = 256


def column_sums(values: Float[Array, "rows columns"]) -> Float[Array, "columns"]:
    """In two steps. Many equal terms, such as pseudo-counts, would round one loop's sum the same way each time."""
    terms = min(_TERMS_OF_A_PARTIAL_SUM, len(values))
    whole = len(values) - len(values) % terms
    partial = jax.lax.optimization_barrier(jnp.ones(terms, values.dtype) @ values[:whole].reshape(terms, -1))
    return partial.reshape(-1, values.shape[1]).sum(0) + values[whole:].sum(0)


def row_sums(one: Float[Array, "rows columns"], other: Float[Array, "rows columns"]) -> tuple[Array, Array]:
    """Of two arrays in one pass."""
    return jax.lax.reduce((one, other), (0.0, 0.0), lambda a, b: (a[0] + b[0], a[1] + b[1]), (1,))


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


def place_of_largest(values: Float[Array, "... size"]) -> Int[Array, "..."]:
    """`argmax` along the last axis, which a CPU would run one number at a time."""
    last = values.shape[-1] - 1
    return jnp.where(values == largest(values), jnp.arange(last + 1, dtype=jnp.int32), last).min(-1)


def apart(values: Array) -> Array:
    """The same values, which a CPU then computes in a vectorised loop of their own.

    XLA would write them over their input, one number at a time, which another shape prevents. Or it would hand them
    with the next sum to a library that is slow at logarithms, which a selection prevents.
    """
    if jax.default_backend() != "cpu":
        return values
    flat = values.ravel()
    return jax.lax.optimization_barrier(jnp.where(jnp.isnan(flat), jnp.nan, flat)).reshape(values.shape)
