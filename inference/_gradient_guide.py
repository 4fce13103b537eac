"""Label-free inference under a prior that has no closed-form updates, by gradient ascent on its guide."""

from typing import Any

import jax
import jax.numpy as jnp
import numpyro
from jaxtyping import Array
from numpyro import handlers

from mmjax._data.blocks import Blocks
from mmjax.inference._batch import Batch, by_slot
from mmjax.inference._em import word_table
from mmjax.inference._heads import constrain, constraint_maps, unconstrain
from mmjax.inference._kernels import kernel_for
from mmjax.inference._state import Sites
from mmjax.models import TopicModel

_STEPS = 150
_RATE = 0.3
_FINAL_SAMPLES = 8


def _log_density(trace: Any) -> Any:
    return sum(site["fn"].log_prob(site["value"]).sum() for site in trace.values() if site["type"] == "sample")


def infer_by_gradient(model: TopicModel, params: Sites, batch: Batch) -> tuple[Array, Array, Array]:
    """Each document's z̄, its bound and the mean of θ.

    All documents draw the same random numbers, so that a document's result does not depend on its batch.
    """
    import optax

    def guide_trace(values: Sites, key: Array) -> Any:
        with (
            handlers.trace() as trace,
            handlers.seed(rng_seed=key),
            handlers.substitute(data=values),
            numpyro.plate("documents", 1),
        ):
            model.prior.guide(1)
        return trace

    def draw(free: Sites, key: Array) -> tuple[Array, Array]:
        """One document's θ, and log p(θ) - log q(θ)."""
        proposal = guide_trace(constrain(maps, free), key)
        with (
            handlers.trace() as trace,
            handlers.replay(trace=proposal),
            handlers.substitute(data=params),
            numpyro.plate("documents", 1),
        ):
            mix = model.prior.model(jnp.zeros(1, int), 1)
        return jnp.maximum(mix, 1e-15), _log_density(trace) - _log_density(proposal)

    first = guide_trace({}, jax.random.key(0))
    maps = constraint_maps(first)
    start = unconstrain(maps, {name: jnp.asarray(first[name]["value"], float) for name in maps})
    optimiser = optax.adam(optax.cosine_decay_schedule(_RATE, _STEPS), b2=0.9)
    table = word_table(model, params, batch.blocks)

    def visit(block: Blocks) -> tuple[Array, Array, Array]:
        kernel = kernel_for(block, table)

        def estimate(free: Sites, key: Array) -> tuple[Array, Array, Array]:
            mix, log_ratio = jax.vmap(draw, (0, None))(free, key)
            norms = kernel.norms(mix)
            return kernel.topic_counts(mix, norms)[:, 0], kernel.log_norm(norms) + log_ratio[:, None], mix[:, 0]

        def step(carry: Any, key: Array) -> tuple[Any, None]:
            change, state = optimiser.update(jax.grad(lambda free: -estimate(free, key)[1].sum())(carry[0]), carry[1])
            return (optax.apply_updates(carry[0], change), state), None

        free = jax.tree.map(lambda value: jnp.broadcast_to(value, (len(block.document), *value.shape)), start)
        keys = jax.random.split(jax.random.key(0), _STEPS + _FINAL_SAMPLES)
        free = jax.lax.scan(step, (free, optimiser.init(free)), keys[:_STEPS])[0][0]
        return jax.tree.map(lambda draws: draws.mean(0), jax.lax.map(lambda key: estimate(free, key), keys[_STEPS:]))

    counts, bounds, mix = by_slot(jax.lax.map(visit, batch.blocks))
    lengths = counts.sum(-1, keepdims=True)
    return jnp.where(lengths > 0, counts / jnp.where(lengths > 0, lengths, 1), mix), bounds, mix
