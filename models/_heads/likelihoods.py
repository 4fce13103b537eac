"""Likelihood heads: the responses of sLDA, and the category model of the scene model by maximum likelihood."""

from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jaxtyping import Array, Float
from numpyro.distributions import constraints

from mmjax._arguments import hyperparameter
from mmjax.models._heads.documents import Documents, Weights
from mmjax.models._heads.interface import Head


class Likelihood(Head):
    """A generalised linear response whose weights η have the prior Normal(0, C)."""

    C: Float[Array, ""] = eqx.field(default=10.0, converter=partial(hyperparameter, "C"))
    tau: Float[Array, ""] = eqx.field(default=1.0, kw_only=True, converter=partial(hyperparameter, "tau"))

    def _weights(self, documents: Documents, outputs: int) -> Weights:
        weights = numpyro.param("weights", documents._zero_weights(outputs, topics=not self.needs_bounds))
        numpyro.factor("ridge", -sum((block**2).sum() for block in weights.values()) / (2 * self.C))
        return weights


def _score_variance(on_topics: Float[Array, "topics outputs"], documents: Documents) -> Float[Array, "documents"]:
    """The variance of the scores under the guide, summed over the outputs."""
    if documents.covariance is None:
        return jnp.zeros(len(documents))
    raw = on_topics * jnp.reshape(documents._topic_scaling.scale, (-1, 1))
    return jnp.einsum("dkl,kl->d", documents.covariance, raw @ raw.T)


class SoftmaxResponse(Likelihood):
    """y ~ Categorical(softmax(ηᵀf)), as in multi-class sLDA.

    The curvature of log-sum-exp is at most ½(I - 11ᵀ/classes), so its expectation is bounded by its value at
    the mean and a quarter of the variance of the centred scores (Böhning's bound).
    """

    predicts = "labels"
    needs_covariance = True

    def __call__(self, documents: Documents) -> Float[Array, "documents classes"]:
        weights = self._weights(documents, documents.num_classes)
        scores = documents._scores(weights)
        numpyro.sample("label", dist.Categorical(logits=scores), obs=documents.labels)
        centred = weights["topics"] - weights["topics"].mean(-1, keepdims=True)
        numpyro.factor("spread", -_score_variance(centred, documents) / 4)
        return scores


class GaussianResponse(Likelihood):
    """y ~ Normal(ηᵀf, σ²), as in sLDA. With the variance of ηᵀz̄, the expected log density is exact."""

    predicts = "targets"
    needs_covariance = True

    def __call__(self, documents: Documents) -> Float[Array, "documents 1"]:
        weights = self._weights(documents, 1)
        # The floor keeps σ from collapsing when further features fit the training targets exactly.
        noise = numpyro.param("noise", 1.0, constraint=constraints.greater_than(0.05))
        scores = documents._scores(weights)
        numpyro.sample("target", dist.Normal(scores[:, 0], noise), obs=documents.targets)
        numpyro.factor("spread", -_score_variance(weights["topics"], documents) / (2 * noise**2))
        return scores


class SceneLikelihood(Likelihood):
    """s ~ Categorical(softmax(θᵀf(g, s))). θ is fitted apart from the bounds, which join only the scores."""

    C: Float[Array, ""] = eqx.field(default=100.0, converter=partial(hyperparameter, "C"))

    predicts = "labels"
    needs_bounds, _learns_from_bounds = True, False

    def __call__(self, documents: Documents) -> Float[Array, "documents classes"]:
        logits = documents._scores(self._weights(documents, documents.num_classes))
        numpyro.sample("label", dist.Categorical(logits=logits), obs=documents.labels)
        return jax.nn.log_softmax(logits) + documents.bounds - documents.bounds.mean(-1, keepdims=True)
