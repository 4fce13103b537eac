"""A model with its recipe: from values of the parameters to the updates that its distributions call for."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jaxtyping import Array, Bool, Float

from mmjax._data.vectors import unit
from mmjax.inference._updates import tracing
from mmjax.inference._updates.dirichlet import DirichletUpdates, best_alpha
from mmjax.inference._updates.mix import MixUpdates
from mmjax.inference._updates.normal import NormalUpdates, best_moments
from mmjax.inference._updates.recipe import Recipe
from mmjax.inference._updates.tokens import (
    LOWEST_PROBABILITY,
    DensityUpdates,
    RegionUpdates,
    TokenUpdates,
    VectorUpdates,
    WordUpdates,
    best_topics,
)
from mmjax.inference._updates.tracing import Sites, Trace
from mmjax.models import Regions, TopicModel, Vectors
from mmjax.models._emissions import emits_vectors
from mmjax.models._tokens import Tokens
from mmjax.models._von_mises_fisher import log_normaliser


def mix_distribution(trace: Trace, size: int) -> tuple[Array, Array, Array | None]:
    """From a prior's trace: each document's centre and factors, and for normal logits the first one's scale."""
    (site,) = tracing.latents_of(trace).values()
    base, (num_topics,) = tracing.base_of(site["fn"]), site["fn"].event_shape
    offset = sum(tracing.factors_of(trace).values(), jnp.zeros(size))
    if isinstance(base, dist.Dirichlet):
        return jnp.broadcast_to(base.concentration, (size, num_topics)).astype(float), offset, None
    if isinstance(base, dist.Normal):
        scale = jnp.diag(jnp.broadcast_to(base.scale, (size, num_topics))[0])
    else:
        scale = base.scale_tril.reshape(-1, num_topics, num_topics)[0]
    return jnp.broadcast_to(base.loc, (size, num_topics)).astype(float), offset, scale.astype(float)


