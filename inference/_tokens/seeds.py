"""Which documents seed which topics."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from mmjax.inference._batch import Batch

_DOCUMENTS_PER_SEED = 20
_BACKGROUND = 0.1
_SHARE_OF_SEED_WORDS, _SHARE_OF_A_THEME = 0.6, 0.9


def _turns(batch: Batch, num_topics: int) -> Bool[Array, "classes topics"]:
    """The classes share the topics out. They take turns in order of appearance, so that renaming changes nothing."""
    last = jnp.iinfo(jnp.int32).max
    ranks = jnp.where(batch.weights("labels") > 0, batch.rank, last)
    first = batch.minimum(jnp.full(batch.num_classes, last, jnp.int32).at[batch.labels].min(ranks))
    period = jnp.minimum((first < last).sum(), num_topics)
    return (first[:, None] > first).sum(1)[:, None] % period == jnp.arange(num_topics) % period


def candidates(batch: Batch, num_topics: int) -> Bool[Array, "documents topics"]:
    if not batch.num_classes:
        return jnp.broadcast_to(batch.present[:, None], (len(batch), num_topics))
    return (batch.weights("labels") > 0)[:, None] & _turns(batch, num_topics)[batch.labels]


def steering(batch: Batch, num_topics: int) -> tuple[Float[Array, "documents topics"], Float[Array, "topics"]] | None:
    """The documents that seed words and themes choose for a topic, and their share of its seed.

    Seed words steer their class's topics, and without classes the first ones. Themes take the last ones.
    """
    if batch.seed_matches is None and batch.latent is None:
        return None
    weights, shares = jnp.zeros((len(batch), num_topics)), jnp.full(num_topics, _SHARE_OF_SEED_WORDS)
    if batch.seed_matches is not None:
        owned = _turns(batch, num_topics) if batch.num_classes else jnp.eye(batch.seed_matches.shape[1], num_topics)
        weights = jnp.maximum(batch.seed_matches, 0) ** 3 @ owned.astype(float)
    if batch.latent is not None:
        themes = jnp.pad(batch.latent.themes, ((0, 0), (num_topics - batch.latent.themes.shape[1], 0)))
        is_theme = batch.total(themes.sum(0)) > 0
        weights, shares = jnp.where(is_theme, themes, weights), jnp.where(is_theme, _SHARE_OF_A_THEME, shares)
    weights *= batch.weight[:, None]
    return weights, shares * (batch.total(weights.sum(0)) > 0)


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
