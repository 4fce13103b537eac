"""The one training loop, as pure functions over one shard: `init`, then `run` any number of times."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool

from mmjax.inference import _em as em
from mmjax.inference import _heads as heads
from mmjax.inference._batch import Batch
from mmjax.inference._coordinate import weighted_e_step
from mmjax.inference._factors import check_head
from mmjax.inference._method import Method, Task
from mmjax.inference._preparation import learn_preparation
from mmjax.inference._seeding import default_prior_params, num_categories, seed_topics
from mmjax.inference._state import History, Local, Shared, Sites, State, all_finite, select
from mmjax.models import TopicModel
from mmjax.models._program import updated


class Earlier(NamedTuple):
    """What the mini-batches so far leave to the next."""

    params: Sites
    statistics: em.Statistics
    known_words: Bool[Array, "words"]


def make_task(model: TopicModel, batch: Batch, earlier: Earlier | None = None) -> Task:
    preparation = learn_preparation(batch, "words" in (model.features or ()))
    if earlier is not None:
        preparation = dataclasses.replace(preparation, known_words=preparation.known_words | earlier.known_words)
    resolved = tuple(
        updated(head, {"tau": head.strength * preparation.mean_length}) if head.tau is None else head
        for head in model.heads
    )
    return Task(updated(model, {"heads": resolved}), preparation, preparation.apply(batch))


def init(task: Task, method: Method, key: Array, earlier: Earlier | None = None) -> State:
    """The state before the first iteration."""
    model, batch = task.model, task.batch
    seed_key, method_key = jax.random.split(key)
    if earlier is not None:
        params = earlier.params
    else:
        params = default_prior_params(model, batch) | seed_topics(model, batch, task.preparation.known_words, seed_key)
    guide = em.prior_updates(model, params).start(batch.lengths) if em.has_local_updates(model) else {}
    topics = jnp.zeros((len(batch), model.num_topics))
    bounds = jnp.zeros((len(batch), num_categories(model, batch)))
    scaling = heads.topic_scaling(topics, batch, root=False)
    documents = heads.view(batch, topics, bounds, scaling, root=False)
    for head in model.heads:
        check_head(head, documents)
    fits = [heads.start_head(head, documents, batch) for head in model.heads]
    shared = Shared(
        params=params,
        heads=tuple(fit.params for fit in fits),
        solvers=tuple(fit.solver for fit in fits),
        topic_scaling=scaling,
        iteration=jnp.zeros((), jnp.int32),
        converged=jnp.array(False),
        diverged=jnp.array(False),
        history=History(*jnp.zeros((3, method.iterations))),
        memory=None if earlier is None else earlier.statistics,
    )
    local = Local(guide, topics, bounds, tilt=topics, pull=bounds, duals=tuple(fit.duals for fit in fits))
    return method.start(task, State(shared, local), method_key)


def is_finished(shared: Shared, method: Method) -> Array:
    return shared.converged | shared.diverged | (shared.iteration >= method.iterations)


def run(task: Task, method: Method, state: State, steps: ArrayLike) -> State:
    """Takes up to `steps` iterations. It stops early on convergence, and at the last finite state."""
    last = state.shared.iteration + steps

    def iterate(state: State) -> State:
        new, info = method.step(task, state)
        movement = task.batch.mean(jnp.abs(new.local.topics - state.local.topics).sum(-1) / 2)
        record = History(*(jnp.asarray(value, float) for value in (info.bound, movement, info.head_loss)))
        broken = ~all_finite((record, new.shared.params, new.shared.heads, new.local.tilt, new.local.pull))
        # Later entries repeat this one, so a history that ends early holds no gaps.
        later = jnp.arange(method.iterations) >= state.shared.iteration
        new = new.with_shared(
            history=select(later, record, state.shared.history),
            iteration=state.shared.iteration + 1,
            converged=(movement < method.tolerance) & info.may_stop,
        )
        return select(task.batch.total(broken.astype(int)) > 0, state.with_shared(diverged=jnp.array(True)), new)

    def unfinished(state: State) -> Array:
        return ~is_finished(state.shared, method) & (state.shared.iteration < last)

    return jax.lax.while_loop(unfinished, iterate, state)


def remember(task: Task, state: State) -> Earlier:
    """Adds this mini-batch's statistics to those of the earlier ones."""
    model, batch, shared, known = task.model, task.batch, state.shared, task.preparation.known_words
    statistics = batch.total(weighted_e_step(model, shared.params, batch, state.local, state.local.guide, 1)[1])
    if shared.memory is not None:
        statistics = jax.tree.map(jnp.add, statistics, shared.memory)
    return Earlier(em.m_step(model, shared.params, statistics, known, em.segments_of(batch.blocks)), statistics, known)
