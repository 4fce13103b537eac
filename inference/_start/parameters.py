"""The first parameters: an M-step in which each topic has the documents of one cluster."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from mmjax._keys import derived
from mmjax.inference._batch import Batch
from mmjax.inference._em import Expectations, Statistics
from mmjax.inference._gradient_step import ascend, start_ascent
from mmjax.inference._groups import Groups, class_order
from mmjax.inference._reading.sites import is_changed
from mmjax.inference._start.clusters import memberships
from mmjax.inference._start.subspace import corpus_coordinates
from mmjax.inference._state import Task
from mmjax.inference._tracing import Sites

DocumentWeights = Float[Array, "documents topics"]

# A topic also gets some of its class's documents and of all, so that it can take words that its cluster lacks.
_SHARE_OF_CLUSTER, _SHARE_OF_GROUP, _SHARE_OF_ALL = 0.5, 0.2, 0.3
_SHARE_OF_SEED_WORDS = 0.6
# Parameters without a closed form take these steps of Adam towards the clusters, since equal topics would stay equal.
_GRADIENT_STEPS, _LEARNING_RATE = 100, 0.1


def _seeded_first(members: DocumentWeights, matches: Float[Array, "documents groups"], batch: Batch) -> DocumentWeights:
    """Reorders the clusters, so that each group of seed words gets the one that matches it best."""
    count, (sums, sizes) = members.shape[1], batch.total((matches.T @ members, members.sum(0)))

    def give(places: Array, item: tuple[Array, Array]) -> tuple[Array, None]:
        group, fit = item
        return places.at[jnp.where(places < count, -jnp.inf, fit).argmax()].set(group), None

    places = jax.lax.scan(give, count + jnp.arange(count), (jnp.arange(len(sums)), sums / (sizes + 1e-30)))[0]
    return members[:, places.argsort()]


def _clusters(task: Task, key: Array) -> DocumentWeights:
    """How much of each document goes into each topic. Each topic gets as much in all."""
    batch, count = task.batch, task.model.num_topics
    if batch.latent is None:
        points = corpus_coordinates(task, derived(key, "subspace"), knows_classes=batch.num_classes > 0)
    else:
        points = batch.latent.coordinates
    groups = Groups.of(batch, count, "targets" in task.model._responses())
    members, in_group = memberships(points, groups, batch, key), groups.members() * groups.weights[:, None]
    if batch.seed_matches is not None and not batch.num_classes:
        members = _seeded_first(members, batch.seed_matches, batch)
    parts = (members, _SHARE_OF_CLUSTER), (in_group, _SHARE_OF_GROUP), (batch.weight[:, None], _SHARE_OF_ALL)
    first, *others = (share * weights / (batch.total(weights.sum(0)) + 1e-30) for weights, share in parts)
    return sum(others, first) * batch.size() / count


def _steering(batch: Batch, matches: Float[Array, "documents groups"], count: int) -> DocumentWeights:
    """The documents that match the seed words: for their class's first topic, and without classes the first topics."""
    topics = class_order(batch) if batch.num_classes else jnp.arange(matches.shape[1])
    return batch.weight[:, None] * jnp.maximum(matches, 0) ** 3 @ jax.nn.one_hot(topics % count, count)


def _blended(sums: Array, others: Array) -> Array:
    """A topic that has any `others` gets a share from them, scaled to the size of its `sums`."""
    size, other_size = (jnp.abs(each).reshape(-1, sums.shape[-1]).sum(0) for each in (sums, others))
    share = _SHARE_OF_SEED_WORDS * (other_size > 0)
    return (1 - share) * sums + share * others * size / (other_size + 1e-30)


def first_params(task: Task, params: Sites, key: Array) -> Sites:
    """All views start from the same clusters, unless their kind has a start of its own."""
    batch, statistics, assignments = task.batch, {}, {}
    clusters = functools.cache(lambda: _clusters(task, key))
    for name, view in task.program.views.items():
        sums, shares = view.start(batch, clusters, key)
        statistics[name] = batch.total(sums)
        if batch.seed_matches is not None:
            steered = batch.total(view.sums(batch, _steering(batch, batch.seed_matches, view.num_topics)))
            statistics[name] = jax.tree.map(_blended, statistics[name], steered)
        assignments[name] = shares.reshape(len(batch.views.document), -1, *shares.shape[1:])
        if not is_changed(view, "topics"):
            params = params | view.best_params(statistics[name], task.preparation.known_words[name])
    if task.program.recipe.closed_topics:
        return params
    target = Statistics({}, statistics), Expectations({}, assignments)
    return ascend(task, params, start_ascent(task, params), target, 0, _GRADIENT_STEPS, _LEARNING_RATE)[0]
