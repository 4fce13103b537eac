"""Which documents seed which topics."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from mmjax.inference._batch import Batch

_DOCUMENTS_PER_SEED = 20
_BACKGROUND = 0.1


def candidates(batch: Batch, num_topics: int) -> Bool[Array, "documents topics"]:
    """With labels, the classes share the topics out."""
    if not batch.num_classes:
        return jnp.broadcast_to(batch.present[:, None], (len(batch), num_topics))
    labelled = batch.weights("labels") > 0
    # Classes take turns in order of appearance, so that renaming them changes nothing.
    last = jnp.iinfo(jnp.int32).max
    first = jnp.full(batch.num_classes, last, jnp.int32).at[batch.labels].min(jnp.where(labelled, batch.rank, last))
    first = batch.minimum(first)
    turn = (first[:, None] > first).sum(1)[batch.labels]
    period = jnp.minimum((first < last).sum(), num_topics)
    return labelled[:, None] & (turn[:, None] % period == jnp.arange(num_topics) % period)


def random_shares(is_candidate: Array, uniform: Array, batch: Batch) -> Float[Array, "rows topics"]:
    """Each topic's column sums to 1, and has most of that on a few of its candidates."""
    size = jnp.maximum(batch.total(is_candidate.sum(0)), 1)
    decay = jnp.maximum(size / _DOCUMENTS_PER_SEED, 4)
    weights = is_candidate * (decay * jnp.exp(-decay * uniform) + _BACKGROUND)
    return weights / (batch.total(weights.sum(0)) + 1e-30)


def document_weights(batch: Batch, num_topics: int, key: Array) -> Float[Array, "documents topics"]:
    """How much of each document goes into each topic's seed. One key gives all views the same."""
    shares = random_shares(candidates(batch, num_topics), batch.uniform(key, (num_topics,)), batch)
    size = batch.total(batch.present.sum())
    return (shares + _BACKGROUND * batch.present[:, None] / size) * size / num_topics
