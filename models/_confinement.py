"""The factor on z that ties topics to objects: a training token keeps to those of its mask and its document's tags."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from mmjax._data.arrays import module_for
from mmjax._data.blocks import Blocks
from mmjax.models._tokens import Tokens

# The share of the topics that labelled objects own. The rest stay free for what no mask names.
_SHARE_OF_OBJECTS = 0.8
# A free topic takes a token only where its cosine beats the tags' by this much. Else it would take the tags' own.
_FREE_HANDICAP = 0.15
# A token whose cosine with each of its document's tags is below this may show something that no tag names.
LEAST_COSINE = 0.15
_FORBIDDEN = -30.0


def owners(num_objects: int, num_topics: int, has_masks: bool = True) -> Int[np.ndarray, "topics"]:
    """Topic k belongs to object k mod `num_objects`. The last topics belong to none, which is -1.

    Without masks nothing would tell an object's topics from each other, so each has one.
    """
    each = max(1, int(_SHARE_OF_OBJECTS * num_topics / num_objects + 0.5)) if has_masks else 1
    return np.where(np.arange(num_topics) < each * num_objects, np.arange(num_topics) % num_objects, -1)


def allowed_topics(objects: Int[Array, "..."], num_objects: int, num_topics: int) -> Bool[Array, "... topics"]:
    return (objects[..., None] < 0) | (objects[..., None] == owners(num_objects, num_topics))


def log_weights_by_tags(
    tags: Int[Array, "documents tags"], frequencies: Float[Array, "tags"], owner: np.ndarray, concentration: Any
) -> Float[Array, "documents topics"]:
    """A rare tag's topic weighs less, or it would absorb the common objects that it occurs with."""
    xp = module_for(tags, frequencies, concentration)
    weights = xp.where(tags == 0, _FORBIDDEN, xp.log((frequencies + 1e-30) / (frequencies.max() + 1e-30) + 1e-4))
    return xp.where(owner >= 0, weights[:, owner], -_FREE_HANDICAP * concentration)


class Confinement(eqx.Module):
    """Of one view. `by_tags` is None where only masks confine."""

    by_tags: Float[Array, "documents topics"] | None
    num_topics: int = eqx.field(static=True)

    def __call__(self, blocks: Blocks) -> Float[Array, "rows width topics"]:
        """The factor's logarithm for each token and each value of its z."""
        tokens = Tokens.of(blocks, self.num_topics)
        weights = jnp.zeros(self.num_topics) if self.by_tags is None else self.by_tags[tokens.document, None]
        if blocks.has_objects():
            masked: Any = blocks
            allowed = allowed_topics(masked.objects.reshape(tokens.counts.shape), masked.num_objects, self.num_topics)
            weights = jnp.where(allowed, weights, -jnp.inf)
        return jnp.broadcast_to(weights, (*tokens.counts.shape, self.num_topics))
