"""Priors on a document's topic mix, each with its piece of the mean-field guide."""

import abc
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jaxtyping import Array, ArrayLike, Float, Int
from numpyro.distributions import constraints

from mmjax._arguments import hyperparameter
from mmjax._errors import InputError
from mmjax.models._linalg import cholesky, invert_lower
from mmjax.models._parts import checked_num_topics


class Prior(eqx.Module):
    """A prior on the topic mix. `model` and `guide` run inside a plate over the documents.

    Either may declare the keyword `covariates`, and `guide` also `counts`: arrays with a row for each document.
    The `numpyro.param` sites of `model` are shared by all documents, and so are those of `guide` that do not lead
    with the document axis. A Dirichlet mix and the softmax of normal logits are inferred in closed form, whatever
    they are computed from; anything else trains with SVI.
    """

    num_topics: int = eqx.field(static=True, converter=checked_num_topics)

    @property
    def has_categories(self) -> bool:
        """Whether each class has a prior of its own."""
        return False

    @abc.abstractmethod
    def model(self, category: Int[Array, "documents"], num_categories: int) -> Float[Array, "documents topics"]:
        """Samples the topic mixes."""

    @abc.abstractmethod
    def guide(self, num_documents: int) -> None:
        """Samples the same sites from the variational distribution."""

    def factors(self, params: dict[str, Any]) -> None:
        """Adds factors on the parameters of `model`. It runs outside the plate, so they count once."""


class Dirichlet(Prior):
    """θ ~ Dirichlet(α), as in LDA. With `learn_alpha`, `alpha` is the starting value of each topic's α."""

    alpha: Float[Array, ""]
    learn_alpha: bool = eqx.field(static=True)

    def __init__(
        self, num_topics: int | None = None, alpha: ArrayLike | None = None, learn_alpha: bool = False
    ) -> None:
        self.num_topics = checked_num_topics(num_topics)
        self.alpha = hyperparameter("alpha", alpha)
        self.learn_alpha = learn_alpha

    def model(self, category: Int[Array, "documents"], num_categories: int) -> Any:
        alpha = jnp.full(self.num_topics, self.alpha)
        if self.learn_alpha:
            alpha = numpyro.param("alpha", alpha, constraint=constraints.positive)
        return numpyro.sample("mix", dist.Dirichlet(alpha))

    def guide(self, num_documents: int) -> None:
        start = jnp.ones((num_documents, self.num_topics))
        numpyro.sample("mix", dist.Dirichlet(numpyro.param("gamma", start, constraint=constraints.positive)))


class LogisticNormal(Prior):
    """θ = softmax(ψ) with ψ ~ Normal(μ, Σ), as in the correlated topic model.

    Args:
        per_category: Gives each class a μ and a Σ of its own, as in the scene model.
        shrinkage: Σ is estimated as if this many further documents had the covariance `variance`·I.
        solver: How a document's ν and τ² are found: "newton", or "lbfgs" as in the appendix of Zhu et al.
    """

    shrinkage: Float[Array, ""]
    variance: Float[Array, ""]
    per_category: bool = eqx.field(static=True)
    solver: str = eqx.field(static=True)

    def __init__(
        self,
        num_topics: int | None = None,
        per_category: bool = False,
        shrinkage: ArrayLike | None = None,
        variance: ArrayLike | None = None,
        solver: str = "newton",
    ) -> None:
        self.num_topics = checked_num_topics(num_topics)
        self.per_category = per_category
        self.shrinkage = hyperparameter("shrinkage", shrinkage)
        self.variance = hyperparameter("variance", variance)
        self.solver = solver

    def __check_init__(self) -> None:
        if self.solver not in ("newton", "lbfgs"):
            raise InputError(f"solver is {self.solver!r}. Use 'newton' or 'lbfgs'.")

    @property
    def has_categories(self) -> bool:
        return self.per_category

    def model(self, category: Int[Array, "documents"], num_categories: int) -> Any:
        return self._sample(category, num_categories, 0.0)

    def _sample(self, category: Int[Array, "documents"], num_categories: int, shift: Array | float) -> Any:
        mean = jnp.asarray(numpyro.param("mean", jnp.zeros((num_categories, self.num_topics))))
        start = jnp.tile(self.variance * jnp.eye(self.num_topics), (num_categories, 1, 1))
        covariance = numpyro.param("covariance", start, constraint=constraints.positive_definite)
        own = category if self.per_category else 0
        factor = cholesky(covariance)[own]
        # Checking the factor, which is our own, would compile a program at every trace.
        normal = dist.MultivariateNormal(mean[own] + shift, scale_tril=factor, validate_args=False)
        return jax.nn.softmax(numpyro.sample("logits", normal))

    def factors(self, params: dict[str, Any]) -> None:
        """The penalty whose optimum is the shrunk Σ. A subclass may have no such parameter."""
        if jnp.ndim(params.get("covariance", 0)) == 3:
            inverse = invert_lower(cholesky(params["covariance"]))
            log_determinant = -2 * jnp.log(jnp.diagonal(inverse, axis1=1, axis2=2)).sum()
            numpyro.factor("shrinkage", -self.shrinkage / 2 * (log_determinant + self.variance * (inverse**2).sum()))

    def guide(self, num_documents: int) -> None:
        shape = (num_documents, self.num_topics)
        location = numpyro.param("nu", jnp.zeros(shape))
        variance = numpyro.param("tau2", jnp.full(shape, 0.1), constraint=constraints.positive)
        numpyro.sample("logits", dist.Normal(location, jnp.sqrt(variance)).to_event(1))


class CovariateNormal(LogisticNormal):
    """A logistic normal whose mean is linear in the covariates, as in the structural topic model (Roberts et al. 2016).

    A fit centres the covariates, and divides those that are not 0 or 1 by twice their standard deviation.

    Args:
        ridge: Each covariate's `effects` have the prior Normal(0, Σ / `ridge`), as if so many documents showed none.
    """

    ridge: Float[Array, ""]

    def __init__(
        self,
        num_topics: int | None = None,
        ridge: ArrayLike | None = None,
        shrinkage: ArrayLike | None = None,
        variance: ArrayLike | None = None,
        solver: str = "newton",
    ) -> None:
        super().__init__(num_topics, False, shrinkage, variance, solver)
        self.ridge = hyperparameter("ridge", ridge)

    def model(self, category: Int[Array, "documents"], num_categories: int, covariates: Array) -> Any:  # type: ignore[override]
        effects = numpyro.param("effects", jnp.zeros((covariates.shape[1], self.num_topics)))
        return self._sample(category, num_categories, covariates @ effects)

    def factors(self, params: dict[str, Any]) -> None:
        super().factors(params)
        whitened = invert_lower(cholesky(params["covariance"]))[0] @ params["effects"].T
        numpyro.factor("ridge", -self.ridge / 2 * (whitened**2).sum())
