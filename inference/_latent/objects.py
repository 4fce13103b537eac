"""The guide of the tokens that no mask shows: each gets one of its document's tags, or the background.

From tags alone, that is the first guess. Beside masks, a softmax regression from a token to its object is fitted to
masks and tags in one objective. It starts from the masks, and from the first guess for the objects that they lack.
"""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, UInt

from mmjax._cpu_forms import weighted_sums
from mmjax._data.vectors import VectorBlocks, unit
from mmjax._keys import from_key_data
from mmjax.inference._batch import Batch, LatentObjects
from mmjax.inference._latent.object_start import CONCENTRATION, STRIDE, first_objects
from mmjax.inference._state import Task
from mmjax.inference._updates.ascent import Ascent, cosine

# A tag that so many of the documents have says nothing of where it is.
NEARLY_ALL = 0.9
# The tags' mean loss, beside the masks' mean loss.
_WEIGHT_OF_TAGS = 0.3
# Stopping early is what regularises. The rate is the length of a step, for logits that start as κ times a cosine.
_STEPS, _LEARNING_RATE = 30, 0.3

Objects = Int[Array, "blocks rows width"]
Linear = tuple[Float[Array, "dimensions objects"], Float[Array, "objects"]]


class _Known(NamedTuple):
    """What the data says of each document. The last object is the background.

    The weights are those of a token in the masks' loss and in the tags', and of a tag in the loss on the peaks.
    """

    may_have: Bool[Array, "documents objects"]
    must_have: Bool[Array, "documents objects"]
    mask_weight: Float[Array, "documents"]
    tag_weight: Float[Array, "documents"]
    peak_weight: Float[Array, "documents"]


def _logits(linear: Linear, block: VectorBlocks) -> Float[Array, "rows width objects"]:
    return CONCENTRATION * (block.directions() @ linear[0] + linear[1])


def _log_likelihood(linear: Linear, block: VectorBlocks, known: _Known) -> Float[Array, ""]:
    """A mask gives a token's object. Tags say that each token is one of them, and that each is at its best token."""
    assert block.objects is not None
    logs = jax.nn.log_softmax(_logits(linear, block))
    of_masks = (jax.nn.one_hot(block.objects, logs.shape[-1]) * logs).sum(-1)
    of_tags = jax.nn.logsumexp(jnp.where(known.may_have[block.slot, None], logs, -1e3), -1)
    by_token = known.mask_weight[block.slot, None] * of_masks + known.tag_weight[block.slot, None] * of_tags
    peaks = block.peaks(logs)
    by_tag = known.must_have * peaks + ~known.may_have * jnp.log1p(1e-4 - jnp.exp(peaks))
    return (block.counts * by_token).sum() + known.peak_weight @ by_tag.sum(-1)


def _fitted(start: Linear, batch: Batch, blocks: VectorBlocks, known: _Known) -> Linear:
    """By Adam. The steps take turns among the thirds of the patches."""
    width, rate = blocks.counts.shape[-1], _LEARNING_RATE * blocks.num_words**-0.5

    def step(taken: Array, ascent: Ascent) -> Ascent:
        columns = jnp.arange(0, width, STRIDE) + taken % STRIDE

        def add(total: Linear, item: tuple[Any, _Known]) -> tuple[Linear, None]:
            block, own = item
            third = {
                name: jnp.take(getattr(block, name), columns, 1, mode="fill", fill_value=0)
                for name in ("counts", "vectors", "objects")
            }
            gradient = jax.grad(_log_likelihood)(ascent.free, dataclasses.replace(block, **third), own)
            return jax.tree.map(jnp.add, total, gradient), None

        gradient = jax.lax.scan(add, jax.tree.map(jnp.zeros_like, start), (blocks, batch.by_block(known)))[0]
        return ascent.step(batch.total(gradient), taken, rate * cosine(taken, _STEPS))

    return jax.lax.fori_loop(0, _STEPS, step, Ascent.at(start)).free


def _mask_sums(
    batch: Batch, blocks: VectorBlocks
) -> tuple[Float[Array, "dimensions objects"], Float[Array, "objects"]]:
    """Of each object's outlined tokens: their directions, and their number."""

    def sums(item: tuple[Any, Array]) -> tuple[Array, Array]:
        block, weight = item
        flags = jax.nn.one_hot(block.objects, block.num_objects) * (block.counts * weight[block.slot, None])[..., None]
        return weighted_sums(block.directions(), flags), flags.sum((0, 1))

    return batch.total(tuple(each.sum(0) for each in jax.lax.map(sums, (blocks, batch.by_block(batch.weight)))))


