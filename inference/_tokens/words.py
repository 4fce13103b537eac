"""Tokens that are single words. The statistics are expected counts of words by topics."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp
from jaxtyping import Array, Bool, Float

from mmjax._cpu_forms import column_sums
from mmjax._data.arrays import pad_axis
from mmjax._data.blocks import Blocks, SparseBlocks
from mmjax._data.corpus import Corpus
from mmjax.inference._batch import Batch
from mmjax.inference._kernels.dense import DenseKernel, PerTopic, WordTopic
from mmjax.inference._kernels.rows import RowKernel, SparseKernel
from mmjax.inference._tokens.interface import OwnPart, Situation, TokenKind, Transform, ViewPreparation, kind_of
from mmjax.inference._tokens.seeds import document_weights
from mmjax.inference._tokens.updates import Adjustment, Assignments, TokenUpdates
from mmjax.inference._tracing import Sites
from mmjax.models import Emission, Words
from mmjax.models._settings import Settings, either
from mmjax.models._tokens import Tokens
from mmjax.models._weighting import Weighting, WordTotals, unit_histogram

# Its square is still a normal float32, which the gradient of count / norm needs.
LOWEST_PROBABILITY = 1e-15
SIMPLEX: Transform = jnp.log, lambda free: jnp.maximum(jax.nn.softmax(free), LOWEST_PROBABILITY)
_MOST_TOPIC_TRUST, _TOKENS_FOR_HALF_TRUST = 0.6, 4
_SMOOTHING_OF_AN_UNUSED_TOPIC = 0.95
# The smoothing that suits a classifier would give a fifth of a real topic to words that it never has.
_REAL_SMOOTHING = 0.05
# The share of a class's words that come from all documents.
_MIXTURE_SMOOTHING = 0.3

# A strong tilt settles in few steps. Heads decide best from each word's own topics, which is the first step's z̄;
# later steps sharpen the mix for a reader.
_SPARSE = Settings(alpha=2.0, tau=300.0, iterations=5, inner_steps=2, dual_steps=10, damping=0.3, gap=0.04)._replace(
    inference_steps=1, transform_steps=4, C_factors=(0.5, 4.0)
)
_DENSE = Settings(gap=0.01, C_factors=_SPARSE.C_factors)
# All pseudo-counts together, as a share of the weighted tokens.
_SPARSE_SMOOTHING = 0.6
# As a share of a document's tokens, which in dense data mostly repeat each other.
_DENSE_ALPHA = 0.004


class WordUpdates(TokenUpdates):
    """Each word's likelihood under each topic is `table` · exp(`peak`)."""

    def __init__(self, table: WordTopic, peak: Array | None = None, log_likelihood: WordTopic | None = None) -> None:
        self.table, self.peak, self.log_likelihood = table, peak, log_likelihood

    @classmethod
    def of_density(cls, log_likelihood: WordTopic) -> "WordUpdates":
        peak = jax.lax.stop_gradient(jnp.maximum(log_likelihood.max(-1, keepdims=True), -1e30))
        return cls(jnp.maximum(jnp.exp(log_likelihood - peak), LOWEST_PROBABILITY), peak, log_likelihood)

    def kernel(self, block: Any) -> DenseKernel | SparseKernel:
        is_sparse = isinstance(block, SparseBlocks)
        return SparseKernel.of(block, self.table) if is_sparse else DenseKernel(block.counts, self.table)

    def zero(self) -> WordTopic:
        return jnp.zeros_like(self.table)

    def collect(self, total: Any, block: Any, kernel: Any, weighted_e: PerTopic, norms: Array) -> tuple[Any, Any]:
        return kernel.add_statistics(total, weighted_e, norms), None

    def statistics(self, total: Any) -> WordTopic:
        return total * self.table

    def offset(self, blocks: Blocks) -> Array | float:
        return 0.0 if self.peak is None else blocks.dot(self.peak)

    def expected_log_likelihood(self, statistics: Any, assignments: Any, blocks: Blocks) -> tuple[Any, Any]:
        log_likelihood = jnp.log(self.table) if self.log_likelihood is None else self.log_likelihood
        return jnp.where(statistics > 0, statistics * log_likelihood, 0).sum(), 0.0


