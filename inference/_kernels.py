"""The sums over one block's tokens, without ever storing φ.

With e = exp(E log θ + tilt), a token's φ is e · β[:, w] / norm. So a document's expected topic counts are
e · Σ_w (count / norm) β[:, w], and the statistics of β are β · Σ_d (count / norm) e: two products each.
"""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from mmjax._data.blocks import Blocks, RegionBlocks, SparseBlocks

PerTopic = Float[Array, "slots categories topics"]
WordTopic = Float[Array, "words topics"]


class DenseKernel(eqx.Module):
    counts: Float[Array, "slots words"]
    word_topic: WordTopic

    def norms(self, e: PerTopic) -> Float[Array, "slots categories words"]:
        return (e.reshape(-1, e.shape[-1]) @ self.word_topic.T).reshape(*e.shape[:2], -1)

    def topic_counts(self, e: PerTopic, norms: Array) -> PerTopic:
        ratio = (self.counts[:, None] / norms).reshape(-1, len(self.word_topic))
        return e * (ratio @ self.word_topic).reshape(e.shape)

    def log_norm(self, norms: Array) -> Float[Array, "slots categories"]:
        return (self.counts[:, None] * jnp.log(norms)).sum(-1)

    def add_statistics(self, total: WordTopic, weighted_e: PerTopic, norms: Array) -> WordTopic:
        """Adds this block's statistics, short of the factor β that all blocks share."""
        return total + jnp.einsum("scv,sck->vk", self.counts[:, None] / norms, weighted_e)

    def second_moment(self, e: PerTopic, norms: Array) -> Float[Array, "slots categories topics topics"]:
        """Σ count · φ φᵀ."""
        phi = e[:, :, None] * self.word_topic / norms[..., None]
        return jnp.einsum("scvk,scvl->sckl", phi * self.counts[:, None, :, None], phi)


class RowKernel(eqx.Module):
    """Rows of tokens, each with its likelihood under every topic gathered once."""

    counts: Float[Array, "rows width"]
    likelihood: Float[Array, "rows width topics"]
    slot: Int[Array, "rows"] | None
    num_slots: int = eqx.field(static=True)

    def _by_row(self, values: Array) -> Array:
        return values if self.slot is None else values.at[self.slot].get(mode="promise_in_bounds")

    def _by_slot(self, rows: Array) -> Array:
        if self.slot is None:
            return rows
        return jax.ops.segment_sum(rows, self.slot, self.num_slots, mode="promise_in_bounds")

    def norms(self, e: PerTopic) -> Float[Array, "rows categories width"]:
        # Matrix-vector products are several times faster on a CPU than matrix products with one column.
        if e.shape[1] == 1:
            return jnp.einsum("rwk,rk->rw", self.likelihood, self._by_row(e[:, 0]))[:, None]
        return jnp.einsum("rck,rwk->rcw", self._by_row(e), self.likelihood)

    def topic_counts(self, e: PerTopic, norms: Array) -> PerTopic:
        if e.shape[1] == 1:
            return e * self._by_slot(jnp.einsum("rw,rwk->rk", self.counts / norms[:, 0], self.likelihood))[:, None]
        return e * self._by_slot(jnp.einsum("rcw,rwk->rck", self.counts[:, None] / norms, self.likelihood))

    def log_norm(self, norms: Array) -> Float[Array, "slots categories"]:
        return self._by_slot((self.counts[:, None] * jnp.log(norms)).sum(-1))

    def second_moment(self, e: PerTopic, norms: Array) -> Float[Array, "slots categories topics topics"]:
        phi = self._by_row(e)[:, :, None] * self.likelihood[:, None] / norms[..., None]
        return self._by_slot(jnp.einsum("rcwk,rcwl->rckl", phi * self.counts[:, None, :, None], phi))

    def _token_weights(self, weighted_e: PerTopic, norms: Array) -> Float[Array, "rows width topics"]:
        if weighted_e.shape[1] == 1:
            return (self.counts / norms[:, 0])[..., None] * self._by_row(weighted_e)
        return jnp.einsum("rcw,rck->rwk", self.counts[:, None] / norms, self._by_row(weighted_e))


class SparseKernel(RowKernel):
    words: Int[Array, "rows width"]

    def add_statistics(self, total: WordTopic, weighted_e: PerTopic, norms: Array) -> WordTopic:
        return total.at[self.words].add(self._token_weights(weighted_e, norms), mode="promise_in_bounds")


class RegionKernel(RowKernel):
    """A region is a token whose likelihood is a product over its words, kept as `likelihood` · exp(`peak`)."""

    words: Float[Array, "slots regions words"]
    peak: Float[Array, "slots regions"]

    def log_norm(self, norms: Array) -> Float[Array, "slots categories"]:
        return super().log_norm(norms) + (self.counts * self.peak).sum(-1, keepdims=True)

    def add_statistics(self, total: WordTopic, weighted_e: PerTopic, norms: Array) -> WordTopic:
        phi = self._token_weights(weighted_e, norms) * self.likelihood
        # In this order the small factor is the one that gets transposed.
        by_topic = jax.lax.optimization_barrier(phi.reshape(-1, phi.shape[-1]).T)
        return total + jax.lax.optimization_barrier(by_topic @ self.words.reshape(-1, len(total))).T


Kernel = DenseKernel | SparseKernel | RegionKernel


def allowed_topics(objects: Int[Array, "..."], num_objects: int, num_topics: int) -> Bool[Array, "... topics"]:
    """Topic k belongs to object k mod `num_objects`. About a fifth of the topics, the last, belong to none."""
    owned = num_objects * max(1, int(0.8 * num_topics / num_objects + 0.5))
    topic = jnp.arange(num_topics)
    owner = jnp.where(topic < owned, topic % num_objects, -2)
    return (objects[..., None] < 0) | (objects[..., None] == owner)


def kernel_for(block: Blocks, table: WordTopic, use_objects: bool = False) -> Any:
    """`table` is βᵀ for words, and the weighted log βᵀ for regions."""
    num_slots = len(block.document)
    if isinstance(block, SparseBlocks):
        likelihood = table.at[block.words].get(mode="promise_in_bounds")
        return SparseKernel(block.counts, likelihood, block.slot, num_slots, block.words)
    if not isinstance(block, RegionBlocks):
        return DenseKernel(block.counts, table)
    log_likelihood = block.counts @ table
    if use_objects and block.objects is not None:
        allowed = allowed_topics(block.objects, block.num_objects, table.shape[1])
        log_likelihood = jnp.where(allowed, log_likelihood, -jnp.inf)
    peak = jax.lax.stop_gradient(log_likelihood.max(-1))
    likelihood = jnp.exp(log_likelihood - peak[..., None])
    return RegionKernel(block.occupied.astype(float), likelihood, None, num_slots, block.counts, peak)
