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
from mmjax._data.data import Data
from mmjax._data.views import Views
from mmjax.inference._predict import Result
from mmjax.inference._preparation import Totals
from mmjax.inference._reading.program import Program
from mmjax.inference._tokens.interface import ViewPreparation
from mmjax.inference._tracing import Sites
from mmjax.inference._word_axis import can_move, moved_params, moved_preparation, moved_result
from mmjax.models._heads.interface import is_own

_FEWEST_WORDS = 32
# At a standard size, the rows of β would all fall into the same few lines of a CPU's cache.
_STAGGER = 16


def _standard_blocks(views: Views) -> Views:
    """Packing gave the documents standard shapes. Here small corpora come to share one or two."""
    (num_blocks, num_slots), full = views.document.shape, min(blocks.full_slots for _, blocks in views.items())
    if full == 1:
        return views
    slots = max(num_slots, full) if num_blocks <= 2 else None
    return views.map(
        lambda blocks: blocks.with_inner_size(standard_size(blocks.inner_size())).resized(num_blocks, slots)
    )


def _ranks(values: Int[np.ndarray, "size"]) -> Int[np.ndarray, "size"]:
    return np.argsort(np.argsort(values, kind="stable")).astype(np.int32)


class WordPadding(eqx.Module):
    """In the loop, the user's word `first_word` + i is `word_places[i]`, or i."""

    num_words: int = eqx.field(static=True)
    padded_words: int = eqx.field(static=True)
    first_word: int = eqx.field(static=True)
    word_places: Int[np.ndarray, "words"] | None

    @classmethod
    def choose(cls, blocks: Blocks, renumber: bool) -> "WordPadding":
        first, word_places = 0, None
        if renumber and not is_traced(blocks):
            frequencies = blocks.document_frequencies()
            first = int(frequencies[0] == 0)
            if isinstance(blocks, SparseBlocks):
                word_places = _ranks(-frequencies[first:])
        padded = standard_size(max(blocks.num_words - first, _FEWEST_WORDS) - _STAGGER) + _STAGGER
        return cls(blocks.num_words, padded, first, word_places)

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

    def apply(self, blocks: Any) -> Blocks:
        blocks = blocks.with_words(self.padded_words, self.first_word)
        return (
            blocks
            if self.word_places is None
            else dataclasses.replace(blocks, words=take(self.word_places, blocks.words))
        )


class Padding(eqx.Module):
    """`words` has the views whose words move. In the loop, the user's class c is `class_places[c]`."""

    words: dict[str, WordPadding]
    class_places: tuple[int, ...] | None = eqx.field(static=True)

    @classmethod
    def choose(cls, program: Program, data: Data, renumber: bool) -> "Padding":
        """Only of our own parts is it known which axes run over classes."""
        model, labels, places = program.model, data.responses.get("labels"), None
        names_classes = any(
            getattr(head, name, None) is not None for head in model.heads for name in ("cost", "class_weight")
        )
        is_free = not (any(map(is_own, model.heads)) or names_classes or model.prior.has_categories)
        if renumber and is_free and labels is not None and not is_traced(labels):
            first_rows = np.full(data.num_classes + 1, len(labels))
            np.minimum.at(first_rows, np.asarray(labels), np.arange(len(labels)))
            places = tuple(_ranks(first_rows[:-1]).tolist())
        words = {
            name: WordPadding.choose(blocks, renumber) for name, blocks in data.views.items() if can_move(program, name)
        }
        return cls(words, places)

    def moved(self, by_view: dict[str, Any], inward: bool) -> dict[str, Any]:
        """Arrays that lead with the word axis."""
        moves = {name: own.inward if inward else own.outward for name, own in self.words.items()}
        return {name: jax.tree.map(moves[name], array) if name in moves else array for name, array in by_view.items()}

    def params(self, program: Program, params: Sites, inward: bool) -> Sites:
        for name, own in self.words.items():
            params = moved_params(program, name, params, own.inward if inward else own.outward)
        return params

    def seed_words(self, program: Program, seeds: Any) -> Any:
        """The main view's matrix of words × classes, in the loop's terms."""
        name = program.view().recipe.name
        seeds = self.moved({name: seeds}, inward=True)[name]
        return seeds if seeds is None or self.class_places is None else seeds[:, np.argsort(self.class_places)]

    def totals(self, totals: Totals, inward: bool) -> Totals:
        frequencies = self.moved({name: own.frequencies for name, own in totals.items()}, inward)
        return {name: own._replace(frequencies=frequencies[name]) for name, own in totals.items()}

    def preparations(self, views: dict[str, ViewPreparation]) -> dict[str, ViewPreparation]:
        return views | {name: moved_preparation(views[name], own.inward) for name, own in self.words.items()}

    def program(self, program: Program) -> Program:
        # The recipe keeps the user's shapes for checks on the host, and they must not reach compiled code.
        recipe = dataclasses.replace(program.recipe, shapes=())
        for name, own in self.words.items():
            recipe = recipe.with_view(name, segments=(own.padded_words,))
        return dataclasses.replace(program, recipe=recipe)

    def data(self, data: Data) -> Data:
        views = dict(data.views.blocks)
        for name, own in self.words.items():
            views[name] = own.apply(views[name])
            data = data if data.placed is None else data.replace(placed=own.inward(data.placed, 2))
        if self.class_places is not None:
            labels = np.array([*self.class_places, -1], np.int32)[np.asarray(data.responses["labels"])]
            data = data.replace(responses=data.responses | {"labels": labels})
        return data.replace(views=_standard_blocks(Views(views)))

    def undo(self, result: Result) -> Result:
        for name, own in self.words.items():
            result = moved_result(result, name, own.outward)
        if self.class_places is None:
            return result
        heads, index = list(result.heads), result.head_index("labels")
        places = np.array(self.class_places)
        heads[index] = jax.tree.map(lambda weights: weights[:, places], heads[index])
        shares, confusion = jax.tree.map(lambda by_class: by_class[places], (result.class_shares, result.confusion))
        confusion = None if confusion is None else confusion[:, places]
        return dataclasses.replace(result, heads=tuple(heads), class_shares=shares, confusion=confusion)