def best_topics(
    word_topic: WordTopic, pseudo_count: Any, known: Bool[Array, "words"], segments: tuple[int, ...]
) -> Sites:
    """Equation 5, with smoothing. Negative weights can leave negative counts, which are floored."""
    counts = jnp.maximum(word_topic, 0) + pseudo_count * known[:, None]
    parts = jnp.split(counts, np.cumsum(segments)[:-1])
    return {f"beta_{i}": jnp.maximum(part / column_sums(part), LOWEST_PROBABILITY).T for i, part in enumerate(parts)}


def document_frequencies(blocks: Blocks, batch: Batch) -> Float[Array, "words"]:
    histogram = blocks.histogram()
    return histogram.with_counts((histogram.counts > 0).astype(float)).transposed_dot(batch.weight[:, None])[:, 0]


def trust_in_words(blocks: Blocks, batch: Batch, entries: Array) -> Array:
    """With few tokens for each entry of β, the topics overfit the labels, and a head should rely on other features."""
    tokens_per_entry = batch.total(batch.weight @ blocks.by_document(blocks.counts)) / entries
    return _MOST_TOPIC_TRUST * tokens_per_entry / (tokens_per_entry + _TOKENS_FOR_HALF_TRUST)


def thinned(batch: Batch, blocks: Blocks, share: Any, key: Array) -> Blocks:
    """Leaves out a random `share` of each document's distinct words, and scales the others up to make good for them.

    A document's number and a word's are added modulo 1, which is as random for each pair in any layout.
    """
    document_key, word_key = jax.random.split(key)
    ones = blocks.with_counts(jnp.ones_like(blocks.counts))
    by_document = ones.scaled(batch.uniform(document_key, ()), jnp.ones(blocks.num_words))
    by_word = ones.scaled(jnp.ones(len(batch)), jax.random.uniform(word_key, (blocks.num_words,), jnp.float32))
    is_kept = (by_document.counts + by_word.counts) % 1 >= share
    return blocks.with_counts(blocks.counts * is_kept / (1 - share))


