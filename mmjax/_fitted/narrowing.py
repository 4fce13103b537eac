"""A model of just the words that a few documents have, so that they cost what their words cost."""

import dataclasses
from typing import Any

import numpy as np

from mmjax._data.blocks import SparseBlocks
from mmjax.inference._predict import Result
from mmjax.inference._updates.tokens import LOWEST_PROBABILITY
from mmjax.models._heads.interface import is_own

# Picking a column of β costs about as much as copying this many.
_COST_OF_PICKING = 8


def can_narrow(result: Result, blocks: Any) -> bool:
    """Only of our own parts is it known which axes run over words."""
    recipe, model = result.recipe, result.model
    return (
        isinstance(blocks, SparseBlocks)
        and _COST_OF_PICKING * blocks.words.size < len(result.preparation.known_words)
        and recipe.tokens == "words"
        and not recipe.sees_words
        and model.places == "none"
        and not (any(map(is_own, model.heads)) and "words" in (model.features or ()))
    )


def word_intercepts(result: Result) -> tuple[Any, ...]:
    """What the mean of the feature "words" takes from each head's scores. It sums over the whole vocabulary."""
    if result.preparation.idf is None:
        return ()
    mean = np.asarray(result.preparation.features["words"].mean)
    return tuple(mean @ np.asarray(own["weights"]["words"]) for own in result.heads)


def narrowed(result: Result, blocks: SparseBlocks, intercepts: tuple[Any, ...]) -> tuple[Result, SparseBlocks]:
    """Each entry of the blocks becomes a word of its own. A last word, which none has, carries the `intercepts`."""
    old, size = result.preparation, blocks.words.size + 1
    words = np.append(blocks.words, len(old.known_words))
    inside = words < len(old.known_words)

    def pick(array: Any, fill: float = 0, axis: int = 0) -> Any:
        # Not `take`, which copies the whole of an array that is a slice.
        picked = np.asarray(array).swapaxes(0, axis)[words * inside]
        picked[~inside] = fill
        return picked.swapaxes(0, axis)

    preparation, heads = dataclasses.replace(old, known_words=pick(old.known_words)), result.heads
    if old.weighting is not None:
        weighting = dataclasses.replace(old.weighting, idf=pick(old.weighting.idf, 1))
        preparation = dataclasses.replace(preparation, weighting=weighting)
    if old.idf is not None:
        scaling = dataclasses.replace(old.features["words"], mean=(np.arange(size) == size - 1).astype(np.float32))
        preparation = dataclasses.replace(preparation, idf=pick(old.idf), features=old.features | {"words": scaling})
        heads = tuple(
            own | {"weights": own["weights"] | {"words": np.vstack([pick(own["weights"]["words"])[:-1], intercept])}}
            for own, intercept in zip(heads, intercepts, strict=True)
        )
    result = dataclasses.replace(
        result,
        preparation=preparation,
        params=result.params | {"beta_0": pick(result.params["beta_0"], LOWEST_PROBABILITY, 1)},
        heads=heads,
        segments=(size,),
        recipe=dataclasses.replace(result.recipe, shapes=()),
    )
    own_words: Any = np.arange(size - 1, dtype=np.int32).reshape(blocks.words.shape)
    return result, dataclasses.replace(blocks, words=own_words, num_words=size)
