"""Collapsed variational inference to zeroth order (CVB0; Teh et al. 2006, Asuncion et al. 2009)."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from mmjax._data.blocks import Blocks
from mmjax._errors import InputError
from mmjax.inference import _em as em
from mmjax.inference._batch import by_slot
from mmjax.inference._coordinate import CoordinateAscent, num_tokens
from mmjax.inference._method import Info, Task, count_field
from mmjax.inference._state import State
from mmjax.models import Dirichlet, TopicModel, Words
from mmjax.models._emissions import Tokens


class Collapsed(CoordinateAscent):
    """θ and β are integrated out, and each token's φ follows from the counts of all the other tokens.

    Unlike coordinate ascent it stores φ: one number for each topic and each non-zero count (each count at all
    in a dense corpus). `History.bound` is the uncollapsed bound at its φ, which it does not itself maximise.
    """

    inner_steps: int = count_field("inner_steps", 3)

    def check(self, model: TopicModel, blocks: Blocks) -> None:
        if type(model.prior) is not Dirichlet or type(model.emission) is not Words:
            raise InputError(
                "Collapsed inference integrates out a Dirichlet over the topics of single words, which "
                f"{type(model.prior).__name__} with {type(model.emission).__name__} does not have. Use another method."
            )
        if model.prior.learn_alpha:
            raise InputError(
                "Newton's method for alpha needs the guide over θ that collapsed inference integrates out. "
                "Fix alpha, or use another method."
            )

    def start(self, task: Task, state: State, key: Array) -> State:
        blocks = task.batch.blocks
        table = em.word_table(task.model, state.shared.params, blocks)
        phi = table[Tokens.of(blocks).observed]
        phi = (phi / phi.sum(-1, keepdims=True)).reshape(*blocks.counts.shape, -1)

        def add(total: Array, item: Any) -> tuple[Array, None]:
            return _add_counts(total, Tokens.of(item[0]), *item[1:]), None

        counts = jax.lax.scan(add, jnp.zeros_like(table), (blocks, phi, task.batch.by_block(task.batch.present)))[0]
        return state.with_shared(extra=task.batch.total(counts)).with_local(extra=phi)

    def step(self, task: Task, state: State) -> tuple[State, Info]:
        model, batch, params = task.model, task.batch, state.shared.params
        known, segments = task.preparation.known_words, em.segments_of(batch.blocks)
        prior, table = em.prior_updates(model, params), em.word_table(model, params, batch.blocks)
        smoothing, word_topic = model.emission.smoothing, state.shared.extra
        topic_sizes = word_topic.sum(0) + smoothing * known.sum()

        def visit(total: Array, item: Any) -> tuple[Array, Any]:
            block, phi, tilt, present = item
            tokens = Tokens.of(block)
            # A weight below 1 is less than a whole token to leave out.
            one = jnp.minimum(tokens.counts, 1)[..., None]
            own = one * phi * present[tokens.document, None, None]
            emission = jnp.maximum(word_topic[tokens.observed] - own, 0) + smoothing
            emission /= jnp.maximum(topic_sizes - own, smoothing)
            emission *= jnp.exp(em.clipped_logits(tilt))[tokens.document, None]

            def update(_: int, phi: Array) -> Array:
                others = jnp.maximum(tokens.by_document(phi)[tokens.document, None] - one * phi, 0)
                phi = (others + prior.alpha) * emission
                return phi / (phi.sum(-1, keepdims=True) + 1e-37)

            phi = jax.lax.fori_loop(0, self.inner_steps, update, phi)
            words = tokens.by_document((phi * jnp.log(table[tokens.observed] / (phi + 1e-30))).sum(-1))
            moment = tokens.by_document(phi[..., None] * phi[..., None, :])[:, None] if needs_moment else None
            counts = tokens.by_document(phi)[:, None]
            return _add_counts(total, tokens, phi, present), (phi, counts, words[:, None], moment)

        needs_moment = any(head.needs_covariance for head in model.heads)
        items = batch.blocks, state.local.extra, *batch.by_block((state.local.tilt, batch.present))
        word_topic, (phi, *per_document) = jax.lax.scan(visit, jnp.zeros_like(word_topic), items)
        counts, words, moment = by_slot(per_document)
        guide = prior.update({}, counts)
        posterior = em.Posterior(guide, counts, words + prior.bound(guide, counts), moment)
        weights = batch.present[:, None].astype(float)
        statistics, bound = batch.total(
            (em.Statistics(prior.statistics(guide, weights), word_topic), (weights * posterior.bounds).sum())
        )
        bound = (bound + em.log_prior(model, params, known, segments)) / num_tokens(batch)
        state = state.with_shared(
            params=em.m_step(model, params, statistics, known, segments), extra=statistics.word_topic
        )
        state, loss = self.dual_step(task, state.with_local(extra=phi), posterior, prior.mean_mix(guide))
        return state, Info(bound, loss)


def _add_counts(total: Array, tokens: Tokens, phi: Array, present: Array) -> Array:
    return total.at[tokens.observed].add((tokens.counts * present[tokens.document, None])[..., None] * phi)
