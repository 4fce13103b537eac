"""Learns which object each patch shows, from its topics, those around it and those of its picture."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import equinox as eqx
import numpy as np
import scipy
from jaxtyping import Bool, Float

from mmjax._data.corpus import Corpus
from mmjax._data.labels import BACKGROUND, Label, positions
from mmjax._data.vectors import Bag
from mmjax._fitted.assignments import of_vectors
from mmjax._fitted.painting import Painter, Scores
from mmjax._io.vision.patches import directions
from mmjax._io.vision.upsampling import DEVIATION
from mmjax.inference._painted_tags import Painting
from mmjax.inference._predict import Result

_RIDGE = 0.03
_MOST_PICTURES, _MOST_PATCHES = 1_500, 200_000
# Least squares shrinks a rare object's scores most. They are divided by this power of its share, counted from a floor.
_BALANCE, _LEAST_SHARE = 0.15, 1e-3
# Far below any score of a least squares fit to 0 and 1, and still finite, as resizing needs.
_NEVER = -1e3


def _features(result: Result, corpus: Corpus, side: int | None, rows: Any = None) -> Iterator[tuple[Bag, np.ndarray]]:
    """For each document, its bag and each token's √φ, that of its neighbours, the document's √z̄, its vector and 1."""
    centre = result.preparation.main.centre
    for bag, phi, mix in of_vectors(result, corpus, rows):
        own = near = np.sqrt(phi)
        if side and len(own) == side**2:
            near = scipy.ndimage.uniform_filter(own.reshape(side, side, -1), (3, 3, 1)).reshape(own.shape)
        vectors = directions(bag.vectors.astype(np.float32), np.asarray(0 if centre is None else centre, np.float32))
        whole = np.broadcast_to(np.sqrt(mix), own.shape)
        yield bag, np.hstack([own, near, whole, vectors, np.ones((len(own), 1), own.dtype)])


def _sample(objects: list[np.ndarray], is_kept: Bool[np.ndarray, "documents"]) -> tuple[np.ndarray, int]:
    """Evenly spread documents, and the step between the tokens that are read of them."""
    rows = np.flatnonzero(is_kept)
    rows = rows[np.unique(np.linspace(0, len(rows) - 1, min(_MOST_PICTURES, len(rows))).astype(int))]
    return rows, 1 + 2 * (sum(len(objects[row]) for row in rows) // _MOST_PATCHES)


class Segmenter(Painter):
    """A ridge regression to `names`, and in a further column to nothing.

    Once it is given the tags that are `predicted` for some pictures, it paints no others in them.
    """

    weights: Float[np.ndarray, "features names"]
    has_masks: bool = eqx.field(static=True)
    predicted: Bool[np.ndarray, "documents names+1"] | None = None

    stored_as = "patches"

    @classmethod
    def learn(
        cls,
        result: Result,
        corpus: Corpus,
        tags: tuple[Label, ...],
        objects: list[np.ndarray],
        is_guessed: Bool[np.ndarray, "documents"],
    ) -> "Segmenter":
        """`objects` has those of each document's tokens: a tag, after those the background, or -1.

        However many documents' objects were guessed, together they count no more than the masks.
        """
        weights = corpus._weights_on_host()
        is_usable = (weights > 0) & [(own >= 0).any() for own in objects]
        size, side = 3 * result.model.num_topics + corpus.num_words + 1, getattr(corpus._origin.encoder, "side", None)

        def sums(is_kept: np.ndarray) -> np.ndarray:
            """The scatter of the features, and beside it their products with the objects' flags."""
            (rows, stride), total = _sample(objects, is_kept), np.zeros((size, size + len(tags) + 1))
            for row, (_, features) in zip(rows, _features(result, corpus, side, rows), strict=False):
                own = objects[row]
                # The step must not pass over a small object.
                kept = np.union1d(np.arange(row % stride, len(own), stride), np.unique(own, return_index=True)[1])
                kept = kept[own[kept] >= 0]
                flags = np.eye(len(tags) + 1, dtype=features.dtype)[own[kept]]
                total += weights[row] * (features[kept].T @ np.hstack([features[kept], flags]))
            return total * stride * is_kept.sum() / max(len(rows), 1)

        masked, guessed = sums(is_usable & ~is_guessed), sums(is_usable & is_guessed)
        in_masks, in_guesses = masked[-1, size - 1], guessed[-1, size - 1]
        total = masked + guessed * (min(in_masks / (in_guesses + 1e-30), 1) if in_masks else 1)
        scatter, along = total[:, :size], total[:, size:]
        spread = (np.trace(scatter) - scatter[-1] @ scatter[-1] / max(scatter[-1, -1], 1e-30)) / size
        ridge = np.diag(np.r_[np.full(size - 1, _RIDGE * spread), 0] + 1e-9)
        shown = np.flatnonzero(along[-1])
        # Guesses from tags alone give a rare object too much already.
        balance = (along[-1, shown] / (along[-1].sum() + 1e-30) + _LEAST_SHARE) ** (-_BALANCE * bool(in_masks))
        solved = np.linalg.solve(scatter + ridge, along[:, shown]) * balance / balance.min(initial=np.inf)
        names = tuple((*tags, BACKGROUND)[column] for column in shown)
        return cls(names, side, DEVIATION, np.pad(solved, ((0, 0), (0, 1))).astype(np.float32), bool(in_masks))

    def arguments(self) -> dict[str, Any]:
        """What a model file keeps."""
        return {
            field.name: getattr(self, field.name) for field in dataclasses.fields(self) if field.name != "predicted"
        }

    def painting(self, tags: tuple[Label, ...], num_topics: int) -> Painting:
        """For compiled code, which knows no grid. There a patch stands in for its neighbours."""
        columns = [*positions((*tags, BACKGROUND), self.names), len(self.names)]
        weights, is_absent = self.weights[:, columns], np.equal(columns, len(self.names))
        own, near, whole, vectors, offsets = np.split(weights, [num_topics, 2 * num_topics, 3 * num_topics, -1])
        is_absent[-1] = False
        return Painting(own + near, whole, vectors, offsets[0] + np.float32(_NEVER * is_absent))

    def given_tags(self, tags: tuple[Label, ...], scores: Float[np.ndarray, "documents tags"]) -> "Segmenter":
        """For the documents that have these scores. The background needs no tag."""
        flags = np.pad(np.asarray(scores) > 0, ((0, 0), (0, 1)), constant_values=True)
        return dataclasses.replace(self, predicted=flags[:, [*positions(self.names, tags), -1]])

    def _scores(self, result: Result, corpus: Corpus) -> Iterator[tuple[Bag, Scores]]:
        for row, (bag, features) in enumerate(_features(result, corpus, self.side)):
            scores = features @ self.weights
            yield bag, scores if self.predicted is None else np.where(self.predicted[row], scores, _NEVER)
