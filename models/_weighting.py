"""Weighted words: the scale that the program gives each word's site, in place of its count."""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from mmjax._data.arrays import module_for
from mmjax._data.blocks import Blocks

WEIGHTINGS = ("auto", "tfidf", "length", "none")
# A matrix is sparse if its words stand, on average, in less than this share of the other documents. Texts have under
# 0.05. Dense SIFT has over 0.6, so that a codeword's idf says nothing.
_SPARSE_SHARE = 0.25
# Every document's length under "tfidf". Only its ratio to α, τ and the smoothing matters.
_TFIDF_LENGTH = 150.0
# Normalised rows no longer show their length, so they get this many tokens for each distinct word.
_TOKENS_PER_WORD = 16.0
# In the mean length, no document counts as more than this many typical ones.
_LONGEST_RELATIVE_LENGTH = 100

# Completes sums over documents with those of the other processes, if there are any.
AddUp = Callable[[Any], Any]


class WordTotals(NamedTuple):
    """Sums over the training documents, which add up over mini-batches. They are NumPy arrays unless they are traced.

    Attributes:
        frequencies: The number of documents that have each word.
        tokens: The total length, with that of an outlier cut down.
        vectors: The sum of the documents' mean vectors, if the tokens are vectors that are centred.
    """

    documents: Float[Array, ""]
    frequencies: Float[Array, "words"]
    tokens: Float[Array, ""]
    vectors: Float[Array, "dimensions"] | None = None

    @classmethod
    def of(cls, blocks: Blocks, weight: Float[Array, "slots"], add_up: AddUp) -> "WordTotals":
        xp, lengths = module_for(blocks, weight), blocks.lengths()
        logs, size = add_up((weight @ xp.log(xp.where(lengths > 0, lengths, 1)), weight @ (lengths > 0)))
        longest = _LONGEST_RELATIVE_LENGTH * xp.exp(logs / (size + 1e-30))
        return cls(*add_up((weight.sum(), blocks.document_frequencies(weight), weight @ xp.minimum(lengths, longest))))

    def plus(self, earlier: "WordTotals") -> "WordTotals":
        """The compiled preparation adds these documents' vectors to the earlier ones later."""
        return jax.tree.map(operator.add, self, earlier._replace(vectors=None))._replace(vectors=earlier.vectors)

    def idf(self) -> Float[Array, "words"]:
        return 1 + module_for(self).log((1 + self.documents) / (1 + self.frequencies))

    def tokens_per_word(self) -> Float[Array, ""]:
        """The mean count of a word in a document that has it, which is at least 1 for true counts."""
        return self.tokens / self.frequencies.sum()

    def are_rarest(self) -> Bool[Array, "words"]:
        """The words at the lowest document frequency, which leaving one document out would drop."""
        lowest = module_for(self).where(self.frequencies > 0, self.frequencies, np.inf).min()
        return self.frequencies < lowest.clip(1) + 0.5

    def coverage(self) -> Float[Array, ""]:
        """The share of a new document's words that training has seen, by Good and Turing's estimate."""
        return 1 - (self.frequencies * self.are_rarest()).sum() / self.frequencies.sum().clip(1e-30)

    def is_sparse(self) -> Bool[Array, ""]:
        in_other_documents = (self.frequencies - 1).clip(0).sum()
        return in_other_documents < _SPARSE_SHARE * (self.documents - 1) * (self.frequencies > 0).sum()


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
        xp = module_for(totals)
        is_tfidf = xp.asarray(totals.is_sparse() if name == "auto" else name == "tfidf")
        mean_length, are_counts = totals.tokens / totals.documents, totals.tokens_per_word() > 0.999
        plain = xp.where(are_counts, mean_length, _TOKENS_PER_WORD * totals.frequencies.sum() / totals.documents)
        length = xp.where(is_tfidf, _TFIDF_LENGTH, plain)
        return cls(is_tfidf, xp.where(is_tfidf, totals.idf(), 1), length, length / mean_length)

    def damped(self, counts: Any) -> Any:
        return module_for(self, counts).where(self.is_tfidf, root(counts), counts)

    def __call__(self, blocks: Blocks) -> Blocks:
        blocks = blocks.with_counts(self.damped(blocks.counts)).scaled(jnp.ones(blocks.document.size), self.idf)
        lengths = blocks.lengths()
        return blocks.scaled(self.length / jnp.where(lengths > 0, lengths, self.length), jnp.ones_like(self.idf))
