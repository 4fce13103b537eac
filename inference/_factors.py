"""Reads the heads' NumPyro traces: their parameters, their factors, and the factors' gradients."""

import dataclasses
from operator import attrgetter
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float
from numpyro import handlers

from mmjax._errors import InputError
from mmjax.inference._batch import Batch
from mmjax.inference._state import Sites
from mmjax.models import Documents, Head, TopicModel


def trace_head(head: Head, sites: Sites, documents: Documents) -> tuple[Any, Any]:
    """The head's scores and its trace."""
    with handlers.trace() as trace, handlers.seed(rng_seed=0), handlers.substitute(data=sites):
        return head(documents), trace


def _log_densities(trace: Any) -> dict[str, Array]:
    return {
        name: site["fn"].log_prob(site["value"]) * (1.0 if site["scale"] is None else site["scale"])
        for name, site in trace.items()
        if site["type"] == "sample"
    }


def log_factor(head: Head, sites: Sites, documents: Documents, batch: Batch) -> Float[Array, ""]:
    """This shard's part of the sum of a head's factors, before τ."""
    observed = batch.observed(head.predicts)
    terms = [
        jnp.where(observed, value, 0).sum() if value.ndim else value / batch.num_shards()
        for value in _log_densities(trace_head(head, sites, documents)[1]).values()
    ]
    return sum(terms[1:], terms[0])


def factor_gradients(
    model: TopicModel, sites: tuple[Sites, ...], documents: Documents, batch: Batch
) -> tuple[Float[Array, "documents topics"], Float[Array, "documents categories"]]:
    """The tilt of φ (the last term of equations 4 and 10) and the pull on the statistics' weights."""
    lengths = jnp.where(batch.lengths > 0, batch.lengths, jnp.inf)[:, None]

    def objective(topics: Array, bounds: Array) -> Any:
        covariance = documents.covariance
        if covariance is not None:
            # Cov(z̄) = diag(z̄)/N - Σ φφᵀ/N², and the first part moves with z̄.
            covariance += jax.vmap(jnp.diag)((topics - documents.topics) / lengths)
        moved = dataclasses.replace(documents, topics=topics, bounds=bounds, covariance=covariance)
        heads: Any = zip(model.heads, sites, strict=True)
        return sum(head.tau * log_factor(head, values, moved, batch) for head, values in heads) + 0.0 * topics[0, 0]

    on_topics, on_bounds = jax.grad(objective, (0, 1))(documents.topics, documents.bounds)
    return on_topics / lengths, on_bounds


def check_head(head: Head, documents: Documents) -> None:
    """Refuses a head with a site that the loop would ignore or miscount."""
    name = getattr(getattr(head, "function", None), "__name__", type(head).__name__)
    scores, trace = trace_head(head, {}, documents)
    densities = _log_densities(trace)
    if not densities:
        raise InputError(f"The head {name} adds nothing to the objective. Call numpyro.factor in it.")
    if head.predicts and jnp.ndim(scores) != 2:
        raise InputError(f"The head {name} predicts {head.predicts}, so it must return documents × outputs scores.")
    for site, density in densities.items():
        if not trace[site]["is_observed"]:
            raise InputError(
                f"The head {name} samples '{site}', for which no guide exists. Make it a numpyro.param, or give obs."
            )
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
        return _log_densities(trace_head(head, {}, eqx.tree_at(attrgetter(field), documents, value))[1])[site]

    program = jax.make_jaxpr(density)(getattr(documents, field)).jaxpr
    reached = {id(program.invars[0])}
    for equation in program.eqns:
        if any(id(variable) in reached for variable in equation.invars):
            reached |= {id(variable) for variable in equation.outvars}
    return id(program.outvars[0]) in reached
