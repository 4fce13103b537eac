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
from mmjax.models import CovariateNormal
from mmjax.models._heads.documents import Scaling, WordFeatures
from mmjax.models._weighting import WordTotals, unit_histogram

_MOST_TOPIC_SCALE, _TOKENS_FOR_HALF_THE_SCALE = 0.6, 4

Totals = dict[str, WordTotals]


class Preparation(Module):
    """Feature blocks are centred and share a mean squared norm of 2 equally, so that C has no units.

    `idf` is that of the feature "words", which is the main view's histogram. `covariates` is for a prior that
    takes them standardised.
    """

    views: dict[str, ViewPreparation]
    features: dict[str, Scaling]
    idf: Float[Array, "words"] | None
    targets: Scaling
    covariates: Scaling | None = None

    @property
    def main(self) -> ViewPreparation:
        return self.views[main_view(self.views)]

    @property
    def known_words(self) -> Known:
        return {name: view.known_words for name, view in self.views.items()}

    def with_view(self, name: str, **fields: Any) -> "Preparation":
        return dataclasses.replace(self, views=self.views | {name: dataclasses.replace(self.views[name], **fields)})

    def for_the_prior(self, covariates: Array | None) -> Array | None:
        return covariates if self.covariates is None or covariates is None else self.covariates(covariates)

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
        batch = dataclasses.replace(batch, covariates=self.for_the_prior(batch.covariates))
        views, responses = Views(weighted), batch.responses | {"targets": self.targets(batch.responses["targets"])}
        return dataclasses.replace(
            batch, views=views, lengths=views.lengths(), features=features, responses=responses, raw_counts=raw_counts
        )


def prepared(
    program: Program, views: dict[str, ViewPreparation], totals: Totals, topic_scale: Array | None, batch: Batch
) -> tuple[Preparation, Totals, Array, Batch]:
    """Completes the preparation with the centres of vectors and the features' scales, and applies it.

    The `totals` come back with the sums of the vectors, and the `topic_scale` with a value.
    """
    # Without the barrier, XLA folds all of this at compile time when a jitted function closes over a corpus.
    batch, model, views, totals = jax.lax.optimization_barrier(batch), program.model, dict(views), dict(totals)
    for name in (name for name, emission in model._emissions.items() if getattr(emission, "centre", False)):
        earlier = totals[name].vectors
        vectors = _vector_sum(batch.views[name], batch) + (0 if earlier is None else earlier)
        totals[name] = totals[name]._replace(vectors=vectors)
        views[name] = dataclasses.replace(views[name], centre=vectors / totals[name].documents)
    features, idf = {name: _block_scaling(block, batch) for name, block in batch.features.items()}, None
    if "words" in (model.features or ()):
        idf = totals[main_view(totals)].idf()
        weighted = unit_histogram(batch.blocks.restricted(views[main_view(views)].known_words), idf)
        mean = batch.mean_row(weighted, batch.weight)
        variance = batch.mean(weighted.with_counts(weighted.counts**2).lengths()) - mean @ mean
        features["words"] = Scaling(mean, jnp.maximum(variance, 1e-4) ** -0.5)
    features = {name: Scaling(own.mean, own.scale * (2 / len(features)) ** 0.5) for name, own in features.items()}
    mean, deviation = _moments(batch.responses["targets"], batch, "targets")
    is_scaled = not any(head.raw_targets for head in model.heads)
    targets = Scaling(mean * is_scaled, 1 / jnp.where(is_scaled & (deviation > 0), deviation, 1))
    covariates = _covariate_scaling(batch) if isinstance(model.prior, CovariateNormal) else None
    preparation, lead = Preparation(views, features, idf, targets, covariates), program.leading_view.recipe.name
    batch = preparation.apply(batch)
    if not batch.features:
        topic_scale = jnp.ones(())
    elif topic_scale is None:
        topic_scale = _topic_scale(batch.views[lead], batch, model.num_topics * views[lead].known_words.sum())
    return preparation, totals, topic_scale, batch


def _vector_sum(blocks: Any, batch: Batch) -> Float[Array, "dimensions"]:
    """Of the documents' mean vectors. An empty document counts as one at the mean."""
    return batch.size() * batch.keeping(blocks.lengths() > 0).mean(blocks.means(of_directions=False))


def _topic_scale(blocks: Blocks, batch: Batch, entries: Array) -> Float[Array, ""]:
    """With few tokens for each entry of β, the topics overfit the labels, and a head should rely on other features."""
    tokens_per_entry = batch.total(batch.weight @ blocks.by_document(blocks.counts)) / entries
    return _MOST_TOPIC_SCALE * tokens_per_entry / (tokens_per_entry + _TOKENS_FOR_HALF_THE_SCALE)


def _moments(values: Array, batch: Batch, among: str | None = None) -> tuple[Array, Array]:
    # The second pass removes the rounding of the first, which would make a constant column look variable.
    mean = batch.mean(values, among)
    mean += batch.mean(values - mean, among)
    return mean, jnp.sqrt(batch.mean((values - mean) ** 2, among))


def _block_scaling(block: Float[Array, "documents width"], batch: Batch) -> Scaling:
    mean, deviation = _moments(block, batch)
    varies = deviation > 1e-7 * jnp.abs(mean)
    return Scaling(mean, jnp.where(varies, 1 / (jnp.where(varies, deviation, 1) * jnp.sqrt(varies.sum())), 0))


def _covariate_scaling(batch: Batch) -> Scaling:
    """Twice the deviation puts a number on the scale of a flag (Gelman 2008). A rare flag must not be blown up."""
    assert batch.covariates is not None
    mean, deviation = _moments(batch.covariates, batch)
    is_flag = batch.mean(jnp.abs(batch.covariates * (1 - batch.covariates))) == 0
    return Scaling(mean, jnp.where(is_flag | (deviation <= 1e-7 * jnp.abs(mean)), 1, 0.5 / (deviation + 1e-30)))
