"""End-to-end training: the heads' losses, differentiated through label-free inference."""

import dataclasses
import re
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from mmjax._data.arrays import is_traced
from mmjax._data.blocks import Blocks
from mmjax._data.vectors import unit
from mmjax._data.views import Views
from mmjax._errors import InputError
from mmjax.inference import _em as em
from mmjax.inference._batch import Batch
from mmjax.inference._defaults import Settings, either
from mmjax.inference._heads import solving as heads
from mmjax.inference._methods.coordinate import require_closed_form
from mmjax.inference._methods.interface import Info, Method, Number, count_field, number_field
from mmjax.inference._reading.program import Program
from mmjax.inference._state import State, Task
from mmjax.inference._tokens.words import LOWEST_PROBABILITY, WordKind
from mmjax.inference._tracing import Sites
from mmjax.inference._updates.ascent import Ascent, cosine

# After two steps of inference a mix is still nearly linear in the words. More steps, or less dropout, overfit texts.
_ON_TEXT = Settings(iterations=25, tolerance=1e-4, warm_up=3, dual_steps=10, gap=0.02, dropout=0.75, learning_rate=0.1)
_OTHERWISE = Settings(iterations=60, tolerance=1e-4, dual_steps=30)
_STEPS_ON_TEXT, _STEPS_OTHERWISE = 2, 15

# From a parameter to unconstrained values of about 1, which suit Adam's steps, and back.
Transform = tuple[Callable[[Array], Array], Callable[[Array], Array]]
_TRANSFORMS: dict[str, Transform] = {
    r"beta_\d+": (jnp.log, lambda free: jnp.maximum(jax.nn.softmax(free), LOWEST_PROBABILITY)),
    "directions": (lambda directions: directions * directions.shape[-1] ** 0.5, unit),
}


def _transforms(program: Program) -> dict[str, Transform]:
    """Of the parameters that our own emissions declare."""
    sites = [site for view in program.recipe.views for site in view.params]
    return {site: pair for site in sites for name, pair in _TRANSFORMS.items() if re.fullmatch(f"(.*/)?{name}", site)}


def _thinned(batch: Batch, blocks: Blocks, share: ArrayLike, key: Array) -> Blocks:
    """Dropout: leaves out a random `share` of each document's distinct words, and scales the others up in their place.

    A random number for the document and one for the word are added modulo 1, which gives the same draws in any layout.
    """
    document_key, word_key = jax.random.split(key)
    ones = blocks.with_counts(jnp.ones_like(blocks.counts))
    by_document = ones.scaled(batch.uniform(document_key, ()), jnp.ones(blocks.num_words))
    by_word = ones.scaled(jnp.ones(len(batch)), jax.random.uniform(word_key, (blocks.num_words,), jnp.float32))
    is_kept = (by_document.counts + by_word.counts) % 1 >= share
    return blocks.with_counts(blocks.counts * is_kept / (1 - share))


def _views_of_words(program: Program) -> list[str]:
    return [view.name for view in program.recipe.views if view.kind is WordKind]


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

    warm_up: int = count_field("warm_up")
    dual_steps: int = count_field("dual_steps")
    learning_rate: Number = number_field("learning_rate")
    dropout: Number = number_field("dropout")

    def _defaults(self, program: Program, row: Settings, is_tfidf: ArrayLike) -> Settings:
        return either(
            is_tfidf, _ON_TEXT.with_inference_steps(_STEPS_ON_TEXT), _OTHERWISE.with_inference_steps(_STEPS_OTHERWISE)
        )

    def _check(self, program: Program, views: Views) -> None:
        require_closed_form(self, program)
        model = program.model
        if not model.heads:
            raise InputError(
                "End-to-end training differentiates the heads, and this model has none. Use another method."
            )
        if model.prior.has_categories or views.has_objects() or model._tied_views():
            raise InputError(
                "End-to-end training keeps labels out of inference, where categories, masks and topics named after "
                "tags need them. Use method='coordinate', or named=False."
            )
        if getattr(model.prior, "solver", None) == "lbfgs":
            raise InputError("The line search of L-BFGS cannot be differentiated. Use solver='newton'.")
        for site in {site for view in program.recipe.views for site in view.params} - _transforms(program).keys():
            raise InputError(f"End-to-end training does not know the range of '{site}'. Use method='coordinate'.")
        dropout = 0 if self.dropout is None or is_traced(self.dropout) else self.dropout
        if dropout >= 1:
            raise InputError(f"dropout is {dropout}, which leaves no words. It must be under 1.")
        if dropout > 0 and not _views_of_words(program):
            raise InputError("dropout leaves words out, and these documents have vectors or regions. Give none.")

    def _warmed_up(self, task: Task, params: Sites) -> Sites:
        known = task.preparation.known_words
        return em.plain_em(task.program, params, task.batch, known, self.warm_up, self.inference_steps, None)

    def _start(self, task: Task, state: State) -> State:
        free = {site: to_free(state.shared.params[site]) for site, (to_free, _) in _transforms(task.program).items()}
        return state.with_shared(kept=Ascent.at(free))

    def _step(self, task: Task, state: State[Ascent, None]) -> tuple[State, Info]:
        program, batch, shared, known = task.program, task.batch, state.shared, task.preparation.known_words
        mix = program.mix(shared.params, batch.covariates)
        key = jax.random.fold_in(state.key("dropout"), shared.iteration)
        thinned = {name: _thinned(batch, batch.views[name], self.dropout, key) for name in _views_of_words(program)}
        batch = dataclasses.replace(batch, views=Views(batch.views.blocks | thinned))

        def topics_at(logits: Sites) -> Sites:
            return {name: _transforms(program)[name][1](value) for name, value in logits.items()}

        def infer(logits: Sites) -> Any:
            params = shared.params | topics_at(logits)
            steps, unrolled = self.inference_steps, program.unrolled_steps
            posterior, _ = em.e_step(program, params, batch, steps, None, unrolled=unrolled)
            bound = posterior.bounds[:, 0] @ batch.weight + program.log_prior(params, known) / batch.num_shards()
            return (heads.mean_assignment(posterior, mix.mean_mix(posterior.guide)), bound), posterior

        linearised: Any = jax.vjp(infer, shared.kept.free, has_aux=True)
        (topics, bound), pull_back, posterior = linearised
        state = state.with_local(guide=posterior.guide, topics=topics, bounds=posterior.bounds)
        state, (tilt, _), loss = heads.update_heads(task, state, self.dual_steps, root=task.model.refit)
        gradient = batch.total(pull_back((tilt * (batch.weight * batch.lengths)[:, None], jnp.ones(())))[0])
        rate = self.learning_rate * cosine(shared.iteration, self.iterations, 0.1)
        ascent = shared.kept.step(gradient, shared.iteration, rate)
        statistics = program.prior_statistics(mix, posterior.guide, batch.weight[:, None], batch.covariates)
        prior = program.best_prior(shared.params, batch.total(statistics))
        state = state.with_shared(params=prior | topics_at(ascent.free), kept=ascent)
        return state, Info(batch.total(bound) / batch.num_tokens(), loss)
