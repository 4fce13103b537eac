"""The factor on z that ties topics to objects. In training, a token may take only the topics of its own object, and
none of a tag that its document lacks.
"""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from mmjax._data.blocks import Blocks
from mmjax.models._emissions import Emission
from mmjax.models._tokens import Tokens

# The share of the topics that labelled objects own. The rest stay free for what no mask names.
_SHARE_OF_OBJECTS = 0.8
# The share that tags own. The rest are the background, which has far more kinds than any one thing.
_SHARE_OF_TAGS = 0.6
_FORBIDDEN = -30.0

Owners = Int[np.ndarray, "topics"]


def owners(num_objects: int, num_topics: int) -> Owners:
    """Topic k belongs to object k mod `num_objects`. The last topics belong to none, which is -1."""
    each = max(1, int(_SHARE_OF_OBJECTS * num_topics / num_objects + 0.5))
    return np.where(np.arange(num_topics) < each * num_objects, np.arange(num_topics) % num_objects, -1)


def tag_owners(num_tags: int, num_topics: int, emission: Emission) -> Owners:
    """Likewise for tags. The last topics belong to the background, which is object `num_tags`."""
    each = getattr(emission, "topics_per_tag", None) or max(1, int(_SHARE_OF_TAGS * num_topics / num_tags))
    return np.where(np.arange(num_topics) < each * num_tags, np.arange(num_topics) % num_tags, num_tags)


def allowed_topics(objects: Int[Array, "..."], owner: Any) -> Bool[Array, "... topics"]:
    """A token without an object, or whose object has no topic, may take any."""
    is_own = (objects[..., None] == owner) & (objects[..., None] >= 0)
    return is_own | ~is_own.any(-1, keepdims=True)


class Confinement(eqx.Module):
    """Of one view. `tags` is None where only masks confine."""

    tags: Int[Array, "documents tags"] | None
    owner: tuple[int, ...] = eqx.field(static=True)

    def __call__(self, blocks: Blocks) -> Float[Array, "rows width topics"]:
        """The factor's logarithm for each token and each value of its z."""
        owner = np.array(self.owner)
        tokens, weights = Tokens.of(blocks, len(owner)), jnp.zeros(len(owner))
        if self.tags is not None:
            lacks = jnp.pad(self.tags == 0, ((0, 0), (0, 1)))[:, owner]
            weights = _FORBIDDEN * lacks[tokens.document, None]
        if blocks.has_objects():
            masked: Any = blocks
            weights = jnp.where(allowed_topics(masked.objects.reshape(tokens.counts.shape), owner), weights, -jnp.inf)
        return jnp.broadcast_to(weights, (*tokens.counts.shape, len(owner)))
