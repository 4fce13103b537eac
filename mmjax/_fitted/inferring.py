"""Runs a fitted model over new documents, in pieces of bounded size and few shapes."""

import dataclasses
import itertools
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from mmjax._cores import in_this_context, resolve_devices
from mmjax._data.arrays import is_traced
from mmjax._data.data import Data
from mmjax._data.module import replaced
from mmjax._data.pieces import pieces
from mmjax._data.views import Views
from mmjax._fitted.narrowing import can_narrow, narrowed, word_intercepts
from mmjax._xla import under_trace
from mmjax.inference._batch import Batch, in_corpus_order
from mmjax.inference._compiling import Stage
from mmjax.inference._loop_model import loop_model
from mmjax.inference._predict import Inferred, Result

Measure = Callable[[Result, Batch, Inferred], dict[str, Any]]
_PIECES_PER_CORE = 8
_ON_THE_DEVICE: dict[tuple[int, bool], tuple[Result, tuple[Any, ...]]] = {}


def outputs(result: Result, batch: Batch, inferred: Inferred) -> dict[str, Array]:
    # Only a model that predicts nothing is judged by its bound, which is a good part of the program.
    scores = result.scores(result.documents(batch, inferred)) or {"bounds": inferred.bounds}
    if result.painting is not None and (view := result.program.leading_view).recipe.name in batch.views.blocks:
        scores["tags"] = result.painting.raised(scores["tags"], view, result.params, batch, inferred.log_mix)
    return scores | {"topics": inferred.topics, "lengths": batch.lengths}


def with_bounds(result: Result, batch: Batch, inferred: Inferred) -> dict[str, Array]:
    return outputs(result, batch, inferred) | {"bounds": inferred.bounds}


def variational_params(result: Result, batch: Batch, inferred: Inferred) -> dict[str, Any]:
    return {"guide": inferred.guide, "lengths": batch.lengths}


@Stage
def _measured(result: Result, intercepts: tuple[Any, ...], data: Data, *, measure: Measure) -> dict[str, Any]:
    if measure in (outputs, with_bounds, variational_params) and can_narrow(result, data.blocks):
        result, blocks = narrowed(result, data.blocks, intercepts)
        data = data.with_blocks(blocks)
    batch = result.batch(data)
    return measure(result, batch, result.infer(batch))


@Stage
def _measured_under_trace(result: Result, data: Data, *, measure: Measure, size: int) -> dict[str, Any]:
    batch = result.batch(data)
    measured = measure(result, batch, result.infer(batch, differentiable=True))
    return jax.tree.map(lambda array: in_corpus_order(array, batch.index, size), measured)


def _for_inference(result: Result, settled: bool) -> Result:
    """What inference does not read would only be more shapes to compile for, and more arrays to move."""
    for_the_host: Any = dict.fromkeys(
        ("inverse_temperature", "spread_power", "class_shares", "usual_coverage", "novelty", "uncovered", "key_data")
    )
    return dataclasses.replace(
        result,
        history=jax.tree.map(lambda _: None, result.history),
        model=loop_model(result.model, result.preparation.views),
        **for_the_host,
        confusion=None,
        chosen={},
        merged=(),
        real_topics={},
        document_shares={},
        inference_steps=result.transform_steps if settled else result.inference_steps,
        transform_steps=None,
    )


def _on_the_device(result: Result, settled: bool) -> tuple[Result, tuple[Any, ...]] | None:
    """Kept while the result lives, unless it is traced. Its arrays rule out a hash."""
    key = id(result), settled
    if key not in _ON_THE_DEVICE and not is_traced(result):
        _ON_THE_DEVICE[key] = jax.device_put((_for_inference(result, settled), word_intercepts(result)))
        weakref.finalize(result, _ON_THE_DEVICE.pop, key, None)
    return _ON_THE_DEVICE.get(key)


def measure_documents(
    measure: Measure,
    result: Result,
    data: Data,
    size: int,
    settled: bool = False,
    split: Callable[[Views], Iterator[Views]] = pieces,
) -> dict[str, Any]:
    """What `measure` gives for each document, in corpus order. It can be traced and differentiated.

    It sees the mixes that the heads do, or the `settled` ones that users read.
    """
    resident = None if is_traced(data) or under_trace() else _on_the_device(result, settled)
    if resident is None:
        return _measured_under_trace(_for_inference(result, settled), data, measure=measure, size=size)
    data = jax.tree.map(np.asarray, replaced(data, rows=np.arange(size, dtype=np.int32)))
    widths = {view.name: sum(view.segments) for view in result.recipe.views}

    def visit(piece: Views) -> tuple[np.ndarray, dict[str, Any]]:
        rows = np.ravel(piece.document)
        slots: Any = np.arange(rows.size, dtype=np.int32).reshape(piece.document.shape)
        blocks = {name: replaced(own.with_words(widths[name]), document=slots) for name, own in piece.items()}
        measured = _measured(*resident, data.at(rows, Views(blocks)), measure=measure)
        return rows[rows >= 0], jax.tree.map(lambda array: np.asarray(array)[rows >= 0], measured)

    parts = split(data.views)
    found, cores = [visit(next(parts))], len(resolve_devices(None) or [None])
    # One compiled program serves all cores when several threads call it. A few pieces at once bound the memory.
    while some := list(itertools.islice(parts, _PIECES_PER_CORE * cores)):
        with ThreadPoolExecutor(cores) as pool:
            found += pool.map(in_this_context(visit), some)
    rows, measured = zip(*found, strict=True)
    order = np.argsort(np.concatenate(rows))
    return jax.tree.map(lambda *arrays: np.concatenate(arrays)[order], *measured)
