"""Runs pieces of a NumPyro program, and reads their traces."""

import threading
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jaxtyping import Array
from numpyro import handlers
from numpyro.distributions import biject_to, constraints

from mmjax.models._emissions import site_log_density

# Values of NumPyro sites, by name.
Sites = dict[str, Any]
Trace = dict[str, dict[str, Any]]
# All threads share NumPyro's stack of handlers, so one traces at a time.
LOCK = threading.RLock()


class _Placeholders(numpyro.primitives.Messenger):
    """Gives each latent site a value in its support, where only its distribution is wanted."""

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] == "sample" and msg["value"] is None:
            msg["value"] = msg["fn"].support.feasible_like(jnp.zeros(msg["fn"].shape()))


def run(function: Callable[[], Any], values: Sites, key: Array | None = None) -> tuple[Any, Trace]:
    """The function's result and its trace, with nothing sampled. `key` is for parameters that start at random."""
    with (
        handlers.block(),
        handlers.trace() as trace,
        handlers.seed(rng_seed=0 if key is None else key),
        _Placeholders(),
        handlers.substitute(data=values),
    ):
        return function(), trace


def example_covariates(size: int, width: int) -> Array | None:
    """Made-up values that differ in every row and column."""
    return 0.3 + jnp.cos(jnp.arange(size * width)).reshape(size, width) / 4 if width else None


def params_of(trace: Trace) -> Sites:
    sites = {name: site["value"] for name, site in trace.items() if site["type"] == "param"}
    return jax.tree.map(lambda value: jnp.array(value, float), sites)


def latents_of(trace: Trace) -> Trace:
    return {name: site for name, site in trace.items() if site["type"] == "sample" and not site["is_observed"]}


def factors_of(trace: Trace) -> dict[str, Array]:
    """The log density of each observed site, which a factor is too."""
    observed = {name: site for name, site in trace.items() if site["type"] == "sample" and site["is_observed"]}
    return {name: site_log_density(site) for name, site in observed.items()}


def base_of(distribution: Any) -> Any:
    """Without the wrappers of plates and `to_event`."""
    while type(distribution) in (dist.ExpandedDistribution, dist.Independent):
        distribution = distribution.base_dist
    return distribution


class _Softmax:
    """Treats all entries alike, where NumPyro's stick-breaking ties each to those before it."""

    __call__ = staticmethod(jax.nn.softmax)

    @staticmethod
    def inv(probabilities: Array) -> Array:
        return jnp.log(probabilities + 1e-30)


def constraint_maps(trace: Trace) -> dict[str, Any]:
    """For each parameter site, the map from unconstrained values."""
    kinds = {
        name: site["kwargs"].get("constraint", constraints.real)
        for name, site in trace.items()
        if site["type"] == "param"
    }
    return {name: _Softmax() if kind is constraints.simplex else biject_to(kind) for name, kind in kinds.items()}


def constrain(maps: dict[str, Any], free: Sites) -> Sites:
    return {name: jax.tree.map(maps[name], value) for name, value in free.items()}


def unconstrain(maps: dict[str, Any], params: Sites) -> Sites:
    return {name: jax.tree.map(maps[name].inv, value) for name, value in params.items()}
