"""Updates for what tokens emit: the kernel of a block, its statistics, and their expected log likelihood."""

import abc
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from mmjax._cpu_forms import column_sums, weighted_sums
from mmjax._data.blocks import Blocks, SparseBlocks
from mmjax.inference._kernels.dense import DenseKernel, PerTopic, WordTopic
from mmjax.inference._kernels.rows import DensityKernel, SparseKernel
from mmjax.inference._updates.tracing import Sites
from mmjax.models._tokens import Tokens

# Its square is still a normal float32, which the gradient of count / norm needs.
LOWEST_PROBABILITY = 1e-15
# φ of each token, times its count and its document's weights.
Assignments = Float[Array, "blocks rows width topics"]


class TokenUpdates(eqx.Module):
    """The statistics are expected counts of words by topics where those suffice, and else the assignments."""

    @abc.abstractmethod
    def kernel(self, block: Any, use_objects: bool = False) -> Any: ...

    @abc.abstractmethod
    def zero_counts(self) -> WordTopic | None: ...

    @abc.abstractmethod
    def collect(self, total: Any, block: Any, kernel: Any, weighted_e: PerTopic, norms: Array) -> tuple[Any, Any]:
        """The running total with this block in it, and the block's assignments if they must be kept."""

    @abc.abstractmethod
    def expected_log_likelihood(self, word_topic: Any, assignments: Any, blocks: Blocks) -> tuple[Any, Any]:
        """A term from counts that are summed over all shards, and one from this shard's assignments."""

    def word_counts(self, total: Any) -> WordTopic | None:
        return total

    def offset(self, blocks: Blocks) -> Array | float:
        """What the kernels leave out of each document's bound."""
        return 0.0


class WordUpdates(TokenUpdates):
    """Each word's likelihood under each topic is `table` · exp(`peak`)."""

    table: WordTopic
    peak: Float[Array, "words 1"] | None = None
    log_likelihood: WordTopic | None = None

    @classmethod
    def of_density(cls, log_likelihood: WordTopic) -> "WordUpdates":
        peak = jax.lax.stop_gradient(jnp.maximum(log_likelihood.max(-1, keepdims=True), -1e30))
        return cls(jnp.maximum(jnp.exp(log_likelihood - peak), LOWEST_PROBABILITY), peak, log_likelihood)

    def kernel(self, block: Any, use_objects: bool = False) -> Any:
        return (
            SparseKernel.of(block, self.table)
            if isinstance(block, SparseBlocks)
            else DenseKernel(block.counts, self.table)
        )

    def zero_counts(self) -> WordTopic:
        return jnp.zeros_like(self.table)

    def collect(self, total: Any, block: Any, kernel: Any, weighted_e: PerTopic, norms: Array) -> tuple[Any, Any]:
        return kernel.add_statistics(total, weighted_e, norms), None

    def word_counts(self, total: Any) -> WordTopic:
        return total * self.table

    def offset(self, blocks: Blocks) -> Array | float:
        return 0.0 if self.peak is None else blocks.dot(self.peak)

    def expected_log_likelihood(self, word_topic: Any, assignments: Any, blocks: Blocks) -> tuple[Any, Any]:
        log_likelihood = jnp.log(self.table) if self.log_likelihood is None else self.log_likelihood
        return jnp.where(word_topic > 0, word_topic * log_likelihood, 0).sum(), 0.0


class RegionUpdates(TokenUpdates):
    """A region is a token whose log likelihood is a sum over its words, of the weighted log β in `table`.

    `is_signed` flags the rows that are a vector's dimensions.
    """

    table: WordTopic
    is_signed: Any

    def log_likelihood(self, block: Blocks) -> Array:
        return block.counts @ self.table

    def kernel(self, block: Any, use_objects: bool = False) -> Any:
        return DensityKernel.of(block, block.occupied.astype(float), self.log_likelihood(block), use_objects)

    def zero_counts(self) -> WordTopic:
        return jnp.zeros_like(self.table)

    def collect(self, total: Any, block: Any, kernel: Any, weighted_e: PerTopic, norms: Array) -> tuple[Any, Any]:
        return total + weighted_sums(block.counts, kernel.assignments(weighted_e, norms)), None

    def expected_log_likelihood(self, word_topic: Any, assignments: Any, blocks: Blocks) -> tuple[Any, Any]:
        return (jnp.where(self.is_signed, word_topic, jnp.maximum(word_topic, 0)) * self.table).sum(), 0.0


class VectorUpdates(TokenUpdates):
    """A token's log likelihood is its direction times `table`, less `normaliser`. The statistics are Σ φ x."""

    table: Float[Array, "dimensions topics"]
    normaliser: Float[Array, ""]

    def log_likelihood(self, block: Any) -> Array:
        return block.directions() @ self.table

    def kernel(self, block: Any, use_objects: bool = False) -> Any:
        return DensityKernel.of(block, block.counts, self.log_likelihood(block), use_objects)

    def zero_counts(self) -> WordTopic:
        return jnp.zeros_like(self.table)

    def collect(self, total: Any, block: Any, kernel: Any, weighted_e: PerTopic, norms: Array) -> tuple[Any, Any]:
        return total + weighted_sums(block.directions(), kernel.assignments(weighted_e, norms)), None

    def offset(self, blocks: Blocks) -> Array | float:
        return -self.normaliser * blocks.lengths()[:, None]

    def expected_log_likelihood(self, word_topic: Any, assignments: Any, blocks: Blocks) -> tuple[Any, Any]:
        return (word_topic * self.table).sum(), 0.0


class DensityUpdates(TokenUpdates):
    """Tokens of any distribution. `density` is the emission's `log_likelihood` at fixed parameters."""

    density: Callable[[Tokens], Array]
    num_topics: int

    def log_likelihood(self, block: Blocks) -> Array:
        tokens = Tokens.of(block, self.num_topics)
        return jnp.where(tokens.counts[..., None] > 0, self.density(tokens), 0)

    def kernel(self, block: Any, use_objects: bool = False) -> Any:
        return DensityKernel.of(
            block, Tokens.of(block, self.num_topics).counts, self.log_likelihood(block), use_objects
        )

    def zero_counts(self) -> None:
        return None

    def collect(self, total: Any, block: Any, kernel: Any, weighted_e: PerTopic, norms: Array) -> tuple[Any, Any]:
        return None, kernel.assignments(weighted_e, norms)

    def expected_log_likelihood(self, word_topic: Any, assignments: Any, blocks: Blocks) -> tuple[Any, Any]:
        def one_block(item: tuple[Blocks, Array]) -> Array:
            return jnp.where(item[1] > 0, item[1] * self.log_likelihood(item[0]), 0).sum()

        return 0.0, jax.lax.map(jax.checkpoint(one_block), (blocks, assignments)).sum()


def best_topics(
    word_topic: WordTopic, pseudo_count: Any, known: Bool[Array, "words"], segments: tuple[int, ...]
) -> Sites:
    """Equation 5, with smoothing. Negative weights can leave negative counts, which are floored."""
    counts = jnp.maximum(word_topic, 0) + pseudo_count * known[:, None]
    parts = jnp.split(counts, np.cumsum(segments)[:-1])
    return {f"beta_{i}": jnp.maximum(part / column_sums(part), LOWEST_PROBABILITY).T for i, part in enumerate(parts)}
