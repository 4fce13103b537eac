"""A model of just the words that a few documents have, so that they cost what their words cost."""

import dataclasses
from typing import Any

import jax.numpy as jnp
import numpy as np

from mmjax._data.blocks import Blocks, SparseBlocks
from mmjax._data.views import ONLY
from mmjax.inference._predict import Result
from mmjax.inference._word_axis import can_move, moved_result

# Picking a column of β costs about as much as copying this many.
_COST_OF_PICKING = 2


def word_intercepts(result: Result) -> tuple[Any, ...]:
    """What the mean of the feature "words" takes from each head's scores. It sums over the whole vocabulary."""
    if result.preparation.idf is None or not _is_movable(result):
        return ()
    mean = np.asarray(result.preparation.features["words"].mean)
    return tuple(mean @ np.asarray(own["weights"]["words"]) for own in result.heads)


def _is_movable(result: Result) -> bool:
    return ONLY in result.preparation.views and result.model.places == "none" and can_move(result.program, ONLY)


def can_narrow(result: Result, blocks: Blocks) -> bool:
    is_short = isinstance(blocks, SparseBlocks) and _COST_OF_PICKING * blocks.words.size < blocks.num_words
    return is_short and _is_movable(result)


def narrowed(result: Result, blocks: Any, intercepts: tuple[Any, ...]) -> tuple[Result, SparseBlocks]:
    """Each entry of the blocks becomes a word of its own. A last word, which none has, carries the `intercepts`."""
    words = jnp.append(blocks.words, blocks.num_words)
    result = moved_result(result, ONLY, lambda array, axis, fill: jnp.take(array, words, axis, fill_value=fill))
    if intercepts:
        scaling = dataclasses.replace(result.preparation.features["words"], mean=jnp.zeros(len(words)).at[-1].set(1))
        preparation = dataclasses.replace(result.preparation, features=result.preparation.features | {"words": scaling})
        heads = tuple(
            own | {"weights": own["weights"] | {"words": own["weights"]["words"].at[-1].set(intercept)}}
            for own, intercept in zip(result.heads, intercepts, strict=True)
        )
        result = dataclasses.replace(result, preparation=preparation, heads=heads)
    own_words = jnp.arange(len(words) - 1, dtype=jnp.int32).reshape(blocks.words.shape)
    return result, dataclasses.replace(blocks, words=own_words, num_words=len(words))
