"""Tries a user's own methods on made-up values, to learn what their traces do not say.

A trace shows that logits are normal, but not that the mix is their softmax. Every parameter and hyperparameter is
moved off its value first, so that a starting value of 0 or 1 hides nothing.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jaxtyping import Array
from numpyro.distributions import biject_to

from mmjax._data.arrays import is_traced
from mmjax.inference._updates import tracing
from mmjax.inference._updates.program import made_up_tokens, mix_distribution
from mmjax.inference._updates.sites import Facts, covariates_for, run_guide
from mmjax.inference._updates.tracing import Sites, Trace
from mmjax.models import Emission, TopicModel
from mmjax.models._emissions import site_log_density

Findings = dict[Any, Any]
_DOCUMENTS = 3


def _noise(shape: tuple[int, ...], phase: float = 0.0) -> Array:
    return jnp.sin(phase + 1.7 * jnp.arange(1, np.prod(shape, dtype=int) + 1)).reshape(shape) / 3


def _moved_params(trace: Trace) -> Sites:
    maps = tracing.constraint_maps(trace)
    leaves, structure = jax.tree.flatten(tracing.unconstrain(maps, tracing.params_of(trace)))
    moved = [leaf + _noise(leaf.shape, index) for index, leaf in enumerate(leaves)]
    return tracing.constrain(maps, jax.tree.unflatten(structure, moved))


def _same(left: Any, right: Any) -> Array:
    pairs = zip(jax.tree.leaves(left), jax.tree.leaves(right), strict=True)
    return jnp.array([jnp.allclose(a, b, rtol=1e-4, atol=1e-5, equal_nan=True) for a, b in pairs]).all()


def prior_findings(model: TopicModel, facts: Facts, is_simple: bool) -> Findings:
    """`is_simple` says that the prior has one latent site, a Dirichlet or a normal over the topics."""
    covariates, category = covariates_for(facts, _DOCUMENTS), jnp.zeros(_DOCUMENTS, int)

    def prior(values: Sites, rows: slice = slice(None)) -> tuple[Array, Trace]:
        seen = None if covariates is None else covariates[rows]
        return tracing.run(lambda: model._mix(category[rows], facts.num_categories, seen), values)

    def drawn(phase: float) -> Sites:
        maps = {name: biject_to(site["fn"].support) for name, site in latents.items()}
        return {name: to(_noise(to.inverse_shape(latents[name]["value"].shape), phase)) for name, to in maps.items()}

    def densities(trace: Trace) -> list[Array]:
        return [site_log_density(site)[-1] for site in trace.values() if site["type"] == "sample"]

    first = prior({})[1]
    params, latents = _moved_params(first), tracing.latents_of(first)
    values = drawn(0.0)
    mix, trace = prior(params | values)
    last_mix, last = prior(params | {name: value[-1:] for name, value in values.items()}, slice(-1, None))
    found = {"alone": _same((mix[-1], densities(trace)), (last_mix[0], densities(last)))}
    if not is_simple:
        return found
    ((name, value),) = values.items()
    is_dirichlet = isinstance(tracing.base_of(latents[name]["fn"]), dist.Dirichlet)
    _, offset, scale = mix_distribution(trace, _DOCUMENTS)
    other_offset = mix_distribution(prior(params | drawn(1.0))[1], _DOCUMENTS)[1]
    expected = (value if is_dirichlet else jax.nn.softmax(value), other_offset, mix_distribution(last, 1)[2])
    return found | {"closed": _same((mix, offset, scale), expected)}


def guide_findings(model: TopicModel, facts: Facts) -> Findings:
    """For each closed-form parameter, each of the guide's own and each power: whether the guide holds it so."""
    params = _moved_params(run_guide(model, facts, _DOCUMENTS, {}))
    (site,) = tracing.latents_of(run_guide(model, facts, _DOCUMENTS, params)).values()
    base = tracing.base_of(site["fn"])
    wanted = (
        {"gamma": base.concentration} if isinstance(base, dist.Dirichlet) else {"nu": base.loc, "tau2": base.scale**2}
    )
    return {
        (ours, theirs, power): _same(value**power, params[theirs])
        for ours, value in wanted.items()
        for theirs in params
        for power in ((1.0, 0.5) if ours == "tau2" else (1.0,))
    }


def emission_findings(model: TopicModel, facts: Facts) -> Findings:
    emission, tokens = model.emission, made_up_tokens(model, facts.segments)

    def with_topics(function: Callable[[Any], Any], params: Sites) -> tuple[Any, Trace]:
        return tracing.run(lambda: function(emission.topics(model.num_topics, facts.segments)), params)

    def together(topics: Any) -> Array:
        trace = tracing.run(lambda: emission.model(topics, z, tokens), params)[1]
        return sum(tracing.factors_of(trace).values(), jnp.zeros(z.shape))

    def ways(topics: Any) -> tuple[Array, ...]:
        single = dataclasses.replace(tokens, counts=jnp.ones_like(tokens.counts))
        own = [emission.log_likelihood(topics, each) for each in (tokens, single)]
        return *own, Emission.log_likelihood(emission, topics, tokens)

    params, z = _moved_params(with_topics(ways, {})[1]), jnp.arange(6).reshape(2, 3) % model.num_topics
    own, single, derived = with_topics(ways, params)[0]
    at_z = jnp.take_along_axis(derived, z[..., None], -1)[..., 0]
    return {
        "alone": _same(at_z, with_topics(together, params)[0]),
        "agree": _same(own, derived),
        "by_id": _same(own, single),
    }


def evaluate(probe: Callable[[TopicModel], dict[str, Findings]], model: TopicModel) -> dict[str, Findings]:
    """Runs now, even within `jit`: a compiled call on concrete arrays is not traced."""
    generator = np.random.default_rng(0)

    def moved(leaf: Any) -> Any:
        value = generator.uniform(0.5, 1, leaf.shape).astype(leaf.dtype) if is_traced(leaf) else np.asarray(leaf)
        return np.asarray(0.83 * value + 0.07, value.dtype) if jnp.issubdtype(value.dtype, jnp.floating) else value

    model = jax.tree.map(moved, model)
    return jax.tree.map(bool, jax.device_get(jax.jit(probe).lower(model).compile()(model)))
