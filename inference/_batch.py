"""A corpus as the loop sees it: everything in slot order, ready to be split over devices."""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from mmjax._data.arrays import module_for, round_up, take
from mmjax._data.blocks import Blocks
from mmjax._data.corpus import Data
from mmjax._data.digests import counted, first_equal
from mmjax._data.responses import RESPONSES


class Batch(eqx.Module):
    """Every array leads with the block axis or the slot axis, so a shard of a batch is a batch.

    Attributes:
        index: A slot's corpus row, or -1.
        weight: How many times a document counts. At 0, as in an empty slot, it is inferred but teaches nothing.
        rank: A document's place among those that count, from which its random numbers follow.
        group: The rank of the first document that equals it, from which its folds follow.
        raw_counts: The counts before they were weighted, if they were.
        axis: The name of the device axis.
    """

    blocks: Blocks
    index: Int[Array, "documents"]
    weight: Float[Array, "documents"]
    rank: Int[Array, "documents"]
    group: Int[Array, "documents"]
    lengths: Float[Array, "documents"]
    features: dict[str, Any]
    covariates: Float[Array, "documents covariates"] | None
    labels: Int[Array, "documents"]
    tags: Int[Array, "documents tags"]
    targets: Float[Array, "documents"]
    num_classes: int = eqx.field(static=True)
    raw_counts: Float[Array, "blocks ..."] | None = None
    placed: Float[Array, "documents cells words"] | None = None
    axis: str | None = eqx.field(static=True, default=None)

    def __len__(self) -> int:
        return len(self.index)

    @property
    def present(self) -> Bool[Array, "documents"]:
        return self.weight > 0

    def total(self, values: Any) -> Any:
        """Completes a sum over documents by adding the other devices' parts."""
        return values if self.axis is None else jax.lax.psum(values, self.axis)

    def minimum(self, values: Array) -> Array:
        return values if self.axis is None else jax.lax.pmin(values, self.axis)

    def num_shards(self) -> int:
        return 1 if self.axis is None else jax.lax.axis_size(self.axis)

    def num_tokens(self) -> Array:
        return jnp.maximum(self.total(self.lengths @ self.weight), 1e-30)

    def weights(self, response: str | None = None) -> Float[Array, "documents"]:
        """0 for the documents whose labels, tags or target are not known."""
        return self.weight * (RESPONSES[response].is_known(getattr(self, response)) if response else 1)

    def size(self, response: str | None = None) -> Array:
        """The total weight, or 1 if there is none."""
        size = self.total(self.weights(response).sum())
        return jnp.where(size > 0, size, 1)

    def mean(self, values: Float[Array, "documents ..."], response: str | None = None) -> Array:
        weights = self.weights(response).reshape(-1, *[1] * (values.ndim - 1))
        total, size = self.total((jnp.where(weights > 0, weights * values, 0).sum(0), weights.sum()))
        return total / jnp.where(size > 0, size, 1)

    def keeping(self, kept: Bool[Array, "documents"]) -> "Batch":
        return dataclasses.replace(self, weight=self.weight * kept)

    def folds(self, num_folds: int, shift: ArrayLike = 0) -> Int[Array, "documents"]:
        """Equal documents share one. The golden ratio spreads sorted and periodic labels alike evenly."""
        spread = (self.group.astype(jnp.uint32) * jnp.uint32(2654435769) + jnp.uint32(shift)) >> 16
        return (spread * num_folds >> 16).astype(int)

    def uniform(self, key: Array, shape: tuple[int, ...]) -> Float[Array, "documents ..."]:
        """Random numbers for each document that do not depend on layout, sharding or precision."""
        return jax.vmap(lambda rank: jax.random.uniform(jax.random.fold_in(key, rank), shape, jnp.float32))(self.rank)

    def by_block(self, tree: Any) -> Any:
        return jax.tree.map(lambda array: array.reshape(*self.blocks.document.shape, *array.shape[1:]), tree)


def by_slot(tree: Any) -> Any:
    return jax.tree.map(lambda array: array.reshape(-1, *array.shape[2:]), tree)


def in_corpus_order(values: Array, index: Int[Array, "documents"], size: int) -> Array:
    rows = jnp.where(index >= 0, index, size)
    return jnp.zeros((size, *values.shape[1:]), values.dtype).at[rows].set(values, mode="drop")


def arrange(data: Data, num_shards: int = 1) -> Batch:
    """On the host, as far as the arrays are concrete, so that no compiled shape holds the number of documents.

    `lengths` wait for the preparation, which decides the words that count.
    """
    blocks = data.blocks.resized(round_up(len(data.blocks.document), num_shards))
    index = blocks.document.ravel()
    slots, weight, rank = data.at(index, blocks), (index >= 0).astype(np.float32), index
    group = index if data.digests is None else take(first_equal(counted(data.digests, data.weights)), index)
    if data.weights is not None:
        ranks = module_for(data.weights).cumsum(data.weights > 0, dtype=np.int32) - 1
        weight, rank, group = weight * take(data.weights, index), take(ranks, index), take(ranks, group)
    responses: dict[str, Any] = {
        name: response.absent(len(index)) if getattr(slots, name) is None else getattr(slots, name)
        for name, response in RESPONSES.items()
    }
    columns = index, weight, rank.clip(0), group.clip(0).astype(np.int32), 0 * weight, slots.features, slots.covariates
    return Batch(blocks, *columns, **responses, num_classes=data.num_classes, placed=slots.placed)
