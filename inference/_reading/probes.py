"""Learns what a trace of a user's own methods does not say.

What depends on what is found by provenance, which tries no values. What a function computes, such as that a mix is the
softmax of its logits, is tried on made-up values of several scales. Parameters and hyperparameters are moved off their
values first, so that a start at 0 or 1 hides nothing.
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
from numpyro.ops.provenance import eval_provenance

from mmjax._data.arrays import is_traced
from mmjax.inference import _tracing as tracing
from mmjax.inference._reading.program import mix_distribution
from mmjax.inference._reading.sites import Sizes, run_guide
from mmjax.inference._tokens import TokenKind
from mmjax.inference._tracing import Sites, Trace
from mmjax.models import Emission, TopicModel
from mmjax.models._emissions import site_log_density

Findings = dict[Any, Any]
_DOCUMENTS = 3
_SCALES = (0.3, 3.0, 10.0, 100.0)
# Parameters pass through exponentials and factorisations, which larger values would overflow.
_LARGEST_MOVE = 2.0


def noise(shape: tuple[int, ...], phase: float = 0.0) -> Array:
    return jnp.sin(phase + 1.7 * jnp.arange(1, np.prod(shape, dtype=int) + 1)).reshape(shape)


def moved_params(trace: Trace, scale: Any = _SCALES[0]) -> Sites:
    maps = tracing.constraint_maps(trace)
    leaves, structure = jax.tree.flatten(tracing.unconstrain(maps, tracing.params_of(trace)))
    moved = [leaf + jnp.minimum(scale, _LARGEST_MOVE) * noise(leaf.shape, index) for index, leaf in enumerate(leaves)]
    return tracing.constrain(maps, jax.tree.unflatten(structure, moved))


def same(left: Any, right: Any) -> Array:
    """What overflowed on either side says nothing."""
    pairs = zip(jax.tree.leaves(left), jax.tree.leaves(right), strict=True)
    close = [(jnp.isclose(a, b, rtol=1e-3, atol=1e-4) | ~jnp.isfinite(a + b)).all() for a, b in pairs]
    return jnp.array([*close, True]).all()


def at_every_scale(probe: Callable[[Array], Findings]) -> Findings:
    return jax.tree.map(jnp.all, jax.lax.map(probe, jnp.array(_SCALES)))


def prior_findings(model: TopicModel, sizes: Sizes, is_simple: bool, fitted: Sites | None = None) -> Findings:
    """`is_simple` says that the prior has one latent site, a Dirichlet or a normal over the topics."""
    covariates = tracing.example_covariates(_DOCUMENTS, sizes.num_covariates)

    def prior(values: Sites, covariates: Any, size: int = _DOCUMENTS) -> tuple[Array, Trace]:
        return tracing.run(lambda: model._mix(jnp.zeros(size, int), sizes.num_categories, covariates), values)

    def densities(trace: Trace) -> list[Array]:
        return [site_log_density(site)[-1] for site in trace.values() if site["type"] == "sample"]

    first = prior({}, covariates)[1]
    latents, params = tracing.latents_of(first), moved_params(first) if fitted is None else fitted
    maps = {name: biject_to(site["fn"].support) for name, site in latents.items()}

    def tried(scale: Array) -> Findings:
        values = {name: to(scale * noise(to.inverse_shape(latents[name]["value"].shape))) for name, to in maps.items()}
        mix, trace = prior(params | values, covariates)
        last_values, last_covariates = jax.tree.map(lambda rows: rows[-1:], (values, covariates))
        last_mix, last = prior(params | last_values, last_covariates, 1)
        found = {"alone": same((mix[-1], densities(trace)), (last_mix[0], densities(last)))}
        found["sums_to_one"] = same((mix.sum(-1), mix), (1.0, mix.clip(0))) | (scale > _SCALES[1])
        if is_simple:
            ((name, value),) = values.items()
            is_dirichlet = isinstance(tracing.base_of(latents[name]["fn"]), dist.Dirichlet)
            found["closed"] = same(mix, value if is_dirichlet else jax.nn.softmax(value))
        return found

    def parts(latent: Sites, shared: Sites, seen: Any) -> tuple[Any, ...]:
        mix, trace = prior(shared | latent, seen)
        return mix, *mix_distribution(trace, _DOCUMENTS)[1:]

    found = at_every_scale(tried)
    if is_simple:
        values = {name: site["value"] for name, site in latents.items()}
        mix, offset, scale = eval_provenance(parts, latent=values, shared=params, seen=covariates)
        found["closed"] &= mix == {"latent"} and "latent" not in offset and "seen" not in (scale or ())
    return found


def guide_findings(model: TopicModel, sizes: Sizes) -> Findings:
    """For each closed-form parameter, each of the guide's own and each power: whether the guide holds it so."""
    first = run_guide(model, sizes, _DOCUMENTS, {})

    def tried(scale: Array) -> Findings:
        maps = tracing.constraint_maps(first)
        free = {
            name: scale.clip(max=10) * noise(maps[name].inv(value).shape, index)
            for index, (name, value) in enumerate(tracing.params_of(first).items())
        }
        params = tracing.constrain(maps, free)
        (site,) = tracing.latents_of(run_guide(model, sizes, _DOCUMENTS, params)).values()
        base = tracing.base_of(site["fn"])
        is_dirichlet = isinstance(base, dist.Dirichlet)
        wanted = {"gamma": base.concentration} if is_dirichlet else {"nu": base.loc, "tau2": base.scale**2}
        return {
            (ours, theirs, power): same(value**power, params[theirs])
            for ours, value in wanted.items()
            for theirs in params
            for power in ((1.0, 0.5) if ours == "tau2" else (1.0,))
        }

    return at_every_scale(tried)


def emission_findings(view: TokenKind) -> Findings:
    emission, tokens = view.emission, view.example_tokens()
    z = jnp.arange(6).reshape(2, 3) % view.num_topics
    first = view.run(lambda: emission._log_likelihood(emission.topics(view.num_topics, tokens.segments), tokens), {})[1]

    def tried(scale: Array) -> Findings:
        params = moved_params(first, scale)
        topics, seen = view.topics(params), dataclasses.replace(tokens, counts=tokens.counts * scale)
        derived = view.run(lambda: Emission.log_likelihood(emission, topics, seen), params)[0]
        together = tracing.factors_of(view.run(lambda: emission._observe(topics, z, seen), params)[1])
        return {
            "alone": same(jnp.take_along_axis(derived, z[..., None], -1)[..., 0], sum(together.values())),
            "agree": same(view.log_likelihood(params, seen, topics), derived),
        }

    inputs = {name: getattr(tokens, name) for name in ("counts", "document", "covariates")}
    reads = eval_provenance(lambda **own: view.log_likelihood({}, dataclasses.replace(tokens, **own)), **inputs)
    return at_every_scale(tried) | {name: name in reads for name in inputs}


def evaluate(probe: Callable[..., Any], *arguments: Any) -> Any:
    """Runs now, even within `jit`: a compiled call on concrete arrays is not traced."""
    return jax.tree.map(bool, jax.device_get(jax.jit(probe).lower(*arguments).compile()(*arguments)))


def with_moved_values(part: Any) -> Any:
    generator = np.random.default_rng(0)

    def moved(leaf: Any) -> Any:
        value = generator.uniform(0.5, 1, leaf.shape).astype(leaf.dtype) if is_traced(leaf) else np.asarray(leaf)
        return np.asarray(0.83 * value + 0.07, value.dtype) if jnp.issubdtype(value.dtype, jnp.floating) else value

    return jax.tree.map(moved, part)
