"""The one training loop, as pure functions over one shard: `init`, then `run` any number of times."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, UInt

from mmjax._keys import from_key_data
from mmjax._loops import select
from mmjax.inference import _tracing as tracing
from mmjax.inference._batch import Batch
from mmjax.inference._heads import solving as heads
from mmjax.inference._methods.interface import Method
from mmjax.inference._start.parameters import first_params
from mmjax.inference._state import Earlier, History, Local, Shared, State, Task, all_finite
from mmjax.inference._tracing import Sites

_HELD_OUT_ONE_IN = 4


def continued(task: Task, earlier: Earlier) -> Task:
    """The task of a mini-batch that follows others."""
    preparation, size = task.preparation, task.batch.size()
    for name, known in earlier.known_words.items():
        preparation = preparation.with_view(name, known_words=preparation.known_words[name] | known)
    return dataclasses.replace(
        task, preparation=preparation, memory=earlier.statistics, share=size / (size + earlier.documents)
    )


def init(task: Task, method: Method, key_data: UInt[Array, "2"], earlier: Earlier | None, *, capacity: int) -> State:
    """The state before the first iteration. Its history has room for `capacity` of them."""
    program, model, batch = task.program, task.model, task.batch
    seed_key, param_key = from_key_data(key_data, "start"), from_key_data(key_data, "parameters")
    head_keys = [from_key_data(key_data, f"head {index}") for index in range(len(model.heads))]
    params = tracing.params_of(program.trace({}, param_key))
    params = (
        method._warmed_up(task, first_params(task, params, seed_key)) if earlier is None else params | earlier.params
    )
    guide = {} if program.recipe.mix == "other" else program.mix(params, batch.covariates).start(batch.lengths)
    topics, bounds = jnp.zeros((len(batch), model.num_topics)), jnp.zeros((len(batch), program.num_categories))
    scaling = heads.topic_scaling(topics, task, root=False)
    documents = heads.view(batch, topics, bounds, scaling, root=False)
    fits = [heads.start_head(head, documents, batch, key) for head, key in zip(model.heads, head_keys, strict=True)]
    given = earlier.heads if earlier is not None and earlier.heads else ({},) * len(fits)
    shared = Shared(
        params=params,
        heads=tuple(_carried_over(fit.params, sites) for fit, sites in zip(fits, given, strict=True)),
        solvers=tuple(fit.solver for fit in fits),
        topic_scaling=scaling,
        iteration=jnp.zeros((), jnp.int32),
        converged=jnp.array(False),
        diverged=jnp.array(False),
        history=History(*jnp.zeros((3, capacity))),
        key_data=key_data,
        kept=None,
    )
    without_held = batch.keeping(_folds(batch, jax.random.key_data(seed_key)[1]) != 0).weight
    local = Local(guide, topics, bounds, topics, bounds, tuple(fit.duals for fit in fits), without_held, None)
    return method._start(task, State(shared, local))


def _folds(batch: Batch, shift: Array) -> Array:
    """Where labels are few, chance must not decide how many of them are held out."""
    if batch.latent is None:
        return batch.folds(_HELD_OUT_ONE_IN, shift)
    strata = jnp.where(batch.latent.is_latent, batch.num_classes, batch.labels)
    return (batch.places_by(strata) + shift % _HELD_OUT_ONE_IN) % _HELD_OUT_ONE_IN


def _carried_over(fresh: Sites, earlier: Sites) -> Sites:
    """A head's earlier values, where new data has left their shapes as they were."""

    def shapes(tree: Any) -> Any:
        return jax.tree.structure(tree), [leaf.shape for leaf in jax.tree.leaves(tree)]

    return fresh | {name: value for name, value in earlier.items() if shapes(value) == shapes(fresh.get(name))}


def run(task: Task, method: Method, state: State, steps: ArrayLike) -> State:
    """Takes so many more iterations. It stops early on convergence, and at the last finite state."""
    until = state.shared.iteration + steps

    def iterate(state: State) -> State:
        new, info = method._step(task, state)
        movement = task.batch.mean(jnp.abs(new.local.topics - state.local.topics).sum(-1) / 2)
        record = History(*(jnp.asarray(value, float) for value in (info.bound, movement, info.head_loss)))
        broken = ~all_finite((record, new.shared.params, new.shared.heads, new.local.tilt, new.local.dual_weights))
        # Later entries repeat this one, so the last is always the latest, and a history that ends early has no gaps.
        capacity = len(state.shared.history.bound)
        later = jnp.arange(capacity) >= jnp.minimum(state.shared.iteration, capacity - 1)
        new = new.with_shared(
            history=select(later, record, state.shared.history),
            iteration=state.shared.iteration + 1,
            converged=(movement < method.tolerance) & info.may_stop,
        )
        return select(task.batch.total(broken.astype(int)) > 0, state.with_shared(diverged=jnp.array(True)), new)

    def unfinished(state: State) -> Array:
        return ~state.shared.converged & ~state.shared.diverged & (state.shared.iteration < until)

    return jax.lax.while_loop(unfinished, iterate, state)
