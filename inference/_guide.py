"""Label-free inference under a prior that has no closed-form updates, by gradient ascent on its guide."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float
from numpyro import handlers

from mmjax._data.views import Views
from mmjax.inference import _tracing as tracing
from mmjax.inference._batch import Batch, by_slot
from mmjax.inference._em import over_views
from mmjax.inference._reading.program import Program
from mmjax.inference._tracing import Sites, Trace
from mmjax.inference._updates.ascent import Ascent, cosine
from mmjax.models._emissions import site_log_density
from mmjax.models._parts import keyword
from mmjax.models._tokens import Tokens

_STEPS = 150
_RATE = 0.3
_FINAL_SAMPLES = 8


class Estimate(NamedTuple):
    topic_counts: Float[Array, "documents topics"]
    bounds: Float[Array, "documents 1"]
    mix: Float[Array, "documents topics"]


def _log_density(trace: Trace) -> Any:
    return sum(site_log_density(site).sum() for site in trace.values() if site["type"] == "sample")


def variational_params(trace: Trace, local: Sites) -> Sites:
    """The guide's parameters for each document. An amortised guide has none, so its distributions' stand in."""
    if local:
        return local
    found = {}
    for name, site in tracing.latents_of(trace).items():
        base = tracing.base_of(site["fn"])
        for argument, constraint in base.arg_constraints.items():
            if argument in vars(base):
                value = jnp.asarray(getattr(base, argument))
                batch_shape = site["fn"].shape()[: len(site["fn"].shape()) - base.event_dim]
                shape = (*batch_shape, *value.shape[value.ndim - constraint.event_dim :])
                found[f"{name}/{argument}"] = jnp.broadcast_to(value, shape)
    return found


def infer_by_gradient(program: Program, params: Sites, batch: Batch) -> tuple[Estimate, Sites]:
    """Each document's estimate and variational parameters.

    All documents draw the same random numbers, so that a document's result does not depend on its batch.
    """
    model, views = program.model, {name: program.view(name) for name, _ in batch.views.items()}
    updates = {name: view.updates(params) for name, view in views.items() if not view.recipe.own_marginal}

    def guide_trace(values: Sites, key: Array, seen: tuple[Any, Any]) -> Trace:
        with handlers.block(), handlers.trace() as trace, handlers.seed(rng_seed=key), handlers.substitute(data=values):
            model._mix_guide(1, lambda: seen[0], seen[1])
        return trace

    def draw(values: Sites, seen: tuple[Any, Any], key: Array) -> tuple[Array, Array]:
        """One document's θ, and log p(θ) - log q(θ)."""
        proposal = guide_trace(params | values, key, seen)
        latents = {name: site["value"] for name, site in tracing.latents_of(proposal).items()}
        mix, trace = tracing.run(lambda: model._mix(jnp.zeros(1, int), 1, seen[1]), params | latents)
        return jnp.maximum(mix, 1e-15), _log_density(trace) - _log_density(proposal)

    def visit(item: tuple[Views, Any]) -> tuple[Estimate, Sites]:
        block, tokens = item[0], {name: Tokens.of(own, model.num_topics) for name, own in item[0].items()}
        counts = Tokens.of(block.main, model.num_topics).histograms() if keyword(model.prior.guide, "counts") else None
        seen = jax.tree.map(lambda rows: rows[:, None], (counts, item[1]))
        kernels = {name: own.kernel(block[name]) for name, own in updates.items()}
        keys = jax.random.split(jax.random.key(0, impl="threefry2x32"), _STEPS + _FINAL_SAMPLES)
        maps = tracing.constraint_maps(guide_trace(params, keys[0], jax.tree.map(lambda rows: rows[0], seen)))

        def start(seen: tuple[Any, Any]) -> Sites:
            found = tracing.params_of(guide_trace(params, keys[0], seen))
            return tracing.unconstrain(maps, {name: value for name, value in found.items() if name not in params})

        def summed_out(name: str, mix: Array) -> tuple[Array, Array]:
            """One view's counts by topic, and its log likelihood."""
            if name in kernels:
                norms = kernels[name].norms(mix)
                return kernels[name].topic_counts(mix, norms)[:, 0], kernels[name].log_norm(norms)
            view, topics = views[name], views[name].topics(params)
            density, phi = view.run(lambda: view.emission._marginal(topics, mix[:, 0], tokens[name]), params)[0]
            return tokens[name].by_document(phi), tokens[name].by_document(density)[:, None]

        def estimate(free: Sites, key: Array) -> Estimate:
            each = jax.vmap(
                lambda free, seen: draw(tracing.constrain(maps, free), seen, key), axis_size=len(block.document)
            )
            mix, log_ratio = each(free, seen)
            counts, bounds = zip(*(summed_out(name, mix) for name in views), strict=True)
            return Estimate(over_views(counts), over_views(bounds) + log_ratio[:, None], mix[:, 0])

        def step(taken: Array, ascent: Ascent) -> Ascent:
            gradient = jax.grad(lambda free: estimate(free, keys[taken]).bounds.sum())(ascent.free)
            return ascent.step(gradient, taken, _RATE * cosine(taken, _STEPS), memory=0.9)

        def describe(free: Sites, seen: tuple[Any, Any]) -> Sites:
            local = tracing.constrain(maps, free)
            return jax.tree.map(
                lambda rows: rows[0], variational_params(guide_trace(params | local, keys[0], seen), local)
            )

        free = jax.vmap(start, axis_size=len(block.document))(seen)
        if free:
            free = jax.lax.fori_loop(0, _STEPS, step, Ascent.at(free)).free
        draws = jax.lax.map(lambda key: estimate(free, key), keys[_STEPS:])
        return jax.tree.map(lambda each: each.mean(0), draws), jax.vmap(describe, axis_size=len(block.document))(
            free, seen
        )

    found, guide = by_slot(jax.lax.map(visit, (batch.views, batch.by_block(batch.covariates))))
    offset = sum(own.offset(batch.views[name]) for name, own in updates.items())
    return found._replace(bounds=found.bounds + offset), guide
