"""What a head sees of the documents."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpyro
from jaxtyping import Array, Float, Int

from mmjax._cpu_forms import product
from mmjax._data.blocks import Blocks

Weights = dict[str, Float[Array, "_ outputs"]]


class Scaling(eqx.Module):
    """The affine map (x - mean) · scale."""

    mean: Float[Array, "..."]
    scale: Float[Array, "..."]

    def __call__(self, values: Float[Array, "..."]) -> Float[Array, "..."]:
        return (values - self.mean) * self.scale

    def undo(self, values: Float[Array, "..."]) -> Float[Array, "..."]:
        return values / self.scale + self.mean


class WordFeatures(eqx.Module):
    """The weighted word histogram. It is centred only inside products, so that it stays sparse."""

    blocks: Blocks
    scaling: Scaling

    @property
    def shape(self) -> tuple[int, int]:
        return self.blocks.document.size, self.blocks.num_words

    def __matmul__(self, weights: Float[Array, "words outputs"]) -> Float[Array, "documents outputs"]:
        return (self.blocks.dot(weights) - self.scaling.mean @ weights) * self.scaling.scale


class Documents(eqx.Module):
    """The argument of a head.

    Rows that have no label, or are padding, hold placeholders; the loop leaves their factors out.

    Attributes:
        topics: The mean topic assignment z̄.
        bounds: The bound L on the log likelihood under each category's prior.
        covariance: The covariance of z̄ under the guide, for heads with `needs_covariance`; else None.
        features: The further feature blocks g, centred and scaled.
        labels: Class indices, from 0 to `num_classes` - 1.
        tags: 1 where a document has a tag, else 0.
        sure_tags: 0 where a tag is neither present nor absent, as for Pascal VOC's difficult objects; else 1.
        targets: The numeric responses, standardised unless the head has `raw_targets`.
    """

    topics: Float[Array, "documents topics"]
    bounds: Float[Array, "documents categories"]
    covariance: Float[Array, "documents topics topics"] | None
    features: dict[str, Any]
    labels: Int[Array, "documents"]
    tags: Float[Array, "documents tags"]
    targets: Float[Array, "documents ..."]
    num_classes: int = eqx.field(static=True)
    _topic_scaling: Scaling
    _root: bool = eqx.field(static=True)
    sure_tags: Float[Array, "documents tags"] | float = 1.0

    def __len__(self) -> int:
        return len(self.topics)

    def linear(self, outputs: int, *, topics: bool = True) -> Float[Array, "documents outputs"]:
        """ηᵀf(z̄, g) with an intercept. η is the parameter site "weights": a matrix for each block of f."""
        return self._scores(numpyro.param("weights", self._zero_weights(outputs, topics)))

    def _inputs(self) -> dict[str, Any]:
        topics = self._topic_scaling(topic_features(self.topics, self._root))
        return {"topics": topics, "intercept": jnp.ones((len(self), 1)), **self.features}

    def _zero_weights(self, outputs: int, topics: bool) -> Weights:
        inputs = self._inputs().items()
        return {name: jnp.zeros((block.shape[1], outputs)) for name, block in inputs if topics or name != "topics"}

    def _terms(self, weights: Weights) -> dict[str, Float[Array, "documents outputs"]]:
        return {
            name: block @ weights[name] if isinstance(block, WordFeatures) else product(block, weights[name])
            for name, block in self._inputs().items()
            if name in weights
        }

    def _scores(self, weights: Weights) -> Float[Array, "documents outputs"]:
        first, *others = self._terms(weights).values()
        return sum(others, first)


def topic_features(topics: Float[Array, "documents topics"], root: bool) -> Float[Array, "documents topics"]:
    # The offset keeps the slope finite at an unused topic.
    return jnp.sqrt(topics + 1e-4) if root else topics
