"""The first parameters: an M-step in which each topic has the documents of one cluster."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from mmjax.inference._batch import Batch
from mmjax.inference._em import Expectations, Statistics
from mmjax.inference._gradient_step import ascend, start_ascent
from mmjax.inference._latent.summaries import Centred, summaries_of, tag_summaries
from mmjax.inference._reading.sites import is_changed
from mmjax.inference._start.clusters import Groups, memberships
from mmjax.inference._start.subspace import coordinates
from mmjax.inference._state import Task
from mmjax.inference._tokens.seeds import class_order
from mmjax.inference._tracing import Sites

DocumentWeights = Float[Array, "documents topics"]

_RANK_PER_TOPIC, _MOST_RANK = 3, 100
# A topic also gets some of its class's documents and of all, so that it can take words that its cluster lacks.
_SHARE_OF_CLUSTER, _SHARE_OF_GROUP, _SHARE_OF_ALL = 0.65, 0.3, 0.05
# Tags have far fewer dimensions than words, and at an equal variance would decide the clusters alone.
_WEIGHT_OF_TAGS = 0.3
_SHARE_OF_SEED_WORDS, _SHARE_OF_A_THEME = 0.6, 0.9
# Parameters without a closed form take these steps of Adam towards the clusters, since equal topics would stay equal.
_GRADIENT_STEPS, _LEARNING_RATE = 100, 0.1


def _clusters(task: Task, key: Array) -> DocumentWeights:
    """How much of each document goes into each topic. Each topic gets as much in all."""
    batch, count, keys = task.batch, task.model.num_topics, jax.random.split(key)
    inputs: list[Centred] = list(summaries_of(batch, task.totals).values())
    responses = task.model._responses()
    if "tags" in responses:
        tags = tag_summaries(batch)
        inputs.append(dataclasses.replace(tags, scale=_WEIGHT_OF_TAGS * tags.scale))
    points = coordinates(inputs, min(_RANK_PER_TOPIC * count, _MOST_RANK), batch, keys[0])
    groups = (
        Groups.by_class if "labels" in responses else Groups.by_target if "targets" in responses else Groups.single
    )(batch, count)
    members = memberships(points, groups, batch, keys[1])
    in_group = (groups.of_documents[:, None] == groups.of_clusters) * groups.weights[:, None]
    parts = (members, _SHARE_OF_CLUSTER), (in_group, _SHARE_OF_GROUP), (batch.weight[:, None], _SHARE_OF_ALL)
    first, *others = (share * weights / (batch.total(weights.sum(0)) + 1e-30) for weights, share in parts)
    return sum(others, first) * batch.size() / count


def _steering(batch: Batch, count: int) -> tuple[DocumentWeights, Float[Array, "topics"]]:
    """The documents that seed words and themes choose for a topic, and their share of its start.

    Seed words steer their class's first topic, and without classes the first topics. Themes take the last ones.
    """
    weights, shares = jnp.zeros((len(batch), count)), jnp.full(count, _SHARE_OF_SEED_WORDS)
    if batch.seed_matches is not None:
        topics = class_order(batch) if batch.num_classes else jnp.arange(batch.seed_matches.shape[1])
        weights = jnp.maximum(batch.seed_matches, 0) ** 3 @ jax.nn.one_hot(topics % count, count)
    if batch.latent is not None:
        themes = jnp.pad(batch.latent.themes, ((0, 0), (count - batch.latent.themes.shape[1], 0)))
        is_theme = batch.total(themes.sum(0)) > 0
        weights, shares = jnp.where(is_theme, themes, weights), jnp.where(is_theme, _SHARE_OF_A_THEME, shares)
    weights *= batch.weight[:, None]
    return weights, shares * (batch.total(weights.sum(0)) > 0)


def _blended(shares: Float[Array, "topics"], sums: Array, others: Array) -> Array:
    """Each topic gets its share from the `others`, which are scaled to the size of its `sums`."""
    size, other_size = (jnp.abs(each).reshape(-1, len(shares)).sum(0) for each in (sums, others))
    return (1 - shares) * sums + shares * others * size / (other_size + 1e-30)


def first_params(task: Task, params: Sites, key: Array) -> Sites:
    """All views start from the same clusters, unless their kind has a start of its own."""
    batch, statistics, assignments = task.batch, {}, {}
    clusters = functools.cache(lambda: _clusters(task, key))
    for name, view in task.program.views.items():
        sums, shares = view.start(batch, clusters, key)
        statistics[name] = batch.total(sums)
        if batch.seed_matches is not None or batch.latent is not None:
            weights, strengths = _steering(batch, view.num_topics)
            steered = batch.total(view.sums(batch, weights))
            statistics[name] = jax.tree.map(functools.partial(_blended, strengths), statistics[name], steered)
        assignments[name] = shares.reshape(len(batch.views.document), -1, *shares.shape[1:])
        if not is_changed(view, "topics"):
            params = params | view.best_params(statistics[name], task.preparation.known_words[name])
    if task.program.recipe.closed_topics:
        return params
    target = Statistics({}, statistics), Expectations({}, assignments)
    return ascend(task, params, start_ascent(task, params), target, 0, _GRADIENT_STEPS, _LEARNING_RATE)[0]
