"""Tokens that are single words. The statistics are expected counts of words by topics."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from mmjax._cpu_forms import column_sums
from mmjax._data.blocks import Blocks, SparseBlocks
from mmjax.inference._batch import Batch
from mmjax.inference._kernels.dense import DenseKernel, PerTopic, WordTopic
from mmjax.inference._kernels.rows import SparseKernel
from mmjax.inference._tokens.interface import TokenKind, kind_of
from mmjax.inference._tokens.updates import Assignments, TokenUpdates
from mmjax.inference._tracing import Sites
from mmjax.models import Emission, Words
from mmjax.models._tokens import Tokens

# Its square is still a normal float32, which the gradient of count / norm needs.
LOWEST_PROBABILITY = 1e-15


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


class WordKind(TokenKind):
    emission_type = Words

    @staticmethod
    def example(ids: Array, segments: tuple[int, ...]) -> Array:
        return ids % sum(segments)

    def statistics(self, tokens: Tokens, assignments: Assignments) -> WordTopic:
        return jnp.zeros((sum(tokens.segments), self.num_topics)).at[tokens.observed].add(assignments)

    def m_step(self, statistics: WordTopic, known: Bool[Array, "words"]) -> Sites:
        return best_topics(statistics, getattr(self.emission, "smoothing", 0.0), known, self.recipe.segments)

    def sums(self, batch: Batch, weights: Float[Array, "documents topics"]) -> WordTopic:
        return self.blocks(batch).transposed_dot(weights)

    def updates(self, params: Sites) -> TokenUpdates:
        if self.recipe.likelihood == "density":
            return self._density(params)
        if self.recipe.likelihood == "table":
            return WordUpdates.of_density(self.log_table(params))
        return WordUpdates(self.table(params))

    def log_table(self, params: Sites) -> WordTopic:
        """Each word's log likelihood under each topic, by the emission's own code."""
        each_once = Tokens.vocabulary(self.recipe.segments, self.num_topics, self.num_covariates)
        return self.log_likelihood(params, each_once)[0]

    def table(self, params: Sites) -> WordTopic:
        """In proportion to each word's likelihood under each topic."""
        if self.recipe.likelihood != "closed":
            return WordUpdates.of_density(self.log_table(params)).table
        return jnp.maximum(self.topics(params).T, LOWEST_PROBABILITY)


kind_of.register(Emission, lambda _: WordKind)
