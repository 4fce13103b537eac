"""How unlike the training documents a document is, on a scale that held-out ones set."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from mmjax._data.arrays import module_for
from mmjax._data.module import replaced
from mmjax.inference._batch import Batch

# The ends and the size of the grid of outlier scores, in standard deviations.
_GRID = -4, 8, 385


def signals(coverage: Any, bounds: Any, lengths: Any, class_scores: Any) -> Float[Array, "documents 3"]:
    """The share of tokens that are familiar, the bound for each token, and the lead of the best class over the mean."""
    xp = module_for(coverage, bounds, lengths, class_scores)
    lead = 0 * lengths if class_scores is None else class_scores.max(-1) - class_scores.mean(-1)
    return xp.stack([coverage, bounds.max(-1) / xp.where(lengths > 0, lengths, 1), lead], -1)


class NoveltyScale(eqx.Module):
    """A document's outlier score is (`mean` - signals) · `weights`. `shares` is its held-out distribution function.

    A new document counts as one more beside the n held-out ones, as in conformal prediction. So no novelty is above the
    `ceiling` n / (n + 1), and where n is too small to tell a share, none is declined for it.

    Training documents that no class covers make their words known, which must not make such documents ordinary. So a
    word is familiar only by its `covered_shares`: the share of its documents that a class covers.
    """

    mean: Float[Array, "3"]
    weights: Float[Array, "3"]
    shares: Float[Array, "grid"]
    ceiling: Float[Array, ""]
    covered_shares: Float[Array, "words"] | None = None

    @classmethod
    def learn(cls, found: Float[Array, "documents 3"], importance: Any, held: Batch) -> "NoveltyScale":
        mean = held.mean(found)
        spread = jnp.sqrt(held.mean((found - mean) ** 2))
        weights = jnp.where(spread > 1e-5 * jnp.abs(mean) + 1e-12, jnp.asarray(importance) / (spread + 1e-12), 0)
        weights /= jnp.sqrt(held.mean(((mean - found) @ weights) ** 2)) + 1e-12
        shares = held.mean((((mean - found) @ weights)[:, None] < jnp.linspace(*_GRID)).astype(float))
        size = held.total(held.present.sum()).astype(float)
        return cls(mean, weights, shares, size / (size + 1))

    def with_scores_times(self, factor: float) -> "NoveltyScale":
        """For a model whose class scores are this much larger."""
        factors = np.array([1, 1, factor], np.float32)
        return replaced(self, mean=self.mean * factors, weights=self.weights / factors)

    def __call__(self, found: Float[Array, "documents 3"], lengths: Any) -> Float[Array, "documents"]:
        """A document without known tokens is as novel as can be."""
        xp = module_for(self, found)
        shares = xp.interp((self.mean - found) @ self.weights, xp.linspace(*_GRID), self.shares, 0, 1)
        return xp.where(lengths > 0, self.ceiling * shares, 1)
