"""Runs a fitted model over new documents, in pieces of bounded size and few shapes."""

import dataclasses
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from mmjax._cores import resolve_devices
from mmjax._data.blocks import Blocks, power_of_two, round_up
from mmjax._data.corpus import Data, is_traced
from mmjax._data.shapes import inner_size, with_inner_size, with_vocabulary
from mmjax.inference._batch import Batch, in_corpus_order
from mmjax.inference._predict import Result

Measure = Callable[[Result, Batch], dict[str, Array]]
_BLOCKS_PER_PIECE = 16


def outputs(result: Result, batch: Batch) -> dict[str, Array]:
    documents = result.documents(batch)
    return result.scores(documents) | {"topics": documents.topics, "bounds": documents.bounds, "lengths": batch.lengths}


@partial(jax.jit, static_argnums=0)
def _measured(measure: Measure, result: Result, data: Data) -> dict[str, Array]:
    with jax.default_matmul_precision("highest"):
        return measure(result, result.batch(data))


def _standard_shape(blocks: Blocks, num_words: int) -> Blocks:
    """Rounds the sizes up, so that a slightly different corpus compiles nothing."""
    blocks = with_inner_size(with_vocabulary(blocks, num_words), round_up(inner_size(blocks), 48))
    return blocks.resized(len(blocks.document), power_of_two(max(blocks.document.shape[1], 8)))


def measure_documents(measure: Measure, result: Result, data: Data, size: int) -> dict[str, Any]:
    """What `measure` gives for each document, in corpus order. It can be traced."""
    if is_traced((result, data)) or is_traced(jax.numpy.zeros(())):
        index = data.blocks.document.ravel()
        return {name: in_corpus_order(array, index, size) for name, array in _measured(measure, result, data).items()}
    blocks = _standard_shape(jax.device_get(data.blocks), len(result.preparation.known_words))
    step = min(power_of_two(len(blocks.document)), _BLOCKS_PER_PIECE)
    starts = range(0, len(blocks.document), step)
    result = jax.device_put(result)

    def piece(start: int) -> dict[str, np.ndarray]:
        part = jax.tree.map(lambda array: array[start : start + step], blocks).resized(step)
        rows = part.document.ravel()
        features = {name: np.asarray(block)[rows] for name, block in data.features.items()}
        part = dataclasses.replace(part, document=np.arange(rows.size, dtype=np.int32).reshape(step, -1))
        measured = jax.device_get(_measured(measure, result, Data(part, features)))
        return {name: array[rows >= 0] for name, array in measured.items()}

    # One compiled program serves all cores when it is called from several threads.
    first = piece(0)
    with ThreadPoolExecutor(len(resolve_devices(None) or [None])) as pool:
        pieces = [first, *pool.map(piece, starts[1:])]
    order = np.argsort(blocks.document[blocks.document >= 0])
    return {name: np.concatenate([piece[name] for piece in pieces])[order] for name in first}
