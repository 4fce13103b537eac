"""A model that paints objects also predicts the tags that it paints widely, whatever its head says of them."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from mmjax._data.scatter import sum_by_slot
from mmjax._data.vectors import VectorBlocks
from mmjax.inference._batch import Batch
from mmjax.inference._places import PerTopic, pooled
from mmjax.inference._tokens.interface import TokenKind
from mmjax.inference._tokens.updates import Assignments
from mmjax.inference._tracing import Sites
from mmjax.models._weighting import root

_LEAST_SHARE = 0.04
# Such a tag's score is its share times this: just over the threshold, and so behind those that the head predicts.
_JUST_OVER = 1e-3

TagScores = Float[Array, "documents tags"]


class Painting(NamedTuple):
    """A patch's scores for the tags, the background and nothing: linear in √φ, its picture's √z̄ and its direction."""

    of_topics: Float[Array | np.ndarray, "topics tags+2"]
    of_mix: Float[Array | np.ndarray, "topics tags+2"]
    of_directions: Float[Array | np.ndarray, "dimensions tags+2"]
    offsets: Float[Array | np.ndarray, "tags+2"]

    def _shares(self, block: VectorBlocks, phi: Assignments) -> Float[Array, "slots tags+2"]:
        def mean(values: Array) -> Array:
            sums, sizes = (
                sum_by_slot(each.sum(1), block.slot, len(block.document)) for each in (values, block.counts[..., None])
            )
            return sums / sizes.clip(1)

        scores = root(phi) @ self.of_topics + block.directions() @ self.of_directions
        scores += (root(mean(phi)) @ self.of_mix + self.offsets)[block.slot, None]
        return mean(jax.nn.one_hot(scores.argmax(-1), len(self.offsets)) * block.counts[..., None])

    def raised(self, scores: TagScores, view: TokenKind, params: Sites, batch: Batch, log_mix: PerTopic) -> TagScores:
        e = jnp.exp(log_mix - log_mix.max(-1, keepdims=True))
        shares = pooled(view, params, batch, e, self._shares)[:, :-2]
        return jnp.where(shares >= _LEAST_SHARE, jnp.maximum(scores, _JUST_OVER * shares), scores)
