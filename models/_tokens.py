"""Documents as the NumPyro programs see them."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from mmjax._data.blocks import Blocks, RegionBlocks, SparseBlocks
from mmjax._data.vectors import VectorBlocks


class Tokens(eqx.Module):
    """Rows of tokens, each with a multiplicity.

    `observed` holds a word id for each token, or on a further axis its unit vector or a region's counts;
    or None to sample. `segments` are the sizes of the vocabularies.
    """

    document: Int[Array, "rows"]
    counts: Float[Array, "rows width"]
    observed: Any
    num_documents: int = eqx.field(static=True)
    segments: tuple[int, ...] = eqx.field(static=True)
    num_topics: int = eqx.field(static=True)

    @classmethod
    def of(cls, blocks: Blocks, num_topics: int) -> "Tokens":
        """The tokens of one block or of all, with a document for each slot."""
        if blocks.document.ndim == 1:
            blocks = jax.tree.map(lambda array: array[None], blocks)
        size = blocks.document.size
        counts = blocks.counts.reshape(-1, *blocks.counts.shape[2:])
        if isinstance(blocks, RegionBlocks):
            occupied = blocks.occupied.reshape(size, -1).astype(float)
            return cls(jnp.arange(size), occupied, counts, size, blocks.segments, num_topics)
        if isinstance(blocks, VectorBlocks):
            directions = blocks.directions().reshape(*counts.shape, -1)
            return cls(blocks.row_documents().ravel(), counts, directions, size, (blocks.num_words,), num_topics)
        if isinstance(blocks, SparseBlocks):
            words = blocks.words.reshape(counts.shape)
            return cls(blocks.row_documents().ravel(), counts, words, size, (blocks.num_words,), num_topics)
        words = jnp.broadcast_to(jnp.arange(blocks.num_words), counts.shape)
        return cls(jnp.arange(size), counts, words, size, (blocks.num_words,), num_topics)

    @classmethod
    def vocabulary(cls, segments: tuple[int, ...], num_topics: int) -> "Tokens":
        """One document that has each word once."""
        words = jnp.arange(sum(segments))[None]
        return cls(jnp.zeros(1, int), jnp.ones(words.shape), words, 1, segments, num_topics)

    def histograms(self) -> Float[Array, "documents words"]:
        if self.observed.ndim == 3:
            return self.by_document(self.observed)
        empty = jnp.zeros((self.num_documents, self.segments[0]))
        return empty.at[self.document[:, None], self.observed].add(self.counts)

    def by_document(self, values: Float[Array, "rows width ..."]) -> Float[Array, "documents ..."]:
        """Sums over each document's tokens."""
        rows = jnp.einsum("rw,rw...->r...", self.counts, values)
        return jax.ops.segment_sum(rows, self.document, self.num_documents)
