"""End-to-end training: the heads' losses, differentiated through label-free inference."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from mmjax._data.arrays import is_traced
from mmjax._data.blocks import Blocks
from mmjax._data.vectors import unit
from mmjax._errors import InputError
from mmjax.inference import _em as em
from mmjax.inference._batch import Batch
from mmjax.inference._heads import solving as heads
from mmjax.inference._methods.coordinate import require_closed_form, require_free_topics
from mmjax.inference._methods.interface import Info, Method, Number, count_field, length_field, number_field
from mmjax.inference._state import State, Task
from mmjax.inference._updates.ascent import Ascent, cosine
from mmjax.inference._updates.program import Program
from mmjax.inference._updates.tokens import LOWEST_PROBABILITY
from mmjax.inference._updates.tracing import Sites


def _free(name: str, topics: Array) -> Array:
    """With entries of about 1, which suits Adam's steps."""
    return topics * topics.shape[-1] ** 0.5 if name == "directions" else jnp.log(topics)


def _constrained(name: str, free: Array) -> Array:
    return unit(free) if name == "directions" else jnp.maximum(jax.nn.softmax(free), LOWEST_PROBABILITY)


def thinned(batch: Batch, share: Number, key: Array) -> Batch:
    """Leaves out a random `share` of each document's distinct words, and scales the others up to make good for them.

    A document's number and a word's are added modulo 1, which is as random for each pair in any layout.
    """
    blocks, (document_key, word_key) = batch.blocks, jax.random.split(key)
    ones = blocks.with_counts(jnp.ones_like(blocks.counts))
    by_document = ones.scaled(batch.uniform(document_key, ()), jnp.ones(blocks.num_words))
    by_word = ones.scaled(jnp.ones(len(batch)), jax.random.uniform(word_key, (blocks.num_words,), jnp.float32))
    is_kept = (by_document.counts + by_word.counts) % 1 >= share
    return dataclasses.replace(batch, blocks=blocks.with_counts(blocks.counts * is_kept / (1 - share)))


class EndToEnd(Method):
    """Adam on the topics' logits, for the bound plus the heads' factors at label-free topic mixes.

    The heads are solved anew before each gradient step. At their optimum the gradient of a factor with fixed
    weights and duals is the gradient of the whole hinge. Labels never enter inference, so nothing leaks. The
    prior's parameters follow their closed-form updates.

    Attributes:
        inference_steps: The inner steps that are unrolled. Prediction takes as many.
        warm_up: Iterations of plain EM before the first gradient step.
        dropout: The share of each document's words that an iteration leaves out, so that none is learned by heart.
    """

    iterations: int = count_field("iterations", 60)
    tolerance: Number = number_field("tolerance", 1e-4)
    inference_steps: int = length_field("inference_steps", 15)
    warm_up: int = count_field("warm_up", 10)
    dual_steps: int = count_field("dual_steps", 30)
    learning_rate: Number = number_field("learning_rate", 0.05)
    dropout: Number = number_field("dropout", 0.0)

    def check(self, program: Program, blocks: Blocks) -> None:
        require_closed_form(self, program)
        require_free_topics(self, program)
        model = program.model
        if not model.heads:
            raise InputError(
                "End-to-end training differentiates the heads, and this model has none. Use another method."
            )
        if model.prior.has_categories or blocks.has_objects():
            raise InputError(
                "End-to-end training keeps labels out of inference, where categories and objects need them. "
                "Use method='coordinate'."
            )
        if getattr(model.prior, "solver", None) == "lbfgs":
            raise InputError("The line search of L-BFGS cannot be differentiated. Use solver='newton'.")
        if not is_traced(self.dropout) and self.dropout >= 1:
            raise InputError(f"dropout is {self.dropout}, which leaves no words. It must be under 1.")
        if not is_traced(self.dropout) and self.dropout > 0 and not blocks.are_words:
            raise InputError("dropout leaves words out, and these documents have vectors or regions. Give none.")

    def warmed_up(self, task: Task, params: Sites) -> Sites:
        known = task.preparation.known_words
        steps = jnp.minimum(self.inference_steps, self._inference_limit)
        return em.plain_em(task.program, params, task.batch, known, self.warm_up, steps, None)

    def start(self, task: Task, state: State) -> State:
        names = set(state.shared.params) - set(task.program.recipe.prior_params)
        return state.with_shared(kept=Ascent.at({name: _free(name, state.shared.params[name]) for name in names}))

    def step(self, task: Task, state: State[Ascent, None]) -> tuple[State, Info]:
        program, batch, shared, known = task.program, task.batch, state.shared, task.preparation.known_words
        mix = program.mix(shared.params, batch.covariates)
        if batch.blocks.are_words:
            batch = thinned(batch, self.dropout, jax.random.fold_in(state.key(5), shared.iteration))

        def topics_at(logits: Sites) -> Sites:
            return {name: _constrained(name, value) for name, value in logits.items()}

        def infer(logits: Sites) -> Any:
            params = shared.params | topics_at(logits)
            posterior = em.e_step(
                program, params, batch, self.inference_steps, None, differentiable=True, limit=self._inference_limit
            )[0]
            bound = posterior.bounds[:, 0] @ batch.weight + program.log_prior(params, known) / batch.num_shards()
            return (heads.mean_assignment(posterior, mix.mean_mix(posterior.guide)), bound), posterior

        linearised: Any = jax.vjp(infer, shared.kept.free, has_aux=True)
        (topics, bound), pull_back, posterior = linearised
        state = state.with_local(guide=posterior.guide, topics=topics, bounds=posterior.bounds)
        state, (tilt, _), loss = heads.update_heads(task, state, self.dual_steps, root=task.model.refit)
        gradient = batch.total(pull_back((tilt * (batch.weight * batch.lengths)[:, None], jnp.ones(())))[0])
        rate = self.learning_rate * cosine(shared.iteration, self.iterations, 0.1)
        ascent = shared.kept.step(gradient, shared.iteration, rate)
        prior = program.best_prior(shared.params, batch.total(mix.statistics(posterior.guide, batch.weight[:, None])))
        state = state.with_shared(params=prior | topics_at(ascent.free), kept=ascent)
        return state, Info(batch.total(bound) / batch.num_tokens(), loss)