class Program(eqx.Module):
    model: TopicModel
    recipe: Recipe = eqx.field(static=True)
    segments: tuple[int, ...] = eqx.field(static=True)
    num_categories: int = eqx.field(static=True)

    def mix(self, params: Sites, covariates: Float[Array, "documents covariates"] | None) -> MixUpdates:
        """Read from the distribution that the prior's `model` gives its one latent site."""
        size = 1 if covariates is None else len(covariates)

        def under(category: Array) -> tuple[Array, Array, Array | None]:
            categories = jnp.full(size, category)
            trace = tracing.run(lambda: self.model._mix(categories, self.num_categories, covariates), params)[1]
            return mix_distribution(trace, size)

        centre, offset, scale = jax.vmap(under, out_axes=(1, 1, 0))(jnp.arange(self.num_categories))
        if scale is None:
            return DirichletUpdates(centre, offset)
        return NormalUpdates.of(centre, offset, scale, getattr(self.model.prior, "solver", "newton"))

    def as_declared(self, guide: Sites) -> Sites:
        """Closed-form variational parameters as the prior's `guide` has them. Only categories keep their axis."""
        own = slice(None) if self.model.prior.has_categories else 0
        return {
            theirs: guide[ours][:, own] ** (1 if power == 1 else power)
            for ours, theirs, power in self.recipe.guide_names
        }

    def topics(self, params: Sites) -> Any:
        return tracing.run(lambda: self.model.emission.topics(self.model.num_topics, self.segments), params)[0]

    def log_likelihood(self, params: Sites, tokens: Tokens, topics: Any = None) -> Float[Array, "rows width topics"]:
        topics = self.topics(params) if topics is None else topics
        return tracing.run(lambda: self.model.emission.log_likelihood(topics, tokens), params)[0]

    def word_distributions(self, params: Sites, known: Bool[Array, "words"]) -> Float[Array, "topics words"]:
        """β, or under a likelihood of the user's own, each topic's distribution over the known words."""
        if self.recipe.tokens == "words" or isinstance(self.model.emission, Regions | Vectors):
            return self.topics(params)
        each_once = Tokens.vocabulary(self.segments, self.model.num_topics)
        return jax.nn.softmax(jnp.where(known, self.log_likelihood(params, each_once)[0].T, -jnp.inf))

    def tokens(self, params: Sites) -> TokenUpdates:
        emission: Any = self.model.emission
        topics, kind, num_topics = self.topics(params), self.recipe.tokens, self.model.num_topics
        if kind == "density":
            return DensityUpdates(lambda tokens: self.log_likelihood(params, tokens, topics), num_topics)
        if kind == "table":
            return WordUpdates.of_density(
                self.log_likelihood(params, Tokens.vocabulary(self.segments, num_topics), topics)[0]
            )
        if kind == "vectors":
            return VectorUpdates(
                emission.concentration * topics.T, log_normaliser(emission.concentration, topics.shape[1])
            )
        if kind == "regions":
            is_signed = np.arange(topics.shape[1]) >= topics.shape[1] - self.dimensions()
            return RegionUpdates(emission._log_weights(topics, self.segments, LOWEST_PROBABILITY).T, is_signed[:, None])
        return WordUpdates(jnp.maximum(topics.T, LOWEST_PROBABILITY))

    def dimensions(self) -> int:
        """How many of the last columns of the topics are a vector's, and no words."""
        return self.segments[-1] if emits_vectors(self.model.emission) else 0

    def trace(self, params: Sites, key: Array | None = None) -> Trace:
        """The model's parameter sites, found with one made-up document."""
        model, width = self.model, self.recipe.num_covariates

        def pieces() -> None:
            model._mix(jnp.zeros(1, int), self.num_categories, jnp.zeros((1, width)) if width else None)
            topics = model.emission.topics(model.num_topics, self.segments)
            if self.recipe.tokens in ("table", "density"):
                model.emission.log_likelihood(topics, made_up_tokens(model, self.segments))

        return tracing.run(pieces, params, key)[1]

    def log_prior(self, params: Sites, known: Bool[Array, "words"]) -> Array:
        """The sum of the factors on parameters alone, smoothing and shrinkage among them."""

        def factors() -> None:
            self.model.prior.factors({name: params[name] for name in self.recipe.prior_params})
            self.model._topics(self.segments, known)

        return sum((term.sum() for term in tracing.factors_of(tracing.run(factors, params)[1]).values()), jnp.zeros(()))

    def best_prior(self, params: Sites, statistics: Sites) -> Sites:
        """The closed-form updates, which hold only for our own priors."""
        prior: Any = self.model.prior
        if not (self.recipe.closed_prior and self.recipe.prior_params):
            return {}
        if self.recipe.mix == "normal":
            return best_moments(prior, statistics)
        return {"alpha": best_alpha(params["alpha"], statistics)}

    def best_topics(self, word_topic: Any, known: Bool[Array, "words"]) -> Sites:
        """Equation 5 for words, and for vectors the direction of their sum."""
        smoothing, size = getattr(self.model.emission, "smoothing", 0.0), len(word_topic) - self.dimensions()
        segments = self.segments[: len(self.segments) - bool(self.dimensions())]
        words = best_topics(word_topic[:size], smoothing, known[:size], segments) if size else {}
        # A topic that has lost all its tokens still needs a direction.
        return words | ({"directions": unit(word_topic[size:].T + 1e-12)} if self.dimensions() else {})


def made_up_tokens(model: TopicModel, segments: tuple[int, ...]) -> Tokens:
    """Two documents of three different tokens, on which to try an emission."""
    ids = jnp.arange(6).reshape(2, 3)
    observed = ids % sum(segments)
    if isinstance(model.emission, Regions):
        levels = [jax.nn.one_hot(ids % size, size) for size in segments]
        observed = jnp.concatenate([*levels[:-1], 1 + levels[-1]], -1)
    if isinstance(model.emission, Vectors):
        observed = unit(jnp.cos((1 + ids[..., None]) * (1 + jnp.arange(segments[0]))))
    counts = jnp.ones((2, 3)) if observed.ndim == 3 else 2.0 + ids
    return Tokens(jnp.arange(2), counts, observed, 2, segments, model.num_topics)
