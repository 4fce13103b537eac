"""Reads the heads' NumPyro traces: their parameters, their factors, and the factors' gradients."""

import dataclasses
from operator import attrgetter
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from mmjax._errors import InputError
from mmjax.inference._batch import Batch
from mmjax.inference._updates import tracing
from mmjax.inference._updates.tracing import Sites, Trace
from mmjax.models import Documents, Head, TopicModel
from mmjax.models._heads.interface import is_own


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
    """The tilt of φ (the last term of equations 4 and 10) and the pull on the statistics' weights.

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
            head.tau * log_factor(head, own, moved, batch, batch.weights(head.predicts) > 0) for head, own in heads
        )
        return sum(terms, 0.0 * topics[0, 0])

    on_topics, on_bounds = jax.grad(objective, (0, 1))(documents.topics, documents.bounds)
    return on_topics / lengths, on_bounds


def check_head(head: Head, documents: Documents) -> None:
    """Refuses a head with a site that the loop would ignore or miscount."""
    if not is_own(head):
        return
    name = getattr(getattr(head, "function", None), "__name__", type(head).__name__)
    scores, trace = trace_head(head, {}, documents)
    for site in tracing.latents_of(trace):
        raise InputError(
            f"The head {name} samples '{site}', for which no guide exists. Make it a numpyro.param, or give obs."
        )
    densities = tracing.factors_of(trace)
    if not densities:
        raise InputError(f"The head {name} adds nothing to the objective. Call numpyro.factor in it.")
    if head.predicts and jnp.ndim(scores) != 2:
        raise InputError(f"The head {name} predicts {head.predicts}, so it must return documents × outputs scores.")
    for site, density in densities.items():
        if density.shape not in ((), (len(documents),)):
            raise InputError(
                f"The factor '{site}' of {name} has the shape {density.shape}. Sum it to one value per document."
            )
        if not density.ndim and _depends_on("topics", head, site, documents):
            raise InputError(
                f"The factor '{site}' of {name} sums over documents, so it would count padding. "
                "Give one value per document; the loop sums them."
            )
        if not head.needs_bounds and _depends_on("bounds", head, site, documents):
            raise InputError(
                f"The factor '{site}' of {name} reads documents.bounds. That takes a prior per category, "
                "and a head with needs_bounds = True."
            )


def _depends_on(field: str, head: Head, site: str, documents: Documents) -> bool:
    def density(value: Array) -> Array:
        return tracing.factors_of(trace_head(head, {}, eqx.tree_at(attrgetter(field), documents, value))[1])[site]

    program = jax.make_jaxpr(density)(getattr(documents, field)).jaxpr
    reached = {id(program.invars[0])}
    for equation in program.eqns:
        if any(id(variable) in reached for variable in equation.invars):
            reached |= {id(variable) for variable in equation.outvars}
    return id(program.outvars[0]) in reached
