"""For the kinds of token whose topics start from random tokens: which documents may give those."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from mmjax.inference._batch import Batch

_TOKENS_PER_SEED = 20
_BACKGROUND = 0.1


def class_order(batch: Batch) -> Int[Array, "classes"]:
    """Each class's place in order of appearance, so that renaming the classes changes nothing."""
    last = jnp.iinfo(jnp.int32).max
    ranks = jnp.where(batch.weights("labels") > 0, batch.rank, last)
    first = batch.minimum(jnp.full(batch.num_classes, last, jnp.int32).at[batch.labels].min(ranks))
    return (first[:, None] > first).sum(1)


def candidates(batch: Batch, num_topics: int) -> Bool[Array, "documents topics"]:
    """The classes take the topics in turns."""
    if not batch.num_classes:
        return jnp.broadcast_to(batch.present[:, None], (len(batch), num_topics))
    is_labelled, order = batch.weights("labels") > 0, class_order(batch)[batch.labels]
    period = jnp.minimum(1 - batch.minimum(-(order * is_labelled).max()), num_topics)
    return is_labelled[:, None] & (order[:, None] % period == jnp.arange(num_topics) % period)


def random_shares(is_candidate: Array, uniform: Array, batch: Batch) -> Float[Array, "rows topics"]:
    """Each topic's column sums to 1, and has most of that on a few of its candidates."""
    size = jnp.maximum(batch.total(is_candidate.sum(0)), 1)
    decay = jnp.maximum(size / _TOKENS_PER_SEED, 4)
    weights = is_candidate * (decay * jnp.exp(-decay * uniform) + _BACKGROUND)
    return weights / (batch.total(weights.sum(0)) + 1e-30)
