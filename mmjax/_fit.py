"""`fit`: the pure composition of the loop, and the host driver for progress and checkpoints."""

import dataclasses
import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
from jaxtyping import Array

from mmjax import _progress
from mmjax._annotation import learn_annotator
from mmjax._cores import resolve_devices
from mmjax._data.corpus import Corpus, is_traced
from mmjax._distributed import all_equal, distributed_plan
from mmjax._errors import InputError, warn
from mmjax._fitted import Fitted
from mmjax._numbering import renumber
from mmjax._plan import Plan, as_key, make_plan
from mmjax._read import is_path, read
from mmjax._storage.checkpoint import Checkpoint
from mmjax.inference import Status, _devices
from mmjax.inference._loop import is_finished
from mmjax.inference._method import Method, Task
from mmjax.inference._methods import resolve_method
from mmjax.inference._predict import Result
from mmjax.inference._state import State
from mmjax.models import Regions, TopicModel

_SECONDS_PER_CHUNK = 0.5
_SECONDS_BETWEEN_CHECKPOINTS = 10.0
_ITERATIONS_PER_DISTRIBUTED_CHUNK = 5
_STATUS_WARNINGS = {
    Status.GAP_OPEN: "A head stopped with its duality gap open. Lower C, or raise final_dual_steps.",
    Status.ONE_CLASS: "The model gives every training document the same class. Try a larger C or more topics.",
    Status.DIVERGED: "The fit diverged, and the model is the last finite one. Lower tau or C.",
}


def as_training_corpus(model: TopicModel, data: Any) -> Corpus:
    if is_path(data):
        return read(data, features=model.features, regions=isinstance(model.emission, Regions))
    return data if isinstance(data, Corpus) else Corpus.from_counts(data)


def fit(
    model: TopicModel,
    corpus: Corpus | Any,
    key: Array | int | None = None,
    *,
    method: str | Method | None = None,
    iterations: int | None = None,
    devices: Sequence[Any] | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
) -> Fitted:
    """Fits a model. It is pure, so it works under `jax.jit` and `jax.vmap`.

    Args:
        corpus: A corpus, or a path to read one from.
        key: A JAX key or a seed. Default: 0.
        method: "coordinate", "collapsed", "end-to-end" or "svi", or one of `mmjax.inference` with settings of
            your own. Default: coordinate ascent where the model has closed-form updates, else SVI.
        iterations: The most iterations, in place of the method's.
        devices: The devices to shard the documents over. With `jax.devices()` in a distributed run, each process
            passes its own part of the corpus. Default: one, or the cores after `use_cpu_cores`.
        checkpoint: A folder in which the state is kept while the fit runs. The same call resumes from it.
    """
    corpus = as_training_corpus(model, corpus)
    if devices is not None and any(device.process_index != jax.process_index() for device in devices):
        plan, corpus = distributed_plan(model, corpus, tuple(devices))
    else:
        plan = make_plan(model, corpus)
    resolved = resolve_method(method, plan.model, corpus._data.blocks, iterations)
    return fit_plan(plan, corpus, as_key(key), resolved, devices, None if checkpoint is None else Path(checkpoint))


def fit_plan(
    plan: Plan,
    corpus: Corpus,
    key: Array,
    method: Method,
    devices: Sequence[Any] | None = None,
    folder: Path | None = None,
) -> Fitted:
    shards = resolve_devices(devices, len(plan.data.blocks.document))
    data, restore = renumber(plan.model, plan.data)
    task, state = _devices.init(plan.model, method, data, key, shards)
    if is_traced((task, state)):
        if folder is not None:
            raise InputError("A checkpoint is written by the host. Leave it out under jit and vmap.")
        state = _devices.run(task, method, state, method.iterations, shards)
        return wrap(restore(_devices.finish(task, method, state, shards)[0]), plan, corpus)
    checkpoint = None
    if folder is not None:
        settings = f"{plan.model!r} {method!r} {len(shards or ())} {jax.process_index()}"
        checkpoint = Checkpoint(folder, (plan.model, plan.data, method, jax.random.key_data(key)), settings)
    # On the host, the model belongs to no mesh and can be used on any.
    result = jax.device_get(_drive(task, method, state, shards, checkpoint))
    return wrap(restore(result), plan, corpus)


def _drive(task: Task, method: Method, state: State, devices: Any, checkpoint: Checkpoint | None) -> Result:
    """Runs the loop in short chunks, between which the host can report, save or be interrupted."""
    # Processes must call in step, so they cannot each go by their own clock.
    by_clock = state.shared.iteration.is_fully_addressable
    if checkpoint:
        restored = checkpoint.restore(state)
        state = restored if by_clock or all_equal(int(restored.shared.iteration)) else state
    steps, saved_at = 1 if by_clock else _ITERATIONS_PER_DISTRIBUTED_CHUNK, time.monotonic()
    with _progress.bar("Training", method.iterations) as advance:
        advance(int(state.shared.iteration))
        try:
            while not is_finished(jax.device_get(_counters(state)), method):
                started = time.monotonic()
                following = jax.block_until_ready(_devices.run(task, method, state, steps, devices))
                advance(int(following.shared.iteration) - int(state.shared.iteration))
                state, now = following, time.monotonic()
                if by_clock:
                    steps = max(1, min(8 * steps, int(steps * _SECONDS_PER_CHUNK / (now - started + 1e-9))))
                if checkpoint and (not by_clock or now - saved_at > _SECONDS_BETWEEN_CHECKPOINTS):
                    checkpoint.save(state)
                    saved_at = time.monotonic()
            result = jax.block_until_ready(_devices.finish(task, method, state, devices)[0])
        except KeyboardInterrupt:
            if checkpoint:
                checkpoint.save(state)
            raise
    if checkpoint:
        checkpoint.remove()
    return result


def _counters(state: State) -> Any:
    return dataclasses.replace(state.shared, params={}, heads=(), solvers=(), memory=None, extra=None)


def wrap(result: Result, plan: Plan, corpus: Corpus) -> Fitted:
    """Adds to the arrays what turns them into the user's words."""
    if is_traced(result):
        return Fitted(result, plan.classes, plan.tag_names, corpus.vocabulary, corpus._origin.encoder, None)
    if message := _STATUS_WARNINGS.get(Status(int(result.status))):
        warn(message)
    annotator = learn_annotator(result, corpus) if corpus.object_names else None
    return Fitted(result, plan.classes, plan.tag_names, corpus.vocabulary, corpus._origin.encoder, annotator)
