"""End-to-end training: the heads' losses, differentiated through label-free inference."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from mmjax._data.blocks import Blocks, RegionBlocks
from mmjax._errors import InputError
from mmjax.inference import _em as em
from mmjax.inference import _heads as heads
from mmjax.inference._coordinate import num_tokens, require_closed_form
from mmjax.inference._method import Info, Method, Number, Task, count_field, number_field
from mmjax.inference._state import Sites, State
from mmjax.models import TopicModel


class EndToEnd(Method):
    """Adam on the topics' logits, for the bound plus the heads' factors at label-free topic mixes.

    The heads are solved anew before each gradient step. At their optimum the gradient of a factor with fixed
    weights and duals is the gradient of the whole hinge. Labels never enter inference, so nothing leaks. The
    prior's parameters follow their closed-form updates.

    Attributes:
        inference_steps: The inner steps that are unrolled. Prediction takes as many.
        warm_up: Iterations of plain EM before the first gradient step.
    """

    iterations: int = count_field("iterations", 60)
    tolerance: Number = number_field("tolerance", 1e-4)
    inference_steps: int = count_field("inference_steps", 15)
    warm_up: int = count_field("warm_up", 10)
    dual_steps: int = count_field("dual_steps", 30)
    learning_rate: Number = number_field("learning_rate", 0.05)

    def check(self, model: TopicModel, blocks: Blocks) -> None:
        require_closed_form(self, model)
        if not model.heads:
            raise InputError(
                "End-to-end training differentiates the heads, and this model has none. Use another method."
            )
        if model.prior.has_categories or (isinstance(blocks, RegionBlocks) and blocks.objects is not None):
            raise InputError(
                "End-to-end training keeps labels out of inference, where categories and objects need them. "
                "Use method='coordinate'."
            )
        if getattr(model.prior, "solver", None) == "lbfgs":
            raise InputError("The line search of L-BFGS cannot be differentiated. Use solver='newton'.")

    def _optimiser(self) -> Any:
        import optax

        decay = optax.cosine_decay_schedule(1.0, self.iterations, 0.1)
        return optax.adam(lambda count: self.learning_rate * decay(count), b2=0.99)

    def start(self, task: Task, state: State, key: Array) -> State:
        params, known = state.shared.params, task.preparation.known_words
        params = em.plain_em(task.model, params, task.batch, known, self.warm_up, self.inference_steps, None)
        logits = {name: jnp.log(value) for name, value in params.items() if name.startswith("beta")}
        return state.with_shared(params=params, extra=(logits, self._optimiser().init(logits)))

    def step(self, task: Task, state: State) -> tuple[State, Info]:
        import optax

        model, batch = task.model, task.batch
        known, segments = task.preparation.known_words, em.segments_of(batch.blocks)
        (logits, moments), prior = state.shared.extra, em.prior_updates(model, state.shared.params)

        def topics_at(logits: Sites) -> Sites:
            return {name: jnp.maximum(jax.nn.softmax(value), em.LOWEST_PROBABILITY) for name, value in logits.items()}

        def infer(logits: Sites) -> Any:
            params = state.shared.params | topics_at(logits)
            posterior = em.e_step(model, params, batch, self.inference_steps, None)[0]
            penalty = em.log_prior(model, params, known, segments) / batch.num_shards()
            bound = (posterior.bounds[:, 0] * batch.present).sum() + penalty
            return (heads.mean_assignment(posterior, prior.mean_mix(posterior.guide)), bound), posterior

        linearised: Any = jax.vjp(infer, logits, has_aux=True)
        (topics, bound), pull_back, posterior = linearised
        state = state.with_local(topics=topics, bounds=posterior.bounds)
        state, (tilt, _), loss = heads.update_heads(task, state, self.dual_steps, root=model.refit)
        gradient = batch.total(pull_back((-tilt * batch.lengths[:, None], -jnp.ones(())))[0])
        change, moments = self._optimiser().update(gradient, moments)
        logits = optax.apply_updates(logits, change)
        statistics = batch.total(prior.statistics(posterior.guide, batch.present[:, None].astype(float)))
        state = state.with_shared(params=prior.maximise(statistics) | topics_at(logits), extra=(logits, moments))
        return state, Info(batch.total(bound) / num_tokens(batch), loss)
