"""What is learned from the training documents before the topics: known words, their weights and feature scales."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from mmjax._data.blocks import Blocks
from mmjax._data.module import Module
from mmjax._data.views import Views, main_view
from mmjax.inference._batch import Batch
from mmjax.inference._reading.program import Known, Program
from mmjax.inference._tokens.interface import ViewPreparation
from mmjax.models._heads.documents import Scaling, WordFeatures
from mmjax.models._weighting import WordTotals, unit_histogram

Totals = dict[str, WordTotals]


class Preparation(Module):
    """Feature blocks are centred and share a mean squared norm of 2 equally, so that C has no units.

    `idf` is that of the feature "words", which is the main view's histogram.
    """

    views: dict[str, ViewPreparation]
    features: dict[str, Scaling]
    idf: Float[Array, "words"] | None
    targets: Scaling

    @property
    def main(self) -> ViewPreparation:
        return self.views[main_view(self.views)]

    @property
    def known_words(self) -> Known:
        return {name: view.known_words for name, view in self.views.items()}

    def with_view(self, name: str, **fields: Any) -> "Preparation":
        return dataclasses.replace(self, views=self.views | {name: dataclasses.replace(self.views[name], **fields)})

    def apply(self, batch: Batch) -> Batch:
        """The batch may lack some views."""
        plain, weighted, raw_counts = {}, {}, {}
        for name, given in batch.views.items():
            own = self.views[name]
            blocks: Any = given.restricted(own.known_words)
            plain[name] = weighted[name] = blocks if own.centre is None else blocks.centred(own.centre)
            if own.weighting is not None:
                raw_counts[name], weighted[name] = blocks.counts, own.weighting(blocks)
        features: dict[str, Array | WordFeatures] = {
            name: scaling(batch.features[name]) for name, scaling in self.features.items() if name != "words"
        }
        if self.idf is not None:
            # The leading axis lets each device's shard of the batch carry its own copy.
            scaling = jax.tree.map(lambda array: array[None], self.features["words"])
            features["words"] = WordFeatures(unit_histogram(plain[main_view(self.views)], self.idf), scaling)
        views, responses = Views(weighted), batch.responses | {"targets": self.targets(batch.responses["targets"])}
        return dataclasses.replace(
            batch, views=views, lengths=views.lengths(), features=features, responses=responses, raw_counts=raw_counts
        )


def prepared(program: Program, batch: Batch, earlier: Totals | None) -> tuple[Preparation, Batch, Totals, Array]:
    """Learns the preparation and applies it. Also gives the totals with the `earlier` ones, and the topics' trust."""
    # Without the barrier, XLA folds all of this at compile time when a jitted function closes over a corpus.
    batch, model, kinds = jax.lax.optimization_barrier(batch), program.model, program.views
    totals = {name: view.totals(batch) for name, view in kinds.items()}
    totals = totals if earlier is None else jax.tree.map(jnp.add, totals, earlier)
    views = {name: view.prepared(batch, totals[name]) for name, view in kinds.items()}
    features, idf = {name: _block_scaling(block, batch) for name, block in batch.features.items()}, None
    if "words" in (model.features or ()):
        idf = totals[main_view(totals)].idf()
        weighted = unit_histogram(batch.blocks.restricted(views[main_view(views)].known_words), idf)
        mean = _word_mean(weighted, batch)
        variance = batch.mean(weighted.with_counts(weighted.counts**2).lengths()) - mean @ mean
        features["words"] = Scaling(mean, jnp.maximum(variance, 1e-4) ** -0.5)
    features = {name: Scaling(own.mean, own.scale * (2 / len(features)) ** 0.5) for name, own in features.items()}
    mean, deviation = _moments(batch.responses["targets"], batch, "targets")
    is_scaled = not any(head.raw_targets for head in model.heads)
    targets = Scaling(mean * is_scaled, 1 / jnp.where(is_scaled & (deviation > 0), deviation, 1))
    preparation, lead = Preparation(views, features, idf, targets), program.leading_view
    batch = preparation.apply(batch)
    trust = lead.topic_trust(batch, views[lead.recipe.name].known_words) if batch.features else 1
    return preparation, batch, totals, jnp.full((), trust, float)


def _word_mean(blocks: Blocks, batch: Batch) -> Float[Array, "words"]:
    total, size = batch.total((blocks.transposed_dot(batch.weight[:, None]), batch.weight.sum()))
    return total[:, 0] / size


def _moments(values: Array, batch: Batch, among: str | None = None) -> tuple[Array, Array]:
    # The second pass removes the rounding of the first, which would make a constant column look variable.
    mean = batch.mean(values, among)
    mean += batch.mean(values - mean, among)
    return mean, jnp.sqrt(batch.mean((values - mean) ** 2, among))


def _block_scaling(block: Float[Array, "documents width"], batch: Batch) -> Scaling:
    mean, deviation = _moments(block, batch)
    varies = deviation > 1e-7 * jnp.abs(mean)
    return Scaling(mean, jnp.where(varies, 1 / (jnp.where(varies, deviation, 1) * jnp.sqrt(varies.sum())), 0))
