"""The object of each token that has no mask: one of its document's tags, or the background.

The tokens are first clustered into unsupervised topics. Those that predict no tag, and lie where other such topics do,
are the background. The other tokens are shared among their document's tags by EM with one direction for each.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.scipy.special import logit
from jaxtyping import Array, Float, Int, UInt

from mmjax._arguments import from_key_data
from mmjax._cpu_forms import weighted_sums
from mmjax._data.places import NUM_RINGS
from mmjax._data.scatter import sum_by_slot
from mmjax._data.vectors import VectorBlocks, unit
from mmjax.inference._batch import Batch, by_slot
from mmjax.inference._state import Task
from mmjax.inference._tokens.vectors import Directions, random_tokens

_ROUNDS = 6
# EM uses every third patch. Unlike every second or fourth, those fall on all columns of a grid of 16.
_STRIDE = 3
_TOPIC_CONCENTRATION, _TAG_CONCENTRATION = 15.0, 10.0
# The lift at which P(foreground) = ½ before a topic's place is seen, and the slope of the log-odds in the lift.
_EVEN_LIFT, _SLOPE = 0.6, 10.0
_LEAST_BEST_LIFT = 0.3
# A topic's distance from the border counts as this many observations, times the share of the tokens whose topics
# predict no tag. So where tags name everything, the sky is not taken for background just for touching the border.
_WEIGHT_OF_PLACE, _LOW_LIFT = 25.0, 0.5
_PLACE_ROUNDS = 30
# A token whose cosine with each of its tags' first directions is below this says nothing of them.
_LEAST_COSINE = 0.15


def _directions(
    batch: Batch, blocks: VectorBlocks, start: Directions, shares: Callable[..., Array], about: Any
) -> Directions:
    """EM for directions. `shares` assigns a block's tokens, given the round, the block, its cosines and `about`."""
    sample = dataclasses.replace(blocks, counts=blocks.counts[:, :, ::_STRIDE], vectors=blocks.vectors[:, :, ::_STRIDE])

    def em_round(turn: Array, directions: Directions) -> Directions:
        def add(total: Array, item: Any) -> tuple[Array, None]:
            block, weight, own = item
            tokens, weights = block.directions(), block.counts * weight[block.slot, None]
            return total + weighted_sums(
                tokens, weights[..., None] * shares(turn, block, tokens @ directions, own)
            ), None

        sums = jax.lax.scan(add, 0 * directions, (sample, batch.by_block(batch.weight), about))[0]
        return unit((batch.total(sums) + 1e-3 * directions).T).T

    return jax.lax.fori_loop(0, _ROUNDS, em_round, start)


def foreground_probabilities(
    counts: Float[Array, "documents topics"], places: Float[Array, "rings topics"], batch: Batch
) -> Float[Array, "topics"]:
    """The probability that each topic is foreground. Its lift is how far it raises a tag's probability towards 1."""
    tags, weights = (batch.tags > 0).astype(float), batch.weights("tags")
    sizes, together = batch.total((weights @ counts, (counts.T * weights) @ tags))
    usual = batch.mean(tags, "tags")
    lifts = (together / (sizes[:, None] + 1e-30) - usual + 0.01) / (1.01 - usual)
    # Every tag shows somewhere, so a topic is judged against the best that its tag has.
    lift, relative = lifts.max(-1), (lifts / lifts.max(0).clip(_LEAST_BEST_LIFT)).max(-1)
    shares, places = sizes / (sizes.sum() + 1e-30), places / (places.sum(0) + 1e-30)
    evidence, strength = _SLOPE * (relative - _EVEN_LIFT), _WEIGHT_OF_PLACE * shares @ (lift < _LOW_LIFT)

    def em_round(_: int, is_foreground: Array) -> Array:
        things, others = (places @ (shares * (own + 0.01)) + 1e-9 for own in (is_foreground, 1 - is_foreground))
        by_place = jnp.log(things / things.sum() * others.sum() / others) @ places
        prior = (shares @ is_foreground + 0.01) / 1.02
        return jax.nn.sigmoid(evidence + logit(prior) + strength * by_place)

    return jax.lax.fori_loop(0, _PLACE_ROUNDS, em_round, jax.nn.sigmoid(evidence))


