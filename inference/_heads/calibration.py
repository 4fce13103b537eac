"""Thresholds for tags and probabilities, from scores of documents that the head did not train on."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from mmjax._cpu_forms import place_of_largest
from mmjax._data.arrays import module_for
from mmjax._data.labels import UNSURE
from mmjax.inference._batch import Batch
from mmjax.models._heads.documents import Scaling

_NEWTON_STEPS = 25
_TEMPERATURE_STEPS, _TEMPERATURE_TOLERANCE = 12, 0.005
# Larger powers validated no better, and are too sure of documents that are unlike the training ones.
_MAX_POWER = 0.5
_MAX_GROWTH = 2.0
_MOST_LATENT_OUTCOMES = 200.0
_LEAST_USUAL_COVERAGE = 0.8
# Precisions of the factor's logarithm and of the power. A handful of documents leaves the logits a spread near 1.
_TEMPERATURE_PRIOR = (0.5, 4.0)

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
    kept = batch.weights("tags")[:, None] * (batch.tags != UNSURE)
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


def _spreads(scores: Any) -> Any:
    return (scores.var(-1, keepdims=True) + 1e-30) ** 0.5


def tempered(scores: Any, factor: Any, power: Any) -> Any:
    """The logits of classes: a document's scores times a factor, over a power of their spread. Their order stays.

    A document whose scores all lie close is still often right, which one factor for all documents cannot say.
    """
    return factor * (scores - scores.mean(-1, keepdims=True)) / _spreads(scores) ** power


def towards_shares(probabilities: Any, shares: Any, coverage: Any) -> Any:
    """A document with far fewer known words than is usual, a `coverage` of 1, is unlike those that calibrated.

    Its probabilities move towards the classes' shares, as far as leaves its best class first.
    """
    xp = module_for(probabilities, shares, coverage)
    deficit = (shares - xp.asarray(shares)[probabilities.argmax(-1), None]).clip(0)
    least = (deficit / (deficit + probabilities.max(-1, keepdims=True) - probabilities + 1e-30)).max(-1)
    trust = xp.maximum((coverage / _LEAST_USUAL_COVERAGE) ** 2, least + 1e-3).clip(max=1)[:, None]
    return trust * probabilities + (1 - trust) * shares / shares.sum()


def growth(
    before: Float[Array, "documents classes"], after: Float[Array, "documents classes"], batch: Batch
) -> Float[Array, ""]:
    """How many times as spread the scores have become. More documents make them larger, but hardly more often right."""
    was, now = (batch.mean(scores.var(-1), "labels") + 1e-30 for scores in (before, after))
    return jnp.sqrt(now / was).clip(1 / _MAX_GROWTH, _MAX_GROWTH)


def _outcomes(best: Int[Array, "documents"], batch: Batch) -> tuple[Array, Array]:
    """Each prediction's weight, and the chance that it is right. The guide's choice of class is never taken as true.

    Its probabilities were calibrated on all true labels, and so stand in where a quarter of those would be too few.
    """
    if batch.latent is None:
        return batch.weights("labels"), best == batch.labels
    weights, is_latent = batch.weight * (batch.latent.belief > 0), batch.latent.is_latent
    share = jnp.minimum(1, _MOST_LATENT_OUTCOMES / (batch.total(weights @ is_latent) + 1e-30))
    return weights * jnp.where(is_latent, share, 1), batch.latent.probabilities[jnp.arange(len(best)), best]


def fit_temperature(
    scores: Float[Array, "documents classes"], batch: Batch, held: Bool[Array, "documents"]
) -> tuple[Array, Array]:
    """The factor and the power that best foretell which `held` documents are predicted rightly, by Fisher scoring.

    The likelihood of the labels themselves is ruled by a few far misses, and leaves the predictions too sure. As in
    Platt's method, an outcome is not taken as certain, or separable documents would ask for an infinite factor.
    """
    scores = jnp.where(batch.weights("labels")[:, None] > 0, scores - scores.mean(-1, keepdims=True), 0)
    unit = jnp.sqrt(batch.mean((scores**2).mean(-1), "labels")) + 1e-10
    batch, prior = batch.keeping(held), jnp.array(_TEMPERATURE_PRIOR)
    best = place_of_largest(scores)
    weights, is_right = _outcomes(best, batch)
    size = batch.total(weights.sum())
    wanted = (is_right * size + 1 / batch.num_classes) / (size + 1)
    gaps, is_rival = (scores.max(-1, keepdims=True) - scores) / unit, jnp.arange(batch.num_classes) != best[:, None]
    closeness = -jnp.log(_spreads(scores / unit)[:, 0])
    inputs = jnp.stack([jnp.ones_like(closeness), closeness], -1)

    def step(search: tuple[Any, Array, Array]) -> tuple[Any, Array, Array]:
        taken, found, _ = search
        scaled = jnp.exp(inputs @ found)[:, None] * gaps
        odds = jnp.where(is_rival, jnp.exp(-scaled) + 1e-30, 0)
        sureness, rise = 1 / (1 + odds.sum(-1)), (odds * scaled).sum(-1) / (odds.sum(-1) + 1e-30)
        variance = sureness**2 * odds.sum(-1) * rise**2
        slope, curvature = batch.total(
            ((weights * (wanted - sureness) * rise) @ inputs, (weights * variance * inputs.T) @ inputs)
        )
        slope, curvature = slope - prior * found, curvature + jnp.diag(prior)
        power = jnp.clip(found[1] + _solve_pairs(curvature[None], slope[None])[0, 1].clip(-0.3, 0.3), 0, _MAX_POWER)
        change = (slope[0] - curvature[0, 1] * (power - found[1])) / curvature[0, 0]
        return taken + 1, jnp.stack([found[0] + change.clip(-1, 1), power]), found

    def is_moving(search: tuple[Any, Array, Array]) -> Array:
        taken, found, before = search
        return (taken < _TEMPERATURE_STEPS) & (jnp.abs(found - before).max() > _TEMPERATURE_TOLERANCE)

    start = jnp.zeros(2, scores.dtype)
    log_factor, power = jax.lax.while_loop(is_moving, step, (0, start, start + 1))[1]
    return jnp.exp(log_factor) * unit ** (power - 1), power
