"""Each document as one vector, on which the classes get a linear model and a mixture."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from mmjax._data.blocks import Blocks
from mmjax.inference._batch import Batch

Scores = Float[Array, "documents columns"]
_RIDGE = 0.5
# The whole intercept would outweigh the weak evidence of a few labels, and give nearly all to the largest class.
_PART_OF_INTERCEPT = 0.5
_RIDGE_STEPS, _RIDGE_TOLERANCE = 20, 0.03


class Centred(NamedTuple):
    """A matrix with a row for each document, less its `mean` and at a variance of 1. It stays sparse."""

    rows: Blocks
    mean: Float[Array, "width"]
    scale: Float[Array, ""]

    @classmethod
    def of(cls, rows: Blocks, batch: Batch) -> "Centred":
        mean = batch.total(rows.transposed_dot(batch.weight[:, None]))[:, 0] / batch.size()
        variance = batch.mean(rows.with_counts(rows.counts**2).lengths()) - mean @ mean
        return cls(rows, mean, jnp.maximum(variance, 1e-6) ** -0.5)

    def dot(self, weights: Float[Array, "width columns"]) -> Scores:
        return (self.rows.dot(weights) - self.mean @ weights) * self.scale

    def sums(self, weights: Scores, batch: Batch) -> Float[Array, "width columns"]:
        """The transposed product, over all shards."""
        return batch.total(self.rows.transposed_dot(weights) - jnp.outer(self.mean, weights.sum(0))) * self.scale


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
    inputs = [
        each._replace(mean=batch.total(each.rows.transposed_dot(weights[:, None]))[:, 0] / size) for each in inputs
    ]
    solved = jax.scipy.sparse.linalg.cg(normal, sums(truth - shares), tol=_RIDGE_TOLERANCE, maxiter=_RIDGE_STEPS)[0]
    return scores(solved) + _PART_OF_INTERCEPT * shares
