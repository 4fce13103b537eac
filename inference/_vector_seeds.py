"""The first directions of topics on vectors."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from mmjax._data.vectors import unit
from mmjax.inference._batch import Batch
from mmjax.models._emissions import allowed_topics, owners
from mmjax.models._named_topics import LEAST_COSINE

Directions = Float[Array, "dimensions topics"]


def random_tokens(batch: Batch, candidates: Bool[Array, "documents topics"], key: Array) -> Directions:
    """For each topic, one token of one candidate. With masks, an object's topic takes one of that object."""
    blocks: Any = batch.blocks
    num_topics, document = candidates.shape[1], blocks.row_documents().ravel()
    counts = blocks.counts.reshape(len(document), -1)
    # The numbers follow from a token's document and place in it, whatever the layout.
    first = jax.ops.segment_min(jnp.arange(len(document)), document, len(batch))[document]
    place = (jnp.arange(len(document)) - first)[:, None] * counts.shape[1] + jnp.arange(counts.shape[1])
    start = batch.uniform(key, (2, num_topics))[document]

    def pick(topic: Array) -> Array:
        draw = start[:, 0, topic, None] + (start[:, 1, topic, None] + 0.618034 * place) % 1 / 1024
        is_open = (counts > 0) & batch.present[document, None]
        is_own = candidates[document, topic, None]
        if blocks.has_objects():
            objects = blocks.objects.reshape(counts.shape)
            owner = jnp.asarray(owners(blocks.num_objects, num_topics))[topic]
            is_own = jnp.where(owner >= 0, objects == owner, is_own)
        draw = jnp.where(is_open, draw + ~is_own, jnp.inf).ravel()
        best = draw.argmin()
        vector = blocks.vectors.reshape(len(draw), -1)[best] - (0.0 if blocks.centre is None else blocks.centre[0])
        return unit(vector.astype(float)) * (draw[best] == batch.minimum(draw[best]))

    return batch.total(jax.lax.map(pick, jnp.arange(num_topics))).T


def _sharpened(batch: Batch, directions: Float[Array, "dimensions tags"]) -> Float[Array, "dimensions tags"]:
    """The mean of the tokens that are like each tag. A free topic would take them all from the vague regression."""

    def add(total: Array, item: Any) -> tuple[Array, None]:
        block, tags, weight = item
        tokens = block.directions()
        cosines = jnp.where(tags[block.slot, None] > 0, tokens @ directions, -1)
        is_best = cosines >= jnp.maximum(cosines.max(-1, keepdims=True), LEAST_COSINE)
        return total + jnp.einsum(
            "rwd,rwt->dt", tokens, is_best * (block.counts * weight[block.slot, None])[..., None]
        ), None

    sums = jax.lax.scan(add, 0 * directions, (batch.blocks, *batch.by_block((batch.tags, batch.weight))))[0]
    return unit((batch.total(sums) + 1e-3 * directions).T).T


def with_tags(batch: Batch, seeds: Directions) -> Directions:
    """A tag's topic starts at the tag's ridge regression on the documents' mean directions, unless masks show it."""
    blocks: Any = batch.blocks
    means, tags, num_topics = blocks.means(of_directions=True), (batch.tags > 0).astype(float), seeds.shape[1]
    centred = (means - batch.mean(means, "tags")) * jnp.sqrt(batch.weights("tags"))[:, None]
    scatter, along = batch.total((centred.T @ centred, centred.T @ (tags * jnp.sqrt(batch.weights("tags"))[:, None])))
    ridge = (jnp.trace(scatter) / len(scatter) + 1e-12) * jnp.eye(len(scatter))
    # A tag that every document has is the mean of all.
    along += 1e-4 * batch.total(means.T @ (tags * batch.weight[:, None]))
    regression = _sharpened(batch, unit(_solve(scatter + ridge, along).T).T)
    owner = owners(tags.shape[1], num_topics, blocks.has_objects())
    is_shown = jnp.zeros(num_topics, bool)
    if blocks.has_objects():
        is_kept = (blocks.objects >= 0) & batch.present[blocks.row_documents(), None]
        shown = jnp.zeros(tags.shape[1]).at[blocks.objects].add(is_kept.astype(float))
        is_shown = batch.total(shown) @ allowed_topics(jnp.arange(len(shown)), len(shown), num_topics) > 0
    return jnp.where((owner >= 0) & ~is_shown, regression[:, owner] + 0.01 * seeds, seeds)


def _solve(matrix: Array, columns: Array) -> Array:
    """By conjugate gradients, which call no LAPACK. The ridge keeps the matrix well conditioned."""
    return jax.vmap(lambda column: jax.scipy.sparse.linalg.cg(matrix, column, maxiter=40)[0], 1, 1)(columns)
