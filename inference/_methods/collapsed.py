"""Collapsed variational inference to zeroth order (CVB0; Teh et al. 2006, Asuncion et al. 2009)."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from mmjax._data.views import Views
from mmjax._errors import InputError
from mmjax.inference import _em as em
from mmjax.inference._batch import by_slot
from mmjax.inference._defaults import Settings
from mmjax.inference._methods.coordinate import CoordinateAscent, code_names, require_closed_form
from mmjax.inference._methods.interface import Info, Method
from mmjax.inference._reading.program import Program
from mmjax.inference._state import State, Task
from mmjax.inference._tokens.words import WordKind
from mmjax.models._tokens import Tokens


class Collapsed(CoordinateAscent):
    """θ and β are integrated out, and each token's φ follows from the counts of all the other tokens.

    Unlike coordinate ascent it stores φ: one number for each topic and each non-zero count (each count at all
    in a dense corpus). `History.bound` is the uncollapsed bound at its φ, which it does not itself maximise.
    """

    def _defaults(self, program: Program, row: Settings, is_tfidf: ArrayLike) -> Settings:
        return Method._defaults(self, program, row, is_tfidf)._replace(inner_steps=3)

    def _check(self, program: Program, views: Views) -> None:
        model, recipe = program.model, program.recipe
        view, *others = recipe.views
        are_words = view.kind is WordKind and view.likelihood == "closed" and not others
        if recipe.mix != "dirichlet" or not are_words or model.prior.has_categories:
            raise InputError(
                "Collapsed inference integrates out a Dirichlet over the topics of one view of words, which "
                f"{code_names(model)} does not have. Use another method."
            )
        require_closed_form(self, program)
        if recipe.prior_params:
            raise InputError(
                "Newton's method for alpha needs the guide over θ that collapsed inference integrates out. "
                "Fix alpha, or use another method."
            )

    def _left_out(self, task: Task) -> dict[str, WordKind]:
        return {}

    def _start(self, task: Task, state: State) -> State:
        blocks, num_topics = task.batch.blocks, task.model.num_topics
        table = _table(task, state)
        prior: Any = task.program.mix(state.shared.params, task.batch.covariates)
        tokens, shares = (
            Tokens.of(blocks, num_topics),
            jnp.broadcast_to(prior.first_shares(), state.local.guide["gamma"].shape),
        )
        phi = table[tokens.observed] * shares[tokens.document]
        phi = (phi / phi.sum(-1, keepdims=True)).reshape(*blocks.counts.shape, -1)

        def add(total: Array, item: Any) -> tuple[Array, None]:
            return _add_counts(total, Tokens.of(item[0], num_topics), *item[1:]), None

        counts = jax.lax.scan(add, jnp.zeros_like(table), (blocks, phi, task.batch.by_block(task.batch.weight)))[0]
        return state.with_shared(kept=task.batch.total(counts)).with_local(kept=phi)

    def _step(self, task: Task, state: State[Any, Any]) -> tuple[State, Info]:
        """It keeps the counts of words by topics, and each token's φ."""
        program, model, batch, params = task.program, task.model, task.batch, state.shared.params
        known, prior, table = task.preparation.known_words, program.mix(params, batch.covariates), _table(task, state)
        view, word_topic, (is_known,) = program.view(), state.shared.kept, known.values()
        smoothing = view.emission.smoothing
        topic_sizes = word_topic.sum(0) + smoothing * is_known.sum()

        def visit(total: Array, item: Any) -> tuple[Array, Any]:
            block, phi, alpha, tilt, weight = item
            tokens = Tokens.of(block, model.num_topics)
            # A weight below 1 is less than a whole token to leave out.
            one = jnp.minimum(tokens.counts, 1)[..., None]
            own = one * phi * jnp.minimum(weight, 1)[tokens.document, None, None]
            emission = jnp.maximum(word_topic[tokens.observed] - own, 0) + smoothing
            emission /= jnp.maximum(topic_sizes - own, smoothing)
            emission *= jnp.exp(em.clipped_logits(tilt))[tokens.document, None]

            def update(_: int, phi: Array) -> Array:
                others = jnp.maximum(tokens.by_document(phi)[tokens.document, None] - one * phi, 0)
                phi = (others + alpha[tokens.document]) * emission
                return phi / (phi.sum(-1, keepdims=True) + 1e-37)

            phi = jax.lax.fori_loop(0, self.inner_steps, update, phi)
            words = tokens.by_document((phi * jnp.log(table[tokens.observed] / (phi + 1e-30))).sum(-1))
            moment = tokens.by_document(phi[..., None] * phi[..., None, :])[:, None] if needs_moment else None
            counts = tokens.by_document(phi)[:, None]
            return _add_counts(total, tokens, phi, weight), (phi, counts, words[:, None], moment)

        needs_moment = any(head.needs_covariance for head in model.heads)
        alpha = jnp.broadcast_to(prior.centre, (len(batch), 1, model.num_topics))
        items = batch.blocks, state.local.kept, *batch.by_block((alpha, state.local.tilt, batch.weight))
        word_topic, (phi, *per_document) = jax.lax.scan(visit, jnp.zeros_like(word_topic), items)
        counts, words, moment = by_slot(per_document)
        guide = prior.update({}, counts)
        posterior = em.Posterior(guide, counts, words + prior.bound(guide, counts), moment, prior.logits(guide))
        word_topic, bound = batch.total((word_topic, batch.weight @ posterior.bounds[:, 0]))
        bound = (bound + program.log_prior(params, known)) / batch.num_tokens()
        state = state.with_shared(params=params | view.best_params(word_topic, is_known), kept=word_topic)
        state, loss = self._dual_step(task, state.with_local(kept=phi), posterior, prior.mean_mix(guide))
        return state, Info(bound, loss)


def _table(task: Task, state: State) -> Array:
    view = task.program.view()
    assert isinstance(view, WordKind)
    return view.table(state.shared.params)


def _add_counts(total: Array, tokens: Tokens, phi: Array, weight: Array) -> Array:
    return total.at[tokens.observed].add((tokens.counts * weight[tokens.document, None])[..., None] * phi)
