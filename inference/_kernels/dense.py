"""The kernel for dense counts."""

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from mmjax._cpu_forms import apart, weighted_sums

PerTopic = Float[Array, "slots categories topics"]
WordTopic = Float[Array, "words topics"]


class DenseKernel(eqx.Module):
    counts: Float[Array, "slots words"]
    word_topic: WordTopic

    def norms(self, e: PerTopic) -> Float[Array, "slots categories words"]:
        return (e.reshape(-1, e.shape[-1]) @ self.word_topic.T).reshape(*e.shape[:2], -1)

    def _ratios(self, norms: Array) -> Float[Array, "rows words"]:
        return apart(self.counts[:, None] / norms).reshape(-1, len(self.word_topic))

    def topic_counts(self, e: PerTopic, norms: Array) -> PerTopic:
        return e * (self._ratios(norms) @ self.word_topic).reshape(e.shape)

    def log_norm(self, norms: Array) -> Float[Array, "slots categories"]:
        return jnp.einsum("sv,scv->sc", self.counts, apart(jnp.log(norms)))

    def add_statistics(self, total: WordTopic, weighted_e: PerTopic, norms: Array) -> WordTopic:
        """Adds this block's statistics, short of the factor β that all blocks share."""
        return total + weighted_sums(self._ratios(norms), weighted_e)

    def second_moment(self, e: PerTopic, norms: Array) -> Float[Array, "slots categories topics topics"]:
        """Σ count · φ φᵀ."""
        phi = e[:, :, None] * self.word_topic / norms[..., None]
        return jnp.einsum("scvk,scvl->sckl", phi * self.counts[:, None, :, None], phi)
