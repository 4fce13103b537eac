"""The first topics."""

import jax
import jax.numpy as jnp
import numpyro
from jaxtyping import Array, Bool, Float
from numpyro import handlers

from mmjax._data.blocks import RegionBlocks
from mmjax.inference._batch import Batch
from mmjax.inference._em import segments_of, topics_from_counts
from mmjax.inference._kernels import WordTopic, allowed_topics
from mmjax.inference._state import Sites
from mmjax.models import TopicModel

_DOCUMENTS_PER_SEED = 20
_BACKGROUND = 0.1


def num_categories(model: TopicModel, batch: Batch) -> int:
    return batch.num_classes if model.prior.has_categories else 1


def default_prior_params(model: TopicModel, batch: Batch) -> Sites:
    with handlers.trace() as trace, handlers.seed(rng_seed=0), numpyro.plate("documents", 1):
        model.prior.model(jnp.zeros(1, int), num_categories(model, batch))
    return {name: jnp.array(site["value"], float) for name, site in trace.items() if site["type"] == "param"}


def _candidates(model: TopicModel, batch: Batch) -> Bool[Array, "documents topics"]:
    """Which documents may seed which topics: with labels, the classes share the topics out."""
    if not batch.num_classes:
        return jnp.broadcast_to(batch.present[:, None], (len(batch), model.num_topics))
    labelled = batch.observed("labels")
    # Classes take turns in order of appearance, so that renaming them changes nothing.
    last = jnp.iinfo(jnp.int32).max
    first = jnp.full(batch.num_classes, last).at[batch.labels].min(jnp.where(labelled, batch.index, last))
    first = batch.minimum(first)
    turn = (first[:, None] > first).sum(1)[batch.labels]
    period = jnp.minimum((first < last).sum(), model.num_topics)
    return labelled[:, None] & (turn[:, None] % period == jnp.arange(model.num_topics) % period)


def _seed_weights(candidates: Array, uniform: Array, batch: Batch) -> Float[Array, "documents topics"]:
    """Random weights that put most of a topic on a few of its candidates."""
    size = jnp.maximum(batch.total(candidates.sum(0)), 1)
    sharpness = jnp.maximum(size / _DOCUMENTS_PER_SEED, 4)
    weights = candidates * (sharpness * jnp.exp(-sharpness * uniform) + _BACKGROUND)
    return weights / (batch.total(weights.sum(0)) + 1e-30)


def _word_counts(model: TopicModel, batch: Batch, key: Array) -> WordTopic:
    uniform = jax.vmap(lambda key: jax.random.uniform(key, (model.num_topics,)))(batch.keys(key))
    weights = _seed_weights(_candidates(model, batch), uniform, batch)
    size = batch.total(batch.present.sum())
    weights += _BACKGROUND * batch.present[:, None] / size
    return batch.blocks.transposed_dot(weights * size / model.num_topics)


def _region_counts(model: TopicModel, batch: Batch, blocks: RegionBlocks, key: Array) -> WordTopic:
    num_regions = blocks.counts.shape[2]
    shape = (num_regions, model.num_topics)
    uniform = jax.vmap(lambda key: jax.random.uniform(key, shape))(batch.keys(key))
    occupied = blocks.occupied.reshape(len(batch), num_regions, 1) & batch.present[:, None, None]
    candidates = occupied & _candidates(model, batch)[:, None]
    if blocks.objects is not None:
        objects = blocks.objects.reshape(len(batch), num_regions)
        own = occupied & (objects[..., None] >= 0) & allowed_topics(objects, blocks.num_objects, model.num_topics)
        candidates = jnp.where(batch.total(own.sum((0, 1))) > 0, own, candidates)
    weights = _seed_weights(candidates.reshape(-1, shape[1]), uniform.reshape(-1, shape[1]), batch)
    return blocks.counts.reshape(-1, blocks.num_words).T @ weights * batch.total(occupied.sum()) / shape[1]


def seed_topics(model: TopicModel, batch: Batch, known: Bool[Array, "words"], key: Array) -> Sites:
    """Starts each topic from the words of a few random documents, or regions."""
    if isinstance(batch.blocks, RegionBlocks):
        counts = _region_counts(model, batch, batch.blocks, key)
    else:
        counts = _word_counts(model, batch, key)
    return topics_from_counts(model, batch.total(counts), known, segments_of(batch.blocks))
