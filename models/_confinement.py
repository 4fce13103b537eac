"""The factor on z that ties topics to objects. In training, a token may take only the topics of its own object, and
none of a tag that its document lacks.
"""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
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
    """Of one view. `tags` is None where only masks confine.

    A tag that is not `located` leaves its topics to the background.
    """

    tags: Int[Array, "documents tags"] | None
    owner: tuple[int, ...] = eqx.field(static=True)
    located: Bool[Array, "documents objects"] | None = None

    def __call__(self, blocks: Blocks) -> Float[Array, "rows width topics"]:
        """The factor's logarithm for each token and each value of its z."""
        tokens = Tokens.of(blocks, len(self.owner))
        return self.given(objects_of(blocks, tokens), tokens)

    def given(self, objects: Int[Array, "rows width"] | None, tokens: Tokens) -> Float[Array, "rows width topics"]:
        owner: Any = np.array(self.owner)
        owner = owner if self.located is None else jnp.where(self.located[0, owner], owner, self.located.shape[1] - 1)
        weights = jnp.zeros(len(owner))
        if self.tags is not None:
            lacks = jnp.pad(self.tags == 0, ((0, 0), (0, 1)))[:, owner]
            weights = _FORBIDDEN * lacks[tokens.document, None]
        if objects is not None:
            weights = jnp.where(allowed_topics(objects, owner), weights, -jnp.inf)
        return jnp.broadcast_to(weights, (*tokens.counts.shape, len(owner)))


def objects_of(blocks: Blocks, tokens: Tokens) -> Int[Array, "rows width"] | None:
    objects = getattr(blocks, "objects", None)
    return None if objects is None else objects.reshape(tokens.counts.shape)


class Objects(NamedTuple):
    """The site "object" of one view's tokens, whose last value is the background.

    `values` has what masks observe, and in the documents that are `missing` a mask, the one value that the guide gives.
    """

    confinement: Confinement
    values: Int[Array, "rows width"] | None
    missing: Bool[Array, "documents"] | None

    def _is_latent(self, tokens: Tokens) -> Bool[Array, "rows width"]:
        assert self.missing is not None and self.values is not None
        return self.missing[tokens.document, None] & (self.values >= 0) & (tokens.counts > 0)

    def guide(self) -> None:
        if self.missing is not None and self.values is not None:
            numpyro.sample("object", dist.Delta(self.values.clip(0).astype(int)).mask(False))

    def model(self, tokens: Tokens) -> Int[Array, "rows width"] | None:
        """Every token's object, or -1. It follows from the token's topic, so the confinement is its only density."""
        if self.missing is None or self.values is None or self.confinement.tags is None:
            return self.values
        drawn = numpyro.sample("object", dist.DiscreteUniform(0, self.confinement.tags.shape[1]).mask(False))
        return jnp.where(self._is_latent(tokens), drawn, self.values)

    def log_factor(self, objects: Int[Array, "rows width"] | None, tokens: Tokens) -> Float[Array, "documents"]:
        """The logarithm of the tags' factor: a document shows each of its tags that can be located, and no other."""
        tags, located = self.confinement.tags, self.confinement.located
        assert tags is not None and located is not None and objects is not None and self.missing is not None
        is_shown = tokens.by_document(jax.nn.one_hot(objects, tags.shape[1])) > 0
        return _FORBIDDEN * self.missing * jnp.where(is_shown, tags == 0, (tags > 0) & located[:, :-1]).sum(-1)