def _foreground(batch: Batch, blocks: VectorBlocks, num_topics: int, key: Array) -> Float[Array, "blocks rows width"]:
    def nearest(turn: Array, block: VectorBlocks, cosines: Array, _: None) -> Array:
        return (cosines == cosines.max(-1, keepdims=True)).astype(float)

    everyone = jnp.broadcast_to(batch.present[:, None], (len(batch), num_topics))
    seeds = random_tokens(batch, blocks, everyone, key)
    topics = _directions(batch, blocks, seeds, nearest, None)

    def phi(block: VectorBlocks) -> Array:
        return jax.nn.softmax(_TOPIC_CONCENTRATION * block.directions() @ topics) * block.counts[..., None]

    def count(item: Any) -> tuple[Array, Array]:
        (block, weight), own = item, phi(item[0])
        rings = jax.nn.one_hot(jnp.zeros(block.counts.shape, int) if block.rings is None else block.rings, NUM_RINGS)
        by_document = sum_by_slot(own.sum(1), block.slot, len(block.document))
        return by_document, weighted_sums(rings * weight[block.slot, None, None], own)

    counts, places = jax.lax.map(count, (blocks, batch.by_block(batch.weight)))
    is_foreground = foreground_probabilities(by_slot(counts), batch.total(places.sum(0)), batch)
    return jax.lax.map(lambda block: phi(block) @ is_foreground, blocks)


def _regression(batch: Batch, means: Float[Array, "documents dimensions"]) -> Directions:
    """Of each tag on the documents' means, with a ridge. Conjugate gradients call no LAPACK."""
    tags, weights = (batch.tags > 0).astype(float), batch.weights("tags")
    centred = means - batch.mean(means, "tags")
    scatter, along = batch.total(((centred.T * weights) @ centred, (centred.T * weights) @ tags))
    matrix = scatter + (jnp.trace(scatter) / len(scatter) + 1e-12) * jnp.eye(len(scatter))
    # A tag that every document has is the mean of all.
    along += 1e-4 * batch.total((means.T * weights) @ tags)
    solved = jax.vmap(lambda column: jax.scipy.sparse.linalg.cg(matrix, column, maxiter=40)[0], 1)(along)
    return unit(solved).T


def _objects(batch: Batch, blocks: Any, num_topics: int, key: Array) -> Int[Array, "blocks rows width"]:
    """The background is the object after the last tag. A document with a mask, or without tags, stays as it is."""
    num_tags, foreground = batch.tags.shape[1], _foreground(batch, blocks, num_topics, key)
    given = jnp.full(blocks.counts.shape, -1, jnp.int16) if blocks.objects is None else blocks.objects
    is_open = (blocks.by_document((given >= 0) * blocks.counts) == 0) & batch.belief("tags")
    # A rare tag weighs less, or it would absorb the common objects that it occurs with.
    usual = batch.mean((batch.tags > 0).astype(float), "tags")
    prior, tags = jnp.log(usual / (usual.max() + 1e-30) + 1e-4), batch.by_block(batch.tags)

    def logits(block: VectorBlocks, cosines: Array, own: Array, prior: Any) -> Array:
        return jnp.where(own[block.slot, None] > 0, _TAG_CONCENTRATION * cosines + prior, -1e3)

    def shares(turn: Array, block: VectorBlocks, cosines: Array, about: Any) -> Array:
        """The regression is so vague a direction that the first round takes only the tokens near it."""
        (own, is_foreground, masks), is_first = about, turn == 0
        found = jax.nn.softmax(logits(block, cosines, own, prior * ~is_first) * (1 + 9 * is_first))
        found *= (own[block.slot, None] > 0) * (~is_first | (cosines > _LEAST_COSINE)) * is_foreground[..., None]
        return jnp.where(masks[..., None] >= 0, jax.nn.one_hot(masks, num_tags), found)

    means = blocks.with_counts(foreground).means(of_directions=True) * blocks.by_document(foreground)[:, None].clip(1)
    start = _regression(batch, means / blocks.lengths()[:, None].clip(1))
    directions = _directions(batch, blocks, start, shares, (tags, foreground[:, :, ::_STRIDE], given[:, :, ::_STRIDE]))

    def best(item: Any) -> Array:
        block, own, is_foreground = item
        found = logits(block, block.directions() @ directions, own, prior).argmax(-1)
        return jnp.where((is_foreground > 0.5) & (own > 0).any(-1)[block.slot, None], found, num_tags)

    inferred = jax.lax.map(best, (blocks, tags, foreground)).astype(jnp.int16)
    is_inferred = is_open[blocks.row_documents(), None] & (blocks.counts > 0)
    return jnp.where(is_inferred, inferred, given)


def guessed_objects(task: Task, key_data: UInt[Array, "2"], *, views: tuple[str, ...]) -> dict[str, Array]:
    key = from_key_data(key_data, "objects")
    return {name: _objects(task.batch, task.batch.views[name], task.model.num_topics, key) for name in views}
