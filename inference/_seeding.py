"""The first parameters."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from mmjax._data.blocks import RegionBlocks
from mmjax._data.vectors import VectorBlocks
from mmjax.inference._batch import Batch
from mmjax.inference._em import Expectations, Statistics
from mmjax.inference._gradient_step import ascend, start_ascent
from mmjax.inference._state import Task
from mmjax.inference._updates.tracing import Sites
from mmjax.inference._vector_seeds import random_tokens, with_tags
from mmjax.models._emissions import allowed_topics
from mmjax.models._named_topics import names_topics
from mmjax.models._parts import overrides
from mmjax.models._tokens import Tokens

_DOCUMENTS_PER_SEED = 20
_BACKGROUND = 0.1
_SHARPNESS = 20.0
# Topics that all start equal would stay so, and EM would stay at chance.
_STEPS_TO_THE_SEEDS = 100
_RATE_TO_THE_SEEDS = 0.1


def _candidates(batch: Batch, num_topics: int) -> Bool[Array, "documents topics"]:
    """Which documents may seed which topics: with labels, the classes share the topics out."""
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


def _seed_weights(candidates: Array, uniform: Array, batch: Batch) -> Float[Array, "documents topics"]:
    """Random weights that put most of a topic on a few of its candidates."""
    size = jnp.maximum(batch.total(candidates.sum(0)), 1)
    sharpness = jnp.maximum(size / _DOCUMENTS_PER_SEED, 4)
    weights = candidates * (sharpness * jnp.exp(-sharpness * uniform) + _BACKGROUND)
    return weights / (batch.total(weights.sum(0)) + 1e-30)


def _word_seeds(batch: Batch, num_topics: int, key: Array) -> tuple[Array, Array]:
    """Counts of words by topics, and the assignments that they come from."""
    weights = _seed_weights(_candidates(batch, num_topics), batch.uniform(key, (num_topics,)), batch)
    size = batch.total(batch.present.sum())
    weights = (weights + _BACKGROUND * batch.present[:, None] / size) * size / num_topics
    tokens = Tokens.of(batch.blocks, num_topics)
    return batch.blocks.transposed_dot(weights), tokens.counts[..., None] * weights[tokens.document, None]


def _region_seeds(batch: Batch, num_topics: int, key: Array) -> tuple[Array, Array]:
    blocks: Any = batch.blocks
    uniform = batch.uniform(key, (blocks.inner_size(), num_topics))
    occupied = blocks.occupied.reshape(len(batch), -1, 1) & batch.present[:, None, None]
    candidates = occupied & _candidates(batch, num_topics)[:, None]
    if blocks.has_objects():
        objects = blocks.objects.reshape(len(batch), -1)
        own = occupied & (objects[..., None] >= 0) & allowed_topics(objects, blocks.num_objects, num_topics)
        candidates = jnp.where(batch.total(own.sum((0, 1))) > 0, own, candidates)
    weights = _seed_weights(candidates.reshape(-1, num_topics), uniform.reshape(-1, num_topics), batch)
    weights *= batch.total(occupied.sum()) / num_topics
    return blocks.counts.reshape(-1, blocks.num_words).T @ weights, weights.reshape(uniform.shape)


def _vector_seeds(task: Task, key: Array) -> tuple[Array, Array]:
    """Directions, and for an emission without a closed form each token's share among them."""
    batch, num_topics = task.batch, task.model.num_topics
    seeds = random_tokens(batch, _candidates(batch, num_topics), key)
    seeds = with_tags(batch, seeds) if names_topics(task.model) else seeds
    tokens = Tokens.of(batch.blocks, num_topics)
    weights = tokens.counts * batch.weight[tokens.document, None]
    return seeds / batch.num_shards(), weights[..., None] * jax.nn.softmax(_SHARPNESS * tokens.observed @ seeds)


def seeded(task: Task, params: Sites, key: Array) -> Sites:
    """Starts each topic from the words of a few random documents or regions, or from one vector."""
    program, batch, num_topics = task.program, task.batch, task.model.num_topics
    if isinstance(batch.blocks, VectorBlocks):
        counts, assignments = _vector_seeds(task, key)
    else:
        seeds_of = _region_seeds if isinstance(batch.blocks, RegionBlocks) else _word_seeds
        counts, assignments = seeds_of(batch, num_topics, key)
    counts = batch.total(counts)
    if not overrides(task.model.emission, "topics"):
        params = params | program.best_topics(counts, task.preparation.known_words)
    if program.recipe.closed_topics:
        return params
    assignments = assignments.reshape(len(batch.blocks.document), -1, *assignments.shape[1:])
    seeds = Statistics({}, counts), Expectations({}, assignments)
    return ascend(task, params, start_ascent(task, params), seeds, 0, _STEPS_TO_THE_SEEDS, _RATE_TO_THE_SEEDS)[0]
