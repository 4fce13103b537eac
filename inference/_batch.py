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
from mmjax._data.data import Data
from mmjax._data.digests import counted, first_equal
from mmjax._data.responses import RESPONSES
from mmjax._data.views import Views
from mmjax._keys import uniform_rows


class LatentLabels(eqx.Module):
    """The guide q(y): a document has the likeliest of its `probabilities` with the chance `belief`, and else no class.

    That is the class's probability, or 0 for a document of one of the `themes` that no class covers. The topics start
    from the same `coordinates` as the guide did. `cross_validated` is the class that it gives a labelled document
    without seeing that label.
    """

    is_latent: Bool[Array, "documents"]
    probabilities: Float[Array, "documents classes"]
    belief: Float[Array, "documents"]
    themes: Bool[Array, "documents themes"]
    coordinates: Float[Array, "documents rank"]
    cross_validated: Int[Array, "documents"]


class LatentObjects(eqx.Module):
    """Which documents' objects are guessed. Each has a copy of the flags for the objects that can be `located`."""

    is_latent: Bool[Array, "documents"]
    located: Bool[Array, "documents objects"]


class Batch(eqx.Module):
    """Every array leads with the block axis or the slot axis, so a shard of a batch is a batch.

    Attributes:
        index: A slot's corpus row, or -1.
        weight: How many times a document counts. At 0, as in an empty slot, it is inferred but teaches nothing.
        rank: A document's place among those that count, from which its random numbers follow.
        group: Its place among the different documents that count, from which its folds follow.
        responses: All of labels, tags and targets, as `RESPONSES` encodes them.
        raw_counts: The counts of each view that was weighted, as they were before.
        coverage: The share of a document's tokens that the encoder kept.
        seed_matches: How well each document matches each group of seed words, in standard deviations.
        axis: The name of the device axis.
    """

    views: Views
    index: Int[Array, "documents"]
    weight: Float[Array, "documents"]
    rank: Int[Array, "documents"]
    group: Int[Array, "documents"]
    lengths: Float[Array, "documents"]
    features: dict[str, Any]
    covariates: Float[Array, "documents covariates"] | None
    responses: dict[str, Any]
    coverage: Float[Array, "documents"]
    num_classes: int = eqx.field(static=True)
    raw_counts: dict[str, Float[Array, "blocks ..."]] = eqx.field(default_factory=dict)
    placed: Float[Array, "documents cells words"] | None = None
    seed_matches: Float[Array, "documents groups"] | None = None
    latent: LatentLabels | None = None
    latent_objects: dict[str, LatentObjects] = eqx.field(default_factory=dict)
    axis: str | None = eqx.field(static=True, default=None)

    def __len__(self) -> int:
        return len(self.index)

    @property
    def blocks(self) -> Blocks:
        return self.views.main

    @property
    def labels(self) -> Int[Array, "documents"]:
        return self.responses["labels"]

    @property
    def tags(self) -> Int[Array, "documents tags"]:
        return self.responses["tags"]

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

    def belief(self, response: str | None) -> Any:
        """How sure each document's labels, tags or target are: 0 if they are not known."""
        if response == "labels" and self.latent is not None:
            return self.latent.belief
        return RESPONSES[response].is_known(self.responses[response]) if response else 1

    def weights(self, response: str | None = None) -> Float[Array, "documents"]:
        return self.weight * self.belief(response)

    def size(self, response: str | None = None) -> Array:
        """The total weight, or 1 if there is none."""
        size = self.total(self.weights(response).sum())
        return jnp.where(size > 0, size, 1)

    def mean(self, values: Float[Array, "documents ..."], response: str | None = None) -> Array:
        weights = self.weights(response).reshape(-1, *[1] * (values.ndim - 1))
        total, size = self.total((jnp.where(weights > 0, weights * values, 0).sum(0), weights.sum()))
        return total / jnp.where(size > 0, size, 1)

    def mean_row(self, blocks: Blocks, weights: Float[Array, "documents"]) -> Float[Array, "words"]:
        """The weighted mean of the documents' rows of counts, which may be sparse."""
        total, size = self.total((blocks.transposed_dot(weights[:, None]), weights.sum()))
        return total[:, 0] / (size + 1e-30)

    def unweighted(self, view: str) -> Blocks:
        """A view with its counts as they were given."""
        return self.views[view].with_counts(self.raw_counts.get(view, self.views[view].counts))

    def keeping(self, kept: Bool[Array, "documents"]) -> "Batch":
        return dataclasses.replace(self, weight=self.weight * kept)

    def folds(self, num_folds: int, shift: ArrayLike = 0) -> Int[Array, "documents"]:
        """Duplicates share a fold. Stepping by the golden ratio spreads sorted and periodic labels evenly."""
        spread = (self.group.astype(jnp.uint32) * jnp.uint32(2654435769) + jnp.uint32(shift)) >> 16
        return (spread * num_folds >> 16).astype(int)

    def places_by(self, strata: Int[Array, "documents"]) -> Int[Array, "documents"]:
        """Each document's place when all are sorted by stratum, for stratified folds. Duplicates share a place."""
        last = jnp.iinfo(jnp.int32).max
        by_group = (
            jnp.full(len(self) * self.num_shards(), last).at[self.group].min(jnp.where(self.present, strata, last))
        )
        return self.minimum(by_group).argsort().argsort()[self.group]

    def uniform(self, key: Array, shape: tuple[int, ...]) -> Float[Array, "documents ..."]:
        """Random numbers for each document that do not depend on layout, sharding or precision."""
        return uniform_rows(key, self.rank, shape)

    def by_block(self, tree: Any) -> Any:
        return jax.tree.map(lambda array: array.reshape(*self.views.document.shape, *array.shape[1:]), tree)


