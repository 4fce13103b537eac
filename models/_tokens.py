"""Documents as the NumPyro programs see them."""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from mmjax._data.blocks import Blocks


def proportions(counts: Float[Array, "... topics"], if_empty: Array) -> Float[Array, "... topics"]:
    """Each row of topic counts over its sum. A row without tokens gets `if_empty`, and no NaN in its gradient."""
    lengths = counts.sum(-1, keepdims=True)
    return jnp.where(lengths > 0, counts / jnp.where(lengths > 0, lengths, 1), if_empty)


class Tokens(eqx.Module):
    """Rows of tokens, each with a multiplicity.

    Attributes:
        document: Each row's document. An emission's `model` and `log_likelihood` get its row in the corpus that was
            given, and `marginal` its row in `mix`.
        observed: A word id for each token, or on a further axis its unit vector or a region's counts; None to sample.
        segments: The sizes of the vocabularies.
    """

    document: Int[Array, "rows"]
    counts: Float[Array, "rows width"]
    observed: Any
    num_documents: int = eqx.field(static=True)
    segments: tuple[int, ...] = eqx.field(static=True)
    num_topics: int = eqx.field(static=True)
    covariates: Float[Array, "rows covariates"] | None = None
    corpus_row: Int[Array, "rows"] | None = None

    @classmethod
    def of(cls, blocks: Blocks, num_topics: int) -> "Tokens":
        """The tokens of one block or of all, with a document for each slot."""
        if blocks.document.ndim == 1:
            blocks = jax.tree.map(lambda array: array[None], blocks)
        (slot, *tokens), size = blocks.token_rows(), blocks.document.size
        about = jax.tree.map(
            lambda array: jnp.reshape(array, (size, *array.shape[2:]))[slot], (blocks.covariates, blocks.corpus_row)
        )
        return cls(slot, tokens[0], tokens[1], size, blocks.vocabularies(), num_topics, *about)

    @classmethod
    def vocabulary(cls, segments: tuple[int, ...], num_topics: int, num_covariates: int = 0) -> "Tokens":
        """One document that has each word once, and whose covariates are 0."""
        words, covariates = jnp.arange(sum(segments))[None], jnp.zeros((1, num_covariates)) if num_covariates else None
        return cls(jnp.zeros(1, int), jnp.ones(words.shape), words, 1, segments, num_topics, covariates)

    def in_corpus(self) -> "Tokens":
        return self if self.corpus_row is None else dataclasses.replace(self, document=self.corpus_row)

    def histograms(self) -> Float[Array, "documents words"]:
        if self.observed.ndim == 3:
            return self.by_document(self.observed)
        empty = jnp.zeros((self.num_documents, self.segments[0]))
        return empty.at[self.document[:, None], self.observed].add(self.counts)

    def by_document(self, values: Float[Array, "rows width ..."]) -> Float[Array, "documents ..."]:
        """Sums over each document's tokens."""
        rows = jnp.einsum("rw,rw...->r...", self.counts, values)
        return jax.ops.segment_sum(rows, self.document, self.num_documents)