class WordKind(TokenKind):
    emission_type = Words
    has_words = is_one_word = has_summary = True
    oddness = 1.0, 0.15, 1.0

    @property
    def has_places(self) -> bool:  # type: ignore[override]
        return self.recipe.likelihood != "density"

    @property
    def can_leave_out(self) -> bool:  # type: ignore[override]
        return self.recipe.likelihood == "closed" and self.recipe.closed_topics

    @staticmethod
    def example(ids: Array, segments: tuple[int, ...]) -> Array:
        return ids % sum(segments)

    def defaults(self, situation: Situation) -> Settings:
        totals, preparation = situation.totals, situation.preparation
        tokens_per_entry = totals.documents * preparation.length / (self.num_topics * (totals.frequencies > 0).sum())
        sparse = _SPARSE._replace(smoothing=_SPARSE_SMOOTHING * tokens_per_entry)
        return either(preparation.is_tfidf, sparse, _DENSE._replace(alpha=_DENSE_ALPHA * preparation.length))

    def statistics(self, tokens: Tokens, assignments: Assignments) -> WordTopic:
        return jnp.zeros((sum(tokens.segments), self.num_topics)).at[tokens.observed].add(assignments)

    def m_step(self, statistics: WordTopic, known: Bool[Array, "words"]) -> Sites:
        return best_topics(statistics, getattr(self.emission, "smoothing", 0.0), known, self.recipe.segments)

    def seeds(self, batch: Batch, key: Array, is_tied: bool) -> tuple[WordTopic, Assignments]:
        """The product stores no assignments, and compiled code drops those where nothing reads them."""
        return self.sums(batch, document_weights(batch, self.num_topics, key)), super().seeds(batch, key, is_tied)[1]

    def updates(self, params: Sites) -> TokenUpdates:
        if self.recipe.likelihood == "density":
            return self._density(params)
        if self.recipe.likelihood == "table":
            return WordUpdates.of_density(self._of_each_word(params))
        return WordUpdates(self.table(params))

    def _of_each_word(self, params: Sites) -> WordTopic:
        each_once = Tokens.vocabulary(self.recipe.segments, self.num_topics, self.num_covariates)
        return self.log_likelihood(params, each_once)[0]

    def table(self, params: Sites) -> WordTopic:
        """In proportion to each word's likelihood under each topic."""
        if self.recipe.likelihood != "closed":
            return WordUpdates.of_density(self._of_each_word(params)).table
        return jnp.maximum(self.topics(params).T, LOWEST_PROBABILITY)

    def sizes(self, statistics: WordTopic) -> Float[Array, "topics"]:
        return column_sums(jnp.maximum(statistics, 0)).ravel()

    def leaving_out(self, before: Sites, after: Sites, sizes: Array, known: Array, own: OwnPart) -> Adjustment:
        """As in CVB0, but less a whole document.

        A topic of a few documents would be lost without one. So a document that is a share s of a topic leaves s of its
        counts there.
        """
        smoothing, old, new = self.emission.smoothing + LOWEST_PROBABILITY, self.table(before), self.table(after)
        totals = sizes + self.emission.smoothing * known.sum()

        def kernel(own: OwnPart, _: TokenUpdates, block: Blocks) -> RowKernel:
            tokens = Tokens.of(block, self.num_topics)
            phi = own.e[tokens.document] * old[tokens.observed]
            added = phi * (tokens.counts * own.copies[tokens.document, None] / (phi.sum(-1) + 1e-30))[..., None]
            rows = RowKernel(tokens.counts, added, getattr(block, "slot", None), len(block.document))
            given = rows.by_slot(added.sum(1))
            taken = 1 - (given / (sizes + 1e-30)).clip(max=1)
            rest = jnp.maximum(totals - taken * given, smoothing)[tokens.document, None]
            added, whole = added * taken[tokens.document, None], new[tokens.observed] * totals
            return dataclasses.replace(
                rows, likelihood=jnp.maximum(whole - added, jnp.minimum(whole, smoothing)) / rest
            )

        return Adjustment(own, kernel)

    def _frequencies(self, batch: Batch) -> Float[Array, "words"]:
        return document_frequencies(self.blocks(batch), batch)

    def prepared(self, batch: Batch, totals: WordTotals) -> ViewPreparation:
        name = self.emission._weighting
        weighting = None if name == "none" else Weighting.learn(name, totals)
        return ViewPreparation(totals.frequencies > 0, batch.mean(self.blocks(batch).lengths()), weighting)

    def topic_trust(self, batch: Batch, known: Bool[Array, "words"]) -> Array:
        return trust_in_words(self.blocks(batch), batch, self.num_topics * known.sum())

    def coverage(self, totals: WordTotals) -> Array:
        return totals.coverage()

    def _raw(self, batch: Batch) -> Blocks:
        blocks = self.blocks(batch)
        return blocks.with_counts(batch.raw_counts.get(self.recipe.name, blocks.counts))

    def known_shares(self, batch: Batch, totals: WordTotals) -> Float[Array, "documents"]:
        raw = self._raw(batch)
        return raw.restricted(~totals.are_rarest()).lengths() / (raw.lengths() + 1e-30)

    def summary(self, batch: Batch, totals: WordTotals) -> Blocks:
        return unit_histogram(self._raw(batch), totals.idf())

    def as_summaries(self, seed_words: Array, preparation: ViewPreparation) -> Array:
        return seed_words

    def mixture_scores(self, summary: Blocks, sums: Array, sizes: Array, mean: Array) -> Array:
        own = (1 - _MIXTURE_SMOOTHING) * sums / (column_sums(sums) + 1e-30)
        logs = jnp.log(own + _MIXTURE_SMOOTHING * mean[:, None] / mean.sum() + LOWEST_PROBABILITY)
        return summary.dot(logs) / (summary.lengths()[:, None] + 1e-30)

    def sums(self, batch: Batch, weights: Array) -> WordTopic:
        return self.blocks(batch).transposed_dot(weights)

    def thinned(self, batch: Batch, share: Any, key: Array) -> Blocks:
        return thinned(batch, self.blocks(batch), share, key)

    def real_topics(
        self, params: Sites, batch: Batch, mixes: Array, preparation: ViewPreparation, totals: WordTotals
    ) -> Float[Array, "topics words"] | None:
        """Each real token is shared among the topics as its document's weighted words are, and counted."""
        if self.recipe.name not in batch.raw_counts or not isinstance(updates := self.updates(params), WordUpdates):
            return None
        blocks, known = self._raw(batch), preparation.known_words

        def add(total: Array, item: Any) -> tuple[Array, None]:
            block, mix, weight = item
            kernel, mix = updates.kernel(block), mix[:, None] + 1e-10
            return kernel.add_statistics(total, mix * weight[:, None, None], kernel.norms(mix)), None

        counts = jax.lax.scan(add, updates.zero(), (blocks, *batch.by_block((mixes, batch.weight))))[0]
        pseudo_count = _REAL_SMOOTHING * jnp.minimum(totals.tokens_per_word(), 1)
        (real,) = best_topics(
            batch.total(updates.statistics(counts)), pseudo_count, known, self.recipe.segments
        ).values()
        return jnp.where(preparation.is_tfidf, real, self.topic_matrix(params, known))

    def counts_by_cell(self, params: Sites, batch: Batch, e: Array) -> Float[Array, "documents cells topics"]:
        assert batch.placed is not None
        table = self.table(params)
        placed = pad_axis(batch.placed[..., : len(table)], len(table), -1)
        return e[:, None] * ((placed / (e @ table.T)[:, None]) @ table)

    def transforms(self) -> dict[str, Transform]:
        return {self.site("beta_0"): SIMPLEX}

    def word_sites(self) -> tuple[str, ...]:
        return (self.site("beta_0"),) * (self.recipe.likelihood == "closed" and not self.recipe.sees_words)

    def topic_matrix(self, params: Sites, known: Bool[Array, "words"]) -> Float[Array, "topics words"]:
        """β, or under a likelihood of the user's own, each topic's distribution over the known words."""
        if self.recipe.likelihood == "closed":
            return self.topics(params)
        return jax.nn.softmax(jnp.where(known, self._of_each_word(params).T, -jnp.inf))

    def unused(self, params: Sites, known: Bool[Array, "words"]) -> Bool[np.ndarray, "topics"]:
        """Those that are nearly all smoothing. A small corpus leaves many so, as it has fewer themes than topics."""
        if not self.recipe.closed_topics:
            return super().unused(params, known)
        topics = np.asarray(params[self.site("beta_0")])[:, np.asarray(known)]
        return topics.min(1) * topics.shape[1] > _SMOOTHING_OF_AN_UNUSED_TOPIC

    def for_sampling(self) -> Emission:
        return Words()

    def as_corpus(self, sites: Sites, preparation: ViewPreparation, **columns: Any) -> Corpus:
        words = sites["words"]
        entries = np.ones(words.size), (np.repeat(np.arange(len(words)), words.shape[1]), words.ravel())
        return Corpus.from_counts(sp.coo_array(entries, shape=(len(words), *self.recipe.segments)), **columns)


kind_of.register(Emission, lambda _: WordKind)