def by_slot(tree: Any) -> Any:
    return jax.tree.map(lambda array: array.reshape(-1, *array.shape[2:]), tree)


def in_corpus_order(values: Array, index: Int[Array, "documents"], size: int) -> Array:
    rows = jnp.where(index >= 0, index, size)
    return jnp.zeros((size, *values.shape[1:]), values.dtype).at[rows].set(values, mode="drop")


def arrange(data: Data, num_shards: int = 1) -> Batch:
    """On the host, as far as the arrays are concrete, so that no compiled shape holds the number of documents.

    `lengths` stay 0 until the preparation has decided which words count.
    """
    views = data.views.map(lambda blocks: blocks.resized(round_up(len(blocks.document), num_shards)))
    index, shape = views.document.ravel(), views.document.shape
    slots, weight, rank = data.at(index, views), (index >= 0).astype(np.float32), index
    about: dict[str, Any] = {"corpus_row": index if slots.rows is None else slots.rows, "covariates": slots.covariates}
    about = jax.tree.map(
        lambda array: array.reshape(*shape, *array.shape[1:]), about | {"corpus_row": about["corpus_row"].clip(0)}
    )
    views = views.map(lambda blocks: dataclasses.replace(blocks, **about))
    first = np.arange(len(index)) if data.digests is None else first_equal(counted(data.digests, data.weights))
    first = first if data.weights is None else first[: len(data.weights)]
    is_counted = np.ones(len(first), bool) if data.weights is None else data.weights > 0
    xp = module_for(first, is_counted)
    # Copies are not counted, so that a weight of 2 has the folds of two copies.
    group = take(take(xp.cumsum(is_counted & (first == np.arange(len(first)))) - 1, first), index)
    if data.weights is not None:
        weight, rank = weight * take(data.weights, index), take(xp.cumsum(is_counted, dtype=np.int32) - 1, index)
    responses = {name: response.absent(len(index)) for name, response in RESPONSES.items()} | slots.responses
    columns = index, weight, rank.clip(0), group.clip(0).astype(np.int32), 0 * weight, slots.features, slots.covariates
    coverage: Any = np.ones(len(index), np.float32) if slots.coverage is None else slots.coverage
    return Batch(views, *columns, responses, coverage, data.num_classes, placed=slots.placed)
