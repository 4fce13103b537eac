"""Each document's bounds under categories that were fitted without its fold.

A category fits its own training images far better than it will fit new ones, so a head that learned from those bounds
would rely on them too much. Leaving a fold out of the last M-step is not enough, because the other images' assignments
still depend on it. So each fold is a short fit from the start, by the programs that the whole fit has compiled.
"""

import dataclasses

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from mmjax._data.arrays import is_traced
from mmjax.inference._compiling import SPLIT, WHOLE, Stage
from mmjax.inference._methods.interface import Loop, Method
from mmjax.inference._state import STATE, TASK, State, Task, has_few_documents
from mmjax.models._parts import updated

_FOLDS = 4
_SHORT_FIT = {"iterations": 4, "inner_steps": 2, "dual_steps": 1}

Bounds = Float[Array, "documents categories"]


def _folds(task: Task, state: State) -> Int[Array, "documents"]:
    return task.batch.folds(_FOLDS, jax.random.key_data(state.key("cross-fitting"))[0])


def weights_without_fold(task: Task, state: State, fold: Array) -> Float[Array, "documents"]:
    return task.batch.keeping(_folds(task, state) != fold).weight


def bounds_from_own_fold(task: Task, state: State, bounds: Bounds, by_fold: list[Bounds]) -> Bounds:
    """A class that the other folds lack has no prior there, so its documents keep the whole fit's `bounds`."""
    batch, folds = task.batch, _folds(task, state)
    sizes = batch.total(jnp.zeros((_FOLDS, batch.num_classes)).at[folds, batch.labels].add(batch.weights("labels") > 0))
    usable = batch.present & ((sizes.sum(0) - sizes)[folds, batch.labels] > 0)
    return jnp.where(usable[:, None], jnp.stack(by_fold)[folds, jnp.arange(len(batch))], bounds)


_without_fold = Stage(weights_without_fold, (TASK, STATE, WHOLE), SPLIT, skip_optimisation=has_few_documents)
_from_own_fold = Stage(bounds_from_own_fold, (TASK, STATE, SPLIT, SPLIT), SPLIT, skip_optimisation=has_few_documents)


def cross_fitted_bounds(loop: Loop, task: Task, method: Method, state: State, bounds: Bounds) -> Bounds:
    short = dataclasses.replace(method, **_SHORT_FIT)
    heads = tuple(updated(head, {"tau": 0.0}) for head in task.model.heads)
    untilted = eqx.tree_at(lambda task: task.program.model.heads, task, heads)

    def without(fold: ArrayLike) -> Bounds:
        rest = untilted.weighted(_without_fold(task, state, fold, devices=loop.devices))
        return loop.label_free(task, method, loop.fit_again(rest, short, state)).bounds

    folds = np.arange(_FOLDS, dtype=np.int32)
    by_fold = list(jax.lax.map(without, folds) if is_traced(state) else map(without, folds))
    return _from_own_fold(task, state, bounds, by_fold, devices=loop.devices)
