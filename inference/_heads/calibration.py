"""Thresholds for tags and probabilities, from scores of documents that the head did not train on."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from mmjax.inference._batch import Batch
from mmjax.models._heads.documents import Scaling

_NEWTON_STEPS = 25
_SHARPNESS_STEPS = 12

# The precision of the Gaussian that pulls each tag's slope and intercept towards those of all tags.
_POOLING = (1.0, 0.25)


def _solve_pairs(matrices: Float[Array, "tags 2 2"], vectors: Float[Array, "tags 2"]) -> Float[Array, "tags 2"]:
    """By Cramer's rule, since batched LAPACK calls can deadlock on CPU shards."""
    (a, b), (c, d) = jnp.moveaxis(matrices, 0, -1)
    x, y = vectors.T
    return jnp.stack([d * x - b * y, a * y - c * x], -1) / (a * d - b * c)[:, None]


def _logistic_fit(scores: Array, truth: Array, kept: Array, centre: Array, pooled: bool, batch: Batch) -> Array:
    """Slope and intercept for each tag, or for all at once, with a Gaussian prior around `centre`."""
    inputs = jnp.stack([scores, jnp.ones_like(scores)], -1)
    prior = jnp.array(_POOLING)

    def newton(_: int, weights: Array) -> Array:
        probability = jax.nn.sigmoid((inputs * weights).sum(-1))
        gradient = ((kept * (probability - truth))[..., None] * inputs).sum(0)
        hessian = jnp.einsum("dt,dti,dtj->tij", kept * probability * (1 - probability), inputs, inputs)
        gradient, hessian = batch.total((gradient, hessian))
        if pooled:
            gradient, hessian = gradient.sum(0, keepdims=True), hessian.sum(0, keepdims=True)
        step = _solve_pairs(hessian + jnp.diag(prior), gradient + prior * (weights - centre))
        return weights - step / jnp.maximum(1, jnp.abs(step).max(-1, keepdims=True))

    start = jnp.broadcast_to(centre, (1 if pooled else scores.shape[1], 2))
    return jax.lax.fori_loop(0, _NEWTON_STEPS, newton, start)


def calibrate_tags(
    scores: Float[Array, "documents tags"], truth: Bool[Array, "documents tags"], batch: Batch
) -> tuple[Scaling, Float[Array, ""]]:
    """An increasing map for each tag, after which scores compare across tags and 0 is the threshold; and the
    log-odds at that threshold.

    Platt scaling, with each tag shrunk towards the fit of all tags, turns margins into log-odds. The cut on
    those is the one with the best micro-F1.
    """
    kept = batch.weights("tags")[:, None]
    pooled = _logistic_fit(scores, truth, kept, jnp.array([1.0, 0.0]), True, batch)
    slope, intercept = _logistic_fit(scores, truth, kept, pooled, False, batch).T
    slope = jnp.maximum(slope, 1e-2)
    log_odds = slope * scores + intercept

    def f1(cut: Array) -> Array:
        chosen = (log_odds > cut) * kept
        hits, size = batch.total(((chosen * truth).sum(), chosen.sum() + (truth * kept).sum()))
        return 2 * hits / jnp.maximum(size, 1e-30)

    # The best cut for calibrated scores is a probability of F1/2, so it lies at or below log-odds 0.
    cuts = jnp.linspace(0, -4, 33)
    cut = cuts[jax.lax.map(f1, cuts).argmax()]
    return Scaling((cut - intercept) / slope, slope), cut


def best_sharpness(scores: Float[Array, "documents classes"], labels: Int[Array, "documents"], batch: Batch) -> Array:
    """The factor on the scores whose softmax gives the labels the highest likelihood. It changes no prediction.

    As in Platt's method, a label is not taken as certain, or separable documents would ask for an infinite one.
    """
    weights, size = batch.weights("labels"), batch.size("labels")
    scores = jnp.where(weights[:, None] > 0, scores - scores.mean(-1, keepdims=True), 0)
    wanted = jnp.take_along_axis(scores, labels[:, None], 1)[:, 0] * size / (size + 1)

    def newton(_: int, sharpness: Array) -> Array:
        probabilities = jax.nn.softmax(sharpness * scores)
        mean = (probabilities * scores).sum(-1)
        variance = (probabilities * (scores - mean[:, None]) ** 2).sum(-1)
        slope, curvature = batch.total((weights @ (wanted - mean), weights @ variance))
        return jnp.clip(sharpness + slope / (curvature + 1e-20), sharpness / 2, 3 * sharpness)

    spread = jnp.sqrt(batch.mean((scores**2).mean(-1), "labels"))
    return jax.lax.fori_loop(0, _SHARPNESS_STEPS, newton, 1 / (spread + 1e-10))
