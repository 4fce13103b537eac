"""The one driver: runs a prepared fit to its end, in chunks between which the host can report, save or stop."""

import dataclasses
import time
from pathlib import Path

import jax
import numpy as np

from mmjax import _progress
from mmjax._data.arrays import is_traced
from mmjax._errors import InputError
from mmjax._storage.checkpoint import Checkpoint
from mmjax._training.distributed import all_equal
from mmjax._training.prepare import Prepared
from mmjax.inference import _stages
from mmjax.inference._predict import Result
from mmjax.inference._state import State

_SECONDS_PER_CHUNK = 0.5
_SECONDS_BETWEEN_CHECKPOINTS = 10.0
_ITERATIONS_PER_DISTRIBUTED_CHUNK = 5


def _checkpoint(folder: Path, prepared: Prepared, start: State) -> Checkpoint:
    task, method, devices = prepared.task, prepared.method, prepared.devices
    arguments = task, method, start, np.int32(0)
    settings = f"{task.model!r} {method!r} {len(devices or ())} {jax.process_index()}"

    def code() -> str:
        return _stages.run.jitted(*arguments, devices=devices).lower(*arguments).as_text()

    return Checkpoint(folder, (task, method, start.shared.params, start.shared.key_data), settings, code)


def _run_in_chunks(prepared: Prepared, state: State, checkpoint: Checkpoint | None) -> Result:
    task, method, devices = prepared.task, prepared.method, prepared.devices
    # Processes must call in step, so they cannot each go by their own clock.
    by_clock = state.shared.iteration.is_fully_addressable
    if checkpoint:
        restored = checkpoint.restore(state)
        state = restored if by_clock or all_equal(int(restored.shared.iteration)) else state
    steps, saved_at = 1 if by_clock else _ITERATIONS_PER_DISTRIBUTED_CHUNK, time.monotonic()
    done = int(state.shared.iteration)
    with _progress.bar("Training", method.iterations) as advance:
        advance(done)
        try:
            while done < method.iterations and not any(jax.device_get([state.shared.converged, state.shared.diverged])):
                started, until = time.monotonic(), np.int32(min(done + steps, method.iterations))
                state = jax.block_until_ready(_stages.run(task, method, state, until, devices=devices))
                advance(int(state.shared.iteration) - done)
                done, now = int(state.shared.iteration), time.monotonic()
                if by_clock:
                    steps = max(1, min(8 * steps, int(steps * _SECONDS_PER_CHUNK / (now - started + 1e-9))))
                if checkpoint and (not by_clock or now - saved_at > _SECONDS_BETWEEN_CHECKPOINTS):
                    checkpoint.save(state)
                    saved_at = time.monotonic()
            result = jax.device_get(_stages.finish(task, method, state, devices, prepared.model.calibrate))
        except KeyboardInterrupt:
            if checkpoint:
                checkpoint.save(state)
            raise
    if checkpoint:
        checkpoint.remove()
    return result


def drive(prepared: Prepared, state: State, folder: Path | None = None) -> Result:
    task, method, devices = prepared.task, prepared.method, prepared.devices
    if not is_traced((task, method, state)):
        result = _run_in_chunks(prepared, state, None if folder is None else _checkpoint(folder, prepared, state))
    elif folder is not None:
        raise InputError("A checkpoint is written by the host. Leave it out under jit and vmap.")
    else:
        state = _stages.run(task, method, state, method.iterations, devices=devices)
        result = _stages.finish(task, method, state, devices, prepared.model.calibrate)
    return dataclasses.replace(
        result, history=jax.tree.map(lambda row: row[: prepared.most_iterations], result.history)
    )
