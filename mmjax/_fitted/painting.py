"""From each patch's scores for the objects to names, masks and their measures. Named topics give such scores too."""

import abc
import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import equinox as eqx
import numpy as np
from jaxtyping import Float, Int

from mmjax._data.collection import Item
from mmjax._data.corpus import Corpus
from mmjax._data.labels import BACKGROUND, Label, positions
from mmjax._data.vectors import Bag
from mmjax._errors import InputError
from mmjax._fitted.assignments import of_vectors
from mmjax._fitted.names import Names
from mmjax._fitted.score_tables import object_scores
from mmjax._io.vision.decode import SIDE, load_mask, load_upright
from mmjax._io.vision.upsampling import DEVIATION, best_along_edges, best_at_size
from mmjax.inference._predict import Result

Scores = Float[np.ndarray, "tokens names+1"]


class Painter(eqx.Module):
    """`side` is that of the patches' grid. Masks follow edges over `deviation` patches, or are resized bilinearly."""

    names: tuple[Label, ...] = eqx.field(static=True)
    side: int | None = eqx.field(static=True)
    deviation: float | None = eqx.field(static=True)

    @abc.abstractmethod
    def _scores(self, result: Result, corpus: Corpus) -> Iterator[tuple[Bag, Scores]]:
        """For each document, with a last column for nothing."""

    def _at_size(self, scores: Scores, item: Item, shape: tuple[int, ...]) -> Int[np.ndarray, "_ _"]:
        """Indices into `names`, with -1 for nothing."""
        grid = scores.reshape(self.side or 1, self.side or 1, -1)
        if self.deviation:
            best = best_along_edges(grid, load_upright(Path(item.content), SIDE), shape, self.deviation)
        else:
            best = best_at_size(grid, shape)
        return np.where(best < len(self.names), best, -1)

    def named(self, result: Result, corpus: Corpus) -> list[list[Label | None]]:
        names = (*self.names, None)
        return [[names[column] for column in scores.argmax(1)] for _, scores in self._scores(result, corpus)]

    def maps(self, result: Result, corpus: Corpus) -> Iterator[Callable[[tuple[int, ...]], np.ndarray]]:
        """For each photograph, a function from a size to its map of indices into `names`, with -1 for nothing."""
        collection: Any = corpus._origin.collection
        for item, (_, scores) in zip(collection.items, self._scores(result, corpus), strict=True):
            yield functools.partial(self._at_size, scores, item)

    def evaluate(self, result: Result, corpus: Corpus) -> dict[str, Any]:
        """Scores the tokens that have an object, and the masks' pixels at their own size. Void is never scored.

        Where the masks have a background, nothing counts as that.
        """
        size, collection = len(corpus.object_names), corpus._origin.collection
        theirs = positions((*self.names, BACKGROUND), corpus.object_names)
        tokens, pixels = np.zeros((2, size * (size + 1)), np.int64)

        def pairs(truth: np.ndarray, columns: np.ndarray) -> np.ndarray:
            known = truth >= 0
            return np.bincount(truth[known].astype(int) * (size + 1) + theirs[columns[known]], minlength=len(tokens))

        for row, (bag, scores) in enumerate(self._scores(result, corpus)):
            tokens += pairs(np.asarray(bag.objects), scores.argmax(1))
            if collection and self.side and collection.items[row].mask:
                mask = load_mask(collection.items[row]) - 1
                pixels += pairs(mask, self._at_size(scores, collection.items[row], mask.shape))
        if not tokens.any():
            raise InputError("No token has an object to score against. Give masks that are not all void.")
        return object_scores(corpus.object_names, tokens.reshape(size, -1), pixels.reshape(size, -1))


class NamedTopics(Painter):
    """A patch takes the name whose topics have most of its φ. Topics without a name paint nothing."""

    topic_names: Names = eqx.field(static=True)

    @classmethod
    def of(cls, topic_names: Names, side: int | None) -> "NamedTopics":
        return cls(tuple(dict.fromkeys(filter(None, topic_names))), side, DEVIATION, topic_names)

    def _scores(self, result: Result, corpus: Corpus) -> Iterator[tuple[Bag, Scores]]:
        by_name = np.array([[own == name for name in (*self.names, None)] for own in self.topic_names], np.float32)
        return ((bag, result.summed(phi) @ by_name) for bag, phi, _ in of_vectors(result, corpus, settled=True))
