"""A first guess at each token's object, from tags alone. It is a heuristic search, and the start of their guide.

The tokens are first clustered into unsupervised topics. Those that predict no tag, and lie where other such topics do,
are the background. The other tokens are shared among their document's tags by EM with one direction for each.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.scipy.special import logit
from jaxtyping import Array, Bool, Float, Int

from mmjax._cpu_forms import weighted_sums
from mmjax._data.places import NUM_RINGS
from mmjax._data.scatter import sum_by_slot
from mmjax._data.vectors import VectorBlocks, unit
from mmjax.inference._batch import Batch, by_slot
from mmjax.inference._tokens.vectors import Directions, random_tokens

# A search uses every third patch. Unlike every second or fourth, those fall on all columns of a grid of 16.
STRIDE = 3
_ROUNDS = 6
CONCENTRATION = 10.0
# The lift at which P(foreground) = ½ before a topic's place is seen, and the slope of the log-odds in the lift.
_EVEN_LIFT, _SLOPE = 0.6, 10.0
# A topic's distance from the border counts as this many observations, times the share of the tokens whose topics
# predict no tag. So where tags name everything, the sky is not taken for background just for touching the border.
_WEIGHT_OF_PLACE = 25.0

Tags = Bool[Array, "documents tags"]


def _directions(
    batch: Batch, blocks: VectorBlocks, start: Directions, shares: Callable[..., Array], about: Any
) -> Directions:
    """EM for directions. `shares` assigns a block's tokens, given the round, the block, its cosines and `about`."""
    sample = dataclasses.replace(blocks, counts=blocks.counts[:, :, ::STRIDE], vectors=blocks.vectors[:, :, ::STRIDE])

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


def _foreground_probabilities(
    counts: Float[Array, "documents topics"], places: Float[Array, "rings topics"], tags: Tags, batch: Batch
) -> Float[Array, "topics"]:
    """The probability that each topic is foreground. Its lift is how far it raises a tag's probability towards 1."""
    weights, usual = batch.weights("tags"), batch.mean(tags.astype(float), "tags")
    sizes, together = batch.total((weights @ counts, (counts.T * weights) @ tags))
    lifts = (together / (sizes[:, None] + 1e-30) - usual + 0.01) / (1.01 - usual)
    # Every tag shows somewhere, so a topic is judged against the best that its tag has.
    lift, relative = lifts.max(-1), (lifts / lifts.max(0).clip(_EVEN_LIFT / 2)).max(-1)
    shares, places = sizes / (sizes.sum() + 1e-30), places / (places.sum(0) + 1e-30)
    evidence, strength = _SLOPE * (relative - _EVEN_LIFT), _WEIGHT_OF_PLACE * shares @ (lift < _EVEN_LIFT)

    def em_round(_: int, is_foreground: Array) -> Array:
        things, others = (places @ (shares * (own + 0.01)) + 1e-9 for own in (is_foreground, 1 - is_foreground))
        by_place = jnp.log(things / things.sum() * others.sum() / others) @ places
        prior = (shares @ is_foreground + 0.01) / 1.02
        return jax.nn.sigmoid(evidence + logit(prior) + strength * by_place)

    # These rounds read no tokens, so many cost nothing.
    return jax.lax.fori_loop(0, _ROUNDS**2, em_round, jax.nn.sigmoid(evidence))


def _foreground(
    batch: Batch, blocks: VectorBlocks, tags: Tags, num_topics: int, key: Array
) -> Float[Array, "blocks rows width"]:
    def nearest(turn: Array, block: VectorBlocks, cosines: Array, _: None) -> Array:
        return (cosines == cosines.max(-1, keepdims=True)).astype(float)

    everyone = jnp.broadcast_to(batch.present[:, None], (len(batch), num_topics))
    seeds = random_tokens(batch, blocks, everyone, key)
    topics = _directions(batch, blocks, seeds, nearest, None)

    def phi(block: VectorBlocks) -> Array:
        return jax.nn.softmax(CONCENTRATION * block.directions() @ topics) * block.counts[..., None]

    def count(item: Any) -> tuple[Array, Array]:
        (block, weight), own = item, phi(item[0])
        rings = jax.nn.one_hot(jnp.zeros(block.counts.shape, int) if block.rings is None else block.rings, NUM_RINGS)
        by_document = sum_by_slot(own.sum(1), block.slot, len(block.document))
        return by_document, weighted_sums(rings * weight[block.slot, None, None], own)

    counts, places = jax.lax.map(count, (blocks, batch.by_block(batch.weight)))
    is_foreground = _foreground_probabilities(by_slot(counts), batch.total(places.sum(0)), tags, batch)
    return jax.lax.map(lambda block: phi(block) @ is_foreground, blocks)


def _regression(batch: Batch, means: Float[Array, "documents dimensions"], tags: Tags) -> Directions:
    """Of each tag on the documents' means, with a ridge. Conjugate gradients call no LAPACK."""
    weights, centred = batch.weights("tags"), means - batch.mean(means, "tags")
    scatter, along = batch.total(((centred.T * weights) @ centred, (centred.T * weights) @ tags))
    matrix = scatter + (jnp.trace(scatter) / len(scatter) + 1e-12) * jnp.eye(len(scatter))
    # A tag that no document has still needs a direction.
    solved = jax.vmap(lambda column: jax.scipy.sparse.linalg.cg(matrix, column, maxiter=40)[0], 1)(along + 1e-9)
    return unit(solved).T


def first_objects(
    batch: Batch, blocks: VectorBlocks, tags: Tags, num_topics: int, key: Array
) -> tuple[Int[Array, "blocks rows width"], Directions]:
    """One of its document's `tags` for each token, or after those the background; and a direction for each tag."""
    foreground, by_block = _foreground(batch, blocks, tags, num_topics, key), batch.by_block(tags)
    # A rare tag weighs less, or it would absorb the common objects that it occurs with.
    usual = batch.mean(tags.astype(float), "tags")
    prior = jnp.log(usual / (usual.max() + 1e-30) + 1e-4)

    def logits(block: VectorBlocks, cosines: Array, own: Array, prior: Any) -> Array:
        return jnp.where(own[block.slot, None], CONCENTRATION * cosines + prior, -1e3)

    def shares(turn: Array, block: VectorBlocks, cosines: Array, about: Any) -> Array:
        """The regression is so vague a direction that the first round goes mostly by the tokens near it."""
        (own, is_foreground), is_first = about, turn == 0
        found = jax.nn.softmax(logits(block, cosines, own, prior * ~is_first) * (1 + 9 * is_first))
        return found * own[block.slot, None] * jnp.where(is_first, cosines.clip(0) ** 2, 1) * is_foreground[..., None]

    means = blocks.with_counts(foreground).means(of_directions=True) * blocks.by_document(foreground)[:, None].clip(1)
    start = _regression(batch, means / blocks.lengths()[:, None].clip(1), tags)
    directions = _directions(batch, blocks, start, shares, (by_block, foreground[:, :, ::STRIDE]))

    def best(item: Any) -> Array:
        block, own, is_foreground = item
        found = logits(block, block.directions() @ directions, own, prior).argmax(-1)
        return jnp.where((is_foreground > 0.5) & own.any(-1)[block.slot, None], found, tags.shape[1])

    return jax.lax.map(best, (blocks, by_block, foreground)), directions
