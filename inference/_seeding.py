"""The first parameters."""

import jax.numpy as jnp
from jaxtyping import Array

from mmjax.inference._em import Expectations, Statistics
from mmjax.inference._gradient_step import ascend, start_ascent
from mmjax.inference._latent.summaries import SUMMARIES
from mmjax.inference._reading.sites import is_changed
from mmjax.inference._state import Task
from mmjax.inference._tokens.seeds import steering
from mmjax.inference._tracing import Sites

# Parameters without a closed form take these steps of Adam towards the seeds, since equal topics would stay equal.
_STEPS_TO_THE_SEEDS = 100
_RATE_TO_THE_SEEDS = 0.1


def _blended(sums: Array, others: Array, shares: Array) -> Array:
    """Each topic gets its share from the `others`, which are scaled to the size of its `sums`."""
    return (1 - shares) * sums + shares * others * jnp.abs(sums).sum(0) / (jnp.abs(others).sum(0) + 1e-30)


def seeded(task: Task, params: Sites, key: Array) -> Sites:
    """An M-step from each view's random seeds, or without a closed form, Adam towards them."""
    batch, statistics, assignments = task.batch, {}, {}
    for name, view in task.program.views.items():
        sums, shares = view.start(batch, key)
        statistics[name] = batch.total(sums)
        if type(view) in SUMMARIES and (steered := steering(batch, view.num_topics)) is not None:
            statistics[name] = _blended(statistics[name], batch.total(view.sums(batch, steered[0])), steered[1])
        assignments[name] = shares.reshape(len(batch.views.document), -1, *shares.shape[1:])
        if not is_changed(view, "topics"):
            params = params | view.best_params(statistics[name], task.preparation.known_words[name])
    if task.program.recipe.closed_topics:
        return params
    seeds = Statistics({}, statistics), Expectations({}, assignments)
    return ascend(task, params, start_ascent(task, params), seeds, 0, _STEPS_TO_THE_SEEDS, _RATE_TO_THE_SEEDS)[0]
