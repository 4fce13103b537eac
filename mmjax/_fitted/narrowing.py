"""A model of just the words that a few documents have, so that they cost what their words cost."""

import dataclasses
from typing import Any

import numpy as np

from mmjax._data.blocks import Blocks, SparseBlocks
from mmjax._data.views import ONLY
from mmjax.inference._predict import Result
from mmjax.inference._word_axis import can_move, moved_result

# Picking a column of β costs about as much as copying this many.
_COST_OF_PICKING = 8


def word_intercepts(result: Result) -> tuple[Any, ...]:
    """What the mean of the feature "words" takes from each head's scores. It sums over the whole vocabulary."""
    if result.preparation.idf is None:
        return ()
    mean = np.asarray(result.preparation.features["words"].mean)
    return tuple(mean @ np.asarray(own["weights"]["words"]) for own in result.heads)


def can_narrow(result: Result, blocks: Blocks) -> bool:
    is_short = isinstance(blocks, SparseBlocks) and _COST_OF_PICKING * blocks.words.size < blocks.num_words
    return (
        is_short
        and ONLY in result.preparation.views
        and result.model.places == "none"
        and can_move(result.program, ONLY)
    )


def narrowed(result: Result, blocks: Any, intercepts: tuple[Any, ...]) -> tuple[Result, SparseBlocks]:
    """Each entry of the blocks becomes a word of its own. A last word, which none has, carries the `intercepts`."""
    words = np.append(blocks.words, blocks.num_words)
    inside = words < blocks.num_words

    def pick(array: Any, axis: int, fill: float) -> Any:
        # Not `take`, which copies the whole of an array that is a slice.
        picked = np.asarray(array).swapaxes(0, axis)[words * inside]
        picked[~inside] = fill
        return picked.swapaxes(0, axis)

    result = moved_result(result, ONLY, pick)
    if intercepts:
        mean: Any = result.preparation.features["words"].mean
        mean[:] = np.arange(len(words)) == len(words) - 1
        for own, intercept in zip(result.heads, intercepts, strict=True):
            own["weights"]["words"][-1] = intercept
    own_words = np.arange(len(words) - 1, dtype=np.int32).reshape(blocks.words.shape)
    result = dataclasses.replace(result, recipe=dataclasses.replace(result.recipe, shapes=()))
    return result, dataclasses.replace(blocks, words=own_words, num_words=len(words))
