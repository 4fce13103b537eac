"""A corpus as the loop sees it: everything in slot order, ready to be split over devices."""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from mmjax._data.blocks import Blocks, round_up
from mmjax._data.corpus import Data


class Batch(eqx.Module):
    """Every array leads with the block axis or the slot axis, so a shard of a batch is a batch.

    `index` is a slot's corpus row, or -1. `present` is False for empty slots and for documents that are held
    out: they are inferred like the others but teach the model nothing. `axis` names the device axis.
    """

    blocks: Blocks
    index: Int[Array, "documents"]
    present: Bool[Array, "documents"]
    lengths: Float[Array, "documents"]
    features: dict[str, Any]
    labels: Int[Array, "documents"]
    tags: Int[Array, "documents tags"]
    targets: Float[Array, "documents"]
    num_classes: int = eqx.field(static=True)
    axis: str | None = eqx.field(static=True, default=None)

    def __len__(self) -> int:
        return len(self.index)

    def total(self, values: Any) -> Any:
        """Completes a sum over documents by adding the other devices' parts."""
        return values if self.axis is None else jax.lax.psum(values, self.axis)

    def minimum(self, values: Array) -> Array:
        return values if self.axis is None else jax.lax.pmin(values, self.axis)

    def num_shards(self) -> int:
        return 1 if self.axis is None else jax.lax.axis_size(self.axis)

    def mean(self, values: Float[Array, "documents ..."], among: Bool[Array, "documents"] | None = None) -> Array:
        among = self.present if among is None else among
        kept = jnp.where(among.reshape(-1, *[1] * (values.ndim - 1)), values, 0)
        total, count = self.total((kept.sum(0), among.sum()))
        return total / jnp.maximum(count, 1)

    def observed(self, response: str | None) -> Bool[Array, "documents"]:
        """The training documents whose labels, tags or target are known."""
        known: dict[str | None, Any] = {
            None: True,
            "labels": self.labels >= 0,
            "tags": (self.tags >= 0).all(-1),
            "targets": ~jnp.isnan(self.targets),
        }
        return self.present & known[response]

    def keeping(self, kept: Bool[Array, "documents"]) -> "Batch":
        return dataclasses.replace(self, present=self.present & kept)

    def folds(self, num_folds: int) -> Int[Array, "documents"]:
        """A fold for each document. The golden ratio spreads sorted and periodic labels alike evenly."""
        spread = (self.index.astype(jnp.uint32) * jnp.uint32(2654435769)) >> 16
        return (spread * num_folds >> 16).astype(int)

    def keys(self, key: Array) -> Array:
        """A key for each document that does not depend on layout or sharding."""
        return jax.vmap(lambda row: jax.random.fold_in(key, row))(jnp.maximum(self.index, 0))

    def by_block(self, tree: Any) -> Any:
        return jax.tree.map(lambda array: array.reshape(*self.blocks.document.shape, *array.shape[1:]), tree)


def by_slot(tree: Any) -> Any:
    return jax.tree.map(lambda array: array.reshape(-1, *array.shape[2:]), tree)


def in_corpus_order(values: Array, index: Int[Array, "documents"], size: int) -> Array:
    rows = jnp.where(index >= 0, index, size)
    return jnp.zeros((size, *values.shape[1:]), values.dtype).at[rows].set(values, mode="drop")


def arrange(data: Data, include: Bool[Array, "corpus"] | None = None, num_shards: int = 1) -> Batch:
    # Without the barrier, XLA folds all of this at compile time when a jitted function closes over a corpus.
    data = jax.lax.optimization_barrier(data)
    blocks = data.blocks.resized(round_up(len(data.blocks.document), num_shards))
    index = blocks.document.ravel()
    size = len(index)
    return Batch(
        blocks=blocks,
        index=index,
        present=(index >= 0) & (True if include is None else jnp.asarray(include)[index]),
        lengths=blocks.lengths(),
        features={name: block[index] for name, block in data.features.items()},
        labels=jnp.full(size, -1) if data.labels is None else data.labels[index],
        tags=jnp.zeros((size, 0), jnp.int8) if data.tags is None else data.tags[index],
        targets=jnp.full(size, jnp.nan) if data.targets is None else data.targets[index],
        num_classes=data.num_classes,
    )
