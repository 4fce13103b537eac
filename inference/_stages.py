"""The few programs that a fit compiles, and how their arguments are split over devices."""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array

from mmjax._data.arrays import is_traced, power_of_two
from mmjax.inference import _finish, _loop, _preparation
from mmjax.inference._compiling import SPLIT, WHOLE, Devices, Stage
from mmjax.inference._latent import guiding, objects
from mmjax.inference._methods import online
from mmjax.inference._methods.coordinate import CoordinateAscent
from mmjax.inference._methods.interface import Method
from mmjax.inference._predict import Result
from mmjax.inference._settings import Candidates
from mmjax.inference._state import Earlier, State, Task
from mmjax.models._heads.hinges import Hinge
from mmjax.models._parts import updated

TASK = Task(program=WHOLE, preparation=WHOLE, batch=SPLIT, totals=WHOLE, topic_trust=WHOLE, memory=WHOLE, share=WHOLE)
_SOLVED = _finish.Solved(result=WHOLE, class_scores=SPLIT, solvers=WHOLE, duals=SPLIT)
STATE: Any = State(shared=WHOLE, local=SPLIT)
# A history has room for at least this many iterations, so that their number is no part of its shape.
_HISTORY = 1_024
# This moves the calibration by a percent or two, and saves much of the solve.
_HELD_OUT_GAP = 0.3
_FOLD_SETTINGS: dict[str, Any] = {"iterations": 4, "inner_steps": 2, "dual_steps": 1}
_FORGETTING_SETTINGS: dict[str, Any] = {"dual_steps": 1}
# Up to these, running a stage unoptimised loses far less time than optimising it takes.
_FEW_NUMBERS, _FEW_NUMBERS_TO_SEED, _FEW_DOCUMENTS = 2**24, 2**20, 2**15


def _few_numbers(*arguments: Any, most: int = _FEW_NUMBERS) -> bool:
    return sum(getattr(leaf, "size", 1) for leaf in jax.tree.leaves(arguments)) <= most


def _is_plain_em(task: Task, method: Method) -> bool:
    return type(method) is CoordinateAscent and task.program.recipe.closed_topics and not task.program.recipe.learned


def _starts_briefly(task: Task, method: Method, *_: Any) -> bool:
    """Other fits may start with many iterations of their own."""
    is_small = (
        _few_numbers(task, most=_FEW_NUMBERS_TO_SEED)
        and len(task.batch) * task.model.num_topics <= _FEW_NUMBERS_TO_SEED
    )
    return _is_plain_em(task, method) and bool(task.model.heads) and is_small


def _few_documents(task: Task, *_: Any) -> bool:
    return len(task.batch) <= _FEW_DOCUMENTS


prepared = Stage(
    _preparation.prepared, (WHOLE, SPLIT, WHOLE), (WHOLE, SPLIT, WHOLE, WHOLE), skip_optimisation=_few_numbers
)
guided = Stage(guiding.guided, (WHOLE, WHOLE, SPLIT, WHOLE, WHOLE), (SPLIT, WHOLE), is_many_small_steps=True)
inferred_objects = Stage(objects.inferred_objects, (SPLIT,), SPLIT, is_many_small_steps=True)
continued = Stage(_loop.continued, (TASK, WHOLE), TASK)
_init = Stage(
    _loop.init, (TASK, WHOLE, WHOLE, WHOLE), STATE, is_many_small_steps=True, skip_optimisation=_starts_briefly
)
run = Stage(_loop.run, (TASK, WHOLE, STATE, WHOLE), STATE, is_many_small_steps=True)
remember = Stage(online.remember, (TASK, STATE), WHOLE)
label_free = Stage(_finish.label_free, (TASK, WHOLE, STATE), SPLIT, is_many_small_steps=True)
without_fold = Stage(_finish.without_fold, (TASK, STATE, WHOLE), (SPLIT, WHOLE), skip_optimisation=_few_documents)
cross_fitted = Stage(_finish.cross_fitted, (TASK, STATE, SPLIT), SPLIT, skip_optimisation=_few_documents)
conclude = Stage(
    _finish.conclude, (TASK, WHOLE, STATE, SPLIT, SPLIT, SPLIT, SPLIT, WHOLE), _SOLVED, is_many_small_steps=True
)
real_topics = Stage(_finish.real_topics, (TASK, WHOLE, SPLIT), WHOLE, is_many_small_steps=True)
holding_out = Stage(_finish.holding_out, (TASK, STATE), (SPLIT, SPLIT, WHOLE, WHOLE), skip_optimisation=_few_documents)
best_candidate = Stage(_finish.best_candidate, (TASK, SPLIT, _SOLVED, WHOLE, SPLIT, SPLIT), (_SOLVED, WHOLE))
tag_calibration = Stage(_finish.tag_calibration, (TASK, WHOLE, WHOLE, SPLIT, SPLIT), WHOLE, is_many_small_steps=True)
calibration = Stage(
    _finish.calibration, (TASK, SPLIT, _SOLVED, _SOLVED, SPLIT, SPLIT), WHOLE, skip_optimisation=_few_documents
)


def init(task: Task, method: Method, key: Array, earlier: Earlier | None = None, devices: Devices = None) -> State:
    capacity = _HISTORY if is_traced(method.iterations) else max(_HISTORY, power_of_two(method.iterations))
    return _init(task, method, key, earlier, devices=devices, capacity=capacity)


