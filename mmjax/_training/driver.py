"""The one driver: runs a prepared fit to its end, in chunks between which the host can report, save or stop."""

import dataclasses
import time
import weakref
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import ArrayLike

from mmjax import _progress
from mmjax._cores import one_blas_thread
from mmjax._data.arrays import is_traced
from mmjax._errors import InputError
from mmjax._fitted.fitted import Fitted
from mmjax._storage.checkpoint import Checkpoint
from mmjax._training.assembling import as_fitted
from mmjax._training.distributed import all_equal
from mmjax._training.prepare import Plan
from mmjax.inference import _stages
from mmjax.inference._compiling import SPLIT, planning
from mmjax.inference._predict import Result
from mmjax.inference._state import STATE, TASK, Earlier, State

_SECONDS_PER_CHUNK = 2.0
_SECONDS_BETWEEN_CHECKPOINTS = 10.0
_ITERATIONS_PER_DISTRIBUTED_CHUNK = 5
# Each chunk takes fresh memory from the system, so a fit goes on at the pace that its program last found for the same
# settings of the method. Other settings can make an iteration any number of times as long.
_LAST_PACE: weakref.WeakKeyDictionary[Any, dict[tuple[bytes, ...], int]] = weakref.WeakKeyDictionary()


def _checkpoint(folder: Path, plan: Plan, inputs: Any, start: State) -> Checkpoint:
    """It is named after the user's `inputs` and the code for one block, so that other cores can resume from it."""
    task, method, num_blocks = plan.task, plan.method, len(plan.task.batch.views.document)

    def one_block(spec: Any, tree: Any) -> Any:
        def shape(leaf: Any) -> tuple[int, ...]:
            return (max(len(leaf) // num_blocks, 1), *leaf.shape[1:]) if spec == SPLIT else leaf.shape

        return jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(shape(leaf), leaf.dtype), tree)

    def code() -> str:
        shapes = jax.tree.map(one_block, (TASK, STATE), (task, start))
        arguments = shapes[0], method, shapes[1], np.int32(0)
        return _stages.run.executable(*arguments).jitted.lower(*arguments).as_text()

    settings = f"{task.model!r} {method!r} {jax.process_index()} of {jax.process_count()}"
    return Checkpoint(folder, (inputs, method), settings, code)


def _run_in_chunks(plan: Plan, state: State, checkpoint: Checkpoint | None) -> Result:
    task, method, devices = plan.task, plan.method, plan.loop.devices
    # Processes must call in step, so they cannot each go by their own clock.
    by_clock = state.shared.iteration.is_fully_addressable
    if checkpoint:
        restored = checkpoint.restore(state)
        state = restored if by_clock or all_equal(int(restored.shared.iteration)) else state
    # The wait for the compiler is no work that a checkpoint could keep.
    program = _stages.run.executable(task, method, state, np.int32(1), devices=devices)
    program.wait()
    settings = tuple(np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(method))
    steps = _LAST_PACE.get(program, {}).get(settings, 1) if by_clock else _ITERATIONS_PER_DISTRIBUTED_CHUNK
    done, saved_at = int(state.shared.iteration), time.monotonic()
    with _progress.bar("Training", method.iterations) as advance, one_blas_thread():
        advance(done)
        try:
            while done < method.iterations and not any(jax.device_get([state.shared.converged, state.shared.diverged])):
                started, taken = time.monotonic(), min(steps, method.iterations - done)
                state = jax.block_until_ready(plan.run(state, taken))
                ran, now = int(state.shared.iteration) - done, time.monotonic()
                advance(ran)
                done += ran
                if by_clock:
                    in_time = int(ran * _SECONDS_PER_CHUNK / (now - started + 1e-9))
                    steps = max(1, min(8 * steps, in_time))
                    _LAST_PACE[program] = {settings: steps}
                if checkpoint and (not by_clock or now - saved_at > _SECONDS_BETWEEN_CHECKPOINTS):
                    checkpoint.save(state)
                    saved_at = time.monotonic()
            result = jax.device_get(plan.finish(state))
        except KeyboardInterrupt:
            if checkpoint:
                checkpoint.save(state)
            raise
    if checkpoint:
        checkpoint.remove()
    return result


def _compile_ahead(plan: Plan, key_data: ArrayLike, earlier: Earlier | None) -> None:
    """Has all the programs of the fit compiled side by side."""
    with planning():
        plan = plan.given(plan.guesses(key_data))
        state = plan.start(key_data, earlier)
        if not _stages.run.executable(plan.task, plan.method, state, np.int32(1), devices=plan.loop.devices).compiling:
            plan.finish(plan.run(state, 1))


def drive(
    plan: Plan, key_data: ArrayLike, earlier: Earlier | None = None, inputs: object = None, folder: Path | None = None
) -> Fitted:
    """A checkpoint in the `folder` is named after the `inputs`: the arrays that the user gave to decide the result."""
    is_concrete = not is_traced((plan.task, plan.method, key_data, earlier, inputs))
    if is_concrete:
        _compile_ahead(plan, key_data, earlier)
    elif folder is not None:
        raise InputError("A checkpoint is written by the host. Leave it out under jit and vmap.")
    plan = plan.given(plan.guesses(key_data))
    state = plan.start(key_data, earlier)
    if is_concrete:
        result = _run_in_chunks(plan, state, _checkpoint(folder, plan, inputs, state) if folder else None)
    else:
        result = plan.finish(plan.run(state, plan.method.iterations))
    history = jax.tree.map(lambda row: row[: plan.most_iterations], result.history)
    return as_fitted(plan, dataclasses.replace(result, history=history), key_data)
