"""Coordinate ascent: a local step, a global step and a dual step in each iteration."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from mmjax._data.blocks import Blocks, RegionBlocks
from mmjax._errors import InputError
from mmjax.inference import _em as em
from mmjax.inference import _heads as heads
from mmjax.inference._batch import Batch
from mmjax.inference._method import Info, Method, Number, Task, count_field, number_field
from mmjax.inference._state import Local, Sites, State, select
from mmjax.models import LDA, LogisticNormal, TopicModel, Words

# Restarting a document's guide lets sparse text escape its first topics. With this many tokens for each
# distinct word there is no such trap, and continuing is faster.
_WARM_TOKENS_PER_WORD = 4
INNER_TOLERANCE = 1e-3


def own_category(model: TopicModel, batch: Batch, bounds: Array) -> Float[Array, "documents categories"]:
    """Y, or the posterior over the categories where there is no label."""
    if not model.prior.has_categories:
        return batch.present[:, None].astype(float)
    known = jax.nn.one_hot(batch.labels, batch.num_classes)
    return batch.present[:, None] * jnp.where(batch.labels[:, None] >= 0, known, jax.nn.softmax(bounds))


def _limited_pull(own: Array, pull: Array, batch: Batch) -> Float[Array, "documents categories"]:
    """Scales the negative weights down where they would cancel more than half of a category."""
    positive, negative = batch.total(((own + jnp.maximum(pull, 0)).sum(0), jnp.maximum(-pull, 0).sum(0)))
    return jnp.where(pull < 0, pull * jnp.minimum(1, positive / (2 * negative + 1e-30)), pull)


def weighted_e_step(
    model: TopicModel, params: Sites, batch: Batch, local: Local, guide: Sites, steps: int
) -> tuple[em.Posterior, em.Statistics, Array]:
    """The posterior that heads see, and this shard's statistics and bound, weighted by Y + (C/λ)(Y - Ŷ)."""
    own = own_category(model, batch, local.bounds)
    pull = _limited_pull(own, local.pull * batch.present[:, None], batch) if model.prior.has_categories else 0 * own
    second_moment = any(head.needs_covariance for head in model.heads)

    def infer(**options: Any) -> tuple[em.Posterior, em.Statistics]:
        return em.e_step(model, params, batch, steps, INNER_TOLERANCE, guide=guide, tilt=local.tilt, **options)

    if isinstance(batch.blocks, RegionBlocks) and batch.blocks.objects is not None:
        # Object labels shape the topics, but the heads must not see bounds that had their help.
        posterior, pulled = infer(weights=pull, second_moment=second_moment)
        confined, statistics = infer(weights=own, use_objects=True)
        statistics, bounds = jax.tree.map(jnp.add, statistics, pulled), confined.bounds
    else:
        posterior, statistics = infer(weights=own + pull, second_moment=second_moment)
        bounds = posterior.bounds
    return posterior, statistics, (own * bounds - jax.scipy.special.xlogy(own, own)).sum()


def require_closed_form(method: Method, model: TopicModel) -> None:
    if not em.has_global_updates(model):
        raise InputError(
            f"{type(method).__name__} needs closed-form updates, and {type(model.prior).__name__} with "
            f"{type(model.emission).__name__} has none. Use method='svi'."
        )


class CoordinateAscent(Method):
    """Variational EM with dual updates, as in both papers.

    Attributes:
        inner_steps: The most updates of a document's guide in one iteration.
        dual_steps: The most steps of each head's solver in one iteration.
        damping: The share of the new tilt that each iteration takes. Undamped, tilt and duals circle.
    """

    inner_steps: int = count_field("inner_steps", 8)
    dual_steps: int = count_field("dual_steps", 15)
    damping: Number = number_field("damping", 0.1)

    def check(self, model: TopicModel, blocks: Blocks) -> None:
        require_closed_form(self, model)

    def start(self, task: Task, state: State, key: Array) -> State:
        counts = task.batch.blocks.counts
        tokens, entries = task.batch.total((counts.sum(), (counts > 0).sum()))
        is_dense = isinstance(task.batch.blocks, RegionBlocks) | (tokens >= _WARM_TOKENS_PER_WORD * entries)
        return state.with_shared(params=self._first_params(task, state), extra={"warm": is_dense})

    def _first_params(self, task: Task, state: State) -> Sites:
        """A CTM starts from the topics of LDA. From random ones, μ and Σ starve most topics before they form."""
        model, params = task.model, state.shared.params
        is_ctm = type(model.prior) is LogisticNormal and type(model.emission) is Words and not model.heads
        if not is_ctm or model.prior.has_categories or state.shared.memory is not None:
            return params
        lda, known = LDA(model.num_topics, smoothing=model.emission.smoothing), task.preparation.known_words
        topics = {"beta_0": params["beta_0"]}
        return params | em.plain_em(lda, topics, task.batch, known, self.iterations, self.inner_steps, INNER_TOLERANCE)

    def step(self, task: Task, state: State) -> tuple[State, Info]:
        model, batch, shared, local = task.model, task.batch, state.shared, state.local
        known, segments, warm = task.preparation.known_words, em.segments_of(batch.blocks), shared.extra["warm"]
        prior = em.prior_updates(model, shared.params)
        guide = select(warm, local.guide, prior.start(batch.lengths))
        posterior, statistics, bound = weighted_e_step(model, shared.params, batch, local, guide, self.inner_steps)
        force = jnp.abs(local.tilt).sum() + jnp.abs(local.pull).sum()
        statistics, bound, force = batch.total((statistics, bound, force))
        bound = (bound + em.log_prior(model, shared.params, known, segments)) / num_tokens(batch)
        if shared.memory is not None:
            statistics = jax.tree.map(jnp.add, statistics, shared.memory)
        params = em.m_step(model, shared.params, statistics, known, segments)
        new, loss = self.dual_step(task, state.with_shared(params=params), posterior, prior.mean_mix(posterior.guide))

        # Without a tilt this is plain EM. If restarting lost ground, continue from the last guides instead,
        # which cannot.
        previous = shared.history.bound[shared.iteration - 1]
        lost = ~warm & (force == 0) & (shared.iteration > 0) & (bound < previous) & (shared.memory is None)
        new = select(lost, state, new).with_shared(extra={"warm": warm | lost})
        return new, Info(jnp.where(lost, previous, bound), loss, ~lost)

    def dual_step(self, task: Task, state: State, posterior: em.Posterior, empty_mix: Array) -> tuple[State, Any]:
        """Updates the heads on the new posterior, and moves the tilt towards their gradient."""
        topics, old = heads.mean_assignment(posterior, empty_mix), state.local
        state = state.with_local(guide=posterior.guide, topics=topics, bounds=posterior.bounds)
        state, (tilt, pull), loss = heads.update_heads(
            task, state, self.dual_steps, heads.assignment_covariance(posterior)
        )
        tilt, pull = old.tilt + self.damping * (tilt - old.tilt), old.pull + self.damping * (pull - old.pull)
        return state.with_local(tilt=tilt, pull=pull), loss


def num_tokens(batch: Batch) -> Array:
    return jnp.maximum(batch.total((batch.lengths * batch.present).sum()), 1e-30)
