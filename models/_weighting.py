"""Weighted words: the scale that the program gives each word's site, in place of its count."""

from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from mmjax._data.arrays import module_for
from mmjax._data.blocks import Blocks

WEIGHTINGS = ("auto", "tfidf", "length", "none")
# A matrix is sparse if a word of one document stands in less than this share of the others, on average over the words.
# Texts have under 0.05, to which a few universal words add little. In dense SIFT, over 0.6, rarity says nothing.
_SPARSE_SHARE = 0.25
# Every document's length under "tfidf". Only its ratio to α, τ and the smoothing matters.
_TFIDF_LENGTH = 150.0
# Rows that were scaled down have lost their length, and get this many tokens for each distinct word.
_TOKENS_PER_WORD = 16.0


class WordTotals(NamedTuple):
    """Sums over the training documents, which add up over mini-batches.

    Attributes:
        frequencies: The documents that have each word.
        tokens: Their total length, to which a giant among them adds no more than a long one.
        vectors: Their mean vectors, if the tokens are vectors.
    """

    documents: Float[Array, ""]
    frequencies: Float[Array, "words"]
    tokens: Float[Array, ""]
    vectors: Float[Array, "dimensions"] | None = None

    def idf(self) -> Float[Array, "words"]:
        return 1 + jnp.log((1 + self.documents) / (1 + self.frequencies))

    def tokens_per_word(self) -> Float[Array, ""]:
        """At least 1 for true counts."""
        return self.tokens / self.frequencies.sum()

    def words_per_document(self) -> Float[Array, ""]:
        """Distinct ones."""
        return self.frequencies.sum() / self.documents

    def are_rarest(self) -> Bool[Array, "words"]:
        """The words that would not have been kept with one document fewer."""
        return self.frequencies < jnp.where(self.frequencies > 0, self.frequencies, jnp.inf).min().clip(1) + 0.5

    def coverage(self) -> Float[Array, ""]:
        """The share of a new document's words that training has seen, by Good and Turing's estimate."""
        return 1 - (self.frequencies * self.are_rarest()).sum() / self.frequencies.sum().clip(1e-30)

    def is_sparse(self) -> Bool[Array, ""]:
        return (self.frequencies - 1).clip(0).sum() < _SPARSE_SHARE * (self.documents - 1) * (
            self.frequencies > 0
        ).sum()


def root(values: Any) -> Any:
    """The square root, with a slope of 0 at 0, where the true one is infinite."""
    xp = module_for(values)
    return xp.where(values > 0, xp.sqrt(xp.where(values > 0, values, 1)), 0)


def unit_histogram(blocks: Blocks, idf: Float[Array, "words"]) -> Blocks:
    """√count · idf at unit norm: TF-IDF on text, and the rooted histogram where every word is common."""
    histogram = blocks.histogram()
    ones = jnp.ones(histogram.document.size)
    norms = root(histogram.scaled(ones, idf**2).lengths())
    return histogram.with_counts(root(histogram.counts)).scaled(1 / jnp.where(norms > 0, norms, 1), idf)


class Weighting(eqx.Module):
    """A count c of word w becomes √c · idf(w) if `is_tfidf`, and each document is then scaled to `length`.

    So a document's weights depend on itself and these constants alone, and not on its scale.

    Attributes:
        unit: The weighted tokens that one token of the training data stands for.
    """

    is_tfidf: Bool[Array, ""]
    idf: Float[Array, "words"]
    length: Float[Array, ""]
    unit: Float[Array, ""]

    @classmethod
    def learn(cls, name: str, totals: WordTotals) -> "Weighting":
        is_tfidf = totals.is_sparse() if name == "auto" else jnp.array(name == "tfidf")
        mean_length, are_counts = totals.tokens / totals.documents, totals.tokens_per_word() > 0.999
        plain = jnp.where(are_counts, mean_length, _TOKENS_PER_WORD * totals.words_per_document())
        length = jnp.where(is_tfidf, _TFIDF_LENGTH, plain)
        return cls(is_tfidf, jnp.where(is_tfidf, totals.idf(), 1), length, length / mean_length)

    def damped(self, counts: Any) -> Any:
        return module_for(self, counts).where(self.is_tfidf, root(counts), counts)

    def __call__(self, blocks: Blocks) -> Blocks:
        blocks = blocks.with_counts(self.damped(blocks.counts)).scaled(jnp.ones(blocks.document.size), self.idf)
        lengths = blocks.lengths()
        return blocks.scaled(self.length / jnp.where(lengths > 0, lengths, self.length), jnp.ones_like(self.idf))
