"""Runs a fitted model over new documents, in pieces of bounded size and few shapes."""

import dataclasses
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from mmjax._cores import in_this_precision, resolve_devices
from mmjax._data.arrays import is_traced, power_of_two
from mmjax._data.blocks import Blocks
from mmjax._data.data import Data
from mmjax._data.views import ONLY, Views
from mmjax._fitted.narrowing import can_narrow, narrowed, word_intercepts
from mmjax._xla import under_trace
from mmjax.inference._batch import Batch, in_corpus_order
from mmjax.inference._compiling import Stage
from mmjax.inference._predict import Inferred, Result

Measure = Callable[[Result, Batch, Inferred], dict[str, Any]]
_BLOCKS_PER_PIECE = 16
_INTERCEPTS: dict[int, tuple[Any, ...]] = {}


def outputs(result: Result, batch: Batch, inferred: Inferred) -> dict[str, Array]:
    # Only a model that predicts nothing is judged by its bound, which is a good part of the program.
    scores = result.scores(result.documents(batch, inferred)) or {"bounds": inferred.bounds}
    return scores | {"topics": inferred.topics, "lengths": batch.lengths}


def with_bounds(result: Result, batch: Batch, inferred: Inferred) -> dict[str, Array]:
    return outputs(result, batch, inferred) | {"bounds": inferred.bounds}


def variational_params(result: Result, batch: Batch, inferred: Inferred) -> dict[str, Any]:
    return {"guide": inferred.guide, "lengths": batch.lengths}


@Stage
def _measured(result: Result, data: Data, *, measure: Measure) -> dict[str, Any]:
    batch = result.batch(data)
    return measure(result, batch, result.infer(batch))


@Stage
def _measured_under_trace(result: Result, data: Data, *, measure: Measure, size: int) -> dict[str, Any]:
    batch = result.batch(data)
    measured = measure(result, batch, result.infer(batch, differentiable=True))
    return jax.tree.map(lambda array: in_corpus_order(array, batch.index, size), measured)


def _standard_shape(views: Views, result: Result, num_blocks: int) -> Views:
    """Rounds the sizes up, so that a slightly different corpus compiles nothing."""

    def rounded(blocks: Blocks, num_words: int) -> Blocks:
        blocks = blocks.with_words(num_words).with_inner_size(blocks.common_inner_size())
        return blocks.resized(num_blocks, power_of_two(max(blocks.document.shape[1], 8)))

    return Views({name: rounded(blocks, sum(result.recipe.view(name).segments)) for name, blocks in views.items()})


def _intercepts(result: Result) -> tuple[Any, ...]:
    """Kept while the result lives. Its arrays rule out a hash."""
    if id(result) not in _INTERCEPTS:
        _INTERCEPTS[id(result)] = word_intercepts(result)
        weakref.finalize(result, _INTERCEPTS.pop, id(result), None)
    return _INTERCEPTS[id(result)]


def measure_documents(measure: Measure, result: Result, data: Data, size: int, settled: bool = False) -> dict[str, Any]:
    """What `measure` gives for each document, in corpus order. It can be traced and differentiated.

    It sees the mixes that the heads do, or the `settled` ones that users read.
    """
    given, steps = result, result.transform_steps if settled else result.inference_steps
    # What inference does not read would only be more shapes to compile for, and more arrays to move.
    history, model = jax.tree.map(lambda _: None, result.history), result.model._as_compiled()
    for_the_host: Any = dict.fromkeys(
        ("inverse_temperature", "spread_power", "class_shares", "usual_coverage", "novelty", "uncovered")
    )
    result = dataclasses.replace(
        result,
        history=history,
        model=model,
        **for_the_host,
        chosen={},
        real_topics={},
        inference_steps=steps,
        transform_steps=None,
    )
    if is_traced((result, data)) or under_trace():
        return _measured_under_trace(result, data, measure=measure, size=size)
    views, data = jax.device_get(data.views), data.replace(rows=np.arange(size, dtype=np.int32))
    step = min(power_of_two(len(views.document)), _BLOCKS_PER_PIECE)
    starts = range(0, len(views.document), step)
    if len(starts) == 1 and measure in (outputs, with_bounds, variational_params):
        standard = _standard_shape(views, result, step).main
        if can_narrow(result, standard):
            result, blocks = narrowed(result, standard, _intercepts(given))
            views = Views({ONLY: blocks})
    result = jax.device_put(result) if len(starts) > 1 else result

    def piece(start: int) -> dict[str, Any]:
        part = _standard_shape(jax.tree.map(lambda array: array[start : start + step], views), result, step)
        rows = part.document.ravel()
        slots: Any = np.arange(rows.size, dtype=np.int32).reshape(step, -1)
        part = part.map(lambda blocks: dataclasses.replace(blocks, document=slots))
        measured = jax.device_get(_measured(result, data.at(rows, part), measure=measure))
        return jax.tree.map(lambda array: array[rows >= 0], measured)

    # One compiled program serves all cores when it is called from several threads.
    first = piece(0)
    with ThreadPoolExecutor(len(resolve_devices(None) or [None])) as pool:
        pieces = [first, *pool.map(in_this_precision(piece), starts[1:])]
    order = np.argsort(views.document[views.document >= 0])
    return jax.tree.map(lambda *parts: np.concatenate(parts)[order], *pieces)
