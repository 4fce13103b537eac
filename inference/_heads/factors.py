"""Reads the heads' NumPyro traces: their parameters, their factors, and the factors' gradients."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from mmjax.inference import _tracing as tracing
from mmjax.inference._batch import Batch
from mmjax.inference._tracing import Sites, Trace
from mmjax.models import Documents, Head, TopicModel


def trace_head(head: Head, sites: Sites, documents: Documents, key: Array | None = None) -> tuple[Any, Trace]:
    """The head's scores and its trace."""
    return tracing.run(lambda: head(documents), sites, key)


def log_factor(head: Head, sites: Sites, documents: Documents, batch: Batch, weights: Array) -> Float[Array, ""]:
    """This shard's part of the weighted sum of a head's factors, before τ."""
    terms = [
        jnp.where(weights > 0, weights * value, 0).sum() if value.ndim else value / batch.num_shards()
        for value in tracing.factors_of(trace_head(head, sites, documents)[1]).values()
    ]
    return sum(terms[1:], terms[0])


def factor_gradients(
    model: TopicModel, sites: tuple[Sites, ...], documents: Documents, batch: Batch
) -> tuple[Float[Array, "documents topics"], Float[Array, "documents categories"]]:
    """The tilt of φ (the last term of equations 4 and 10) and the dual weights of the statistics.

    A document that counts twice is tilted as each of two copies would be, so its weight plays no part.
    """
    lengths = jnp.where(batch.lengths > 0, batch.lengths, jnp.inf)[:, None]

    def objective(topics: Array, bounds: Array) -> Any:
        covariance = documents.covariance
        if covariance is not None:
            # Cov(z̄) = diag(z̄)/N - Σ φφᵀ/N², and the first part moves with z̄.
            covariance += jax.vmap(jnp.diag)((topics - documents.topics) / lengths)
        moved = dataclasses.replace(documents, topics=topics, bounds=bounds, covariance=covariance)
        heads: Any = zip(model.heads, sites, strict=True)
        terms = (
            head.tau * log_factor(head, own, moved, batch, batch.present * batch.belief(head.predicts))
            for head, own in heads
        )
        return sum(terms, 0.0 * topics[0, 0])

    on_topics, on_bounds = jax.grad(objective, (0, 1))(documents.topics, documents.bounds)
    return on_topics / lengths, on_bounds
