"""Updates for normal logits, whatever their mean is computed from (Zhu et al., appendix A.1 and A.2)."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.custom_batching import sequential_vmap
from jaxtyping import Array, Float

from mmjax._cpu_forms import apart
from mmjax.inference._tracing import Sites
from mmjax.inference._updates.mix import MixUpdates, Weights
from mmjax.models import CovariateNormal, LogisticNormal
from mmjax.models._linalg import Matrices, cholesky, invert_lower

_CONJUGATE_GRADIENT_STEPS = 2
_LONGEST_STEP = 2.0
_LBFGS_STEPS = 8
# Softmax ignores a shift of ψ and weights may be negative, so Σ's spectrum needs a floor; the ceiling keeps
# its condition number within float32.
_EIGENVALUE_RANGE = (1e-2, 1e3)


# One matrix at a time, since batched LAPACK calls can deadlock on CPU shards.
@sequential_vmap
def _clip_spectrum(matrix: Float[Array, "topics topics"]) -> Float[Array, "topics topics"]:
    values, vectors = jnp.linalg.eigh(matrix)
    return (vectors * jnp.clip(values, *_EIGENVALUE_RANGE)) @ vectors.T


def _inner(left: Array, right: Array) -> Array:
    return (left * right).sum(-1, keepdims=True)


def _guide_terms(nu: Array, tau2: Array, centred: Array, pulled: Array, diagonal: Array, counts: Array) -> Array:
    """The terms of the bound that hold ν and τ², at the best ζ. `pulled` is Σ⁻¹(ν - μ)."""
    log_zeta = jax.nn.logsumexp(nu + tau2 / 2, -1, keepdims=True)
    return (counts * (nu - log_zeta) + (jnp.log(tau2) - diagonal * tau2 - centred * pulled) / 2).sum(-1)


def best_moments(prior: LogisticNormal, statistics: Sites) -> Sites:
    size, first = jnp.maximum(statistics["documents"][0], 1e-6)[:, None], statistics["first"][0]
    mean = first / size
    scatter = statistics["second"] - first[:, :, None] * mean[:, None, :]
    target = prior.variance * jnp.eye(prior.num_topics)
    shrunk = (scatter + prior.shrinkage * target) / (size[..., None] + prior.shrinkage)
    return {"mean": mean, "covariance": jax.lax.map(_clip_spectrum, shrunk)}


def regression_statistics(guide: Sites, weights: Weights, covariates: Float[Array, "documents covariates"]) -> Sites:
    """The products of (1, covariates, ψ) with each other, in expectation."""
    rows = jnp.concatenate([jnp.ones((len(covariates), 1)), covariates, guide["nu"][:, 0]], -1)
    variances = jnp.pad(weights[:, 0] @ guide["tau2"][:, 0], (1 + covariates.shape[1], 0))
    return {"products": (rows * weights).T @ rows + jnp.diag(variances)}


def best_regression(prior: CovariateNormal, statistics: Sites) -> Sites:
    """A ridge regression of ψ on the covariates. What it leaves gives Σ."""
    products, size = statistics["products"], prior.num_topics
    penalty = jnp.full(len(products) - size, prior.ridge).at[0].set(0) + 1e-6 * products[0, 0] + 1e-12
    inverse = invert_lower(cholesky((products[:-size, :-size] + jnp.diag(penalty))[None]))[0]
    explained = inverse @ products[:-size, -size:]
    solved, scatter = inverse.T @ explained, products[-size:, -size:] - explained.T @ explained
    shrunk = (scatter + prior.shrinkage * prior.variance * jnp.eye(size)) / (products[0, 0] + prior.shrinkage + 1e-6)
    return {"mean": solved[:1], "effects": solved[1:], "covariance": _clip_spectrum(shrunk)[None]}


class NormalUpdates(MixUpdates):
    """The guide is Normal(ν, diag τ²)."""

    precision: Matrices
    diagonal: Float[Array, "categories topics"]
    log_determinant: Float[Array, "categories"]
    solver: str = eqx.field(static=True)

    @classmethod
    def of(cls, mean: Array, offset: Array, scale_tril: Matrices, solver: str) -> "NormalUpdates":
        inverse = invert_lower(scale_tril)
        log_determinant = -2 * jnp.log(jnp.diagonal(inverse, axis1=1, axis2=2)).sum(-1)
        return cls(mean, offset, inverse.mT @ inverse, (inverse**2).sum(-2), log_determinant, solver)

    def start(self, lengths: Float[Array, "documents"]) -> Sites:
        tau2 = 1 / (self.diagonal + lengths[:, None, None] * jax.nn.softmax(self.centre))
        return {"nu": jnp.broadcast_to(self.centre, tau2.shape), "tau2": tau2}

    def logits(self, guide: Sites) -> Array:
        return guide["nu"]

    def update(self, guide: Sites, topic_counts: Array) -> Sites:
        return (self._lbfgs if self.solver == "lbfgs" else self._newton)(guide, topic_counts)

    def bound(self, guide: Sites, topic_counts: Array) -> Weights:
        """With the ζ bound on E log p(z | ψ)."""
        centred = guide["nu"] - self.centre
        terms = _guide_terms(guide["nu"], guide["tau2"], centred, self._pull(centred), self.diagonal, topic_counts)
        return terms + (self.centre.shape[-1] - self.log_determinant) / 2 + self.offset

    def mean_mix(self, guide: Sites) -> Array:
        """In proportion to E exp ψ, as the ζ bound has it."""
        return jax.nn.softmax(guide["nu"] + guide["tau2"] / 2)

    def statistics(self, guide: Sites, weights: Weights) -> Sites:
        weighted = weights[..., None] * guide["nu"]
        variances = jax.vmap(jnp.diag)(jnp.einsum("dc,dck->ck", weights, guide["tau2"]))
        second = jnp.einsum("dck,dcl->ckl", weighted, guide["nu"]) + variances
        return {"documents": self._by_row(weights), "first": self._by_row(weighted), "second": second}

    def expected_log_prior(self, statistics: Sites) -> Array:
        documents = statistics["documents"]
        on_mean = self._pull(self.centre) * (statistics["first"] - documents[..., None] * self.centre / 2)
        normalisers = documents * (self.offset - self.log_determinant / 2)
        return normalisers.sum() + on_mean.sum() - (self.precision * statistics["second"]).sum() / 2

    def _pull(self, vectors: Array) -> Array:
        return jnp.einsum("dck,ckl->dcl", vectors, self.precision)

    def _newton(self, guide: Sites, counts: Array) -> Sites:
        """A truncated Newton step on ν, then a Newton step on each log τ²."""
        nu, tau2 = guide["nu"], guide["tau2"]
        length = counts.sum(-1, keepdims=True)
        mix = jax.nn.softmax(nu + tau2 / 2)
        residual = counts - length * mix - self._pull(nu - self.centre)
        curvature = self.diagonal + length * mix
        step, direction, previous = jnp.zeros_like(nu), jnp.zeros_like(nu), jnp.ones_like(length)
        for _ in range(_CONJUGATE_GRADIENT_STEPS):
            progress = _inner(residual, residual / curvature) + 1e-12
            direction = residual / curvature + progress / previous * direction
            bent = self._pull(direction) + length * mix * (direction - _inner(mix, direction))
            size = progress / (jnp.abs(_inner(direction, bent)) + 1e-12)
            step, residual, previous = step + size * direction, residual - size * bent, progress
        # The quadratic model underrates exp for a topic that grows, so growth is limited.
        growth = (step - _inner(mix, step)).max(-1, keepdims=True)
        nu += step / (1 + (jnp.maximum(growth, 0) / _LONGEST_STEP) ** 2) ** 0.5
        expected = length * jax.nn.softmax(nu + tau2 / 2)
        curvature = self.diagonal + expected
        damping = 1 + expected * tau2 / (2 * curvature)
        return {"nu": nu, "tau2": apart(tau2 * jnp.exp(-jnp.log(curvature * tau2) / damping))}

    def _lbfgs(self, guide: Sites, counts: Array) -> Sites:
        """L-BFGS jointly over ν and log τ², for each document and category."""
        import optax

        solver = optax.lbfgs(memory_size=_LBFGS_STEPS, linesearch=optax.scale_by_backtracking_linesearch(20))

        def solve(start: Array, counts: Array, mean: Array, precision: Array, diagonal: Array) -> Array:
            def loss(point: Array) -> Array:
                centred = point[0] - mean
                return -_guide_terms(point[0], jnp.exp(point[1]), centred, precision @ centred, diagonal, counts)

            def step(_: int, carry: Any) -> Any:
                point, state = carry
                value, gradient = jax.value_and_grad(loss)(point)
                change, state = solver.update(gradient, state, point, value=value, grad=gradient, value_fn=loss)
                return jnp.where(loss(point + change) <= value, point + change, point), state

            return jax.lax.fori_loop(0, _LBFGS_STEPS, step, (start, solver.init(start)))[0]

        start = jnp.stack([guide["nu"], jnp.log(guide["tau2"])], -2)
        batched = jax.vmap(jax.vmap(solve), (0, 0, 0, None, None))
        point = batched(start, counts, jnp.broadcast_to(self.centre, counts.shape), self.precision, self.diagonal)
        return {"nu": point[..., 0, :], "tau2": jnp.exp(point[..., 1, :])}
