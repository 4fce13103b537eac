"""Each document as one vector, which the start clusters and the guide of the labels classifies."""

import dataclasses
from collections.abc import Sequence
from typing import Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from mmjax._cpu_forms import column_sums
from mmjax._data.blocks import Blocks, DenseBlocks
from mmjax._data.vectors import VectorBlocks, unit
from mmjax.inference._batch import Batch
from mmjax.inference._tokens.interface import ViewPreparation
from mmjax.inference._tokens.words import LOWEST_PROBABILITY
from mmjax.models._weighting import WordTotals, unit_histogram

Scores = Float[Array, "documents columns"]
_RIDGE = 0.5
# The whole intercept would outweigh the weak evidence of a few labels, and give nearly all to the largest class.
_PART_OF_INTERCEPT = 0.5
_RIDGE_STEPS, _RIDGE_TOLERANCE = 20, 0.03
# The share of a class's word distribution that comes from all documents.
_MIXTURE_SMOOTHING = 0.3
# A word that every text has gets an idf of 1. With most of that taken off, stop words form no clusters.
_IDF_TO_DROP = 0.9


@dataclasses.dataclass(frozen=True)
class Centred:
    """A matrix with a row for each document, less its `mean` and scaled to a variance of 1. It stays sparse."""

    rows: Blocks
    mean: Float[Array, "width"]
    scale: Float[Array, ""]

    @classmethod
    def of(cls, rows: Blocks, batch: Batch) -> Self:
        mean = batch.mean_row(rows, batch.weight)
        variance = batch.mean(rows.with_counts(rows.counts**2).lengths()) - mean @ mean
        return cls(rows, mean, jnp.maximum(variance, 1e-6) ** -0.5)

    @classmethod
    def of_dense(cls, rows: Float[Array, "documents width"], batch: Batch) -> Self:
        return cls.of(DenseBlocks(batch.views.document, batch.by_block(rows), rows.shape[1]), batch)

    def dot(self, weights: Float[Array, "width columns"]) -> Scores:
        return (self.rows.dot(weights) - self.mean @ weights) * self.scale

    def sums(self, weights: Scores, batch: Batch) -> Float[Array, "width columns"]:
        """The transposed product, over all shards."""
        return batch.total(self.rows.transposed_dot(weights) - jnp.outer(self.mean, weights.sum(0))) * self.scale


class WordSummaries(Centred):
    """Each document's TF-IDF at unit length. A class is a multinomial over those, as in naive Bayes."""

    @classmethod
    def of_view(cls, batch: Batch, name: str, totals: WordTotals, for_clusters: bool) -> Self:
        idf = totals.idf() - _IDF_TO_DROP * for_clusters * totals.is_sparse()
        return cls.of(unit_histogram(batch.unweighted(name), idf), batch)

    def matches(self, seed_words: Float[Array, "width groups"], preparation: ViewPreparation) -> Scores:
        return self.dot(seed_words)

    def mixture_scores(self, sums: Float[Array, "width columns"], sizes: Float[Array, "columns"]) -> Scores:
        """Each document's log likelihood, up to scale, under components whose `sizes` documents have these `sums`."""
        own = (1 - _MIXTURE_SMOOTHING) * sums / (column_sums(sums) + 1e-30)
        logs = jnp.log(own + _MIXTURE_SMOOTHING * self.mean[:, None] / self.mean.sum() + LOWEST_PROBABILITY)
        return self.rows.dot(logs) / (self.rows.lengths()[:, None] + 1e-30)


class VectorSummaries(Centred):
    """Each document's mean direction. A class is a direction too."""

    @classmethod
    def of_view(cls, batch: Batch, name: str, totals: WordTotals, for_clusters: bool) -> Self:
        blocks = batch.views[name]
        assert isinstance(blocks, VectorBlocks)
        return cls.of_dense(unit(blocks.means(of_directions=True)), batch)

    def matches(self, seed_words: Float[Array, "width groups"], preparation: ViewPreparation) -> Scores:
        centred = seed_words.T - (0 if preparation.centre is None else preparation.centre)
        return self.dot(unit(centred).T * (seed_words != 0).any(0))

    def mixture_scores(self, sums: Float[Array, "width columns"], sizes: Float[Array, "columns"]) -> Scores:
        directions = unit((sums - jnp.outer(self.mean, sizes)).T).T
        return self.rows.dot(directions) - self.mean @ directions


Summaries = WordSummaries | VectorSummaries
# By `Blocks.kind`. These can have latent labels and seed words, and start from clusters.
SUMMARIES: dict[str, type[Summaries]] = {"words": WordSummaries, "vectors": VectorSummaries}


def summaries_of(batch: Batch, totals: dict[str, WordTotals], for_clusters: bool = False) -> dict[str, Summaries]:
    """Of each view that has them."""
    kinds = {name: SUMMARIES.get(blocks.kind) for name, blocks in batch.views.items()}
    return {name: kind.of_view(batch, name, totals[name], for_clusters) for name, kind in kinds.items() if kind}


def tag_summaries(batch: Batch) -> Centred:
    """Each document's tags, weighted as words are."""
    tags = (batch.tags > 0).astype(float)
    rows = unit(tags * (1 - jnp.log(batch.mean(tags, "tags") + 1e-6)))
    return Centred.of_dense(rows, batch)


def standardised(scores: Scores, batch: Batch) -> Scores:
    """So that scores of any origin can be added, and share one temperature."""
    scores -= scores.mean(-1, keepdims=True)
    return scores * (batch.mean((scores**2).mean(-1)) + 1e-12) ** -0.5


def ridge_scores(inputs: Sequence[Centred], truth: Scores, weights: Float[Array, "documents"], batch: Batch) -> Scores:
    """Of all documents, by a ridge regression on those that have weight. Conjugate gradients call no LAPACK."""

    def scores(parts: list[Array]) -> Scores:
        return jnp.stack([each.dot(part) for each, part in zip(inputs, parts, strict=True)]).sum(0)

    def sums(values: Scores) -> list[Array]:
        return [each.sums(weights[:, None] * values, batch) for each in inputs]

    def normal(parts: list[Array]) -> list[Array]:
        return [own + _RIDGE * len(inputs) * part for own, part in zip(sums(scores(parts)), parts, strict=True)]

    size = batch.total(weights.sum()) + 1e-30
    shares = batch.total(weights @ truth) / size
    inputs = [dataclasses.replace(each, mean=batch.mean_row(each.rows, weights)) for each in inputs]
    solved = jax.scipy.sparse.linalg.cg(normal, sums(truth - shares), tol=_RIDGE_TOLERANCE, maxiter=_RIDGE_STEPS)[0]
    return scores(solved) + _PART_OF_INTERCEPT * shares
