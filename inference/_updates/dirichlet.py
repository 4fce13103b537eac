"""Updates for a Dirichlet mix, whatever its concentration is computed from."""

import math

import jax
import jax.numpy as jnp
from jax.scipy.special import polygamma
from jaxtyping import Array, Float

from mmjax._cpu_forms import apart
from mmjax.inference._tracing import Sites
from mmjax.inference._updates.mix import MixUpdates, Weights

_NEWTON_STEPS = 12
_NEGLIGIBLE = 1e-3


def digamma(x: Array) -> Array:
    """Three steps of the recurrence, then the asymptotic series. Several times faster than JAX's own."""
    r = 1 / (x + 3)
    series = r * (0.5 + r * (1 / 12 - r * r * (1 / 120 - r * r / 252)))
    return jnp.log(x + 3) - series - (1 / x + 1 / (x + 1) + 1 / (x + 2))


def log_gamma(x: Array) -> Array:
    """Likewise, with Stirling's series. JAX's own also covers negative numbers, and is a long program."""
    r = 1 / (x + 3)
    series = r * (1 / 12 - r * r * (1 / 360 - r * r * (1 / 1260 - r * r / 1680)))
    stirling = (x - 0.5) * jnp.log(x + 3) - x + (math.log(2 * math.pi) / 2 - 3) + series
    return stirling - jnp.log(x * r * ((x + 1) * r) * ((x + 2) * r))


def _log_beta(concentration: Array) -> Array:
    return apart(log_gamma(concentration)).sum(-1) - log_gamma(concentration.sum(-1))


class DirichletUpdates(MixUpdates):
    """The guide is Dirichlet(γ)."""

    def start(self, lengths: Float[Array, "documents"]) -> Sites:
        return {"gamma": self.centre + lengths[:, None, None] * self.first_shares()}

    def first_shares(self) -> Float[Array, "rows categories topics"]:
        """Even, except that a topic with a negligible α starts without tokens. Mean-field updates would keep any."""
        shares = jnp.minimum(self.centre / (_NEGLIGIBLE * self.centre.max(-1, keepdims=True)), 1)
        return shares / shares.sum(-1, keepdims=True)

    def logits(self, guide: Sites) -> Array:
        return digamma(guide["gamma"])

    def update(self, guide: Sites, topic_counts: Array) -> Sites:
        return {"gamma": self.centre + topic_counts}

    def bound(self, guide: Sites, topic_counts: Array) -> Weights:
        """The digamma terms cancel at γ = α + counts."""
        return _log_beta(guide["gamma"]) - _log_beta(self.centre) + self.offset

    def mean_mix(self, guide: Sites) -> Array:
        return guide["gamma"] / guide["gamma"].sum(-1, keepdims=True)

    def statistics(self, guide: Sites, weights: Weights) -> Sites:
        log_mix = digamma(guide["gamma"]) - digamma(guide["gamma"].sum(-1, keepdims=True))
        return {"documents": self._by_row(weights), "log_mix": self._by_row(weights[..., None] * log_mix)}

    def expected_log_prior(self, statistics: Sites) -> Array:
        normalisers = statistics["documents"] * (self.offset - _log_beta(self.centre))
        return normalisers.sum() + (self.centre * statistics["log_mix"]).sum()


def best_alpha(start: Float[Array, "topics"], statistics: Sites) -> Float[Array, "topics"]:
    """Newton's method. The Hessian is a diagonal plus a constant (Blei, Ng and Jordan 2003, A.2)."""
    log_mix = statistics["log_mix"].sum((0, 1)) / statistics["documents"].sum()

    def newton(_: int, alpha: Array) -> Array:
        gradient = digamma(alpha.sum()) - digamma(alpha) + log_mix
        diagonal, constant = polygamma(1, alpha), polygamma(1, alpha.sum())
        pivot = jnp.maximum(1 / constant - (1 / diagonal).sum(), 1e-6 / constant)
        step = (gradient + (gradient / diagonal).sum() / pivot) / diagonal
        # Far from the optimum a full step can leave the positive orthant.
        shrink = jnp.maximum(1, jnp.maximum(-2 * step / alpha, step / (4 * alpha)).max())
        return jnp.clip(alpha + step / shrink, 1e-8, 1e5)

    return jax.lax.fori_loop(0, _NEWTON_STEPS, newton, start)
