"""Kernels for rows of tokens: the non-zero counts of sparse documents, regions, or tokens of any density."""

from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from mmjax._cpu_forms import apart
from mmjax._data.blocks import Blocks, SparseBlocks
from mmjax._data.scatter import add_rows, sum_by_slot
from mmjax.inference._kernels.dense import PerTopic, WordTopic


class RowKernel(eqx.Module):
    """Rows of tokens, each with its likelihood under every topic gathered once."""

    counts: Float[Array, "rows width"]
    likelihood: Float[Array, "rows width topics"]
    slot: Int[Array, "rows"] | None
    num_slots: int = eqx.field(static=True)

    def _by_row(self, values: Array) -> Array:
        return values if self.slot is None else values.at[self.slot].get(mode="promise_in_bounds")

    def by_slot(self, rows: Array) -> Array:
        return rows if self.slot is None else sum_by_slot(rows, self.slot, self.num_slots)

    def norms(self, e: PerTopic) -> Float[Array, "rows categories width"]:
        # Matrix-vector products are several times faster on a CPU than matrix products with one column.
        if e.shape[1] == 1:
            return jnp.einsum("rwk,rk->rw", self.likelihood, self._by_row(e[:, 0]))[:, None]
        return jnp.einsum("rck,rwk->rcw", self._by_row(e), self.likelihood)

    def topic_counts(self, e: PerTopic, norms: Array) -> PerTopic:
        if e.shape[1] == 1:
            return e * self.by_slot(jnp.einsum("rw,rwk->rk", self.counts / norms[:, 0], self.likelihood))[:, None]
        return e * self.by_slot(jnp.einsum("rcw,rwk->rck", self.counts[:, None] / norms, self.likelihood))

    def log_norm(self, norms: Array) -> Float[Array, "slots categories"]:
        return self.by_slot(jnp.einsum("rw,rcw->rc", self.counts, apart(jnp.log(norms))))

    def second_moment(self, e: PerTopic, norms: Array) -> Float[Array, "slots categories topics topics"]:
        phi = self._by_row(e)[:, :, None] * self.likelihood[:, None] / norms[..., None]
        return self.by_slot(jnp.einsum("rcwk,rcwl->rckl", phi * self.counts[:, None, :, None], phi))

    def _token_weights(self, weighted_e: PerTopic, norms: Array) -> Float[Array, "rows width topics"]:
        if weighted_e.shape[1] == 1:
            return (self.counts / norms[:, 0])[..., None] * self._by_row(weighted_e)
        return jnp.einsum("rcw,rck->rwk", self.counts[:, None] / norms, self._by_row(weighted_e))


class SparseKernel(RowKernel):
    words: Int[Array, "rows width"]

    @classmethod
    def of(cls, block: SparseBlocks, table: WordTopic) -> Self:
        likelihood = table.at[block.words].get(mode="promise_in_bounds", wrap_negative_indices=False)
        return cls(block.counts, likelihood, block.slot, len(block.document), block.words)

    def add_statistics(self, total: WordTopic, weighted_e: PerTopic, norms: Array) -> WordTopic:
        if weighted_e.shape[1] == 1:
            return add_rows(total, self.words, self.counts / norms[:, 0], self._by_row(weighted_e[:, 0]))
        return total.at[self.words].add(self._token_weights(weighted_e, norms), mode="promise_in_bounds")


class DensityKernel(RowKernel):
    """A likelihood that may underflow is kept as `likelihood` · exp(`peak`)."""

    peak: Float[Array, "rows width"]

    @classmethod
    def of(cls, block: Blocks, counts: Array, log_likelihood: Array) -> Self:
        peak = jax.lax.stop_gradient(log_likelihood.max(-1))
        likelihood = jnp.exp(log_likelihood - peak[..., None])
        return cls(counts, likelihood, getattr(block, "slot", None), len(block.document), peak)

    def log_norm(self, norms: Array) -> Float[Array, "slots categories"]:
        return super().log_norm(norms) + self.by_slot((self.counts * self.peak).sum(-1, keepdims=True))

    def assignments(self, weighted_e: PerTopic, norms: Array) -> Float[Array, "rows width topics"]:
        """φ, times each token's count and its document's weights."""
        return self._token_weights(weighted_e, norms) * self.likelihood