def _known(batch: Batch, blocks: VectorBlocks, is_open: Array, is_located: Bool[Array, "objects"]) -> _Known:
    """Masks and tags each count as a mean, so that many tagged documents cannot outvote a few masks."""
    assert blocks.objects is not None
    may_have = jnp.pad(batch.tags != 0, ((0, 0), (0, 1)), constant_values=True) & is_located
    must_have, tagged = jnp.pad(batch.tags > 0, ((0, 0), (0, 1))) & is_located, batch.weight * is_open
    outlined = blocks.by_document((blocks.objects >= 0) * blocks.counts)
    in_masks, in_tagged, tags = batch.total(
        (batch.weight @ outlined, tagged @ batch.lengths, tagged @ must_have.sum(-1))
    )
    # Nor may a few tagged documents outvote many masks.
    weight = _WEIGHT_OF_TAGS * tagged * jnp.minimum(1, in_tagged / (in_masks + 1e-30))
    mask_weight = batch.weight / (in_masks + 1e-30)
    return _Known(
        may_have,
        must_have,
        mask_weight,
        weight / (in_tagged + 1e-30),
        weight / (STRIDE * tags + 1e-30),
    )


def _with_each_tag(
    objects: Array, logits: Array, block: VectorBlocks, must_have: Bool[Array, "slots objects"]
) -> Array:
    """Each tag is somewhere: one that won no token takes the token that suits it best."""
    has = block.peaks(jax.nn.one_hot(objects, logits.shape[-1])) > 0
    claims = (logits == block.peaks(logits)[block.slot, None]) & (must_have & ~has)[block.slot, None]
    return jnp.where(claims.any(-1), claims.argmax(-1), objects)


def _guide(batch: Batch, blocks: Any, num_topics: int, key: Array) -> tuple[Objects, LatentObjects]:
    """A document with a mask, or without tags, stays as it is."""
    given = jnp.full(blocks.counts.shape, -1, jnp.int16) if blocks.objects is None else blocks.objects
    is_open = (blocks.by_document((given >= 0) * blocks.counts) == 0) & batch.belief("tags")
    is_telling = batch.mean((batch.tags != 0).astype(float), "tags") < NEARLY_ALL
    first, directions = first_objects(batch, blocks, (batch.tags > 0) & is_telling, num_topics, key)
    linear = jnp.pad(directions, ((0, 0), (0, 1))), jnp.zeros(len(is_telling) + 1)
    is_located, has_masks = jnp.append(is_telling, True), jnp.array(False)
    if blocks.objects is not None:
        sums, sizes = _mask_sums(batch, blocks)
        has_masks = sizes.sum() > 0
        # Masks decide whether there is a background.
        is_located = (sizes > 0) | jnp.append(is_telling, ~has_masks)
        # An object that the masks lack starts as a rare one, or it would take the background that it stands before.
        shares = (sizes + 1) / (sizes.sum() + 1)
        start = jnp.where(sizes > 0, unit(sums.T).T, linear[0]), jnp.log(shares) / CONCENTRATION
        refined = _fitted(start, batch, blocks, _known(batch, blocks, is_open, is_located))
        linear = jax.tree.map(lambda new, old: jnp.where(has_masks, new, old), refined, linear)

    def best(item: Any) -> Array:
        block, tags, own_first = item
        tags, logits = jnp.pad(tags, ((0, 0), (0, 1)), constant_values=-1), _logits(linear, block)
        may_have = ((tags != 0) & is_located)[block.slot, None]
        regressed = jnp.where(may_have.any(-1), jnp.where(may_have, logits, -jnp.inf).argmax(-1), -1)
        return _with_each_tag(jnp.where(has_masks, regressed, own_first), logits, block, (tags > 0) & is_located)

    inferred = jax.lax.map(best, (blocks, batch.by_block(batch.tags), first)).astype(jnp.int16)
    is_inferred = is_open[blocks.row_documents(), None] & (blocks.counts > 0)
    located = jnp.broadcast_to(is_located, (len(batch), len(is_located)))
    return jnp.where(is_inferred, inferred, given), LatentObjects(is_open, located)


def guessed_objects(
    task: Task, key_data: UInt[Array, "2"], *, views: tuple[str, ...]
) -> dict[str, tuple[Objects, LatentObjects]]:
    key = from_key_data(key_data, "objects")
    return {name: _guide(task.batch, task.batch.views[name], task.model.num_topics, key) for name in views}
