"""Trains on one numbering of words and classes, however the user numbered them.

Training amplifies rounding, and rounding follows the order of sums. Without this, numbering the words from 1 or
renaming the classes would flip a few predictions.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mmjax._data.blocks import SparseBlocks
from mmjax._data.corpus import Data, is_traced
from mmjax.inference._em import LOWEST_PROBABILITY
from mmjax.inference._predict import Result
from mmjax.models import Dirichlet, LogisticNormal, MulticlassHinge, TopicModel, Words

Restore = Callable[[Result], Result]


def _is_built_in(model: TopicModel) -> bool:
    """Only of our own parts is it known which axes run over words and classes."""
    is_ours = all(type(head).__module__.startswith("mmjax.") and head.predicts for head in model.heads)
    return is_ours and type(model.prior) in (Dirichlet, LogisticNormal) and type(model.emission) is Words


def _without_word_zero(data: Data) -> Data:
    blocks: Any = data.blocks
    moved = (
        {"words": np.maximum(blocks.words - 1, 0)}
        if isinstance(blocks, SparseBlocks)
        else {"counts": blocks.counts[..., 1:]}
    )
    return dataclasses.replace(data, blocks=dataclasses.replace(blocks, num_words=blocks.num_words - 1, **moved))


def _with_word_zero(result: Result) -> Result:
    def grown(array: Any, axis: int = 0, fill: float = 0) -> Any:
        return None if array is None else (jnp if is_traced(array) else np).insert(array, 0, fill, axis)

    old = result.preparation
    features = {
        name: dataclasses.replace(s, mean=grown(s.mean)) if name == "words" else s for name, s in old.features.items()
    }
    heads = [
        sites | {"weights": {name: grown(w) if name == "words" else w for name, w in sites["weights"].items()}}
        for sites in result.heads
    ]
    return dataclasses.replace(
        result,
        preparation=dataclasses.replace(old, known_words=grown(old.known_words), idf=grown(old.idf), features=features),
        params=result.params | {"beta_0": grown(result.params["beta_0"], 1, LOWEST_PROBABILITY)},
        heads=tuple(heads),
        segments=(result.segments[0] + 1,),
    )


def _with_classes_at(result: Result, place: np.ndarray) -> Result:
    index = result.head_index("labels")
    heads = (
        *result.heads[:index],
        jax.tree.map(lambda weights: weights[:, place], result.heads[index]),
        *result.heads[index + 1 :],
    )
    return dataclasses.replace(result, heads=heads)


def renumber(model: TopicModel, data: Any) -> tuple[Any, Restore]:
    """Data with words from 0 and classes in order of appearance, and the way back for its result."""
    if not isinstance(data, Data) or is_traced(data) or not _is_built_in(model):
        return data, lambda result: result
    starts_at_one, place = data.blocks.used_words()[0] > 0, None
    data = _without_word_zero(data) if starts_at_one else data
    hinges = [head for head in model.heads if isinstance(head, MulticlassHinge)]
    knows_classes = model.prior.has_categories or any(
        head.cost is not None or head.class_weight is not None for head in hinges
    )
    if data.labels is not None and not knows_classes:
        labels = np.asarray(data.labels)
        place = np.argsort(np.argsort([np.argmax(labels == code) for code in range(data.num_classes)]))
        data = dataclasses.replace(data, labels=np.append(place, -1).astype(np.int32)[labels])

    def restore(result: Result) -> Result:
        result = result if place is None else _with_classes_at(result, place)
        return _with_word_zero(result) if starts_at_one else result

    return data, restore
