"""Says which object each patch shows, from its topics, those around it and those of its picture."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import equinox as eqx
import numpy as np
import scipy
from jaxtyping import Array, Float, Int
from scipy import special

from mmjax._data.arrays import pad_axis, standard_size
from mmjax._data.collection import Item
from mmjax._data.corpus import Corpus
from mmjax._data.labels import BACKGROUND, Label, positions
from mmjax._data.vectors import Bag, VectorBlocks
from mmjax._errors import InputError
from mmjax._fitted.inferring import measure_documents
from mmjax._fitted.inputs import inputs_for
from mmjax._fitted.scoring import object_scores
from mmjax._io.vision.decode import SIDE, load_mask, load_upright
from mmjax._io.vision.patches import directions
from mmjax._io.vision.upsampling import best_along_edges, best_at_size
from mmjax.inference._batch import Batch
from mmjax.inference._compiling import Stage
from mmjax.inference._predict import Inferred, Result
from mmjax.inference._reading.program import Program
from mmjax.inference._tracing import Sites

_RIDGE = 0.03
_MOST_PICTURES, _MOST_PATCHES = 1_500, 200_000

Scores = Float[np.ndarray, "tokens names"]


def _mixes(result: Result, batch: Batch, inferred: Inferred) -> dict[str, Array]:
    return {"log_mix": inferred.log_mix, "topics": inferred.topics}


@Stage
def _likelihoods(program: Program, params: Sites, block: VectorBlocks) -> Array:
    updates: Any = program.view().updates(params)
    return updates.log_likelihood(block)[0]


def token_likelihoods(result: Result, bag: Bag) -> Float[np.ndarray, "tokens topics"]:
    """Each token's log likelihood under each topic, up to a constant.

    A `result` without heads shares its compiled code with others.
    """
    size, dimensions = bag.vectors.shape
    vectors: Any = pad_axis(np.asarray(bag.vectors), standard_size(max(size, 64)))[None]
    one: Any = np.zeros(1, np.int32)
    counts: Any = np.ones(vectors.shape[:2], np.float32)
    covariates: Any = np.zeros((1, result.recipe.num_covariates), np.float32)
    block = VectorBlocks(
        one, counts, dimensions, one, vectors, None, None, 0, result.preparation.main.centre, covariates=covariates
    )
    return np.asarray(_likelihoods(result.program, result.params, block))[:size]


def _features(result: Result, corpus: Corpus, side: int | None, rows: Any = None) -> Iterator[tuple[Bag, np.ndarray]]:
    """For each document, its bag and each token's √φ, that of its neighbours, the document's √z̄, its vector and 1."""
    plain, rows = result.without_heads(), range(len(corpus)) if rows is None else rows
    inferred, centre = (
        measure_documents(_mixes, plain, inputs_for(plain, corpus), len(corpus)),
        plain.preparation.main.centre,
    )
    blocks: Any = corpus._data.blocks
    for row, bag in zip(rows, blocks.bags(rows), strict=True):
        logs = token_likelihoods(plain, bag)
        own = near = np.sqrt(special.softmax(logs + inferred["log_mix"][row], 1)) if len(logs) else logs
        if side and len(own) == side**2:
            near = scipy.ndimage.uniform_filter(own.reshape(side, side, -1), (3, 3, 1)).reshape(own.shape)
        whole = np.broadcast_to(np.sqrt(inferred["topics"][row]), own.shape)
        vectors = directions(bag.vectors.astype(np.float32), np.asarray(0 if centre is None else centre, np.float32))
        yield bag, np.hstack([own, near, whole, vectors, np.ones((len(own), 1), own.dtype)])


class Segmenter(eqx.Module):
    """A ridge regression to `names`, and in a further column to nothing. `side` is that of the patches' grid."""

    weights: Float[np.ndarray, "features names"]
    names: tuple[Label, ...] = eqx.field(static=True)
    side: int | None = eqx.field(static=True)
    has_masks: bool = eqx.field(static=True)
    follows_edges: bool = eqx.field(static=True, default=True)

    stored_as = "patches"

    @classmethod
    def learn(cls, result: Result, corpus: Corpus, tags: tuple[Label, ...], objects: list[np.ndarray]) -> "Segmenter":
        """`objects` has those of each document's tokens: a tag, after those the background, or -1."""
        weights = np.ones(len(corpus)) if corpus.weights is None else np.asarray(corpus.weights)
        rows = np.flatnonzero((weights > 0) & [(own >= 0).any() for own in objects])
        rows = rows[np.unique(np.linspace(0, len(rows) - 1, min(_MOST_PICTURES, len(rows))).astype(int))]
        size, side = 3 * result.model.num_topics + corpus.num_words + 1, getattr(corpus._origin.encoder, "side", None)
        scatter, along = np.zeros((size, size)), np.zeros((size, len(tags) + 1))
        stride = 1 + 2 * (sum(len(objects[row]) for row in rows) // _MOST_PATCHES)
        for row, (_, features) in zip(rows, _features(result, corpus, side, rows), strict=True):
            kept = np.flatnonzero(objects[row] >= 0)[row % stride :: stride]
            features = features[kept]
            scatter += weights[row] * (features.T @ features)
            along += weights[row] * (features.T @ np.eye(len(tags) + 1, dtype=features.dtype)[objects[row][kept]])
        spread = (np.trace(scatter) - scatter[-1] @ scatter[-1] / max(scatter[-1, -1], 1e-30)) / size
        ridge = np.diag(np.r_[np.full(size - 1, _RIDGE * spread), 0] + 1e-9)
        has_masks = bool((positions(corpus.object_names, tags) < len(tags)).any())
        names = (*tags, BACKGROUND) if along[-1, -1] > 0 and BACKGROUND not in tags else tags
        return cls(np.linalg.solve(scatter + ridge, along).astype(np.float32), names, side, has_masks)

    def arguments(self) -> dict[str, Any]:
        """What a model file keeps."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def _scores(self, result: Result, corpus: Corpus) -> Iterator[tuple[Bag, Scores]]:
        return ((bag, features @ self.weights) for bag, features in _features(result, corpus, self.side))

    def _at_size(self, scores: Scores, item: Item, shape: tuple[int, ...]) -> Int[np.ndarray, "_ _"]:
        """Indices into `names`, with -1 for nothing."""
        grid = scores.reshape(self.side or 1, self.side or 1, -1)
        if self.follows_edges:
            best = best_along_edges(grid, load_upright(Path(item.content), SIDE), shape)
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