def _fitted_anew(task: Task, method: Method, key: Array, devices: Devices) -> State:
    # A key that lies on the shards would have `init` compiled again.
    key = jax.device_get(key) if isinstance(key, jax.Array) and not is_traced(key) else key
    steps = method.iterations if is_traced(method.iterations) else np.int32(method.iterations)
    return run(task, method, init(task, method, key, None, devices), steps, devices=devices)


def _bounds_by_fold(task: Task, method: Method, state: State, devices: Devices) -> _finish.CrossFitted:
    """Each document's bounds under the model that was fitted without its fold.

    A category fits its own training images far better than it will fit new ones, and a head trained on those
    bounds would trust them too much. Leaving a fold out of the last M-step is not enough, as the other images'
    assignments remember it, so each fold is a short fit from the start. They run the programs that the fit compiled.
    """
    short = dataclasses.replace(method, **_FOLD_SETTINGS)
    untilted = tuple(updated(head, {"tau": 0.0}) for head in task.model.heads)

    def bounds(fold: Any) -> Array:
        weight, key = without_fold(task, state, fold, devices=devices)
        rest = eqx.tree_at(lambda task: (task.batch.weight, task.program.model.heads), task, (weight, untilted))
        return label_free(task, method, _fitted_anew(rest, short, key, devices), devices=devices)[1]

    folds = np.arange(_finish.CROSS_FIT_FOLDS, dtype=np.int32)
    by_fold = list(jax.lax.map(bounds, folds) if is_traced(state) else map(bounds, folds))
    return cross_fitted(task, state, by_fold, devices=devices)


def _without_held(
    task: Task, method: Method, state: State, inferred: Any, forgets: bool, devices: Devices
) -> tuple[Array, Task, State, Any]:
    """A quarter of the documents, the task and state without them, and all documents as that state infers them.

    Unless they were inferred as strangers already, the topics must forget them: by an iteration on the others where
    that does it, and else by a whole fit.
    """
    held, weight, converged, key = holding_out(task, state, devices=devices)
    rest, other = eqx.tree_at(lambda task: task.batch.weight, task, weight), state.with_shared(converged=converged)
    if forgets and method.forgets_at_once(task):
        other = run(rest, dataclasses.replace(method, **_FORGETTING_SETTINGS), other, np.int32(1), devices=devices)
    elif forgets:
        rest = dataclasses.replace(rest, memory=jax.tree.map(lambda sums: 0 * sums, rest.memory), share=rest.share**0)
        other = _fitted_anew(rest, method, key, devices)
    if forgets or not task.model.refit:
        inferred = label_free(task, method, other, devices=devices)
    return held, rest, other, inferred


def _solved_again(state: State, solved: _finish.Solved) -> State:
    return state.with_shared(heads=solved.result.heads, solvers=solved.solvers).with_local(duals=solved.duals)


def finish(
    task: Task,
    method: Method,
    state: State,
    devices: Devices,
    calibrate: bool,
    has_labels: bool,
    candidates: Candidates,
    forgets: bool,
) -> Result:
    """Heads that are solved without a quarter of the documents choose C on those, and calibrate.

    Probabilities are calibrated only if the data `has_labels` of its own.
    """
    model, inferred, by_fold = task.model, (state.local.topics, state.local.bounds, None), None
    if model.refit and model.heads:
        inferred = label_free(task, method, state, devices=devices)
        if any(isinstance(head, Hinge) and head.needs_bounds for head in model.heads):
            by_fold = _bounds_by_fold(task, method, state, devices)
    is_open = np.isin(np.arange(len(model.heads)), candidates.heads)
    factors = np.where(is_open, np.array(candidates.factors)[:, None], 1).astype(task.share.dtype)
    chosen = factors[0]
    tried: list[_finish.Solved] = []
    if calibrate or len(factors) > 1:
        forgets = forgets and by_fold is None and not method.leaves_out(task)
        held, rest, other, unseen = _without_held(task, method, state, inferred, forgets, devices)
        seen = unseen if model.refit else (other.local.topics, other.local.bounds, None)
        loose = dataclasses.replace(method, gap=_HELD_OUT_GAP)
        for each in factors:
            start = _solved_again(other, tried[-1]) if tried and model.places == "none" else other
            tried.append(conclude(rest, loose, start, *seen, by_fold, each, devices=devices))
        best = tried[0]
    if len(factors) > 1:
        columns = _finish.Solved._make(zip(*tried, strict=True))
        best, chosen = best_candidate(task, held, columns, factors, unseen, by_fold, devices=devices)
        chosen = jax.device_get(chosen) if isinstance(chosen, jax.Array) and not is_traced(chosen) else chosen
        state = state if forgets or model.places != "none" else _solved_again(state, best)
    solved = conclude(task, method, state, *inferred, by_fold, chosen, devices=devices)
    found: dict[str, Any] = {"params": state.shared.params}
    if "tags" in model._responses():
        found["tag_calibration"], found["tag_cut"] = tag_calibration(
            task, method, solved.result, inferred, by_fold, devices=devices
        )
    if any(view.has_real_topics(task.batch, task.preparation.views[name]) for name, view in task.program.views.items()):
        found["real_topics"] = real_topics(task, state.shared.params, inferred[0], devices=devices)
    if calibrate:
        found |= calibration(task, held, best, solved, unseen, by_fold, devices=devices, has_labels=has_labels)
    return dataclasses.replace(solved.result, **found)
