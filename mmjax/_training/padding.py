"""The one form in which the loop sees data, and the way back for its result.

Sizes are rounded up, so that a slightly different corpus compiles nothing. Words count from the first that is used,
and classes stand in order of appearance: training amplifies rounding, which follows the order of sums, so numbering
the words from 1 or renaming the classes would otherwise flip a few predictions. Sparse words stand in order of
frequency, so that the rows of β that are read most lie together in memory, which saves a tenth of a fit.
"""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Int

from mmjax._data.arrays import is_traced, pad_axis, standard_size, take
from mmjax._data.blocks import Blocks, SparseBlocks
from mmjax._data.corpus import Data
from mmjax.inference._predict import Result
from mmjax.inference._updates.program import Program
from mmjax.inference._updates.tokens import LOWEST_PROBABILITY
from mmjax.models._heads.interface import is_own

_FEWEST_WORDS = 32
# At a standard size, the rows of β would all fall into the same few lines of a CPU's cache.
_STAGGER = 16


def _standard_blocks(blocks: Blocks) -> Blocks:
    """Packing gave the documents standard shapes. Here small corpora come to share one or two."""
    num_blocks, num_slots = blocks.document.shape
    if blocks.full_slots == 1:
        return blocks
    return blocks.with_inner_size(standard_size(blocks.inner_size())).resized(
        num_blocks, max(num_slots, blocks.full_slots) if num_blocks <= 2 else None
    )


def _ranks(values: Int[np.ndarray, "size"]) -> Int[np.ndarray, "size"]:
    return np.argsort(np.argsort(values, kind="stable")).astype(np.int32)


class Padding(eqx.Module):
    """In the loop, the user's word `first_word` + i is `word_places[i]`, or i, and class c is `class_places[c]`."""

    num_words: int = eqx.field(static=True)
    padded_words: int = eqx.field(static=True)
    first_word: int = eqx.field(static=True)
    class_places: tuple[int, ...] | None = eqx.field(static=True)
    word_places: Int[np.ndarray, "words"] | None = None

    @classmethod
    def choose(cls, program: Program, data: Data, renumber: bool) -> "Padding":
        """Only of our own parts is it known which axes run over words and classes."""
        model, size = program.model, data.blocks.num_words
        are_ours = not any(map(is_own, model.heads))
        places = None
        names_classes = any(
            getattr(head, name, None) is not None for head in model.heads for name in ("cost", "class_weight")
        )
        is_free = are_ours and not names_classes and not model.prior.has_categories
        if renumber and is_free and data.labels is not None and not is_traced(data.labels):
            labels = np.asarray(data.labels)
            first_rows = np.full(data.num_classes + 1, len(labels))
            np.minimum.at(first_rows, labels, np.arange(len(labels)))
            places = tuple(_ranks(first_rows[:-1]).tolist())
        if (
            program.recipe.tokens != "words"
            or program.recipe.sees_words
            or not (are_ours or "words" not in (model.features or ()))
        ):
            return cls(size, size, 0, places)
        first, word_places = 0, None
        if renumber and not is_traced(data.blocks):
            frequencies = data.blocks.document_frequencies()
            first = int(frequencies[0] == 0)
            if isinstance(data.blocks, SparseBlocks):
                word_places = _ranks(-frequencies[first:])
        padded = standard_size(max(size - first, _FEWEST_WORDS) - _STAGGER) + _STAGGER
        return cls(size, padded, first, places, word_places)

    @property
    def _moves_words(self) -> bool:
        return (self.first_word, self.padded_words) != (0, self.num_words) or self.word_places is not None

    def inward(self, array: Any, axis: int = 0, fill: float = 0) -> Any:
        """An array over the user's words, over the loop's."""
        kept = array[(slice(None),) * axis + (slice(self.first_word, None),)]
        if self.word_places is not None:
            kept = take(kept, self.word_places.argsort(), axis)
        return pad_axis(kept, self.padded_words, axis, fill)

    def outward(self, array: Any, axis: int = 0, fill: float = 0) -> Any:
        if self.word_places is None:
            kept = array[(slice(None),) * axis + (slice(self.num_words - self.first_word),)]
        else:
            kept = take(array, self.word_places, axis)
        return pad_axis(kept, self.num_words, axis, fill, before=self.first_word)

    def params(self, params: dict[str, Any], inward: bool) -> dict[str, Any]:
        if not self._moves_words:
            return params
        return params | {"beta_0": (self.inward if inward else self.outward)(params["beta_0"], 1, LOWEST_PROBABILITY)}

    def apply(self, program: Program, data: Data) -> tuple[Program, Data]:
        blocks, labels, placed = data.blocks, data.labels, data.placed
        if self._moves_words:
            blocks = blocks.with_words(self.padded_words, self.first_word)
            if isinstance(blocks, SparseBlocks) and self.word_places is not None:
                blocks = dataclasses.replace(blocks, words=take(self.word_places, blocks.words))
            placed = None if placed is None else self.inward(placed, 2)
        if self.class_places is not None:
            labels = np.array([*self.class_places, -1], np.int32)[np.asarray(labels)]
        # The recipe keeps the user's shapes for checks on the host, and they must not reach compiled code.
        recipe = dataclasses.replace(program.recipe, shapes=())
        program = dataclasses.replace(program, recipe=recipe, segments=blocks.vocabularies())
        return program, dataclasses.replace(data, blocks=_standard_blocks(blocks), labels=labels, placed=placed)

    def undo(self, result: Result) -> Result:
        heads, old = list(result.heads), result.preparation
        if self.class_places is not None:
            index = result.head_index("labels")
            heads[index] = jax.tree.map(lambda weights: weights[:, np.array(self.class_places)], heads[index])
        if not self._moves_words:
            return dataclasses.replace(result, heads=tuple(heads))
        preparation = dataclasses.replace(old, known_words=self.outward(old.known_words))
        if old.weighting is not None:
            weighting = dataclasses.replace(old.weighting, idf=self.outward(old.weighting.idf, fill=1))
            preparation = dataclasses.replace(preparation, weighting=weighting)
        if result.real_topics is not None:
            result = dataclasses.replace(result, real_topics=self.outward(result.real_topics, 1, LOWEST_PROBABILITY))
        if old.idf is not None:
            scaling = dataclasses.replace(old.features["words"], mean=self.outward(old.features["words"].mean))
            preparation = dataclasses.replace(
                preparation, idf=self.outward(old.idf), features=old.features | {"words": scaling}
            )
            heads = [
                own | {"weights": own["weights"] | {"words": self.outward(own["weights"]["words"])}} for own in heads
            ]
        params = self.params(result.params, inward=False)
        return dataclasses.replace(
            result, preparation=preparation, params=params, heads=tuple(heads), segments=(self.num_words,)
        )
