"""The global step for parameters without a closed form: Adam on the terms of the bound that hold them."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from mmjax.inference import _tracing as tracing
from mmjax.inference._em import Expectations, Statistics
from mmjax.inference._state import Task
from mmjax.inference._tracing import Sites
from mmjax.inference._updates.ascent import Ascent


def start_ascent(task: Task, params: Sites) -> Ascent:
    learned = {name: params[name] for name in task.program.recipe.learned}
    return Ascent.at(
        tracing.unconstrain(tracing.constraint_maps(task.program.trace(params)), learned) if learned else {}
    )


def _objective(task: Task, params: Sites, statistics: Statistics, expectations: Expectations) -> Array:
    """This shard's part. What earlier mini-batches could not leave as sums, this one stands in for."""
    program, batch = task.program, task.batch
    summed: Any = program.log_prior(params, task.preparation.known_words)
    own: Any = 0.0
    for name, view in program.views.items():
        if not view.recipe.closed_topics:
            gathered = statistics.views[name], expectations.assignments[name], batch.views[name]
            on_sums, on_assignments = view.updates(params).expected_log_likelihood(*gathered)
            summed, own = summed + on_sums, own + on_assignments
    if expectations.prior:
        own += program.mix(params, batch.covariates).expected_log_prior(expectations.prior)
    return summed / batch.num_shards() + own / task.share


def ascend(
    task: Task,
    params: Sites,
    ascent: Ascent,
    gathered: tuple[Statistics, Expectations],
    taken: ArrayLike,
    steps: Any,
    rate: ArrayLike,
) -> tuple[Sites, Ascent]:
    """Takes `steps` steps after `taken` others. The statistics are those of all shards."""
    if not ascent.free:
        return params, ascent
    maps = tracing.constraint_maps(task.program.trace(params))

    def step(index: Array, ascent: Ascent) -> Ascent:
        gradient = jax.grad(lambda free: _objective(task, params | tracing.constrain(maps, free), *gathered))(
            ascent.free
        )
        return ascent.step(task.batch.total(gradient), taken + index, rate * jnp.sqrt(task.share))

    ascent = jax.lax.fori_loop(0, steps, step, ascent)
    return params | tracing.constrain(maps, ascent.free), ascent
