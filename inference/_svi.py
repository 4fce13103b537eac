"""Stochastic variational inference on the NumPyro program, for parts that have no closed-form updates."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpyro
from jaxtyping import Array
from numpyro import handlers
from numpyro.infer import Trace_ELBO

from mmjax._data.blocks import Blocks, RegionBlocks
from mmjax._errors import InputError
from mmjax.inference import _heads as heads
from mmjax.inference._coordinate import num_tokens
from mmjax.inference._em import pseudo_counts, segments_of
from mmjax.inference._method import Info, Method, Number, Task, count_field, number_field
from mmjax.inference._state import Sites, State
from mmjax.models import Documents, TopicModel
from mmjax.models._emissions import Tokens


def programs(task: Task, documents: Documents) -> tuple[Any, Any]:
    """The model and the guide of this shard, with z summed out and the padding masked."""
    model, batch = task.model, task.batch
    tokens = Tokens.of(batch.blocks)
    tokens = dataclasses.replace(tokens, counts=tokens.counts * batch.present[tokens.document, None])
    masks = [batch.observed(head.predicts) for head in model.heads]

    def smoothed_model() -> None:
        model._model(tokens, documents, masks, sum_out=True)
        topics = model.emission.topics(model.num_topics, tokens.segments)
        weights = pseudo_counts(model, task.preparation.known_words, segments_of(batch.blocks))
        numpyro.factor("smoothing", (jnp.log(topics + 1e-30) @ weights).sum())

    return _PerShard(smoothed_model, batch), _PerShard(lambda: model._guide(tokens, sum_out=True), batch)


class _PerShard(numpyro.primitives.Messenger):
    """Masks the prior's sites of absent documents, and shares scalar factors out among the shards."""

    def __init__(self, fn: Any, batch: Any) -> None:
        super().__init__(fn)
        self.batch = batch

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] == "sample":
            in_plate = any(frame.name == "documents" for frame in msg["cond_indep_stack"])
            weight = self.batch.present if in_plate else 1.0 if msg["fn"].batch_shape else 1 / self.batch.num_shards()
            msg["scale"] = weight * (1.0 if msg.get("scale") is None else msg["scale"])


class SVI(Method):
    """Adam on NumPyro's `Trace_ELBO`, over the parameters of the prior, the emission and the guide.

    The heads and their duals are updated as in coordinate ascent, once in each iteration.

    Attributes:
        steps: The gradient steps in one iteration.
    """

    steps: int = count_field("steps", 20)
    dual_steps: int = count_field("dual_steps", 15)
    learning_rate: Number = number_field("learning_rate", 0.1)

    def check(self, model: TopicModel, blocks: Blocks) -> None:
        if model.prior.has_categories:
            raise InputError(
                "SVI infers each document under one prior, not under each category's. Use method='coordinate'."
            )
        if isinstance(blocks, RegionBlocks) and blocks.objects is not None:
            raise InputError("SVI does not confine regions to their objects' topics. Use method='coordinate'.")

    def _optimiser(self) -> Any:
        import optax

        decay = optax.cosine_decay_schedule(1.0, self.iterations * self.steps, 0.05)
        return optax.adam(lambda count: self.learning_rate * decay(count), b2=0.99)

    def _traces(self, task: Task, state: State, values: Sites, key: Array) -> tuple[Any, Any]:
        model, guide = programs(task, self._documents(task, state))
        guide_trace = handlers.trace(handlers.seed(handlers.substitute(guide, values), key)).get_trace()
        model = handlers.replay(handlers.seed(handlers.substitute(model, values), key), guide_trace)
        return handlers.trace(model).get_trace(), guide_trace

    def _documents(self, task: Task, state: State) -> Documents:
        return heads.view(task.batch, state.local.topics, state.local.bounds, state.shared.topic_scaling, False)

    def start(self, task: Task, state: State, key: Array) -> State:
        model_trace, guide_trace = self._traces(task, state, state.shared.params, key)
        sites = [
            {
                name: jnp.asarray(site["value"], float)
                for name, site in trace.items()
                if site["type"] == "param" and "/" not in name
            }
            for trace in (model_trace, guide_trace)
        ]
        maps = heads.constraint_maps(model_trace | guide_trace)
        shared, local = ((free, self._optimiser().init(free)) for free in (heads.unconstrain(maps, s) for s in sites))
        # Adam's step counts are scalars, which cannot be split over devices.
        local = jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (len(task.batch),)) if not leaf.ndim else leaf, local)
        return state.with_shared(params=sites[0], extra=(shared, jax.random.key_data(key))).with_local(
            guide={}, extra=local
        )

    def step(self, task: Task, state: State) -> tuple[State, Info]:
        import optax

        batch, documents, optimiser = task.batch, self._documents(task, state), self._optimiser()
        shared, key_data = state.shared.extra
        local = (
            state.local.extra[0],
            jax.tree.map(lambda leaf: leaf[0] if leaf.dtype == jnp.int32 else leaf, state.local.extra[1]),
        )
        key = jax.random.fold_in(jax.random.wrap_key_data(key_data), state.shared.iteration)
        key = jax.random.fold_in(key, batch.index[0])
        fixed = heads.scoped_sites(task.model, state, documents)
        model_trace, guide_trace = self._traces(task, state, state.shared.params, key)
        maps, size = heads.constraint_maps(model_trace | guide_trace), num_tokens(batch)

        def loss(free: tuple[Sites, Sites], key: Array) -> Array:
            return Trace_ELBO().loss(key, heads.constrain(maps, free[0] | free[1]) | fixed, *programs(task, documents))

        def descend(carry: Any, key: Array) -> tuple[Any, Array]:
            value, (on_shared, on_local) = jax.value_and_grad(loss)((carry[0][0], carry[1][0]), key)
            moved = []
            for (free, moments), gradient in zip(carry, (batch.total(on_shared), on_local), strict=True):
                change, moments = optimiser.update(gradient, moments)
                moved.append((optax.apply_updates(free, change), moments))
            return tuple(moved), batch.total(value)

        (shared, local), losses = jax.lax.scan(descend, (shared, local), jax.random.split(key, self.steps))
        params = heads.constrain(maps, shared[0])
        topics = self._traces(task, state, params | heads.constrain(maps, local[0]), key)[0]["topics"]["value"]
        local = jax.tree.map(lambda new, old: jnp.broadcast_to(new, old.shape), local, state.local.extra)
        state = state.with_shared(params=params, extra=(shared, key_data)).with_local(topics=topics, extra=local)
        state, _, head_loss = heads.update_heads(task, state, self.dual_steps)
        return state, Info(-losses.mean() / size, head_loss)
