"""Functions of one picture, which threads call and an accelerator runs in batches."""

import collections
import functools
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from mmjax import _xla
from mmjax._cores import available_cores, one_blas_thread
from mmjax._data.arrays import pad_axis

_ACCELERATOR_BATCH = 16
_MOST_DECODERS = 8


def batch_size() -> int:
    """On a CPU, a picture for each thread is faster than a batch for all."""
    return 1 if jax.default_backend() == "cpu" else _ACCELERATOR_BATCH


def in_parallel(function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    """With an accelerator, further threads fill one batch while another runs."""
    pool = ThreadPoolExecutor(min(available_cores(), _MOST_DECODERS) + 2 * (batch_size() - 1))
    try:
        with one_blas_thread():
            return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)


class PerPicture:
    """Calls `function(picture, *shared)`. A thread that finds the device free runs all the pictures that wait."""

    def __init__(self, function: Callable[..., Array]) -> None:
        self._function, self._device = function, threading.Lock()
        self._waiting: collections.deque[tuple[Any, tuple[Any, ...], Future[np.ndarray]]] = collections.deque()
        self._jitted = functools.cache(self._jit)

    def _jit(self, is_batch: bool) -> Any:
        def call(picture: Array, *shared: Any) -> Array:
            with jax.default_matmul_precision("highest"):
                return self._function(picture, *shared)

        def each(pictures: Array, *shared: Any) -> Array:
            return jax.vmap(lambda picture: call(picture, *shared))(pictures)

        return _xla.jit(each if is_batch else call)

    def __call__(self, picture: np.ndarray, *shared: Any) -> np.ndarray:
        if batch_size() == 1:
            return np.asarray(self._jitted(False)(picture, *shared))
        answer: Future[np.ndarray] = Future()
        self._waiting.append((picture, shared, answer))
        with self._device:
            while not answer.done():
                self._run_a_batch()
        return answer.result()

    def _run_a_batch(self) -> None:
        def kind(call: Any) -> Any:
            return call[0].shape, *map(id, call[1])

        calls = [self._waiting.popleft()]
        while self._waiting and len(calls) < batch_size() and kind(self._waiting[0]) == kind(calls[0]):
            calls.append(self._waiting.popleft())
        pictures, shared, answers = zip(*calls, strict=True)
        try:
            found = np.asarray(self._jitted(True)(pad_axis(np.stack(pictures), batch_size()), *shared[0]))
        except BaseException as error:  # Every thread of the batch must hear of it.
            for answer in answers:
                answer.set_exception(error)
        else:
            for answer, values in zip(answers, found, strict=False):
                answer.set_result(values.copy())
