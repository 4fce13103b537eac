"""k-means codebooks."""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

_LLOYD_STEPS = 20
_POINTS_TO_SEED_FROM = 10_000


def nearest(points: Float[Array, "points width"], centres: Float[Array, "centres width"]) -> Int[Array, "points"]:
    closeness = jnp.matmul(points, centres.T, precision="highest") - (centres**2).sum(-1) / 2
    # Two plain reductions vectorise on a CPU, where argmax does not.
    is_best = closeness >= closeness.max(-1, keepdims=True)
    return jnp.where(is_best, jnp.arange(len(centres), dtype=float), 0).max(-1).astype(int)


@partial(jax.jit, static_argnums=1)
def k_means(points: Float[Array, "points width"], size: int) -> Float[Array, "size width"]:
    """Lloyd's algorithm from a k-means++ start. It is seeded, so the same points give the same codebook."""
    key = jax.random.key(0)
    pool = points[:: max(1, len(points) // _POINTS_TO_SEED_FROM)]
    norms = (pool**2).sum(-1)

    def pick(distances: Array, key: Array) -> tuple[Array, Array]:
        centre = pool[jax.random.choice(key, len(pool), p=distances + 1e-20)]
        return jnp.minimum(
            distances, jnp.maximum(norms - 2 * jnp.matmul(pool, centre, precision="highest") + (centre**2).sum(), 0)
        ), centre

    def improve(_: int, centres: Array) -> Array:
        owner = nearest(points, centres)
        sizes = jnp.bincount(owner, length=size)[:, None]
        return jnp.where(sizes > 0, jax.ops.segment_sum(points, owner, size) / jnp.maximum(sizes, 1), centres)

    start = jax.lax.scan(pick, jnp.full(len(pool), 4 * norms.max()), jax.random.split(key, size))[1]
    return jax.lax.fori_loop(0, _LLOYD_STEPS, improve, start)
