"""The local step and the global step. `m_step` reads nothing but the statistics that `e_step` sums."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float
from numpyro import handlers

from mmjax._data.blocks import Blocks, RegionBlocks
from mmjax.inference._batch import Batch, by_slot
from mmjax.inference._dirichlet import DirichletUpdates
from mmjax.inference._kernels import Kernel, PerTopic, WordTopic, kernel_for
from mmjax.inference._logistic_normal import LogisticNormalUpdates
from mmjax.inference._state import Sites
from mmjax.models import Dirichlet, LogisticNormal, Regions, TopicModel, Words

# Looked up by exact type: a subclass may have changed the distribution.
_PRIOR_UPDATES: dict[type, Callable[..., Any]] = {Dirichlet: DirichletUpdates, LogisticNormal: LogisticNormalUpdates}
# No topic's weight in φ falls below exp of this, so that no token is left without a topic.
_LOWEST_LOGIT = -35.0
# Its square is still a normal float32, which the gradient of count / norm needs.
LOWEST_PROBABILITY = 1e-15


class Statistics(eqx.Module):
    prior: Sites
    word_topic: WordTopic


class Posterior(eqx.Module):
    """Each document's guide, expected topic counts and bound under each category."""

    guide: Sites
    topic_counts: Float[Array, "documents categories topics"]
    bounds: Float[Array, "documents categories"]
    second_moment: Float[Array, "documents categories topics topics"] | None = None

    def averaged(self, values: PerTopic) -> Float[Array, "documents topics"]:
        """The mean over the categories, each weighted by the exponential of its bound."""
        return (jax.nn.softmax(self.bounds)[..., None] * values).sum(1)


def has_local_updates(model: TopicModel) -> bool:
    return type(model.prior) in _PRIOR_UPDATES


def has_global_updates(model: TopicModel) -> bool:
    return has_local_updates(model) and type(model.emission) in (Words, Regions)


def prior_updates(model: TopicModel, params: Sites) -> Any:
    return _PRIOR_UPDATES[type(model.prior)](model.prior, params)


def segments_of(blocks: Blocks) -> tuple[int, ...]:
    return blocks.segments if isinstance(blocks, RegionBlocks) else (blocks.num_words,)


def topic_word(model: TopicModel, params: Sites, segments: tuple[int, ...]) -> Float[Array, "topics words"]:
    return handlers.substitute(model.emission.topics, params)(model.num_topics, segments)


def word_table(model: TopicModel, params: Sites, blocks: Blocks) -> WordTopic:
    """The matrix that `kernel_for` takes."""
    segments = segments_of(blocks)
    table = jnp.maximum(topic_word(model, params, segments).T, LOWEST_PROBABILITY)
    if isinstance(model.emission, Regions):
        return jnp.log(table) * model.emission.word_weights(segments)[:, None]
    return table


def clipped_logits(logits: PerTopic) -> PerTopic:
    return jnp.maximum(logits - jax.lax.stop_gradient(logits.max(-1, keepdims=True)), _LOWEST_LOGIT)


def _settle(
    prior: Any, kernel: Kernel, guide: Sites, tilt: Array | float, steps: int, tolerance: ArrayLike | None
) -> Sites:
    """Alternates φ (equation 4) and the prior's guide. Without a tolerance the loop can be differentiated.

    A document stops on its own movement, so its result does not depend on the others in its block.
    """

    def step(guide: Sites) -> tuple[Sites, PerTopic]:
        e = jnp.exp(clipped_logits(prior.logits(guide) + tilt))
        counts = kernel.topic_counts(e, kernel.norms(e))
        return prior.update(guide, counts), counts

    if tolerance is None:
        return jax.lax.fori_loop(0, steps, lambda _, guide: step(guide)[0], guide)

    def step_unsettled(carry: Any) -> Any:
        index, guide, counts, moving = carry
        new_guide, new_counts = step(guide)
        guide = jax.tree.map(lambda new, old: jnp.where(moving[..., None], new, old), new_guide, guide)
        moving &= (jnp.abs(new_counts - counts) - 2 * tolerance * new_counts).sum(-1) > 0
        return index + 1, guide, new_counts, moving

    counts = jnp.zeros_like(prior.logits(guide))
    start = (0, guide, counts, jnp.ones(counts.shape[:2], bool))
    return jax.lax.while_loop(lambda carry: (carry[0] < steps) & carry[3].any(), step_unsettled, start)[1]


