"""What is learned from the training documents before the topics: known words, their weights and feature scales."""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from mmjax._data.blocks import Blocks
from mmjax._data.vectors import VectorBlocks
from mmjax.inference._batch import Batch
from mmjax.models import TopicModel
from mmjax.models._heads.documents import Scaling, WordFeatures
from mmjax.models._weighting import Weighting, WordFacts, root

# No document adds more than this many times the typical length to the mean.
_GIANT = 100


class Preparation(eqx.Module):
    """Feature blocks are centred and share a mean squared norm of 2 equally, so that C has no units."""

    known_words: Bool[Array, "words"]
    features: dict[str, Scaling]
    idf: Float[Array, "words"] | None
    targets: Scaling
    mean_length: Float[Array, ""]
    weighting: Weighting | None = None
    centre: Float[Array, "dimensions"] | None = None

    @property
    def length(self) -> Float[Array, ""]:
        """A document's mean length once it is weighted."""
        return self.mean_length if self.weighting is None else self.weighting.length

    def apply(self, batch: Batch) -> Batch:
        blocks: Any = batch.blocks.restricted(self.known_words)
        blocks = blocks if self.centre is None else blocks.centred(self.centre)
        features: dict[str, Array | WordFeatures] = {
            name: scaling(batch.features[name]) for name, scaling in self.features.items() if name != "words"
        }
        if self.idf is not None:
            # The leading axis lets each device's shard of the batch carry its own copy.
            scaling = jax.tree.map(lambda array: array[None], self.features["words"])
            features["words"] = WordFeatures(_weighted_histogram(blocks, self.idf), scaling)
        targets = self.targets(batch.targets)
        if self.weighting is not None:
            batch, blocks = dataclasses.replace(batch, raw_counts=blocks.counts), self.weighting(blocks)
        return dataclasses.replace(batch, blocks=blocks, lengths=blocks.lengths(), features=features, targets=targets)


def word_facts(batch: Batch) -> WordFacts:
    blocks, lengths, size = batch.blocks, batch.blocks.lengths(), batch.weight.sum()
    frequencies = jnp.full(blocks.num_words, size)
    if not blocks.holds_vectors():
        histogram = blocks.histogram()
        frequencies = histogram.with_counts((histogram.counts > 0).astype(float)).transposed_dot(batch.weight[:, None])[
            :, 0
        ]
    filled = batch.keeping(lengths > 0)
    typical = jnp.exp(filled.mean(jnp.log(jnp.where(lengths > 0, lengths, 1))))
    vectors = None
    if isinstance(blocks, VectorBlocks):
        # An empty document counts as one at the mean.
        vectors = size * filled.mean(blocks.means(of_directions=False))
    return batch.total(WordFacts(size, frequencies, batch.weight @ lengths.clip(max=_GIANT * typical), vectors))


def learn_preparation(batch: Batch, facts: WordFacts, model: TopicModel) -> Preparation:
    known = facts.frequencies > 0 if batch.blocks.are_words else jnp.ones(batch.blocks.num_words, bool)
    features = {name: _block_scaling(block, batch) for name, block in batch.features.items()}
    idf = None
    if "words" in (model.features or ()):
        idf = facts.idf()
        weighted = _weighted_histogram(batch.blocks.restricted(known), idf)
        mean = _word_mean(weighted, batch)
        variance = batch.mean(weighted.with_counts(weighted.counts**2).lengths()) - mean @ mean
        features["words"] = Scaling(mean, jnp.maximum(variance, 1e-4) ** -0.5)
    features = {name: Scaling(own.mean, own.scale * (2 / len(features)) ** 0.5) for name, own in features.items()}
    mean, deviation = _moments(batch.targets, batch, "targets")
    targets = Scaling(mean, 1 / jnp.where(deviation > 0, deviation, 1))
    weights = None if model._weighting() == "none" else Weighting.learn(model._weighting(), facts)
    centre = (
        facts.vectors / facts.documents
        if facts.vectors is not None and getattr(model.emission, "centre", False)
        else None
    )
    return Preparation(known, features, idf, targets, batch.mean(batch.blocks.lengths()), weights, centre)


def _word_mean(blocks: Blocks, batch: Batch) -> Float[Array, "words"]:
    total, size = batch.total((blocks.transposed_dot(batch.weight[:, None]), batch.weight.sum()))
    return total[:, 0] / size


def _weighted_histogram(blocks: Blocks, idf: Float[Array, "words"]) -> Blocks:
    """√count · idf at unit norm: TF-IDF on text, and the rooted histogram where every word is common."""
    histogram = blocks.histogram()
    ones = jnp.ones(histogram.document.size)
    norms = root(histogram.scaled(ones, idf**2).lengths())
    return histogram.with_counts(root(histogram.counts)).scaled(1 / jnp.where(norms > 0, norms, 1), idf)


def _moments(values: Array, batch: Batch, among: str | None = None) -> tuple[Array, Array]:
    # The second pass removes the rounding of the first, which would make a constant column look variable.
    mean = batch.mean(values, among)
    mean += batch.mean(values - mean, among)
    return mean, jnp.sqrt(batch.mean((values - mean) ** 2, among))


def _block_scaling(block: Float[Array, "documents width"], batch: Batch) -> Scaling:
    mean, deviation = _moments(block, batch)
    varies = deviation > 1e-7 * jnp.abs(mean)
    return Scaling(mean, jnp.where(varies, 1 / (jnp.where(varies, deviation, 1) * jnp.sqrt(varies.sum())), 0))
