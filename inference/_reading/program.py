"""A model with its recipe: from values of the parameters to the updates that its distributions call for."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jaxtyping import Array, Bool, Float

from mmjax.inference import _tracing as tracing
from mmjax.inference._batch import Batch
from mmjax.inference._defaults import leading_view
from mmjax.inference._reading.recipe import Recipe
from mmjax.inference._tokens import TokenKind
from mmjax.inference._tracing import Sites, Trace
from mmjax.inference._updates.dirichlet import DirichletUpdates, best_alpha
from mmjax.inference._updates.mix import MixUpdates
from mmjax.inference._updates.normal import NormalUpdates, best_moments, best_regression, regression_statistics
from mmjax.models import CovariateNormal, TopicModel
from mmjax.models._confinement import Confinement, owners, tag_owners
from mmjax.models._program import in_view

# Which words training saw, by view.
Known = dict[str, Bool[Array, "words"]]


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
    """`unrolled_steps` is a bound on the steps of label-free inference that is known even under `jit`."""

    model: TopicModel
    recipe: Recipe = eqx.field(static=True)
    num_categories: int = eqx.field(static=True)
    unrolled_steps: int = eqx.field(static=True, default=0)

    def view(self, name: str | None = None) -> TokenKind:
        recipe = self.recipe.view(name)
        return recipe.kind(
            self.model._emissions[recipe.name], recipe, self.model.num_topics, self.recipe.num_covariates
        )

    @property
    def views(self) -> dict[str, TokenKind]:
        return {view.name: self.view(view.name) for view in self.recipe.views}

    @property
    def leading_view(self) -> TokenKind:
        """The one whose defaults hold for the whole model."""
        return self.view(leading_view(self.model))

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

    def confinements(self, batch: Batch) -> dict[str, Confinement]:
        """Of the views that have masks, or topics that are tied to tags."""
        found = {}
        for name, blocks in batch.views.items():
            if name in self.model._tied_views():
                owner = tag_owners(batch.tags.shape[1], self.model.num_topics, self.model._emissions[name])
                latent = batch.latent_objects.get(name)
                found[name] = Confinement(batch.tags, tuple(owner.tolist()), latent.located if latent else None)
            elif blocks.has_objects():
                found[name] = Confinement(None, tuple(owners(blocks.object_count(), self.model.num_topics).tolist()))
        return found

    def trace(self, params: Sites, key: Array | None = None) -> Trace:
        """The model's parameter sites, found with made-up documents."""

        def pieces() -> None:
            self.model._mix(
                jnp.zeros(1, int), self.num_categories, tracing.example_covariates(1, self.recipe.num_covariates)
            )
            for name, view in self.views.items():
                with in_view(name):
                    topics = view.emission.topics(view.num_topics, view.recipe.segments)
                    if view.recipe.likelihood != "closed":
                        view.emission._log_likelihood(topics, view.example_tokens())

        return tracing.run(pieces, params, key)[1]

    def log_prior(self, params: Sites, known: Known) -> Array:
        """The sum of the factors on parameters alone, smoothing and shrinkage among them."""

        def factors() -> None:
            self.model.prior.factors({name: params[name] for name in self.recipe.prior_params})
            for view in self.recipe.views:
                self.model._topics(view.name, view.segments, known[view.name], self.recipe.num_covariates)

        return sum((term.sum() for term in tracing.factors_of(tracing.run(factors, params)[1]).values()), jnp.zeros(()))

    def prior_statistics(self, mix: MixUpdates, guide: Sites, weights: Array, covariates: Array | None) -> Sites:
        if self.recipe.closed_prior and isinstance(self.model.prior, CovariateNormal):
            assert covariates is not None
            return regression_statistics(guide, weights, covariates)
        return mix.statistics(guide, weights) if self.recipe.prior_params else {}

    def best_prior(self, params: Sites, statistics: Sites) -> Sites:
        """The closed-form updates, which hold only for our own priors."""
        prior: Any = self.model.prior
        if not (self.recipe.closed_prior and self.recipe.prior_params):
            return {}
        if self.recipe.mix == "normal":
            return (best_regression if isinstance(prior, CovariateNormal) else best_moments)(prior, statistics)
        return {"alpha": best_alpha(params["alpha"], statistics)}
