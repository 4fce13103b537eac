"""Closed-form updates for the Dirichlet prior."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.scipy.special import gammaln, polygamma
from jaxtyping import Array, Float

from mmjax.inference._state import Sites
from mmjax.models import Dirichlet

_NEWTON_STEPS = 12


def digamma(x: Array) -> Array:
    """Three steps of the recurrence, then the asymptotic series. Several times faster than JAX's own."""
    r = 1 / (x + 3)
    series = r * (0.5 + r * (1 / 12 - r * r * (1 / 120 - r * r / 252)))
    return jnp.log(x + 3) - series - (1 / x + 1 / (x + 1) + 1 / (x + 2))


def _log_beta(concentration: Array) -> Array:
    return gammaln(concentration).sum(-1) - gammaln(concentration.sum(-1))


class DirichletUpdates(eqx.Module):
    """The guide is Dirichlet(γ). Arrays lead with the axes (documents, categories), the latter of length 1."""

    prior: Dirichlet
    alpha: Float[Array, "topics"]

    def __init__(self, prior: Dirichlet, params: Sites) -> None:
        self.prior = prior
        self.alpha = params["alpha"] if prior.learn_alpha else jnp.full(prior.num_topics, prior.alpha)

    def start(self, lengths: Float[Array, "documents"]) -> Sites:
        return {"gamma": self.alpha + lengths[:, None, None] / len(self.alpha)}

    def logits(self, guide: Sites) -> Array:
        """E log θ, up to a constant."""
        return digamma(guide["gamma"])

    def update(self, guide: Sites, topic_counts: Array) -> Sites:
        return {"gamma": self.alpha + topic_counts}

    def bound(self, guide: Sites, topic_counts: Array) -> Array:
        """E log p(θ) + E log p(z | θ) + H(q(θ)). The digamma terms cancel at γ = α + counts."""
        return _log_beta(guide["gamma"]) - _log_beta(self.alpha)

    def mean_mix(self, guide: Sites) -> Array:
        return guide["gamma"] / guide["gamma"].sum(-1, keepdims=True)

    def statistics(self, guide: Sites, weights: Float[Array, "documents categories"]) -> Sites:
        if not self.prior.learn_alpha:
            return {}
        log_mix = digamma(guide["gamma"]) - digamma(guide["gamma"].sum(-1, keepdims=True))
        return {"documents": weights.sum(), "log_mix": jnp.einsum("dc,dck->k", weights, log_mix)}

    def maximise(self, statistics: Sites) -> Sites:
        """Newton's method. The Hessian is a diagonal plus a constant (Blei, Ng and Jordan 2003, A.2)."""
        if not self.prior.learn_alpha:
            return {}
        log_mix = statistics["log_mix"] / statistics["documents"]

        def newton(_: int, alpha: Array) -> Array:
            gradient = digamma(alpha.sum()) - digamma(alpha) + log_mix
            diagonal, constant = polygamma(1, alpha), polygamma(1, alpha.sum())
            pivot = jnp.maximum(1 / constant - (1 / diagonal).sum(), 1e-6 / constant)
            step = (gradient + (gradient / diagonal).sum() / pivot) / diagonal
            # Far from the optimum a full step can leave the positive orthant.
            shrink = jnp.maximum(1, jnp.maximum(-2 * step / alpha, step / (4 * alpha)).max())
            return jnp.clip(alpha + step / shrink, 1e-8, 1e5)

        return {"alpha": jax.lax.fori_loop(0, _NEWTON_STEPS, newton, self.alpha)}

    def log_prior(self) -> Array:
        return jnp.zeros(())