def e_step(
    model: TopicModel,
    params: Sites,
    batch: Batch,
    steps: int,
    tolerance: ArrayLike | None,
    *,
    guide: Sites | None = None,
    tilt: Float[Array, "documents topics"] | None = None,
    weights: Float[Array, "documents categories"] | None = None,
    use_objects: bool = False,
    second_moment: bool = False,
) -> tuple[Posterior, Any]:
    """Infers every document under every category and, given `weights`, sums this shard's statistics."""
    prior = prior_updates(model, params)
    table = word_table(model, params, batch.blocks)

    def visit(total: WordTopic | None, item: Any) -> tuple[WordTopic | None, Posterior]:
        block, guide, tilt, weights = item
        tilt = 0.0 if tilt is None else tilt[:, None]
        kernel = kernel_for(block, table, use_objects)
        guide = _settle(prior, kernel, guide, tilt, steps - 1, tolerance)
        logits = clipped_logits(prior.logits(guide) + tilt)
        e = jnp.exp(logits)
        norms = kernel.norms(e)
        counts = kernel.topic_counts(e, norms)
        guide = prior.update(guide, counts)
        # E log p(w | z) + H(q(z)), since log φ = logits + log β - log norm.
        words = kernel.log_norm(norms) - (counts * logits).sum(-1)
        if weights is not None:
            total = kernel.add_statistics(total, e * weights[..., None], norms)
        return total, Posterior(guide, counts, words, kernel.second_moment(e, norms) if second_moment else None)

    items = batch.blocks, *batch.by_block((prior.start(batch.lengths) if guide is None else guide, tilt, weights))
    total: Any = None if weights is None else jnp.zeros_like(table)
    total, posterior = jax.lax.scan(jax.checkpoint(visit) if tolerance is None else visit, total, items)
    posterior = by_slot(posterior)
    bounds = posterior.bounds + prior.bound(posterior.guide, posterior.topic_counts)
    posterior = eqx.tree_at(lambda p: p.bounds, posterior, bounds)
    if weights is None:
        return posterior, None
    word_topic = total if isinstance(batch.blocks, RegionBlocks) else total * table
    return posterior, Statistics(prior.statistics(posterior.guide, weights), word_topic)


def pseudo_counts(model: TopicModel, known: Bool[Array, "words"], segments: tuple[int, ...]) -> Float[Array, "words"]:
    """The smoothing, weighted as the words are in the bound."""
    weights = model.emission.word_weights(segments) if isinstance(model.emission, Regions) else 1.0
    return model.emission.smoothing * known * weights


def topics_from_counts(
    model: TopicModel, word_topic: WordTopic, known: Bool[Array, "words"], segments: tuple[int, ...]
) -> Sites:
    """Equation 5, with smoothing. Negative weights can leave negative counts, which are floored."""
    counts = jnp.maximum(word_topic, 0) + model.emission.smoothing * known[:, None]
    parts = jnp.split(counts, np.cumsum(segments)[:-1])
    return {f"beta_{i}": jnp.maximum(part / part.sum(0), LOWEST_PROBABILITY).T for i, part in enumerate(parts)}


def m_step(
    model: TopicModel, params: Sites, statistics: Statistics, known: Bool[Array, "words"], segments: tuple[int, ...]
) -> Sites:
    topics = topics_from_counts(model, statistics.word_topic, known, segments)
    return prior_updates(model, params).maximise(statistics.prior) | topics


def plain_em(
    model: TopicModel,
    params: Sites,
    batch: Batch,
    known: Bool[Array, "words"],
    iterations: int,
    steps: int,
    tolerance: ArrayLike | None,
) -> Sites:
    """Iterations without heads or categories, each from fresh guides."""

    def iterate(_: int, params: Sites) -> Sites:
        statistics = e_step(model, params, batch, steps, tolerance, weights=batch.present[:, None].astype(float))[1]
        return m_step(model, params, batch.total(statistics), known, segments_of(batch.blocks))

    return jax.lax.fori_loop(0, iterations, iterate, params)


def log_prior(model: TopicModel, params: Sites, known: Bool[Array, "words"], segments: tuple[int, ...]) -> Array:
    """The penalties that the M-step's smoothing and shrinkage maximise together with the bound."""
    smoothing = (jnp.log(topic_word(model, params, segments)) @ pseudo_counts(model, known, segments)).sum()
    return smoothing + prior_updates(model, params).log_prior()
