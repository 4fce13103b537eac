"""What the E-step needs of one view at given parameters: a block's kernel, and the statistics that it adds."""

import abc
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from mmjax._cpu_forms import weighted_sums
from mmjax._data.blocks import Blocks
from mmjax.inference._kernels.dense import PerTopic
from mmjax.inference._kernels.rows import DensityKernel
from mmjax.models._tokens import Tokens

# φ of each token, times its count and its document's weights.
Assignments = Float[Array, "... rows width topics"]


class Adjustment(NamedTuple):
    """Changes a view's likelihoods for each document. `kernel` takes a block's rows of `by_document`, the view's
    updates and the block."""

    by_document: Any
    kernel: Callable[[Any, "TokenUpdates", Any], Any]


class TokenUpdates(abc.ABC):
    """Sufficient statistics are summed over all documents. Without any, each token's assignment is kept."""

    @abc.abstractmethod
    def kernel(self, block: Any) -> Any: ...

    @abc.abstractmethod
    def zero(self) -> Any:
        """The running total before the first block."""

    @abc.abstractmethod
    def collect(self, total: Any, block: Any, kernel: Any, weighted_e: PerTopic, norms: Array) -> tuple[Any, Any]:
        """The running total with this block in it, and the block's assignments if they must be kept."""

    @abc.abstractmethod
    def expected_log_likelihood(self, statistics: Any, assignments: Any, blocks: Blocks) -> tuple[Any, Any]:
        """A term from statistics that are summed over all shards, and one from this shard's assignments."""

    def statistics(self, total: Any) -> Any:
        return total

    def offset(self, blocks: Blocks) -> Array | float:
        """What the kernels leave out of each document's bound."""
        return 0.0


class DensityUpdates(TokenUpdates):
    """Tokens of any distribution, whose log `density` is the program's. `sum_up` gives their statistics, if any."""

    def __init__(
        self,
        density: Callable[[Tokens], Array],
        example: Tokens,
        sum_up: Callable[[Tokens, Assignments], Any] | None = None,
    ) -> None:
        self.density, self.example, self.sum_up = density, example, sum_up

    def tokens(self, block: Blocks) -> Tokens:
        return Tokens.of(block, self.example.num_topics)

    def log_likelihood(self, block: Blocks) -> Float[Array, "rows width topics"]:
        tokens = self.tokens(block)
        return jnp.where(tokens.counts[..., None] > 0, self.density(tokens), 0)

    def kernel(self, block: Any, log_weights: Array | None = None) -> DensityKernel:
        """`log_weights` are added to each token's log likelihood."""
        logs = self.log_likelihood(block)
        return DensityKernel.of(block, self.tokens(block).counts, logs if log_weights is None else logs + log_weights)

    def zero(self) -> Any:
        nothing = jnp.zeros((*self.example.counts.shape, self.example.num_topics))
        return self.sum_up and jax.tree.map(jnp.zeros_like, self.sum_up(self.example, nothing))

    def collect(self, total: Any, block: Any, kernel: Any, weighted_e: PerTopic, norms: Array) -> tuple[Any, Any]:
        assignments = kernel.assignments(weighted_e, norms)
        if self.sum_up is None:
            return None, assignments
        return jax.tree.map(jnp.add, total, self.sum_up(self.tokens(block), assignments)), None

    def expected_log_likelihood(self, statistics: Any, assignments: Any, blocks: Blocks) -> tuple[Any, Any]:
        def one_block(item: tuple[Blocks, Array]) -> Array:
            return jnp.where(item[1] > 0, item[1] * self.log_likelihood(item[0]), 0).sum()

        return 0.0, jax.lax.map(jax.checkpoint(one_block), (blocks, assignments)).sum()


def value_sums(tokens: Tokens, assignments: Assignments) -> Float[Array, "dimensions topics"]:
    """Σ φ x."""
    return weighted_sums(tokens.observed, assignments)


class LinearUpdates(DensityUpdates):
    """An exponential family: a token's log likelihood is its value times `table`, less `normaliser`.

    Negative document weights can leave a sum below `least`, where it is floored.
    """

    def __init__(self, table: Array, example: Tokens, normaliser: Any = 0.0, least: Any = -jnp.inf) -> None:
        super().__init__(lambda tokens: tokens.observed @ table, example, value_sums)
        self.table, self.normaliser, self.least = table, normaliser, least

    def log_likelihood(self, block: Blocks) -> Float[Array, "rows width topics"]:
        return self.density(self.tokens(block))

    def offset(self, blocks: Blocks) -> Array | float:
        return -self.normaliser * blocks.lengths()[:, None]

    def expected_log_likelihood(self, statistics: Any, assignments: Any, blocks: Blocks) -> tuple[Any, Any]:
        return (jnp.maximum(statistics, self.least) * self.table).sum(), 0.0
