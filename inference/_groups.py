"""Which documents each topic starts from: those of one class, of one range of the target, or of one uncovered theme."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from mmjax.inference._batch import Batch

# In standard deviations of the target from its mean.
_EDGES_OF_RANGES = -1.0, 0.0, 1.0


def class_order(batch: Batch) -> Int[Array, "classes"]:
    """Each class's place in order of appearance, so that renaming the classes changes nothing."""
    last = jnp.iinfo(jnp.int32).max
    ranks = jnp.where(batch.weights("labels") > 0, batch.rank, last)
    first = batch.minimum(jnp.full(batch.num_classes, last, jnp.int32).at[batch.labels].min(ranks))
    return (first[:, None] > first).sum(1)


class Groups(NamedTuple):
    """Each document's group and each topic's. `weights` are 0 for documents that belong to none."""

    of_documents: Int[Array, "documents"]
    of_topics: Int[Array, "topics"]
    weights: Float[Array, "documents"]

    @classmethod
    def of(cls, batch: Batch, num_topics: int, has_targets: bool = False) -> "Groups":
        if batch.num_classes:
            return cls._shared_out(*_classes_and_themes(batch, num_topics), batch, num_topics)
        if has_targets:
            return cls._shared_out(
                _ranges(batch), len(_EDGES_OF_RANGES) + 1, batch.weights("targets"), batch, num_topics
            )
        return cls(jnp.zeros(len(batch), int), jnp.zeros(num_topics, int), batch.weight)

    @classmethod
    def _shared_out(cls, groups: Array, count: int, weights: Array, batch: Batch, num_topics: int) -> "Groups":
        """Each group gets a topic, and further ones in proportion to the root of its size (Sainte-Laguë's method)."""
        of_documents = groups % num_topics
        sizes = batch.total(jnp.zeros(min(count, num_topics)).at[of_documents].add(weights))

        def give(held: Array, _: None) -> tuple[Array, Array]:
            group = jnp.where((held == 0) & (sizes > 0), jnp.inf, jnp.sqrt(sizes) / (held + 0.5)).argmax()
            return held.at[group].add(1), group

        return cls(of_documents, jax.lax.scan(give, 0 * sizes, length=num_topics)[1], weights)

    def members(self) -> Bool[Array, "documents topics"]:
        return (self.of_documents[:, None] == self.of_topics) & (self.weights > 0)[:, None]


def _classes_and_themes(batch: Batch, num_topics: int) -> tuple[Array, int, Array]:
    groups, weights = class_order(batch)[batch.labels], batch.weights("labels")
    if batch.latent is None or batch.num_classes + batch.latent.themes.shape[1] > num_topics:
        return groups, batch.num_classes, weights
    themes = batch.latent.themes
    groups = jnp.where(themes.any(-1), batch.num_classes + themes.argmax(-1), groups)
    return groups, batch.num_classes + themes.shape[1], jnp.where(themes.any(-1), batch.weight, weights)


def _ranges(batch: Batch) -> Int[Array, "documents"]:
    targets = jnp.nan_to_num(batch.responses["targets"].reshape(len(batch), -1)[:, 0])
    targets -= batch.mean(targets, "targets")
    return (targets[:, None] > jnp.array(_EDGES_OF_RANGES) * jnp.sqrt(batch.mean(targets**2, "targets"))).sum(-1)
